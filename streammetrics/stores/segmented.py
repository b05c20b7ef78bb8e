"""The state of `Segments`: a state per key, and one for the keys that found no room."""

import dataclasses
import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from streammetrics.inputs import names
from streammetrics.inputs.clock import steady_clock
from streammetrics.inputs.keys import checked_part_names
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings, mismatch
from streammetrics.runtime.aliases import Ints, Json
from streammetrics.runtime.limits import MAX_SEGMENTS, check_rows
from streammetrics.stores.state import NextTally, State, require
from streammetrics.stores.tally import Tally

_BUFFERED_PER_SEGMENT = 64
_ROWS_PER_KEY = 64
_MOST_BUFFERED = 1 << 23


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Segmented(State, kinds=("segments",)):
    """The parts are those of `_older` overlaid by `_newer`, so that a change copies few of them."""

    settings: Settings
    max_segments: int
    overflow: State
    _older: Mapping[Hashable, State] = dataclasses.field(default_factory=dict)
    _newer: Mapping[Hashable, State] = dataclasses.field(default_factory=dict)
    size: int = 0
    rows: int = 0
    skipped: int = 0
    key_parts: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, template: State, max_segments: int, key_parts: str | Iterable[str] | None = None
    ) -> Self:
        if not isinstance(max_segments, int | np.integer) or not 1 <= max_segments <= MAX_SEGMENTS:
            raise ValueError(
                f"max_segments must be from 1 to {MAX_SEGMENTS:,}; got {max_segments!r}"
            )
        named = None if key_parts is None else checked_part_names(key_parts)
        return cls(template.settings, int(max_segments), template.blank(), key_parts=named)

    def get(self, key: Hashable) -> State | None:
        return self._newer.get(key) or self._older.get(key)

    def count_new(self, keys: set[Hashable]) -> int:
        """How many of these keys have no segment."""
        return len(keys.difference(self._older, self._newer))

    def by_key(self) -> dict[Hashable, State]:
        """In sorted order, with None last."""
        parts = {**self._older, **self._newer}
        return {key: parts[key] for key in sorted(parts, key=names.sort_key)}

    def _children(self) -> list[State]:
        return [self.overflow, *self.by_key().values()]

    def total(self) -> State:
        return self.overflow.merged(*self.by_key().values())

    def _with(self, changes: Mapping[Hashable, State], overflow: State) -> Self:
        gone = [self.overflow, *filter(None, map(self.get, changes))]
        come = [overflow, *changes.values()]
        rows = self.rows + sum(part.rows for part in come) - sum(part.rows for part in gone)
        skipped = self.skipped + sum(p.skipped for p in come) - sum(p.skipped for p in gone)
        check_rows(max(rows, skipped))
        older, newer = self._older, {**self._newer, **changes}
        if len(newer) ** 2 > len(older) * max(len(changes), 4):
            older, newer = {**older, **newer}, {}
        facts = self.size + len(come) - len(gone), rows, skipped, self.key_parts
        return type(self)(overflow.settings, self.max_segments, overflow, older, newer, *facts)

    def with_overflow(self, overflow: State) -> Self:
        return self._with({}, overflow)

    def with_parts(self, parts: Mapping[Hashable, State]) -> Self:
        """Return it with these parts in place of any that their keys have."""
        return self._with(parts, self.overflow)._within_limit()

    def blank(self) -> Self:
        return self.of(self.overflow, self.max_segments, self.key_parts)

    def named(self, key_parts: tuple[str, ...] | None) -> Self:
        return dataclasses.replace(self, key_parts=key_parts)

    def mapped(self, function: Callable[[State], State], max_segments: int | None = None) -> Self:
        """Apply a function to the overflow and to every part."""
        overflow = function(self.overflow)
        blank = self.of(overflow, max_segments or self.max_segments, self.key_parts)
        parts = {key: function(part) for key, part in self.by_key().items()}
        return blank._with(parts, overflow)._within_limit()

    def _within_limit(self) -> Self:
        if self.size <= self.max_segments:
            return self
        state = self._without_idle(self.newest)
        parts = state.by_key()  # By sorted order, so that a + b equals b + a.
        extra = [parts.pop(key) for key in list(parts)[self.max_segments :]]
        return self.blank()._with(parts, state.overflow.merged(*extra))

    def _without_idle(self, time: float, spared: Container[Hashable] = ()) -> Self:
        """Free the places of keys that have left. Their counters go to the overflow."""
        if (time := min(time, steady_clock())) == -math.inf:
            return self
        parts = {**self._older, **self._newer}
        idle = [key for key, part in parts.items() if part.idle_at(time) and key not in spared]
        if not idle:
            return self
        overflow = self.overflow.advanced(time).merged(*map(parts.pop, idle))
        return self.blank()._with(parts, overflow)

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        places, key_names, state = rows.keys, rows.key_names, self
        assert places is not None
        arrivals = _in_order_of_arrival(places, len(key_names))
        new = [place for place in arrivals if self.get(key_names[place]) is None]
        if rows.times is not None and len(new) > self.max_segments - self.size:
            times = rows.times if rows.skipped is None else rows.times[~rows.skipped]
            now = float(times.max(initial=-math.inf))
            state = self._without_idle(now, {key_names[place] for place in arrivals})
        group = np.arange(len(key_names))
        group[new[state.max_segments - state.size :]] = -1
        changes, overflow, blank = {}, state.overflow, state.overflow.blank()
        if new and overflow.newest > -math.inf:  # A key that is back must not reopen old steps.
            blank = blank.advanced(overflow.newest)
        for place, some in rows._replace(keys=None).grouped(
            places if group.min(initial=0) >= 0 else group[places]
        ):
            if place < 0:
                overflow = overflow.plus(some)
            else:
                changes[key_names[place]] = (state.get(key_names[place]) or blank).plus(some)
        return state._with(changes, overflow)

    def merged(self, *others: Self) -> Self:
        joining: dict[Hashable, list[State]] = {}
        for other in others:
            for key, part in {**other._older, **other._newer}.items():
                joining.setdefault(key, []).append(part)
        changes = {}
        for key, parts in joining.items():  # Each in one go, which many writers need.
            first, *more = [mine, *parts] if (mine := self.get(key)) else parts
            changes[key] = first.merged(*more) if more else first
        total = self._with(changes, self.overflow.merged(*(other.overflow for other in others)))
        total.key_parts = next((p.key_parts for p in (self, *others) if p.key_parts), None)
        return total._within_limit()

    def shared_settings(self, other: State) -> Settings:
        """Keys without names, as in older shards, may join named ones."""
        if not isinstance(other, Segmented):
            return State.shared_settings(self, other)
        if self.key_parts and other.key_parts and self.key_parts != other.key_parts:
            raise mismatch("names", list(self.key_parts), list(other.key_parts))
        return State.shared_settings(self.named(None), other.named(None))

    def less(self, earlier: Self) -> Self:
        changes, overflow = {}, self.overflow.less(earlier.overflow)
        for key, part in earlier.by_key().items():
            if (mine := self.get(key)) and mine.includes(part):  # Else the key left and came back.
                changes[key] = mine.less(part)
            else:
                overflow = overflow.less(part)
        return self._with(changes, overflow)

    def retuned(self, settings: Settings) -> Self:
        return self if settings is self.settings else self.mapped(lambda p: p.retuned(settings))

    @property
    def most_buffered(self) -> int:
        """How many scores may wait before they are split by key. Rows with times do not wait."""
        most = min(_BUFFERED_PER_SEGMENT * self.max_segments, _MOST_BUFFERED)
        return most if self.tolerance is None else 0

    @property
    def tolerance(self) -> float | None:
        return self.overflow.tolerance

    @property
    def newest(self) -> float:  # type: ignore[override]
        return max(child.newest for child in self._children())

    @property
    def ahead(self) -> int:
        return sum(child.ahead for child in self._children())

    def advanced(self, time: float) -> Self:
        return self.mapped(lambda part: part.advanced(time))

    def tallies(self) -> Iterator[Tally]:
        for child in self._children():
            yield from child.tallies()

    def parameters(self) -> Json:
        template = self.overflow.parameters()
        found = {"type": "segments", "max_segments": self.max_segments, "template": template}
        return found | ({"names": list(self.key_parts)} if self.key_parts else {})

    @classmethod
    def built(cls, settings: Settings, parameters: Json) -> Self:
        template = State.described(settings, parameters["template"])
        require(not isinstance(template, Segmented), "its segments have segments")
        return cls.of(template, parameters["max_segments"], parameters.get("names"))

    def structure(self) -> Json:
        parts = [child.structure() for child in self._children()]
        return {"keys": [names.to_json(key) for key in self.by_key()], "parts": parts}

    def restored(self, structure: Json, next_tally: NextTally) -> Self:
        keys = [names.from_json(key) for key in structure["keys"]]
        require(len(set(keys)) == len(keys) <= self.max_segments, "its keys repeat or overflow")
        overflow, *parts = (self.overflow.restored(part, next_tally) for part in structure["parts"])
        return self._with(dict(zip(keys, parts, strict=True)), overflow)


def _in_order_of_arrival(places: Ints, size: int) -> list[int]:
    """The start of a large batch usually shows every key."""
    first_row, head = np.full(size, len(places)), _ROWS_PER_KEY * size
    for start, some in ((0, places[:head]), (head, places[head:])):
        if len(some) and first_row.max() == len(places):
            np.minimum.at(first_row, some, np.arange(start, start + len(some)))
    return [*np.argsort(first_row)[: np.count_nonzero(first_row < len(places))].tolist()]
