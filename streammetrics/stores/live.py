"""A tally on the grid that its one owner updates in place, since copying it would cost too much."""

from functools import partial

import numpy as np

from streammetrics.inputs.rows import Rows
from streammetrics.limits import MAX_ROWS, check_rows
from streammetrics.signals import Step, in_one_step
from streammetrics.stores.dense import DenseStore
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally


class LiveTally:
    """The scores are in `dense`, and all else in `rest`, but for the rows that the binary kernel
    counts in `added` itself, so that no signal can come between the two."""

    __slots__ = ("added", "dense", "rest", "roomy", "settings", "weighted")

    def __init__(self, tally: Tally, weighted: bool = False) -> None:
        self.settings, self.weighted = tally.settings, weighted or tally.weighted
        self.dense = DenseStore.copy_of(tally.store, self.weighted)
        self.rest = tally.holding(Store.empty(tally.layout))
        self.rest.weighted = self.weighted
        self.added = np.zeros(2, np.int64)
        self.roomy = tally.rows < MAX_ROWS // 2  # No run of updates can fill the other half.

    @property
    def rows(self) -> int:
        return self.rest.rows + self.added.item(0)

    def lent(self) -> Tally:
        """Return a tally that holds until the next update. Keep only its `frozen()`."""
        tally = self.rest.holding(self.dense)
        tally.rows = self.rows
        return tally

    def close(self) -> None:
        """Refuse all further rows."""
        self.added[1] = 1

    def takes(self, rows: Rows) -> bool:
        return (self.weighted or rows.weights is None) and not self.added[1]

    def adding(self, rows: Rows) -> tuple[Step, Step]:
        """Return the steps that add rows which it `takes`. Only the first can fail."""
        rows, skipped = rows.valid()
        check_rows(self.rows + len(rows.scores))
        rest = self.rest.plus(rows.unscored(), alone=True)
        rest.skipped += skipped
        return self.dense.counting(rows), partial(setattr, self, "rest", rest)

    def plus(self, rows: Rows, alone: bool = True) -> "LiveTally":
        """Add in place, if the counts can stay as they are typed."""
        rows_to_count = rows.skipped is None or not rows.skipped.all()
        if not (rows_to_count and len(rows.scores)):
            rows = rows._replace(weights=None)
        live = self if self.takes(rows) else LiveTally(self.lent(), weighted=True)
        in_one_step(*live.adding(rows))
        return live
