"""How kernels are compiled: lazily, without the GIL, and cached where the disk allows.

There is no full `fastmath`, which removes NaN checks, and no `parallel`, which can abort the
process after a fork. Bounds checks are off, so every index is clamped or checked before use.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType
from typing import NoReturn, TypeVar, cast

import numba
from numba.core.compiler import CompilerBase
from numba.extending import register_jitable

from streammetrics.kernels import loading

_Function = TypeVar("_Function", bound=Callable[..., object])
Signature = tuple[object, ...]

_OPTIONS = {"nogil": True, "error_model": "numpy"}

# Numba watches only a kernel's own file, but helpers and constants are compiled into it too.
_PACKAGE = Path(__file__).parents[2]
_SOURCES = ("kernels/*/*.py", "binning/*.py", "runtime/limits.py")
_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for glob in _SOURCES for path in sorted(_PACKAGE.glob(glob)))
).hexdigest()


class _NoCompiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> NoReturn:
        raise LookupError("not in the cache")


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Overrule NUMBA_DISABLE_JIT: the kernels rely on machine arithmetic and cannot run without."""
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


class Kernel:
    """A function's compiled loops. Its dispatcher leaves it to `loading` when to get another."""

    def __init__(self, function: FunctionType) -> None:
        self._function, self.name, self.has_a_cache = function, function.__name__, True
        self._kept: list[object] = []  # Numba forgets a function's code along with its dispatcher.
        with _jit_enabled():
            self.dispatcher = numba.njit(**_OPTIONS)(function)
        self.dispatcher.compile = lambda types: loading.for_new_types(self, tuple(types))
        self.dispatcher.kernel = self

    def entry_point(self, signature: Signature) -> Callable[..., object]:
        return self.dispatcher.overloads[signature].entry_point

    def load(self, signature: Signature, or_compile: bool) -> bool:
        """Return whether the loop for this signature is ready now."""
        if signature in self.dispatcher.overloads:
            return True
        with _jit_enabled():
            alone = self._alone(signature, {} if or_compile else {"pipeline_class": _NoCompiler})
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                alone.compile(signature)
            if or_compile and signature not in alone.overloads:  # If it is, only saving failed.
                with suppress(OSError):
                    alone.recompile()  # That empties its cache.
                with suppress(OSError):
                    alone.compile(signature)
        if signature in alone.overloads or or_compile:
            self._kept.append(alone)
            self.dispatcher.add_overload(alone.overloads[signature])
        return signature in alone.overloads

    def _alone(self, signature: Signature, options: dict[str, object]) -> "numba.core.Dispatcher":
        """A dispatcher for one signature, under a name that no other signature or source has.

        The cache goes by name, and processes that compile at once could else claim the same file.
        """
        twin = FunctionType(self._function.__code__, self._function.__globals__)
        digest = hashlib.sha256(f"{_SOURCE_DIGEST}{signature}".encode()).hexdigest()
        twin.__qualname__ = f"{self.name}_{digest[:16]}"
        alone = numba.njit(**_OPTIONS, **options)(twin)
        try:
            alone.enable_caching()
        except RuntimeError:  # No folder is writable.
            self.has_a_cache = False
        return alone


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. `kernels.plain` must have one of the same name."""
    return cast(_Function, Kernel(cast(FunctionType, function)).dispatcher)


def shared(function: _Function) -> _Function:
    """Compile a whole loop that several kernels call."""
    return cast(_Function, register_jitable(error_model="numpy")(function))


def inline(function: _Function, **options: object) -> _Function:
    """Compile a piece of a loop, which must be inlined for that loop to vectorise."""
    jitable = register_jitable(forceinline=True, error_model="numpy", **options)
    return cast(_Function, jitable(function))


def reordered(function: _Function) -> _Function:
    """A piece whose sums of floats may be taken in any order, which lets them vectorise."""
    return inline(function, fastmath={"reassoc"})
