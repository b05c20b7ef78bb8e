"""Sampling uncertainty from counts."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics.aliases import Floats
from streammetrics.readouts.histogram import Histogram
from streammetrics.stores.cells import wide
from streammetrics.stores.store import Store


class Interval(NamedTuple):
    low: float
    high: float


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")


def delong(histogram: Histogram, level: float) -> Interval:
    """DeLong's interval for ROC AUC. All rows of a class in one cell have the same placement."""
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


def resampled(store: Store, generator: "np.random.Generator") -> Iterator[Store]:
    """Yield, without end, as many rows as the store holds, drawn with replacement."""
    cells = store.cells
    counts = wide(np.concatenate(cells.counts))
    occupied = np.flatnonzero(counts)
    rows, shares = round(counts.sum().item()), counts[occupied] / (counts.sum() or 1)
    # Where nearly each row has a cell of its own, drawing rows is several times faster.
    few = not store.level and not cells.weighted and rows < 4 * len(occupied)
    cell_of_row = np.repeat(occupied, counts[occupied]) if few else None
    while rows:
        if cell_of_row is None:
            drawn = np.zeros(len(counts), np.int64)
            drawn[occupied] = generator.multinomial(rows, shares)
        else:
            drawn = np.bincount(cell_of_row[generator.integers(rows, size=rows)], None, len(counts))
        sides = drawn[: len(cells)], drawn[len(cells) :]
        yield Store(store.layout, store.level, cells.holding(sides))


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
