"""How kernels are compiled: lazily, without the GIL, and cached where the disk allows.

There is no `fastmath`, which removes NaN checks, and no `parallel`, which can abort the process
after a fork. Bounds checks are off, so every index is clamped or checked before use.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from streammetrics.locks import hold_across_fork

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

hold_across_fork(global_compiler_lock)


class _SharedCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Processes that compile different signatures at once can claim the same cache file.
        found = super().load_overload(signature, context)
        return found if found and tuple(found.signature.args) == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk must not fail an update.
            super().save_overload(signature, compiled)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _SharedCache(function)
    return cast(_Function, compiled)


def inline(function: _Function) -> _Function:
    """Compile a piece of a loop, which must be inlined for that loop to vectorise."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))
