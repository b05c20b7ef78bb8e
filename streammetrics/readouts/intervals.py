"""Sampling uncertainty from counts."""

import math
from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.cells import Cells, wide
from streammetrics.stores.store import Store

# Set by simulation: it keeps 93% where the positives spread twice as widely as the negatives.
_SPARE_FREEDOM = 3
_AS_GOOD_AS_NORMAL = 2000
_QUICK_STEPS = 16
_SERIES_FREEDOM = 100


class Interval(NamedTuple):
    low: float
    high: float


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")


class AucSample(NamedTuple):
    """An AUC with DeLong's variance, and the sizes of the two classes."""

    auc: float
    variance: float
    negatives: float
    positives: float


def auc_sample(store: Store, auc: float, n: float, p: float, sign: int) -> AucSample:
    if n < 1 or p < 1:
        return AucSample(math.nan, math.nan, n, p)
    if n == 1 or p == 1:
        return AucSample(auc, math.nan, n, p)
    rising = auc if sign > 0 else 1 - auc  # Reversing the order changes no variance.
    loops = kernels.suited_to_reading(store.size, 1)
    of_positives, of_negatives = loops.placement_sums(*store.ranked()[:2], rising, n, p)
    return AucSample(auc, of_positives / (p - 1) / p + of_negatives / (n - 1) / n, n, p)


def delong(sample: AucSample, level: float) -> Interval:
    auc, variance = sample[:2]
    margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(variance)
    return Interval(max(auc - margin, 0.0), min(auc + margin, 1.0))


def score(sample: AucSample, level: float) -> Interval:
    """Newcombe's score interval: the AUCs from which the one observed is no surprise.

    Its variance follows from the AUC and the class sizes alone, so few rows cannot make it too
    small. Where DeLong's variance shows more spread than that, it is scaled up to match. A few
    rows can hide such spread, so the quantile is Student's, by the size of the smaller class.
    """
    auc, seen, n, p = sample
    if math.isnan(auc):
        return Interval(math.nan, math.nan)

    def variance(a: float) -> float:
        return a * (1 - a) * (1 + ((n + p) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))) / (n * p)

    scale = seen / variance(auc) if seen > variance(auc) > 0 else 1
    limit = student_t(level, min(int(min(n, p)) + _SPARE_FREEDOM, _AS_GOOD_AS_NORMAL)) ** 2 * scale

    def end(outside: float) -> float:
        """Fixed-point steps settle within a few where rows are many; bisection always does."""
        inside = guess = auc
        for _ in range(_QUICK_STEPS if 0 < auc < 1 else 0):
            last, guess = (
                guess,
                auc + math.copysign(math.sqrt(limit * variance(guess)), outside - auc),
            )
            if not 0 < guess < 1:
                break
            if abs(guess - last) < 1e-15:
                return guess
        while (middle := (inside + outside) / 2) not in (inside, outside):
            if (middle - auc) ** 2 <= limit * variance(middle):
                inside = middle
            else:
                outside = middle
        return inside

    return Interval(end(0.0), end(1.0))


METHODS = {"delong": delong, "score": score}


def wilson(hits: float, rows: float, level: float) -> Interval:
    """The score interval of a share."""
    square = NormalDist().inv_cdf((1 + level) / 2) ** 2
    margin = math.sqrt(square * (hits * (rows - hits) / (rows or math.nan) + square / 4))
    low, high = ((hits + square / 2 + side * margin) / (rows + square) for side in (-1, 1))
    return Interval(max(float(low), 0.0), min(float(high), 1.0))


def resampled_outcomes(
    outcomes: Cells, classes: int, generator: "np.random.Generator"
) -> Iterator[Cells]:
    """As `resampled`, for a confusion matrix. The ranks of its misses are drawn to match."""
    ranks, counts = int(outcomes.keys.searchsorted(classes)), wide(outcomes.counts[0])
    rows, lower = round(counts[ranks:].sum().item()), counts[:ranks] * (outcomes.keys[:ranks] > 0)
    hit = np.equal(*np.divmod(outcomes.keys[ranks:] - classes, classes))
    while rows:
        pairs = generator.multinomial(rows, counts[ranks:] / counts[ranks:].sum())
        by_rank = np.where(outcomes.keys[:ranks] == 0, pairs[hit].sum(), 0)
        if lower.any():
            by_rank += generator.multinomial(pairs[~hit].sum(), lower / lower.sum())
        yield outcomes.holding((np.concatenate([by_rank, pairs]),))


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


@lru_cache(maxsize=4096)
def student_t(level: float, freedom: int) -> float:
    """The two-sided critical value, here so that the core does not need SciPy.

    With t = sqrt(freedom) tan(a), the density of a is proportional to cos(a) ** (freedom - 1).
    """
    if freedom >= _SERIES_FREEDOM:  # Fisher's expansion, which is far quicker.
        z = NormalDist().inv_cdf((1 + level) / 2)
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        )
        return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 20_001)
    density = np.cos(angles) ** (freedom - 1)
    mass = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) * math.tan(np.interp(level * mass[-1], mass, angles))
