"""Operating points that are chosen by a goal, and not by a threshold."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.readouts.confusion import (
    LOWER_IS_BETTER,
    RATES,
    Amount,
    Confusion,
    point_at,
    ratio,
)
from streammetrics.readouts.curves import (
    all_points,
    cumulative,
    interpolated,
    running_by_piece,
    running_total,
)
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Floats

Objective = Callable[[Confusion], ArrayLike]
# What each target makes the best of, and the rate that it limits.
_TARGETS = {
    "top": ("", ""),
    "fpr": ("recall", "fpr"),
    "precision": ("recall", "precision"),
    **dict.fromkeys(("recall", "tpr"), ("fpr", "recall")),
}


class LiftTable(NamedTuple):
    """An entry per equal group of rows, best scores first. `threshold` is each one's last."""

    threshold: Floats
    rows: Floats
    positives: Floats
    lift: Floats
    cumulative_lift: Floats
    cumulative_recall: Floats


def best_threshold(
    histogram: Histogram,
    metric: str | Objective,
    min_precision: float | None,
    min_recall: float | None,
    max_fpr: float | None,
) -> Confusion | None:
    points = all_points(histogram)
    if not callable(metric) and metric not in RATES:
        raise ValueError(f"metric must be a function or one of {', '.join(RATES)}; got {metric!r}")
    limits = {"min_precision": min_precision, "min_recall": min_recall, "max_fpr": max_fpr}
    allowed = np.ones(len(points.tp), bool)
    allowed[0] = math.inf not in histogram.lower[-1:]  # No threshold passes an infinite score over.
    for name, limit in limits.items():
        if limit is not None:
            if not 0 <= limit <= 1:
                raise ValueError(f"{name} must be between 0 and 1; got {limit!r}")
            rate = getattr(points, name[4:])
            allowed &= rate <= limit if name == "max_fpr" else rate >= limit
    values = _apply(metric, points) if callable(metric) else getattr(points, metric)
    values = -values if metric in LOWER_IS_BETTER else values
    candidates = np.flatnonzero(allowed & ~np.isnan(values))
    flagging = candidates[candidates > 0]
    if not len(flagging):
        return None
    # Equal fractions can differ in their last bit, and the highest threshold must still win.
    tied = flagging[np.isclose(values[flagging], values[candidates].max(), rtol=1e-15, atol=0)]
    return point_at(points, tied[0] if len(tied) else 0)


class Target(NamedTuple):
    """What a threshold is to be found from, such as top=20% or precision=0.9."""

    name: str
    limit: float
    is_share: bool = True

    @classmethod
    def parse(cls, text: str) -> "Target":
        name, _, number = (part.strip() for part in text.lower().partition("="))
        with suppress(ValueError):
            percent = number.endswith("%")
            limit = float(number.removesuffix("%")) / (100 if percent else 1)
            if name == "top" and not percent and limit >= 1 and limit.is_integer():
                return cls(name, limit, False)
            if name in _TARGETS and 0 <= limit <= 1 and (percent or name != "top"):
                return cls(name, limit)
        raise ValueError(
            "--threshold takes a number, or a target such as top=20%, top=500, fpr=0.01, "
            f"precision=0.9 or recall=0.8; got {text!r:.80}"
        )

    def point(self, histogram: Histogram) -> Confusion | None:
        """None if no threshold that flags a row meets it. Tied rows are flagged together or not."""
        if self.name == "top":
            most = self.limit * (total_rows(histogram) if self.is_share else 1) * (1 + 1e-12)

            def rows_flagged(points: Confusion) -> ArrayLike:
                return np.where(points.tp + points.fp <= most, points.tp + points.fp, np.nan)

            return best_threshold(histogram, rows_flagged, None, None, None)
        goal, limited = _TARGETS[self.name]
        limits = [
            self.limit if name == limited else None for name in ("precision", "recall", "fpr")
        ]
        point = best_threshold(histogram, goal, *limits)
        return point if point and point.tp + point.fp else None


def _apply(function: Objective, points: Confusion) -> Floats:
    """Call a user's function on all points at once or, if it needs scalars, on each."""

    def at(index: int) -> ArrayLike:
        try:
            return function(point_at(points, index))
        except (ArithmeticError, ValueError):
            if index:
                raise
            return math.nan  # Many a function is undefined where nothing is flagged.

    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(function(points), np.float64)
        if values.shape == points.tp.shape:
            return values
    except (TypeError, ValueError):
        pass
    return np.array([at(index) for index in range(len(points.tp))], np.float64)


def best_rate(histogram: Histogram, rate: str, other: str, limit: float) -> Amount:
    """The best `rate` among the thresholds at which `other` is at least as good as `limit`."""
    points, slack = all_points(histogram), 1e-12 * abs(limit)  # Weights round.
    values, others = getattr(points, rate), getattr(points, other)
    allowed = others <= limit + slack if other in LOWER_IS_BETTER else others >= limit - slack
    best = np.fmin if rate in LOWER_IS_BETTER else np.fmax
    return best.reduce(np.where(allowed, values, np.nan), axis=-1)


def top(histogram: Histogram, rows: Amount) -> Confusion:
    """Flag this many of the best rows, taking a share of the cell in which that number ends.

    Places that no row fills are wasted, as in ranking, and so count as false positives.
    """
    tp, fp, fn, tn = cumulative(histogram)
    ends = tp + fp
    tp, fp, fn, tn = (interpolated(rows, ends, counts) for counts in (tp, fp, fn, tn))
    empty = rows - ends[..., -1]
    return Confusion(tp=tp, fp=fp + np.where(empty > 1e-9 * rows, empty, 0), fn=fn, tn=tn)


def total_rows(histogram: Histogram) -> Amount:
    return sum(side.sum(axis=-1).astype(np.float64) for side in histogram[:2])


def lift_table(histogram: Histogram, groups: int) -> LiftTable:
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise ValueError(f"groups must be a whole number of at least 1; got {groups!r}")
    total, found, cells = total_rows(histogram), np.zeros(groups), np.zeros(groups, np.int64)
    ends = total * np.arange(1, groups + 1) / groups
    for fp, tp in zip(*(running_by_piece(side[::-1]) for side in histogram[:2]), strict=True):
        so_far = np.add(tp, fp, dtype=np.float64)
        reached = ends >= so_far[0]  # The other groups have ended in an earlier piece.
        found[reached] = np.interp(ends[reached], so_far, tp)
        cells += np.searchsorted(so_far[:-1], ends)
    positives, rows = np.diff(found, prepend=0), np.diff(ends, prepend=0)
    last = (histogram.lower[-cells] if total else np.full(groups, np.inf)) * histogram.sign + 0.0
    recall = ratio(found, running_total(histogram.positives[::-1]))
    lift = ratio(positives * groups, found[-1])
    return LiftTable(last, rows, positives, lift, ratio(recall * total, ends), recall)
