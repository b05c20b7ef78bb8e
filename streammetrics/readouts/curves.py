"""Curves and operating points, all from one sweep over the occupied cells."""

import math
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import Confusion, ratio
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Floats


class RocCurve(NamedTuple):
    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    precision: Floats
    recall: Floats
    thresholds: Floats


class DetCurve(NamedTuple):
    fpr: Floats
    fnr: Floats
    thresholds: Floats


class GainCurve(NamedTuple):
    flagged: Floats
    recall: Floats
    thresholds: Floats


def cumulative(histogram: Histogram) -> list[Array]:
    """TP, FP, FN and TN when the top 0, 1, 2, ... cells are flagged."""
    sides = histogram.positives, histogram.negatives
    above = [np.concatenate([[0], np.cumsum(side[::-1])]) for side in sides]
    # Summed from the other end: total - above would leave rounding dust with weights.
    below = [np.concatenate([[0], np.cumsum(side)])[::-1] for side in sides]
    return above + below


def _thresholds(histogram: Histogram) -> Floats:
    return np.asarray(np.append(np.inf, histogram.lower[::-1]) * histogram.sign + 0.0)


def all_points(histogram: Histogram, first: int = 0) -> Confusion:
    """From the point at which nothing is flagged."""
    tp, fp, fn, tn = (column[first:] for column in cumulative(histogram))
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=_thresholds(histogram)[first:])


def sweep(histogram: Histogram) -> Confusion:
    return all_points(histogram, first=1)


def roc_curve(histogram: Histogram) -> RocCurve:
    tp, fp, _, _ = cumulative(histogram)
    return RocCurve(ratio(fp, fp[-1]), ratio(tp, tp[-1]), _thresholds(histogram))


def pr_curve(histogram: Histogram) -> PrCurve:
    tp, fp, _, _ = cumulative(histogram)
    precision = ratio(tp, tp + fp)
    precision[0] = 1.0
    return PrCurve(precision[::-1], ratio(tp, tp[-1])[::-1], _thresholds(histogram)[:0:-1])


def det_curve(histogram: Histogram) -> DetCurve:
    tp, fp, fn, _ = cumulative(histogram)
    # From the last point with no false positive to the first with no false negative.
    first, last = np.searchsorted(fp, 0, "right") - 1, np.searchsorted(tp, tp[-1])
    span = slice(first, last + 1) if tp[-1] and fp[-1] else slice(None)
    columns = ratio(fp, fp[-1]), ratio(fn, fn[0]), _thresholds(histogram)
    return DetCurve(*(column[span][::-1] for column in columns))


def gain_curve(histogram: Histogram) -> GainCurve:
    tp, fp, _, _ = cumulative(histogram)
    return GainCurve(ratio(tp + fp, tp[-1] + fp[-1]), ratio(tp, tp[-1]), _thresholds(histogram))


def partial_auc(histogram: Histogram, max_fpr: float, standardized: bool) -> float:
    """The area up to `max_fpr`, or that scaled so that chance is 0.5 and perfection 1 (McClish)."""
    fpr, tpr, _ = roc_curve(histogram)
    if np.isnan(fpr[-1] + tpr[-1]):
        return math.nan
    stop = np.searchsorted(fpr, max_fpr, "right")
    last_tpr = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    x, y = np.append(fpr[:stop], max_fpr), np.append(tpr[:stop], last_tpr)
    area, chance = np.sum(np.diff(x) * (y[1:] + y[:-1])) / 2, max_fpr**2 / 2
    return float((1 + (area - chance) / (max_fpr - chance)) / 2 if standardized else area)


def break_even(histogram: Histogram) -> float:
    tp, fp, _, _ = cumulative(histogram)
    return float(ratio(np.interp(tp[-1], tp + fp, tp), tp[-1]))


def equal_error_rate(histogram: Histogram) -> float:
    fpr, tpr, _ = roc_curve(histogram)
    return math.nan if np.isnan(fpr[-1] + tpr[-1]) else float(np.interp(1, fpr + tpr, fpr))


def ks(histogram: Histogram) -> float:
    fpr, tpr, _ = roc_curve(histogram)
    return float(np.abs(tpr - fpr).max())
