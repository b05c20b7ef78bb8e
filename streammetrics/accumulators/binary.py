"""Metrics for two classes."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Metrics, Statistic, read, single_cell
from streammetrics.accumulators.binary_counting import count_in_chunks, count_in_place
from streammetrics.binning.bins import Bins
from streammetrics.inputs.arrays import as_array
from streammetrics.inputs.settings import OnInvalid, configure
from streammetrics.readouts import calibration, curves, intervals, ranking
from streammetrics.readouts.confusion import RATES, Confusion, ratio
from streammetrics.stores.tally import Tally


class BinaryMetrics(Metrics, stored_as="binary"):
    """Two score histograms, from which every ranking and threshold metric can be read.

    A row is predicted positive when ``score >= threshold``. An undefined value is NaN.

    Args:
        bins: The default, ``Bins.auto()``, suits any real scores.
        thresholds: Where counts must be exact. The first is the default threshold.
        pos_label: The positive label; all others are negative. Without it, labels are 0 and 1.
        ignore_label: Rows with this label are left out.
        from_logits: Makes the default threshold 0, and calibration apply the sigmoid.
        frequency_weights: Declares weights to be repeat counts, so that intervals apply.
        on_invalid: ``"raise"`` refuses a batch with a bad row; ``"skip"`` counts it in `skipped`.

    >>> m = BinaryMetrics()
    >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> m.roc_auc(), m.confusion(0.5).recall
    (0.75, 0.5)
    """

    _READOUTS = (
        *dict.fromkeys((*summary.HEADLINES, "threshold", "prevalence", *RATES)),
        *("ks", "break_even", "equal_error_rate", "brier", "log_loss", "normalized_entropy"),
        *("calibration_error", "calibration_ratio"),
    )

    def __init__(
        self,
        *,
        bins: Bins | None = None,
        thresholds: float | Iterable[float] = (),
        pos_label: Hashable = None,
        ignore_label: Hashable = None,
        from_logits: bool = False,
        frequency_weights: bool = False,
        on_invalid: OnInvalid = "raise",
    ) -> None:
        settings = configure(
            "binary",
            bins=bins,
            thresholds=thresholds,
            pos_label=pos_label,
            ignore_label=ignore_label,
            from_logits=from_logits,
            frequency_weights=frequency_weights,
            on_invalid=on_invalid,
        )
        super().__init__(settings)

    def update(
        self, y_true: Any, y_score: Any, *, sample_weight: Any = None, mask: Any = None
    ) -> None:
        """Count a batch, or one row. A bad batch raises ValueError and changes nothing.

        Labels and scores share any shape, and each element is a row. `sample_weight` and `mask`
        align with the leading axes; rows whose mask is false are left out unchecked.
        """
        if sample_weight is None and mask is None and isinstance(y_score, float):
            with self._lock:
                cell = single_cell(self._settings, y_true, y_score)
                if cell is not None:
                    return self._tally.add_one(cell)
        labels, scores = as_array(y_true, "y_true"), as_array(y_score, "y_score")
        weights = None if sample_weight is None else as_array(sample_weight, "sample_weight")
        mask = None if mask is None else as_array(mask, "mask")
        with self._lock:
            if count_in_place(self._tally, labels, scores, weights, mask):
                return None
        batch = self._line_up(labels, scores, weights, mask)
        with self._lock:
            return count_in_chunks(self._tally, batch)

    def _occupied(self) -> curves.Histogram:
        with self._lock:
            return curves.occupied(self._histograms()[0], self.bins.edges, self.thresholds)

    @property
    def positives(self) -> Any:
        """The number of positive rows, or their total weight."""
        with self._lock:
            return self._histograms()[0, 1].sum().item()

    @property
    def negatives(self) -> Any:
        """The number of negative rows, or their total weight."""
        with self._lock:
            return self._histograms()[0, 0].sum().item()

    def roc_auc(self, max_fpr: float | None = None) -> float:
        """The chance that a positive outranks a negative, with rows in one bin counting half.

        With `max_fpr`, the area up to that rate, standardised as in scikit-learn.
        """
        if max_fpr is None or max_fpr == 1:
            with self._lock:
                return ranking.single_roc_auc(self._in_rank_order())
        if not 0 < max_fpr < 1:
            raise ValueError(f"max_fpr must be above 0 and at most 1; got {max_fpr!r}")
        return curves.partial_auc(self._occupied(), max_fpr)

    def average_precision(self) -> float:
        """The mean precision at the positives' scores: the PR curve's area, in steps."""
        return self._ranking()["average_precision"]

    def _ranking(self) -> dict[str, float]:
        with self._lock:
            found, _ = ranking.bounded_metrics(self._in_rank_order())
        return {name: value.item() for name, value in found.items()}

    def roc_auc_bounds(self) -> tuple[float, float]:
        """(low, high), which contain the AUC of the unbinned scores."""
        found = self._ranking()
        return found["roc_auc_low"], found["roc_auc_high"]

    def average_precision_bounds(self) -> tuple[float, float]:
        """(low, high), which contain the average precision of the unbinned scores."""
        found = self._ranking()
        return found["average_precision_low"], found["average_precision_high"]

    def roc_curve(self) -> curves.RocCurve:
        """(fpr, tpr, thresholds), from a threshold of +inf downwards."""
        return curves.roc_curve(self._occupied())

    def pr_curve(self) -> curves.PrCurve:
        """(precision, recall, thresholds), upwards; a last point (1, 0) has no threshold."""
        return curves.pr_curve(self._occupied())

    def det_curve(self) -> curves.DetCurve:
        """(fpr, fnr, thresholds), upwards, over the stretch where both errors occur."""
        return curves.det_curve(self._occupied())

    def gain_curve(self) -> curves.GainCurve:
        """(flagged, recall, thresholds): the share of positives found in each top share of rows."""
        return curves.gain_curve(self._occupied())

    def confusion(self, threshold: float | None = None) -> Confusion:
        """Counts for ``score >= threshold``. An undeclared threshold is rounded down to an edge."""
        with self._lock:
            chosen = self._settings.default_threshold if threshold is None else float(threshold)
            return curves.confusion(self._occupied(), self.bins.edges, self.thresholds, chosen)

    def sweep(self) -> Confusion:
        """A Confusion of arrays: one entry per occupied bin, from the highest threshold down."""
        return curves.sweep(self._occupied())

    def best_threshold(
        self,
        metric: str | Callable[[Confusion], Any] = "f1",
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
    ) -> Confusion | None:
        """Maximise a rate, or a function of a Confusion, under the constraints.

        The highest threshold wins a tie. None means that no threshold that flags a row qualifies.

        >>> m = BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.125, 0.25, 0.5, 0.75])
        >>> m.best_threshold("recall", min_precision=0.6).threshold
        0.25
        """
        return curves.best_threshold(self._occupied(), metric, min_precision, min_recall, max_fpr)

    def break_even(self) -> float:
        """The precision at which it equals recall, interpolated within a bin."""
        return curves.break_even(self._occupied())

    def equal_error_rate(self) -> float:
        """The false positive rate at which it equals the false negative rate, interpolated."""
        return curves.equal_error_rate(self._occupied())

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the two classes' scores."""
        return curves.ks(self._occupied())

    def with_prevalence(self, prevalence: float) -> "BinaryMetrics":
        """The same model where this share of rows is positive. All NaN if a class is unseen."""
        if not 0 < prevalence < 1:
            raise ValueError(f"prevalence must be between 0 and 1; got {prevalence!r}")
        with self._lock:
            counts = self._histograms()[0]
            sides = counts.sum(axis=1, keepdims=True, dtype=np.float64)
            wanted = sides.sum() * np.array([[1 - prevalence], [prevalence]])
            counts = counts / sides * wanted if sides.all() else np.zeros(counts.shape)
            tally = Tally.of_array(self._settings, counts, self._tally.rows)
            tally.skipped, tally.rescaled = self._tally.skipped, True
        return self._of(tally)._publish()

    def _why_not_a_sample(self) -> str | None:
        if self._tally.rescaled:
            return "these counts are decayed, rebalanced or estimated"
        if self._tally.weighted and not self._settings.frequency_weights:
            return (
                "these are weighted. If the weights are repeat counts, set frequency_weights=True"
            )
        return None

    def _sample(self, level: float) -> "BinaryMetrics":
        intervals.check_level(level)
        sample = self.copy()
        if reason := sample._why_not_a_sample():
            raise ValueError(f"intervals need counts of independent rows, but {reason}")
        return sample

    def roc_auc_interval(self, level: float = 0.95) -> intervals.Interval:
        """(low, high): DeLong's confidence interval around the binned AUC."""
        return intervals.delong(self._sample(level)._occupied(), level)

    def bootstrap(
        self,
        statistic: Statistic,
        level: float = 0.95,
        seed: int | None = None,
        *,
        resamples: int = 1000,
    ) -> intervals.Interval:
        """(low, high): a percentile interval for a read-out's name or a function of the metrics."""
        if resamples < 2:
            raise ValueError(f"resamples must be at least 2; got {resamples!r}")
        sample = self._sample(level)
        cells, counts = sample._tally.entries()
        rows, values = round(counts.sum().item()), np.full(resamples, np.nan)
        read(sample, statistic)  # An unknown name fails even with no rows.
        generator, shares = np.random.default_rng(seed), ratio(counts, counts.sum())
        for i in range(resamples if rows else 0):
            drawn = np.zeros(sample._settings.cells, np.int64)
            drawn[cells] = generator.multinomial(rows, shares)
            values[i] = read(self._of(Tally.of_array(sample._settings, drawn, rows)), statistic)
        return intervals.percentiles(values, level)

    def _forecasts(self) -> calibration.Forecasts:
        return calibration.forecasts(self._occupied(), self._settings.from_logits)

    def calibration_curve(
        self, n_bins: int = 10, strategy: str = "uniform"
    ) -> calibration.CalibrationCurve:
        """(prob_true, prob_pred, weight) per occupied group.

        Groups have equal widths ("uniform"), rows ("quantile") or widths in log odds ("logit").
        """
        return calibration.calibration_curve(self._forecasts(), n_bins, strategy)

    def calibration_error(self, n_bins: int = 10, strategy: str = "uniform") -> float:
        """Expected calibration error: the curve's mean distance from the diagonal."""
        return calibration.calibration_error(self._forecasts(), n_bins, strategy)

    def calibration_ratio(self) -> float:
        """Predicted over observed positives: above 1, the model overestimates."""
        return calibration.calibration_ratio(self._forecasts())

    def brier(self) -> float:
        """The mean squared error of the probabilities."""
        return calibration.brier(self._forecasts())

    def log_loss(self) -> float:
        """The mean negative log-likelihood, in nats."""
        return calibration.log_loss(self._forecasts())

    def normalized_entropy(self) -> float:
        """Log loss over that of always predicting the prevalence."""
        return calibration.normalized_entropy(self._forecasts())

    def compute(self, threshold: float | None = None) -> dict[str, Any]:
        """Return the headline metrics as a flat dict of plain numbers, for loggers."""
        with self._lock:
            values: dict[str, Any] = {"count": self.count} | self._ranking()
            point = self.confusion(threshold)
        values |= {name: getattr(point, name) for name in (*summary.RATES, "threshold")}
        positives = point.tp + point.fn
        return values | {"prevalence": ratio(positives, positives + point.fp + point.tn)}

    def summary(self) -> summary.Summary:
        """Return a readable table. Notebooks show it as HTML."""
        with self._lock:
            values, point, skipped = self.compute(), self.confusion(), self.skipped
        title = f"{values['count']:,} rows, prevalence {summary.number(values['prevalence'])}"
        matrix = [
            [f"Score >= {point.threshold:.6g}", "Flagged", "Not flagged"],
            ["Positive", summary.number(point.tp), summary.number(point.fn)],
            ["Negative", summary.number(point.fp), summary.number(point.tn)],
        ]
        return summary.summarize(title, values, [matrix], summary.notes(values, skipped))
