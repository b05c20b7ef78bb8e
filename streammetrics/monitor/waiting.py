"""Entries by id, which leave oldest first, and whose latest changes can be undone."""

import heapq
import itertools
from collections.abc import Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

_Value = TypeVar("_Value")


class Entry(NamedTuple, Generic[_Value]):
    time: float
    arrival: int  # Breaks ties, so that ids are never compared.
    id: Hashable
    value: _Value


class Waiting(Generic[_Value]):
    def __init__(self) -> None:
        self._entries: dict[Hashable, Entry[_Value]] = {}
        self._by_time: list[Entry[_Value]] = []  # A heap; it may list entries that were taken.
        self._arrivals = itertools.count()
        # What each id held before it was first changed. The owner clears this to keep the changes.
        self.replaced: dict[Hashable, Entry[_Value] | None] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, id: Hashable) -> bool:
        return id in self._entries

    def in_order(self) -> list[Entry[_Value]]:
        """The entries without the changes that are not yet kept."""
        return sorted(filter(None, (self._entries | self.replaced).values()))

    def undo(self) -> None:
        """It is safe to stop this and to run it again."""
        if self.replaced:
            self._by_time = self.in_order()
            self._entries = {entry.id: entry for entry in self._by_time}
            self.replaced.clear()

    def add(self, id: Hashable, time: float, value: _Value) -> None:
        self.replaced.setdefault(id, None)
        entry = self._entries[id] = Entry(time, next(self._arrivals), id, value)
        heapq.heappush(self._by_time, entry)

    def take(self, id: Hashable) -> Entry[_Value]:
        self.replaced.setdefault(id, self._entries[id])
        entry = self._entries.pop(id)
        if len(self._by_time) > 2 * len(self._entries) + 64:
            self._by_time = sorted(self._entries.values())
        return entry

    def _take_oldest(self) -> Iterator[Entry[_Value]]:
        entry = self._by_time[0]
        if current := self._entries.get(entry.id) is entry:
            self.replaced.setdefault(entry.id, entry)
        heapq.heappop(self._by_time)
        if current:
            yield self._entries.pop(entry.id)

    def take_before(self, time: float) -> list[Entry[_Value]]:
        taken: list[Entry[_Value]] = []
        while self._by_time and self._by_time[0].time < time:
            taken += self._take_oldest()
        return taken

    def shrink_to(self, capacity: int) -> int:
        """Drop the oldest entries beyond `capacity`, and return their number."""
        taken: list[Entry[_Value]] = []
        while len(self._entries) > capacity:
            taken += self._take_oldest()
        return len(taken)
