"""Metrics for rows that each belong to one of several classes."""

from collections.abc import Hashable, Iterable
from typing import Unpack

import numpy as np

from streammetrics.accumulators.base import computed, look
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics, rate
from streammetrics.aliases import Array, Ints
from streammetrics.inputs.settings import Options, configure
from streammetrics.inputs.tasks import Columns, Multiclass
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.reading import Average, PerClass

_MOST_MATRIX_CLASSES = 1 << 14


class MulticlassMetrics(PerClassMetrics, stored_as="multiclass"):
    """One-against-the-rest curves for each class, and exact rates from each row's top score.

    `classes` is their names in the order of the score columns, or n for 0 to n - 1. Labels are
    names or one-hot rows. The keywords are those of `BinaryMetrics`, less `pos_label`;
    `from_logits` applies softmax first.

    >>> m = MulticlassMetrics(["cat", "dog", "fox"])
    >>> m.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4]])
    >>> m.accuracy(), m["dog"].roc_auc()
    (0.5, 1.0)
    """

    def __init__(self, classes: Columns, **options: Unpack[Options]) -> None:
        super().__init__(configure(Multiclass, classes, **options))

    @property
    def classes(self) -> tuple[Hashable, ...]:
        """The names, in the order of the score columns."""
        return settings_of(self).task.columns or ()

    def confusion_matrix(self) -> Array:
        """Counts with true classes as rows and predicted ones as columns."""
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
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise ValueError(f"top_k must be a whole number of at least 1; got {top_k!r}")
        return float(look(self, lambda r: r.accuracy(top_k)))

    def precision(self, average: Average = "macro") -> PerClass:
        """TP / (TP + FP). Averages leave out classes that are neither present nor predicted."""
        return rate(self, "precision", average)

    def recall(self, average: Average = "macro") -> PerClass:
        """TP / (TP + FN), averaged as `precision` is."""
        return rate(self, "recall", average)

    def f1(self, average: Average = "macro") -> PerClass:
        """F1 (Dice), averaged as `precision` is."""
        return rate(self, "f1", average)

    def iou(self, average: Average = "macro") -> PerClass:
        """Intersection over union, averaged as `precision` is."""
        return rate(self, "iou", average)

    def compute(self, *, metrics: Iterable[str] | None = None) -> dict[str, float]:
        """Return accuracy and the macro averages, or the named ones, as a dict of plain numbers."""
        return computed(self, metrics)


def pairs_of(metrics: MulticlassMetrics) -> tuple[Ints, Ints, Array]:
    """The true class, predicted class and count of each pair that occurs."""
    true, predicted, counts = look(metrics, lambda r: r.pairs)
    return true, predicted, counts
