"""Metrics for two classes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Self, TypeVar, cast

import numpy as np
from numpy import ndarray

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import (
    Metrics,
    Names,
    Statistic,
    computed,
    confusion_of,
    figure_of,
    look,
    read,
    tally_of,
)
from streammetrics.accumulators.grouped import tally_from_counts
from streammetrics.accumulators.mergeable import add_batch, holder_of, like, settings_of
from streammetrics.accumulators.resampling import bootstrapped
from streammetrics.binning.bins import Bins
from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import as_array
from streammetrics.inputs.batch import in_order_of_names
from streammetrics.inputs.binary_arrays import for_kernels
from streammetrics.inputs.keywords import checked_keywords
from streammetrics.inputs.settings import OnInvalid, configure
from streammetrics.inputs.tasks import Binary
from streammetrics.inputs.tensors import by_address, is_traced, untraced
from streammetrics.inputs.thresholds import Thresholds
from streammetrics.readouts import calibration, catalog, curves, intervals, operating
from streammetrics.readouts.calibrator import Calibrator, fitted
from streammetrics.readouts.confusion import Amount, Confusion
from streammetrics.readouts.histogram import Histogram
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.weights import counts_rows
from streammetrics.runtime.aliases import Array, Labels, Numbers

_Result = TypeVar("_Result")
_UNINDEXED: set[type] = set()  # Learnt, since looking for an index would slow every small batch.


class BinaryMetrics(Metrics, stored_as="binary"):
    """The scores of positives and of negatives, from which every metric can be read.

    A row is predicted positive when ``score >= threshold``. An undefined value is NaN.

    Args:
        exact: None keeps up to 65,536 distinct scores exactly, and then the finest bins that fit.
            True keeps them all, in memory that grows. False, the default with `bins`, only bins.
        bins: The grid. The default is ``Bins.auto()``.
        thresholds: Where counts must stay exact. The first is the default threshold.
        pos_label: The positive label; all others are negative. Without it, labels are 0 and 1.
        ignore_label: Rows with this label are left out.
        from_logits: Makes the default threshold 0, and calibration apply the sigmoid.
        lower_is_better: Flags ``score <= threshold`` instead, for distances or p-values.
        frequency_weights: Declares weights to be repeat counts, each worth as many rows.
        on_invalid: ``"raise"`` refuses a batch with a bad row; ``"skip"`` counts it in `skipped`.

    >>> m = BinaryMetrics()
    >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> m.roc_auc(), m.confusion(0.5).recall, m.is_exact
    (0.75, 0.5, True)
    """

    @checked_keywords()
    def __init__(
        self,
        *,
        exact: bool | None = None,
        bins: Bins | None = None,
        thresholds: Thresholds = (),
        pos_label: Hashable = None,
        ignore_label: Hashable = None,
        from_logits: bool = False,
        lower_is_better: bool = False,
        frequency_weights: bool = False,
        on_invalid: OnInvalid = "raise",
    ) -> None:
        settings = configure(
            Binary,
            exact=exact,
            bins=bins,
            thresholds=thresholds,
            pos_label=pos_label,
            ignore_label=ignore_label,
            from_logits=from_logits,
            lower_is_better=lower_is_better,
            frequency_weights=frequency_weights,
            on_invalid=on_invalid,
        )
        super().__init__(settings)

    @classmethod
    def from_counts(
        cls, scores: Numbers, positives: Numbers, negatives: Numbers, **settings: object
    ) -> Self:
        """Build an accumulator of rows that were grouped by score elsewhere, as in SQL.

        Whole counts stand for that many rows. Others are weights, and each is then one row.

        Args:
            scores: Each group's score, shaped (groups,).
            positives: Its number of positive rows.
            negatives: Its number of negative rows.
            **settings: As for the class.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.count, m.roc_auc()
        (8, 0.75)
        """
        metrics = cls(**settings)  # type: ignore[arg-type]
        return like(metrics, tally_from_counts(settings_of(metrics), scores, positives, negatives))

    def update(
        self,
        y_true: Labels,
        y_score: Numbers,
        *,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> None:
        """Count a batch, or one row. A bad batch raises ValueError and changes nothing.

        Args:
            y_true: Labels of any shape; each element is a row.
            y_score: Scores of the same shape: probabilities, logits or any real numbers.
            sample_weight: A weight for each row, or for each entry of the labels' leading axes.
            mask: Shaped as the weights. Rows where it is false are left out unchecked.

        >>> m = BinaryMetrics()
        >>> m.update([[0, 1], [1, 0]], [[0.2, 0.9], [0.4, 0.6]], mask=[True, False])
        >>> m.update(1, 0.7)
        >>> m.count
        3
        """
        holder = holder_of(self)
        if type(y_score) is not ndarray:
            bare = sample_weight is None and mask is None
            if bare and isinstance(y_score, float) and holder.add_scalars(y_true, y_score):
                return
            if is_traced(y_score):
                untraced(BinaryMetrics.update)(
                    self, y_true, y_score, sample_weight=sample_weight, mask=mask
                )
                return
            tensors = bare and holder.task.zeros_and_ones and by_address(y_true, y_score)
            if tensors and holder.add_in_one_call(*tensors):
                return
        labels = y_true if type(y_true) is ndarray else as_array(y_true, "y_true")
        scores = y_score if type(y_score) is ndarray else as_array(y_score, "y_score")
        if (
            labels.ndim != 1
            or type(y_true) not in _UNINDEXED
            or sample_weight is not None
            or mask is not None
        ):
            if not hasattr(y_true, "iloc"):
                _UNINDEXED.add(type(y_true))
            ambiguity.check_indexes(y_true, y_score, sample_weight, mask)
            if labels.ndim > 1:
                scores = in_order_of_names(holder.task, y_true, y_score, scores)
                ambiguity.check_class_columns(holder.task.settled, labels, scores)
        weights = None if sample_weight is None else as_array(sample_weight, "sample_weight")
        mask = None if mask is None else as_array(mask, "mask")
        if arguments := for_kernels(holder.task, labels, scores, weights, mask):
            taken = holder.add_in_one_call(*arguments, scores.size, scores.dtype)
            if taken or holder.add_arrays(arguments):
                return
        add_batch(self, labels, scores, weights, mask)

    def _along(self, curve: Callable[[Histogram], _Result], judged_by: str | None) -> _Result:
        """Apply a function to the cells. `judged_by` is the read-out whose warning applies."""

        def histogram(reading: Reading) -> Histogram:
            if judged_by and reading.tally.store.level and not reading.settings.bins_chosen:
                catalog.CATALOG[judged_by].of(reading)
            return reading.histogram

        return curve(look(self, histogram))

    @property
    def positives(self) -> float:
        """The number of positive rows, or their total weight.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1], [0.1, 0.4, 0.8], sample_weight=[1, 1, 0.5])
        >>> m.positives, m.negatives
        (0.5, 2.0)
        """
        return look(self, partial(Reading.totals, side=1)).item()  # type: ignore[no-any-return]

    @property
    def negatives(self) -> float:
        """The number of negative rows, or their total weight."""
        return look(self, partial(Reading.totals, side=0)).item()  # type: ignore[no-any-return]

    def roc_auc(self, max_fpr: float | None = None, *, standardized: bool = True) -> float:
        """The chance that a positive outranks a negative, with rows in one bin counting half.

        Args:
            max_fpr: Take the area only up to this false positive rate.
            standardized: Scale such a part so that chance is 0.5, as scikit-learn does.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> m.roc_auc(), m.roc_auc(max_fpr=0.5, standardized=False)
        (0.75, 0.25)
        """
        if max_fpr is None:
            return float(look(self, catalog.CATALOG["roc_auc"].of))
        line = catalog.CATALOG["roc_auc" if standardized else "partial_auc"]
        return float(look(self, line._replace(title="Partial AUC", given={"max_fpr": max_fpr}).of))

    def gini(self) -> float:
        """Twice the ROC AUC, less 1.

        >>> BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1]).gini()
        0.5
        """
        return read(self, "gini")

    def lift_table(self, groups: int = 10) -> operating.LiftTable:
        """Lift in `groups` equal groups of rows, best first. A tie is shared in proportion.

        Returns:
            The arrays (threshold, rows, positives, lift, cumulative_lift, cumulative_recall),
                shaped (groups,). `threshold` is each group's last score.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 0, 1], [0.1, 0.2, 0.3, 0.4])
        >>> m.lift_table(2).lift.tolist()
        [2.0, 0.0]
        """
        return self._along(partial(operating.lift_table, groups=groups), "roc_auc")

    def average_precision(self) -> float:
        """The mean precision at the positives' scores: the PR curve's area, in steps.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.average_precision(), m.average_precision_bounds()
        (0.6875, (0.6875, 0.6875))
        """
        return read(self, "average_precision")

    def roc_auc_bounds(self) -> tuple[float, float]:
        """(low, high), which contain the AUC of the unbinned scores.

        >>> m = BinaryMetrics(bins=Bins.uniform(2))
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> [round(end, 2) for end in m.roc_auc_bounds()]
        [0.5, 1.0]
        """
        return cast(tuple[float, float], self.bounds("roc_auc"))

    def average_precision_bounds(self) -> tuple[float, float]:
        """(low, high), which contain the average precision of the unbinned scores."""
        return cast(tuple[float, float], self.bounds("average_precision"))

    def roc_curve(self) -> curves.RocCurve:
        """(fpr, tpr, thresholds), from a threshold of +inf downwards.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> m.roc_curve().tpr.tolist()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        return self._along(curves.roc_curve, "roc_auc")

    def pr_curve(self) -> curves.PrCurve:
        """(precision, recall, thresholds), upwards; a last point (1, 0) has no threshold.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> m.pr_curve().recall.tolist()
        [1.0, 1.0, 0.5, 0.5, 0.0]
        """
        return self._along(curves.pr_curve, "average_precision")

    def det_curve(self) -> curves.DetCurve:
        """(fpr, fnr, thresholds), upwards, over the stretch where both errors occur.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.det_curve().fnr.tolist()
        [0.0, 0.25, 1.0]
        """
        return self._along(curves.det_curve, "roc_auc")

    def gain_curve(self) -> curves.GainCurve:
        """(flagged, recall, thresholds): the share of positives found in each top share of rows.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.gain_curve().recall.tolist()
        [0.0, 0.75, 1.0]
        """
        return self._along(curves.gain_curve, "roc_auc")

    def confusion(self, threshold: float | None = None) -> Confusion:
        """The counts for ``score >= threshold``, and every rate that follows from them.

        Args:
            threshold: By default the first of `thresholds`, or else 0.5. Unless `is_exact`, one
                that was not declared is rounded down to the edge of a bin. A rate that this could
                move by over 0.05 is NaN, with a warning.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> point = m.confusion(0.3)
        >>> point.tp, point.fp, point.recall
        (2, 1, 1.0)
        """
        return look(self, confusion_of, threshold)

    def confusion_matrix(self, threshold: float | None = None) -> Array:
        """``[[tn, fp], [fn, tp]]`` at `threshold`, which is as for `confusion`.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[5, 1])
        >>> m.confusion_matrix().tolist(), m.accuracy(), m.precision(), m.recall(), m.f1()
        ([[5, 1], [1, 3]], 0.8, 0.75, 0.75, 0.75)
        """
        point = self.confusion(threshold)
        return np.array([[point.tn, point.fp], [point.fn, point.tp]])

    def _rate(self, name: str, threshold: float | None) -> float:
        return float(look(self, catalog.CATALOG[name].of, threshold))

    def accuracy(self, threshold: float | None = None) -> float:
        """(TP + TN) / all at `threshold`, which is as for `confusion`."""
        return self._rate("accuracy", threshold)

    def precision(self, threshold: float | None = None) -> float:
        """TP / (TP + FP) at `threshold`, which is as for `confusion`."""
        return self._rate("precision", threshold)

    def recall(self, threshold: float | None = None) -> float:
        """TP / (TP + FN) at `threshold`, which is as for `confusion`."""
        return self._rate("recall", threshold)

    def f1(self, threshold: float | None = None) -> float:
        """F1 (Dice) at `threshold`, which is as for `confusion`."""
        return self._rate("f1", threshold)

    def sweep(self) -> Confusion:
        """A Confusion of arrays: one entry per score or bin, from the highest threshold down.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.sweep().precision.tolist()
        [0.75, 0.5]
        """
        return self._along(curves.sweep, None)

    def best_threshold(
        self,
        metric: str | operating.Objective = "f1",
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
    ) -> Confusion | None:
        """Find the threshold with the best rate under constraints. The highest wins a tie.

        Args:
            metric: The name of a rate of `Confusion`, or a function of a `Confusion` to maximise.
            min_precision: The least precision that qualifies.
            min_recall: The least recall.
            max_fpr: The largest false positive rate.

        Returns:
            The counts there, or None if no threshold that flags a row qualifies. If flagging
                nothing beats all that do, the result is that, with an infinite threshold.

        >>> m = BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.125, 0.25, 0.5, 0.75])
        >>> m.best_threshold("recall", min_precision=0.6).threshold
        0.25
        """
        limits = min_precision, min_recall, max_fpr
        return self._along(
            lambda cells: operating.best_threshold(cells, metric, *limits), "roc_auc"
        )

    def break_even(self) -> float:
        """The precision at which it equals recall, interpolated among tied rows.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.break_even(), m.equal_error_rate(), m.ks()
        (0.75, 0.25, 0.5)
        """
        return read(self, "break_even")

    def equal_error_rate(self) -> float:
        """The false positive rate at which it equals the false negative rate, interpolated."""
        return read(self, "equal_error_rate")

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the two classes' scores."""
        return read(self, "ks")

    def with_prevalence(self, prevalence: float) -> BinaryMetrics:
        """A copy, weighted so that `prevalence` is the share of positives.

        Its read-outs are all NaN if either class is unseen.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.confusion().precision, round(m.with_prevalence(0.1).confusion().precision, 2)
        (0.75, 0.25)
        """
        if not 0 < prevalence < 1:
            raise ValueError(f"prevalence must be between 0 and 1; got {prevalence!r}")
        tally = tally_of(self)
        sides = tally.totals()[:, 0].astype(np.float64)
        if counts_rows(tally):  # Once they are rescaled, repeat counts no longer say so.
            tally = tally.holding(tally.store, squares=sides[:, None])
        wanted = sides.sum() * np.array([1 - prevalence, prevalence])
        return like(
            self, tally.scaled(1 / sides).scaled(wanted) if sides.all() else tally.scaled(0)
        )

    def roc_auc_interval(self, level: float = 0.95, method: str = "score") -> intervals.Interval:
        """(low, high): a confidence interval around `roc_auc()`, for independent rows.

        Args:
            level: The share of such intervals that should hold the true value.
            method: "score" is that of `interval`, and holds its level from 5 positives up.
                "delong" is the one that papers report, and is too narrow with few positives.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[10, 30], negatives=[30, 10])
        >>> [round(end, 2) for end in m.roc_auc_interval(method="delong")]
        [0.65, 0.85]
        """
        if method not in ("score", "delong"):
            raise ValueError(f"method must be 'score' or 'delong'; got {method!r}")
        intervals.check_level(level)
        figure = figure_of(self, "roc_auc")
        figure.reported()  # For its warning.
        if method == "score":
            return figure.interval(level)
        return intervals.delong(figure.reading.auc_sample, level)

    def bootstrap(
        self,
        statistic: Statistic,
        level: float = 0.95,
        seed: int | None = None,
        *,
        resamples: int = 1000,
    ) -> intervals.Interval:
        """(low, high): as `interval`, but also for a function, and with draws of your choosing.

        Args:
            statistic: A read-out's name, or a function of an accumulator that returns a number.
            level: The share of such intervals that should hold the true value.
            seed: Makes the result repeatable.
            resamples: How many times the rows are drawn again.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[10, 30], negatives=[30, 10])
        >>> low, high = m.bootstrap("f1", seed=0, resamples=200)
        >>> low < m.confusion().f1 < high
        True
        """
        return bootstrapped(self, statistic, level, seed, resamples)

    def calibration_curve(
        self, n_bins: int = 10, strategy: str = "uniform"
    ) -> calibration.CalibrationCurve:
        """How often rows of about the same probability were in fact positive.

        Args:
            n_bins: The number of groups.
            strategy: They have equal widths ("uniform"), equal numbers of rows ("quantile"), or
                equal widths in log odds ("logit").

        Returns:
            The arrays (prob_true, prob_pred, weight), with an entry for each group that has rows.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> m.calibration_curve(n_bins=2).weight.tolist()
        [3.0, 1.0]
        """
        return calibration.calibration_curve(look(self, lambda r: r.forecasts), n_bins, strategy)

    def calibration_error(self, n_bins: int = 10, strategy: str = "uniform") -> float:
        """The mean distance of `calibration_curve` from the diagonal, by its groups' weights.

        This is the expected calibration error. `n_bins` and `strategy` are as for that curve.

        >>> m = BinaryMetrics.from_counts([0.75], positives=[1], negatives=[1])
        >>> m.calibration_error(), m.calibration_ratio()
        (0.25, 1.5)
        """
        return read(self, "calibration_error", n_bins=n_bins, strategy=strategy)

    def calibrator(self, method: str = "isotonic") -> Calibrator:
        """A function from scores to probabilities, fitted to these rows. It can be pickled.

        Args:
            method: "isotonic" never falls, and is flat beyond the scores seen. "logistic" is a
                sigmoid of the score or, if the scores are probabilities, of their log odds.

        >>> m = BinaryMetrics.from_counts([10, 30], positives=[1, 3], negatives=[3, 1])
        >>> m.calibrator()([0, 20, 30]).tolist(), round(m.calibrator("logistic")(30), 3)
        ([0.25, 0.5, 0.75], 0.75)
        """
        from_logits = settings_of(self).task.from_logits
        return self._along(lambda cells: fitted(cells, method, from_logits), "roc_auc")

    def calibration_ratio(self) -> float:
        """Predicted over observed positives: above 1, the model overestimates."""
        return read(self, "calibration_ratio")

    def brier(self) -> float:
        """The mean squared error of the probabilities.

        >>> m = BinaryMetrics.from_counts([0.5], positives=[1], negatives=[1])
        >>> m.brier(), round(m.log_loss(), 3), m.normalized_entropy()
        (0.25, 0.693, 1.0)
        """
        return read(self, "brier")

    def log_loss(self) -> float:
        """The mean negative log-likelihood, in nats."""
        return read(self, "log_loss")

    def normalized_entropy(self) -> float:
        """Log loss over that of always predicting the prevalence."""
        return read(self, "normalized_entropy")

    def compute(
        self, threshold: float | None = None, *, metrics: Names | None = None
    ) -> dict[str, Amount]:
        """Return the headline metrics, or the named ones, as a flat dict of plain numbers.

        Args:
            threshold: Where rates are read, as for `confusion`.
            metrics: Names such as "mcc" or "fpr@tpr=0.95", or a dict from your own keys to them.

        >>> m = BinaryMetrics()
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> m.compute(metrics=["roc_auc", "ks"])
        {'roc_auc': 0.75, 'ks': 0.5}
        """
        return computed(self, metrics, threshold)

    def summary(self) -> summary.Summary:
        """Return a readable table. Notebooks show it as HTML.

        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
        >>> m.summary().splitlines()[0]
        '8 rows, prevalence 0.5000'
        """
        return look(self, summary.of_binary)
