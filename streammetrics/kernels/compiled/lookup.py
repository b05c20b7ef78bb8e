"""Count rows into cells that were prepared for them, which spares tied and narrow scores a sort.

Both kernels list the rows that they have no cell for in `missed`, and return their number. Counts
of one cell's negatives and positives are neighbours, to share a cache line.
"""

import numba
import numpy as np
from numpy import uint32, uint64

from streammetrics.kernels.compiled.intrinsics import STACK_CELLS, stack_cells
from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.kernels.compiled.sorting import ordinal
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

_PROBES = 6
_SCATTER = 0x9E3779B1
_RESCATTER = 0x85EBCA6B


@inline
def _slot(order: int, factor: int, shift: int) -> int:
    folded = uint32(uint64(order) ^ (uint64(order) >> uint64(32)))
    return uint32(uint32(folded * uint32(factor)) >> (shift & uint32(31)))


@inline
def _shift_for(index: Array) -> int:
    shift = 0
    while (1 << (32 - shift)) > len(index):
        shift += 1
    return uint32(shift)


@inline
def _next_slot(slot: int, order: int, shift: int, index: Array) -> int:
    return uint32((slot + (_slot(order, _RESCATTER, shift) | 1)) & (len(index) - 1))


@inline
def _add(counts: Array, at: int, weights: Floats | None, row: int) -> None:
    if weights is None:
        counts[at] += 1
    else:
        counts[at] += weights[row]


@kernel
def index_scores(keys: Ints, order: Ints, index: Array) -> None:
    """Fill a hash index of up to 2**16 keys, taken in this order. Its length is a power of two.

    A free slot points at any key, so a crowded index costs time and never a wrong count.
    """
    shift, taken = _shift_for(index), np.zeros(len(index), np.bool_)
    for cell in order:
        slot = _slot(keys[cell], _SCATTER, shift)
        for _ in range(_PROBES):
            if not taken[slot]:
                index[slot], taken[slot] = cell, True
                break
            slot = _next_slot(slot, keys[cell], shift, index)


@kernel
def count_known(
    sides: Bools,
    scores: Array,
    weights: Floats | None,
    keys: Ints,
    index: Array,
    counts: Array,
    missed: Array,
) -> int:
    """Add the rows whose scores are among `keys`."""
    shift, misses = _shift_for(index), 0
    cells, orders = numba.carray(stack_cells(), STACK_CELLS), np.empty(STACK_CELLS, np.int64)
    for first in range(0, len(scores), STACK_CELLS):
        some, their_sides = scores[first : first + STACK_CELLS], sides[first : first + STACK_CELLS]
        for i in range(len(some)):
            orders[i] = ordinal(some[i])
            cells[i] = _slot(orders[i], _SCATTER, shift)
        for i in range(len(some)):  # On their own, these loads do not wait for each other.
            cells[i] = index[cells[i]]
        for i in range(len(some)):
            cell, order = uint64(cells[i]), orders[i]
            if keys[cell] != order:
                slot = _slot(order, _SCATTER, shift)
                for _ in range(_PROBES - 1):
                    slot = _next_slot(slot, order, shift, index)
                    cell = uint64(index[slot])
                    if keys[cell] == order:
                        break
                else:
                    missed[misses] = first + i
                    misses += 1
                    continue
            _add(counts, cell + cell + uint64(their_sides[i]), weights, uint64(first + i))
    return misses


@kernel
def count_paged(
    sides: Bools,
    scores: Array,
    weights: Floats | None,
    level: int,
    page_bits: int,
    pages: Ints,
    counts: Array,
    missed: Array,
) -> int:
    """Add rows to a ring of cells, if the page that holds that part of the ring is theirs."""
    ring, misses = uint32(len(counts) // 2 - 1), 0
    places, wanted = numba.carray(stack_cells(), STACK_CELLS), np.empty(STACK_CELLS, np.int64)
    for first in range(0, len(scores), STACK_CELLS):
        some, their_sides = scores[first : first + STACK_CELLS], sides[first : first + STACK_CELLS]
        for i in range(len(some)):
            cell = ordinal(some[i]) >> (level & 63)
            wanted[i] = cell >> (page_bits & 63)
            places[i] = uint32(2) * uint32(uint32(cell) & ring) + uint32(their_sides[i])
        for i in range(len(some)):
            if pages[uint64(wanted[i] & (len(pages) - 1))] == wanted[i]:
                _add(counts, places[i], weights, uint64(first + i))
            else:
                missed[misses] = first + i
                misses += 1
    return misses
