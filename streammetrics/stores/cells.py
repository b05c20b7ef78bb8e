"""Counts at sorted keys, column by column. NumPy alone, so that merging compiles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from streammetrics.inputs.arrays import stable_order
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

Counts = tuple[Array, ...]

_MOST_INT32 = 2**31 - 1


@dataclass(slots=True, eq=False)
class Cells:
    """Column c holds ``keys[starts[c]:starts[c + 1]]``, increasing. No array is ever written to.

    `counts` has an array per side: float64 with weights, else int32 where that is enough, which
    halves the memory of exact scores. No cell is empty.
    """

    starts: Ints
    keys: Ints
    counts: Counts

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def width(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @property
    def weighted(self) -> bool:
        return self.counts[0].dtype.kind == "f"

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + len(self.counts) * self.counts[0].nbytes

    def columns(self) -> Ints:
        """The column of each cell."""
        return np.repeat(np.arange(self.width), self.lengths)

    def column(self, position: int) -> "Cells":
        span = slice(*self.starts[position : position + 2])
        return one_column(self.keys[span], *(side[span] for side in self.counts))

    def as_weights(self) -> "Cells":
        if self.weighted:
            return self
        return Cells(self.starts, self.keys, tuple(side.astype(np.float64) for side in self.counts))

    def holding(self, counts: Counts) -> "Cells":
        """Return the same cells with other counts, less those that are then empty."""
        occupied = np.logical_or.reduce([side != 0 for side in counts])
        if occupied.all():
            return Cells(self.starts, self.keys, counts)
        kept = np.flatnonzero(occupied)
        return Cells(
            np.searchsorted(kept, self.starts), self.keys[kept], tuple(c[kept] for c in counts)
        )

    def rekeyed(self, keys: Ints) -> "Cells":
        """Add up neighbours that get the same key. The new keys must keep the order."""
        opens = np.ones(len(keys) + 1, bool)
        opens[1:-1] = keys[1:] != keys[:-1]
        opens[self.starts] = True
        firsts = np.flatnonzero(opens[:-1])
        if len(firsts) == len(keys):
            return Cells(self.starts, keys, narrowed(self.counts))
        sums = tuple(np.add.reduceat(wide(side), firsts) for side in self.counts)
        return Cells(np.searchsorted(firsts, self.starts), keys[firsts], narrowed(sums))

    def _places(self, other: "Cells") -> tuple[Ints, Bools]:
        """Where each of the other's cells lies or belongs among these, and whether it is there."""
        spans = zip(pairwise(self.starts.tolist()), pairwise(other.starts.tolist()), strict=True)
        at = np.concatenate(
            [self.keys[a:b].searchsorted(other.keys[c:d]) for (a, b), (c, d) in spans]
        )
        if self.width > 1:
            at += np.repeat(self.starts[:-1], other.lengths)
        found = self.keys.take(at, mode="clip") == other.keys
        return at, found & (at < np.repeat(self.starts[1:], other.lengths))

    def __add__(self, other: "Cells") -> "Cells":
        """Slot the smaller into the larger, which costs little more than copying that."""
        small, large = (other, self) if len(other) <= len(self) else (self, other)
        if not len(small):
            return large.as_weights() if small.weighted else large
        at, found = large._places(small)
        new_before = np.concatenate([[0], np.cumsum(~found)])
        at += new_before[:-1]
        old = np.ones(len(large) + new_before[-1], bool)
        old[at] = found
        keys = np.empty(len(old), np.result_type(large.keys, small.keys))
        keys[old], keys[at] = large.keys, small.keys
        dtype = dtype_for(largest(small.counts) + largest(large.counts))
        counts = tuple(np.zeros(len(old), dtype) for _ in large.counts)
        for total, many, few in zip(counts, large.counts, small.counts, strict=True):
            total[old] = many
            total[at] += few
        return Cells(large.starts + new_before[small.starts], keys, counts)

    def __sub__(self, part: "Cells") -> "Cells":
        """Take out some of the same rows. What rounding leaves below zero is nothing."""
        negated = Cells(part.starts, part.keys, tuple(-wide(side) for side in part.counts))
        rest = self + negated
        return rest.holding(tuple(np.maximum(side, 0) for side in rest.counts))


def wide(counts: Array) -> Array:
    """Return counts in the dtype that any sum of them fits."""
    return counts.astype(np.float64 if counts.dtype.kind == "f" else np.int64, copy=False)


def largest(counts: Counts) -> float:
    """An int for whole counts, and a float for weights."""
    return max(side.max(initial=0).item() for side in counts)  # type: ignore[no-any-return]


def dtype_for(count: float) -> type[np.float64 | np.int32 | np.int64]:
    if isinstance(count, float):
        return np.float64
    return np.int32 if count <= _MOST_INT32 else np.int64


def narrowed(counts: Counts) -> Counts:
    if counts[0].dtype in (np.float64, np.int32):
        return counts
    dtype = dtype_for(largest(counts))
    return tuple(side.astype(dtype, copy=False) for side in counts)


@lru_cache(maxsize=64)
def no_cells(width: int, sides: int = 2) -> Cells:
    nothing = np.empty(0, np.int32)
    return Cells(np.zeros(width + 1, np.int64), np.empty(0, np.int64), (nothing,) * sides)


def one_column(keys: Ints, *counts: Array) -> Cells:
    return Cells(np.array([0, len(keys)]), keys, counts)


def side_by_side(columns: Sequence[Cells]) -> Cells:
    if len(columns) == 1:
        return columns[0]
    counts = zip(*(column.counts for column in columns), strict=True)
    keys = np.concatenate([column.keys for column in columns])
    return Cells(np.cumsum([0, *map(len, columns)]), keys, tuple(map(np.concatenate, counts)))


def from_arrays(*sides: Array) -> Cells:
    """Gather the occupied cells of arrays shaped (columns, keys)."""
    width, length = sides[0].shape
    occupied = sides[0] != 0
    for side in sides[1:]:
        occupied |= side != 0
    places = np.flatnonzero(occupied)
    starts = np.searchsorted(places, np.arange(width + 1) * length)
    keys = places - np.repeat(np.arange(width) * length, np.diff(starts)) if width > 1 else places
    return Cells(starts, keys, narrowed(tuple(side[occupied] for side in sides)))


def suits_arrays(width: int, key_range: int | None, entries: int) -> bool:
    """Whether so many entries are added up faster in arrays of all keys than by a sort."""
    return key_range is not None and 0 < width * key_range <= 8 * entries


def gathered(
    width: int, columns: Ints | None, keys: Ints, counts: Counts, key_range: int | None = None
) -> Cells:
    """Add up entries in any order. With one column, `columns` may be None."""
    if suits_arrays(width, key_range, len(keys)):
        low = int(keys.min())
        span = int(keys.max()) + 1 - low
        places = keys - low if columns is None else columns * span + (keys - low)
        totals = [np.zeros(width * span, wide(side[:0]).dtype) for side in counts]
        for total, side in zip(totals, counts, strict=True):
            np.add.at(total, places, wide(side))
        cells = from_arrays(*(total.reshape(width, -1) for total in totals))
        return Cells(cells.starts, cells.keys + low, cells.counts)
    order, starts = np.argsort(keys), np.array([0, len(keys)])
    if columns is not None and width > 1:
        order = order[stable_order(columns[order])]
        starts = np.concatenate([[0], np.cumsum(np.bincount(columns, minlength=width))])
    entries = Cells(starts, keys[order], tuple(side[order] for side in counts))
    cells = entries.rekeyed(entries.keys)
    return cells.holding(cells.counts) if cells.weighted else cells


def gathered_rows(
    width: int, columns: Ints | None, keys: Ints, sides: Bools, weights: Floats | None
) -> Cells:
    """As `gathered`, for entries that are each one negative or one positive."""
    amounts = np.int32(1) if weights is None else weights
    return gathered(width, columns, keys, (amounts * ~sides, amounts * sides))


def summed(parts: Sequence[Cells], key_range: int | None = None) -> Cells:
    filled = [part for part in parts if len(part)] or parts[:1]
    return sum(filled[1:], filled[0]) if len(filled) <= 2 else pooled(filled, key_range)


def pooled(parts: Sequence[Cells], key_range: int | None) -> Cells:
    """As `summed`, but a part's keys may repeat."""
    width = parts[0].width
    columns = np.concatenate([part.columns() for part in parts]) if width > 1 else None
    counts = tuple(map(np.concatenate, zip(*(part.counts for part in parts), strict=True)))
    return gathered(width, columns, np.concatenate([p.keys for p in parts]), counts, key_range)


def aligned(a: Cells, b: Cells) -> tuple[Cells, Cells]:
    """Return both on the union of their keys, so here cells may be empty."""
    zero_a, zero_b = (Cells(c.starts, c.keys, tuple(s * 0 for s in c.counts)) for c in (a, b))
    return a + zero_b, b + zero_a
