"""Count rows with a score per column. Labels are a boolean per score, or a column per row."""

from numpy import uint64

from streammetrics.kernels.compiled.intrinsics import prefetch
from streammetrics.kernels.compiled.locate import locate
from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.runtime.aliases import Array

# Counts are added a few columns at a time, so that the bins they keep hitting stay in the cache.
_TILE = 4
_ROWS_AHEAD = 16


@kernel
def score_cells(labels: Array, scores: Array, plan: Array, table: Array, out: Array) -> None:
    """Write each score's cell within its column: negatives' bins, and then positives'."""
    (rows, columns), n_bins, cells = scores.shape, out.dtype.type(plan[1]), out.reshape(-1)
    locate(scores.reshape(-1), plan, table, cells)
    if labels.ndim == 1:
        for row in range(rows):
            cells[uint64(row * columns + min(max(labels[row], 0), columns - 1))] += n_bins
    else:
        sides = labels.reshape(-1)
        for i in range(len(cells)):
            cells[i] += n_bins * sides[i]


@inline
def _weight(weights: Array | None, row: int, column: int) -> float:
    amount: float = 1
    if weights is not None:
        amount = weights[row, min(uint64(column), uint64(weights.shape[1] - 1))]
    return amount


@kernel
def add_cells(counts: Array, cells: Array, weights: Array | None) -> bool:
    """Add 1, or the weight of its row or entry, at each cell that its column's counts have.

    It returns True, by which a caller knows that no signal handler can split such a call.
    The cost is cache misses, so the next tile's counts are fetched while this one's are added to.
    """
    (rows, columns), size = cells.shape, uint64(counts.shape[1])
    flat_counts, flat_cells = counts.reshape(-1), cells.reshape(-1)
    tiled = columns - columns % _TILE
    for first in range(0, tiled, _TILE):
        following = uint64(min(first + _TILE, columns - _TILE))
        for row in range(rows):
            at = uint64(row * columns)
            prefetch(flat_cells, at + following + uint64(_ROWS_AHEAD * columns), 1)
            for i in range(_TILE):
                column = following + uint64(i)
                prefetch(flat_counts, column * size + uint64(flat_cells[at + column]), 1)
            for i in range(_TILE):
                column = uint64(first + i)
                cell = uint64(flat_cells[at + column])
                if cell < size:
                    flat_counts[column * size + cell] += _weight(weights, row, column)
    for row in range(rows):
        for last in range(tiled, columns):
            place = uint64(flat_cells[uint64(row * columns + last)])
            if place < size:
                flat_counts[uint64(last) * size + place] += _weight(weights, row, last)
    return True
