"""What multiclass and multilabel metrics share: one histogram pair per class, and averages."""

import math
from typing import Any, Literal

import numpy as np

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.inputs.arrays import Array
from streammetrics.readouts import ranking
from streammetrics.readouts.confusion import Confusion, ratio

Average = Literal["macro", "weighted", "micro"] | None

_SUMMARY_CLASSES = 30


def _check_average(average: Average) -> None:
    if average not in ("macro", "weighted", "micro", None):
        raise ValueError(f"average must be 'macro', 'weighted', 'micro' or None; got {average!r}")


def _mean(values: Array, included: Array, positives: Array, average: Average) -> float:
    weights = positives[included] if average == "weighted" else np.ones(included.sum())
    return float(ratio(np.sum(values[included] * weights), weights.sum(dtype=np.float64)))


class PerClassMetrics(Metrics):
    """`average` is "macro", "weighted" (by positives), "micro", or None for an array."""

    _READOUTS: tuple[str, ...] = (*summary.HEADLINES, "iou")

    def update(
        self, y_true: Any, y_score: Any, *, sample_weight: Any = None, mask: Any = None
    ) -> None:
        """Count a batch of scores shaped (rows, classes) or (rows, classes, ...).

        `sample_weight` and `mask` align with the labels' leading axes. A bad batch raises
        ValueError and changes nothing.
        """
        self._add_batch(self._line_up(y_true, y_score, sample_weight, mask))

    def __getitem__(self, name: Any) -> BinaryMetrics:
        """One class against the rest, as a copy."""
        return BinaryMetrics._of(self._column(name, "binary"))._publish()

    __iter__ = None  # Python would otherwise try m[0], m[1], ...

    @property
    def positives(self) -> Array:
        """Per class, the number of its rows or their total weight."""
        with self._lock:
            return np.asarray(self._histograms()[:, 1].sum(axis=1))

    @property
    def negatives(self) -> Array:
        """Per class, the number of other rows or their total weight."""
        with self._lock:
            return np.asarray(self._histograms()[:, 0].sum(axis=1))

    def _averaged(self) -> Array:
        """Which classes may enter an average."""
        return np.ones(self._settings.width, bool)

    def _ranking(self, average: Average) -> dict[str, Any]:
        _check_average(average)
        with self._lock:
            counts: Any = self._histograms() if average == "micro" else self._in_rank_order()
            if average == "micro":
                fits = self._tally.rows * len(counts) < 2**63 and not self._tally.weighted
                classes = self._averaged()[:, None, None]
                counts = np.sum(
                    counts, 0, np.int64 if fits else np.float64, keepdims=True, where=classes
                )
            found, positives = ranking.bounded_metrics(counts)
        if average is None:
            return found
        return {name: _mean(v, ~np.isnan(v), positives, average) for name, v in found.items()}

    def roc_auc(self, average: Average = "macro") -> Any:
        """One-against-the-rest AUC. Averages leave out the classes for which it is undefined."""
        return self._ranking(average)["roc_auc"]

    def average_precision(self, average: Average = "macro") -> Any:
        """One-against-the-rest average precision, averaged as `roc_auc` is."""
        return self._ranking(average)["average_precision"]

    def roc_auc_bounds(self, average: Average = "macro") -> tuple[Any, Any]:
        """(low, high), which contain the AUC of the unbinned scores."""
        found = self._ranking(average)
        return found["roc_auc_low"], found["roc_auc_high"]

    def average_precision_bounds(self, average: Average = "macro") -> tuple[Any, Any]:
        """(low, high), which contain the average precision of the unbinned scores."""
        found = self._ranking(average)
        return found["average_precision_low"], found["average_precision_high"]

    def _rate(self, points: Confusion, name: str, average: Average) -> Any:
        _check_average(average)
        classes = self._averaged()
        if average is None:
            return np.where(classes, getattr(points, name), np.nan)
        seen = classes & ((points.tp > 0) | (points.fp > 0) | (points.fn > 0))
        if average != "micro":
            values = np.nan_to_num(getattr(points, name))
            return _mean(values, seen, points.tp + points.fn, average)
        return np.nan_to_num(getattr(pooled(points, seen), name)).item() if seen.any() else math.nan

    def _headlines(self, points: Confusion, accuracy: float) -> dict[str, Any]:
        values = {"count": self.count} | self._ranking("macro")
        rates = {name: self._rate(points, name, "macro") for name in ("precision", "recall", "f1")}
        return values | {"accuracy": accuracy} | rates

    def _by_class(self, points: Confusion) -> list[dict[str, Any]]:
        columns = {
            "positives": points.tp + points.fn,
            **{
                name: found
                for name, found in self._ranking(None).items()
                if name in summary.BOUNDED
            },
            **{name: self._rate(points, name, None) for name in ("precision", "recall", "f1")},
        }
        return [
            {"name": name} | {key: column[i].item() for key, column in columns.items()}
            for i, name in enumerate(self._settings.columns or ())
        ]

    def _summary(self, points: Confusion) -> summary.Summary:
        values, classes = self.compute(), self._by_class(points)
        table = [["Class", "Positives", "ROC AUC", "Avg precision", "Precision", "Recall", "F1"]]
        for name, *figures in map(dict.values, classes[:_SUMMARY_CLASSES]):
            table.append([str(name), *map(summary.number, figures)])
        remarks = summary.notes(values, self.skipped)
        if len(classes) > _SUMMARY_CLASSES:
            remarks.append(f"The first {_SUMMARY_CLASSES} classes are shown; use average=None.")
        title = f"{values['count']:,} rows, macro averages over {len(classes):,} classes"
        return summary.summarize(title, values, [table], remarks)


def pooled(points: Confusion, classes: Any = slice(None)) -> Confusion:
    counts = {name: getattr(points, name)[classes] for name in ("tp", "fp", "fn", "tn")}
    return Confusion(**{name: count.sum(dtype=np.float64) for name, count in counts.items()})
