"""128 bits that stand for an id. Shards store them, so the function must never change."""

import numpy as np
from numpy import uint64

from streammetrics.kernels.policy import inline, kernel
from streammetrics.runtime.aliases import Array, Bools, Ints

_State = tuple[int, int, int, int]

# SipHash's constants, under the key 00 01 ... 0f of its published test vectors.
_LOW_KEY, _HIGH_KEY = 0x0706050403020100, 0x0F0E0D0C0B0A0908
_START = (
    uint64(_LOW_KEY ^ 0x736F6D6570736575),
    uint64(_HIGH_KEY ^ 0x646F72616E646F6D ^ 0xEE),
    uint64(_LOW_KEY ^ 0x6C7967656E657261),
    uint64(_HIGH_KEY ^ 0x7465646279746573),
)
_MOST_DIGITS = 21  # With a sign.


@inline
def _rotated(word: int, bits: int) -> int:
    return (word << uint64(bits)) | (word >> uint64(64 - bits))


@inline
def _rounds(a: int, b: int, c: int, d: int, count: int) -> _State:
    for _ in range(count):
        a, c = a + b, c + d
        b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
        a, c = _rotated(a, 32) + d, c + b
        b, d = _rotated(b, 17) ^ c, _rotated(d, 21) ^ a
        c = _rotated(c, 32)
    return a, b, c, d


@inline
def _siphash(text: Array, start: int, stop: int) -> tuple[int, int]:
    """SipHash-2-4 with 128 bits of output."""
    a, b, c, d = _START
    for first in range(start, stop + 1, 8):
        word = uint64(0) if first + 8 <= stop else uint64(stop - start) << uint64(56)
        for place in range(min(8, stop - first)):
            word |= uint64(text[uint64(first + place)]) << uint64(8 * place)
        a, b, c, d = _rounds(a, b, c, d ^ word, 2)
        a ^= word
    a, b, c, d = _rounds(a, b, c ^ uint64(0xEE), d, 4)
    low = a ^ b ^ c ^ d
    a, b, c, d = _rounds(a, b ^ uint64(0xDD), c, d, 4)
    return low, a ^ b ^ c ^ d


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
