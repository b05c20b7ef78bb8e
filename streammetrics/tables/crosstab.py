"""The counts behind `--slices`: one column's values by buckets or periods, by scores and sides.

Neither the values nor the scores are known beforehand. So each is an axis of integer keys, which
drops digits until few enough remain. As with a tally's levels, that depends on the rows alone.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammetrics.binning.ordinals import to_ordinals
from streammetrics.runtime.aliases import Array, Floats, Ints

FIRST_TEXT = 2**62  # Keys from here on stand for text, and never lose digits.
LARGEST_NUMBER = 1e15  # Larger ones have more digits than a key holds, and so count as text.

_LEAD = 10**14
_DECADE = 9 * _LEAD
_DECADES_BELOW_1 = 290
_POWERS = np.array([float(f"1e{14 - e}") for e in range(-_DECADES_BELOW_1, 16)])
_FLOAT32_DIGIT = 10**8
_HALF, _ONE = to_ordinals([0.5, 1.0]) >> 1
_OCTAVES_TO_1 = 53 << 51


class Scale(NamedTuple):
    """At level n, keys are multiples of step n. Each step divides the next."""

    steps: Sequence[int]
    most: int

    def floored(self, keys: Ints, level: int) -> Ints:
        if not level:
            return keys
        floors = keys // self.steps[level]
        floors *= self.steps[level]
        return (
            floors
            if keys.max(initial=0) < FIRST_TEXT
            else np.where(keys < FIRST_TEXT, floors, keys)
        )


_DIGITS = [lead * 10**power for power in range(15) for lead in (1, 5)][:-1]
# Those of the values, the buckets or periods, and the scores.
SCALES = (
    Scale([*_DIGITS, *(_DECADE << n for n in range(4))], 256),
    Scale([1], 2**15),
    Scale([1 << n for n in range(60)], 512),
)


def number_keys(numbers: Array) -> Ints:
    """Keys that rise as the numbers do, and hold their decimal exponent and 15 digits."""
    sizes = np.abs(numbers, dtype=np.float64)
    tiny = 10.0 ** (1 - _DECADES_BELOW_1)
    decades = (np.log10(np.maximum(sizes, tiny)) + _DECADES_BELOW_1).astype(np.int64)
    digits = sizes * _POWERS[decades]
    # That sum can round up to the next decade.
    early = np.flatnonzero((digits < _LEAD) & (sizes > tiny))
    decades[early] -= 1
    digits[early] = sizes[early] * _POWERS[decades[early]]
    if numbers.dtype == np.float32:  # Or its 0.7 would lie below 0.7.
        digits = np.rint(digits / _FLOAT32_DIGIT) * _FLOAT32_DIGIT
    keys = decades * _DECADE + np.rint(digits).astype(np.int64) - _LEAD
    return np.asarray(keys * (np.sign(numbers) * (sizes > tiny)).astype(np.int64))


def number_of(key: int) -> float:
    decade, digits = divmod(abs(key), _DECADE)
    size = float(f"{digits + _LEAD}e{decade - _DECADES_BELOW_1 - 14}")
    return math.copysign(size, key) if key else 0.0


def text_key(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=7).digest()
    return FIRST_TEXT + int.from_bytes(digest)


def score_keys(scores: Array) -> Ints:
    """Keys that rise as the scores do, and are as fine just below 1 as they are just above 0."""
    scores = scores.astype(np.float64)
    own, from_1 = (to_ordinals(each) >> 1 for each in (scores, np.clip(1 - scores, 2.0**-54, 1)))
    beyond = own - _ONE + _HALF + _OCTAVES_TO_1
    keys = np.where(scores <= 0.5, own, np.where(scores < 1, 2 * _HALF - from_1, beyond))
    return np.asarray(keys >> 1)  # So that none reaches those of text.


class Axis(NamedTuple):
    keys: Ints
    level: int = 0


class Crosstab(NamedTuple):
    """Its entries are the combinations that have rows. In a sum they and the keys are in order."""

    axes: tuple[Axis, ...]  # As `SCALES`.
    places: tuple[Array, ...]  # Each entry's place on each axis, and then 1 for a positive.
    sums: Floats  # Its rows and, if they are weighted, their weights and squared weights.
    scores: Floats  # The score that all its rows have, or NaN.


def summed(*tables: Crosstab) -> Crosstab:
    """The tables' keys may be in any order, and their entries may repeat."""
    axes = [_fitted(scale, [table.axes[n] for table in tables]) for n, scale in enumerate(SCALES)]
    shape = (*(len(axis.keys) for axis in axes), 2)
    flat = np.concatenate([table.places[-1] for table in tables], dtype=np.intp)
    spans = np.split(flat, np.cumsum([len(table.scores) for table in tables[:-1]], dtype=int))
    for table, span in zip(tables, spans, strict=True):
        for n, (scale, axis) in enumerate(zip(SCALES, axes, strict=True)):
            if shape[n] > 1:
                moves = axis.keys.searchsorted(scale.floored(table.axes[n].keys, axis.level))
                span += (moves * math.prod(shape[n + 1 :])).take(table.places[n])
    occupied, entry = _distinct(flat, math.prod(shape))
    sums = np.hstack([table.sums for table in tables])
    given, scores = np.concatenate([table.scores for table in tables]), np.empty(len(occupied))
    scores[entry] = given
    scores[entry[given != scores[entry]]] = np.nan
    kinds = np.int32, np.int16, np.int16, np.int8
    return Crosstab(
        tuple(axes),
        tuple(map(np.ndarray.astype, np.unravel_index(occupied, shape), kinds)),
        np.array([np.bincount(entry, amounts) for amounts in sums]),
        scores,
    )


def _fitted(scale: Scale, axes: list[Axis]) -> Axis:
    """Their union, at the finest level that holds no more numbers than the scale allows."""
    keys = np.sort(np.concatenate([axis.keys for axis in axes]))
    for level in range(max(axis.level for axis in axes), len(scale.steps)):
        keys = scale.floored(keys, level)
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        if keys.searchsorted(FIRST_TEXT) <= scale.most:
            break
    return Axis(keys, level)


def _distinct(numbers: Ints, size: int) -> tuple[Ints, Ints]:
    if size > 16 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    present, places = np.zeros(size, bool), np.empty(size, np.intp)
    present[numbers] = True
    distinct = np.flatnonzero(present)
    places[distinct] = np.arange(len(distinct))
    return distinct, places.take(numbers)
