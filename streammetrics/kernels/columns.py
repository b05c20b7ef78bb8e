"""Rows with a score per column. Labels are a boolean per score, or a class position per row."""

import numba
import numpy as np
from numpy import int32, int64, uint32, uint64

from streammetrics.aliases import Array
from streammetrics.binning.edges import BY_BITS
from streammetrics.kernels.intrinsics import STACK_CELLS, prefetch, stack_cells
from streammetrics.kernels.locate import FEW_CUTS, grid_bin, grid_constants, locate
from streammetrics.kernels.policy import inline, kernel
from streammetrics.kernels.sorting import ordinal

# Counts are added a few columns at a time, so that the bins they keep hitting stay in the cache.
_TILE = 32
_WIDE = 200
_RING = 8
_LAG = 6
_ROWS_AHEAD = 16
_FETCHED = 2 * _TILE  # A tile may straddle cache lines.


@inline
def _first_cell(labels: Array, row: int, column: int, n_bins: int) -> int:
    if labels.ndim == 1:
        return uint32(2 * column + (int32(labels[row]) == int32(column))) * n_bins
    return uint32(2 * column + labels[row, uint64(column)]) * n_bins


@inline
def _weight(weights: Array | None, row: int, column: int) -> float:
    amount: float = 1
    if weights is not None:
        amount = weights[row, min(uint64(column), uint64(weights.shape[1] - 1))]
    return amount


@kernel
def score_cells(labels: Array, scores: Array, plan: Array, table: Array) -> Array:
    """Return the cell of each score."""
    rows, columns = scores.shape
    cells, n_bins = np.empty((rows, columns), uint32), uint32(plan[1])
    locate(scores.reshape(-1), plan, table, cells.reshape(-1))
    for row in range(rows):
        for column in range(columns):
            cells[row, column] += uint32(2 * column) * n_bins
        if labels.ndim == 1:
            cells[row, min(max(labels[row], 0), columns - 1)] += n_bins
        else:
            for column in range(columns):
                cells[row, column] += uint32(labels[row, column]) * n_bins
    return cells


@kernel
def add_cells(counts: Array, cells: Array, weights: Array | None) -> None:
    """Add 1, or the weight of its row or entry, at each cell that lies within `counts`."""
    rows, columns = cells.shape
    flat, size = cells.reshape(-1), uint64(len(counts))
    for first in range(0, columns, _TILE):
        width = min(_TILE, columns - first)
        for row in range(rows):
            at = uint64(row * columns + first)
            for i in range(width):
                cell = uint64(flat[at + uint64(i)])
                if cell < size:
                    counts[cell] += _weight(weights, row, first + i)


def is_wide(columns: int, plan: Array, table: Array) -> bool:
    """Whether `count_wide` applies: there are many columns, on an automatic grid."""
    return bool(columns >= _WIDE and plan[0] == BY_BITS and len(table) <= FEW_CUTS)


@kernel
def count_wide(
    labels: Array, scores: Array, weights: Array | None, plan: Array, table: Array, counts: Array
) -> None:
    """`score_cells` and `add_cells` at once, where `is_wide`.

    Here the cost is cache misses, so each count is fetched while the next rows are indexed.
    """
    rows, columns = scores.shape
    flat, constants, n_bins = scores.reshape(-1), grid_constants(plan), uint32(plan[1])
    ring = numba.carray(stack_cells(), STACK_CELLS)
    opaque_tile = min(_TILE, columns)  # See `count_binary`.
    for start in range(0, columns, _TILE):
        first = min(start, columns - _TILE)  # The last tile overlaps the one before.
        for row in range(rows + _LAG):
            if row < rows:
                at, slot = uint64(row * columns + first), uint64(row % _RING * _TILE)
                prefetch(flat, at + uint64(_ROWS_AHEAD * columns), _FETCHED)
                for i in range(_TILE):
                    index = grid_bin(flat[at + uint64(i)], flat.dtype.type, constants)
                    ring[slot + uint64(i)] = index + _first_cell(labels, row, first + i, n_bins)
                for k in range(len(table)):
                    cut = table[k]
                    for i in range(opaque_tile):
                        ring[slot + uint64(i)] += flat[at + uint64(i)] >= cut
            if 1 <= row <= rows:
                slot = uint64((row - 1) % _RING * _TILE)
                for i in range(_TILE):
                    prefetch(counts, ring[slot + uint64(i)], 1)
            if row >= _LAG:
                slot = uint64((row - _LAG) % _RING * _TILE)
                for i in range(start - first, _TILE):
                    counts[ring[slot + uint64(i)]] += _weight(weights, row - _LAG, first + i)


@inline
def top_column(scores: Array, row: int, own: float) -> int:
    """The first column of the top score. Maxima of integers vectorise; those of floats do not."""
    columns = scores.shape[1]
    if scores.itemsize == 4:  # The column fits beside the score, so one pass finds both.
        best = int64(-(2**63))
        for column in range(columns):
            bits = int64(np.float32(scores[row, column] + np.float32(0)).view(int32))
            best = max(best, (bits ^ ((bits >> 63) & 0x7FFFFFFF)) << 32 | (columns - 1 - column))
        return columns - 1 - (best & 0xFFFFFFFF)
    top, first = ordinal(own), columns - 1
    for column in range(columns):
        top = max(top, ordinal(scores[row, column]))
    for column in range(columns):
        first = min(first, column if ordinal(scores[row, column]) == top else columns)
    return first


@kernel
def outcome_cells(labels: Array, scores: Array) -> Array:
    """Per row, the cells of its true class's rank and prediction. The first of a tie leads."""
    rows, columns = scores.shape
    outcomes = np.empty((rows, 2), int64)
    for row in range(rows):
        label = min(max(labels[row], 0), columns - 1)
        own, rank = scores[row, label], uint32(0)
        for column in range(columns):
            score = scores[row, column]
            rank = uint32(
                rank + ((score > own) | ((score == own) & (int32(column) < int32(label))))
            )
        predicted = top_column(scores, row, own) if rank else label
        outcomes[row, 0] = rank
        outcomes[row, 1] = columns + label * columns + predicted
    return outcomes


@kernel
def _below_top(logits: Array) -> Array:
    shifted = np.empty(logits.shape, np.float64)
    for row in range(logits.shape[0]):
        top = logits[row, 0]
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            logit = logits[row, column]  # The test keeps inf - inf from giving NaN.
            shifted[row, column] = 0.0 if logit == top else np.float64(logit) - np.float64(top)
    return shifted


@kernel
def _normalise(values: Array) -> None:
    for row in range(values.shape[0]):
        total = 0.0
        for column in range(values.shape[1]):
            total += values[row, column]
        for column in range(values.shape[1]):
            values[row, column] /= total


def softmax(logits: Array) -> Array:
    """Row-wise softmax in float64, so that confident rows keep their order."""
    values = _below_top(logits)
    with np.errstate(under="ignore"):
        np.exp(values, out=values)  # NumPy's exp is vectorised; Numba's is not.
    _normalise(values)
    return values
