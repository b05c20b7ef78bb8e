"""Everything that is counted of one stream."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from streammetrics.aliases import Array, Ints, Json
from streammetrics.binning.levels import GRID, UNLIMITED, Layout, default_budget
from streammetrics.inputs.rows import Rows, joined
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import TASKS
from streammetrics.limits import MAX_EXACT_SCORES, MAX_ROWS, check_exact_scores, check_rows
from streammetrics.stores.cells import Cells, gathered, no_cells, summed, wide
from streammetrics.stores.counting import Recent, completed, with_rows
from streammetrics.stores.state import NextTally, State, require
from streammetrics.stores.store import Store, total_of

_LEAST_BACKLOG = 2048
_EXACT_BACKLOG = 1 << 23
# The objects of one waiting batch take about as much memory as this many of its scores.
_PART_OVERHEAD = 32
_PART_BYTES = 400
_SMALLEST_NORMAL = np.finfo(np.float64).tiny

_Chain = tuple[Rows, "_Chain"] | None


class _Counts(NamedTuple):
    store: Store
    outcomes: Cells
    recent: Recent | None = None
    waiting: _Chain = None  # Newest first.
    backlog: int = 0
    patience: int = _LEAST_BACKLOG  # The backlog up to which there is no need to ask `_patience`.


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Tally(State, kinds=tuple(TASKS)):
    """Rows wait as they came until there are enough to sort, or until someone looks.

    That look replaces `_counts` by an equal value in one assignment, which no reader can tell.
    """

    settings: Settings
    _counts: _Counts
    rows: int = 0
    skipped: int = 0
    weighted: bool = False
    rescaled: bool = False  # Decayed, rebalanced or estimated: no longer a sample.
    left_out: Ints | None = None  # Per column, the rows that left out only some columns.

    @classmethod
    def empty(cls, settings: Settings, layout: Layout | None = None) -> Self:
        return cls(settings, _Counts(Store.empty(layout or settings.layout), no_cells(1, 1)))

    def holding(self, store: Store, outcomes: Cells | None = None) -> Self:
        """Return a tally of the same rows with other counts."""
        outcomes = self.outcomes if outcomes is None else outcomes
        facts = self.rows, self.skipped, self.weighted, self.rescaled, self.left_out
        return type(self)(self.settings, _Counts(store, outcomes), *facts)

    @property
    def store(self) -> Store:
        return self._settled().store

    @property
    def outcomes(self) -> Cells:
        return self._settled().outcomes

    @property
    def layout(self) -> Layout:
        return self._counts.store.layout

    @property
    def known_on_grid(self) -> bool:
        """Whether the level is the grid already, before waiting rows are looked at."""
        return self._counts.store.level == GRID

    @property
    def nbytes(self) -> int:
        store, outcomes, recent, waiting = self._counts[:4]
        parts = sum(rows.nbytes + _PART_BYTES for rows in _unchained(waiting))
        return store.nbytes + outcomes.nbytes + parts + (recent.nbytes if recent else 0)

    def _settled(self) -> _Counts:
        counts = self._counts
        if counts.waiting or (counts.recent and counts.recent.holds_rows):
            counts = self._sorted(counts)
            store = completed(counts.store, counts.recent)
            counts = self._counts = counts if store is counts.store else _Counts(store, counts[1])
        return counts

    def _sorted(self, counts: _Counts) -> _Counts:
        if not counts.waiting:
            return counts
        rows, outcomes = joined(_unchained(counts.waiting)), counts.outcomes
        if rows.outcomes is not None:
            ones = np.int64(1) if rows.weights is None else rows.weights
            amounts = (np.broadcast_to(ones, rows.outcomes.shape).reshape(-1),)
            outcomes += gathered(
                1, None, rows.outcomes.ravel(), amounts, self.settings.task.outcomes
            )
        store, recent = with_rows(counts.store, counts.recent, rows)
        return _Counts(store, outcomes, recent)

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        rows, skipped = rows.valid()
        tally = self.plus_valid(rows, alone, private=False)
        tally.skipped += skipped
        if rows.kept is not None:
            tally.left_out = _sum_of(self.left_out, np.count_nonzero(~rows.kept, axis=0))
        return tally

    def plus_valid(self, rows: Rows, alone: bool, private: bool) -> Self:
        """Add rows that leave nothing out. `private` says that nothing else holds their arrays."""
        length, counts, weighted = len(rows.scores), self._counts, self.weighted
        if self.rows + length > MAX_ROWS:
            check_rows(self.rows + length)
        if length:
            scores, weighted = rows.scores.size or length, weighted or rows.weights is not None
            if self.settings.exact:
                counts = self._with_room_for(scores)
            store, outcomes, recent, waiting, backlog, patience = counts
            backlog += scores + _PART_OVERHEAD
            if backlog > patience and backlog > (patience := _patience(store, outcomes, alone)):
                counts = self._sorted(_Counts(store, outcomes, recent, (rows, waiting)))
            else:
                waiting = (rows if private else rows.detached()), waiting
                counts = _Counts(store, outcomes, recent, waiting, backlog, patience)
        return type(self)(
            self.settings,
            counts,
            self.rows + length,
            self.skipped,
            weighted,
            self.rescaled,
            self.left_out,
        )

    def _with_room_for(self, scores: int) -> _Counts:
        if self._counts.store.size + self._counts.backlog + scores > MAX_EXACT_SCORES:
            check_exact_scores(self.store.size, scores)
        return self._counts

    def merged(self, *others: Self) -> Self:
        tallies = (self, *others)
        rows, skipped = sum(t.rows for t in tallies), sum(t.skipped for t in tallies)
        check_rows(max(rows, skipped))
        if self.settings.exact:
            self._with_room_for(sum(t._counts.store.size + t._counts.backlog for t in others))
        parts, left_out = [tally._counts for tally in tallies], None
        waiting: _Chain = None
        for tally, part in zip(tallies, parts, strict=True):
            left_out = _sum_of(left_out, tally.left_out)
            for some in _unchained(part.waiting):
                waiting = some, waiting
        store = total_of(self.layout, [completed(part.store, part.recent) for part in parts])
        outcomes = summed([part.outcomes for part in parts], self.settings.task.outcomes)
        if weighted := any(tally.weighted for tally in tallies):
            store = Store(store.layout, store.level, store.cells.as_weights())
            outcomes = outcomes.as_weights()
        counts = _Counts(store, outcomes, None, waiting, sum(part.backlog for part in parts))
        if counts.backlog > _patience(store, outcomes, alone=False):
            counts = self._sorted(counts)
        rescaled = any(tally.rescaled for tally in tallies)
        return type(self)(self.settings, counts, rows, skipped, weighted, rescaled, left_out)

    def less(self, earlier: Self) -> Self:
        if earlier.rows == self.rows:  # Rounding must leave no weight where there is no row.
            rest = self.blank()
        else:
            level = max(self.store.level, earlier.store.level)
            cells = self.store.at(level) - earlier.store.at(level)
            rest = self.holding(
                Store.fitted(self.layout, level, cells), self.outcomes - earlier.outcomes
            )
            if earlier.left_out is not None:
                rest.left_out = _sum_of(self.left_out, -earlier.left_out)
        rest.rows, rest.skipped = self.rows - earlier.rows, self.skipped - earlier.skipped
        return rest

    def scaled(self, factor: float | Array) -> Self:
        """Multiply the weights by one factor, or by one for negatives and one for positives."""

        def times(cells: Cells) -> Cells:
            with np.errstate(under="ignore"):
                sides = map(np.multiply, cells.as_weights().counts, np.broadcast_to(factor, 2))
                # Subnormal weights are mostly rounding.
                return cells.holding(tuple(side * (side >= _SMALLEST_NORMAL) for side in sides))

        store = Store.fitted(self.layout, self.store.level, times(self.store.cells))
        tally = self.holding(store, times(self.outcomes))
        tally.weighted = tally.rescaled = True
        return tally

    def retuned(self, settings: Settings, layout: Layout | None = None) -> Self:
        layout = layout or settings.layout
        if layout == self.layout:
            return (
                self if settings is self.settings else dataclasses.replace(self, settings=settings)
            )
        tally = self.holding(self.store.moved(layout))
        tally.settings = settings
        return tally

    def column(self, position: int) -> Self:
        """One column against the rest."""
        settings = dataclasses.replace(self.settings, task=self.settings.task.one_column())
        store = Store.fitted(settings.layout, self.store.level, self.store.column(position))
        rows = self.rows - (0 if self.left_out is None else int(self.left_out[position]))
        facts = rows, self.skipped, self.weighted, self.rescaled
        return type(self)(settings, _Counts(store, no_cells(1, 1)), *facts)

    def same_on_grid(self, other: "Tally") -> bool:
        """Weights may differ by rounding, since the order of their sums is not that of the rows."""
        lost = _sum_of(self.left_out, None if other.left_out is None else -other.left_out)
        if (self.rows, self.skipped) != (other.rows, other.skipped) or np.any(lost):
            return False
        for a, b in ((self.store.at(GRID), other.store.at(GRID)), (self.outcomes, other.outcomes)):
            if not (np.array_equal(a.starts, b.starts) and np.array_equal(a.keys, b.keys)):
                return False
            tolerance = 1e-12 if a.weighted or b.weighted else 0
            for mine, theirs in zip(a.counts, b.counts, strict=True):
                if (abs(wide(mine) - theirs) > tolerance * mine).any():
                    return False
        return True

    def frozen(self) -> Self:
        store = self._counts.store
        return self if (frozen := store.frozen()) is store else self.holding(frozen)

    def blank(self) -> Self:
        return self.empty(self.settings, self.layout)

    def tallies(self) -> Iterator["Tally"]:
        yield self

    def parameters(self) -> Json:
        return {"type": self.settings.task.name}

    @classmethod
    def built(cls, settings: Settings, parameters: Json) -> Self:
        require(settings.task.name == parameters["type"], "its settings are of another kind")
        return cls.empty(settings)

    def restored(self, structure: Json, next_tally: NextTally) -> "Tally":
        return next_tally(self.settings, self.layout)


def _patience(store: Store, outcomes: Cells, alone: bool) -> int:
    """How many scores may wait. Sorting copies the cells, so it must not come much more often."""
    width, budget = store.layout[1:]
    in_proportion = max(_LEAST_BACKLOG, 2 * (store.size or len(outcomes)))
    if budget == UNLIMITED:
        return max(in_proportion, _EXACT_BACKLOG if alone else 0)
    # A little over the budget, so that `needs_grid` can tell at the first look.
    most = width * (default_budget(width) or _LEAST_BACKLOG // 64) * 5 // 4
    return most if alone else min(in_proportion, most)


def _unchained(chain: _Chain) -> list[Rows]:
    parts = []
    while chain:
        rows, chain = chain
        parts.append(rows)
    return parts[::-1]


def _sum_of(a: Ints | None, b: Ints | None) -> Ints | None:
    return b if a is None else a if b is None else a + b
