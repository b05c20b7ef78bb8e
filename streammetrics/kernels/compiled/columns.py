"""Count rows with a score per column. Labels are a boolean per score, or a column per row."""

from numpy import uint64

from streammetrics.kernels.compiled.locate import locate
from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.runtime.aliases import Array

# Counts are added a few columns at a time, so that the bins they keep hitting stay in the cache.
_TILE = 4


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
def _add(counts: Array, cells: Array, weights: Array | None, row: int, column: int) -> None:
    cell = uint64(cells[row, column])
    amount: float = 1
    if weights is not None:
        amount = weights[row, min(uint64(column), uint64(weights.shape[1] - 1))]
    if cell < uint64(counts.shape[1]):
        counts[column, cell] += amount


@kernel
def add_cells(counts: Array, cells: Array, weights: Array | None) -> bool:
    """Add 1, or the weight of its row or entry, at each cell that its column's counts have.

    It returns True, by which a caller knows that no signal handler can split such a call.
    """
    rows, columns = cells.shape
    tiled = columns - columns % _TILE
    for first in range(0, tiled, _TILE):
        for row in range(rows):
            for i in range(_TILE):
                _add(counts, cells, weights, uint64(row), uint64(first + i))
    for column in range(tiled, columns):
        for row in range(rows):
            _add(counts, cells, weights, uint64(row), uint64(column))
    return True
