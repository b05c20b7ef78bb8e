"""Keeping open writers going through forks, and giving them a last word however the process ends.

Each hook is there only while a writer is open.
"""

import atexit
import functools
import logging
import multiprocessing.util
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Protocol

from streammetrics.accumulators.holder import Holder
from streammetrics.runtime.forks import after_fork, notice_fork
from streammetrics.stores.state import State

logger = logging.getLogger("streammetrics")

_GRACEFUL = "gracefully_kill_them_all"


class Writer(Protocol):
    holder: Holder[State]

    def write_last(self, stop: bool) -> None: ...
    def write_for_parent(self) -> None: ...
    def restart_in_child(self) -> None: ...


writers: list[Writer] = []


class _Watchful(Holder[State]):
    """Every use of a holder begins by taking its lock, so that is the place to notice a fork that
    skipped Python's hooks, as uWSGI's do. Other holders pay nothing for it."""

    @property
    def lock(self) -> "threading.RLock":  # type: ignore[override]
        notice_fork()
        if _sigterm.unchecked:
            _sigterm.arm()
        return self.__dict__["lock"]  # type: ignore[no-any-return]


def opened(writer: Writer) -> None:
    writers.append(writer)
    writer.holder.__class__ = _Watchful
    _prepare_for_uwsgi()
    _exit.arm()
    _sigterm.arm()


def closed(writer: Writer) -> None:
    if writer in writers:
        writers.remove(writer)
    if not any(other.holder is writer.holder for other in writers):
        writer.holder.__class__ = Holder
    if not writers:
        _exit.disarm()
        _sigterm.disarm()


def _write_last(stop: bool = True) -> None:
    for writer in list(writers):
        writer.write_last(stop)


class _Exit:
    """A child of `multiprocessing` runs its own finalizers in place of `atexit`."""

    def __init__(self) -> None:
        self._finalizer: multiprocessing.util.Finalize[None] | None = None
        multiprocessing.util.register_after_fork(self, _Exit._in_multiprocessing_child)

    def arm(self) -> None:
        self.disarm()
        # The first finalizer registers the hook that closes a store's client, which must run later.
        weakref.finalize(self, int).detach()
        atexit.register(_write_last)
        self._finalizer = multiprocessing.util.Finalize(None, _write_last, exitpriority=0)

    def disarm(self) -> None:
        atexit.unregister(_write_last)
        if self._finalizer:
            self._finalizer.cancel()

    def _in_multiprocessing_child(self) -> None:
        if writers:
            self.arm()
            # A handler waits for any long call into C, and `terminate` must not. So this child
            # gets one only if it uses an object that is being written.
            _sigterm.disarm()
            _sigterm.unchecked = True


class _Sigterm:
    """By default SIGTERM ends the process without `atexit`. A program's own handler stays."""

    def __init__(self) -> None:
        self.unchecked = False  # Only the main thread can set a handler.
        self._uvicorns: Callable[[int, FrameType | None], object] | None = None
        self._is_blocked = False

    def arm(self) -> None:
        self.unchecked = threading.current_thread() is not threading.main_thread()
        if self.unchecked or "uwsgi" in sys.modules:  # That handles it in C, and does run `atexit`.
            return
        handler = signal.getsignal(signal.SIGTERM)
        if handler == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._write_and_end)
        elif callable(handler) and getattr(handler, "__module__", "").startswith("uvicorn."):
            self._uvicorns = handler
            signal.signal(signal.SIGTERM, self._outlast_uvicorn)

    def disarm(self) -> None:
        self.unchecked = False
        if threading.current_thread() is not threading.main_thread():
            return
        originals = {self._write_and_end: signal.SIG_DFL, self._outlast_uvicorn: self._uvicorns}
        for ours, original in originals.items():
            if signal.getsignal(signal.SIGTERM) == ours:
                signal.signal(signal.SIGTERM, original)
        if self._is_blocked:
            self._is_blocked = False
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def _write_and_end(self, number: int, frame: FrameType | None) -> None:
        """The writers stay open, since the first process of a container outlives the signal."""
        if signal.getsignal(number) != self._write_and_end:  # Then another handler called it.
            return _write_last(stop=False)
        signal.signal(number, signal.SIG_DFL)  # So a second one does not wait for the writes.
        try:
            return _write_last(stop=False)
        finally:
            os.kill(os.getpid(), number)

    def _outlast_uvicorn(self, number: int, frame: FrameType | None) -> None:
        """After its last request, uvicorn puts the default back and raises the signal again.
        Blocked on this thread, that waits until the last writer has closed."""
        if hasattr(signal, "pthread_sigmask"):
            self._is_blocked = True
            signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        assert self._uvicorns is not None
        self._uvicorns(number, frame)


def is_uwsgi_master() -> bool:
    """It forks without the GIL, so a thread of its own could leave a new worker without one."""
    uwsgi = sys.modules.get("uwsgi")
    return getattr(uwsgi, "masterpid", lambda: None)() == os.getpid()


@functools.cache
def _prepare_for_uwsgi() -> None:
    if not (uwsgi := sys.modules.get("uwsgi")):
        return
    earlier = getattr(uwsgi, "post_fork_hook", lambda: None)

    def post_fork_hook() -> None:
        notice_fork()  # So that a worker shows that it lives before its first row comes.
        earlier()

    vars(uwsgi)["post_fork_hook"] = post_fork_hook
    if _GRACEFUL not in repr(getattr(uwsgi, "opt", None)):
        logger.warning(
            "on SIGTERM, uWSGI ends a worker in mid-request before it can write its last snapshot. "
            'To lose no row, give it --master --hook-master-start "unix_signal:15 %s"',
            _GRACEFUL,
        )


def _write_for_parent() -> None:
    for writer in writers:
        writer.write_for_parent()


def _restart_all() -> None:
    for writer in writers:
        writer.restart_in_child()
    _sigterm.unchecked = bool(writers)  # A server's worker sets its own handlers after the fork.


_exit, _sigterm = _Exit(), _Sigterm()
after_fork(_write_for_parent, first=True)  # While the holders still know whose rows are whose.
after_fork(_restart_all)
