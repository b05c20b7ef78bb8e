"""The intervals that have a closed form."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.store import Store

_AS_GOOD_AS_NORMAL = 2000
_QUICK_STEPS = 16
_SERIES_FREEDOM = 100
_ENOUGH_FOR_JEFFREYS = 40
_CLEAR_OF_NOISE = 12  # In critical values.
_DEVIATIONS = np.sinh(np.linspace(-4, 4, 2001))


class Interval(NamedTuple):
    low: float
    high: float


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")


def among(
    tests: float, value: float, ends: tuple[float, float], limits: tuple[float, float], level: float
) -> Interval:
    """Widen an interval of this `level` so that as many `tests` all hold at once, by Bonferroni.

    Between finite `limits` it is widened on the arcsine scale, where a share's error is even.
    """
    factor = critical(tests, level) / critical(1, level)
    points, (least, most) = np.array([value, *ends]), limits
    if not math.isfinite(most - least):
        return Interval(*(value + factor * (points[1:] - value)).tolist())
    angles = np.arcsin(np.sqrt(np.clip((points - least) / (most - least), 0, 1)))
    angles = np.clip(angles[0] + factor * (angles[1:] - angles[0]), 0, math.pi / 2)
    return Interval(*(least + (most - least) * np.sin(angles) ** 2).tolist())


def critical(tests: float, level: float) -> float:
    """The standard errors beyond which one of so many figures is no chance."""
    return -NormalDist().inv_cdf((1 - level) / 2 / tests)


class AucSample(NamedTuple):
    """An AUC with DeLong's variance, and the sizes of the two classes."""

    auc: float
    variance: float
    negatives: float
    positives: float


def auc_sample(store: Store, auc: float, totals: Floats, rows: Floats, sign: int) -> AucSample:
    """`totals` are the weights of the negatives and the positives, which are worth `rows`."""
    n, p = rows.tolist()
    if not (n > 0 and p > 0):
        return AucSample(math.nan, math.nan, n, p)
    if min(n, p) <= 1:
        return AucSample(auc, math.nan, max(n, 1), max(p, 1))
    rising = auc if sign > 0 else 1 - auc  # Reversing the order changes no variance.
    negatives, positives = totals.tolist()
    sums = kernels.placement_sums(*store.ranked()[:2], rising, negatives, positives)
    return AucSample(auc, sums[0] / positives / (p - 1) + sums[1] / negatives / (n - 1), n, p)


def delong(sample: AucSample, level: float) -> Interval:
    auc, variance = sample[:2]
    margin = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(variance)
    return Interval(max(auc - margin, 0.0), min(auc + margin, 1.0))


def _freedom(rows: int) -> int:
    """Set by simulation: it keeps 93% where one class spreads twice as widely, and more."""
    return min(rows + 3, 8 + rows // 10, _AS_GOOD_AS_NORMAL)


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
    limit = student_t(level, _freedom(int(min(n, p)))) ** 2 * scale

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


def least_distance(distance: float, negatives: float, positives: float, level: float) -> float:
    """A low end for a small KS distance, which noise anywhere along the curve can have made.

    Draws do not show that. The margin is the critical value of the KS test, and fades as the
    distance comes to stand out from the noise.
    """
    critical = math.sqrt(math.log(2 / (1 - level)) / 2 * (1 / negatives + 1 / positives))
    return distance - critical * min(1 - (distance / critical - 1) / _CLEAR_OF_NOISE, 1)


def of_share(hits: float, misses: float, level: float) -> Interval:
    """Jeffreys' interval. With few hits or few misses that can fall short of its level, and it is
    then Clopper and Pearson's, which cannot."""
    if not hits + misses > 0:
        return Interval(math.nan, math.nan)
    less, tail = 0.0 if min(hits, misses) < _ENOUGH_FOR_JEFFREYS else 0.5, (1 - level) / 2
    low = _beta_quantile(hits + less, misses + 1 - less, tail) if hits else 0.0
    high = _beta_quantile(hits + 1 - less, misses + less, 1 - tail) if misses else 1.0
    return Interval(low, high)


def _beta_quantile(a: float, b: float, share: float) -> float:
    """Here so that the core does not need SciPy. The density of the log odds is nearly normal."""
    if a > b:
        return 1 - _beta_quantile(b, a, 1 - share)
    shifts = _DEVIATIONS * min(math.sqrt(1 / a + 1 / b), 25)  # From the mode.
    with np.errstate(under="ignore"):
        density = np.exp(a * shifts - (a + b) * np.log1p(a / (a + b) * np.expm1(shifts)))
    mass = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(shifts)))
    odds = a / b * math.exp(np.interp(share * mass[-1], mass, shifts))
    return odds / (1 + odds)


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
