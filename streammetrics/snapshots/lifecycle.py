"""The ways in which servers fork and end their workers without telling Python."""

import functools
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType

from streammetrics.runtime.locks import notice_fork

logger = logging.getLogger("streammetrics")

_GRACEFUL = "gracefully_kill_them_all"


def is_uwsgi_master() -> bool:
    """It forks without the GIL, so a thread of its own could leave a new worker without one."""
    uwsgi = sys.modules.get("uwsgi")
    return getattr(uwsgi, "masterpid", lambda: None)() == os.getpid()


@functools.cache
def prepare_for_uwsgi() -> None:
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


class LastWords:
    """Does some work just before SIGTERM ends the process, which runs no `atexit`.

    Its handler stands in for the default one, unseen. A program that asks is told `SIG_DFL`, so its
    own handler acts as it would without this. One that puts `SIG_DFL` back, as uvicorn does before
    it raises the signal again, gets this handler.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._is_armed, self._is_hidden = work, False, False
        # `signal` looks these up at each call, so `from signal import signal` is covered too.
        self._module = vars(importlib.import_module("_signal"))
        self._set, self._get = self._module["signal"], self._module["getsignal"]
        self._default = self._module["SIG_DFL"]

    def arm(self) -> None:
        if "uwsgi" in sys.modules:  # It handles signals in C, and does run `atexit`.
            return
        if not self._is_hidden:
            self._is_hidden = True
            self._module.update(signal=self._set_unseen, getsignal=self._get_unseen)
        self._is_armed = True
        self._swap(self._default, self._on_sigterm)

    def disarm(self) -> None:
        self._is_armed = False
        self._swap(self._on_sigterm, self._default)

    def _swap(self, old: object, new: object) -> None:
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and self._get(signal.SIGTERM) == old:
            self._set(signal.SIGTERM, new)

    def _shown(self, handler: object) -> object:
        return self._default if handler == self._on_sigterm else handler

    def _get_unseen(self, number: int, /) -> object:
        return self._shown(self._get(number))

    def _set_unseen(self, number: int, handler: object, /) -> object:
        stands_in = self._is_armed and number == signal.SIGTERM and handler == self._default
        return self._shown(self._set(number, self._on_sigterm if stands_in else handler))

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        self._set(number, self._default)  # So a second one does not wait for the work.
        try:
            self._work()
        finally:
            os.kill(os.getpid(), number)
