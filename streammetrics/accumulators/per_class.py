"""What multiclass and multilabel metrics share: one pair of histograms per class, and averages."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

import numpy as np

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Accumulator, Metrics, look
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import add_batch, like, settings_of
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts import naming
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.figure import Figure
from streammetrics.readouts.reading import Average, PerClass
from streammetrics.runtime.aliases import Array, Labels, Numbers
from streammetrics.stores.tally import Tally

RowAverage = Average | Literal["samples"]


class PerClassMetrics(Metrics):
    """`average` is "macro", "weighted" (by positives), "micro", or None for an array."""

    def update(
        self,
        y_true: Labels,
        y_score: Numbers,
        *,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> None:
        """Count a batch. A bad one raises ValueError and changes nothing.

        Args:
            y_true: Multiclass: names shaped (rows,), or one-hot rows. Multilabel: as `y_score`.
            y_score: Shaped (rows, classes), or with more axes as `class_axis` says.
            sample_weight: A weight for each row, or for each entry of the labels' leading axes.
            mask: Shaped as the weights. Rows where it is false are left out unchecked.
        """
        add_batch(self, y_true, y_score, sample_weight, mask)

    def __getitem__(self, name: Hashable) -> BinaryMetrics:
        """The class or label `name` against the rest, as a copy."""
        return like(None, column_of(self, name))

    __iter__ = None  # Python would otherwise try m[0], m[1], ...

    @property
    def positives(self) -> Array:
        """Per class, the number of its rows or their total weight.

        >>> from streammetrics import MulticlassMetrics
        >>> m = MulticlassMetrics(2)
        >>> m.update([0, 1, 1], [[0.8, 0.2], [0.4, 0.6], [0.7, 0.3]])
        >>> m.positives.tolist(), m.negatives.tolist()
        ([1, 2], [2, 1])
        """
        return np.asarray(look(self, lambda r: r.totals(1)))

    @property
    def negatives(self) -> Array:
        """Per class, the number of other rows or their total weight."""
        return np.asarray(look(self, lambda r: r.totals(0)))

    def _bounds(self, name: str, average: Average) -> tuple[PerClass, PerClass]:
        return look(self, lambda r: Figure(CATALOG[name], r).bounds, average=average)

    def roc_auc(self, average: Average = "macro") -> PerClass:
        """One-against-the-rest AUC. Averages leave out the classes for which it is undefined.

        Args:
            average: "macro", "weighted" (by positives), "micro" (all classes' scores pooled), or
                None for an array with a value per class.

        >>> from streammetrics import MultilabelMetrics
        >>> m = MultilabelMetrics(2)
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.6], [0.2, 0.4]])
        >>> m.roc_auc(), m.roc_auc(None).tolist(), m.average_precision()
        (0.5, [1.0, 0.0], 0.75)
        """
        return averaged(self, "roc_auc", average)

    def average_precision(self, average: Average = "macro") -> PerClass:
        """One-against-the-rest average precision, with `average` as for `roc_auc`."""
        return averaged(self, "average_precision", average)

    def roc_auc_bounds(self, average: Average = "macro") -> tuple[PerClass, PerClass]:
        """(low, high) around the AUC of the unbinned scores, with `average` as for `roc_auc`.

        >>> from streammetrics import MultilabelMetrics
        >>> m = MultilabelMetrics(2)
        >>> m.update([[1, 0], [0, 1]], [[0.9, 0.6], [0.2, 0.4]])
        >>> m.roc_auc_bounds(), m.average_precision_bounds()
        ((0.5, 0.5), (0.75, 0.75))
        """
        return self._bounds("roc_auc", average)

    def average_precision_bounds(self, average: Average = "macro") -> tuple[PerClass, PerClass]:
        """(low, high) around the unbinned average precision, with `average` as for `roc_auc`."""
        return self._bounds("average_precision", average)

    def summary(self) -> summary.Summary:
        """Return a table like scikit-learn's classification report. Notebooks show it as HTML.

        >>> from streammetrics import MulticlassMetrics
        >>> MulticlassMetrics(3).summary().splitlines()[0]
        '0 rows, macro averages over 3 classes'
        """
        return look(self, summary.of_classes)


def column_of(accumulator: Accumulator, name: Hashable) -> Tally:
    position = settings_of(accumulator).task.position(name)
    column: Tally = look(accumulator, lambda r: r.tally.column(position))
    return column


def averaged(
    metrics: PerClassMetrics, name: str, average: RowAverage, threshold: Threshold = None
) -> PerClass:
    if average == "samples":
        readout = naming.named(f"{name}@average=samples", settings_of(metrics).task.form)
        return look(metrics, readout.of, threshold)
    return look(metrics, CATALOG[name].of, threshold, average)
