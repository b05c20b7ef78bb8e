"""Metrics for rows that may each have any of several labels."""

from collections.abc import Hashable, Iterable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.accumulators.per_class import Average, PerClassMetrics, pooled
from streammetrics.accumulators.summary import Summary
from streammetrics.inputs.settings import Options, configure
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.curves import snap


class MultilabelMetrics(PerClassMetrics, stored_as="multilabel"):
    """A binary problem per label. Labels and scores are both shaped (rows, labels, ...).

    `labels` is their names in the order of the columns, or n for 0 to n - 1. The keywords are
    those of `BinaryMetrics`. A `threshold` is one value, or one per label.

    >>> m = MultilabelMetrics(["urgent", "billing"])
    >>> m.update([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
    >>> m.recall(average=None).tolist(), m.recall(threshold=[0.75, 0.25])
    ([1.0, 0.0], 1.0)
    """

    _READOUTS = (*PerClassMetrics._READOUTS, "threshold")

    def __init__(
        self,
        labels: int | Iterable[Hashable],
        *,
        pos_label: Hashable = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(configure("multilabel", labels, pos_label=pos_label, **options))

    @property
    def labels(self) -> tuple[Any, ...]:
        """The names, in the order of the columns."""
        return self._settings.columns or ()

    def confusion(self, threshold: ArrayLike | None = None) -> Confusion:
        """A Confusion of arrays, one entry per label."""
        with self._lock:
            settings = self._settings
            given = np.asarray(
                settings.default_threshold if threshold is None else threshold, float
            )
            if given.shape not in ((), (settings.width,)):
                raise ValueError(
                    f"threshold must be one number, or one for each of the {settings.width} "
                    f"labels; got shape {given.shape}"
                )
            wanted = np.broadcast_to(given, settings.width).tolist()
            snapped = {t: snap(settings.bins.edges, settings.thresholds, t) for t in set(wanted)}
            rows = []
            for counts, (first, _, exact) in zip(
                self._histograms(), map(snapped.__getitem__, wanted), strict=True
            ):
                flagged, passed = counts[:, first:].sum(axis=1), counts[:, :first].sum(axis=1)
                rows.append([*flagged, *passed, 0 if exact else counts[:, first].sum()])
        fp, tp, tn, fn, uncertain = np.array(rows).T
        used = np.array([snapped[t][1] for t in wanted])
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=uncertain)

    def accuracy(self, threshold: ArrayLike | None = None) -> float:
        """The share of (row, label) decisions that are right: 1 less the Hamming loss."""
        return float(pooled(self.confusion(threshold)).accuracy)

    def precision(self, average: Average = "macro", threshold: ArrayLike | None = None) -> Any:
        """TP / (TP + FP). Averages leave out labels that are neither present nor predicted."""
        return self._rate(self.confusion(threshold), "precision", average)

    def recall(self, average: Average = "macro", threshold: ArrayLike | None = None) -> Any:
        """TP / (TP + FN), averaged as `precision` is."""
        return self._rate(self.confusion(threshold), "recall", average)

    def f1(self, average: Average = "macro", threshold: ArrayLike | None = None) -> Any:
        """F1 (Dice), averaged as `precision` is."""
        return self._rate(self.confusion(threshold), "f1", average)

    def iou(self, average: Average = "macro", threshold: ArrayLike | None = None) -> Any:
        """Intersection over union, averaged as `precision` is."""
        return self._rate(self.confusion(threshold), "iou", average)

    def compute(self, threshold: float | None = None) -> dict[str, Any]:
        """Return accuracy and the macro averages as a flat dict of plain numbers."""
        with self._lock:
            points = self.confusion(None if threshold is None else float(threshold))
            values = self._headlines(points, pooled(points).accuracy)
        return values | {"threshold": points.threshold[0].item()}

    def summary(self) -> Summary:
        """Return a readable table. Notebooks show it as HTML."""
        with self._lock:
            return self._summary(self.confusion())
