"""Four counts and every rate that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

# A number, or an array with one per threshold or class. A union would make every use need a cast.
Amount = Any

OPEN = 0.05  # A rate whose bounds are wider than this is NaN.
# A rate that is undefined where no row is flagged, or every row, is defined one row away. This
# share of some rows stands for that row, and changes no sum.
SLIVER = 2.0**-60

_Formula = TypeVar("_Formula", bound=Callable[..., Amount])

_PLAIN = (int, float)  # These go without NumPy, which takes ten times as long over one number.


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Amount:
    """Divide in float64: NaN where undefined, and a plain float for scalars."""
    if type(numerator) in _PLAIN and type(denominator) in _PLAIN:
        return float(numerator) / float(denominator) if denominator else math.nan  # type: ignore[arg-type]
    top, bottom = np.asarray(numerator, np.float64), np.asarray(denominator, np.float64)
    with np.errstate(all="ignore"):
        result = np.where(bottom != 0, top / bottom, np.nan)
    return result if result.ndim else float(result)


def is_open(value: Amount, low: Amount, high: Amount, most: float = OPEN) -> Amount:
    """Whether bounds are over `most` apart: as a share of the value, where that is over 1."""
    with np.errstate(invalid="ignore"):
        return np.subtract(high, low) > most * np.fmax(np.abs(value), 1)


def _rate(formula: _Formula) -> _Formula:
    """Make a rate NaN where the uncertain rows leave it open."""

    @wraps(formula)
    def rate(point: "Confusion", *arguments: float, **keywords: float) -> Amount:
        value = formula(point, *arguments, **keywords)
        if point.uncertain_positives is None:
            return value
        others = formula(corners(point, point.uncertain_positives), *arguments, **keywords)
        open_ = is_open(value, np.fmin.reduce(others), np.fmax.reduce(others))
        return np.where(open_, np.nan, value) if np.ndim(value) else math.nan if open_ else value

    return cast(_Formula, rate)


@dataclass(frozen=True, kw_only=True, eq=False)
class Confusion:
    """Counts at a threshold, as numbers or as arrays of one shape. An undefined rate is NaN.

    Attributes:
        tp: Positives that are flagged.
        fp: Negatives that are flagged.
        fn: Positives that are not.
        tn: Negatives that are not.
        threshold: The one that was used, if any.
        uncertain: The rows that rounding the threshold down to a bin's edge may have moved. It
            describes the question, not the counts, so ``==`` ignores it.
        uncertain_positives: The positives among those, if there are any such rows. A rate that
            they could move by over 0.05 is NaN.

    >>> c = Confusion(tp=3, fp=3, fn=1, tn=9)
    >>> c.precision, c.recall, c.specificity, c.npv
    (0.5, 0.75, 0.75, 0.9)
    >>> c.tpr, c.tnr, c.fpr, c.fnr
    (0.75, 0.75, 0.25, 0.25)
    >>> c.accuracy, c.balanced_accuracy, c.youden, c.lift
    (0.75, 0.75, 0.5, 2.0)
    >>> [round(rate, 2) for rate in (c.f1, c.fbeta(2), c.iou, c.mcc, c.kappa)]
    [0.6, 0.68, 0.43, 0.45, 0.43]
    """

    tp: Amount
    fp: Amount
    fn: Amount
    tn: Amount
    threshold: Amount = None
    uncertain: Amount = 0
    uncertain_positives: Amount = None

    def __post_init__(self) -> None:
        for name in ("tp", "fp", "fn", "tn"):
            count = getattr(self, name)
            if not (count >= 0 if type(count) in _PLAIN else np.all(np.asarray(count) >= 0)):
                raise ValueError(f"{name} must be 0 or more; got {count!r}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Confusion):
            return NotImplemented
        names = ("tp", "fp", "fn", "tn", "threshold")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def _shares(self) -> list[Amount]:
        """Scale the counts exactly, so that their products neither overflow nor vanish."""
        given = self.tp, self.fp, self.fn, self.tn
        if all(type(count) is int for count in given):
            return [math.ldexp(count, -sum(given).bit_length()) for count in given]
        counts = [np.asarray(count, np.float64) for count in given]
        _, exponent = np.frexp(sum(counts))
        return [np.ldexp(count, -exponent) for count in counts]

    @property
    @_rate
    def accuracy(self) -> Amount:
        """(TP + TN) / all."""
        tp, fp, fn, tn = self._shares()
        return ratio(tp + tn, tp + fp + fn + tn)

    @property
    @_rate
    def precision(self) -> Amount:
        """TP / (TP + FP)."""
        return _share(self.tp, self.fp)

    @property
    @_rate
    def recall(self) -> Amount:
        """TP / (TP + FN)."""
        return _share(self.tp, self.fn)

    @property
    @_rate
    def specificity(self) -> Amount:
        """TN / (TN + FP)."""
        return _share(self.tn, self.fp)

    tpr = recall
    tnr = specificity

    @property
    @_rate
    def fpr(self) -> Amount:
        """FP / (FP + TN)."""
        return _share(self.fp, self.tn)

    @property
    @_rate
    def fnr(self) -> Amount:
        """FN / (FN + TP)."""
        return _share(self.fn, self.tp)

    @property
    @_rate
    def npv(self) -> Amount:
        """TN / (TN + FN)."""
        return _share(self.tn, self.fn)

    @property
    @_rate
    def f1(self) -> Amount:
        """2 TP / (2 TP + FP + FN), also known as Dice."""
        return self.fbeta(1.0)

    @_rate
    def fbeta(self, beta: float) -> Amount:
        """The F-score in which recall weighs `beta` times as much as precision."""
        if not 0 <= beta < np.inf:
            raise ValueError(f"beta must be finite and 0 or more; got {beta!r}")
        tp, fp, fn, _ = self._shares()
        return _share((1 + beta**2) * tp, beta**2 * fn + fp)

    @property
    @_rate
    def iou(self) -> Amount:
        """TP / (TP + FP + FN), also known as Jaccard."""
        return _share(self.tp, np.add(self.fp, self.fn, dtype=np.float64))

    @property
    @_rate
    def balanced_accuracy(self) -> Amount:
        """The mean of recall and specificity."""
        return (self.recall + self.specificity) / 2

    @property
    @_rate
    def youden(self) -> Amount:
        """Recall less the false positive rate."""
        return self.recall - self.fpr

    @property
    @_rate
    def mcc(self) -> Amount:
        """Matthews correlation."""
        tp, fp, fn, tn = self._shares()
        spread = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
        return correlation(ratio(tp * tn - fp * fn, spread))

    @property
    @_rate
    def kappa(self) -> Amount:
        """Cohen's kappa."""
        tp, fp, fn, tn = self._shares()
        return correlation(
            ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
        )

    @property
    @_rate
    def lift(self) -> Amount:
        """Precision over prevalence."""
        tp, fp, fn, tn = self._shares()
        return ratio(self.precision, _share(tp + fn, fp + tn))


def correlation(value: Amount) -> Amount:
    """Take back what rounding has carried past 1 or -1."""
    return np.clip(value, -1, 1) if np.ndim(value) else max(min(value, 1.0), -1.0)


def corners(point: Confusion, positives: Amount) -> Confusion:
    """The counts if all or none of the uncertain positives, and negatives, are in fact flagged.

    They lie along a new first axis. Every rate is at its least and its most among these four.
    """
    negatives, outer = np.maximum(point.uncertain - positives, 0), np.multiply.outer
    by_turns, by_halves = np.array([[1, SLIVER, 1, SLIVER], [1, 1, SLIVER, SLIVER]])
    return Confusion(
        tp=np.maximum(point.tp - positives, 0) + outer(by_turns, positives),
        fp=np.maximum(point.fp - negatives, 0) + outer(by_halves, negatives),
        fn=point.fn + outer(by_turns[::-1], positives),
        tn=point.tn + outer(by_halves[::-1], negatives),
    )


def point_at(points: Confusion, index: int) -> Confusion:
    values = {field.name: np.asarray(getattr(points, field.name)) for field in fields(points)}
    return Confusion(**{k: (v[index] if v.ndim else v).item() for k, v in values.items()})


def _share(part: Amount, rest: Amount) -> Amount:
    if type(part) in _PLAIN and type(rest) in _PLAIN:
        return ratio(part, float(part) + float(rest))
    return ratio(part, np.asarray(part, np.float64) + np.asarray(rest, np.float64))


RATES = tuple(name for name, member in vars(Confusion).items() if isinstance(member, property))
LOWER_IS_BETTER = ("fpr", "fnr")
