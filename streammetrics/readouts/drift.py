"""Distances between two score distributions, and the calibration that `estimate` carries over."""

import math
from typing import NamedTuple

import numpy as np

from streammetrics.aliases import Array, Floats
from streammetrics.readouts.confusion import Amount, ratio

# Keeps PSI finite when a decile is empty.
_LEAST_SHARE = 1e-4


class Drift(NamedTuple):
    """Each is 0 for equal distributions. With several columns, each is an array."""

    psi: Amount
    ks: Amount
    jensen_shannon: Amount


def distances(reference: Floats, current: Floats) -> Drift:
    """Compare two arrays of counts on the same cells."""
    if not (reference.any() and current.any()):
        return Drift(math.nan, math.nan, math.nan)
    before, after = (np.cumsum(counts, dtype=np.float64) for counts in (reference, current))
    before, after = before / before[-1], after / after[-1]
    ends = np.searchsorted(before, np.arange(1, 10) / 10 - 1e-12)
    # A cell that holds several deciles is a group of its own, so moves to either side show.
    shared = ends[1:][(ends[1:] == ends[:-1]) & (ends[1:] > 0)]
    ends = np.unique(np.concatenate([ends, shared - 1]))
    p, q = (np.diff(cdf[ends], prepend=0, append=1) for cdf in (before, after))
    floored_p, floored_q = np.maximum(p, _LEAST_SHARE), np.maximum(q, _LEAST_SHARE)
    psi = np.sum((floored_q - floored_p) * np.log(floored_q / floored_p))
    divergence = sum(np.sum(s[s > 0] * np.log2(2 * s[s > 0] / (p + q)[s > 0])) for s in (p, q)) / 2
    return Drift(float(psi), float(np.abs(before - after).max()), math.sqrt(max(divergence, 0)))


def largest_ks(reference: Floats, current: Floats) -> float:
    """The KS distance if, within any cell, all of one side's scores lay below the other's."""
    if not (reference.any() and current.any()):
        return math.nan
    before, after = (
        np.cumsum(np.append(0, counts)) / counts.sum() for counts in (reference, current)
    )
    return float(max(np.max(before[1:] - after[:-1]), np.max(after[1:] - before[:-1])))


def isotonic_rates(negatives: Floats, positives: Floats, places: Array) -> Floats:
    """The share of positives in every cell, made non-decreasing by pooling adjacent violators.

    Empty cells are interpolated along `places`.
    """
    bins = np.flatnonzero(negatives + positives)
    pools: list[tuple[float, float, int]] = []
    totals = (negatives + positives)[bins]
    for hits, rows in zip(positives[bins].tolist(), totals.tolist(), strict=True):
        width = 1
        while pools and pools[-1][0] / pools[-1][1] >= hits / rows:
            earlier_hits, earlier_rows, earlier_width = pools.pop()
            hits, rows, width = hits + earlier_hits, rows + earlier_rows, width + earlier_width
        pools.append((hits, rows, width))
    rates = np.repeat([hits / rows for hits, rows, _ in pools], [pool[2] for pool in pools])
    # By the share of the way, since the slope between two tiny scores can overflow.
    below = np.clip(np.searchsorted(bins, np.arange(len(places)), "right") - 1, 0, len(bins) - 1)
    above = np.minimum(below + 1, len(bins) - 1)
    start, stop = places[bins[below]], places[bins[above]]
    way = np.nan_to_num(ratio(np.clip(places, start, stop) - start, stop - start))
    return np.asarray(rates[below] + way * (rates[above] - rates[below]))
