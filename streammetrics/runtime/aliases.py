"""The types that the whole library speaks in."""

import datetime
import os
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

# An array whose dtype is the user's, or depends on whether there are weights.
Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Dtype = np.dtype[np.generic]
# The address, length and dtype of flat memory that is not NumPy's.
Memory = tuple[int, int, Dtype]
# An object of a shard's header or of a command's output, whose values its reader checks.
Json = dict[str, Any]
PathLike = str | os.PathLike[str]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


# One value, a list, an array, a tensor, or a column of pandas, Polars or Arrow.
Numbers = ArrayLike | SupportsDLPack | Sequence[object]
Labels = Numbers | Hashable
Time = float | datetime.date | np.datetime64
Times = Time | Numbers
Duration = float | datetime.timedelta | np.timedelta64
