"""Check and count binary rows in one pass. Arguments that are None are compiled away."""

import numba
from numpy import float64, int64, uint32, uint64

from streammetrics.binning.edges import AS_SLOTS, BY_BITS
from streammetrics.kernels.compiled.intrinsics import (
    STACK_CELLS,
    aligned_stack_cells,
    prefetch,
    viewed,
)
from streammetrics.kernels.compiled.locate import (
    BLOCK,
    FEW_CUTS,
    grid_bin,
    grid_constants,
    has_slots,
    locate,
    slot,
    slot_table,
)
from streammetrics.kernels.compiled.policy import inline, kernel, reordered
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints, Memory
from streammetrics.runtime.limits import MAX_WEIGHT

_AHEAD = 1024

_Rows = tuple[Array, Array | None, Array | None, float | None]


@inline
def _is_kept(labels: Array, mask: Array | None, ignored: float | None, i: int) -> bool:
    kept = True
    if mask is not None:
        kept &= mask[i] != 0
    if ignored is not None:
        kept &= labels[i] != ignored
    return kept


@inline
def _is_bad(labels: Array, scores: Array, weights: Array | None, i: int) -> bool:
    bad = (scores[i] != scores[i]) | ((labels[i] != 0) & (labels[i] != 1))
    if weights is not None:
        bad |= not ((weights[i] >= 0) & (weights[i] <= MAX_WEIGHT))
    return bad


@inline
def _amount(
    labels: Array, weights: Array | None, mask: Array | None, ignored: float | None, i: int
) -> float:
    amount: float = 1
    if weights is not None:
        amount = weights[i]
    return amount if _is_kept(labels, mask, ignored, i) else 0


@reordered
def _plus_square(negatives: float, positives: float, rows: _Rows, i: int) -> tuple[float, float]:
    labels, weights, mask, ignored = rows
    amount = float64(_amount(labels, weights, mask, ignored, i))
    square, positive = amount * amount, labels[i] != 0
    return negatives + (0.0 if positive else square), positives + (square if positive else 0.0)


@inline
def _count_block(
    cells: Array, at: int, rows: _Rows, start: int, n_bins: int, counts: Array
) -> None:
    labels, weights, mask, ignored = rows
    first, last = cells[at], cells[at + uint64(BLOCK - 1)]
    gap = int64(last) - int64(first)
    # The same bin, on either side. Squares, because a sign test would be mispredicted.
    if (gap == 0) | (gap * gap == int64(n_bins) * int64(n_bins)):
        # Sorted or constant scores: repeated adds to one cell would each wait for the last.
        low = uint32(first % n_bins)
        high = uint32(low + n_bins)
        strays = False
        negatives = positives = counts.dtype.type(0)
        for i in range(BLOCK):
            cell = cells[at + uint64(i)]
            amount = _amount(labels, weights, mask, ignored, start + uint64(i))
            strays |= (cell != low) & (cell != high)
            negatives += amount * (cell == low)
            positives += amount * (cell == high)
        if not strays:
            counts[low] += negatives
            counts[high] += positives
            return
    for i in range(BLOCK):
        counts[cells[at + uint64(i)]] += _amount(labels, weights, mask, ignored, start + uint64(i))


@kernel
def count_binary(
    y_true: Array | Memory,
    y_score: Array | Memory,
    weights: Array | None,
    mask: Array | None,
    ignored: float | None,
    plan: Array,
    table: Array,
    counts: Array,
    squares: Floats | None,
    added: Ints,
) -> int:
    """Add rows to `counts` (negatives, then positives). Return their number, or -1 if one is bad.

    The rows' squared weights are added to `squares`, likewise by side.
    The number is added to `added[0]` as well, a bad batch changes nothing, and every batch is
    refused once `added[1]` is set. If `added` is empty, a bad batch spoils `counts`.
    """
    labels, scores = viewed(y_true), viewed(y_score)
    bad, left_out, of_negatives, of_positives = False, 0, 0.0, 0.0
    if len(added):
        for i in range(len(scores)):
            bad |= _is_bad(labels, scores, weights, i) & _is_kept(labels, mask, ignored, i)
        if bad or added[1]:
            return -1
    n_bins, rows = uint32(plan[1]), (labels, weights, mask, ignored)
    cells = numba.carray(aligned_stack_cells(), STACK_CELLS)
    indices = numba.carray(aligned_stack_cells(), STACK_CELLS)  # Within `cells`, it could alias.
    as_slots, by_slots = plan[0] == AS_SLOTS, has_slots(scores, plan)
    automatic = as_slots or (plan[0] == BY_BITS and len(table) <= FEW_CUTS)
    blocks = len(scores) // BLOCK if automatic else 0
    if blocks:
        constants, (bins, shift) = grid_constants(plan), slot_table(plan)
        # Always BLOCK, as automatic grids are larger. Given a constant, LLVM would unroll the
        # rows and vectorise over the cuts.
        opaque_block = min(BLOCK, plan[1])
        for block in range(blocks + 1):
            start, at = uint64(block * BLOCK), uint64((block & 1) * BLOCK)
            if block < blocks:
                gaps = uint32(0)
                for i in range(BLOCK):
                    row = start + uint64(i)
                    kept = _is_kept(labels, mask, ignored, row)
                    bad |= _is_bad(labels, scores, weights, row) & kept
                    gaps = uint32(gaps + (not kept))
                    cells[at + uint64(i)] = n_bins if labels[row] != 0 else uint32(0)
                    if squares is not None:
                        of_negatives, of_positives = _plus_square(
                            of_negatives, of_positives, rows, row
                        )
                left_out += int(gaps)
                if as_slots:
                    for i in range(BLOCK):
                        cells[at + uint64(i)] += slot(scores[start + uint64(i)], shift)
                elif by_slots:
                    for i in range(BLOCK):
                        indices[at + uint64(i)] = slot(scores[start + uint64(i)], shift)
                else:
                    for i in range(BLOCK):
                        score = scores[start + uint64(i)]
                        cells[at + uint64(i)] += grid_bin(score, scores.dtype.type, constants)
                for k in range(len(table)):
                    cut = table[k]
                    for i in range(opaque_block):
                        cells[at + uint64(i)] += scores[start + uint64(i)] >= cut
                prefetch(scores, start + uint64(_AHEAD), BLOCK)
                prefetch(labels, start + uint64(_AHEAD), BLOCK)
                prefetch(weights, start + uint64(_AHEAD), BLOCK)
                prefetch(mask, start + uint64(_AHEAD), BLOCK)
            if block:
                before = at ^ uint64(BLOCK)
                if by_slots:
                    for i in range(BLOCK):
                        cells[before + uint64(i)] += bins[indices[before + uint64(i)]]
                _count_block(cells, before, rows, start - uint64(BLOCK), n_bins, counts)
    for first in range(blocks * BLOCK, len(scores), STACK_CELLS):
        rest = scores[first : first + STACK_CELLS]
        locate(rest, plan, table, indices)
        for i in range(len(rest)):
            row = uint64(first + i)
            kept = _is_kept(labels, mask, ignored, row)
            bad |= _is_bad(labels, scores, weights, row) & kept
            left_out += not kept
            cell = indices[i] + n_bins * uint32(labels[row] != 0)
            counts[cell] += _amount(labels, weights, mask, ignored, row)
            if squares is not None:
                of_negatives, of_positives = _plus_square(of_negatives, of_positives, rows, row)
    if squares is not None:
        squares[0] += of_negatives
        squares[1] += of_positives
    if len(added):
        added[0] += len(scores) - left_out
    return -1 if bad else len(scores) - left_out


@kernel
def sift_binary(
    y_true: Array | Memory,
    y_score: Array | Memory,
    weights: Array | None,
    mask: Array | None,
    ignored: float | None,
    out_sides: Bools,
    out_scores: Array,
    out_weights: Floats | None,
    filled: Ints,
) -> bool:
    """Append the rows to count to one-column arrays, of which `filled[0]` rows are in use.

    If a row is bad, there may be no room, or `filled[1]` is set, add none and return False.
    """
    labels, scores = viewed(y_true), viewed(y_score)
    if filled[1] or filled[0] + len(scores) > len(out_scores):
        return False
    bad, kept_rows, first = False, 0, filled[0]
    sides, copies = out_sides.reshape(-1)[first:], out_scores.reshape(-1)[first:]
    for i in range(len(scores)):
        kept = _is_kept(labels, mask, ignored, i)
        bad |= _is_bad(labels, scores, weights, i) & kept
        at = uint64(i if mask is None and ignored is None else kept_rows)
        sides[at], copies[at] = labels[i] != 0, scores[i]
        if weights is not None:
            out_weights[uint64(first) + at, 0] = weights[i]
        kept_rows += kept
    filled[0] += 0 if bad else kept_rows
    return not bad
