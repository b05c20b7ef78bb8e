"""Metrics for rows that each belong to one of several classes."""

from collections.abc import Hashable, Iterable
from typing import Any, Unpack

import numpy as np

from streammetrics.accumulators.per_class import Average, PerClassMetrics
from streammetrics.accumulators.summary import Summary
from streammetrics.inputs.arrays import Array
from streammetrics.inputs.settings import Options, configure
from streammetrics.readouts.confusion import Confusion, ratio

_MOST_MATRIX_CLASSES = 1 << 14


class MulticlassMetrics(PerClassMetrics, stored_as="multiclass"):
    """One-against-the-rest curves for each class, and exact rates from each row's top score.

    `classes` is their names in the order of the score columns, or n for 0 to n - 1. Labels are
    names or one-hot rows. The keywords are those of `BinaryMetrics`, less `pos_label`;
    `from_logits` applies softmax before binning.

    >>> m = MulticlassMetrics(["cat", "dog", "fox"])
    >>> m.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4]])
    >>> m.accuracy(), m["dog"].roc_auc()
    (0.5, 1.0)
    """

    def __init__(self, classes: int | Iterable[Hashable], **options: Unpack[Options]) -> None:
        super().__init__(configure("multiclass", classes, **options))

    @property
    def classes(self) -> tuple[Any, ...]:
        """The names, in the order of the score columns."""
        return self._settings.columns or ()

    def _averaged(self) -> Array:
        classes, settings = super()._averaged(), self._settings
        if settings.ignore_label in settings.positions:
            classes[settings.positions[settings.ignore_label]] = False
        return classes

    def _pairs(self) -> tuple[Array, Array, Array]:
        """The true class, predicted class and count of each pair that occurs."""
        with self._lock:
            start = self._settings.histogram_cells + self._settings.width
            cells, counts = self._tally.entries(start)
        return *np.divmod(cells - start, self._settings.width), counts

    def confusion_matrix(self) -> Array:
        """Counts with true classes as rows and predicted ones as columns."""
        width = self._settings.width
        if width > _MOST_MATRIX_CLASSES:
            raise ValueError(
                f"a matrix of {width:,} classes would take {8 * width**2 / 1e9:.0f} GB; use "
                "confusion() for counts per class, or most_confused()"
            )
        true, predicted, counts = self._pairs()
        matrix = np.zeros((width, width), counts.dtype)
        matrix[true, predicted] = counts
        return matrix

    def most_confused(self, n: int = 10) -> list[tuple[Any, Any, Any]]:
        """The `n` commonest mistakes, as (true class, predicted class, count)."""
        true, predicted, counts = self._pairs()
        wrong = np.flatnonzero(true != predicted)
        top = wrong[np.argsort(-counts[wrong], kind="stable")[:n]]
        return [(self.classes[true[i]], self.classes[predicted[i]], counts[i].item()) for i in top]

    def confusion(self) -> Confusion:
        """A Confusion of arrays, one entry per class, from each row's top score."""
        true, predicted, counts = self._pairs()
        tp, fp, fn = np.zeros((3, self._settings.width), counts.dtype)
        hit = true == predicted
        tp[true[hit]] = counts[hit]
        np.add.at(fp, predicted[~hit], counts[~hit])
        np.add.at(fn, true[~hit], counts[~hit])
        return Confusion(tp=tp, fp=fp, fn=fn, tn=np.maximum(counts.sum() - tp - fp - fn, 0))

    def accuracy(self, top_k: int = 1) -> float:
        """The share of rows whose class is among the `top_k` scores. The first of a tie leads."""
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise ValueError(f"top_k must be a whole number of at least 1; got {top_k!r}")
        with self._lock:
            start = self._settings.histogram_cells
            ranks, counts = self._tally.entries(start, start + self._settings.width)
        return float(ratio(counts[ranks - start < top_k].sum(), counts.sum()))

    def precision(self, average: Average = "macro") -> Any:
        """TP / (TP + FP). Averages leave out classes that are neither present nor predicted."""
        return self._rate(self.confusion(), "precision", average)

    def recall(self, average: Average = "macro") -> Any:
        """TP / (TP + FN), averaged as `precision` is."""
        return self._rate(self.confusion(), "recall", average)

    def f1(self, average: Average = "macro") -> Any:
        """F1 (Dice), averaged as `precision` is."""
        return self._rate(self.confusion(), "f1", average)

    def iou(self, average: Average = "macro") -> Any:
        """Intersection over union, averaged as `precision` is."""
        return self._rate(self.confusion(), "iou", average)

    def compute(self) -> dict[str, Any]:
        """Return accuracy and the macro averages as a flat dict of plain numbers."""
        with self._lock:
            return self._headlines(self.confusion(), self.accuracy())

    def summary(self) -> Summary:
        """Return a readable table. Notebooks show it as HTML."""
        with self._lock:
            return self._summary(self.confusion())
