"""One look at a tally: what several read-outs have in common is worked out once."""

import copy
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np

from streammetrics.inputs.thresholds import Threshold, by_column
from streammetrics.readouts import calibration, curves, intervals, ranking, weights
from streammetrics.readouts.calibration import Forecasts
from streammetrics.readouts.confusion import Amount, Confusion
from streammetrics.readouts.histogram import Cut, Histogram, histograms
from streammetrics.readouts.ranking import Bounded
from streammetrics.readouts.variations import Variation
from streammetrics.runtime.aliases import Array, Floats
from streammetrics.runtime.caching import cached
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

Average = Literal["macro", "weighted", "micro"] | None
# One number or, with ``average=None``, one per class.
PerClass = float | Floats


class Columns(NamedTuple):
    """The binary problems that a read-out comes from, and their weights if it is their mean."""

    readings: "list[Reading]"
    weights: Floats | None
    design_effect: float = 1.0


class Reading:
    """Of one column. Rates are at `threshold`, which defaults to that of the settings.

    In a `varied` reading the counts have leading axes, so read-outs work along the last.
    """

    variation: Variation | None = None
    counted: Self  # What a varied reading is a variation of.
    design_effect = 1.0  # How many of its rows tell as much as one independent row.

    def __init__(
        self, tally: Tally, threshold: Threshold = None, average: Average = "macro"
    ) -> None:
        if average not in ("macro", "weighted", "micro", None):
            raise ValueError(
                f"average must be 'macro', 'weighted', 'micro' or None; got {average!r}"
            )
        self.tally, self.settings, self.average = tally, tally.settings, average
        self.threshold, self.sign = threshold, self.settings.task.sign

    def but(self, **changes: object) -> Self:
        """Return a reading at another `threshold` or `average`, which keeps what still holds."""
        other = copy.copy(self)
        vars(other).update(changes)
        for outdated in ("thresholds", "_at_threshold", "confusion") * ("threshold" in changes):
            vars(other).pop(outdated, None)
        return other

    def _anew(self) -> Self:
        return type(self)(self.tally, self.threshold, self.average)

    def varied(self, variation: Variation) -> Self:
        other = self._anew()
        other.variation, other.counted = variation, self
        return other

    @property
    def store(self) -> Store:
        self.settings.task.need_curves()
        return self.tally.store

    @property
    def is_exact(self) -> bool:
        return not self.tally.store.level

    @cached
    def histogram(self) -> Histogram:
        if self.variation:
            return self.variation.histogram(self.counted)
        return histograms(self.store, self.settings.thresholds, self.sign)[0]

    @cached
    def forecasts(self) -> Forecasts:
        cells, from_logits = self.histogram, self.settings.task.from_logits
        if self.variation:
            self.variation.check(cells, from_logits)
            return Forecasts(cells.lower, cells, from_logits)
        return calibration.forecasts(cells, from_logits)

    def calibration(self, function: Callable[..., Amount], **arguments: object) -> Amount:
        return function(self.forecasts, **arguments)

    @property
    def confidence(self) -> "Reading | None":
        """The binary problem whose calibration error is this one's, if that was counted."""
        return self

    @cached
    def ranking(self) -> ranking.Ranking:
        """Rows that share a cell come in any order, unless the user chose the bins."""
        if self.settings.bins_chosen or not self.store.level:
            return ranking.ranking(self.store, self.sign)
        units = weights.units(self.tally)
        if np.isnan(units).any():
            mean = self.tally.totals().sum(axis=0) / max(self.tally.rows, 1)
            units = np.where(np.isnan(units), mean, units)
        return ranking.ranking(self.store, self.sign, units)

    @cached
    def roc_auc(self) -> Bounded[Amount]:
        if self.variation:
            return Bounded(*[curves.partial_auc(self.histogram, 1, False)] * 3)
        return ranking.single_roc_auc(self.store, self.sign)

    @cached
    def average_precision(self) -> Bounded[Amount]:
        if self.variation:
            return Bounded(*[curves.average_precision(self.histogram)] * 3)
        return Bounded._make(each.item() for each in self.ranking.average_precision)

    def ranked(self, name: str) -> Bounded[Amount]:
        """ROC AUC or average precision."""
        found: Bounded[Amount] = getattr(self, name)
        return found

    def totals(self, side: int) -> Array:
        """Per column, the negatives (0) or the positives (1)."""
        return np.asarray(self.tally.totals()[side])

    @cached
    def units(self) -> Floats:
        """What one independent negative weighs, and one positive. NaN if that is not known."""
        return self.widened(weights.units(self.tally)[:, 0])

    def widened(self, units: Floats) -> Floats:
        """Allow for what Kish's units take no account of."""
        if self.settings.task.curves and not weights.counts_rows(self.tally):
            units = weights.with_heavy_errors(self.histogram, units)
        return units * self.design_effect

    @cached
    def auc_sample(self) -> intervals.AucSample:
        totals = self.tally.totals()[:, 0].astype(np.float64)
        rows = totals / self.units
        return intervals.auc_sample(self.store, self.roc_auc.value, totals, rows, self.sign)

    @cached
    def thresholds(self) -> list[float]:
        """One for each column."""
        if self.threshold is None:
            return self.settings.default_thresholds()
        return by_column(self.threshold, self.settings.task)

    def cut(self, threshold: float) -> Cut:
        return Cut(threshold, self.store, self.settings.thresholds, self.sign)

    @cached
    def _at_threshold(self) -> tuple[Amount, ...]:
        return self.cut(self.thresholds[0]).counts(self.histogram)

    @cached
    def confusion(self) -> Confusion:
        """With a threshold that lies inside a cell rounded down, whatever that does to a rate."""
        if self.variation:
            return self.variation.confusion(self.counted)
        tp, fp, fn, tn, used, moved, _ = self._at_threshold
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=moved)

    @property
    def uncertain_positives(self) -> Amount:
        return self._at_threshold[-1]

    def rate(self, name: str, **arguments: object) -> Amount:
        return getattr(self.confusion, name)

    @property
    def sides(self) -> Amount:
        """The negatives and the positives."""
        return self.tally.totals()

    def against_the_rest(self, name: object) -> Columns:
        """The binary problem of the class of this `name` or, without one, those of the average."""
        return Columns([self], np.ones(1))

    def columns(self, averaged: bool, rate: bool) -> Columns | None:
        """What a read-out's interval is made of, if it is not found of this reading itself."""
        return None
