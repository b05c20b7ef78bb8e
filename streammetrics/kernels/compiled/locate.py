"""From scores to bin indices. Every index is in range, even that of a NaN."""

import numba
import numpy as np
from numpy import float32, int32, uint32, uint64

from streammetrics.binning.edges import AS_SLOTS, BY_BITS, BY_SPACING, PLAN_HEADER, PLAN_SLOTS
from streammetrics.binning.grid import KEY_BIAS
from streammetrics.binning.slots import EXTRA_BITS, FAR_SCALE, NEAR_SCALE
from streammetrics.kernels.compiled.intrinsics import STACK_CELLS, stack_cells
from streammetrics.kernels.compiled.policy import inline, shared
from streammetrics.runtime.aliases import Array

# Up to here, comparing with every cut is faster than searching them.
FEW_CUTS = 32
# Blocks this short let the processor index one (vector units) while it uses the one before
# (load and store units). Long blocks do these in turn and take nearly twice the time.
BLOCK = 32

Constants = tuple[tuple[int, ...], ...]


@inline
def grid_constants(plan: Array) -> Constants:
    """Load `Grid.constants` once, so that they stay in registers."""
    p = plan[PLAN_HEADER:]
    return (
        (p[0], p[1], p[2]),
        (p[3], p[4], p[5], p[6], p[7]),
        (p[8], p[9], p[10], p[11], p[12], p[13], p[14]),
        (p[15], p[16], p[17], p[18]),
    )


@inline
def _shift(key: int, by: int) -> int:
    # The mask and the cast let LLVM undo Numba's widening to 64 bits.
    return int32(key >> (by & 31))


@inline
def grid_bin(score: float, real: type, constants: Constants) -> int:
    """`Grid.step` of the score's distance, counted from its anchor's bin. It has no branches."""
    (coarse, medium, fine), limits, floors, origins = constants
    medium_low, medium_high, fine_low, fine_high, ceiling = limits
    anchor, below, above, origin = real(0), floors[0], floors[1], origins[0]
    if score >= real(0.25):
        anchor, below, above, origin = real(0.5), floors[2], floors[3], origins[1]
    if score >= real(0.75):
        anchor, below, above, origin = real(1), floors[4], floors[5], origins[2]
    if score >= real(2):
        anchor, above, origin = real(0), floors[6], origins[3]
    offset = score - anchor
    mirrored = offset < 0
    # Below an anchor a bin includes its far end, so look at the next smaller distance.
    bits = np.float64(abs(offset)).view(np.int64) - mirrored
    key = min(int32(int32(bits >> 32) - int32(KEY_BIAS)), ceiling)
    in_medium = min(max(key, medium_low), medium_high)
    in_fine = min(max(key, fine_low), fine_high)
    step = _shift(key, coarse) + _shift(in_medium, medium) - _shift(in_medium, coarse)
    step += _shift(in_fine, fine) - _shift(in_fine, medium)
    steps = max(int32(step - (below if mirrored else above)), int32(0))
    return uint32(origin + (~steps if mirrored else steps))


@inline
def has_slots(scores: Array, plan: Array) -> bool:
    return scores.dtype.type(1 + 2**-30) == 1 and len(plan) > PLAN_SLOTS


@inline
def slot_table(plan: Array) -> tuple[Array, int]:
    """The slots' bins, and the bits that a slot drops."""
    return plan[PLAN_SLOTS:].view(np.uint16), plan[PLAN_HEADER + 2] + EXTRA_BITS


@inline
def slot(score: float, shift: int) -> int:
    """As `binning.slots` defines it. It has no branches."""
    score, quarter = float32(score), uint32(1 << (32 - (shift & 31)))
    less, scale, region = float32(0), float32(NEAR_SCALE), uint32(0)
    if score >= float32(0.25):
        less, region = float32(-0.5), quarter
    if score >= float32(0.75):
        less, region = float32(-1), uint32(2 * quarter)
    if abs(score) >= float32(2):
        less, scale, region = float32(0), float32(FAR_SCALE), uint32(3 * quarter)
    bits = float32((score + less) * scale).view(int32)  # Adding 0 takes the sign from -0.0.
    return uint32(region + uint32(uint32(bits + (bits >> 31)) >> uint32(shift & 31)))


@inline
def _search(edges: Array, scores: Array, out: Array) -> None:
    """Add the number of edges at or below each score.

    All scores take each halving together, so nothing waits on a load or a mispredicted branch.
    """
    found = numba.carray(stack_cells(), STACK_CELLS)
    for first in range(0, len(scores), STACK_CELLS):
        some, sums = scores[first : first + STACK_CELLS], out[first : first + STACK_CELLS]
        found[: len(some)] = 0
        length = len(edges)
        while length:
            half = uint32(max(length // 2, 1))
            for i in range(len(some)):
                found[i] += half * uint32(edges[uint32(found[i] + half - 1)] <= some[i])
            length -= half
        for i in range(len(some)):
            sums[i] += found[i]


@inline
def _evenly_spaced(edges: Array, scores: Array, out: Array) -> None:
    last = len(edges) - 1
    low, scale = edges[0], last / (edges[last] - edges[0])
    for i in range(len(scores)):
        position = (scores[i] - low) * scale + 0.5
        out[i] = int32(min(position, last)) if position > 0 else int32(0)
    # The nearest edge is known, so one comparison settles the side.
    for i in range(len(scores)):
        out[i] += edges[out[i]] <= scores[i]


@inline
def _by_slots(scores: Array, plan: Array, out: Array) -> None:
    bins, shift = slot_table(plan)
    slots, blocks = numba.carray(stack_cells(), STACK_CELLS), len(scores) // BLOCK
    for block in range(blocks + 1):
        start, at = uint64(block * BLOCK), uint64((block & 1) * BLOCK)
        if block < blocks:
            for i in range(BLOCK):
                slots[at + uint64(i)] = slot(scores[start + uint64(i)], shift)
        if block:
            for i in range(BLOCK):
                out[start - uint64(BLOCK - i)] = bins[slots[(at ^ uint64(BLOCK)) + uint64(i)]]
    for i in range(blocks * BLOCK, len(scores)):
        out[i] = bins[slot(scores[i], shift)]


@shared
def locate(scores: Array, plan: Array, table: Array, out: Array) -> None:
    """Write each score's bin to `out`. `plan` and `table` come from `Edges`."""
    edges, cuts = table[: plan[2]], table[plan[2] :]
    if has_slots(scores, plan):
        _by_slots(scores, plan, out)
    elif plan[0] == AS_SLOTS:
        for i in range(len(scores)):
            out[i] = slot(scores[i], slot_table(plan)[1])
    elif plan[0] == BY_BITS:
        constants = grid_constants(plan)
        for i in range(len(scores)):
            out[i] = grid_bin(scores[i], scores.dtype.type, constants)
    elif plan[0] == BY_SPACING:
        _evenly_spaced(edges, scores, out)
    else:
        out[: len(scores)] = 0
        _search(edges, scores, out)
    if len(cuts) > FEW_CUTS:
        _search(cuts, scores, out)
    else:
        for cut in cuts:
            for i in range(len(scores)):
                out[i] += scores[i] >= cut
