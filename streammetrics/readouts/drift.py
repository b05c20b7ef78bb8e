"""Distances between two score distributions."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streammetrics.readouts.confusion import Amount
from streammetrics.runtime.aliases import Floats, Ints

# Keeps PSI finite when a decile is empty.
_LEAST_SHARE = 1e-4
# Drift deserves attention if either distance is large, and it is significant.
LARGE_PSI = 0.2
SIGNIFICANT = 1e-4
_TAIL = 0.001
_TERMS = np.arange(1, 21)


class _Distances(NamedTuple):
    psi: Amount
    ks: Amount
    jensen_shannon: Amount


class Drift(_Distances):
    """Three distances, each 0 for equal distributions. With several columns, each is an array.

    The attribute `p_value`, which is not one of the three, is the chance of so large a `ks`
    between two samples of these sizes from one distribution.
    """

    p_value: Amount = math.nan

    def having(self, p_value: Amount) -> Self:
        found = type(self)(*self)
        found.p_value = p_value
        return found


def ks_p_value(ks: float, rows: float, other_rows: float) -> float:
    """Kolmogorov's limit for two samples. Few rows, ties and bins make it err on the large side."""
    if not (rows > 0 and other_rows > 0 and ks >= 0):
        return math.nan
    squared = ks**2 / (1 / rows + 1 / other_rows)
    if squared < 0.04:  # The series is slow here, and its sum is 1 to twelve digits.
        return 1.0
    with np.errstate(under="ignore"):
        return min(abs(2 * np.sum((-1.0) ** _TERMS * np.exp(-2 * _TERMS**2 * squared)).item()), 1.0)


def least(p_values: Amount) -> float:
    """One p-value for whether any of several has moved, by Bonferroni's rule."""
    known = np.extract(~np.isnan(p_values), p_values)
    return min(float(known.min()) * len(known), 1.0) if len(known) else math.nan


def is_large(psi: float, jensen_shannon: float) -> bool:
    return bool(psi > LARGE_PSI or jensen_shannon > LARGE_PSI)


def distances(reference: Floats, current: Floats, rows: Sequence[float] | None = None) -> Drift:
    """Compare two arrays of counts on the same cells. If they are weights, give their `rows`."""
    if not (reference.any() and current.any()):
        return Drift(math.nan, math.nan, math.nan)
    before, after = (np.cumsum(counts, dtype=np.float64) for counts in (reference, current))
    before, after = before / before[-1], after / after[-1]
    ends = np.searchsorted(before, np.arange(1, 10) / 10 - 1e-12)
    # A cell that holds several deciles is a group of its own, so moves to either side show.
    shared = ends[1:][(ends[1:] == ends[:-1]) & (ends[1:] > 0)]
    ends = np.unique(np.concatenate([ends, shared - 1]))
    p, q = np.maximum(_shares(before, after, ends), _LEAST_SHARE)
    psi = np.sum((q - p) * np.log(q / p))
    tails = np.searchsorted(before, [_TAIL - 1e-12, 1 - _TAIL - 1e-12]) - [1, 0]
    p, q = _shares(before, after, np.union1d(ends, tails[tails >= 0]))
    divergence = sum(np.sum(s[s > 0] * np.log2(2 * s[s > 0] / (p + q)[s > 0])) for s in (p, q)) / 2
    ks = float(np.abs(before - after).max())
    p_value = ks_p_value(ks, *(rows or (reference.sum(), current.sum())))
    return Drift(float(psi), ks, math.sqrt(max(divergence, 0))).having(p_value)


def _shares(before: Floats, after: Floats, ends: Ints) -> Floats:
    """Of each side, in the groups of cells that have these last ones."""
    below = np.zeros((2, len(ends) + 2))
    below[0, 1:-1], below[1, 1:-1], below[:, -1] = before[ends], after[ends], 1
    return below[:, 1:] - below[:, :-1]


def largest_ks(reference: Floats, current: Floats) -> float:
    """The KS distance if, within any cell, all of one side's scores lay below the other's."""
    if not (reference.any() and current.any()):
        return math.nan
    before, after = (
        np.cumsum(np.append(0, counts)) / counts.sum() for counts in (reference, current)
    )
    return float(max(np.max(before[1:] - after[:-1]), np.max(after[1:] - before[:-1])))
