"""ROC AUC and average precision with their bounds, for counts shaped (columns, 2, bins)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammetrics import kernels
from streammetrics.readouts.confusion import ratio

# Covers the rounding in these sums, and in an exact computation that is compared with them.
_SLACK = 1e-12
_SAFE_TOTALS = (1e-100, 1e100)


def _sums(counts: NDArray[Any], with_precision: bool) -> NDArray[np.float64]:
    whole_rows = counts.dtype.kind == "i"
    sums = kernels.ranking_sums(counts, 1.0, whole_rows, with_precision)
    total = 1 if whole_rows else sums[:, 3:5].max()
    if total and not _SAFE_TOTALS[0] < total < _SAFE_TOTALS[1]:
        # Products of such weights leave the range of float64.
        scale = 2.0 ** min(-math.frexp(total)[1], 1000)
        sums[:, :3] = kernels.ranking_sums(counts, scale, False, False)[:, :3]
    return sums


def _bounded(name: str, value: Any, low: Any, high: Any) -> dict[str, Any]:
    low = np.where(low == 1, low, np.maximum(low - _SLACK, 0))
    high = np.where(high == 0, high, np.minimum(high + _SLACK, 1))
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def single_roc_auc(counts: NDArray[Any]) -> float:
    """The ROC AUC of one column, without the cost of array arithmetic."""
    won, tied, lost = _sums(counts, False)[0, :3].tolist()
    pairs = won + tied + lost
    return float((won + tied / 2) / pairs) if pairs else math.nan


def bounded_metrics(counts: NDArray[Any]) -> tuple[dict[str, Any], NDArray[np.float64]]:
    """Per column: both metrics with their bounds, under the keys of `compute()`; the positives.

    For AUC, pairs that share a bin count half, and the bounds count them as all lost or all won.
    For precision, a bin's positives at best tie ahead of its negatives, and at worst follow them
    one by one.
    """
    sums = _sums(counts, True).T
    won, tied, lost, positives = sums[:4]
    auc = _bounded("roc_auc", *ratio([won + tied / 2, won, won + tied], won + tied + lost))
    return auc | _bounded("average_precision", *ratio(sums[5:8], sums[8])), positives
