"""Entries by id, which leave oldest first."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple


class Entry(NamedTuple):
    time: float
    arrival: int  # Breaks ties, so that ids are never compared.
    id: Any
    value: Any


class Waiting:
    def __init__(self) -> None:
        self._entries: dict[Any, Entry] = {}
        self._by_time: list[Entry] = []  # A heap; it may still list entries that have been taken.
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, id: Any) -> bool:
        return id in self._entries

    def in_order(self) -> list[Entry]:
        return sorted(self._entries.values())

    def add(self, id: Any, time: float, value: Any = None) -> None:
        entry = self._entries[id] = Entry(time, next(self._arrivals), id, value)
        heapq.heappush(self._by_time, entry)

    def take(self, id: Any) -> Entry:
        entry = self._entries.pop(id)
        if len(self._by_time) > 2 * len(self._entries) + 64:
            self._by_time = self.in_order()
        return entry

    def _take_oldest(self) -> Iterator[Entry]:
        entry = heapq.heappop(self._by_time)
        if self._entries.get(entry.id) is entry:
            yield self._entries.pop(entry.id)

    def take_before(self, time: float) -> list[Entry]:
        taken: list[Entry] = []
        while self._by_time and self._by_time[0].time < time:
            taken += self._take_oldest()
        return taken

    def shrink_to(self, capacity: int) -> int:
        """Drop the oldest entries beyond `capacity`, and return their number."""
        taken: list[Entry] = []
        while len(self._entries) > capacity:
            taken += self._take_oldest()
        return len(taken)
