"""Adding rows to a store. Every way here gives the cells that `_sort_entries` would."""

from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.aliases import Array, Bools, Floats, Ints
from streammetrics.binning.levels import GRID, Layout
from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.rows import Rows
from streammetrics.stores.cells import (
    Cells,
    dtype_for,
    gathered,
    largest,
    no_cells,
    one_column,
    side_by_side,
)
from streammetrics.stores.dense import DenseStore
from streammetrics.stores.store import Store

# With fewer rows than this, going column by column costs more than it saves.
_MANY_ROWS = 1024
_MOST_INDEXED_CELLS = 1 << 16

_Column = tuple[Bools, Array, Floats | None]


class Recent(NamedTuple):
    """An index of a store's cells, and the few cells that have been found since it was built."""

    cells: Cells
    lasts: Ints  # The highest ordinal of each of the store's cells.
    slots: Array

    def nbytes(self, level: int) -> int:
        return self.cells.nbytes + self.slots.nbytes + (self.lasts.nbytes if level else 0)


def completed(store: Store, recent: Recent | None) -> Store:
    if recent is None or not len(recent.cells):
        return store
    return Store.fitted(store.layout, store.level, store.cells + recent.cells)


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
    if length < _MANY_ROWS:
        found = _sort_entries(layout, store.level, rows)
    elif store.level < GRID and 0 < longest <= min(_MOST_INDEXED_CELLS, 4 * length):
        return _look_up(store, recent or _indexed(store, longest), rows)
    else:
        found = _sort_columns(layout, store.level, _columns(rows))
    found = found if recent is None else found + recent.cells
    return Store.fitted(layout, store.level, store.cells + found), None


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
    ordered = np.sort(head.scores[:, 0])
    return bool(np.count_nonzero(ordered[1:] != ordered[:-1]) >= layout.budget)


def _sort_entries(layout: Layout, level: int, rows: Rows) -> Cells:
    shape = rows.scores.shape
    kept = slice(None) if rows.kept is None else rows.kept.reshape(-1)

    def flat(array: Array) -> Array:
        return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1)[kept]

    positive = flat(rows.positives())
    amounts = np.int32(1) if rows.weights is None else flat(rows.weights)
    columns = flat(np.arange(layout.width)) if layout.width > 1 else None
    keys = layout.keys(to_ordinals(flat(rows.scores)), level)
    return gathered(layout.width, columns, keys, (amounts * ~positive, amounts * positive))


def _columns(rows: Rows) -> list[_Column]:
    shape = rows.scores.shape
    sides, scores = (np.ascontiguousarray(array.T) for array in (rows.positives(), rows.scores))
    columns = []
    for c in range(shape[1]):
        kept = slice(None) if rows.kept is None else rows.kept[:, c]
        weights = None
        if rows.weights is not None:
            weights = np.ascontiguousarray(rows.weights[kept, min(c, rows.weights.shape[1] - 1)])
        columns.append((sides[c][kept], scores[c][kept], weights))
    return columns


def _sort_columns(layout: Layout, level: int, columns: list[_Column]) -> Cells:
    def distinct(sides: Bools, scores: Array, weights: Floats | None) -> Cells:
        if weights is None:
            return one_column(*kernels.sorted_cells(sides, scores))
        return gathered(1, None, to_ordinals(scores), (weights * ~sides, weights * sides))

    return Store(layout, 0, side_by_side([distinct(*column) for column in columns])).at(level)


def _indexed(store: Store, longest: int) -> Recent:
    layout, level, cells = store.layout, store.level, store.cells
    most = min(16 * longest, 4 * min(layout.budget, _MOST_INDEXED_CELLS))
    slots = np.zeros((layout.width, 1 << (most.bit_length() - 1)), np.uint16)
    for c, index in enumerate(slots):
        kernels.index_cells(cells.column(c).keys, level, index)
    lasts = layout.ends(cells.keys, level) - 1 if level else cells.keys
    return Recent(no_cells(layout.width), lasts, slots)


def _look_up(store: Store, recent: Recent, rows: Rows) -> tuple[Store, Recent | None]:
    layout, level, cells = store.layout, store.level, store.cells
    most = largest(cells.counts) + len(rows.scores)
    dtype = dtype_for(most if rows.weights is None else float(most))
    missed, counted, strays = np.empty(len(rows.scores), np.int32), [], []
    for c, (sides, scores, weights) in enumerate(_columns(rows)):
        column, at = cells.column(c), slice(None)
        counts = np.concatenate(column.counts, dtype=dtype)
        if len(column):
            known = column.keys, recent.lasts[cells.starts[c] :], level, recent.slots[c]
            at = missed[: kernels.count_known(sides, scores, weights, *known, counts, missed)]  # type: ignore[assignment]
        counted.append(one_column(column.keys, counts[: len(column)], counts[len(column) :]))
        strays.append((sides[at], scores[at], None if weights is None else weights[at]))
    store = Store(layout, level, side_by_side(counted))
    misses = sum(len(scores) for _, scores, _ in strays)
    if misses:
        recent = recent._replace(cells=recent.cells + _sort_columns(layout, level, strays))
    # A new index costs about as much as a quarter as many misses as there are cells.
    if 64 * misses > rows.scores.size or 4 * len(recent.cells) > store.size:
        return completed(store, recent), None
    return store, recent
