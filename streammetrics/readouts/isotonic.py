"""Isotonic regression: the share of positives that fits best and never falls as scores rise."""

from typing import NamedTuple, Self

import numpy as np

from streammetrics.readouts.confusion import Amount, ratio
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Floats, Ints


def pools(hits: Floats, rows: Floats, lists: Ints) -> Ints:
    """Pool adjacent violators within each of some `lists`, and return each pool's first cell."""
    firsts = np.arange(len(rows))
    while len(rows):  # Pooling whole runs at once leaves little for the loop below.
        rates = hits / rows
        opens = np.flatnonzero(
            np.append(True, (rates[:-1] < rates[1:]) | (lists[:-1] != lists[1:]))
        )
        if len(opens) == len(rows):
            return firsts
        if len(opens) > 0.99 * len(rows):
            break
        hits, rows = np.add.reduceat(hits, opens), np.add.reduceat(rows, opens)
        firsts, lists = firsts[opens], lists[opens]
    found: list[tuple[float, float, int, int]] = []
    for hit, size, first, own in zip(
        *(a.tolist() for a in (hits, rows, firsts, lists)), strict=True
    ):
        while found and found[-1][3] == own and found[-1][0] / found[-1][1] >= hit / size:
            earlier_hit, earlier_size, first, _ = found.pop()
            hit, size = hit + earlier_hit, size + earlier_size
        found.append((hit, size, first, own))
    return np.array([pool[2] for pool in found], np.int64)


def recalibrated_brier(histogram: Histogram) -> Amount:
    """The Brier score that is left once the scores are calibrated."""
    hits, rows = histogram.positives * 1.0, histogram.positives * 1.0 + histogram.negatives
    total, filled = rows.sum(axis=-1), np.flatnonzero(rows)
    lists, hits, rows = filled // max(rows.shape[-1], 1), hits.take(filled), rows.take(filled)
    firsts = pools(hits, rows, lists)
    hits, rows = np.add.reduceat(hits, firsts), np.add.reduceat(rows, firsts)
    errors = np.bincount(lists[firsts], hits * (1 - hits / rows), np.size(total))
    return ratio(errors.reshape(np.shape(total)), total)


def discrimination(histogram: Histogram) -> Amount:
    """By how much that beats always predicting the prevalence."""
    negatives, positives = (side.sum(axis=-1, dtype=np.float64) for side in histogram[:2])
    prevalence = ratio(positives, negatives + positives)
    return prevalence * (1 - prevalence) - recalibrated_brier(histogram)


class Isotonic(NamedTuple):
    """A share of positives that never falls, given at the first and last place of each level."""

    places: Array
    rates: Floats

    @classmethod
    def fitted(cls, places: Array, negatives: Floats, positives: Floats) -> Self:
        """To occupied cells."""
        rows = negatives + positives
        firsts = pools(positives, rows, np.zeros(len(rows), np.int64))
        knots = np.stack([firsts, np.append(firsts[1:], len(places)) - 1], axis=1).ravel()
        rates = np.add.reduceat(positives, firsts) / np.add.reduceat(rows, firsts)
        return cls(places[knots], np.repeat(rates, 2))

    def at(self, places: Array) -> Floats:
        last = len(self.places) - 1
        below = np.clip(np.searchsorted(self.places, places, "right") - 1, 0, last)
        above = np.minimum(below + 1, last)
        start, stop = self.places[below], self.places[above]
        # By the share of the way, since the slope between two tiny scores can overflow.
        way = np.nan_to_num(ratio(np.clip(places, start, stop) - start, stop - start))
        return np.asarray(self.rates[below] + way * (self.rates[above] - self.rates[below]))
