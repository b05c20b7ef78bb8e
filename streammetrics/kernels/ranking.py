"""One pass over counts shaped (columns, 2, bins), for the two summary metrics and their bounds."""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streammetrics.kernels.policy import Array, inline, kernel

_RUN = 32
_EXACT_TERMS = 4


@inline
def _any_in_run(values: Array, start: int) -> bool:
    if start + _RUN > len(values):
        return True
    found = False
    for i in range(_RUN):
        found |= values[uint64(start + i)] != 0
    return found


@kernel
def pair_counts(counts: Array, scale: float) -> Array:
    """Per column: positive-negative pairs won, tied and lost, then the positives and negatives."""
    out = np.empty((5, len(counts)))
    for column in range(len(counts)):
        negatives, positives = counts[column, 0], counts[column, 1]
        won = tied = lost = lower_positives = lower_negatives = 0.0
        for start in range(0, len(positives), _RUN):
            if _any_in_run(positives, start) or _any_in_run(negatives, start):
                for i in range(min(_RUN, len(positives) - start)):
                    p = positives[uint64(start + i)] * scale
                    n = negatives[uint64(start + i)] * scale
                    won += p * lower_negatives
                    tied += p * n
                    lost += n * lower_positives
                    lower_positives += p
                    lower_negatives += n
        out[0, column], out[1, column], out[2, column] = won, tied, lost
        out[3, column], out[4, column] = lower_positives, lower_negatives
    return out


@inline
def _least_precision_sum(p: float, tp: float, fp: float, whole_rows: bool) -> Any:
    """Sum of precisions of `p` positives that come one by one after `tp` and `fp` rows."""
    if fp == 0:
        return p
    if whole_rows and p <= _EXACT_TERMS:
        total = 0.0
        for i in range(1, int(p) + 1):
            total += (tp + i) / (tp + fp + i)
        return total
    # An integral bounds the sum from below; for whole rows, so does the tighter midpoint rule.
    return max(p - fp * math.log1p(p / (tp + fp + 0.5 * whole_rows)), 0.0)


@kernel
def precision_sums(counts: Array, whole_rows: bool, bounded: bool) -> Array:
    """Per column: the positives' summed precision as binned, at least and at most; their number."""
    out = np.empty((4, len(counts)))
    for column in range(len(counts)):
        negatives, positives = counts[column, 0], counts[column, 1]
        binned = least = most = tp = fp = 0.0
        for start in range((len(positives) - 1) // _RUN * _RUN, -1, -_RUN):
            if _any_in_run(positives, start) or _any_in_run(negatives, start):
                for i in range(min(_RUN, len(positives) - start) - 1, -1, -1):
                    p = float(positives[uint64(start + i)])
                    n = float(negatives[uint64(start + i)])
                    if p:
                        binned += p * ((tp + p) / (tp + p + fp + n))
                        if bounded:
                            most += p * ((tp + p) / (tp + p + fp))
                            least += _least_precision_sum(p, tp, fp + n, whole_rows)
                    tp += p
                    fp += n
        out[0, column], out[1, column], out[2, column], out[3, column] = binned, least, most, tp
    return out
