"""Scores and their sides as plain integers, and back."""

import numpy as np

from streammetrics.runtime.aliases import Array, Bools, Ints


def pack(sides: Bools, bits: Array, out: Array) -> int:
    out[:] = (bits << 1 | sides).view(out.dtype)
    below = (bits < 0) & (out > 1)
    if split := int(np.count_nonzero(below)):
        out[:] = np.concatenate([out[below] ^ ~out.dtype.type(1), out[~below]])
    return split


def partition(packed: Array, pivot: Array) -> int:
    front = int(np.count_nonzero(packed < pivot[0]))
    packed.partition(min(front, len(packed) - 1))
    return front


def count_runs(packed: Array) -> int:
    return min(len(packed), 1) + int(np.count_nonzero(packed[1:] ^ packed[:-1] > 1))


def unpack(packed: Array, below: int, keys: Ints, negatives: Array, positives: Array) -> None:
    if not len(packed):
        return
    lasts = np.flatnonzero(np.append(packed[1:] ^ packed[:-1] > 1, True))
    own = slice(len(lasts))
    positives[own] = np.diff((packed & 1).cumsum(dtype=np.int32).take(lasts), prepend=np.int32(0))
    negatives[own] = np.diff(lasts, prepend=-1) - positives[own]
    sizes = (~packed if below else packed).take(lasts) >> 1
    keys[own].view(np.float64)[:] = sizes.view(f"f{packed.itemsize}")
    if below:
        keys[own] *= -1


def deal(groups: Ints, bounds: Ints, values: Array, out: Array) -> None:
    narrow = groups.astype(np.min_scalar_type(len(bounds)))  # Those get a radix sort.
    values.take(np.argsort(narrow, kind="stable"), out=out)
