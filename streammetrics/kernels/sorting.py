"""From one column's unweighted rows to its distinct scores: sort each side, then merge the two."""

import numpy as np
from numpy import int32, int64, uint64

from streammetrics.aliases import Array, Bools, Ints
from streammetrics.kernels.policy import inline, kernel


@inline
def ordinal(score: float) -> int:
    """As `binning.ordinals.to_ordinals`."""
    bits = np.float64(score).view(int64)
    sign = bits >> 63
    return ((bits & 0x7FFFFFFFFFFFFFFF) ^ sign) - sign


@kernel
def _split(sides: Bools, bits: Array, out: Array) -> int:
    """Write integers that sort as the floats do: negatives from the front, positives from the
    back. Return the number of negatives."""
    front, back = 0, len(bits) - 1
    magnitude = np.iinfo(bits.dtype).max
    for i in range(len(bits)):
        sign = bits[i] >> 63
        out[uint64(front)] = out[uint64(back)] = ((bits[i] & magnitude) ^ sign) - sign
        front += 1 - sides[i]
        back -= sides[i]
    return front


@inline
def _widened(order: Array, value: int) -> int:
    if order.itemsize == 8:
        return value
    sign = int64(value) >> 63
    return (np.float64(int32(abs(value)).view(np.float32)).view(int64) ^ sign) - sign


@kernel
def _merge(order: Array, split: int, keys: Ints, negatives: Array, positives: Array) -> int:
    """Merge the two sorted runs of `order` without a branch. Return the number of cells."""
    beyond = order.dtype.type(np.iinfo(order.dtype).max)
    i, j, at, last, n, p = 0, split, -1, np.iinfo(int64).max, 0, 0
    for _ in range(len(order)):
        negative = order[uint64(i)] if i < split else beyond
        positive = order[uint64(j)] if j < len(order) else beyond
        side = int64(positive < negative)
        key = _widened(order, min(negative, positive))
        same = int64(key == last)
        i, j, at, last = i + 1 - side, j + side, at + 1 - same, key
        n, p = (n & -same) + 1 - side, (p & -same) + side
        keys[uint64(at)], negatives[uint64(at)], positives[uint64(at)] = key, n, p
    return at + 1


def sorted_cells(sides: Bools, scores: Array) -> tuple[Ints, Array, Array]:
    """Return the distinct ordinals of under 2**31 scores, and their negatives and positives."""
    bits = scores.view(f"i{scores.itemsize}")
    order = np.empty_like(bits)
    split = _split(sides, bits, order)
    order[:split].sort()  # NumPy's sort is vectorised, and many times faster than Numba's.
    order[split:].sort()
    cells = np.empty(len(bits), int64), np.empty(len(bits), int32), np.empty(len(bits), int32)
    length = _merge(order, split, *cells)
    for array in cells:
        array.resize(length, refcheck=False)
    return cells
