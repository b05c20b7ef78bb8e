"""One look at a tally: what several read-outs have in common is worked out once."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.readouts import calibration, intervals, ranking
from streammetrics.readouts.calibration import Forecasts
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.histogram import Cut, Histogram, extremes, histograms
from streammetrics.readouts.ranking import Bounded
from streammetrics.runtime.aliases import Array, Floats, Json
from streammetrics.runtime.caching import cached
from streammetrics.stores.cells import wide
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

Average = Literal["macro", "weighted", "micro"] | None
# One number or, with ``average=None``, one per class.
PerClass = float | Floats


class Reading:
    """Of one column. Rates are at `threshold`, which defaults to that of the settings."""

    def __init__(
        self, tally: Tally, threshold: ArrayLike | None = None, average: Average = "macro"
    ) -> None:
        if average not in ("macro", "weighted", "micro", None):
            raise ValueError(
                f"average must be 'macro', 'weighted', 'micro' or None; got {average!r}"
            )
        self.tally, self.settings, self.average = tally, tally.settings, average
        self.threshold = self.settings.default_threshold if threshold is None else threshold
        self.sign = self.settings.task.sign

    def but(self, **changes: object) -> Self:
        """Return a reading at another `threshold` or `average`, which keeps what still holds."""
        given: Json = {"threshold": self.threshold, "average": self.average} | changes
        other = type(self)(self.tally, **given)
        outdated = ["confusion"] if "threshold" in changes else []
        vars(other).update({k: v for k, v in vars(self).items() if k not in (*given, *outdated)})
        return other

    @property
    def store(self) -> Store:
        self.settings.task.need_curves()
        return self.tally.store

    @cached
    def histogram(self) -> Histogram:
        return histograms(self.store, self.settings.thresholds, self.sign)[0]

    @cached
    def forecasts(self) -> Forecasts:
        return calibration.forecasts(self.histogram, self.settings.task.from_logits)

    def calibration(self, function: Callable[..., float], **arguments: object) -> float:
        return function(self.forecasts, **arguments)

    @cached
    def ranking(self) -> ranking.Ranking:
        return ranking.ranking(self.store, self.sign)

    def totals(self, side: int) -> Array:
        """Per column, the negatives (0) or the positives (1)."""
        ranked = self.tally.store.ranked()
        counts, dtype = ranked[side], wide(ranked[side][:0]).dtype
        spans = zip(ranked.starts.tolist(), ranked.stops.tolist(), strict=True)
        return np.array([counts[start:stop].sum(dtype=dtype) for start, stop in spans])

    def cut(self, threshold: float) -> Cut:
        return Cut(threshold, self.store, self.settings.thresholds, self.sign)

    @cached
    def confusion(self) -> Confusion:
        tp, fp, fn, tn, used, moved = self.cut(float(self.threshold)).counts(self.histogram)  # type: ignore[arg-type]
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=used, uncertain=moved)

    def bounded(self, name: str) -> Bounded[PerClass]:
        """ROC AUC or average precision."""
        value, low, high = getattr(self.ranking, name)
        return Bounded(value.item(), low.item(), high.item())

    def roc_auc(self) -> Bounded[PerClass]:
        return Bounded(*ranking.single_roc_auc(self.store, self.sign))

    @cached
    def auc_sample(self) -> intervals.AucSample:
        found = self.ranking
        facts = found.roc_auc.value.item(), found.negatives.item(), found.positives.item()
        return intervals.auc_sample(self.store, *facts, self.sign)

    def in_any_order(self, function: Callable[[Histogram], float]) -> Bounded[float]:
        """Bound a function that only rises or only falls as the ranking improves."""
        value = function(self.histogram)
        others = () if self.histogram.exact else map(function, extremes(self.histogram))
        values = [value, *others]
        return Bounded(value, min(values), max(values))

    def rate(self, name: str, **arguments: object) -> PerClass:
        return float(getattr(self.confusion, name))

    def why_not_a_sample(self) -> str | None:
        if self.tally.rescaled:
            return "these counts are decayed, rebalanced or estimated"
        if self.tally.weighted and not self.settings.frequency_weights:
            return (
                "these are weighted. If the weights are repeat counts, set frequency_weights=True"
            )
        return None
