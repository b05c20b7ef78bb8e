"""The grid as one array, which kernels add to in place."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streammetrics import kernels
from streammetrics.binning.levels import GRID, Layout
from streammetrics.inputs.binary_arrays import BadRowError, BinaryArrays
from streammetrics.inputs.rows import Rows
from streammetrics.kernels.plain.counting import additions
from streammetrics.runtime.aliases import Array, Floats, Ints
from streammetrics.runtime.signals import Step
from streammetrics.stores.cells import Cells, Counts, dtype_for, from_arrays, largest
from streammetrics.stores.store import Ranked, Store

# A new store can take this many rows, whatever its counts' type.
ROOM = 1 << 30
_ROWS_FOR_SLOTS = 1 << 21
_ASIDE = np.empty(0, np.int64)  # Rows that are counted aside need no check beforehand.


def adding(counts: Array, cells: Array, weights: Floats | None) -> Step:
    """Return `kernels.add_cells` as a step, which its NumPy function is not."""
    if kernels.add_cells(counts, cells[:0], weights):
        return partial(kernels.add_cells, counts, cells, weights)
    return partial(np.add.at, *additions(counts, cells, weights))


def _dtype(layout: Layout, counts: Counts, weighted: bool) -> type[np.generic]:
    """With many columns the cost is cache misses, which narrow counts halve."""
    if weighted:
        return np.float64
    return dtype_for(largest(counts) + ROOM) if layout.width > 1 else np.int64


class DenseStore(Store):
    """The one store that changes. Its owner lends it for a read, and else hands out `frozen()`."""

    __slots__ = ("_ranked", "counts", "flat")

    def __init__(self, layout: Layout, counts: Array) -> None:
        self.layout, self.level = layout, GRID
        self.counts, self.flat = counts.reshape(layout.width, 2, -1), counts.reshape(-1)
        bins = layout.edges.bins
        starts = np.arange(layout.width) * (2 * bins)
        self._ranked = Ranked(self.flat[:-bins], self.flat[bins:], starts, starts + bins)

    @classmethod
    def copy_of(cls, store: Store, weighted: bool) -> "DenseStore":
        layout = store.layout
        if isinstance(store, DenseStore):
            return cls(layout, store.flat.astype(_dtype(layout, (store.flat,), weighted)))
        cells, bins = store.at(GRID), layout.edges.bins
        dtype = _dtype(layout, cells.counts, weighted)
        counts = np.zeros(2 * layout.width * bins, dtype)  # Untouched pages cost nothing.
        places = cells.columns() * (2 * bins) + cells.keys
        counts[places], counts[places + bins] = cells.counts
        return cls(layout, counts)

    @property
    def cells(self) -> Cells:
        return from_arrays(self.counts[:, 0], self.counts[:, 1])

    @property
    def size(self) -> int:
        return len(self.flat) // 2

    @property
    def nbytes(self) -> int:
        return self.flat.nbytes

    def frozen(self) -> Store:
        return Store.fitted(self.layout, GRID, self.cells)

    def ranked(self) -> Ranked:
        return self._ranked

    def totals(self) -> Array:
        return self.summed_columns()

    def places(self) -> Ints:
        """None are needed, since every bin is there."""
        return np.empty(0, np.int64)

    def column(self, position: int) -> Cells:
        return from_arrays(*self.counts[position, :, None])

    def counting(self, rows: Rows) -> Step:
        """Return the step that adds valid rows. Weights need float counts."""
        plan, table = self.layout.edges.plan, self.layout.edges.table
        sides, scores, weights = rows[:3]
        counts = self.flat.reshape(self.layout.width, -1)
        cells = np.empty(scores.shape, np.uint16 if counts.shape[1] < 1 << 16 else np.uint32)
        kernels.score_cells(sides, scores, plan, table, cells)
        if rows.kept is not None:
            cells[~rows.kept] = counts.shape[1]  # The kernel passes over what is out of range.
        return adding(counts, cells, weights)

    def count_arrays(self, chunks: Sequence[BinaryArrays], squares: Floats | None) -> int:
        """Check and add rows in one pass, and return their number. A bad one spoils the counts."""
        edges, length, rows = self.layout.edges, sum(chunk.length for chunk in chunks), 0
        # Counting per slot spares each row the lookup of its bin.
        by_slot = chunks[0].scores.itemsize == 4 and len(edges.slot_bins) > 0
        by_slot &= _ROWS_FOR_SLOTS * (1 if squares is None else 2) <= length < 2**31
        plan = edges.slot_plan if by_slot else edges.plan
        counts = (
            np.zeros(2 * plan[1], np.int32 if squares is None else np.float64)
            if by_slot
            else self.flat
        )
        for chunk in chunks:
            if (
                counted := kernels.count_binary(*chunk, plan, edges.table, counts, squares, _ASIDE)
            ) < 0:
                raise BadRowError
            rows += counted
        if by_slot:
            occupied = np.flatnonzero(counts != 0)
            sides, slots = np.divmod(occupied, plan[1])
            cells = sides * edges.bins + edges.slot_bins[slots]
            np.add.at(self.flat, cells, counts[occupied].astype(self.flat.dtype))
        return rows
