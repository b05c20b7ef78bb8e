"""An interval from the draws of one read-out, and from the intervals of a mean's terms."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import Amount
from streammetrics.runtime.aliases import Floats

_HIGHEST_LEVEL = 0.9999
BIAS_PER_SHOWN = 5  # Draws from five positives show under a quarter of average precision's bias.


class Sampled(NamedTuple):
    """An interval, and by how much noise has raised the value.

    It raises a maximum such as KS once in the sample, and once more in draws from that.
    """

    low: Amount
    high: Amount
    bias: Amount = 0.0


def least_draws(level: float) -> int:
    """With fewer, even the outermost lie inside the interval."""
    if level > _HIGHEST_LEVEL:
        raise ValueError(
            f"this interval comes from draws, so level may be at most {_HIGHEST_LEVEL}; got {level}"
        )
    return round(2 / (1 - level))


def percentiles(
    values: Floats, centre: float, level: float, higher_is_better: bool | None
) -> Sampled:
    """Of a read-out of `Draws`, whose counts give `centre`."""
    defined, tail = values[0][np.isfinite(values[0])], (1 - level) / 2
    bias = float(np.nan_to_num(defined.mean() - centre)) if len(defined) else 0.0
    # A goal that a draw does not reach is as bad as can be.
    lows = np.where(np.isnan(values), -np.inf if higher_is_better else np.inf, values).min(axis=0)
    highs = np.where(np.isnan(values), np.inf if higher_is_better is False else -np.inf, values)
    rank = max(int(tail * (len(lows) + 1) + 1e-9) - 1, 0)  # This keeps the level, however few.
    low, high = np.sort(lows)[rank], np.sort(highs.max(axis=0))[-1 - rank]
    return Sampled(low - 2 * max(bias, 0), high - 2 * min(bias, 0), bias)


def margins_of_mean(
    values: Floats, each: Sampled, shares: Floats, design_effect: float, more: float, level: float
) -> tuple[float, float]:
    """How far down and up the interval of a mean reaches, given `more` variance than its terms'.

    Their margins add up as standard errors do, but a sum is more symmetric than its terms. Their
    biases do not average out at all.
    """
    bias, sides = shares @ each.bias, np.array([values - each.low, each.high - values])
    counted = np.sum(shares**2)  # The part of a term's skew, or its bias, that is left in that sum.
    sides = np.maximum(sides, counted * sides + (1 - counted) * sides.mean(axis=0))
    variances = min(design_effect, 1 / counted) * np.sum((shares * sides) ** 2, axis=1)
    down, up = np.sqrt(variances + NormalDist().inv_cdf((1 + level) / 2) ** 2 * more)
    rest = BIAS_PER_SHOWN * (1 - counted) * bias
    return down + max(rest, 0), up - min(rest, 0)
