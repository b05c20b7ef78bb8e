"""Check and count binary rows in one pass."""

from typing import Any

import numba
from numpy import int64, uint32, uint64

from streammetrics.bins import BY_BITS
from streammetrics.kernels.intrinsics import STACK_CELLS, prefetch, stack_cells
from streammetrics.kernels.locate import FEW_CUTS, grid_bin, grid_constants, locate
from streammetrics.kernels.policy import Array, inline, kernel
from streammetrics.limits import MAX_WEIGHT

# Blocks this short let the processor index one (vector units) while it counts the one before
# (load and store units). Long blocks do these in turn and take nearly twice the time.
_BLOCK = 32
_AHEAD = 1024


@inline
def _is_bad(labels: Array, scores: Array, weights: Array | None, mask: Array | None, i: Any) -> Any:
    bad = (scores[i] != scores[i]) | ((labels[i] != 0) & (labels[i] != 1))
    if weights is not None:
        bad |= not ((weights[i] >= 0) & (weights[i] <= MAX_WEIGHT))
    if mask is not None:
        bad &= mask[i] != 0
    return bad


@inline
def _amount(weights: Array | None, mask: Array | None, i: Any) -> Any:
    amount: Any = 1
    if weights is not None:
        amount = weights[i]
    if mask is not None:
        amount = amount if mask[i] != 0 else 0
    return amount


@inline
def _count_block(
    cells: Array,
    at: Any,
    weights: Array | None,
    mask: Array | None,
    start: Any,
    n_bins: Any,
    counts: Array,
) -> None:
    first, last = cells[at], cells[at + uint64(_BLOCK - 1)]
    gap = int64(last) - int64(first)
    # The same bin, on either side. Squares, because a sign test would be mispredicted.
    if (gap == 0) | (gap * gap == int64(n_bins) * int64(n_bins)):
        low = uint32(first % n_bins)
        high = uint32(low + n_bins)
        # Sorted or constant scores: repeated adds to one cell would each wait for the last.
        strays = False
        negatives = positives = counts.dtype.type(0)
        for i in range(_BLOCK):
            cell, amount = cells[at + uint64(i)], _amount(weights, mask, start + uint64(i))
            strays |= (cell != low) & (cell != high)
            negatives += amount * (cell == low)
            positives += amount * (cell == high)
        if not strays:
            counts[low] += negatives
            counts[high] += positives
            return
    for i in range(_BLOCK):
        counts[cells[at + uint64(i)]] += _amount(weights, mask, start + uint64(i))


@kernel
def count_binary(
    labels: Array,
    scores: Array,
    weights: Array | None,
    mask: Array | None,
    plan: Array,
    table: Array,
    counts: Array,
    check_first: bool,
) -> bool:
    """Add rows to `counts` (negatives, then positives), and return whether all were valid.

    With `check_first`, an invalid batch leaves `counts` alone. Without, it leaves them spoiled.
    """
    bad = False
    if check_first:
        for i in range(len(scores)):
            bad |= _is_bad(labels, scores, weights, mask, i)
        if bad:
            return False
    n_bins = uint32(plan[1])
    cells = numba.carray(stack_cells(), STACK_CELLS)
    blocks = len(scores) // _BLOCK if plan[0] == BY_BITS and len(table) <= FEW_CUTS else 0
    if blocks:
        constants = grid_constants(plan)
        # Always _BLOCK, as automatic grids are larger.
        # Given a constant, LLVM unrolls the rows and vectorises over the cuts.
        opaque_block = min(_BLOCK, plan[1])
        for block in range(blocks + 1):
            start, at = uint64(block * _BLOCK), uint64((block & 1) * _BLOCK)
            if block < blocks:
                for i in range(_BLOCK):
                    row = start + uint64(i)
                    bad |= _is_bad(labels, scores, weights, mask, row)
                    side = n_bins if labels[row] != 0 else uint32(0)
                    index = grid_bin(scores[row], scores.dtype.type, constants)
                    cells[at + uint64(i)] = index + side
                for k in range(len(table)):
                    cut = table[k]
                    for i in range(opaque_block):
                        cells[at + uint64(i)] += scores[start + uint64(i)] >= cut
                prefetch(scores, start + uint64(_AHEAD), _BLOCK)
                prefetch(labels, start + uint64(_AHEAD), _BLOCK)
                prefetch(weights, start + uint64(_AHEAD), _BLOCK)
                prefetch(mask, start + uint64(_AHEAD), _BLOCK)
            if block:
                before = start - uint64(_BLOCK)
                _count_block(cells, at ^ uint64(_BLOCK), weights, mask, before, n_bins, counts)
    indices = numba.carray(stack_cells(), STACK_CELLS)  # Sharing `cells` would let it alias.
    for first in range(blocks * _BLOCK, len(scores), STACK_CELLS):
        rest = scores[first : first + STACK_CELLS]
        locate(rest, plan, table, indices)
        for i in range(len(rest)):
            row = uint64(first + i)
            bad |= _is_bad(labels, scores, weights, mask, row)
            counts[indices[i] + n_bins * uint32(labels[row] != 0)] += _amount(weights, mask, row)
    return not bad
