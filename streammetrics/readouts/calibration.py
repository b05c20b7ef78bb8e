"""How well scores serve as probabilities. A cell of several scores is read at its midpoint."""

import math
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.confusion import ratio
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


def forecasts(histogram: Histogram, from_logits: bool) -> Forecasts:
    if histogram.sign < 0:
        raise NotProbabilitiesError(
            "calibration needs the probability of a positive, which scores are not where "
            "lower_is_better. If they are that of a negative, count 1 - y_score without it"
        )
    scores = midpoints(histogram)
    counts = histogram.negatives.astype(np.float64), histogram.positives.astype(np.float64)
    if from_logits:
        positive_loss = np.logaddexp(0, -scores)
        losses = np.logaddexp(0, scores), positive_loss
        return Forecasts(*counts, np.exp(-positive_loss), *losses, histogram.exact)
    if not holds_probabilities(histogram):
        raise NotProbabilitiesError(
            f"calibration needs probabilities, but these scores run from about {scores.min():.4g} "
            f"to {scores.max():.4g}. If they are logits, build the accumulator with "
            "from_logits=True"
        )
    probability = np.clip(scores, 0, 1)
    clipped = np.clip(probability, _EPSILON, 1 - _EPSILON)  # As scikit-learn does for float64.
    return Forecasts(*counts, probability, -np.log1p(-clipped), -np.log(clipped), histogram.exact)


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
        logits = np.clip(f.negative_loss - f.positive_loss, -_WIDEST_LOGIT, _WIDEST_LOGIT)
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
    _, group = np.unique(_groups(f, n_bins, strategy), return_inverse=True)
    weight = np.bincount(group, rows).astype(np.float64)
    observed, predicted = np.bincount(group, f.positives), np.bincount(group, rows * f.probability)
    return CalibrationCurve(observed / weight, predicted / weight, weight)


def calibration_error(f: Forecasts, n_bins: int = 10, strategy: str = "uniform") -> float:
    observed, predicted, weight = calibration_curve(f, n_bins, strategy)
    return float(ratio(np.sum(weight * np.abs(observed - predicted)), weight.sum()))


def calibration_ratio(f: Forecasts) -> float:
    return float(ratio(np.sum((f.negatives + f.positives) * f.probability), f.positives.sum()))


def _mean(f: Forecasts, if_negative: Floats, if_positive: Floats) -> float:
    with np.errstate(over="ignore"):
        # An infinite logit has an infinite loss, which counts only if that outcome occurs.
        sides = (f.negatives, if_negative), (f.positives, if_positive)
        total = sum(np.sum(rows * np.where(rows > 0, loss, 0)) for rows, loss in sides)
    return float(ratio(total, f.negatives.sum() + f.positives.sum()))


def brier(f: Forecasts) -> float:
    return _mean(f, f.probability**2, (1 - f.probability) ** 2)


def log_loss(f: Forecasts) -> float:
    return _mean(f, f.negative_loss, f.positive_loss)


def normalized_entropy(f: Forecasts) -> float:
    rate = float(ratio(f.positives.sum(), f.negatives.sum() + f.positives.sum()))
    if not 0 < rate < 1:
        return math.nan
    return log_loss(f) / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
