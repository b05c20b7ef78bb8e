"""From one column's unweighted rows to its distinct scores, by sorting plain integers.

Scores below zero are set apart from the rest, which frees the sign bit to carry the side.
"""

from functools import partial
from itertools import accumulate

import numpy as np
from numpy import int32, int64, uint64

from streammetrics.kernels.policy import inline, kernel
from streammetrics.runtime.aliases import Array, Bools, Ints
from streammetrics.runtime.threads import on_threads, threads_for

_SCORES_PER_THREAD = 1 << 18
_SAMPLE = 1024


@inline
def ordinal(score: float) -> int:
    """As `binning.ordinals.to_ordinals`."""
    bits = np.float64(score).view(int64)
    sign = bits >> 63
    return ((bits & 0x7FFFFFFFFFFFFFFF) ^ sign) - sign


@kernel
def _pack(sides: Bools, bits: Array, out: Array) -> int:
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
def _partition(packed: Array, pivot: Array) -> int:
    """Move those below `pivot[0]` to the front without a branch, and return their number."""
    front, limit = uint64(0), pivot[0]
    for i in range(len(packed)):
        value = packed[i]
        packed[i], packed[front] = packed[front], value
        front += uint64(value < limit)
    return int64(front)


@kernel
def _count_runs(packed: Array) -> int:
    runs = min(len(packed), 1)
    for i in range(len(packed) - 1):
        runs += (packed[i] ^ packed[i + 1]) > 1
    return runs


@kernel
def _unpack(packed: Array, below: int, keys: Ints, negatives: Array, positives: Array) -> None:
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


def _pieces(packed: Array, longest: int) -> list[Array]:
    """Split in place into rising ranges of scores, of which ties may make some too long."""
    if len(packed) <= longest:
        return [packed]
    sample = np.sort(packed[:: len(packed) // _SAMPLE])
    front = _partition(packed, sample[len(sample) // 2 :][:1] >> 1 << 1)
    if not len(packed) // 8 < front < len(packed) * 7 // 8:
        return [packed]
    return _pieces(packed[:front], longest) + _pieces(packed[front:], longest)


def _sort(packed: Array) -> int:
    packed.sort()  # NumPy's sort is vectorised, and many times faster than Numba's.
    return _count_runs(packed)


def sorted_cells(sides: Bools, scores: Array) -> tuple[Ints, Array, Array]:
    """Return the distinct ordinals of under 2**31 scores, and their negatives and positives."""
    packed = np.empty(len(scores), f"u{scores.itemsize}")
    split = _pack(sides, scores.view(f"i{scores.itemsize}"), packed)
    threads = threads_for(len(scores), _SCORES_PER_THREAD)
    pieces = [
        (piece, below)
        for part, below in [(packed[:split], -1), (packed[split:], 0)]
        for piece in _pieces(part, len(scores) * 9 // 8 // threads)
    ]
    lengths = on_threads([partial(_sort, piece) for piece, _ in pieces], threads)
    cells = [np.empty(sum(lengths), dtype) for dtype in (int64, int32, int32)]
    on_threads(
        [
            partial(_unpack, *piece, *(array[start:] for array in cells))
            for piece, start in zip(pieces, accumulate(lengths, initial=0), strict=False)
        ],
        threads,
    )
    return cells


@kernel
def _deal(groups: Ints, bounds: Ints, values: Array, out: Array) -> None:
    free = bounds[:-1].copy()
    for i in range(len(groups)):
        group = uint64(groups[i])
        out[uint64(free[group])] = values[i]
        free[group] += 1


def dealt(groups: Ints, bounds: Ints, array: Array) -> Array:
    """Return a contiguous array of one value a row, ordered by group. Group g starts at bounds[g].

    Writing each row to its place misses the cache far less than fetching each place's row.
    """
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    out = np.empty_like(bits)
    _deal(groups, bounds, bits, out)
    return out.view(array.dtype).reshape(array.shape)
