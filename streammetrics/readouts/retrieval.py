"""Read-outs of a ranked list. Rows that share a cell count as their mean over all orders."""

import math
from functools import lru_cache

import numpy as np

from streammetrics.readouts.confusion import Amount, ratio
from streammetrics.readouts.curves import flagged
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Floats

_TABULATED = 1 << 22
_TERMS_AT_ONCE = 1 << 18
_HARMONIC_TERMS = 8


@lru_cache(maxsize=4)
def _discounts(places: int) -> tuple[Floats, Floats]:
    """Ranks, and the sum of the discounts up to each. Past `_TABULATED` they are far apart."""
    ranks = np.arange(min(places, _TABULATED) + 1.0)
    if places > _TABULATED:
        ranks = np.append(ranks, np.geomspace(_TABULATED, 2.0**64, 1 << 16)[1:])
    middles = (ranks[:-1] + ranks[1:] + 1) / 2
    return ranks, np.append(0, np.cumsum(np.diff(ranks) / np.log2(middles + 1)))


def ndcg(histogram: Histogram, top: float = math.inf) -> Amount:
    tp, fp = flagged(histogram)
    ends, positives = np.minimum(tp + fp, top), histogram.positives[..., ::-1]
    table = _discounts(min(1 << int(ends.max(initial=1)).bit_length(), 2 * _TABULATED))
    shares = np.nan_to_num(ratio(positives, positives + histogram.negatives[..., ::-1]))
    gain = np.sum(shares * np.diff(np.interp(ends, *table)), axis=-1)
    return ratio(gain, np.interp(np.minimum(tp[..., -1], top), *table))


def mrr(histogram: Histogram, top: float = math.inf) -> Amount:
    return _of_first_positive(histogram, top, power=-1)


def hit_rate(histogram: Histogram, top: float = 1) -> Amount:
    return _of_first_positive(histogram, top, power=0)


def _of_first_positive(histogram: Histogram, top: float, power: int) -> Amount:
    """The expected rank of the first positive to this `power`, or 0 if it is past the `top`."""
    tp, fp = flagged(histogram)
    if tp.shape[-1] < 2:
        return np.full(tp.shape[:-1], np.nan)
    # Varied counts are fractions, of which half a row is taken for one.
    stop = np.maximum(np.argmax(tp >= np.minimum(0.5, tp[..., -1:]), axis=-1, keepdims=True), 1)
    places = (fp, stop - 1), (fp, stop), (tp, stop)
    before, after, hits = (np.take_along_axis(*place, -1).ravel() * 1.0 for place in places)
    misses, hits = after - before, np.maximum(hits, 1)
    found, unfound, tried = np.zeros(len(hits)), np.ones(len(hits)), 0
    while len(at := np.flatnonzero((unfound > 1e-17) & (before + tried < top))):
        steps = tried + np.arange(min(max(_TERMS_AT_ONCE // len(at), 1), int(misses[at].max()) + 2))
        left, ranks = np.maximum(misses[at, None] - steps, 0), before[at, None] + steps + 1
        still = unfound[at, None] * np.cumprod(left / (left + hits[at, None]), axis=1)
        chances = -np.diff(still, prepend=unfound[at, None])
        found[at] += np.sum(chances * ranks**power * (ranks <= top), axis=1)
        unfound[at], tried = still[:, -1], tried + len(steps)
    return np.where(tp[..., -1] > 0, found.reshape(tp.shape[:-1]), np.nan)


def aurc(histogram: Histogram, unit: float) -> Amount:
    """The mean share of negatives among the k highest rows, over all k. A row weighs `unit`."""
    right, wrong = (side / unit for side in flagged(histogram))
    seen = right + wrong
    rates = np.nan_to_num(ratio(np.diff(wrong), np.diff(seen)))
    earlier = (wrong[..., :-1] - seen[..., :-1] * rates) * np.diff(_harmonic(seen))
    return ratio(wrong[..., -1] + earlier.sum(axis=-1), seen[..., -1])


def _harmonic(rows: Array) -> Floats:
    """1 + 1/2 + ... + 1/rows, less a constant: some terms, and digamma's series for the rest."""
    far = rows + _HARMONIC_TERMS + 1.0
    u = 1 / far**2
    series = np.log(far) - 0.5 / far - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    return np.asarray(series - sum(1 / (rows + n + 1.0) for n in range(_HARMONIC_TERMS)))
