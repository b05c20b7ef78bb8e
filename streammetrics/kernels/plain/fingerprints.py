"""SipHash-2-4 with 128 bits of output, of many ids abreast. The kernels share its rounds."""

import numpy as np
from numpy import uint64

from streammetrics.runtime.aliases import Array, Bools, Ints

_State = tuple[Array, Array, Array, Array]

# SipHash's constants, under the key 00 01 ... 0f of its published test vectors.
_LOW_KEY, _HIGH_KEY = 0x0706050403020100, 0x0F0E0D0C0B0A0908
START = (
    uint64(_LOW_KEY ^ 0x736F6D6570736575),
    uint64(_HIGH_KEY ^ 0x646F72616E646F6D ^ 0xEE),
    uint64(_LOW_KEY ^ 0x6C7967656E657261),
    uint64(_HIGH_KEY ^ 0x7465646279746573),
)


def rotated(word: Array, bits: int) -> Array:
    return (word << uint64(bits)) | (word >> uint64(64 - bits))


def rounds(a: Array, b: Array, c: Array, d: Array, count: int) -> _State:
    for _ in range(count):
        a, c = a + b, c + d
        b, d = rotated(b, 13) ^ a, rotated(d, 16) ^ c
        a, c = rotated(a, 32) + d, c + b
        b, d = rotated(b, 17) ^ c, rotated(d, 21) ^ a
        c = rotated(c, 32)
    return a, b, c, d


def finished(a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
    a, b, c, d = rounds(a, b, c ^ uint64(0xEE), d, 4)
    low = a ^ b ^ c ^ d
    a, b, c, d = rounds(a, b ^ uint64(0xDD), c, d, 4)
    return low, a ^ b ^ c ^ d


def _fingerprints(text: Array, starts: Ints, lengths: Ints) -> Array:
    out, text = np.empty((len(starts), 2), uint64), np.append(text, np.uint8(0))
    for count in set((lengths // 8 + 1).tolist()):
        rows, places = np.flatnonzero(lengths // 8 + 1 == count), np.arange(8 * count)
        padded = text.take(starts[rows, None] + places, mode="clip")
        padded *= places < lengths[rows, None]
        padded[:, -1] = lengths[rows] & 0xFF
        a, b, c, d = (np.full(len(rows), each) for each in START)
        for word in padded.view("<u8").T:
            a, b, c, d = rounds(a, b, c, d ^ word, 2)
            a ^= word
        out[rows, 0], out[rows, 1] = finished(a, b, c, d)
    return out


def text_fingerprints(text: Array, offsets: Ints) -> Array:
    return _fingerprints(text, offsets[:-1], np.diff(offsets))


def number_fingerprints(magnitudes: Array, negative: Bools) -> Array:
    texts = np.char.add(np.where(negative, b"-", b""), magnitudes.astype("S20"))
    starts = texts.itemsize * np.arange(len(texts))
    return _fingerprints(texts.view(np.uint8), starts, np.char.str_len(texts))
