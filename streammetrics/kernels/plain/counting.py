"""From scores to cells, and from cells to counts."""

import numpy as np

from streammetrics.binning.edges import BY_BITS, PLAN_HEADER, PLAN_SLOTS
from streammetrics.binning.grid import KEY_BIAS
from streammetrics.binning.ordinals import count_at_or_below
from streammetrics.runtime.aliases import Array

_PIECE = 1 << 16  # Its temporary arrays stay in the cache.


def count_binary(*_: object) -> int:
    return -1


def sift_binary(*_: object) -> bool:
    return False


def index_scores(*_: object) -> None:
    """An empty index only makes scores miss."""


def count_known(sides: Array, *others: Array) -> int:
    """Every row is missed."""
    others[-1][: len(sides)] = np.arange(len(sides))
    return len(sides)


count_paged = count_known


@np.errstate(invalid="ignore")
def _grid_bins(scores: Array, constants: Array) -> Array:
    """As `grid_bin`."""
    shifts, limits, ceiling = constants[:3], constants[3:7], constants[7]
    floors, origins = constants[8:15], constants[15:]
    region = sum((scores >= start).view(np.int8) for start in (0.25, 0.75, 2))
    offsets = np.subtract(scores, (region * (region < 3)) * np.float32(0.5), dtype=np.float64)
    mirrored = offsets < 0
    bits = np.abs(offsets, out=offsets).view(np.int64)
    bits -= mirrored
    keys = np.minimum((bits >> 32).astype(np.int32) - KEY_BIAS, ceiling)
    steps = keys >> shifts[0]
    for tier in (1, 2):
        within = keys.clip(limits[2 * tier - 2], limits[2 * tier - 1])
        steps += (within >> shifts[tier]) - (within >> shifts[tier - 1])
    side = (2 * region + mirrored).astype(np.intp)
    steps -= floors[[1, 0, 3, 2, 5, 4, 6, 6]].take(side)
    return np.asarray(
        (steps.clip(0, 2**30) ^ -mirrored.view(np.int8)) + origins.repeat(2).take(side)
    )


def score_cells(labels: Array, scores: Array, plan: Array, table: Array, out: Array) -> None:
    flat, cells = scores.reshape(-1), out.reshape(-1)
    edges, cuts = table[: plan[2]], table[plan[2] :]
    for first in range(0, len(flat), _PIECE):
        some = flat[first : first + _PIECE]
        if plan[0] == BY_BITS:
            bins = _grid_bins(some, plan[PLAN_HEADER:PLAN_SLOTS]).clip(0, plan[1] - 1)
        else:
            bins = count_at_or_below(edges, some)
        cells[first : first + _PIECE] = bins + count_at_or_below(cuts, some) if len(cuts) else bins
    if labels.ndim == 1:
        out[np.arange(len(out)), labels.clip(0, out.shape[1] - 1)] += out.dtype.type(plan[1])
    else:
        out += out.dtype.type(plan[1]) * labels


def additions(counts: Array, cells: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """The arguments with which `np.add.at` does what `add_cells` does."""
    size, amounts = counts.shape[1], np.ones((), counts.dtype)
    places = (cells + size * np.arange(cells.shape[1])).reshape(-1)
    kept = slice(None) if cells.max(initial=0) < size else cells.reshape(-1) < size
    if weights is not None:
        amounts = np.broadcast_to(weights[: len(cells)], cells.shape).reshape(-1)[kept]
    return counts.reshape(-1), places[kept], amounts


def add_cells(counts: Array, cells: Array, weights: Array | None) -> bool:
    if len(cells):
        np.add.at(*additions(counts, cells, weights))
    return False
