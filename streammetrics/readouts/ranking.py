"""ROC AUC and average precision with their bounds, for counts shaped (columns, 2, bins)."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammetrics import kernels
from streammetrics.readouts.confusion import ratio

# Covers the rounding in these sums, and in an exact computation that is compared with them.
_SLACK = 1e-12
_SAFE_TOTALS = (1e-100, 1e100)


class Bounded(NamedTuple):
    """Per column: the binned value, the limits of the unbinned one, and the positives."""

    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    positives: NDArray[np.float64]


def _pairs(counts: NDArray[Any]) -> NDArray[np.float64]:
    pairs = kernels.pair_counts(counts, 1.0)
    if counts.dtype.kind == "f":
        total = pairs[3:].max()
        if total and not _SAFE_TOTALS[0] < total < _SAFE_TOTALS[1]:
            # Products of such weights leave the range of float64.
            pairs[:3] = kernels.pair_counts(counts, 2.0 ** min(-math.frexp(total)[1], 1000))[:3]
    return pairs


def _bounded(value: Any, low: Any, high: Any, positives: Any) -> Bounded:
    low = np.where(low == 1, low, np.maximum(low - _SLACK, 0))
    high = np.where(high == 0, high, np.minimum(high + _SLACK, 1))
    return Bounded(value, low, high, positives)


def single_roc_auc(counts: NDArray[Any]) -> float:
    """`roc_auc` of one column, without the cost of array arithmetic."""
    won, tied, lost = _pairs(counts)[:3, 0].tolist()
    pairs = won + tied + lost
    return float((won + tied / 2) / pairs) if pairs else math.nan


def roc_auc(counts: NDArray[Any]) -> Bounded:
    """Pairs that share a bin count half; the bounds count them as all lost or all won."""
    won, tied, lost, positives, _ = _pairs(counts)
    value, low, high = ratio([won + tied / 2, won, won + tied], won + tied + lost)
    return _bounded(value, low, high, positives)


def average_precision(counts: NDArray[Any], bounded: bool = True) -> Bounded:
    """At best a bin's positives tie ahead of its negatives; at worst they follow, one by one."""
    sums = kernels.precision_sums(counts, counts.dtype.kind == "i", bounded)
    value, low, high = ratio(sums[:3], sums[3])
    return _bounded(value, low, high, sums[3])
