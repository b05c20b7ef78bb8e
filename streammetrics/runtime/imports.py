"""Importing on a thread, without harm to what the program does meanwhile."""

import builtins
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType

_SWITCH_INTERVAL = 2e-4
_LONGEST_WAIT = 10.0


@contextmanager
def sharing_the_gil() -> Iterator[None]:
    """Each NumPy call of another thread would else wait 5 ms to get it back from this one."""
    usual = sys.getswitchinterval()
    if lowered := usual > 2 * _SWITCH_INTERVAL:
        sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        yield
    finally:
        if lowered:
            sys.setswitchinterval(usual)


def _being_imported() -> Iterator[str]:
    for innermost in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(innermost):
            if frame.f_code.co_name == "<module>":
                yield frame.f_globals.get("__name__", "")


@contextmanager
def alone_in(packages: Collection[str]) -> Iterator[bool]:
    """Hold other threads' imports from these packages back, and say whether none is under way.

    Python gives a thread that imports a submodule whatever there is so far of its package.
    """
    usual, own, done = builtins.__import__, threading.get_ident(), threading.Event()

    def held_back(name: str, *others: object, **keywords: object) -> ModuleType:
        if threading.get_ident() != own and name.partition(".")[0] in packages:
            done.wait(_LONGEST_WAIT)
            done.set()
        return usual(name, *others, **keywords)  # type: ignore[arg-type]

    builtins.__import__ = held_back
    try:
        yield not any(name.partition(".")[0] in packages for name in _being_imported())
    finally:
        if builtins.__import__ is held_back:
            builtins.__import__ = usual
        done.set()
