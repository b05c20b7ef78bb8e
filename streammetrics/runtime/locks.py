"""Locks that a fork cannot leave held, and what else a forked child must do.

Objects draw from one fixed pool, so a fork can take every lock first and the child sees whole
batches. The price is a rule: hold one object's lock at a time.
"""

import itertools
import logging  # noqa: F401 (see the end of this file)
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

_Value = TypeVar("_Value")


class _Lock(Protocol):
    def acquire(self) -> object: ...
    def release(self) -> object: ...


_POOL = [threading.RLock() for _ in range(64)]
_in_order: list[_Lock] = [*_POOL]
_held: list[_Lock] = []

_turns = itertools.count()


def next_lock() -> "threading.RLock":
    return _POOL[next(_turns) % len(_POOL)]


class cached(Generic[_Value]):
    """`functools.cached_property` without the lock that it has in Python 3.11, which a fork can
    leave held."""

    def __init__(self, compute: Callable[..., _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))  # type: ignore[no-any-return]

    if TYPE_CHECKING:

        def __set__(self, instance: object, value: _Value) -> None: ...


def hold_across_fork(lock: _Lock) -> None:
    """Make a fork wait for `lock` too. Threads must take it after any lock registered earlier."""
    _in_order.append(lock)


def _acquire_all() -> None:
    for lock in _in_order:
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    for _ in range(len(_held)):
        _held.pop().release()


_in_child: list[Callable[[], None]] = []
_noticing: "dict[int, threading.RLock]" = {}
_begun_in = _noticed_in = os.getpid()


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


# Later hooks run first. Numba logs while one of these locks is held, so a fork must get them
# before it takes the lock of `logging`, whose hook is therefore registered earlier.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
    os.register_at_fork(after_in_child=notice_fork)
