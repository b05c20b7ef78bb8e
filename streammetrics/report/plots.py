"""Matplotlib plots. Each takes `ax=` and returns it.

`metrics` is an accumulator, or a dict of them by name; the classes of a multiclass or multilabel
one are overlaid. `threshold` marks an operating point.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streammetrics.accumulators.base import Accumulator, look, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.accumulators.summary import number
from streammetrics.inputs.tasks import Binary
from streammetrics.monitor.drift import ScoreHistogram
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.histogram import Histogram
from streammetrics.report import shapes
from streammetrics.report.axes import (
    CHANCE,
    apply,
    labelled,
    legend,
    literal,
    new_axes,
    normal_deviate_axes,
)
from streammetrics.report.shapes import Matrix, RateAxes, ScoreAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 10
_SMALLEST_FONT = 6

Models = Accumulator | Mapping[Any, "Models"]


class _AllNegative(BinaryMetrics):
    """Unlabelled scores, in the form that the plots take."""

    @classmethod
    def of(cls, scores: ScoreHistogram) -> BinaryMetrics:
        tally = tally_of(scores)
        return like(cls(), tally.retuned(dataclasses.replace(tally.settings, task=Binary())))


def _cells(models: list[tuple[str, BinaryMetrics]]) -> list[Histogram]:
    return [shapes.columns_of(model)[0] for _, model in models]


def series(metrics: Models) -> list[tuple[str, BinaryMetrics]]:
    """Name each curve to draw. Of many classes, those with the most positives are drawn."""
    if isinstance(metrics, BinaryMetrics):
        return [("", metrics)]
    if isinstance(metrics, Mapping):
        return [
            (f"{name} {inner}".strip(), model)
            for name, member in metrics.items()
            for inner, model in series(member)
        ]
    if isinstance(metrics, ScoreHistogram):
        columns = settings_of(metrics).task.columns
        if columns:
            return series({name: metrics[name] for name in columns[:_MOST_CLASSES]})
        return [("", _AllNegative.of(metrics))]
    if not isinstance(metrics, PerClassMetrics):
        raise TypeError(
            f"expected an accumulator or a dict of them; got {metrics!r:.100}. Pass a window's "
            "view(), or dict(segments.items())"
        )
    names = settings_of(metrics).task.columns or ()
    commonest = np.sort(np.argsort(-metrics.positives, kind="stable")[:_MOST_CLASSES])
    return [(str(names[i]), metrics[names[i]]) for i in commonest]


def _mark(ax: Axes, model: BinaryMetrics, threshold: float | None, x: str, y: str) -> None:
    if threshold is not None:
        point = model.confusion(threshold)
        colour = ax.lines[-1].get_color()
        ax.plot(getattr(point, x), getattr(point, y), "o", color=colour, mec="black", zorder=5)


def plot_roc(
    metrics: Models,
    *,
    ax: Axes | None = None,
    threshold: float | None = None,
    log: bool | None = None,
) -> Axes:
    """ROC curves. `log` sets a log axis for the false positive rate; default: if rare.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.
        log: True or False overrules that choice of axis.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_roc(m, threshold=0.5).figure.savefig("roc.png")
    """
    ax, models = new_axes(ax, "False positive rate", "True positive rate"), series(metrics)
    for name, model in models:
        fpr, tpr, _ = model.roc_curve()
        ax.plot(fpr, tpr, label=labelled(name, f"AUC {number(model.roc_auc())}"))
        _mark(ax, model, threshold, "fpr", "tpr")
    diagonal = np.geomspace(1e-7, 1, 200)
    ax.plot(diagonal, diagonal, **CHANCE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    rates = RateAxes.fitting(_cells(models))
    if rates.rare if log is None else log:
        ax.set(xlim=(rates.least_fpr, 1), xscale="log")
        return legend(ax, "upper left")
    return legend(ax, "lower right")


def plot_pr(
    metrics: Models,
    *,
    ax: Axes | None = None,
    threshold: float | None = None,
    log: bool | None = None,
) -> Axes:
    """Precision against recall. `log` sets a log axis for precision; default: if it is low.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.
        log: True or False overrules that choice of axis.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_pr(m, threshold=0.5).figure.savefig("pr.png")
    """
    ax, models = new_axes(ax, "Recall", "Precision"), series(metrics)
    for name, model in models:
        precision, recall, _ = model.pr_curve()
        # No threshold gives the point (0, 1).
        precision[-1] = precision[max(len(precision) - 2, 0)]
        label = labelled(name, f"AP {number(model.average_precision())}")
        ax.plot(recall, precision, drawstyle="steps-post", label=label)
        _mark(ax, model, threshold, "recall", "precision")
    columns = _cells(models)
    prevalences = {share for cells in columns if (share := shapes.prevalence(cells)) > 0}
    for prevalence in prevalences:
        ax.axhline(prevalence, **CHANCE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    rates = RateAxes.fitting(columns)
    if prevalences and (rates.low_precision if log is None else log):
        ax.set(ylim=(rates.least_precision, 1.2), yscale="log")
        return legend(ax, "upper right")
    return legend(ax, "lower left")


def plot_det(metrics: Models, *, ax: Axes | None = None, threshold: float | None = None) -> Axes:
    """Miss rate against false positive rate, on normal-deviate axes.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_det(m, threshold=0.5).figure.savefig("det.png")
    """
    ax, models = new_axes(ax, "False positive rate", "False negative rate"), series(metrics)
    for name, model in models:
        fpr, fnr, _ = model.det_curve()
        ax.plot(fpr, fnr, label=labelled(name, f"EER {number(model.equal_error_rate())}"))
        _mark(ax, model, threshold, "fpr", "fnr")
    ax.plot([1e-6, 1 - 1e-6], [1 - 1e-6, 1e-6], **CHANCE)
    normal_deviate_axes(ax, max(RateAxes.fitting(_cells(models)).least_fpr, 2e-5))
    return legend(ax, "lower left")


def _mark_score(ax: Axes, axis: ScoreAxis, threshold: float | None) -> None:
    apply(axis, ax)
    if threshold is not None and axis.low <= threshold <= axis.high:
        ax.axvline(threshold, color="black", linewidth=1, zorder=1)


def plot_thresholds(
    metrics: Models, *, ax: Axes | None = None, threshold: float | None = None
) -> Axes:
    """Precision (solid) and recall (dashed) against the threshold; on a log axis if rare.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_thresholds(m, threshold=0.5).figure.savefig("thresholds.png")
    """
    ax, models = new_axes(ax, "Threshold", "Precision (solid), recall (dashed)"), series(metrics)
    columns = _cells(models)
    axis, rates = ScoreAxis.fitting(columns), RateAxes.fitting(columns)
    for (name, model), cells in zip(models, columns, strict=True):
        points = model.sweep()
        at = axis.clip(points.threshold)
        (line,) = ax.plot(at, points.precision, drawstyle="steps-post", label=literal(name))
        ax.plot(at, points.recall, "--", drawstyle="steps-post", color=line.get_color())
        ax.axhline(shapes.prevalence(cells), **CHANCE)
    ax.set_ylim(-0.01, 1.01)
    if rates.rare:
        ax.set(ylim=(rates.least_precision, 1.2), yscale="log")
    _mark_score(ax, axis, threshold)
    return legend(ax, "center left")


def plot_scores(metrics: Models, *, ax: Axes | None = None, threshold: float | None = None) -> Axes:
    """The scores of positives and of negatives, each as shares of its own class.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_scores(m, threshold=0.5).figure.savefig("scores.png")
    """
    ax, models = new_axes(ax, "Score", "Share of the class"), series(metrics)
    columns = _cells(models)
    axis = ScoreAxis.fitting(columns)
    fences = axis.fences()
    for i, ((name, model), cells) in enumerate(zip(models, columns, strict=True)):
        for side, counts in enumerate(axis.bars(cells)):
            if not counts.any():
                continue
            shares = counts / counts.sum()
            text = "scores" if isinstance(model, _AllNegative) else ("negatives", "positives")[side]
            if len(models) == 1:
                ax.stairs(shares, fences, fill=True, alpha=0.55, label=labelled(name, text))
            else:
                style = "--" if text == "negatives" else "-"
                label = "" if text == "negatives" else literal(name)
                ax.stairs(shares, fences, color=f"C{i}", linestyle=style, label=label)
                ax.set_ylabel("Share of positives (solid), negatives (dashed)")
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])  # Room for the legend.
    _mark_score(ax, axis, threshold)
    return legend(ax, "upper left")


def plot_calibration(
    metrics: Models, *, ax: Axes | None = None, threshold: float | None = None, n_bins: int = 10
) -> Axes:
    """The observed share of positives against the predicted one, in `n_bins` groups.

    On log-odds axes, a triangle at the edge is a group whose share is 0 or 1. The legend has
    ``calibration_error(n_bins)``, whatever the axes.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.
        n_bins: The number of groups.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_calibration(m, threshold=0.5).figure.savefig("calibration.png")
    """
    ax = new_axes(ax, "Predicted probability", "Observed share of positives")
    models = series(metrics)
    columns = _cells(models)
    log_odds = shapes.needs_log_odds(columns, ScoreAxis.fitting(columns))
    curves = [
        shapes.calibration_groups(cells, settings_of(model).task.from_logits, log_odds, n_bins)
        for (_, model), cells in zip(models, columns, strict=True)
    ]
    axis = shapes.calibration_axis(curves, log_odds)
    for (name, model), (observed, predicted, _) in zip(models, curves, strict=True):
        x, y = axis.clip(predicted), axis.clip(observed)
        label = labelled(name, f"ECE {number(model.calibration_error(n_bins))}")
        (line,) = ax.plot(x, y, "o-", markersize=4, label=label)
        for marker, beyond in (("v", observed < y), ("^", observed > y)):
            if beyond.any():
                ax.plot(x[beyond], y[beyond], marker, color=line.get_color(), clip_on=False)
    ax.plot([axis.low, axis.high], [axis.low, axis.high], **CHANCE)
    apply(axis, ax, "y")
    if threshold is not None and any(settings_of(model).task.from_logits for _, model in models):
        threshold = float(np.exp(-np.logaddexp(0, -threshold)))
    _mark_score(ax, axis, threshold)
    return legend(ax, "upper left")


def plot_confusion_matrix(
    metrics: Models, *, ax: Axes | None = None, threshold: float | None = None
) -> Axes:
    """Counts, shaded by their share of the true class.

    Of over 20 classes, it shows the 20 in the commonest mistakes, and the others as one column.
    Several binary models, or the labels of a multilabel one, get two rows each.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The operating point to show.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_confusion_matrix(m, threshold=0.5).figure.savefig("confusion_matrix.png")
    """
    if isinstance(metrics, MulticlassMetrics):
        shown, matrix = Matrix.of(look(metrics, lambda reading: reading.pairs))
        rows = [literal(metrics.classes[i]) for i in shown]
        others = len(metrics.classes) - len(rows)
        columns = [*rows, f"{others:,} others"] if others else rows
    else:
        points = [(name, model.confusion(threshold)) for name, model in series(metrics)]
        matrix = np.array([row for _, c in points for row in ([c.tn, c.fp], [c.fn, c.tp])])
        columns = ["negative", "positive"]
        rows = [labelled(name, side) for name, _ in points for side in columns]
    ax = new_axes(ax, "Predicted", "True")
    ax.grid(False)
    shares = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(columns) > 4 else {}
    slanted = {"rotation": 90} if len(columns) > 12 else slanted
    ax.set_xticks(range(len(columns)), columns, **slanted)
    ax.set_yticks(range(len(rows)), rows)
    size = ax.bbox.width / ax.figure.dpi * 72 / len(columns) / 2.6  # Of about four digits.
    for (row, column), count in np.ndenumerate(matrix):
        if size >= _SMALLEST_FONT and (count or len(columns) <= 4):
            colour = "white" if shares[row, column] > 0.6 else "black"
            text = f"{count:,.0f}" if count >= 100 or count % 1 == 0 else f"{count:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=colour, size=min(size, 10))
    if size < _SMALLEST_FONT:
        ax.figure.colorbar(image, ax=ax, label="Share of the true class")
    return ax
