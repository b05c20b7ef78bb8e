"""Count rows into cells that are already occupied, which spares tied and narrow scores a sort.

An index maps a hash of the ordinal to a cell that may hold it. The cell's own range decides, so an
empty or crowded slot costs time and never a wrong count.
"""

import numba
from numpy import int32, uint32, uint64

from streammetrics.aliases import Array, Bools, Floats, Ints
from streammetrics.kernels.intrinsics import STACK_CELLS, stack_cells
from streammetrics.kernels.policy import inline, kernel
from streammetrics.kernels.sorting import ordinal

_PROBES = 6
_SCATTER = 0x9E3779B1
_RESCATTER = 0x85EBCA6B


@inline
def _fold(order: int, level: int) -> int:
    kept = uint64(order) >> uint64(level & 63)
    return uint32(kept ^ (kept >> uint64(32)))


@inline
def _hashing(index: Array, level: int) -> tuple[int, int]:
    """A factor and a shift. Neighbouring cells above level 0 get neighbouring slots."""
    shift = 0
    while (1 << (32 - shift)) > len(index):
        shift += 1
    return uint32(1 << shift if level else _SCATTER), uint32(shift)


@inline
def _slot(folded: int, factor: int, shift: int) -> int:
    return uint32(uint32(folded * factor) >> (shift & uint32(31)))


@inline
def _next_slot(slot: int, folded: int, shift: int, index: Array) -> int:
    return uint32((slot + (_slot(folded, uint32(_RESCATTER), shift) | 1)) & (len(index) - 1))


@kernel
def index_cells(keys: Ints, level: int, index: Array) -> None:
    """Fill a zeroed uint16 index, whose length is a power of two, for up to 2**16 cells."""
    factor, shift = _hashing(index, level)
    for cell in range(1, len(keys)):  # Every free slot points at cell 0.
        folded = _fold(keys[cell], level)
        slot = _slot(folded, factor, shift)
        for _ in range(_PROBES):
            if not index[slot] and slot != _slot(_fold(keys[0], level), factor, shift):
                index[slot] = cell
                break
            slot = _next_slot(slot, folded, shift, index)


@kernel
def count_known(
    sides: Bools,
    scores: Array,
    weights: Floats | None,
    keys: Ints,
    lasts: Ints,
    level: int,
    index: Array,
    counts: Array,
    missed: Array,
) -> int:
    """Add each row whose ordinal is within some cell's `keys` to `lasts` to `counts`, which holds
    the negatives and then the positives. List the other rows in `missed`; return their number."""
    factor, shift = _hashing(index, level)
    slots, misses, cells = numba.carray(stack_cells(), STACK_CELLS), 0, uint64(len(keys))
    for first in range(0, len(scores), STACK_CELLS):
        some, their_sides = scores[first : first + STACK_CELLS], sides[first : first + STACK_CELLS]
        for i in range(len(some)):
            slots[i] = _slot(_fold(ordinal(some[i]), level), factor, shift)
        for i in range(len(some)):
            slot, order = slots[i], ordinal(some[i])
            cell = uint64(index[slot])
            if (order < keys[cell]) | (order > lasts[cell]):
                for _ in range(_PROBES - 1):
                    slot = _next_slot(slot, _fold(order, level), shift, index)
                    cell = uint64(index[slot])
                    if keys[cell] <= order <= lasts[cell]:
                        break
                else:
                    missed[misses] = int32(first + i)
                    misses += 1
                    continue
            at = cell + cells * uint64(their_sides[i])
            if weights is None:
                counts[at] += 1
            else:
                counts[at] += weights[first + i]
    return misses
