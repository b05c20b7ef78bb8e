"""How kernels are compiled: lazily, without the GIL, and cached where the disk allows.

There is no full `fastmath`, which removes NaN checks, and no `parallel`, which can abort the
process after a fork. Bounds checks are off, so every index is clamped or checked before use.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock

from streammetrics.runtime.locks import hold_across_fork
from streammetrics.runtime.signals import off_main_thread

_Function = TypeVar("_Function", bound=Callable[..., object])

hold_across_fork(global_compiler_lock)

# Numba watches only a kernel's own file, but helpers and constants are compiled into it too.
_PACKAGE = Path(__file__).parent.parent
_SOURCES = ("kernels/*.py", "binning/*.py", "runtime/limits.py")
_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for glob in _SOURCES for path in sorted(_PACKAGE.glob(glob)))
).hexdigest()


class _SharedCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Sequence[object], codegen: object) -> object:
        return super()._index_key(signature, codegen), _SOURCE_DIGEST

    def load_overload(self, signature: Sequence[object], context: object) -> CompileResult | None:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile different signatures at once can claim the same cache file.
        return found if found and tuple(found.signature.args) == tuple(signature) else None

    def save_overload(self, signature: Sequence[object], compiled: CompileResult) -> None:
        with suppress(Exception):  # A full disk or a damaged index must not fail an update.
            super().save_overload(signature, compiled)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Overrule NUMBA_DISABLE_JIT: the kernels rely on machine arithmetic and cannot run without."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def kernel(function: _Function, **options: bool) -> _Function:
    """Compile a function that Python calls."""
    with _jit_enabled():
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _SharedCache(function)
    build = _jit_enabled()(compiled.compile)
    compiled.compile = lambda signature: off_main_thread(partial(build, signature))
    return cast(_Function, compiled)


def lean_kernel(function: _Function) -> _Function:
    """One that allocates nothing, so its helpers take arrays without counting references."""
    return kernel(function, _nrt=False)


def inline(function: _Function, **options: set[str]) -> _Function:
    """Compile a piece of a loop, which must be inlined for that loop to vectorise."""
    bare = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    with _jit_enabled():
        return cast(_Function, numba.njit(error_model="numpy", **bare, **options)(function))


def reordered(function: _Function) -> _Function:
    """A piece whose sums of floats may be taken in any order, which lets them vectorise."""
    return inline(function, fastmath={"reassoc"})
