"""Readings of several columns."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from streammetrics.binning.levels import GRID
from streammetrics.inputs.names import brief
from streammetrics.inputs.tasks import Task
from streammetrics.inputs.thresholds import Threshold, by_column
from streammetrics.readouts import agreement, calibration, weights
from streammetrics.readouts.confusion import Amount, Confusion, ratio
from streammetrics.readouts.histogram import histograms
from streammetrics.readouts.ranking import Bounded
from streammetrics.readouts.reading import Average, Columns, Reading
from streammetrics.runtime.aliases import Array, Bools, Floats
from streammetrics.runtime.caching import cached
from streammetrics.stores.cells import Cells, gathered, no_cells, wide
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

_COUNTS = ("tp", "fp", "fn", "tn")
_AGREEMENT: dict[str, Callable[..., Amount]] = {
    "mcc": agreement.mcc,
    "kappa": agreement.kappa,
    "balanced_accuracy": agreement.balanced_accuracy,
}
# Counts do not show how the errors of labels go together, so a mean allows for this much.
_LABEL_CORRELATION = 0.08
_MEAN_SUM_TOLERANCE = 0.01


class _Column(Reading):
    """One column of several, or some of them pooled, as a binary problem."""

    def __init__(
        self, whole: "MultilabelReading", which: int | Bools, design_effect: float = 1.0
    ) -> None:
        self._whole, self._which, self.design_effect = whole, which, design_effect
        self.average, self.threshold, self.sign = "macro", None, 1
        task = whole.settings.task.one_column()
        self.settings = dataclasses.replace(whole.settings, task=task, column_thresholds=None)

    def _anew(self) -> Self:
        return type(self)(self._whole, self._which, self.design_effect).but(
            threshold=self.threshold
        )

    @property
    def sides(self) -> Amount:
        return self._own(self._whole.sizes[0])

    @cached
    def thresholds(self) -> list[float]:
        """NaN where pooled labels differ in theirs, or a row's top score decides."""
        if self.threshold is not None:
            return by_column(self.threshold, self.settings.task)
        if self._whole.settings.task.exclusive:
            return [math.nan]
        own = np.unique(np.array(self._whole.thresholds)[self._which])
        return [own.item() if len(own) == 1 else math.nan]

    @property
    def uncertain_positives(self) -> Amount:
        if self.threshold is not None:
            return super().uncertain_positives
        return self._own(self._whole.uncertain_positives)

    def _own(self, by_column: Array) -> Amount:
        return np.sum(by_column[..., self._which], axis=-1 if np.ndim(self._which) else ())

    @cached
    def tally(self) -> Tally:
        whole, which = self._whole, self._which
        if isinstance(which, int):
            return whole.tally.column(which)
        store, rows = whole.store, whole.tally.rows * int(which.sum())
        cells = store.cells.as_weights() if rows >= 2**63 else store.cells
        kept, layout = which[cells.columns()], store.layout._replace(width=1)
        counts = tuple(side[kept] for side in cells.counts)
        key_range = layout.edges.bins if store.level == GRID else None
        pooled = Store(layout, store.level, gathered(1, None, cells.keys[kept], counts, key_range))
        squares = self._own(whole.tally.squares)[:, None] if whole.tally.weighted else None
        tally = Tally.empty(self.settings).holding(pooled, no_cells(1, 1), squares)
        tally.rows, tally.rescaled = rows, whole.tally.rescaled
        return tally

    @cached
    def units(self) -> Floats:
        totals, units = self._whole.sizes
        with np.errstate(all="ignore"):
            mean = self._own(np.where(totals > 0, totals * units, 0)) / self._own(totals)
        known: Floats = np.where(self._own(totals) > 0, mean, mean[::-1])
        if weights.counts_rows(self._whole.tally) or not self._whole.settings.task.curves:
            return known * self.design_effect  # Its cells need not be gathered.
        return self.widened(known)

    @cached
    def confusion(self) -> Confusion:
        if self.variation:
            return self.variation.confusion(self.counted)
        if self.threshold is not None:
            return Reading(self.tally, self.threshold).confusion
        points = self._whole.confusion
        names = (*_COUNTS, *["uncertain"] * np.ndim(points.uncertain))
        return Confusion(**{name: self._own(wide(getattr(points, name)) * 1.0) for name in names})


class MultilabelReading(Reading):
    """What `Reading` gives of one column is here averaged over the columns."""

    @cached
    def averaged(self) -> Bools:
        """Which columns may enter an average."""
        return np.ones(self.settings.task.width, bool)

    @cached
    def sizes(self) -> tuple[Floats, Floats]:
        """`Tally.totals`, and what one effective row of each weighs."""
        return self.tally.totals().astype(np.float64), weights.units(self.tally)

    @cached
    def _at_threshold(self) -> tuple[Amount, ...]:
        cuts = {threshold: self.cut(threshold) for threshold in set(self.thresholds)}
        columns = histograms(self.store, self.settings.thresholds)
        rows = [cuts[t].counts(column) for t, column in zip(self.thresholds, columns, strict=True)]
        return tuple(map(np.array, zip(*rows, strict=True)))

    @cached
    def _pooled(self) -> Reading:
        return _Column(self, self.averaged, self._design_effect)

    @property
    def _design_effect(self) -> float:
        return 1 + (self.settings.task.width - 1) * _LABEL_CORRELATION

    def ranked(self, name: str) -> Bounded[Amount]:
        if self.average == "micro":
            return self._pooled.ranked(name)
        if self.average is None:
            return getattr(self.ranking, name)  # type: ignore[no-any-return]
        each = np.array(getattr(self.ranking, name))
        return Bounded._make(self._mean(each, ~np.isnan(each[0]), self.ranking.positives).tolist())

    def _weights(self, included: Bools, positives: Array) -> Array:
        return included * (positives if self.average == "weighted" else 1.0)

    def _mean(self, values: Array, included: Bools, positives: Array) -> Amount:
        shares = self._weights(included, positives)
        total = np.sum(np.where(included, values, 0) * shares, axis=-1)
        return ratio(total, shares.sum(axis=-1, dtype=np.float64))

    def _seen(self, points: Confusion) -> Bools:
        return np.asarray(self.averaged & ((points.tp > 0) | (points.fp > 0) | (points.fn > 0)))

    def rate(self, name: str, **arguments: object) -> Amount:
        points = self.confusion
        if name == "threshold":
            return points.threshold[0] if len(set(self.thresholds)) == 1 else math.nan
        if name == "accuracy":
            return _summed(points, self.averaged).accuracy
        if self.average is None:
            return np.where(self.averaged, getattr(points, name), np.nan)
        seen = self._seen(points)
        if self.average != "micro":
            return self._mean(np.nan_to_num(getattr(points, name)), seen, points.tp + points.fn)
        return np.where(seen.any(-1), np.nan_to_num(getattr(_summed(points, seen), name)), np.nan)

    def against_the_rest(self, name: object) -> Columns:
        task = self.settings.task
        if name is not None:
            return Columns([_Column(self, _position(str(name), task))], np.ones(1))
        if self.average == "micro":
            return Columns([self._pooled], np.ones(1))
        weights = self._weights(self.averaged, self.sizes[0][1]) if self.average else None
        readings: list[Reading] = [_Column(self, place) for place in range(task.width)]
        return Columns(readings, weights, self._design_effect)

    @cached
    def top(self) -> Reading | None:
        """Of `Tally.top`, if that has all the rows, as it has not from older formats."""
        if self.variation:
            return self.counted.top and self.counted.top.varied(self.variation)
        top = self.tally.top or self.tally.blank_top()
        repeats = self.settings.frequency_weights
        settings = dataclasses.replace(top.settings, frequency_weights=repeats)
        return Reading(top.retuned(settings, top.layout)) if top.rows == self.tally.rows else None

    @cached
    def by_row(self) -> tuple[Confusion, Floats, float]:
        """The counts that rows have over their labels, how many have each, and a row's weight."""
        counted = self.settings.default_thresholds()
        if self.thresholds != counted:
            raise ValueError(
                f"whole rows are counted at the default thresholds, {brief(counted)}, and cannot "
                "be read at others. Give those when counting, as numbers"
            )
        top = self.top if self.top and self.top.is_exact else Reading(self.tally.blank_top())
        rest, fn = np.divmod(top.histogram.lower, self.settings.task.width + 1)
        tp, fp = np.divmod(rest, self.settings.task.width + 1)
        point = Confusion(tp=tp, fp=fp, fn=fn, tn=np.zeros(len(tp)))
        return point, top.histogram.negatives * 1.0, float(top.units[0])

    def columns(self, averaged: bool, rate: bool) -> Columns | None:
        if not averaged or self.average == "micro":
            return Columns([self._pooled], np.ones(1))
        places = range(self.settings.task.width)
        if self.average is None:
            return Columns([_Column(self, place) for place in places], None)
        positives = self.sizes[0][1]
        shares = self._weights(self._seen(self.confusion) if rate else positives > 0, positives)
        chosen = np.flatnonzero(shares).tolist()
        readings: list[Reading] = [_Column(self, place) for place in chosen]
        return Columns(readings, shares[chosen], self._design_effect)


class MulticlassReading(MultilabelReading):
    """Rates come from each row's top score, and not from a threshold."""

    @cached
    def averaged(self) -> Bools:
        task = self.settings.task
        ignored = -1 if task.ignore_label is None else task.positions.get(task.ignore_label, -1)
        return np.not_equal(np.arange(task.width), ignored)

    @property
    def _design_effect(self) -> float:
        """A row that is wrong for its own class is wrong for another too. Of two, for both."""
        return 1 + 2 / self.settings.task.width

    @property
    def is_exact(self) -> bool:
        return not any(tally.store.level for tally in (self.tally, self.tally.top) if tally)

    def _outcomes(self) -> tuple[Cells, int]:
        """The outcomes that occur, and how many of them are ranks."""
        outcomes = self.tally.outcomes
        return outcomes, int(outcomes.keys.searchsorted(self.settings.task.width))

    @cached
    def units(self) -> Floats:
        """Here, one for the rows of each true class."""
        return self.sizes[1][1, :]

    @cached
    def pairs(self) -> agreement.Pairs:
        if self.variation:
            return self.variation.pairs(self.counted.pairs, self.counted.units)
        (outcomes, ranks), width = self._outcomes(), self.settings.task.width
        true, predicted = np.divmod(outcomes.keys[ranks:] - width, width)
        return agreement.Pairs(true, predicted, wide(outcomes.counts[0][ranks:]), width)

    @cached
    def confusion(self) -> Confusion:
        return self.pairs.confusion()

    def hits_and_misses(self, top_k: object = 1) -> tuple[float, float]:
        """The rows whose class is among their `top_k` scores, and the others."""
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise ValueError(f"top_k must be a whole number of at least 1; got {top_k!r}")
        if top_k == 1:
            counts, hit = self.pairs.counts, self.pairs.true == self.pairs.predicted
        else:
            outcomes, ranks = self._outcomes()
            if not ranks:
                self.settings.task.need_curves()
            counts, hit = wide(outcomes.counts[0][:ranks]), outcomes.keys[:ranks] < top_k
        return counts[..., hit].sum(axis=-1), counts[..., ~hit].sum(axis=-1)

    def rate(self, name: str, **arguments: object) -> Amount:
        if name == "accuracy":
            hits, misses = self.hits_and_misses(**arguments)
            return ratio(hits, hits + misses)
        return (
            _AGREEMENT[name](self.pairs, **arguments) if name in _AGREEMENT else super().rate(name)
        )

    def columns(self, averaged: bool, rate: bool) -> Columns | None:
        by_column = averaged and not (rate and self.average)
        return super().columns(averaged, rate) if by_column else None

    @cached
    def _entries(self) -> Reading:
        """Every (row, class) entry as a forecast of its own."""
        if self.variation:
            return self.counted._entries.varied(self.variation)
        entries = _Column(self, np.ones(self.settings.task.width, bool), 2)
        self._check_distributions(entries)
        return entries

    def _check_distributions(self, entries: Reading) -> None:
        f, cells = entries.forecasts, entries.histogram
        rows = f.negatives + f.positives
        ends = (rows @ np.clip(scores, 0, 1) for scores in (cells.lower, cells.upper))
        low, high = (ratio(end, f.positives.sum()) for end in ends)
        if low > 1 + _MEAN_SUM_TOLERANCE or high < 1 - _MEAN_SUM_TOLERANCE:
            problem = f"add up to {(low + high) / 2:.3g} on average"
        elif self.tally.unnormalized:
            problem = f"do not in {self.tally.unnormalized:,} row(s)"
        else:
            return
        raise calibration.NotProbabilitiesError(
            f"calibration needs each row's scores to add up to 1, but they {problem}. Divide them "
            "by their sum or, if they are logits, build the accumulator with from_logits=True"
        )

    @cached
    def _true_classes(self) -> Reading:
        """The probability that each row gave to its own class."""
        if self.variation:
            return self.counted._true_classes.varied(self.variation)
        tally = self._entries.tally
        store = tally.store
        cells = store.cells.holding((store.cells.counts[0] * 0, store.cells.counts[1]))
        return Reading(tally.holding(Store(store.layout, store.level, cells)))

    @cached
    def confidence(self) -> Reading | None:
        """The top score against being right, once the scores are known to be probabilities."""
        return self.top if self.tally.top and self.top and self._entries else None

    def calibration(self, function: Callable[..., Amount], **arguments: object) -> Amount:
        width = self.settings.task.width
        if function is calibration.brier:  # As in scikit-learn, two classes score as one.
            return function(self._entries.forecasts) * (width if width > 2 else 1)
        if function is calibration.log_loss:
            return function(self._true_classes.forecasts.of_positives())
        return self.confidence.calibration(function, **arguments) if self.confidence else math.nan


_READINGS = {"multilabel": MultilabelReading, "multiclass": MulticlassReading}


def reading_of(tally: Tally, threshold: Threshold = None, average: Average = "macro") -> Reading:
    return _READINGS.get(tally.settings.task.name, Reading)(tally, threshold, average)


def _position(name: str, task: Task) -> int:
    """By the class's text, in any letter case that is not ambiguous."""
    for spelled in (str, lambda text: str(text).casefold()):
        found = [at for at, own in enumerate(task.columns or ()) if spelled(own) == spelled(name)]
        if len(found) == 1:
            return found[0]
    raise ValueError(f"@class={name} names none of the {task.noun} {brief(task.columns)}")


def _summed(points: Confusion, classes: Bools) -> Confusion:
    counts = {name: getattr(points, name) * classes for name in _COUNTS}
    return Confusion(**{name: each.sum(-1, np.float64) for name, each in counts.items()})
