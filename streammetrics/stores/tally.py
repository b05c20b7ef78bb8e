"""Everything that is counted of one stream."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self, cast

import numpy as np

from streammetrics.binning.levels import GRID, UNLIMITED, Layout, default_budget
from streammetrics.inputs.rows import PART_OVERHEAD, Rows, joined
from streammetrics.inputs.settings import TASKS, Settings
from streammetrics.runtime.aliases import Array, Ints, Json
from streammetrics.runtime.limits import MAX_EXACT_SCORES, MAX_ROWS, check_exact_scores, check_rows
from streammetrics.stores.cells import (
    Cells,
    from_arrays,
    gathered,
    no_cells,
    one_column,
    summed,
    wide,
)
from streammetrics.stores.counting import Recent, completed, with_rows
from streammetrics.stores.state import NextTally, State, require
from streammetrics.stores.store import Store, total_of

_LEAST_BACKLOG = 2048
_EXACT_BACKLOG = 1 << 23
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
    counted: _Chain = None  # The older part of `waiting`, whose outcomes are in `outcomes`.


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
    top: "Tally | None" = None  # Multiclass: the top scores, as positives where they are right.

    @classmethod
    def empty(cls, settings: Settings, layout: Layout | None = None) -> Self:
        return cls(settings, _Counts(Store.empty(layout or settings.layout), no_cells(1, 1)))

    def holding(self, store: Store, outcomes: Cells | None = None) -> Self:
        """Return a tally of the same rows with other counts."""
        outcomes = self.outcomes if outcomes is None else outcomes
        facts = self.rows, self.skipped, self.weighted, self.rescaled, self.left_out, self.top
        return type(self)(self.settings, _Counts(store, outcomes), *facts)

    @property
    def store(self) -> Store:
        return self._settled().store

    @property
    def outcomes(self) -> Cells:
        counts = self._counts = self._with_outcomes(self._counts)
        return counts.outcomes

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
        parts += self.top.nbytes if self.top else 0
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
        store, recent = with_rows(counts.store, counts.recent, joined(_unchained(counts.waiting)))
        return _Counts(store, self._with_outcomes(counts).outcomes, recent)

    def _with_outcomes(self, counts: _Counts) -> _Counts:
        """Count the waiting rows' outcomes, which is far less work than sorting their scores."""
        possible = self.settings.task.outcomes
        if not possible or counts.waiting is counts.counted:
            return counts
        parts = _unchained(counts.waiting, counts.counted)
        rows = joined([part.unscored() for part in parts])
        keys, weights = cast(Ints, rows.outcomes), rows.weights
        if weights is None and possible <= 8 * keys.size:
            found = from_arrays(np.bincount(keys.reshape(-1))[None])
        else:
            amounts = np.broadcast_to(np.int64(1) if weights is None else weights, keys.shape)
            found = gathered(1, None, keys.reshape(-1), (amounts.reshape(-1),), possible)
        if possible < 2**31:  # So that a full matrix takes no more than an array of it would.
            found = one_column(found.keys.astype(np.int32), *found.counts)
        return counts._replace(outcomes=counts.outcomes + found, counted=counts.waiting)

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        rows, skipped = rows.valid()
        tally = self.plus_valid(
            rows._replace(top_scores=None), alone and rows.scores.size > 0, private=False
        )
        tally.note(rows, skipped, alone)
        return tally

    def note(self, rows: Rows, skipped: int, alone: bool) -> None:
        """Finish a new tally with what `plus_valid` does not count of its rows."""
        if tops := rows.tops():
            self.top = (self.top or self.blank_top()).plus_valid(tops, alone, private=False)
        self.skipped += skipped
        if rows.kept is not None:
            self.left_out = _sum_of(self.left_out, np.count_nonzero(~rows.kept, axis=0))

    def blank_top(self) -> "Tally":
        settings, (_, width, budget) = self.settings.of_top_scores, self.layout
        return Tally.empty(
            settings, settings.layout._replace(budget=min(width * budget, settings.layout.budget))
        )

    def plus_valid(self, rows: Rows, alone: bool, private: bool) -> Self:
        """Add rows that leave nothing out. `private` says that nothing else holds their arrays."""
        length, counts, weighted = len(rows.scores), self._counts, self.weighted
        if self.rows + length > MAX_ROWS:
            check_rows(self.rows + length)
        if length:
            scores, weighted = rows.scores.size or length, weighted or rows.weights is not None
            if self.settings.exact and rows.scores.size:
                counts = self._with_room_for(scores)
            store, outcomes, recent, waiting, backlog, patience, counted = counts
            backlog += scores + PART_OVERHEAD
            if backlog > patience and backlog > (patience := _patience(store, outcomes, alone)):
                counts = self._sorted(counts._replace(waiting=(rows, waiting)))
            else:
                waiting = (rows if private else rows.detached()), waiting
                counts = _Counts(store, outcomes, recent, waiting, backlog, patience, counted)
        return type(self)(
            self.settings,
            counts,
            self.rows + length,
            self.skipped,
            weighted,
            self.rescaled,
            self.left_out,
            self.top,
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
        parts = [self._with_outcomes(tally._counts) for tally in tallies]
        waiting, left_out = parts[0].waiting, self.left_out
        for tally, part in zip(others, parts[1:], strict=True):
            left_out = _sum_of(left_out, tally.left_out)
            for some in _unchained(part.waiting):
                waiting = some, waiting
        store = total_of(self.layout, [completed(part.store, part.recent) for part in parts])
        outcomes = summed([part.outcomes for part in parts], self.settings.task.outcomes)
        if weighted := any(tally.weighted for tally in tallies):
            store = Store(store.layout, store.level, store.cells.as_weights())
            outcomes = outcomes.as_weights()
        counts = _Counts(
            store, outcomes, None, waiting, sum(part.backlog for part in parts), counted=waiting
        )
        if counts.backlog > _patience(store, outcomes, alone=False):
            counts = self._sorted(counts)
        rescaled = any(tally.rescaled for tally in tallies)
        tops = [tally.top for tally in tallies if tally.top]
        top = self.blank_top().merged(*tops) if tops else None
        return type(self)(self.settings, counts, rows, skipped, weighted, rescaled, left_out, top)

    def less(self, earlier: Self) -> Self:
        if earlier.rows == self.rows:  # Rounding must leave no weight where there is no row.
            rest = self.blank()
        else:
            level = max(self.store.level, earlier.store.level)
            cells = self.store.at(level) - earlier.store.at(level)
            rest = self.holding(
                Store.fitted(self.layout, level, cells), self.outcomes - earlier.outcomes
            )
            if self.top and earlier.top:
                rest.top = self.top.less(earlier.top)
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
        tally.top = self.top and self.top.scaled(factor)
        return tally

    def retuned(self, settings: Settings, layout: Layout | None = None) -> Self:
        layout = layout or settings.layout
        if layout == self.layout:
            return (
                self if settings is self.settings else dataclasses.replace(self, settings=settings)
            )
        tally = self.holding(self.store.moved(layout))
        tally.settings = settings
        if self.top:
            blank = tally.blank_top()
            tally.top = self.top.retuned(blank.settings, blank.layout)
        return tally

    def settled(self) -> Self:
        """Return the tally with no row waiting, so that each is at the level of its own budget."""
        tally = self.holding(self.store)
        tally.top = self.top and self.top.settled()
        return tally

    @property
    def surely_exact(self) -> bool:
        """Whether it is exact, as far as that can be told without sorting."""
        store, _, recent = self._counts[:3]
        return not store.level and recent is None and self.rows <= store.layout.budget

    def unsorted(self) -> tuple[Cells, list[Rows]]:
        """The cells and the waiting rows of a tally that is `surely_exact`."""
        counts = self._counts
        return counts.store.cells, _unchained(counts.waiting)

    def column(self, position: int) -> Self:
        """One column against the rest."""
        self.settings.task.need_curves()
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
        if (frozen := store.frozen()) is store:
            return self
        tally = self.holding(frozen)
        tally.top = self.top and self.top.frozen()
        return tally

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
    in_proportion = max(_LEAST_BACKLOG, 2 * store.size or len(outcomes) // 32)
    if budget == UNLIMITED:
        return max(in_proportion, _EXACT_BACKLOG if alone else 0)
    # A little over the budget, so that `needs_grid` can tell at the first look.
    most = width * (default_budget(width) or _LEAST_BACKLOG // 64) * 5 // 4
    return most if alone else min(in_proportion, most)


def _unchained(chain: _Chain, end: _Chain = None) -> list[Rows]:
    parts = []
    while chain and chain is not end:
        rows, chain = chain
        parts.append(rows)
    return parts[::-1]


def _sum_of(a: Ints | None, b: Ints | None) -> Ints | None:
    return b if a is None else a if b is None else a + b
