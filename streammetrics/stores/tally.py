"""Everything that is counted of one stream."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self, cast

import numpy as np

from streammetrics.binning.levels import GRID, UNLIMITED, Layout, default_budget
from streammetrics.inputs.arrays import count_distinct
from streammetrics.inputs.rows import PART_OVERHEAD, Rows, joined
from streammetrics.inputs.settings import TASKS, Settings
from streammetrics.runtime.aliases import Array, Floats, Ints, Json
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
_SMALL_BACKLOG = 1 << 15
_EXACT_BACKLOG = 1 << 23
_PART_BYTES = 400
_SAMPLE = 512
_SMALLEST_NORMAL = np.finfo(np.float64).tiny

_Chain = tuple[Rows, "_Chain"] | None


class _Counts(NamedTuple):
    store: Store
    outcomes: Cells
    squares: Floats | None = None  # Of weighted rows. See `Tally.squares`.
    recent: Recent | None = None
    waiting: _Chain = None  # Newest first.
    backlog: int = 0
    patience: int = _LEAST_BACKLOG  # The backlog up to which there is no need to ask `_patience`.
    counted: _Chain = None  # The older part of `waiting`, which is in `outcomes` and `squares`.


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Tally(State, kinds=tuple(TASKS)):
    """Rows wait as they came until there are enough to sort, or until someone looks.

    That look replaces `_counts` by an equal value in one assignment, which no reader can tell.
    """

    settings: Settings
    _counts: _Counts
    rows: int = 0
    skipped: int = 0
    rescaled: bool = False  # Decayed, rebalanced or estimated: weights are no repeat counts.
    left_out: Ints | None = None  # Per column, the rows that left out only some columns.
    # One number for each row. Multiclass: its top score, as a positive where that is right.
    # Multilabel: its `row_decisions` at the default thresholds.
    top: "Tally | None" = None
    unnormalized: int = 0  # Multiclass: the rows whose scores do not add up to 1.

    @classmethod
    def empty(cls, settings: Settings, layout: Layout | None = None) -> Self:
        return cls(settings, _Counts(Store.empty(layout or settings.layout), no_cells(1, 1)))

    def holding(
        self, store: Store, outcomes: Cells | None = None, squares: Floats | None = None
    ) -> Self:
        """Return a tally of the same rows with other counts. With `squares`, they are weights."""
        own = self._summed()
        squares = own.squares if squares is None else squares
        counts = _Counts(store, own.outcomes if outcomes is None else outcomes, squares)
        facts = self.rescaled, self.left_out, self.top, self.unnormalized
        return type(self)(self.settings, counts, self.rows, self.skipped, *facts)

    @property
    def store(self) -> Store:
        return self._settled().store

    @property
    def outcomes(self) -> Cells:
        return self._summed().outcomes

    @property
    def weighted(self) -> bool:
        return self._counts.squares is not None

    @property
    def squares(self) -> Floats:
        """The sums of the rows' squared weights, shaped as `totals()`. NaN where not known."""
        squares = self._summed().squares
        return self.totals().astype(np.float64) if squares is None else squares

    def totals(self) -> Array:
        """The negatives and the positives of each column, shaped (2, columns)."""
        task = self.settings.task
        if task.curves:
            return self.store.totals()
        keys, counts = self.outcomes.keys, wide(self.outcomes.counts[0])
        by_class = np.zeros(task.width + 1, counts.dtype)  # The first is for the ranks.
        np.add.at(by_class, keys // task.width, counts)
        return np.array([np.maximum(by_class[1:].sum() - by_class[1:], 0), by_class[1:]])

    @property
    def layout(self) -> Layout:
        return self._counts.store.layout

    @property
    def known_on_grid(self) -> bool:
        """Whether the level is the grid already, before waiting rows are looked at."""
        return self._counts.store.level == GRID

    @property
    def nbytes(self) -> int:
        store, outcomes, _, recent, waiting = self._counts[:5]
        parts = sum(rows.nbytes + _PART_BYTES for rows in _unchained(waiting))
        parts += self.top.nbytes if self.top else 0
        return store.nbytes + outcomes.nbytes + parts + (recent.nbytes if recent else 0)

    def _settled(self) -> _Counts:
        counts = self._counts
        if counts.waiting or (counts.recent and counts.recent.holds_rows):
            counts = self._sorted(counts)
            store = completed(counts.store, counts.recent)
            counts = self._counts = (
                counts if store is counts.store else _Counts(store, *counts[1:3])
            )
        return counts

    def _sorted(self, counts: _Counts) -> _Counts:
        if not counts.waiting:
            return counts
        store, recent = with_rows(counts.store, counts.recent, joined(_unchained(counts.waiting)))
        return _Counts(store, *self._with_sums(counts)[1:3], recent)

    def _summed(self) -> _Counts:
        counts = self._counts = self._with_sums(self._counts)
        return counts

    def _with_sums(self, counts: _Counts) -> _Counts:
        """Add up the waiting rows' outcomes and squares, which is far less work than a sort."""
        task, outcomes, squares = self.settings.task, counts.outcomes, counts.squares
        if counts.waiting is counts.counted or not (task.outcomes or squares is not None):
            return counts
        parts = _unchained(counts.waiting, counts.counted)
        rows = joined([part.unscored() for part in parts] if task.outcomes else parts)
        if task.outcomes:
            outcomes += _outcome_cells(rows, task.outcomes)
        if squares is not None:
            squares = squares + rows.squares(task.width)
        return counts._replace(outcomes=outcomes, squares=squares, counted=counts.waiting)

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        rows, skipped = rows.valid()
        if rows.top_scores is None:
            tally = self.plus_valid(rows, alone and rows.scores.size > 0)
        else:
            tally = self.plus_valid(rows._replace(top_scores=None, unnormalized=None), alone)
        tally.note(rows, rows.tops(), skipped, alone)
        return tally

    def note(self, rows: Rows, tops: Rows | None, skipped: int, alone: bool) -> None:
        """Finish a new tally with what `plus_valid` does not count of its rows."""
        if tops:
            top, task = (self.top or self.blank_top()).plus_valid(tops, alone), self.settings.task
            # Decisions take few cells, so the rows that wait must stay small beside the labels'.
            crowded = task.by_entry and top._counts.backlog > _LEAST_BACKLOG * task.width
            self.top = top.settled() if crowded else top
        self.skipped += skipped
        if rows.unnormalized is not None:
            self.unnormalized += int(np.count_nonzero(rows.unnormalized))
        if rows.kept is not None:
            self.left_out = _sum_of(self.left_out, np.count_nonzero(~rows.kept, axis=0))

    def blank_top(self) -> "Tally":
        settings, (_, width, budget) = self.settings.of_top_scores, self.layout
        if self.settings.task.by_entry:
            return Tally.empty(settings)
        return Tally.empty(
            settings, settings.layout._replace(budget=min(width * budget, settings.layout.budget))
        )

    def plus_valid(self, rows: Rows, alone: bool) -> Self:
        """Add rows that leave nothing out."""
        length, counts = len(rows.scores), self._counts
        if self.rows + length > MAX_ROWS:
            check_rows(self.rows + length)
        if length:
            scores = rows.scores.size or length
            if self.settings.exact and rows.scores.size:
                counts = self._with_room_for(scores)
            if rows.weights is not None and counts.squares is None:
                earlier = self.squares if self.rows else np.zeros((2, self.settings.task.width))
                counts = self._counts._replace(squares=earlier, counted=self._counts.waiting)
            store, outcomes, squares, recent, waiting, backlog, patience, counted = counts
            backlog += scores + PART_OVERHEAD
            if backlog > patience and backlog > (
                patience := _patience(store, outcomes, alone, rows)
            ):
                counts = self._sorted(counts._replace(waiting=(rows, waiting)))
            else:
                waiting = rows.detached(), waiting
                counts = _Counts(
                    store, outcomes, squares, recent, waiting, backlog, patience, counted
                )
        facts = self.rescaled, self.left_out, self.top, self.unnormalized
        return type(self)(self.settings, counts, self.rows + length, self.skipped, *facts)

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
        weighted = any(tally.weighted for tally in tallies)
        squares = (
            np.sum([t.squares for t in tallies if t.rows or t.weighted], 0) if weighted else None
        )
        parts = [self._with_sums(tally._counts) for tally in tallies]
        waiting, left_out = parts[0].waiting, self.left_out
        for tally, part in zip(others, parts[1:], strict=True):
            left_out = _sum_of(left_out, tally.left_out)
            for some in _unchained(part.waiting):
                waiting = some, waiting
        store = total_of(self.layout, [completed(part.store, part.recent) for part in parts])
        outcomes = summed([part.outcomes for part in parts], self.settings.task.outcomes)
        if weighted:
            store = Store(store.layout, store.level, store.cells.as_weights())
            outcomes = outcomes.as_weights()
        backlog = sum(part.backlog for part in parts)
        counts = _Counts(store, outcomes, squares, None, waiting, backlog, counted=waiting)
        if counts.backlog > _patience(store, outcomes, alone=False):
            counts = self._sorted(counts)
        rescaled = any(tally.rescaled for tally in tallies)
        tops = [tally.top for tally in tallies if tally.top]
        top = self.blank_top().merged(*tops) if tops else None
        facts = rescaled, left_out, top, sum(tally.unnormalized for tally in tallies)
        return type(self)(self.settings, counts, rows, skipped, *facts)

    def less(self, earlier: Self) -> Self:
        if earlier.rows == self.rows:  # Rounding must leave no weight where there is no row.
            rest = self.blank()
        else:
            level = max(self.store.level, earlier.store.level)
            cells = self.store.at(level) - earlier.store.at(level)
            squares = np.maximum(self.squares - earlier.squares, 0) if self.weighted else None
            store, outcomes = (
                Store.fitted(self.layout, level, cells),
                self.outcomes - earlier.outcomes,
            )
            rest = self.holding(store, outcomes, squares)
            rest.unnormalized -= earlier.unnormalized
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
        with np.errstate(all="ignore"):
            squares = self.squares * np.reshape(factor, (-1, 1)) * np.reshape(factor, (-1, 1))
        tally = self.holding(store, times(self.outcomes), squares)
        tally.rescaled = True
        tally.top = self.top and self.top.scaled(factor)
        return tally

    def retuned(self, settings: Settings, layout: Layout | None = None) -> Self:
        layout = layout or settings.layout
        if self.top and not settings.decides_as(self.settings):
            return dataclasses.replace(self, top=None).retuned(settings, layout)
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
        store, _, _, recent = self._counts[:4]
        return not store.level and recent is None and self.rows <= store.layout.budget

    def unsorted(self) -> tuple[Cells, list[Rows]]:
        """The cells and the waiting rows of a tally that is `surely_exact`."""
        counts = self._counts
        return counts.store.cells, _unchained(counts.waiting)

    def column(self, position: int) -> Self:
        """One column against the rest."""
        self.settings.task.need_curves()
        settings = self.settings.of_column(position)
        store = Store.fitted(settings.layout, self.store.level, self.store.column(position))
        rows = self.rows - (0 if self.left_out is None else int(self.left_out[position]))
        squares = self.squares[:, position : position + 1] if self.weighted else None
        counts = _Counts(store, no_cells(1, 1), squares)
        return type(self)(settings, counts, rows, self.skipped, self.rescaled)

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


def _outcome_cells(rows: Rows, possible: int) -> Cells:
    keys, weights = cast(Ints, rows.outcomes), rows.weights
    if weights is None and possible <= 8 * keys.size:
        found = from_arrays(np.bincount(keys.reshape(-1))[None])
    else:
        amounts = np.broadcast_to(np.int64(1) if weights is None else weights, keys.shape)
        found = gathered(1, None, keys.reshape(-1), (amounts.reshape(-1),), possible)
    if possible < 2**31:  # So that a full matrix takes no more than an array of it would.
        found = one_column(found.keys.astype(np.int32), *found.counts)
    return found


def _patience(store: Store, outcomes: Cells, alone: bool, rows: Rows | None = None) -> int:
    """How many scores may wait. Sorting copies the cells, so it must not come much more often."""
    width, budget = store.layout[1:]
    for_outcomes = max(min(len(outcomes), _SMALL_BACKLOG), len(outcomes) // 32)
    in_proportion = max(_LEAST_BACKLOG, 2 * store.size or for_outcomes)
    # A row that waits takes less memory than a cell of its own.
    sample = rows.scores[:_SAMPLE, :1] if rows is not None and not store.level else None
    apart = sample is not None and count_distinct(sample) > _SAMPLE * 0.99
    if budget == UNLIMITED:
        return max(in_proportion, _EXACT_BACKLOG * (4 if apart else alone))
    # A little over the budget, so that `needs_grid` can tell at the first look.
    most = width * (default_budget(width) or _LEAST_BACKLOG // 64) * 5 // 4
    return most if alone else min(max(in_proportion, apart * width * budget * 5 // 4), most)


def _unchained(chain: _Chain, end: _Chain = None) -> list[Rows]:
    parts = []
    while chain and chain is not end:
        rows, chain = chain
        parts.append(rows)
    return parts[::-1]


def _sum_of(a: Ints | None, b: Ints | None) -> Ints | None:
    return b if a is None else a if b is None else a + b
