"""Metrics for rows that each belong to one of several classes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Unpack

import numpy as np

from streammetrics.accumulators.base import (
    Names,
    Statistic,
    computed,
    look,
    read,
    tally_of,
)
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.accumulators.per_class import PerClassMetrics, averaged
from streammetrics.accumulators.resampling import bootstrapped
from streammetrics.inputs.keywords import checked_keywords
from streammetrics.inputs.multiclass import Multiclass
from streammetrics.inputs.settings import Options, configure
from streammetrics.inputs.tasks import Columns
from streammetrics.readouts import intervals
from streammetrics.readouts.class_readings import MulticlassReading
from streammetrics.readouts.confusion import Amount, Confusion
from streammetrics.readouts.reading import Average, PerClass
from streammetrics.runtime.aliases import Array, Ints

_MOST_MATRIX_CLASSES = 1 << 14


class MulticlassMetrics(PerClassMetrics, stored_as="multiclass"):
    """One-against-the-rest curves for each class, and exact rates from each row's top score.

    Scores are shaped (rows, classes). Labels are shaped (rows,), or are one-hot rows.

    Args:
        classes: Their names in the order of the score columns, or n for 0 to n - 1.
        curves: False keeps the confusion matrix alone, and also takes predicted classes as scores.
        **options: Those of `BinaryMetrics`, less `pos_label` and `lower_is_better`. `from_logits`
            applies softmax first. `class_axis=-1` is for (batch, sequence, classes).

    >>> m = MulticlassMetrics(["cat", "dog", "fox"])
    >>> m.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4]])
    >>> m.classes, m.accuracy(), m["dog"].roc_auc()
    (('cat', 'dog', 'fox'), 0.5, 1.0)
    """

    @checked_keywords(Options)
    def __init__(
        self, classes: Columns, *, curves: bool = True, **options: Unpack[Options]
    ) -> None:
        super().__init__(configure(Multiclass, classes, curves=curves, **options))

    @property
    def classes(self) -> tuple[Hashable, ...]:
        """The names, in the order of the score columns."""
        return settings_of(self).task.columns or ()

    def confusion_matrix(self) -> Array:
        """Counts shaped (classes, classes), with true classes as rows, predicted ones as columns.

        >>> m = MulticlassMetrics(2, curves=False)
        >>> m.update([0, 0, 1], [0, 1, 1])
        >>> m.confusion_matrix().tolist(), m.most_confused(), m.confusion().fp.tolist()
        ([[1, 1], [0, 1]], [(0, 1, 1)], [0, 1])
        """
        width = len(self.classes)
        if width > _MOST_MATRIX_CLASSES:
            raise ValueError(
                f"a matrix of {width:,} classes would take {8 * width**2 / 1e9:.0f} GB; use "
                "confusion() for counts per class, or most_confused()"
            )
        true, predicted, counts = pairs_of(self)
        matrix = np.zeros((width, width), counts.dtype)
        matrix[true, predicted] = counts
        return matrix

    def most_confused(self, n: int = 10) -> list[tuple[Hashable, Hashable, float]]:
        """The `n` commonest mistakes, as (true class, predicted class, count)."""
        true, predicted, counts = pairs_of(self)
        wrong = np.flatnonzero(true != predicted)
        top = wrong[np.argsort(-counts[wrong], kind="stable")[:n]]
        return [(self.classes[true[i]], self.classes[predicted[i]], counts[i].item()) for i in top]

    def confusion(self) -> Confusion:
        """A Confusion of arrays, one entry per class, from each row's top score."""
        points: Confusion = look(self, lambda r: r.confusion)
        return points

    def accuracy(self, top_k: int = 1) -> float:
        """The share of rows whose class is among the `top_k` scores. The first of a tie leads."""
        return read(self, "accuracy", top_k=top_k)

    def precision(self, average: Average = "macro") -> PerClass:
        """TP / (TP + FP). Averages leave out classes that are neither present nor predicted.

        Args:
            average: "macro", "weighted" (by positives), "micro" (all classes' counts pooled), or
                None for an array with a value per class.

        >>> m = MulticlassMetrics(2, curves=False)
        >>> m.update([0, 0, 1], [0, 1, 1])
        >>> m.precision(None).tolist(), m.recall(), round(m.f1(), 2), m.iou("micro")
        ([1.0, 0.5], 0.75, 0.67, 0.5)
        """
        return averaged(self, "precision", average)

    def recall(self, average: Average = "macro") -> PerClass:
        """TP / (TP + FN), with `average` as for `precision`."""
        return averaged(self, "recall", average)

    def f1(self, average: Average = "macro") -> PerClass:
        """F1 (Dice), with `average` as for `precision`."""
        return averaged(self, "f1", average)

    def iou(self, average: Average = "macro") -> PerClass:
        """Intersection over union, with `average` as for `precision`."""
        return averaged(self, "iou", average)

    def mcc(self) -> float:
        """Matthews correlation of the confusion matrix.

        >>> m = MulticlassMetrics(2, curves=False)
        >>> m.update([0, 0, 1], [0, 1, 1])
        >>> round(m.mcc(), 2), round(m.kappa(), 2), m.balanced_accuracy()
        (0.5, 0.4, 0.75)
        """
        return read(self, "mcc")

    def kappa(self, weights: str | None = None) -> float:
        """Cohen's kappa.

        Args:
            weights: "linear" or "quadratic" weighs a miss by its distance in `classes`.
        """
        return read(self, "kappa", weights=weights)

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return read(self, "balanced_accuracy")

    def log_loss(self) -> float:
        """The mean negative log of the true class's probability, in nats.

        >>> m = MulticlassMetrics(3)
        >>> m.update([0], [[0.5, 0.25, 0.25]])
        >>> round(m.log_loss(), 3), m.brier(), m.calibration_error()
        (0.693, 0.375, 0.5)
        """
        return read(self, "log_loss")

    def brier(self) -> float:
        """The mean squared distance from the one-hot row; half of that for two classes."""
        return read(self, "brier")

    def calibration_error(self, n_bins: int = 10, strategy: str = "uniform") -> float:
        """The expected calibration error of the top score, against whether it is right.

        `n_bins` and `strategy` are as for `BinaryMetrics.calibration_curve`.
        """
        return read(self, "calibration_error", n_bins=n_bins, strategy=strategy)

    def confidence(self) -> BinaryMetrics:
        """Each row's top score, as a positive where it is right. It is a copy.

        Its precision at a threshold is the accuracy of the rows that are not abstained on, and
        `flagged` is their share.

        >>> m = MulticlassMetrics(2)
        >>> m.update([0, 1, 1], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
        >>> m.confidence().best_threshold("recall", min_precision=1).threshold
        0.8
        """
        settings_of(self).task.need_curves()
        if (top := MulticlassReading(tally_of(self)).top) is None:
            raise ValueError("some rows come from a shard of format 1, which has no top scores")
        return like(None, top.tally)

    def bootstrap(
        self,
        statistic: Statistic,
        level: float = 0.95,
        seed: int | None = None,
        *,
        resamples: int = 1000,
    ) -> intervals.Interval:
        """(low, high): as `interval`, but also for a function of the confusion matrix or ranks.

        Args:
            statistic: A read-out's name, or a function of an accumulator that returns a number.
            level: The share of such intervals that should hold the true value.
            seed: Makes the result repeatable.
            resamples: How many times the rows are drawn again.

        >>> m = MulticlassMetrics(2, curves=False)
        >>> m.update([0, 0, 1] * 20, [0, 1, 1] * 20)
        >>> low, high = m.bootstrap("accuracy", seed=0, resamples=200)
        >>> low < m.accuracy() < high
        True
        """
        return bootstrapped(self, statistic, level, seed, resamples)

    def compute(self, *, metrics: Names | None = None) -> dict[str, Amount]:
        """Return accuracy and the macro averages, or the named ones, as a dict of plain numbers.

        Args:
            metrics: Names such as "mcc" or "f1@class=cat", or a dict from your own keys to them.

        >>> m = MulticlassMetrics(3)
        >>> m.update([0, 1], [[0.7, 0.2, 0.1], [0.1, 0.4, 0.5]])
        >>> m.compute(metrics=["accuracy", "accuracy@top_k=2"])
        {'accuracy': 0.5, 'accuracy@top_k=2': 1.0}
        """
        return computed(self, metrics)


def pairs_of(metrics: MulticlassMetrics) -> tuple[Ints, Ints, Array]:
    """The true class, predicted class and count of each pair that occurs."""
    true, predicted, counts, _ = look(metrics, lambda r: r.pairs)
    return true, predicted, counts
