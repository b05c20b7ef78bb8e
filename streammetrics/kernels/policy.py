"""How kernels are compiled: lazily, without the GIL, and cached where the disk allows.

There is no full `fastmath`, which removes NaN checks, and no `parallel`, which can abort the
process after a fork. Bounds checks are off, so every index is clamped or checked before use.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import TypeVar, cast

import numba
from numba.extending import register_jitable

from streammetrics.runtime.forks import lock_held_across_forks
from streammetrics.runtime.signals import off_main_thread

_Function = TypeVar("_Function", bound=Callable[..., object])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_compiling = lock_held_across_forks()
_kept: list[object] = []  # Numba forgets a function's code along with its dispatcher.

# Numba watches only a kernel's own file, but helpers and constants are compiled into it too.
_PACKAGE = Path(__file__).parent.parent
_SOURCES = ("kernels/*.py", "binning/*.py", "runtime/limits.py")
_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for glob in _SOURCES for path in sorted(_PACKAGE.glob(glob)))
).hexdigest()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Overrule NUMBA_DISABLE_JIT: the kernels rely on machine arithmetic and cannot run without."""
    with _compiling:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _cached(function: FunctionType, signature: tuple[object, ...]) -> object:
    """Compile one signature, or load it, under a name that no other signature or source has.

    The cache goes by name, and processes that compile at once could else claim the same file.
    """
    twin = FunctionType(function.__code__, function.__globals__)
    digest = hashlib.sha256(f"{_SOURCE_DIGEST}{signature}".encode()).hexdigest()
    twin.__qualname__ = f"{function.__qualname__}_{digest[:16]}"
    alone = numba.njit(cache=True, **_OPTIONS)(twin)
    _kept.append(alone)
    try:
        alone.compile(signature)
    except Exception:  # Unpickling a damaged file can raise anything.
        if not alone.signatures:  # If it has one, only saving failed.
            alone.recompile()  # That empties its cache.
            alone.compile(signature)
    return alone.overloads[signature]


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls."""
    with _jit_enabled():
        compiled = numba.njit(**_OPTIONS)(function)
    uncached = compiled.compile

    def build(signature: tuple[object, ...]) -> object:
        with _jit_enabled():
            if signature not in compiled.overloads:
                with suppress(Exception):  # As where no folder is writable. It only saves time.
                    compiled.add_overload(_cached(cast(FunctionType, function), signature))
            return uncached(signature)

    compiled.compile = lambda signature: off_main_thread(partial(build, tuple(signature)))
    return cast(_Function, compiled)


def inline(function: _Function, **options: object) -> _Function:
    """Compile a piece of a loop, which must be inlined for that loop to vectorise."""
    jitable = register_jitable(forceinline=True, error_model="numpy", **options)
    return cast(_Function, jitable(function))


def reordered(function: _Function) -> _Function:
    """A piece whose sums of floats may be taken in any order, which lets them vectorise."""
    return inline(function, fastmath={"reassoc"})
