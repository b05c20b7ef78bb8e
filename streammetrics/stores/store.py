"""The scores of one stream, at the finest level that fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.runtime.aliases import Array, Ints
from streammetrics.stores.cells import Cells, no_cells, pooled, suits_arrays, summed, wide

_CELLS_PER_GROUP = 1 << 18


class Ranked(NamedTuple):
    """Column c's counts, lowest score first, are those from `starts[c]` to `stops[c]`."""

    negatives: Array
    positives: Array
    starts: Ints
    stops: Ints

    def reversed(self) -> "Ranked":
        end = len(self.negatives)
        return Ranked(
            self.negatives[::-1], self.positives[::-1], end - self.stops, end - self.starts
        )


class Store:
    """Counts of negatives and positives per cell. It never changes; each method returns another."""

    __slots__ = ("_cells", "_totals", "layout", "level")

    def __init__(self, layout: Layout, level: int, cells: Cells) -> None:
        self.layout, self.level, self._cells = layout, level, cells
        self._totals: Array | None = None

    @staticmethod
    def empty(layout: Layout) -> "Store":
        return Store(layout, layout.finest, no_cells(layout.width))

    @staticmethod
    def fitted(layout: Layout, level: int, cells: Cells) -> "Store":
        """Coarsen cells of this level as far as the layout demands."""
        if not len(cells):
            return Store(layout, layout.finest, cells)
        fitting = layout.fitting_level(cells.starts, cells.keys, level) if layout.budget else GRID
        return Store(layout, fitting, Store(layout, level, cells).at(fitting))

    @property
    def cells(self) -> Cells:
        return self._cells

    @property
    def size(self) -> int:
        """The number of cells held."""
        return len(self._cells)

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def frozen(self) -> "Store":
        """Return a store of these counts that shares no array that may yet change."""
        return self

    def at(self, level: int) -> Cells:
        """Return the cells at this level or a coarser one."""
        cells = self.cells
        return cells if level == self.level else cells.rekeyed(self.layout.keys(cells.keys, level))

    def ranked(self) -> Ranked:
        cells = self._cells
        return Ranked(cells.counts[0], cells.counts[1], cells.starts[:-1], cells.starts[1:])

    def places(self) -> Ints:
        """Numbers for the cells of `ranked`, in which neighbours differ by at most 1."""
        keys = self._cells.keys.astype(np.int64, copy=False)
        return keys if self.level == GRID else keys >> self.level

    def totals(self) -> Array:
        """The negatives and the positives of each column, shaped (2, columns)."""
        if self._totals is None:
            self._totals = self.summed_columns()
        return self._totals.copy()

    def summed_columns(self) -> Array:
        *sides, starts, stops = self.ranked()
        spans, dtype = list(map(slice, starts.tolist(), stops.tolist())), wide(sides[0][:0]).dtype
        return np.array([[side[span].sum(dtype=dtype) for span in spans] for side in sides])

    def column(self, position: int) -> Cells:
        return self._cells.column(position)

    def moved(self, layout: Layout) -> "Store":
        """Return the counts under another budget, or on edges that lack some cuts."""
        if layout == self.layout:
            return self
        cells = self.cells
        if self.level and layout.edges != self.layout.edges:
            lowest = self.layout.lowest(cells.keys, self.level)
            cells = cells.rekeyed(layout.keys(lowest, self.level))
        return Store.fitted(layout, self.level, cells)


def total_of(layout: Layout, stores: Sequence[Store]) -> Store:
    """Add up stores on the layout's edges, in groups, which bounds the memory."""
    filled = sorted((store for store in stores if store.size), key=lambda store: -store.level)
    if len(filled) == 1:
        return filled[0].moved(layout)
    total, first, held = Store.empty(layout), 0, 0
    for last, store in enumerate(filled, 1):
        held += store.size
        if held > max(_CELLS_PER_GROUP, total.size) or last == len(filled):
            total, first, held = _sum_of(layout, [total, *filled[first:last]]), last, 0
    return total


def _sum_of(layout: Layout, stores: list[Store]) -> Store:
    level = max(store.level for store in stores)
    bins = layout.edges.bins if level == GRID else None
    finer = [store for store in stores if store.level < level]
    if not suits_arrays(layout.width, bins, sum(store.size for store in finer)):
        return Store.fitted(layout, level, summed([store.at(level) for store in stores], bins))
    # Then cells that share a bin need not be added up first.
    parts = [store.cells for store in stores if store.level == level]
    parts += [replace(s.cells, keys=s.layout.keys(s.cells.keys, level)) for s in finer]
    return Store.fitted(layout, level, pooled(parts, bins))
