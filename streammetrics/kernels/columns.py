"""Rows with a score per column: find their cells, then add to them."""

import numpy as np
from numpy import uint32, uint64

from streammetrics.kernels.locate import locate
from streammetrics.kernels.policy import Array, kernel

_TILE = 16


@kernel
def label_cells(labels: Array, scores: Array, plan: Array, table: Array) -> Array:
    """Return the cell of each score, given a boolean label for each."""
    rows, columns = scores.shape
    n_bins = uint32(plan[1])
    cells = np.empty((rows, columns), uint32)
    locate(scores.reshape(-1), plan, table, cells.reshape(-1))
    for row in range(rows):
        for column in range(columns):
            cells[row, column] += uint32(2 * column + labels[row, column]) * n_bins
    return cells


@kernel
def multiclass_cells(
    labels: Array, scores: Array, ranked: Array, plan: Array, table: Array
) -> tuple[Array, Array]:
    """Return the cells of `scores`, and per row those of its true class's rank and its prediction.

    `ranked` holds the scores before any softmax. Of tied scores, the first column ranks higher.
    """
    rows, columns = scores.shape
    n_bins = uint32(plan[1])
    ranks_start = 2 * columns * plan[1]
    cells = np.empty((rows, columns), uint32)
    outcomes = np.empty((rows, 2), np.int64)
    locate(scores.reshape(-1), plan, table, cells.reshape(-1))
    for row in range(rows):
        label = min(max(labels[row], 0), columns - 1)
        own = ranked[row, label]
        rank, top_bin = uint32(0), uint32(0)
        for column in range(columns):
            score = ranked[row, column]
            rank = uint32(rank + ((score > own) | ((score == own) & (column < label))))
            top_bin = max(top_bin, cells[row, column])
        predicted = label
        if rank:
            # A maximum of integers vectorises and one of floats does not, so go by the bins.
            for column in range(columns):
                if cells[row, column] == top_bin:
                    score = ranked[row, column]
                    if score > own or (score == own and column < predicted):
                        predicted, own = column, score
        for column in range(columns):
            cells[row, column] += uint32(2 * column) * n_bins
        cells[row, label] += n_bins
        outcomes[row, 0] = ranks_start + rank
        outcomes[row, 1] = ranks_start + columns + label * columns + predicted
    return cells, outcomes


@kernel
def add_cells(counts: Array, cells: Array, weights: Array | None) -> None:
    """Add 1, or the weight of its row or entry, at each cell that lies within `counts`."""
    rows, columns = cells.shape
    size = uint64(len(counts))
    # A few columns at a time, so that the bins they keep hitting stay in the cache.
    for first in range(0, columns, _TILE):
        width = min(_TILE, columns - first)
        for row in range(rows):
            for i in range(width):
                column = uint64(first + i)
                cell = uint64(cells[row, column])
                if cell < size:
                    if weights is None:
                        counts[cell] += 1
                    else:
                        counts[cell] += weights[row, min(column, uint64(weights.shape[1] - 1))]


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
