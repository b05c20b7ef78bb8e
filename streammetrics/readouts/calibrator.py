"""Functions from scores to probabilities. Pickles name this module."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.readouts.calibration import holds_probabilities, midpoints
from streammetrics.readouts.histogram import Histogram
from streammetrics.readouts.isotonic import Isotonic
from streammetrics.runtime.aliases import Floats

_LARGEST = 1e150  # So that squares stay finite.
_FARTHEST = 1e6
_EPSILON = 2.0**-53


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Call it with a score, or with an array of any shape. NaN stays NaN.

    It is isotonic between `places` and `rates`, or else the logistic function of a `line`.
    """

    sign: int
    places: Floats | None = None
    rates: Floats | None = None
    line: tuple[float, float] = (0, 1)  # The intercept and the slope.
    of_log_odds: bool = False

    def __call__(self, scores: ArrayLike) -> float | Floats:
        given = _inputs(self.sign * np.asarray(scores, np.float64), self.of_log_odds)
        if self.places is None or self.rates is None:
            found = _sigmoid(self.line[0] + self.line[1] * given)
        else:
            found = np.where(np.isnan(given), np.nan, Isotonic(self.places, self.rates).at(given))
        return found if found.ndim else float(found)


def fitted(cells: Histogram, method: str, from_logits: bool) -> Calibrator:
    if method not in ("isotonic", "logistic"):
        raise ValueError(f"method must be 'isotonic' or 'logistic'; got {method!r}")
    negatives, positives = (np.asarray(side, np.float64) for side in cells[:2])
    if not (negatives.any() and positives.any()):
        raise ValueError("a calibrator needs both positive and negative rows")
    if method == "isotonic":
        places = _inputs(midpoints(cells), False)
        return Calibrator(cells.sign, *Isotonic.fitted(places, negatives, positives))
    of_log_odds = not from_logits and cells.sign > 0 and holds_probabilities(cells)
    line = _logistic(_inputs(midpoints(cells), of_log_odds), negatives, positives)
    return Calibrator(cells.sign, line=line, of_log_odds=of_log_odds)


def _inputs(scores: Floats, of_log_odds: bool) -> Floats:
    if not of_log_odds:
        return np.clip(scores, -_LARGEST, _LARGEST)
    shares = np.clip(scores, _EPSILON, 1 - _EPSILON)
    return np.asarray(np.log(shares) - np.log1p(-shares))


def _sigmoid(logits: Floats) -> Floats:
    with np.errstate(under="ignore", invalid="ignore"):
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _logistic(inputs: Floats, negatives: Floats, positives: Floats) -> tuple[float, float]:
    """By Newton's method. A slight penalty keeps the slope finite if the classes lie apart."""
    rows = negatives + positives
    shares, hits = rows / rows.sum(), positives / rows.sum()
    # By the distinct scores' medians, so that a few infinite ones do not set the scale.
    centre = np.median(inputs)
    spread = np.median(np.abs(inputs - centre)) or 1.0
    standard = np.clip((inputs - centre) / spread, -_FARTHEST, _FARTHEST)
    design, penalty = np.array([np.ones(len(rows)), standard]), 1e-12

    def loss(line: Floats) -> float:
        logits = line @ design
        return float(shares @ np.logaddexp(0, logits) - hits @ logits + penalty * line @ line / 2)

    line = np.zeros(2)
    for _ in range(200):
        fit = _sigmoid(line @ design)
        curvature = design * (shares * fit * (1 - fit)) @ design.T + penalty * np.eye(2)
        step = np.linalg.solve(curvature, design @ (shares * fit - hits) + penalty * line)
        while loss(line - step) > loss(line):
            step /= 2
        line = line - step
        if np.abs(step).max() < 1e-10:
            break
    return float(line[0] - line[1] * centre / spread), float(line[1] / spread)
