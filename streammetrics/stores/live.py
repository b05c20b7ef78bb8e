"""A tally on the grid that its one owner updates in place, since copying it would cost too much."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from streammetrics.inputs.binary_arrays import BinaryArrays
from streammetrics.inputs.checking import Chunk
from streammetrics.inputs.rows import Rows
from streammetrics.runtime.aliases import Array, Floats
from streammetrics.runtime.limits import MAX_ROWS, check_rows
from streammetrics.runtime.signals import Step, in_one_step
from streammetrics.runtime.threads import on_threads, threads_for
from streammetrics.stores.cells import from_arrays, one_column
from streammetrics.stores.dense import ROOM, DenseStore, adding
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

# With more, finding the occupied ones would slow each read.
_MOST_OUTCOMES = 1 << 16
_SCORES_PER_THREAD = 1 << 21
_ROWS_PER_THREAD = 1 << 20  # Of `BinaryArrays`.
_ROWS_IN_PLACE = 1 << 18  # With more, checking them first costs more than counting into a copy.


class LiveTally:
    """The scores are in `dense`, and top scores that are on the grid in `top`. New outcomes are in
    `outcomes`, if few are possible. All else is in `rest`, but for the rows and squared weights
    that a kernel counts in `added` and `squares` itself, so that no signal can come between."""

    __slots__ = (
        "added",
        "dense",
        "most_in_place",
        "most_rows",
        "outcomes",
        "rest",
        "settings",
        "squares",
        "top",
        "weighted",
    )

    def __init__(self, tally: Tally, weighted: bool = False) -> None:
        self.settings, self.weighted = tally.settings, weighted or tally.weighted
        self.dense = DenseStore.copy_of(tally.store, self.weighted)
        squares = tally.squares if self.weighted else None
        self.rest = tally.holding(Store.empty(tally.layout), squares=squares)
        self.squares: Floats | None = np.zeros(2) if self.weighted else None
        self.top = self._top_taken_from(self.rest)
        self.outcomes: Array | None = None
        if 0 < (possible := self.settings.task.outcomes) <= _MOST_OUTCOMES:
            self.outcomes = np.zeros((2, possible), self.dense.flat.dtype)
        self.added = np.zeros(2, np.int64)
        roomy = tally.rows < MAX_ROWS // 2  # No run of updates can fill the other half.
        self.most_in_place = roomy * max(_ROWS_IN_PLACE, 4 * len(self.dense.flat))
        self.most_rows = tally.rows + ROOM if self.dense.flat.itemsize < 8 else MAX_ROWS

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
        squares = None if self.squares is None else self.rest.squares + self.squares[:, None]
        tally = self.rest.holding(self.dense, outcomes, squares)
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
            unscored = rows.unscored()._replace(top_scores=None, unnormalized=None)
            rest = self.rest.plus_valid(unscored, alone=False)
        else:
            width = self.settings.task.width
            squares = self.rest.squares + rows.squares(width) if self.weighted else None
            rest = self.rest.holding(self.rest.store, squares=squares)
            rest.rows += len(rows.scores)
        tops = rows.tops()
        rest.note(rows, None if self.top else tops, skipped, alone=True)
        steps: list[Step] = [self.dense.counting(rows), partial(setattr, self, "rest", rest)]
        if top := self._top_taken_from(rest):
            steps.append(partial(setattr, self, "top", top))
        if self.outcomes is not None and rows.outcomes is not None:
            steps.append(adding(self.outcomes, rows.outcomes, rows.weights))
        if self.top and tops:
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

    def filled(self, chunks: Sequence[Chunk], scores: int) -> "LiveTally":
        """Add rows that it `takes`, while no one else can look. A further thread has its own."""
        arrays = isinstance(chunks[0], BinaryArrays)
        least = _ROWS_PER_THREAD if arrays else _SCORES_PER_THREAD
        threads = min(threads_for(scores, max(least, 4 * self.dense.size)), len(chunks))

        def fill(part: LiveTally, some: Sequence[Chunk]) -> LiveTally:
            if arrays:
                rows = part.dense.count_arrays(cast(Sequence[BinaryArrays], some), part.squares)
                check_rows(part.rows + rows)
                part.added[0] += rows
            else:
                for chunk in some:
                    part.plus(chunk())
            return part

        spans = pairwise(math.ceil(len(chunks) * i / threads) for i in range(threads + 1))
        parts = [self, *(LiveTally(self.rest.blank(), self.weighted) for _ in range(threads - 1))]
        jobs = [partial(fill, part, chunks[a:b]) for part, (a, b) in zip(parts, spans, strict=True)]
        for part in on_threads(jobs, threads)[1:]:
            self._absorb(part)
        return self

    def _absorb(self, other: "LiveTally") -> None:
        check_rows(self.rows + other.rows)
        theirs = other.lent().holding(self.rest.store)
        theirs.top = theirs.top and theirs.top.frozen()
        self.rest.top = self.top.lent().frozen() if self.top else self.rest.top
        self.rest = self.rest.merged(theirs)
        self.top = self._top_taken_from(self.rest)
        self.dense.flat += other.dense.flat
