"""From one column's unweighted rows to its distinct scores, by sorting plain integers.

Scores below zero are set apart from the rest, which frees the sign bit to carry the side.
"""

from functools import partial
from itertools import accumulate

import numpy as np

from streammetrics import kernels
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.threads import on_threads, threads_for
from streammetrics.stores.cells import Cells, one_column

_SCORES_PER_THREAD = 1 << 18
_SAMPLE = 1024


def _pieces(packed: Array, longest: int) -> list[Array]:
    """Split in place into rising ranges of scores, of which ties may make some too long."""
    if len(packed) <= longest:
        return [packed]
    sample = np.sort(packed[:: len(packed) // _SAMPLE])
    front = kernels.partition(packed, sample[len(sample) // 2 :][:1] >> 1 << 1)
    if not len(packed) // 8 < front < len(packed) * 7 // 8:
        return [packed]
    return _pieces(packed[:front], longest) + _pieces(packed[front:], longest)


def _sort(packed: Array) -> int:
    packed.sort()  # NumPy's sort is vectorised, and many times faster than Numba's.
    return kernels.count_runs(packed)


def sorted_cells(sides: Bools, scores: Array) -> Cells:
    """Of under 2**31 contiguous scores."""
    packed = np.empty(len(scores), f"u{scores.itemsize}")
    split = kernels.pack(sides, scores.view(f"i{scores.itemsize}"), packed)
    threads = threads_for(len(scores), _SCORES_PER_THREAD)
    pieces = [
        (piece, below)
        for part, below in [(packed[:split], -1), (packed[split:], 0)]
        for piece in _pieces(part, len(scores) * 9 // 8 // threads)
    ]
    lengths = on_threads([partial(_sort, piece) for piece, _ in pieces], threads)
    cells: list[Array] = [np.empty(sum(lengths), dtype) for dtype in (np.int64, np.int32, np.int32)]
    on_threads(
        [
            partial(kernels.unpack, *piece, *(array[start:] for array in cells))
            for piece, start in zip(pieces, accumulate(lengths, initial=0), strict=False)
        ],
        threads,
    )
    return one_column(*cells)
