"""The tallies of shards, checked but not yet built, and their sums.

A fleet's windows hold hundreds of thousands of tallies, too many to build one by one, and few of
them change between two readings. So such a state holds a `Record` in place of each tally. It merges
as any does, which only notes what belongs together, and `Sums` then builds each sum that is new.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.caching import Rounds
from streammetrics.runtime.limits import check_rows
from streammetrics.shards.encoder import HAS_SQUARES, RESCALED, WEIGHTED
from streammetrics.stores.cells import Cells, gathered, narrowed, wide
from streammetrics.stores.state import State
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

SIDES = ("negatives", "positives")
_ROWS, _SKIPPED = attrgetter("rows"), attrgetter("skipped")


class Form(NamedTuple):
    """How to read a record's bytes."""

    level: int
    flags: int
    cells: "np.dtype[np.void]"  # A key, the column if there are several, and the two counts.
    extras: "np.dtype[np.void]"  # A key and an amount: outcomes, or the rows left out.


class Pending:
    """Stands for the sum of its parts, with as much of `Tally` as merging a window needs."""

    __slots__ = ("parts", "rows", "skipped")

    def __init__(self, rows: int, skipped: int, parts: "tuple[Pending, ...]") -> None:
        self.rows, self.skipped, self.parts = rows, skipped, parts

    def merged(self, *others: "Pending") -> "Pending":
        parts = self, *others
        return Pending(sum(map(_ROWS, parts)), sum(map(_SKIPPED, parts)), parts)


class Record(Pending):
    """One tally of a shard."""

    __slots__ = ("cells", "extras", "form", "squares", "top", "unnormalized")

    def __init__(
        self,
        rows: int,
        skipped: int,
        unnormalized: int,
        form: Form,
        cells: bytes,
        extras: bytes,
        squares: bytes,
    ) -> None:
        self.rows, self.skipped, self.unnormalized, self.form = rows, skipped, unnormalized, form
        self.cells, self.extras, self.squares = cells, extras, squares
        self.top: Record | None = None

    def equals(self, other: "Record") -> bool:
        return (
            self.rows == other.rows
            and self.form is other.form
            and self.cells == other.cells
            and self.extras == other.extras
            and self.squares == other.squares
            and self.skipped == other.skipped
            and self.unnormalized == other.unnormalized
            and (
                self.top is other.top or bool(self.top and other.top and self.top.equals(other.top))
            )
        )


def tally_of(records: Sequence[Record], settings: Settings, layout: Layout) -> Tally:
    """Build the sum of some records."""
    by_form = defaultdict(list)
    for record in records:
        by_form[record.form].append(record)
    first, *others = (_of_one_form(some, settings, layout) for some in by_form.values())
    return first.merged(*others) if others else first


def _of_one_form(records: list[Record], settings: Settings, layout: Layout) -> Tally:
    tally, form, width = Tally.empty(settings, layout), records[0].form, layout.width
    tally.rows, tally.skipped = sum(r.rows for r in records), sum(r.skipped for r in records)
    check_rows(max(tally.rows, tally.skipped))
    tally.rescaled = bool(form.flags & RESCALED)
    entries = np.frombuffer(b"".join([record.cells for record in records]), form.cells)
    small = np.can_cast(form.cells[SIDES[0]], np.int32)
    counts = tuple(entries[s].astype(np.int32) if small else wide(entries[s]) for s in SIDES)
    keys = entries["key"].astype(np.int64)
    columns = entries["column"].astype(np.int64) if width > 1 else None
    if len(records) == 1 and form.level < GRID:  # Then they are in order.
        starts = [0, len(keys)] if columns is None else columns.searchsorted(np.arange(width + 1))
        cells = Cells(np.asarray(starts), keys, narrowed(tuple(map(np.ascontiguousarray, counts))))
    else:
        key_range = layout.edges.bins if form.level == GRID else None
        cells = gathered(width, columns, keys, counts, key_range)
    outcomes = squares = None
    if len(extras := np.frombuffer(b"".join([record.extras for record in records]), form.extras)):
        outcomes = gathered(1, None, extras["key"], (wide(extras["amount"]),))
    if outcomes is not None and settings.task.by_entry:
        tally.left_out = np.zeros(width, np.int64)
        tally.left_out[outcomes.keys], outcomes = np.ceil(outcomes.counts[0]), None
    if form.flags & HAS_SQUARES:
        each = np.frombuffer(b"".join([record.squares for record in records]))
        with np.errstate(over="ignore"):
            squares = each.reshape(-1, 2, width).sum(axis=0)
    elif form.flags & WEIGHTED:
        squares = np.broadcast_to(np.nan, (2, width))
    if records[0].top:
        blank = tally.blank_top()
        tally.top = tally_of([cast(Record, r.top) for r in records], blank.settings, blank.layout)
        tally.unnormalized = sum(record.unnormalized for record in records)
    return tally.holding(Store.fitted(layout, form.level, cells), outcomes, squares)


def unbuilt(earlier: State | None) -> Callable[[Record, Settings, Layout], Tally]:
    """For `decoder.from_shard`: leave each record as it is, or as the same one of `earlier`."""
    records = cast(Iterable[Record], earlier.tallies() if earlier else ())
    known = {record.cells or record.extras: record for record in records}

    def kept(record: Record, settings: Settings, layout: Layout) -> Tally:
        old = known.get(record.cells or record.extras)
        return old if old and old.equals(record) else record  # type: ignore[return-value]

    return kept


class Sums(Rounds[Tally]):
    """Builds the tallies of pending sums."""

    def counted(self, state: State) -> State:
        """Return an ordinary state for one of records."""
        pending = cast(Iterator[Pending], state.tallies())

        def next_tally(settings: Settings, layout: Layout) -> Tally:
            records = _records_in(next(pending))
            tally = self.remembered((layout, *records), lambda: tally_of(records, settings, layout))
            return tally.retuned(settings, layout)

        return state.blank().restored(cast(Json, state.structure()), next_tally)


def _records_in(pending: Pending) -> list[Record]:
    if isinstance(pending, Record):
        return [pending]
    if set(map(type, pending.parts)) == {Record}:
        return cast(list[Record], list(pending.parts))
    return [record for part in pending.parts for record in _records_in(part)]
