"""What the plots and the pages both draw, as plain numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators.base import Accumulator, look
from streammetrics.readouts import calibration
from streammetrics.readouts.agreement import Pairs
from streammetrics.readouts.calibration import holds_probabilities, midpoints
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.curves import cumulative
from streammetrics.readouts.histogram import Histogram, histograms
from streammetrics.runtime.aliases import Array, Floats, Ints

RARE = 0.01
BARS = 51
MOST_MATRIX_CLASSES = 20
_LOW_PRECISION = 0.2
_LEAST_SHOWN = 1e-7
_FARTHEST = 1e300
_NEARLY_ONE = 1 - 1e-15


def columns_of(metrics: Accumulator) -> list[Histogram]:
    """The cells of each class, or of the one column. Unlabelled rows count as negatives."""
    return look(metrics, lambda r: histograms(r.store, r.settings.thresholds, r.sign))


def prevalence(cells: Histogram) -> float:
    positives = cells.positives.sum(dtype=np.float64)
    return float(ratio(positives, positives + cells.negatives.sum(dtype=np.float64)))


def scores_in(cells: Histogram) -> Floats:
    """Each cell's middle, in the user's units."""
    return midpoints(cells) * cells.sign


class RateAxes(NamedTuple):
    """Whether rates need a log axis, and where one would start."""

    rare: bool
    low_precision: bool
    least_fpr: float
    least_precision: float

    @classmethod
    def fitting(cls, columns: Sequence[Histogram]) -> "RateAxes":
        shares = [prevalence(cells) for cells in columns]
        rare = [cells for cells, share in zip(columns, shares, strict=True) if 0 < share < RARE]
        most = max([1, *(cells.negatives.sum(dtype=np.float64) for cells in columns)])
        return cls(
            bool(rare),
            any(_mean_precision(cells) < _LOW_PRECISION for cells in rare),
            float(np.clip(1 / most, 1e-6, 1e-2)),
            min([1, *(share for share in shares if share > 0)]) / 2,
        )


def _mean_precision(cells: Histogram) -> float:
    tp, fp, _, _ = cumulative(cells)
    return float(np.average(tp[1:] / (tp[1:] + fp[1:]), weights=cells.positives[::-1]))


def quantiles(values: Floats, weights: Array, levels: list[float]) -> Floats:
    summed = np.cumsum(weights, dtype=np.float64)
    return np.asarray(values[np.searchsorted(summed, np.multiply(levels, summed[-1]))])


class ScoreAxis(NamedTuple):
    """Linear, or logit where probabilities crowd near 0 or 1. Scores outside sit at the ends."""

    logit: bool
    low: float
    high: float

    @classmethod
    def fitting(cls, columns: Sequence[Histogram]) -> "ScoreAxis":
        sides = [(scores_in(h)[:: h.sign], c[:: h.sign]) for h in columns for c in h[:2]]
        sides = [(at, counts * (abs(at) < _FARTHEST)) for at, counts in sides]
        levels = [0.002, 0.25, 0.75, 0.998]
        spans = np.array([quantiles(*side, levels) for side in sides if side[1].any()])
        if not len(spans):
            return cls(False, 0, 1)
        low, high = float(spans.min()), float(spans.max())
        crowded = np.mean((spans[:, 2] < 0.02) | (spans[:, 1] > 0.98)) >= 0.25
        if crowded and all(map(_within_0_and_1, columns)):
            scores = np.concatenate([side[0] for side in sides])
            inside = scores[(scores > 1e-300) & (scores < _NEARLY_ONE)]
            if len(inside) and max(low, inside.min()) < min(high, inside.max()):
                return cls(True, float(max(low, inside.min())), float(min(high, inside.max())))
        if low >= 0 and high < 1.001 and high - low > 0.5:
            return cls(False, -0.005, 1.015)  # Each bar holds two whole percents.
        margin = (high - low) / 50 or max(abs(low), 1) / 2
        return cls(False, low - margin, high + margin)

    def clip(self, scores: Floats) -> Floats:
        return np.clip(scores, self.low, self.high)

    def fences(self) -> Floats:
        if not self.logit:
            return np.linspace(self.low, self.high, BARS + 1)
        ends = np.array([self.low, self.high])
        low, high = np.log(ends) - np.log1p(-ends)
        return np.asarray(1 / (1 + np.exp(-np.linspace(low, high, BARS + 1))))

    def bars(self, cells: Histogram) -> list[Array]:
        """The negatives and the positives between each two fences."""
        bar = np.searchsorted(self.fences()[1:-1], scores_in(cells), side="right")
        return [np.bincount(bar, side, BARS) for side in cells[:2]]


def _within_0_and_1(cells: Histogram) -> bool:
    if cells.sign < 0:
        cells = cells._replace(lower=-cells.upper[::-1], upper=-cells.lower[::-1])
    return holds_probabilities(cells)


def needs_log_odds(columns: Sequence[Histogram], axis: ScoreAxis) -> bool:
    """Whether groups of equal width would put nearly all rows in one."""
    return axis.logit or any(abs(prevalence(cells) - 0.5) > 0.5 - RARE for cells in columns)


def calibration_groups(
    cells: Histogram, from_logits: bool, log_odds: bool, n_bins: int = 10
) -> calibration.CalibrationCurve:
    forecasts = calibration.forecasts(cells, from_logits)
    return calibration.calibration_curve(forecasts, n_bins, "logit" if log_odds else "uniform")


def calibration_axis(curves: Sequence[calibration.CalibrationCurve], log_odds: bool) -> ScoreAxis:
    """Shares of 0 and 1 have no log odds, so they sit at its ends, clear of all others."""
    if not log_odds:
        return ScoreAxis(False, -0.01, 1.01)
    shares = np.concatenate([[0.5], *(side for curve in curves for side in curve[:2])])
    shares = np.clip(shares[(shares > 0) & (shares < 1)], _LEAST_SHOWN, 1 - _LEAST_SHOWN)
    return ScoreAxis(True, float(shares.min() / 3), float(1 - (1 - shares.max()) / 3))


class Matrix(NamedTuple):
    """True classes are rows. If some classes are left out, a last column adds them up."""

    classes: Ints
    counts: Array

    @classmethod
    def of(cls, pairs: Pairs) -> "Matrix":
        """Of many classes, it keeps those in the commonest mistakes, each near its partner."""
        true, predicted, counts, width = pairs
        shown = np.arange(width)
        if width > MOST_MATRIX_CLASSES:
            order = np.lexsort((-counts, true == predicted))[: MOST_MATRIX_CLASSES**2]
            named = np.column_stack([true[order], predicted[order]]).ravel().tolist()
            candidates = dict.fromkeys([*named, *range(MOST_MATRIX_CLASSES)])
            shown = np.array(list(candidates)[:MOST_MATRIX_CLASSES])
        place = np.full(width, len(shown))
        place[shown] = np.arange(len(shown))
        matrix = np.zeros((len(shown) + 1,) * 2, counts.dtype)
        np.add.at(matrix, (place[true], place[predicted]), counts)
        return cls(shown, matrix[:-1, :width])
