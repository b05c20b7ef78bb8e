"""128 bits that stand for an id. Shards store them, so the function must never change."""

import numpy as np
from numpy import uint64

from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.kernels.plain.fingerprints import START, finished, rotated, rounds
from streammetrics.runtime.aliases import Array, Bools, Ints

_MOST_DIGITS = 21  # With a sign.

_rotated, _rounds, _finished = inline(rotated), inline(rounds), inline(finished)


@inline
def _siphash(text: Array, start: int, stop: int) -> tuple[int, int]:
    """SipHash-2-4 with 128 bits of output."""
    a, b, c, d = START
    for first in range(start, stop + 1, 8):
        word = uint64(0) if first + 8 <= stop else uint64(stop - start) << uint64(56)
        for place in range(min(8, stop - first)):
            word |= uint64(text[uint64(first + place)]) << uint64(8 * place)
        a, b, c, d = _rounds(a, b, c, d ^ word, 2)
        a ^= word
    return _finished(a, b, c, d)


@kernel
def text_fingerprints(text: Array, offsets: Ints) -> Array:
    """Two words for the bytes between each offset and the next."""
    out = np.empty((len(offsets) - 1, 2), np.uint64)
    for row in range(len(out)):
        start, stop = max(offsets[row], 0), min(offsets[row + 1], len(text))
        out[row, 0], out[row, 1] = _siphash(text, start, stop)
    return out


@kernel
def number_fingerprints(magnitudes: Array, negative: Bools) -> Array:
    """Those of the numbers' decimal text."""
    out, text = np.empty((len(magnitudes), 2), np.uint64), np.empty(_MOST_DIGITS, np.uint8)
    for row in range(len(out)):
        rest, start = magnitudes[row], _MOST_DIGITS
        while rest or start == _MOST_DIGITS:
            start -= 1
            text[start] = uint64(ord("0")) + rest % uint64(10)
            rest //= uint64(10)
        if negative[row]:
            start -= 1
            text[start] = ord("-")
        out[row, 0], out[row, 1] = _siphash(text, start, _MOST_DIGITS)
    return out
