"""One look at a tally: what several read-outs have in common is worked out once."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.aliases import Array, Bools, Floats, Ints
from streammetrics.locks import cached
from streammetrics.readouts import calibration, ranking
from streammetrics.readouts.confusion import Confusion, ratio
from streammetrics.readouts.histogram import Cut, Histogram, extremes, histograms
from streammetrics.readouts.ranking import Bounded
from streammetrics.stores.cells import Cells, gathered, wide
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

Average = Literal["macro", "weighted", "micro"] | None
# One number or, with ``average=None``, one per class.
PerClass = float | Floats


class Reading:
    """Of one column. Rates are at `threshold`, which defaults to that of the settings."""

    def __init__(self, tally: Tally, threshold: ArrayLike | None = None) -> None:
        self.tally, self.settings = tally, tally.settings
        self.threshold = self.settings.default_threshold if threshold is None else threshold

    @cached
    def histogram(self) -> Histogram:
        return histograms(self.tally.store, self.settings.thresholds)[0]

    @cached
    def forecasts(self) -> calibration.Forecasts:
        return calibration.forecasts(self.histogram, self.settings.task.from_logits)

    @cached
    def ranking(self) -> ranking.Ranking:
        return ranking.ranking(self.tally.store)

    def totals(self, side: int) -> Array:
        """Per column, the negatives (0) or the positives (1)."""
        ranked = self.tally.store.ranked()
        counts, dtype = ranked[side], wide(ranked[side][:0]).dtype
        spans = zip(ranked.starts.tolist(), ranked.stops.tolist(), strict=True)
        return np.array([counts[start:stop].sum(dtype=dtype) for start, stop in spans])

    def cut(self, threshold: float) -> Cut:
        store = self.tally.store
        return Cut(threshold, store.layout, store.level, self.settings.thresholds)

    @cached
    def confusion(self) -> Confusion:
        tp, fp, fn, tn, used, moved = self.cut(float(self.threshold)).counts(self.histogram)  # type: ignore[arg-type]
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=moved)

    def bounded(self, name: str) -> Bounded[float]:
        """ROC AUC or average precision."""
        return Bounded._make(float(each[0]) for each in getattr(self.ranking, name))

    def roc_auc(self) -> Bounded[float]:
        return ranking.single_roc_auc(self.tally.store)

    def in_any_order(self, function: Callable[[Histogram], float]) -> Bounded[float]:
        """Bound a function that only rises or only falls as the ranking improves."""
        value = function(self.histogram)
        others = () if self.histogram.exact else map(function, extremes(self.histogram))
        values = [value, *others]
        return Bounded(value, min(values), max(values))

    def rate(self, name: str) -> float:
        return float(getattr(self.confusion, name))

    def why_not_a_sample(self) -> str | None:
        if self.tally.rescaled:
            return "these counts are decayed, rebalanced or estimated"
        if self.tally.weighted and not self.settings.frequency_weights:
            return (
                "these are weighted. If the weights are repeat counts, set frequency_weights=True"
            )
        return None


class MultilabelReading(Reading):
    """Of several columns. What `Reading` gives as one number is here the macro average."""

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
        columns = histograms(self.tally.store, self.settings.thresholds)
        rows = [cuts[t].counts(column) for t, column in zip(wanted, columns, strict=True)]
        tp, fp, fn, tn, used, moved = map(np.array, zip(*rows, strict=True))
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=moved)

    def _pooled_store(self) -> Store:
        store = self.tally.store
        cells, layout = store.cells, store.layout._replace(width=1)
        if self.tally.rows * cells.width >= 2**63:
            cells = cells.as_weights()
        kept = self.averaged[cells.columns()]
        counts = tuple(side[kept] for side in cells.counts)
        return Store(layout, store.level, gathered(1, None, cells.keys[kept], counts))

    def bounded_by(self, name: str, average: Average) -> Bounded[PerClass]:
        _check_average(average)
        found = ranking.ranking(self._pooled_store()) if average == "micro" else self.ranking
        return Bounded._make(
            each if average is None else _mean(each, ~np.isnan(each), found.positives, average)
            for each in getattr(found, name)
        )

    def bounded(self, name: str) -> Bounded[float]:
        return Bounded._make(map(float, self.bounded_by(name, "macro")))

    def roc_auc(self) -> Bounded[float]:
        return self.bounded("roc_auc")

    def rate_by(self, name: str, average: Average) -> PerClass:
        _check_average(average)
        points = self.confusion
        if average is None:
            return np.where(self.averaged, getattr(points, name), np.nan)
        seen = self.averaged & ((points.tp > 0) | (points.fp > 0) | (points.fn > 0))
        if average != "micro":
            return _mean(np.nan_to_num(getattr(points, name)), seen, points.tp + points.fn, average)
        return (
            float(np.nan_to_num(getattr(_pooled(points, seen), name))) if seen.any() else math.nan
        )

    def accuracy(self) -> float:
        return float(_pooled(self.confusion, self.averaged).accuracy)

    def rate(self, name: str) -> float:
        if name == "threshold":
            return float(self.confusion.threshold[0])
        return self.accuracy() if name == "accuracy" else float(self.rate_by(name, "macro"))


class MulticlassReading(MultilabelReading):
    """Rates come from each row's top score, and not from a threshold."""

    @cached
    def averaged(self) -> Bools:
        task = self.settings.task
        return np.not_equal(np.arange(task.width), task.positions.get(task.ignore_label, -1))

    def _outcomes(self) -> tuple[Cells, int]:
        """The outcomes that occur, and how many of them are ranks."""
        outcomes = self.tally.outcomes
        return outcomes, int(outcomes.keys.searchsorted(self.settings.task.width))

    @cached
    def pairs(self) -> tuple[Ints, Ints, Array]:
        """The true class, predicted class and count of each pair that occurs."""
        (outcomes, ranks), width = self._outcomes(), self.settings.task.width
        true, predicted = np.divmod(outcomes.keys[ranks:] - width, width)
        return true, predicted, wide(outcomes.counts[0][ranks:])

    @cached
    def confusion(self) -> Confusion:
        true, predicted, counts = self.pairs
        tp, fp, fn = np.zeros((3, self.settings.task.width), counts.dtype)
        hit = true == predicted
        tp[true[hit]] = counts[hit]
        np.add.at(fp, predicted[~hit], counts[~hit])
        np.add.at(fn, true[~hit], counts[~hit])
        return Confusion(tp=tp, fp=fp, fn=fn, tn=np.maximum(counts.sum() - tp - fp - fn, 0))

    def accuracy(self, top_k: int = 1) -> float:
        outcomes, ranks = self._outcomes()
        counts = wide(outcomes.counts[0][:ranks])
        return float(ratio(counts[outcomes.keys[:ranks] < top_k].sum(), counts.sum()))


_READINGS = {"multilabel": MultilabelReading, "multiclass": MulticlassReading}


def reading_of(tally: Tally, threshold: ArrayLike | None = None) -> Reading:
    return _READINGS.get(tally.settings.task.name, Reading)(tally, threshold)


def _check_average(average: Average) -> None:
    if average not in ("macro", "weighted", "micro", None):
        raise ValueError(f"average must be 'macro', 'weighted', 'micro' or None; got {average!r}")


def _mean(values: Array, included: Bools, positives: Array, average: Average) -> float:
    weights = positives[included] if average == "weighted" else np.ones(included.sum())
    return float(ratio(np.sum(values[included] * weights), weights.sum(dtype=np.float64)))


def _pooled(points: Confusion, classes: Bools) -> Confusion:
    counts = {name: getattr(points, name)[classes] for name in ("tp", "fp", "fn", "tn")}
    return Confusion(**{name: count.sum(dtype=np.float64) for name, count in counts.items()})
