"""The levels between exact scores and the grid, and the rule that picks one.

At level 0 each distinct score has a cell. At level k a cell holds the scores of one grid bin whose
ordinals agree in all but the last k bits. At level `GRID` the cells are the bins. A cell's *key* is
the lowest ordinal that it can hold or, on the grid, the bin's number. Shards store these keys.
"""

from typing import NamedTuple

import numpy as np

from streammetrics.binning.edges import Edges
from streammetrics.binning.ordinals import INFINITY
from streammetrics.runtime.aliases import Ints

GRID = 64
UNLIMITED = 2**62

_EXACT_CELLS = 1 << 16
_CELLS_OF_ALL_COLUMNS = 1 << 20
_LEAST_USEFUL_CELLS = 64
# Once scores share cells, more than these gain nothing visible and miss the processor's cache.
_SHARED_CELLS = 1 << 15
_ENOUGH_BINS = 2048


def default_budget(columns: int) -> int:
    cells = min(_EXACT_CELLS, _CELLS_OF_ALL_COLUMNS // columns)
    return cells if cells >= _LEAST_USEFUL_CELLS else 0


class Layout(NamedTuple):
    """A grid, the number of score columns, and the cells that each column may occupy off it."""

    edges: Edges
    width: int
    budget: int

    @property
    def finest(self) -> int:
        return 0 if self.budget else GRID

    @property
    def enough_bins(self) -> int:
        """Scores that occupy more bins than this, over all columns, need nothing finer."""
        return self.width * min(_ENOUGH_BINS, len(self.edges.base) // 16)

    def keys(self, ordinals: Ints, level: int) -> Ints:
        """Return the key of the cell that each score lies in."""
        if not level:
            return ordinals
        bins = self.edges.bins_of(ordinals)
        if level == GRID:
            return bins
        return np.asarray(np.maximum(ordinals >> level << level, self.edges.fence[bins]))

    def lowest(self, keys: Ints, level: int) -> Ints:
        """Return the lowest ordinal of each cell."""
        return self.edges.fence[keys] if level == GRID else keys

    def ends(self, keys: Ints, level: int) -> Ints:
        """Return the ordinal just past each cell, above level 0."""
        if level == GRID:
            return self.edges.fence[keys + 1]
        last = np.minimum(keys | ((1 << level) - 1), INFINITY - 1)
        return np.asarray(np.minimum(last + 1, self.edges.fence[self.edges.bins_of(keys) + 1]))

    def cells_allowed(self, level: int) -> int:
        return min(self.budget, _SHARED_CELLS) if level else self.budget

    def fitting_level(self, starts: Ints, keys: Ints, level: int) -> int:
        """Return the finest level, from `level` on, at which these occupied cells fit.

        Every test here that fails for some rows also fails for more of them. So the level depends
        on the rows alone, whatever their order, batches and workers.
        """
        lengths = starts[1:] - starts[:-1]
        longest = lengths.max()
        if level == GRID or (not level and longest <= self.budget):
            return level
        bins, opens_bin = self.edges.bins_of(keys), np.ones(len(keys) + 1, bool)
        opens_bin[1:-1] = bins[1:] != bins[:-1]
        opens_bin[starts] = True
        if np.count_nonzero(opens_bin[:-1]) > self.enough_bins:
            return GRID
        if level and longest <= self.cells_allowed(level):
            return level
        # A cell joins the one before it at the level that drops their highest differing bit.
        joins_at = np.full(len(keys), GRID)
        differing = keys[1:] ^ keys[:-1]
        joins_at[1:] = np.frexp((differing & ~(differing >> 1)).astype(np.float64))[1]
        joins_at[opens_bin[:-1]] = GRID  # As do the only keys that differ in sign: 0 is an edge.
        joins_at += np.repeat(np.arange(self.width) * (GRID + 1), lengths)
        joined = np.bincount(joins_at, minlength=self.width * (GRID + 1)).reshape(self.width, -1)
        cells = (lengths[:, None] - joined.cumsum(axis=1)).max(axis=0)
        return int(np.argmax(cells <= self.cells_allowed(GRID)))
