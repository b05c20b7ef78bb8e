"""Getting the compiled loops without making anyone wait for them.

A thread imports Numba once the NumPy functions have cost as much as that does. From then on, a call
with new types is answered by NumPy, while a thread loads the loop for them from Numba's cache. What
the cache lacks is compiled by another process, which holds no lock of this one, and not the GIL.
"""

import atexit
import importlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streammetrics.kernels import plain
from streammetrics.runtime.forks import after_fork, hook_into_forks, lock_held_across_forks
from streammetrics.runtime.imports import alone_in, sharing_the_gil
from streammetrics.runtime.signals import off_main_thread

if TYPE_CHECKING:
    from streammetrics.kernels.compiled.policy import Kernel, Signature

logger = logging.getLogger("streammetrics")

_PATIENCE = 1.0  # Seconds of CPU, which leaves out any wait for the GIL.
# What a call costs beyond its own time, as where its caller must then go a longer way.
_PER_CALL, _PER_ENTRY = 15e-6, 2e-9
# What Numba imports by its first use, in steps, so that a fork need not wait for them all.
_IMPORTS = (
    "llvmlite.binding",
    "numba",
    "scipy.linalg",
    "numba.np.arraymath",
    "numba.cpython.charseq",
)
_PACKAGES = {name.partition(".")[0] for name in _IMPORTS}
_COMPILER = """
import pickle, sys
sys.path[:] = sys.argv[1:]
from streammetrics.kernels import compiled
for name, signature in pickle.load(sys.stdin.buffer):
    getattr(compiled, name).kernel.load(signature, or_compile=True)
"""

_importing, _linking = lock_held_across_forks(), lock_held_across_forks()
_one_compiler = threading.Lock()
_threads: dict[Hashable, threading.Thread] = {}
_uncached: "deque[tuple[str, Signature]]" = deque()
_waits = ContextVar("waits", default=False)
_all_wait = _exiting = False
_spent = 0.0


def wait_from_now_on() -> None:
    """Never answer from NumPy, so that tests and benchmarks are sure to reach the loops."""
    global _all_wait
    _all_wait = True


@contextmanager
def waiting() -> Iterator[None]:
    """The same for a while, on this thread."""
    token = _waits.set(True)
    try:
        yield
    finally:
        _waits.reset(token)


def is_busy() -> bool:
    return any(thread.is_alive() for thread in list(_threads.values()))


def until_compiled(name: str) -> Callable[..., object]:
    """Return what stands for a kernel while Numba is not imported."""

    def call(*arguments: object) -> object:
        global _spent
        if _all_wait or _waits.get():
            off_main_thread(_import_numba)
            return getattr(sys.modules[__package__], name)(*arguments)
        began = time.thread_time()
        result = _in_numpy(name)(*arguments)
        _spent += time.thread_time() - began
        _spent += _PER_CALL + _PER_ENTRY * getattr(arguments[0], "size", 0)
        if _spent > _PATIENCE:
            _in_the_background(_import_numba)
        return result

    return call


def for_new_types(kernel: "Kernel", signature: "Signature") -> Callable[..., object]:
    """Return what is to take a call that no compiled loop fits."""
    if _all_wait or _waits.get():
        off_main_thread(partial(_link, kernel, signature, or_compile=True))
        return kernel.entry_point(signature)
    _in_the_background(_fetch, kernel, signature)
    return _in_numpy(kernel.name)


def _in_numpy(name: str) -> Callable[..., object]:
    """In a context of its own, so that a Ctrl-C cannot leave its `errstate` behind."""
    return partial(copy_context().run, getattr(plain, name))


def _in_the_background(work: Callable[..., object], *arguments: Hashable) -> None:
    """Once, and without a lock, since a signal handler may come here too."""

    def run() -> None:
        try:
            work(*arguments)
        except Exception as error:
            if threading.main_thread().is_alive():
                logger.warning("NumPy goes on counting, since Numba failed: %r", error)

    if (work, arguments) not in _threads:
        hook_into_forks()
        thread = threading.Thread(target=run, name="streammetrics-loader", daemon=True)
        if _threads.setdefault((work, arguments), thread) is thread:
            with suppress(RuntimeError):  # No new thread is allowed, as at exit.
                thread.start()


def _import_numba() -> None:
    modules = deque(_IMPORTS)
    while modules:
        with _importing, sharing_the_gil(), alone_in(_PACKAGES) as alone, suppress(ImportError):
            if alone:
                importlib.import_module(modules.popleft())
        time.sleep(0.001 if alone else 0.1)
    with _importing, sharing_the_gil():
        compiled = importlib.import_module(f"{__package__}.compiled")
        vars(sys.modules[__package__]).update({n: getattr(compiled, n) for n in plain.__all__})
        atexit.unregister(_stop_linking)
        atexit.register(_stop_linking)


def _link(kernel: "Kernel", signature: "Signature", or_compile: bool) -> bool:
    with _linking, sharing_the_gil():
        return (_exiting and not _all_wait) or kernel.load(signature, or_compile)


def _stop_linking() -> None:
    """A process that ends while a thread is inside LLVM can crash."""
    global _exiting
    _exiting = True
    with _linking:
        pass


def _fetch(kernel: "Kernel", signature: "Signature") -> None:
    if _link(kernel, signature, or_compile=False):
        return
    # In an embedded or frozen interpreter, that would start the whole program again.
    if kernel.has_a_cache and Path(sys.executable or "").name.lower().startswith("python"):
        _uncached.append((kernel.name, signature))
        with _one_compiler, suppress(OSError):
            if wanted := [_uncached.popleft() for _ in range(len(_uncached))]:
                _compile_elsewhere(wanted)
    _link(kernel, signature, or_compile=True)


def _compile_elsewhere(wanted: "list[tuple[str, Signature]]") -> None:
    """If this process ends first, the other still fills the cache for the next."""
    with _linking:  # A fork must not inherit the pipe.
        compiler = subprocess.Popen(
            [sys.executable, "-P", "-c", _COMPILER, *map(os.fspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert compiler.stdin
        with compiler.stdin:
            pickle.dump(wanted, compiler.stdin)
    compiler.wait()


def _forget_the_threads() -> None:
    global _one_compiler
    _one_compiler = threading.Lock()
    _threads.clear()
    _uncached.clear()


after_fork(_forget_the_threads, first=True)
