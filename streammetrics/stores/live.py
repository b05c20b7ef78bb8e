"""A tally on the grid that its one owner updates in place, since copying it would cost too much."""

from functools import partial

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.rows import Rows
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.limits import MAX_ROWS, check_rows
from streammetrics.runtime.signals import Step, in_one_step
from streammetrics.stores.cells import from_arrays, one_column
from streammetrics.stores.dense import ROOM, DenseStore
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

# With more, finding the occupied ones would slow each read.
_MOST_OUTCOMES = 1 << 16


class LiveTally:
    """The scores are in `dense`, and top scores that are on the grid in `top`. New outcomes are in
    `outcomes`, if few are possible. All else is in `rest`, but for the rows that a kernel counts in
    `added` itself, so that no signal can come between."""

    __slots__ = (
        "added",
        "dense",
        "most_rows",
        "outcomes",
        "rest",
        "roomy",
        "settings",
        "top",
        "weighted",
    )

    def __init__(self, tally: Tally, weighted: bool = False) -> None:
        self.settings, self.weighted = tally.settings, weighted or tally.weighted
        self.dense = DenseStore.copy_of(tally.store, self.weighted)
        self.rest = tally.holding(Store.empty(tally.layout))
        self.rest.weighted = self.weighted
        self.top = self._top_taken_from(self.rest)
        self.outcomes: Array | None = None
        if 0 < (possible := self.settings.task.outcomes) <= _MOST_OUTCOMES:
            self.outcomes = np.zeros((2, possible), self.dense.flat.dtype)
        self.added = np.zeros(2, np.int64)
        self.roomy = tally.rows < MAX_ROWS // 2  # No run of updates can fill the other half.
        self.most_rows = tally.rows + ROOM

    def _top_taken_from(self, rest: Tally) -> "LiveTally | None":
        if not (rest.top and rest.top.known_on_grid):
            return None
        top, rest.top = rest.top, None
        return LiveTally(top, self.weighted)

    @property
    def rows(self) -> int:
        return self.rest.rows + self.added.item(0)

    def lent(self) -> Tally:
        """Return a tally that holds until the next update. Keep only its `frozen()`."""
        outcomes = self.rest.outcomes
        if self.outcomes is not None:
            new = from_arrays(self.outcomes.sum(axis=0, keepdims=True))
            outcomes += one_column(new.keys.astype(np.int32), *new.counts)
        tally = self.rest.holding(self.dense, outcomes)
        tally.rows, tally.top = self.rows, self.top.lent() if self.top else tally.top
        return tally

    def close(self) -> None:
        """Refuse all further rows."""
        self.added[1] = 1

    def takes(self, rows: int, weighted: bool) -> bool:
        """Whether the counts can stay as they are typed."""
        fits = self.rest.rows + rows <= self.most_rows
        return fits and (self.weighted or not weighted) and not self.added[1]

    def adding(self, rows: Rows) -> list[Step]:
        """Return the steps that add rows which it `takes`. Only the first can fail."""
        rows, skipped = rows.valid()
        check_rows(self.rows + len(rows.scores))
        if self.outcomes is None and rows.outcomes is not None:
            unscored = rows.unscored()._replace(top_scores=None)
            rest = self.rest.plus_valid(unscored, alone=False, private=False)
        else:
            rest = self.rest.holding(self.rest.store)
            rest.rows += len(rows.scores)
        rest.note(rows._replace(top_scores=None) if self.top else rows, skipped, alone=True)
        steps: list[Step] = [self.dense.counting(rows), partial(setattr, self, "rest", rest)]
        if top := self._top_taken_from(rest):
            steps.append(partial(setattr, self, "top", top))
        if self.outcomes is not None and rows.outcomes is not None:
            adding = partial(kernels.add_cells, self.outcomes)
            adding(rows.outcomes[:0], rows.weights)  # It may have to compile, which can fail.
            steps.append(partial(adding, rows.outcomes, rows.weights))
        if self.top and (tops := rows.tops()):
            self.top.dense.counting(tops._replace(scores=tops.scores[:0]))()  # Likewise.
            steps += self.top.adding(tops)
        return steps

    def plus(self, rows: Rows, alone: bool = True) -> "LiveTally":
        """Add in place, if it `takes` the rows."""
        rows_to_count = rows.skipped is None or not rows.skipped.all()
        if not (rows_to_count and len(rows.scores)):
            rows = rows._replace(weights=None)
        weighted = rows.weights is not None
        live = self if self.takes(len(rows.scores), weighted) else LiveTally(self.lent(), weighted)
        in_one_step(*live.adding(rows))
        return live

    def blank(self) -> "LiveTally":
        return LiveTally(self.rest.blank(), self.weighted)

    def absorb(self, other: "LiveTally") -> None:
        """Add a filled `blank` whose rows it `takes`. This is no one step: let no one else look."""
        theirs = other.lent().holding(self.rest.store)
        theirs.top = theirs.top and theirs.top.frozen()
        self.rest.top = self.top.lent().frozen() if self.top else self.rest.top
        self.rest = self.rest.merged(theirs)
        self.top = self._top_taken_from(self.rest)
        self.dense.flat += other.dense.flat
