"""Results that are worked out once."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

_Value = TypeVar("_Value")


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


class Rounds(Generic[_Value]):
    """A cache for work that is done again and again. What a whole round has not used is let go."""

    def __init__(self) -> None:
        self._last: dict[Hashable, _Value] = {}
        self._current: dict[Hashable, _Value] = {}

    def next_round(self) -> None:
        self._last, self._current = self._current, {}

    def remembered(self, key: Hashable, build: Callable[[], _Value]) -> _Value:
        if key not in self._current:
            self._current[key] = self._last.pop(key) if key in self._last else build()
        return self._current[key]
