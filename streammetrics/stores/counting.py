"""Adding rows to a store. Every way here gives the cells that `_sort_entries` would."""

from typing import NamedTuple

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.arrays import count_distinct
from streammetrics.inputs.rows import Rows
from streammetrics.runtime.aliases import Array, Bools, Floats
from streammetrics.stores.cells import (
    Cells,
    gathered_rows,
    no_cells,
    side_by_side,
)
from streammetrics.stores.dense import DenseStore
from streammetrics.stores.lookups import MOST_INDEXED_SCORES, Column, KnownScores, Pages
from streammetrics.stores.sorting import sorted_cells
from streammetrics.stores.store import Store

# With fewer rows than this, going column by column costs more than it saves.
_MANY_ROWS = 1024


class Recent(NamedTuple):
    """A lookup made for a store, and the cells of the rows that it has missed since."""

    lookup: KnownScores | Pages
    strays: Cells

    @property
    def nbytes(self) -> int:
        return self.lookup.nbytes + self.strays.nbytes

    @property
    def holds_rows(self) -> bool:
        return len(self.strays) > 0 or isinstance(self.lookup, Pages)


def completed(store: Store, recent: Recent | None) -> Store:
    if recent is None or not recent.holds_rows:
        return store
    cells = sum(recent.lookup.cells(store), store.cells + recent.strays)
    return Store.fitted(store.layout, store.level, cells)


def with_rows(store: Store, recent: Recent | None, rows: Rows) -> tuple[Store, Recent | None]:
    """Add valid rows. The sum is `completed` of the result."""
    layout, length = store.layout, len(rows.scores)
    if not rows.scores.size:
        return store, recent
    if not store.level and recent is None and needs_grid(layout, rows):
        store = Store(layout, GRID, store.at(GRID))
    if store.level == GRID and 8 * length >= layout.edges.bins:
        dense = DenseStore.copy_of(store, store.cells.weighted or rows.weights is not None)
        dense.counting(rows)()
        return dense.frozen(), None
    longest = int(store.cells.lengths.max())
    worth_a_lookup = length >= _MANY_ROWS and 0 < longest <= min(MOST_INDEXED_SCORES, 4 * length)
    if recent or (worth_a_lookup and store.level < GRID):
        return _look_up(store, recent, rows)
    if length < _MANY_ROWS:
        return _with_cells(store, _sort_entries(layout, store.level, rows))
    return _with_cells(store, _sort_columns(layout, store.level, _columns(rows)))


def _with_cells(store: Store, cells: Cells) -> tuple[Store, None]:
    return Store.fitted(store.layout, store.level, store.cells + cells), None


def needs_grid(layout: Layout, rows: Rows) -> bool:
    """Whether the first of these rows are by themselves past every other level.

    Ordinary scores are, and this finds out at a fraction of the cost of fitting them.
    """
    if len(rows.scores) <= layout.budget or rows.kept is not None:
        return False
    head = rows.take(slice(layout.budget * 9 // 8))
    if head.weights is not None and not head.weights.all():
        return False
    bins = DenseStore.copy_of(Store.empty(layout), weighted=False)
    bins.counting(head._replace(weights=None))()
    if np.count_nonzero(bins.counts[:, 0] | bins.counts[:, 1]) <= layout.enough_bins:
        return False
    return count_distinct(head.scores[:, 0]) > layout.budget


def _sort_entries(layout: Layout, level: int, rows: Rows) -> Cells:
    shape = rows.scores.shape
    kept = slice(None) if rows.kept is None else rows.kept.reshape(-1)

    def flat(array: Array) -> Array:
        return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1)[kept]

    weights = None if rows.weights is None else flat(rows.weights)
    columns = flat(np.arange(layout.width)) if layout.width > 1 else None
    keys = layout.keys(to_ordinals(flat(rows.scores)), level)
    return gathered_rows(layout.width, columns, keys, flat(rows.positives()), weights)


def _columns(rows: Rows) -> list[Column]:
    shape = rows.scores.shape
    sides, scores = (np.ascontiguousarray(array.T) for array in (rows.positives(), rows.scores))
    columns = []
    for c in range(shape[1]):
        kept = slice(None) if rows.kept is None else rows.kept[:, c]
        weights = None
        if rows.weights is not None:
            weights = np.ascontiguousarray(rows.weights[kept, min(c, rows.weights.shape[1] - 1)])
        columns.append(Column(sides[c][kept], scores[c][kept], weights))
    return columns


def exact_cells(sides: Bools, scores: Array, weights: Floats | None) -> Cells:
    """Of one column of contiguous float32 or float64 scores."""
    if weights is None:
        return sorted_cells(sides, scores)
    return gathered_rows(1, None, to_ordinals(scores), sides, weights)


def _sort_columns(layout: Layout, level: int, columns: list[Column]) -> Cells:
    return Store(layout, 0, side_by_side([exact_cells(*column) for column in columns])).at(level)


def _look_up(store: Store, recent: Recent | None, rows: Rows) -> tuple[Store, Recent | None]:
    layout, level = store.layout, store.level
    lookup, strays = recent or ((Pages if level else KnownScores).of(store), no_cells(layout.width))
    store, lookup, missed = lookup.counted(store, _columns(rows))
    if misses := sum(len(column.scores) for column in missed):
        strays += _sort_columns(layout, level, missed)
    # Starting afresh pays only if many rows miss.
    if 32 * misses > rows.scores.size or 4 * len(strays) > store.size:
        return completed(store, Recent(lookup, strays)), None
    return store, Recent(lookup, strays)
