"""How well scores serve as probabilities. A cell of several scores is read at its midpoint."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np

from streammetrics.readouts.confusion import Amount, ratio
from streammetrics.readouts.histogram import CELLS_PER_PIECE, Histogram
from streammetrics.runtime.aliases import Array, Floats
from streammetrics.runtime.caching import cached
from streammetrics.runtime.threads import on_threads, threads_for

_Result = TypeVar("_Result")

# Real models overshoot 1 by rounding. A score further out than this is not a probability.
_OVERSHOOT = 1e-3
_WIDEST_LOGIT = 15
_CELLS_PER_THREAD = 1 << 19
_EPSILON = float(np.finfo(np.float64).eps)


class NotProbabilitiesError(ValueError):
    """Calibration was asked of scores outside [0, 1]."""


class CalibrationCurve(NamedTuple):
    """Per group of rows: the share of positives, the mean score, and the rows (or weight)."""

    prob_true: Floats
    prob_pred: Floats
    weight: Floats


class Forecasts:
    """A histogram with each cell's rows at the score given for it, read as a probability."""

    def __init__(self, scores: Floats, histogram: Histogram, from_logits: bool) -> None:
        self._scores, self._histogram, self._from_logits = scores, histogram, from_logits
        self.exact = histogram.exact

    @cached
    def negatives(self) -> Floats:
        return np.asarray(self._histogram.negatives, np.float64)

    @cached
    def positives(self) -> Floats:
        return np.asarray(self._histogram.positives, np.float64)

    @cached
    def sides(self) -> tuple[Amount, ...]:
        """The negatives and the positives of all cells."""
        return tuple(side.sum(axis=-1).astype(np.float64) for side in self._histogram[:2])

    @cached
    def probability(self) -> Floats:
        return np.exp(-self.loss(True)) if self._from_logits else np.clip(self._scores, 0, 1)

    def loss(self, positive: bool) -> Floats:
        """The log loss of a row that has this outcome."""
        if self._from_logits:
            return np.logaddexp(0, -self._scores if positive else self._scores)
        clipped = np.clip(self._scores, _EPSILON, 1 - _EPSILON)  # As scikit-learn does.
        return -np.log(clipped if positive else 1 - clipped)

    @cached
    def mean_loss(self) -> Amount:
        return _mean(self, Forecasts.loss)

    def of_positives(self) -> "Forecasts":
        cells = self._histogram._replace(negatives=self._histogram.negatives * 0)
        return Forecasts(self._scores, cells, self._from_logits)

    def by_piece(self, function: Callable[["Forecasts"], _Result]) -> list[_Result]:
        """Apply a function to each piece of the cells."""

        def of_piece(first: int) -> _Result:
            run = ..., slice(first, first + CELLS_PER_PIECE)
            whole = self._histogram
            cells = Histogram._make([*(array[run] for array in whole[:4]), *whole[4:]])
            return function(Forecasts(self._scores[run], cells, self._from_logits))

        if (length := self._scores.shape[-1]) <= CELLS_PER_PIECE:
            return [function(self)]
        jobs = [partial(of_piece, first) for first in range(0, length, CELLS_PER_PIECE)]
        return on_threads(jobs, threads_for(length, _CELLS_PER_THREAD))


def midpoints(histogram: Histogram) -> Floats:
    """Each cell's middle; for the two open bins, their one edge."""
    if histogram.exact:
        return histogram.upper
    lower = np.where(np.isinf(histogram.lower), histogram.upper, histogram.lower)
    upper = np.where(np.isinf(histogram.upper), histogram.lower, histogram.upper)
    return lower / 2 + upper / 2


def holds_probabilities(histogram: Histogram) -> bool:
    lowest, highest = histogram.upper[..., :1], histogram.lower[..., -1:]
    return bool((lowest > -_OVERSHOOT).all() and (highest <= 1 + _OVERSHOOT).all())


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
    return Forecasts(midpoints(histogram), histogram, from_logits)


def _logits(f: Forecasts) -> Floats:
    return np.clip(f.loss(False) - f.loss(True), -_WIDEST_LOGIT, _WIDEST_LOGIT)


def _groups(f: Forecasts, n_bins: int, strategy: str) -> Array:
    """Exact scores are grouped as in scikit-learn, where one on a boundary goes below it."""
    rows, steps = f.negatives + f.positives, np.linspace(0, 1, n_bins + 1)[1:-1]
    if strategy == "uniform":
        if f.exact:  # The probabilities rise.
            firsts = np.searchsorted(f.probability, steps, "right")
            return np.repeat(np.arange(n_bins), np.diff(firsts, prepend=0, append=len(rows)))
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

    def summed(groups: Array, *amounts: Floats) -> list[Array]:
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        return [groups[firsts], *(np.add.reduceat(each, firsts) for each in amounts)]

    def of_cells(f: Forecasts) -> list[Array]:
        rows = f.negatives + f.positives
        return summed(_groups(f, n_bins, strategy), rows, f.positives, rows * f.probability)

    # Other groups depend on all the cells.
    pieces = f.by_piece(of_cells) if strategy == "uniform" else [of_cells(f)]
    _, weight, observed, predicted = summed(*map(np.concatenate, zip(*pieces, strict=True)))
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


def calibration_ratio(f: Forecasts) -> Amount:
    predicted = f.by_piece(lambda p: _dot(p.negatives + p.positives, p.probability))
    return ratio(sum(predicted), f.sides[1])


def _dot(rows: Floats, values: Floats) -> Amount:
    """Along the last axis. An infinite value, as a logit's loss, counts only where it has rows."""
    if np.isinf(values.max(initial=0)):
        values = np.where(rows > 0, values, 0)
    return np.einsum("...i,...i", rows, values)


def _mean(f: Forecasts, loss: Callable[[Forecasts, bool], Floats]) -> Amount:
    @np.errstate(over="ignore")
    def total(piece: Forecasts) -> Amount:
        return _dot(piece.negatives, loss(piece, False)) + _dot(piece.positives, loss(piece, True))

    return ratio(sum(f.by_piece(total)), sum(f.sides))


def brier(f: Forecasts) -> Amount:
    return _mean(f, lambda piece, positive: (int(positive) - piece.probability) ** 2)


def log_loss(f: Forecasts) -> Amount:
    return f.mean_loss


def normalized_entropy(f: Forecasts) -> Amount:
    rate = ratio(f.sides[1], sum(f.sides))
    with np.errstate(all="ignore"):  # It is NaN without both sides.
        return ratio(log_loss(f), -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate)))
