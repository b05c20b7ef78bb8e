"""Matplotlib plots. Each takes `ax=` and returns it.

`metrics` is an accumulator, or a dict of them by name; the classes of a multiclass or multilabel
one are overlaid. `threshold` marks an operating point.
"""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streammetrics.accumulators.base import Accumulator, look, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.accumulators.multiclass import MulticlassMetrics, pairs_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.accumulators.summary import number
from streammetrics.aliases import Json
from streammetrics.inputs.tasks import Binary
from streammetrics.monitor.unlabelled import ScoreHistogram
from streammetrics.readouts.calibration import midpoints
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.histogram import Histogram, histograms
from streammetrics.report.axes import (
    CHANCE,
    ScoreAxis,
    legend,
    literal,
    new_axes,
    normal_deviate_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 10
_MOST_MATRIX_CLASSES = 20
_RARE = 0.01
_LEAST_SHOWN = 1e-7

Models = Accumulator | Mapping[Any, "Models"]


class _AllNegative(BinaryMetrics):
    """Unlabelled scores, in the form that the plots take."""

    @classmethod
    def of(cls, scores: ScoreHistogram) -> BinaryMetrics:
        tally = tally_of(scores)
        return like(cls(), tally.retuned(dataclasses.replace(tally.settings, task=Binary())))


def _cells(model: BinaryMetrics) -> Histogram:
    cells: Histogram = look(model, lambda reading: histograms(reading.store, ())[0])
    return cells


def series(metrics: Models, most_classes: int = _MOST_CLASSES) -> list[tuple[str, BinaryMetrics]]:
    """Name each curve to draw. Of many classes, those with the most positives are drawn."""
    if isinstance(metrics, BinaryMetrics):
        return [("", metrics)]
    if isinstance(metrics, Mapping):
        return [
            (f"{name} {inner}".strip(), model)
            for name, member in metrics.items()
            for inner, model in series(member, most_classes)
        ]
    if isinstance(metrics, ScoreHistogram):
        columns = settings_of(metrics).task.columns
        if columns:
            return series({name: metrics[name] for name in columns[:most_classes]})
        return [("", _AllNegative.of(metrics))]
    if not isinstance(metrics, PerClassMetrics):
        raise TypeError(
            f"expected an accumulator or a dict of them; got {metrics!r:.100}. Pass a window's "
            "view(), or dict(segments.items())"
        )
    names = settings_of(metrics).task.columns or ()
    commonest = np.sort(np.argsort(-metrics.positives, kind="stable")[:most_classes])
    return [(str(names[i]), metrics[names[i]]) for i in commonest]


def _label(name: str, text: str) -> str:
    return f"{literal(name)}: {text}" if name else text


def _prevalence(model: BinaryMetrics) -> float:
    return float(ratio(model.positives, model.positives + model.negatives))


def _mark(ax: "Axes", model: BinaryMetrics, threshold: float | None, x: str, y: str) -> None:
    if threshold is not None:
        point = model.confusion(threshold)
        colour = ax.lines[-1].get_color()
        ax.plot(getattr(point, x), getattr(point, y), "o", color=colour, mec="black", zorder=5)


def _least_fpr(models: list[tuple[str, BinaryMetrics]]) -> float:
    return float(np.clip(1 / max([1, *(model.count for _, model in models)]), 1e-6, 1e-2))


def plot_roc(
    metrics: Models,
    *,
    ax: "Axes | None" = None,
    threshold: float | None = None,
    log: bool | None = None,
) -> "Axes":
    """ROC curves. `log` sets a log axis for the false positive rate; default: if rare."""
    ax, models = new_axes(ax, "False positive rate", "True positive rate"), series(metrics)
    for name, model in models:
        fpr, tpr, _ = model.roc_curve()
        ax.plot(fpr, tpr, label=_label(name, f"AUC {number(model.roc_auc())}"))
        _mark(ax, model, threshold, "fpr", "tpr")
    diagonal = np.geomspace(1e-7, 1, 200)
    ax.plot(diagonal, diagonal, **CHANCE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    if log or (log is None and any(0 < _prevalence(model) < _RARE for _, model in models)):
        ax.set(xlim=(_least_fpr(models), 1), xscale="log")
        return legend(ax, "upper left")
    return legend(ax, "lower right")


def plot_pr(
    metrics: Models,
    *,
    ax: "Axes | None" = None,
    threshold: float | None = None,
    log: bool | None = None,
) -> "Axes":
    """Precision against recall. `log` sets a log axis for precision; default: if it is low."""
    ax, models = new_axes(ax, "Recall", "Precision"), series(metrics)
    for name, model in models:
        precision, recall, _ = model.pr_curve()
        precision[-1] = precision[
            max(len(precision) - 2, 0)
        ]  # No threshold gives the point (0, 1).
        label = _label(name, f"AP {number(model.average_precision())}")
        ax.plot(recall, precision, drawstyle="steps-post", label=label)
        _mark(ax, model, threshold, "recall", "precision")
    prevalences = {share for _, model in models if (share := _prevalence(model)) > 0}
    for prevalence in prevalences:
        ax.axhline(prevalence, **CHANCE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    low = any(model.average_precision() < 0.2 and _prevalence(model) < _RARE for _, model in models)
    if prevalences and (low if log is None else log):
        ax.set(ylim=(min(prevalences) / 2, 1.2), yscale="log")
        return legend(ax, "upper right")
    return legend(ax, "lower left")


def plot_det(
    metrics: Models, *, ax: "Axes | None" = None, threshold: float | None = None
) -> "Axes":
    """Miss rate against false positive rate, on normal-deviate axes."""
    ax, models = new_axes(ax, "False positive rate", "False negative rate"), series(metrics)
    for name, model in models:
        fpr, fnr, _ = model.det_curve()
        ax.plot(fpr, fnr, label=_label(name, f"EER {number(model.equal_error_rate())}"))
        _mark(ax, model, threshold, "fpr", "fnr")
    ax.plot([1e-6, 1 - 1e-6], [1 - 1e-6, 1e-6], **CHANCE)
    normal_deviate_axes(ax, max(_least_fpr(models), 2e-5))
    return legend(ax, "lower left")


def _mark_score(ax: "Axes", axis: ScoreAxis, threshold: float | None) -> None:
    axis.apply(ax)
    if threshold is not None and axis.low <= threshold <= axis.high:
        ax.axvline(threshold, color="black", linewidth=1, zorder=1)


def plot_thresholds(
    metrics: Models, *, ax: "Axes | None" = None, threshold: float | None = None
) -> "Axes":
    """Precision (solid) and recall (dashed) against the threshold."""
    ax, models = new_axes(ax, "Threshold", "Precision (solid), recall (dashed)"), series(metrics)
    axis = ScoreAxis.fitting([_cells(model) for _, model in models])
    for name, model in models:
        points = model.sweep()
        at = axis.clip(points.threshold)
        (line,) = ax.plot(at, points.precision, drawstyle="steps-post", label=literal(name))
        ax.plot(at, points.recall, "--", drawstyle="steps-post", color=line.get_color())
        ax.axhline(_prevalence(model), **CHANCE)
    ax.set_ylim(-0.01, 1.01)
    _mark_score(ax, axis, threshold)
    return legend(ax, "center left")


def plot_scores(
    metrics: Models, *, ax: "Axes | None" = None, threshold: float | None = None
) -> "Axes":
    """The scores of positives and of negatives, each as shares of its own class."""
    ax, models = new_axes(ax, "Score", "Share of the class"), series(metrics)
    histograms = [_cells(model) for _, model in models]
    axis = ScoreAxis.fitting(histograms)
    fences = axis.spaced(52)
    for i, ((name, model), histogram) in enumerate(zip(models, histograms, strict=True)):
        group = np.searchsorted(fences[1:-1], midpoints(histogram), side="right")
        for side, counts in enumerate(histogram[:2]):
            if not counts.any():
                continue
            shares = np.bincount(group, counts, len(fences) - 1) / counts.sum()
            text = "scores" if isinstance(model, _AllNegative) else ("negatives", "positives")[side]
            if len(models) == 1:
                ax.stairs(shares, fences, fill=True, alpha=0.55, label=_label(name, text))
            else:
                style = "--" if text == "negatives" else "-"
                label = "" if text == "negatives" else literal(name)
                ax.stairs(shares, fences, color=f"C{i}", linestyle=style, label=label)
                ax.set_ylabel("Share of positives (solid), negatives (dashed)")
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])  # Room for the legend.
    _mark_score(ax, axis, threshold)
    return legend(ax, "upper left")


def plot_calibration(
    metrics: Models, *, ax: "Axes | None" = None, threshold: float | None = None, n_bins: int = 10
) -> "Axes":
    """The observed share of positives against the predicted one, in `n_bins` groups."""
    ax = new_axes(ax, "Predicted probability", "Observed share of positives")
    models = series(metrics)
    crowded = any(not _RARE <= _prevalence(model) <= 1 - _RARE for _, model in models)
    crowded = crowded or ScoreAxis.fitting([_cells(model) for _, model in models]).logit
    drawn = [np.array([0.5])]
    for name, model in models:
        groups = n_bins, "logit" if crowded else "uniform"
        observed, predicted, _ = model.calibration_curve(*groups)
        shown = (observed > 0) & (observed < 1) if crowded else slice(None)  # These have no logit.
        predicted = np.clip(predicted, _LEAST_SHOWN, 1 - _LEAST_SHOWN)
        label = _label(name, f"ECE {number(model.calibration_error(*groups))}")
        ax.plot(predicted[shown], observed[shown], "o-", markersize=4, label=label)
        drawn += [predicted[shown], observed[shown]]
    points = np.concatenate(drawn)
    low, high = points.min() / 2, (1 + points.max()) / 2
    axis = ScoreAxis(True, low, high) if crowded else ScoreAxis(False, -0.01, 1.01)
    ax.plot([axis.low, axis.high], [axis.low, axis.high], **CHANCE)
    axis.apply(ax, "y")
    if threshold is not None and any(settings_of(model).task.from_logits for _, model in models):
        threshold = float(np.exp(-np.logaddexp(0, -threshold)))
    _mark_score(ax, axis, threshold)
    return legend(ax, "upper left")


def plot_confusion_matrix(
    metrics: Models, *, ax: "Axes | None" = None, threshold: float | None = None
) -> "Axes":
    """Counts, shaded by their share of the true class. Of many classes, the 20 commonest.

    Several binary models, or the labels of a multilabel one, get two rows each.
    """
    if isinstance(metrics, MulticlassMetrics):
        totals = metrics.positives
        shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_MATRIX_CLASSES])
        true, predicted, counts = pairs_of(metrics)
        inside = np.isin(true, shown) & np.isin(predicted, shown)
        matrix = np.zeros((len(shown), len(shown)), counts.dtype)
        matrix[tuple(np.searchsorted(shown, [true[inside], predicted[inside]]))] = counts[inside]
        rows = columns = [literal(metrics.classes[i]) for i in shown]
        totals = totals[shown]
    else:
        points = [(name, model.confusion(threshold)) for name, model in series(metrics)]
        matrix = np.array([row for _, c in points for row in ([c.tn, c.fp], [c.fn, c.tp])])
        columns, totals = ["negative", "positive"], matrix.sum(axis=1)
        rows = [_label(name, side) for name, _ in points for side in columns]
    ax = new_axes(ax, "Predicted", "True")
    ax.grid(False)
    shares = np.nan_to_num(ratio(matrix, totals[:, None]))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(columns) > 4 else {}
    ax.set_xticks(range(len(columns)), columns, **slanted)
    ax.set_yticks(range(len(rows)), rows)
    size = min(10, 65 / len(columns))
    for (row, column), count in np.ndenumerate(matrix):
        if count or len(columns) <= 4:
            colour = "white" if shares[row, column] > 0.6 else "black"
            text = f"{count:,.0f}" if count >= 100 or count % 1 == 0 else f"{count:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    return ax


def plot_periods(models: Mapping[str, list[Json]], *, ax: "Axes") -> "Axes":
    """ROC AUC and average precision over time, from the periods of `describe`."""
    from matplotlib import dates

    ax = new_axes(ax, "Start of period (UTC)", "")
    for name, periods in models.items():
        starts = np.array([row["start"].removesuffix("Z") for row in periods], "M8[ms]")
        curves = {"roc_auc": "ROC AUC", "average_precision": "average precision"}
        for key, title in curves.items() if "roc_auc" in periods[0] else [("count", "rows")]:
            (line,) = ax.plot(
                starts, [row[key] for row in periods], ".-", label=_label(name, title)
            )
            if key == "roc_auc" and all(row.get("roc_auc_score_interval") for row in periods):
                low, high = np.transpose([row["roc_auc_score_interval"] for row in periods])
                ax.fill_between(starts, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    locator = dates.AutoDateLocator(minticks=2, maxticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return legend(ax)
