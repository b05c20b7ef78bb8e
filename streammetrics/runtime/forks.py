"""Locks that a fork cannot leave held, and what else a forked child must do.

Objects draw from one fixed pool, so a fork can take every lock first and the child sees whole
batches. The price is a rule: hold one object's lock at a time.
"""

import functools
import itertools
import logging  # noqa: F401 (see `hook_into_forks`)
import os
import threading
from collections.abc import Callable

_POOL = [threading.RLock() for _ in range(64)]
_in_order = [*_POOL]
_held: "list[threading.RLock]" = []
_turns = itertools.count()

_in_child: list[Callable[[], None]] = []
_noticing: "dict[int, threading.RLock]" = {}
_begun_in = _noticed_in = os.getpid()


def next_lock() -> "threading.RLock":
    hook_into_forks()
    return _POOL[next(_turns) % len(_POOL)]


def lock_held_across_forks() -> "threading.RLock":
    """Return a new lock that a fork waits for too. Take it after any that was made earlier."""
    _in_order.append(lock := threading.RLock())
    return lock


def after_fork(work: Callable[[], None], first: bool = False) -> None:
    """Have `notice_fork` do this in a child, by default after what was registered earlier."""
    _in_child.insert(0 if first else len(_in_child), work)


def notice_fork() -> None:
    """Python's own forks call this. Code that may run after a fork made in C must call it too."""
    global _begun_in, _noticed_in
    if (pid := os.getpid()) == _noticed_in:
        return
    with _noticing.setdefault(pid, threading.RLock()):  # Other threads wait until it is done.
        if _begun_in != pid:
            _begun_in = pid
            for work in _in_child:
                work()
            _noticed_in = pid


def _acquire_all() -> None:
    for lock in _in_order:
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    for _ in range(len(_held)):
        _held.pop().release()


@functools.cache
def hook_into_forks() -> None:
    """Later hooks run first. Numba logs while one of these locks is held, so a fork must get them
    before it takes the lock of `logging`, whose hook is therefore registered earlier."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
        )
        os.register_at_fork(after_in_child=notice_fork)
