"""Scores and their sides as plain integers, which `stores/sorting.py` sorts, and back."""

import numpy as np
from numpy import int32, int64, uint64

from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.runtime.aliases import Array, Bools, Ints


@inline
def ordinal(score: float) -> int:
    """As `binning.ordinals.to_ordinals`."""
    bits = np.float64(score).view(int64)
    sign = bits >> 63
    return ((bits & 0x7FFFFFFFFFFFFFFF) ^ sign) - sign


@kernel
def pack(sides: Bools, bits: Array, out: Array) -> int:
    """Fill `out` with the scores below zero, and then the others. Return the number of the first.

    Each is its magnitude, inverted below zero, followed by a bit for its side.
    """
    signed = False
    for i in range(len(bits)):  # This loop vectorises, and is all that probabilities need.
        out[i] = bits[i] << 1 | sides[i]
        signed |= bits[i] < 0
    if not signed:
        return 0
    front, back, magnitude = 0, len(bits) - 1, np.iinfo(bits.dtype).max
    for i in range(len(bits)):
        size = bits[i] & magnitude
        below = int64((bits[i] < 0) & (size != 0))
        out[uint64(front)] = out[uint64(back)] = (size ^ -below) << 1 | sides[i]
        front, back = front + below, back + below - 1
    return front


@kernel
def partition(packed: Array, pivot: Array) -> int:
    """Move those below `pivot[0]` to the front without a branch, and return their number."""
    front, limit = uint64(0), pivot[0]
    for i in range(len(packed)):
        value = packed[i]
        packed[i], packed[front] = packed[front], value
        front += uint64(value < limit)
    return int64(front)


@kernel
def count_runs(packed: Array) -> int:
    runs = min(len(packed), 1)
    for i in range(len(packed) - 1):
        runs += (packed[i] ^ packed[i + 1]) > 1
    return runs


@kernel
def unpack(packed: Array, below: int, keys: Ints, negatives: Array, positives: Array) -> None:
    """Count the runs of sorted, packed scores without a branch. `below` is -1 below zero."""
    magnitude = 0x7FFFFFFF if packed.itemsize == 4 else 0x7FFFFFFFFFFFFFFF
    at, last, n, p = -1, -1, 0, 0
    for i in range(len(packed)):
        side, run = int64(packed[i]) & 1, (int64(packed[i]) >> 1) & magnitude
        size = (run ^ below) & magnitude
        if packed.itemsize == 4:
            size = np.float64(int32(size).view(np.float32)).view(int64)
        key, same = (size ^ below) - below, int64(run == last)
        at, last, n, p = at + 1 - same, run, (n & -same) + 1 - side, (p & -same) + side
        keys[uint64(at)], negatives[uint64(at)], positives[uint64(at)] = key, n, p


@kernel
def deal(groups: Ints, bounds: Ints, values: Array, out: Array) -> None:
    """Order values by group, of which g starts at `bounds[g]`.

    Writing each row to its place misses the cache far less than fetching each place's row.
    """
    free = bounds[:-1].copy()
    for i in range(len(groups)):
        group = uint64(groups[i])
        out[uint64(free[group])] = values[i]
        free[group] += 1
