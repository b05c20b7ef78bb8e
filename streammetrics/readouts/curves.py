"""Curves and operating points, all from one sweep over the occupied cells."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.aliases import Array, Floats
from streammetrics.readouts.confusion import RATES, Confusion, point_at, ratio
from streammetrics.readouts.histogram import Histogram

Objective = Callable[[Confusion], ArrayLike]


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


def _cumulative(histogram: Histogram) -> list[Array]:
    """TP, FP, FN and TN when the top 0, 1, 2, ... cells are flagged."""
    sides = histogram.positives, histogram.negatives
    above = [np.concatenate([[0], np.cumsum(side[::-1])]) for side in sides]
    # Summed from the other end: total - above would leave rounding dust with weights.
    below = [np.concatenate([[0], np.cumsum(side)])[::-1] for side in sides]
    return above + below


def _thresholds(histogram: Histogram) -> Floats:
    return np.concatenate([[np.inf], histogram.lower[::-1]])


def sweep(histogram: Histogram) -> Confusion:
    tp, fp, fn, tn = (column[1:] for column in _cumulative(histogram))
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=histogram.lower[::-1])


def roc_curve(histogram: Histogram) -> RocCurve:
    tp, fp, _, _ = _cumulative(histogram)
    return RocCurve(ratio(fp, fp[-1]), ratio(tp, tp[-1]), _thresholds(histogram))


def pr_curve(histogram: Histogram) -> PrCurve:
    tp, fp, _, _ = _cumulative(histogram)
    precision = ratio(tp, tp + fp)
    precision[0] = 1.0
    return PrCurve(precision[::-1], ratio(tp, tp[-1])[::-1], histogram.lower)


def det_curve(histogram: Histogram) -> DetCurve:
    tp, fp, fn, _ = _cumulative(histogram)
    # From the last point with no false positive to the first with no false negative.
    first, last = np.searchsorted(fp, 0, "right") - 1, np.searchsorted(tp, tp[-1])
    span = slice(first, last + 1) if tp[-1] and fp[-1] else slice(None)
    columns = ratio(fp, fp[-1]), ratio(fn, fn[0]), _thresholds(histogram)
    return DetCurve(*(column[span][::-1] for column in columns))


def gain_curve(histogram: Histogram) -> GainCurve:
    tp, fp, _, _ = _cumulative(histogram)
    return GainCurve(ratio(tp + fp, tp[-1] + fp[-1]), ratio(tp, tp[-1]), _thresholds(histogram))


def partial_auc(histogram: Histogram, max_fpr: float) -> float:
    """The area up to `max_fpr`, standardised so that chance is 0.5 and perfection 1 (McClish)."""
    fpr, tpr, _ = roc_curve(histogram)
    if np.isnan(fpr[-1] + tpr[-1]):
        return math.nan
    stop = np.searchsorted(fpr, max_fpr, "right")
    last_tpr = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    x, y = np.append(fpr[:stop], max_fpr), np.append(tpr[:stop], last_tpr)
    area, chance = np.sum(np.diff(x) * (y[1:] + y[:-1])) / 2, max_fpr**2 / 2
    return float(1 + (area - chance) / (max_fpr - chance)) / 2


def break_even(histogram: Histogram) -> float:
    tp, fp, _, _ = _cumulative(histogram)
    return float(ratio(np.interp(tp[-1], tp + fp, tp), tp[-1]))


def equal_error_rate(histogram: Histogram) -> float:
    fpr, tpr, _ = roc_curve(histogram)
    return math.nan if np.isnan(fpr[-1] + tpr[-1]) else float(np.interp(1, fpr + tpr, fpr))


def ks(histogram: Histogram) -> float:
    fpr, tpr, _ = roc_curve(histogram)
    return float(np.abs(tpr - fpr).max())


def best_threshold(
    histogram: Histogram,
    metric: str | Objective,
    min_precision: float | None,
    min_recall: float | None,
    max_fpr: float | None,
) -> Confusion | None:
    points = sweep(histogram)
    if not callable(metric) and metric not in RATES:
        raise ValueError(f"metric must be a function or one of {', '.join(RATES)}; got {metric!r}")
    limits = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
    allowed = np.ones(len(histogram.lower), bool)
    for name, limit in limits.items():
        if limit is not None:
            if not 0 <= limit <= 1:
                raise ValueError(f"{name} must be between 0 and 1; got {limit!r}")
            rate = getattr(points, name[4:])
            allowed &= rate <= limit if name == "max_fpr" else rate >= limit
    values = _apply(metric, points) if callable(metric) else getattr(points, metric)
    candidates = np.flatnonzero(allowed & ~np.isnan(values))
    if not len(candidates):
        return None
    values = values[candidates]
    # Equal fractions can differ in their last bit, and the highest threshold must still win.
    tied = np.isclose(values, values.max(), rtol=1e-15, atol=0)
    return point_at(points, candidates[tied.argmax()])


def _apply(function: Objective, points: Confusion) -> Floats:
    """Call a user's function on all points at once or, if it needs scalars, on each."""
    try:
        values = np.asarray(function(points), np.float64)
        if values.shape == points.tp.shape:
            return values
    except (TypeError, ValueError):
        pass
    return np.array([function(point_at(points, i)) for i in range(len(points.tp))], np.float64)
