"""Sampling uncertainty from counts."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.curves import Floats, Histogram


class Interval(NamedTuple):
    low: float
    high: float


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")


def delong(histogram: Histogram, level: float) -> Interval:
    """DeLong's interval for ROC AUC. All rows of a class in one bin have the same placement."""
    negatives, positives = histogram.negatives * 1.0, histogram.positives * 1.0
    n, p = negatives.sum(), positives.sum()
    if n <= 1 or p <= 1:
        return Interval(math.nan, math.nan)
    outranked_negatives = (np.cumsum(negatives) - negatives / 2) / n
    outranking_positives = 1 - (np.cumsum(positives) - positives / 2) / p
    auc = float(np.sum(positives * outranked_negatives) / p)
    variance = np.sum(positives * (outranked_negatives - auc) ** 2) / (p - 1) / p
    variance += np.sum(negatives * (outranking_positives - auc) ** 2) / (n - 1) / n
    margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(variance)
    return Interval(max(auc - margin, 0.0), min(auc + margin, 1.0))


def percentiles(resampled: Floats, level: float) -> Interval:
    """The central `level` of the resamples in which the statistic is defined."""
    defined = resampled[~np.isnan(resampled)]
    if not len(defined):
        return Interval(math.nan, math.nan)
    return Interval(*np.quantile(defined, [(1 - level) / 2, (1 + level) / 2]).tolist())


def jackknife(estimate: float, leave_one_out: Floats, level: float) -> Interval:
    groups = len(leave_one_out)
    margin = student_t(level, groups - 1) * math.sqrt((groups - 1) * np.var(leave_one_out))
    return Interval(estimate - margin, estimate + margin)


def student_t(level: float, freedom: int) -> float:
    """The two-sided critical value, here so that the core does not need SciPy.

    With t = sqrt(freedom) tan(a), the density of a is proportional to cos(a) ** (freedom - 1).
    """
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 20_001)
    density = np.cos(angles) ** (freedom - 1)
    mass = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) * math.tan(np.interp(level * mass[-1], mass, angles))
