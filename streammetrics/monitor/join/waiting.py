"""Entries by id, which leave oldest first, and whose latest changes can be undone."""

import dataclasses
import secrets
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streammetrics import kernels
from streammetrics.runtime.aliases import Array, Floats, Ints
from streammetrics.runtime.limits import MAX_WAITING, WAITING_BLOCK
from streammetrics.runtime.signals import Step

# Growing by a third keeps a pending prediction under 100 bytes.
_SPARE = 1 / 3
_LEAST_SIZE = 256
_IDLE_ROOM = 1 << 15  # A table may keep this much room for the next batch.


class Entries(NamedTuple):
    """Rows side by side. `values` has whatever else is known of them, by name."""

    ids: Array
    times: Floats
    values: dict[str, Array]

    def mapped(self, function: Callable[[Array], Array]) -> "Entries":
        values = {name: function(column) for name, column in self.values.items()}
        return Entries(function(self.ids), function(self.times), values)

    def take(self, places: Ints) -> "Entries":
        return self.mapped(lambda column: column.take(places, axis=0))

    def also(self, **values: Array) -> "Entries":
        return self._replace(values=self.values | values)


@dataclasses.dataclass(slots=True)
class _Table:
    """The arrays that `kernels/compiled/waiting.py` describes, and the counts as last kept."""

    room: Entries
    left: Array
    slots: Array
    earliest: Floats
    counts: Ints
    kept: tuple[int, int]

    @classmethod
    def of(cls, entries: Entries, places: Ints, size: int) -> Self:
        """Hold some of the entries, as kept."""
        if size > MAX_WAITING:
            raise ValueError(f"a LabelJoin holds up to {MAX_WAITING:,} rows; use a lower capacity")

        def moved(column: Array) -> Array:
            room = np.empty((size, *column.shape[1:]), column.dtype)
            column.take(places, axis=0, out=room[: len(places)], mode="clip")
            return room

        return cls(
            entries.mapped(moved),
            np.zeros(size, np.int32),
            np.full(2 * size, -1, np.int32),
            np.full(2 << (size // WAITING_BLOCK).bit_length(), np.inf),
            np.array([len(places), 0, secrets.randbits(63) | 1]),
            (len(places), 0),
        )

    def indexed(self) -> Self:
        if self.counts[0]:
            kernels.index_waiting(self.arrays, 0)
        return self

    def not_gone(self, came: int) -> Ints:
        """The places of the first entries, but for those whose leaving has been kept."""
        left = self.left[:came]
        return np.flatnonzero((left == 0) | (left > self.kept[1]))

    @property
    def arrays(self) -> tuple[Array, Floats, Array, Array, Floats, Ints]:
        return *self.room[:2], self.left, self.slots, self.earliest, self.counts


class Waiting:
    """Changes count for nothing until the step of `keeping` is taken."""

    def __init__(self, entries: Entries) -> None:
        count = len(entries.ids)
        self._table = _Table.of(entries, np.arange(count), _size_for(count)).indexed()

    def __len__(self) -> int:
        came, left = self._table.kept
        return came - left

    @property
    def drafted(self) -> int:
        """The number of entries with the changes that are not yet kept."""
        came, left, _ = self._table.counts.tolist()
        return int(came - left)

    @property
    def oldest(self) -> float:
        return float(self._table.earliest[1])

    def kept(self) -> Entries:
        """The entries as they came, without the changes that are not yet kept."""
        table = self._table
        return table.room.take(table.not_gone(table.kept[0]))

    def keeping(self) -> Step:
        return partial(setattr, self._table, "kept", tuple(self._table.counts[:2].tolist()))

    def undo(self) -> None:
        """Also give back spare memory. It is safe to stop this and to run it again."""
        table = self._table
        came, left, _ = table.counts.tolist()
        if (came, left) != table.kept or len(table.left) > 2 * (came - left) + _IDLE_ROOM:
            places = table.not_gone(table.kept[0])
            self._table = _Table.of(table.room, places, _size_for(len(places))).indexed()

    def _make_room(self, rows: int) -> _Table:
        table = self._table
        came, left, _ = table.counts.tolist()
        if came + rows > len(table.left):
            places, (kept, gone) = table.not_gone(came), table.kept
            larger = _Table.of(table.room, places, _size_for(len(places), rows))
            larger.left[: len(places)] = np.maximum(table.left[places] - gone, 0)
            larger.counts[1], larger.kept = left - gone, (kept - gone, 0)
            self._table = larger.indexed()
        return self._table

    def add(self, entries: Entries) -> None:
        table = self._make_room(len(entries.ids))
        first = int(table.counts[0])
        table.counts[0] += len(entries.ids)
        new = slice(first, table.counts[0])
        table.room.ids[new], table.room.times[new] = entries[:2]
        for name, column in entries.values.items():
            table.room.values[name][new] = column
        kernels.index_waiting(table.arrays, first)

    def take_oldest(self, cutoff: float, most_to_keep: int = MAX_WAITING) -> Entries | None:
        """Take out, oldest first, what is from before `cutoff` or is too many."""
        table = self._table
        if self.oldest >= cutoff and self.drafted <= most_to_keep:
            return None
        places = np.empty(self.drafted, np.int64)  # Only what is written of it takes memory.
        count = kernels.take_oldest(table.arrays, cutoff, most_to_keep, places)
        return table.room.take(places[:count])

    def meet(
        self, rows: Entries, nows: Floats, ttl: float, other: "Waiting", finished: "Waiting"
    ) -> tuple[Entries | None, Entries | None, int]:
        """Let rows wait here, unless they are repeats or their other halves wait in `other`.

        Return the rows that found their halves, those halves, and the number of repeats.
        """
        count = len(rows.ids)
        table, done = self._make_room(count), finished._make_room(min(count, other.drafted))
        first, tables = int(table.counts[0]), (table.arrays, other._table.arrays, done.arrays)
        places = np.empty(count, np.int64)
        kernels.meet(rows.ids, rows.times, nows, ttl, *tables, places)
        if waiting := int(table.counts[0]) - first:
            which = slice(None) if waiting == count else places == -1
            for name, column in rows.values.items():
                table.room.values[name][first : first + waiting] = column[which]
        if waiting == count or not len(paired := np.flatnonzero(places >= 0)):
            return None, None, count - waiting
        halves = other._table.room.take(places[paired])
        return rows.take(paired), halves, count - waiting - len(paired)


def _size_for(entries: int, more: int = 0) -> int:
    return max(entries + max(int(entries * _SPARE), more), _LEAST_SIZE)
