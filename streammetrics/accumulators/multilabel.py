"""Metrics for rows that may each have any of several labels."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Unpack

from streammetrics.accumulators.base import Names, computed, confusion_of, look
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics, RowAverage, averaged
from streammetrics.inputs.keywords import checked_keywords
from streammetrics.inputs.settings import Options, configure
from streammetrics.inputs.tasks import Columns, Multilabel
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts.confusion import Amount, Confusion
from streammetrics.readouts.operating import Objective
from streammetrics.readouts.reading import PerClass


class MultilabelMetrics(PerClassMetrics, stored_as="multilabel"):
    """A binary problem per label. Labels and scores are both shaped (rows, labels, ...).

    The labels may be a SciPy sparse matrix.

    Args:
        labels: Their names in the order of the columns, or n for 0 to n - 1.
        pos_label: The value that means present. Without it, labels are 0 and 1.
        **options: Those of `BinaryMetrics` less `lower_is_better`, and `class_axis` for labels on
            another axis than 1. `thresholds` may be a dict or a Series, with each label's own.

    >>> m = MultilabelMetrics(["urgent", "billing"])
    >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
    >>> m.labels, m.recall(average=None).tolist()
    (('urgent', 'billing'), [1.0, 0.0])
    """

    @checked_keywords(Options)
    def __init__(
        self,
        labels: Columns,
        *,
        pos_label: Hashable = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(configure(Multilabel, labels, pos_label=pos_label, **options))

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The names, in the order of the columns."""
        return settings_of(self).task.columns or ()

    def confusion(self, threshold: Threshold = None) -> Confusion:
        """A Confusion of arrays, one entry per label.

        Args:
            threshold: One value, or one per label: a list, or a dict or a Series by name. By
                default each label's of `thresholds`, or the first of those, or 0.5.

        >>> m = MultilabelMetrics(2)
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
        >>> m.confusion([0.5, 0.25]).fp.tolist(), m.accuracy([0.5, 0.25])
        ([1, 0], 0.75)
        """
        return look(self, confusion_of, threshold)

    def accuracy(self, threshold: Threshold = None) -> float:
        """The share of (row, label) decisions that are right: 1 less the Hamming loss.

        `threshold` is as for `confusion`.
        """
        return float(averaged(self, "accuracy", "macro", threshold))

    def precision(self, average: RowAverage = "macro", threshold: Threshold = None) -> PerClass:
        """TP / (TP + FP). Averages leave out labels that are neither present nor predicted.

        Args:
            average: "macro", "weighted" (by positives), "micro" (all labels' counts pooled),
                "samples" (the mean of each row's own), or None for an array with a value per label.
            threshold: As for `confusion`.

        >>> m = MultilabelMetrics(2)
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
        >>> m.precision(threshold=0.25), m.f1("micro"), m.iou(None).tolist()
        (0.75, 0.5, [0.5, 0.0])
        """
        return averaged(self, "precision", average, threshold)

    def recall(self, average: RowAverage = "macro", threshold: Threshold = None) -> PerClass:
        """TP / (TP + FN), with `average` and `threshold` as for `precision`."""
        return averaged(self, "recall", average, threshold)

    def f1(self, average: RowAverage = "macro", threshold: Threshold = None) -> PerClass:
        """F1 (Dice), with `average` and `threshold` as for `precision`."""
        return averaged(self, "f1", average, threshold)

    def iou(self, average: RowAverage = "macro", threshold: Threshold = None) -> PerClass:
        """Intersection over union, with `average` and `threshold` as for `precision`."""
        return averaged(self, "iou", average, threshold)

    def best_threshold(
        self,
        metric: str | Objective = "f1",
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
    ) -> dict[Hashable, float]:
        """Each label's best threshold by its name, fit to pass as `threshold`.

        `metric`, `min_precision`, `min_recall` and `max_fpr` are as for `BinaryMetrics`. Where no
        threshold qualifies it is the largest float, and flags nothing.

        >>> m = MultilabelMetrics(["a", "b"])
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
        >>> m.best_threshold(), m.f1(threshold=m.best_threshold())
        ({'a': 0.9, 'b': 0.4}, 1.0)
        """
        limits, held = (min_precision, min_recall, max_fpr), self.copy()
        points = {name: held[name].best_threshold(metric, *limits) for name in self.labels}
        return {
            name: point.threshold if point else sys.float_info.max for name, point in points.items()
        }

    def compute(
        self, threshold: Threshold = None, *, metrics: Names | None = None
    ) -> dict[str, Amount]:
        """Return accuracy and the macro averages, or the named ones, as a dict of plain numbers.

        Args:
            threshold: Where rates are read, as for `confusion`.
            metrics: Names such as "log_loss" or "f1@class=a", or a dict from your own keys to them.

        >>> m = MultilabelMetrics(2)
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
        >>> m.compute(0.25, metrics=["recall"])
        {'recall': 1.0}
        """
        return computed(self, metrics, threshold)
