"""From whatever users hold to NumPy arrays, without a copy where the memory can be shared."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import numpy.ma  # Now, since Ctrl-C during an import can leave Python's import lock held.
from numpy import ndarray

from streammetrics.inputs.names import is_missing
from streammetrics.runtime.aliases import Array, Bools, Ints

# An object of a library that is not imported here, which is told by its attributes.
Foreign = Any
Shape = tuple[int, ...]

# NumPy has no bfloat16. This marks its bits, so that they can be widened a chunk at a time.
_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_MANY = 1000
LOST_DIGITS = (
    "{} has integers beyond 2**53, which float64 cannot tell apart. Subtract a common offset "
    "first or, if their last digits do not matter, convert them to float"
)


def as_array(value: Foreign, argument: str) -> Array:
    """Masked arrays stay masked."""
    kind = type(value)
    if kind is ndarray and not value.dtype.hasobject:
        return value  # type: ignore[no-any-return]
    torch = sys.modules.get("torch")
    if torch and (kind is torch.Tensor or isinstance(value, torch.Tensor)):
        try:
            return (value.detach() if value.requires_grad else value).numpy()  # type: ignore[no-any-return]
        except (TypeError, RuntimeError):  # Asking first would slow every small batch.
            if value.dtype is not torch.bfloat16:
                return value.numpy(force=True)  # type: ignore[no-any-return]
        if argument != "y_score":
            return as_array(value.float(), argument)
        return as_array(value.detach().view(torch.int16), argument).view(_BFLOAT16)
    if isinstance(value, np.ma.MaskedArray):
        return value
    try:
        array = _convert(value)
        if array.dtype == object:
            first = next((item for item in array.flat if np.ndim(item) or not is_missing(item)), 0)
            if isinstance(first, np.ndarray | list):
                return _stack(array, np.shape(first))
    except ValueError as error:
        raise ValueError(f"{argument} is not a rectangular array: {error}") from None
    return array


def _convert(value: Foreign) -> Array:
    if isinstance(value, list | tuple):
        if value and hasattr(value[0], "detach"):
            value = [as_array(item, "an item") for item in value]
        array = np.asarray(value)
        # NumPy would turn the numbers and NaNs among strings into text.
        return np.array(value, object) if array.dtype.kind in "US" else array
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        return np.asarray(value.toarray())  # SciPy's sparse labels are no larger than the scores.
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        value = value.get()  # CuPy refuses to leave the device implicitly.
    if hasattr(getattr(value, "type", None), "index_type"):
        value = value.cast(value.type.value_type)  # Arrow loses a chunked dictionary's nulls.
    return np.asarray(value)


def _stack(column: Array, row_shape: tuple[int, ...]) -> Array:
    """Turn a column of lists into a matrix. A null list is a row of NaN."""
    blank = np.full(row_shape, np.nan)
    rows = [blank if np.ndim(row) == 0 else row for row in column.flat]
    return np.array(rows).reshape(column.shape + blank.shape)


def as_numbers(array: Array, argument: str) -> Array:
    """Check that an array holds real numbers. Missing objects become NaN."""
    if array.dtype.kind in "biuf" or array.dtype == _BFLOAT16 or array.dtype.name == "bfloat16":
        return array
    values = array.reshape(-1).tolist() if array.dtype.kind in "OUST" else None
    if values is None:
        raise ValueError(f"{argument} must hold real numbers; got dtype {array.dtype}")
    for position, value in enumerate(values):
        if is_missing(value):
            values[position] = np.nan
        elif not isinstance(value, Real | Decimal | np.bool_):
            raise ValueError(
                f"{argument} must hold real numbers, but position {position} is "
                f"{type(value).__name__} {value!r:.60}. Convert it to numbers first"
            )
        elif (
            isinstance(value, int)
            and "score" in argument
            and abs(value) > 2**53
            and float(value) != value
        ):
            raise ValueError(LOST_DIGITS.format(argument))
    return np.array(values, np.float64).reshape(array.shape)


def as_floats(chunk: Array) -> Array:
    """Return a contiguous float32 or float64 array of the same values."""
    if chunk.dtype == _BFLOAT16:
        return (chunk["bfloat16"].astype(np.uint32, order="C") << 16).view(np.float32)
    fits_float32 = chunk.dtype.itemsize <= (4 if chunk.dtype.kind == "f" else 2)
    return as_plain(chunk, np.float32 if fits_float32 else np.float64)


def as_plain(array: Array, dtype: type[np.generic]) -> Array:
    """Contiguous and aligned, as kernels need it."""
    converted = np.ascontiguousarray(array, dtype)
    return converted if converted.flags.aligned else converted.copy()


def loses_digits(scores: Array) -> bool:
    """Whether these are integers that float64 may not tell apart."""
    if scores.dtype.kind not in "iu" or scores.itemsize < 8 or not scores.size:
        return False
    return bool(max(int(scores.max()), -int(scores.min())) > 2**53)


def in_order_of(scores: Array, floats: Array) -> Array:
    """Return floats that rank as the scores do: `floats`, unless that has lost digits."""
    if not loses_digits(scores):
        return floats
    return np.unique(scores, return_inverse=True)[1].reshape(floats.shape).astype(np.float64)


def factorize(array: Array) -> tuple[list[Hashable], Ints]:
    """Return the distinct values, and an array of each element's place among them."""
    if array.dtype.kind in "iu" and array.size > _MANY and array.itemsize > 2:
        low, high = array.min(), array.max()
        if int(high) - int(low) < array.size:  # Then a table beats a sort.
            offsets = (array - low).astype(np.intp, copy=False)
            present = np.bincount(offsets.reshape(-1)) > 0
            whole = np.flatnonzero(present).astype(array.dtype) + low
            return whole.tolist(), (np.cumsum(present) - 1)[offsets]
    if array.dtype.kind in "biufM":
        distinct, codes = np.unique(array, return_inverse=True)
        return distinct.tolist() if array.dtype.kind in "iu" else list(distinct), codes.reshape(
            array.shape
        )
    values = array.reshape(-1).tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return list(places), codes.reshape(array.shape)


def if_any(flags: Bools) -> Bools | None:
    return flags if np.count_nonzero(flags) else None


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1) if 1 in shape else shape


def columns_last(array: Array) -> Array:
    return array if array.ndim == 2 else np.moveaxis(array, 1, -1)


def stable_order(groups: Ints) -> Ints:
    """A stable argsort of numbers from 0 to 2**31, by NumPy's fastest sort for their size."""
    if groups.max(initial=0) < 1 << 16:
        return np.argsort(groups.astype(np.uint16), kind="stable")
    return np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups))) & 0xFFFFFFFF


def count_distinct(values: Array) -> int:
    ordered = np.sort(values, axis=None)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + min(len(ordered), 1)
