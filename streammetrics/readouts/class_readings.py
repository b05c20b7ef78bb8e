"""Readings of several columns."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.readouts import agreement, calibration, ranking
from streammetrics.readouts.confusion import Confusion, ratio
from streammetrics.readouts.histogram import histograms
from streammetrics.readouts.ranking import Bounded
from streammetrics.readouts.reading import Average, PerClass, Reading
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.caching import cached
from streammetrics.stores.cells import Cells, gathered, wide
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

_AGREEMENT: dict[str, Callable[..., float]] = {
    "mcc": agreement.mcc,
    "kappa": agreement.kappa,
    "balanced_accuracy": agreement.balanced_accuracy,
}


class MultilabelReading(Reading):
    """What `Reading` gives of one column is here averaged over the columns."""

    @cached
    def averaged(self) -> Bools:
        """Which columns may enter an average."""
        return np.ones(self.settings.task.width, bool)

    @cached
    def confusion(self) -> Confusion:
        width, given = self.settings.task.width, np.asarray(self.threshold, float)
        if given.shape not in ((), (width,)):
            raise ValueError(
                f"threshold must be one number, or one for each of the {width} labels; "
                f"got shape {given.shape}"
            )
        wanted = np.broadcast_to(given, width).tolist()
        cuts = {threshold: self.cut(threshold) for threshold in set(wanted)}
        columns = histograms(self.store, self.settings.thresholds)
        rows = [cuts[t].counts(column) for t, column in zip(wanted, columns, strict=True)]
        tp, fp, fn, tn, used, moved = map(np.array, zip(*rows, strict=True))
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=moved)

    def _pooled_store(self) -> Store:
        cells, layout = self.store.cells, self.store.layout._replace(width=1)
        if self.tally.rows * cells.width >= 2**63:
            cells = cells.as_weights()
        kept = self.averaged[cells.columns()]
        counts = tuple(side[kept] for side in cells.counts)
        return Store(layout, self.store.level, gathered(1, None, cells.keys[kept], counts))

    @cached
    def _averages(self) -> dict[tuple[str, Average], Bounded[PerClass]]:
        return {}

    def bounded(self, name: str) -> Bounded[PerClass]:
        if (key := (name, self.average)) not in self._averages:
            self._averages[key] = self._averaged(*key)
        return self._averages[key]

    def _averaged(self, name: str, average: Average) -> Bounded[PerClass]:
        found = ranking.ranking(self._pooled_store()) if average == "micro" else self.ranking
        return Bounded._make(
            each if average is None else _mean(each, ~np.isnan(each), found.positives, average)
            for each in getattr(found, name)
        )

    def roc_auc(self) -> Bounded[PerClass]:
        return self.bounded("roc_auc")

    def rate(self, name: str, **arguments: object) -> PerClass:
        points, average = self.confusion, self.average
        if name == "threshold":
            return float(points.threshold[0])
        if name == "accuracy":
            return float(_pooled(points, self.averaged).accuracy)
        if average is None:
            return np.where(self.averaged, getattr(points, name), np.nan)
        seen = self.averaged & ((points.tp > 0) | (points.fp > 0) | (points.fn > 0))
        if average != "micro":
            return _mean(np.nan_to_num(getattr(points, name)), seen, points.tp + points.fn, average)
        pooled = np.nan_to_num(getattr(_pooled(points, seen), name))
        return float(pooled) if seen.any() else math.nan


class MulticlassReading(MultilabelReading):
    """Rates come from each row's top score, and not from a threshold."""

    @cached
    def averaged(self) -> Bools:
        task = self.settings.task
        ignored = -1 if task.ignore_label is None else task.positions.get(task.ignore_label, -1)
        return np.not_equal(np.arange(task.width), ignored)

    def _outcomes(self) -> tuple[Cells, int]:
        """The outcomes that occur, and how many of them are ranks."""
        outcomes = self.tally.outcomes
        return outcomes, int(outcomes.keys.searchsorted(self.settings.task.width))

    @cached
    def pairs(self) -> agreement.Pairs:
        (outcomes, ranks), width = self._outcomes(), self.settings.task.width
        true, predicted = np.divmod(outcomes.keys[ranks:] - width, width)
        return agreement.Pairs(true, predicted, wide(outcomes.counts[0][ranks:]), width)

    @cached
    def confusion(self) -> Confusion:
        true, predicted, counts, width = self.pairs
        tp, fp, fn = np.zeros((3, width), counts.dtype)
        hit = true == predicted
        tp[true[hit]] = counts[hit]
        np.add.at(fp, predicted[~hit], counts[~hit])
        np.add.at(fn, true[~hit], counts[~hit])
        return Confusion(tp=tp, fp=fp, fn=fn, tn=np.maximum(counts.sum() - tp - fp - fn, 0))

    def totals(self, side: int) -> Array:
        if self.settings.task.curves:
            return super().totals(side)
        points = self.confusion
        return np.asarray(points.tp + points.fn if side else points.fp + points.tn)

    def accuracy(self, top_k: object = 1) -> float:
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise ValueError(f"top_k must be a whole number of at least 1; got {top_k!r}")
        if top_k == 1:
            true, predicted, counts, _ = self.pairs
            return float(ratio(counts[true == predicted].sum(), counts.sum()))
        outcomes, ranks = self._outcomes()
        if not ranks:
            self.settings.task.need_curves()
        counts = wide(outcomes.counts[0][:ranks])
        return float(ratio(counts[outcomes.keys[:ranks] < top_k].sum(), counts.sum()))

    def rate(self, name: str, **arguments: object) -> PerClass:
        if name in _AGREEMENT:
            return _AGREEMENT[name](self.pairs, **arguments)
        return self.accuracy(**arguments) if name == "accuracy" else super().rate(name)

    @cached
    def forecasts(self) -> calibration.Forecasts:
        """Every (row, class) entry as a forecast of its own."""
        return calibration.forecasts(histograms(self.store, (), joined=True)[0], from_logits=False)

    def calibration(self, function: Callable[..., float], **arguments: object) -> float:
        entries, width, top = self.forecasts, self.settings.task.width, self.tally.top
        if function is calibration.brier:  # As in scikit-learn, two classes score as one.
            return function(entries) * (width if width > 2 else 1)
        if function is calibration.log_loss:
            return function(entries._replace(negatives=entries.negatives * 0))
        value = Reading(top).calibration(function, **arguments) if top else math.nan
        return value if top and top.rows == self.tally.rows else math.nan  # Format 1 lacks them.


_READINGS = {"multilabel": MultilabelReading, "multiclass": MulticlassReading}


def reading_of(
    tally: Tally, threshold: ArrayLike | None = None, average: Average = "macro"
) -> Reading:
    return _READINGS.get(tally.settings.task.name, Reading)(tally, threshold, average)


def _mean(values: Array, included: Bools, positives: Array, average: Average) -> float:
    weights = positives[included] if average == "weighted" else np.ones(included.sum())
    return float(ratio(np.sum(values[included] * weights), weights.sum(dtype=np.float64)))


def _pooled(points: Confusion, classes: Bools) -> Confusion:
    counts = {name: getattr(points, name)[classes] for name in ("tp", "fp", "fn", "tn")}
    return Confusion(**{name: count.sum(dtype=np.float64) for name, count in counts.items()})
