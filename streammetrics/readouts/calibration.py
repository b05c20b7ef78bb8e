"""How well scores serve as probabilities. A cell of several scores is read at its midpoint."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import Amount, ratio
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Floats

# Real models overshoot 1 by rounding. A score further out than this is not a probability.
_OVERSHOOT = 1e-3
_WIDEST_LOGIT = 15
_EPSILON = float(np.finfo(np.float64).eps)


class NotProbabilitiesError(ValueError):
    """Calibration was asked of scores outside [0, 1]."""


class CalibrationCurve(NamedTuple):
    """Per group of rows: the share of positives, the mean score, and the rows (or weight)."""

    prob_true: Floats
    prob_pred: Floats
    weight: Floats


class Forecasts(NamedTuple):
    """Per occupied cell: the counts, the probability, and the log loss of either outcome."""

    negatives: Floats
    positives: Floats
    probability: Floats
    negative_loss: Floats
    positive_loss: Floats
    exact: bool


def midpoints(histogram: Histogram) -> Floats:
    """Each cell's middle; for the two open bins, their one edge."""
    if histogram.exact:
        return histogram.upper
    lower = np.where(np.isinf(histogram.lower), histogram.upper, histogram.lower)
    upper = np.where(np.isinf(histogram.upper), histogram.lower, histogram.upper)
    return lower / 2 + upper / 2


def holds_probabilities(histogram: Histogram) -> bool:
    return not ((histogram.upper <= -_OVERSHOOT) | (histogram.lower > 1 + _OVERSHOOT)).any()


def check_probabilities(histogram: Histogram, from_logits: bool) -> None:
    if histogram.sign < 0:
        raise NotProbabilitiesError(
            "calibration needs the probability of a positive, which scores are not where "
            "lower_is_better. If they are that of a negative, count 1 - y_score without it"
        )
    if not (from_logits or holds_probabilities(histogram)):
        scores = midpoints(histogram)
        raise NotProbabilitiesError(
            f"calibration needs probabilities, but these scores run from about {scores.min():.4g} "
            f"to {scores.max():.4g}. If they are logits, build the accumulator with "
            "from_logits=True"
        )


def forecasts(histogram: Histogram, from_logits: bool) -> Forecasts:
    check_probabilities(histogram, from_logits)
    return forecasts_at(midpoints(histogram), histogram, from_logits)


def forecasts_at(scores: Floats, histogram: Histogram, from_logits: bool) -> Forecasts:
    """With each cell's rows at the score given for it."""
    counts = (
        np.asarray(histogram.negatives, np.float64),
        np.asarray(histogram.positives, np.float64),
    )
    if from_logits:
        positive_loss = np.logaddexp(0, -scores)
        losses = np.logaddexp(0, scores), positive_loss
        return Forecasts(*counts, np.exp(-positive_loss), *losses, histogram.exact)
    probability = np.clip(scores, 0, 1)
    clipped = np.clip(probability, _EPSILON, 1 - _EPSILON)  # As scikit-learn does for float64.
    return Forecasts(*counts, probability, -np.log1p(-clipped), -np.log(clipped), histogram.exact)


def _logits(f: Forecasts) -> Floats:
    return np.clip(f.negative_loss - f.positive_loss, -_WIDEST_LOGIT, _WIDEST_LOGIT)


def _groups(f: Forecasts, n_bins: int, strategy: str) -> Array:
    """Exact scores are grouped as in scikit-learn, where one on a boundary goes below it."""
    rows, steps = f.negatives + f.positives, np.linspace(0, 1, n_bins + 1)[1:-1]
    if strategy == "uniform":
        if f.exact:
            return np.searchsorted(steps, f.probability)
        position = f.probability
    elif strategy == "quantile":
        if f.exact and len(rows) and not (rows % 1).any():
            return np.searchsorted(_percentiles(f.probability, rows, steps * 100), f.probability)
        position = (np.cumsum(rows) - rows / 2) / rows.sum()
    elif strategy == "logit":
        logits = _logits(f)
        position = np.nan_to_num(ratio(logits - logits[:1], logits[-1:] - logits[:1]))
    else:
        raise ValueError(f"strategy must be 'uniform', 'quantile' or 'logit'; got {strategy!r}")
    return np.asarray(np.minimum(np.floor(position * n_bins), n_bins - 1))


def _percentiles(values: Floats, repeats: Floats, percents: Floats) -> Floats:
    """`numpy.percentile` of the repeated values, rounded as it rounds."""
    ends = np.cumsum(repeats)
    place, part = np.divmod((ends[-1] - 1) * (percents / 100), 1)
    low, high = values.take(np.searchsorted(ends, [place, place + 1], "right"), mode="clip")
    gap = high - low
    return np.asarray(np.where(part < 0.5, low + gap * part, high - gap * (1 - part)))


def calibration_curve(f: Forecasts, n_bins: int, strategy: str) -> CalibrationCurve:
    if not isinstance(n_bins, int | np.integer) or n_bins < 1:
        raise ValueError(f"n_bins must be a whole number of at least 1; got {n_bins!r}")
    rows = f.negatives + f.positives
    firsts = np.flatnonzero(np.diff(_groups(f, n_bins, strategy), prepend=-1))
    sums = (np.add.reduceat(each, firsts) for each in (rows, f.positives, rows * f.probability))
    weight, observed, predicted = sums
    return CalibrationCurve(observed / weight, predicted / weight, weight)


def calibration_error(f: Forecasts, n_bins: int = 10, strategy: str = "uniform") -> float:
    observed, predicted, weight = calibration_curve(f, n_bins, strategy)
    return float(ratio(np.sum(weight * np.abs(observed - predicted)), weight.sum()))


def _possible_groups(low: Forecasts, high: Forecasts, n_bins: int, strategy: str) -> Array:
    """The first and the last group that a row of each cell could be in."""
    if strategy == "uniform":
        steps = np.linspace(0, 1, n_bins + 1)[1:-1]
        return np.searchsorted(steps, [low.probability, high.probability])
    if strategy == "quantile":
        rows = low.negatives + low.positives
        ends, slack = np.cumsum(rows), not (rows % 1).any()  # A percentile lies between two rows.
        positions = np.array([ends - rows - slack, ends + slack]) / ends[-1]
    else:
        least, most = _logits(low), _logits(high)
        first = ratio(least - most[0], most[-1] - most[0])
        last = ratio(most - least[0], max(least[-1] - least[0], 0))
        positions = np.array([np.nan_to_num(first, nan=0), np.nan_to_num(last, nan=1)])
    return np.asarray(np.clip(positions * n_bins + [[-1e-9], [1e-9]], 0, n_bins - 1), np.int64)


def error_bounds(
    low: Forecasts, high: Forecasts, n_bins: int = 10, strategy: str = "uniform"
) -> tuple[float, float]:
    """Of `calibration_error`, given each cell at its lowest score and at its highest.

    A group's residual is its positives less its predicted ones. A cell that may lie in several
    groups can change their sum by no more than all the residuals of its rows.
    """
    rows = low.negatives + low.positives
    if not len(rows):
        return math.nan, math.nan
    first, last = _possible_groups(low, high, n_bins, strategy)
    sure, group = first == last, np.unique(first, return_inverse=True)[1]
    least, most = (
        np.bincount(group, (f.positives - rows * f.probability) * sure) for f in (high, low)
    )
    loose = (low.positives * (1 - low.probability) + low.negatives * high.probability)[~sure].sum()
    smallest, largest = np.maximum(np.maximum(least, -most), 0), np.maximum(-least, most)
    return (smallest.sum() - loose) / rows.sum(), (largest.sum() + loose) / rows.sum()


def error_margins(
    f: Forecasts, units: Floats, level: float, n_bins: int = 10, strategy: str = "uniform"
) -> tuple[float, float]:
    """How far sampling may have raised `calibration_error`, and lowered it.

    Noise in each group adds to it, so that even a calibrated model's is above 0.
    """
    z, total = NormalDist().inv_cdf((1 + level) / 2), f.negatives.sum() + f.positives.sum()
    group, p = np.unique(_groups(f, n_bins, strategy), return_inverse=True)[1], f.probability
    units, negatives, positives = units / total, f.negatives / total, f.positives / total
    seen = units[0] * negatives * p**2 + units[1] * positives * (1 - p) ** 2
    expected = (negatives + positives) * p * (1 - p) * (units[0] * p + units[1] * (1 - p))
    variances = np.maximum(np.bincount(group, seen), np.bincount(group, expected))
    spread = z * math.sqrt(variances.sum())
    folded = np.sqrt(2 / math.pi * variances).sum() + math.sqrt(1 - 2 / math.pi) * spread
    return max(folded, spread), math.hypot(spread, z**2 * units.max())


def _total(counts: Floats) -> Amount:
    return counts.sum(axis=-1)


def calibration_ratio(f: Forecasts) -> Amount:
    return ratio(_total((f.negatives + f.positives) * f.probability), _total(f.positives))


def _mean(f: Forecasts, if_negative: Floats, if_positive: Floats) -> Amount:
    with np.errstate(over="ignore"):
        # An infinite logit has an infinite loss, which counts only if that outcome occurs.
        sides = (f.negatives, if_negative), (f.positives, if_positive)
        total = sum(_total(rows * np.where(rows > 0, loss, 0)) for rows, loss in sides)
    return ratio(total, _total(f.negatives) + _total(f.positives))


def brier(f: Forecasts) -> Amount:
    return _mean(f, f.probability**2, (1 - f.probability) ** 2)


def log_loss(f: Forecasts) -> Amount:
    return _mean(f, f.negative_loss, f.positive_loss)


def normalized_entropy(f: Forecasts) -> Amount:
    rate = ratio(_total(f.positives), _total(f.negatives) + _total(f.positives))
    with np.errstate(all="ignore"):  # It is NaN without both sides.
        return ratio(log_loss(f), -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)))
