"""Plots for deciding how to use a model: what its errors cost, and when to abstain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.summary import number
from streammetrics.readouts import calibration, costs, curves
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.isotonic import pools
from streammetrics.report.axes import CHANCE, labelled, legend, literal, new_axes
from streammetrics.report.plots import Models, series
from streammetrics.report.shapes import columns_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_cost(metrics: Models, *, ax: Axes | None = None, threshold: float | None = None) -> Axes:
    """Drummond and Holte's cost curves: the least normalised cost in any operating condition.

    Along x is p x fn / (p x fn + (1 - p) x fp), for a prevalence p and the costs of the two
    errors. Where they cost the same, x is the prevalence and y is the error rate.

    Args:
        metrics: An accumulator, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: Also draw the line that keeping to it gives.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_cost(m, threshold=0.5).figure.savefig("cost.png")
    """
    ax, x = (
        new_axes(ax, "Probability cost of a positive", "Normalised cost"),
        np.linspace(0, 1, 201),
    )
    for name, model in series(metrics):
        (cells,) = columns_of(model)
        rows = cells.negatives + cells.positives
        corners = np.append(len(rows) - pools(cells.positives, rows, np.zeros_like(rows)), 0)
        fpr, tpr = (rate[corners, None] for rate in curves.roc_curve(cells)[:2])  # The convex hull.
        (line,) = ax.plot(x, np.min((1 - x) * fpr + x * (1 - tpr), axis=0), label=literal(name))
        if threshold is not None:
            point = model.confusion(threshold)
            ax.plot([0, 1], [point.fpr, point.fnr], "--", color=line.get_color(), linewidth=1)
    ax.plot([0, 0.5, 1], [0, 0.5, 0], **CHANCE)
    ax.set(xlim=(0, 1), ylim=(0, 0.55))
    return legend(ax, "upper right")


def plot_decision(
    metrics: Models, *, ax: Axes | None = None, threshold: float | None = None
) -> Axes:
    """Decision curves: the net benefit of acting from each probability on, beside acting on all.

    Args:
        metrics: An accumulator of probabilities or logits, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: A probability to mark.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> plot_decision(m).figure.savefig("decision.png")
    """
    ax, x = new_axes(ax, "Threshold probability", "Net benefit"), np.arange(200) / 200
    odds, most = x / (1 - x), 0.0
    for name, model in series(metrics):
        (cells,) = columns_of(model)
        chances = calibration.forecasts(cells, settings_of(model).task.from_logits).probability
        flagged = len(chances) - chances.searchsorted(x)
        tp, fp, fn, tn = (counts[flagged] for counts in curves.cumulative(cells))
        benefit = costs.net_benefit(Confusion(tp=tp, fp=fp, fn=fn, tn=tn), odds)
        ax.plot(x, benefit, label=literal(name))
        ax.plot(x, benefit[0] - (1 - benefit[0]) * odds, **CHANCE)
        most = np.fmax(most, benefit[0])
    ax.axhline(0, **CHANCE)
    if threshold is not None:
        ax.axvline(threshold, color="black", linewidth=1)
    ax.set(xlim=(0, 1), ylim=np.array([-0.2, 1.05]) * (most or 1))
    return legend(ax, "upper right")


def plot_risk_coverage(
    metrics: MulticlassMetrics | Mapping[str, MulticlassMetrics],
    *,
    ax: Axes | None = None,
    threshold: float | None = None,
) -> Axes:
    """The error rate among the surest rows, against their share of all.

    Args:
        metrics: Multiclass metrics, or a dict of them by name.
        ax: Where to draw; by default, a new figure. It is returned.
        threshold: The top score below which to abstain, to mark.

    >>> from streammetrics import MulticlassMetrics
    >>> m = MulticlassMetrics(2)
    >>> m.update([0, 1, 1], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    >>> plot_risk_coverage(m, threshold=0.7).figure.savefig("risk.png")
    """
    models = metrics if isinstance(metrics, Mapping) else {"": metrics}
    if not all(isinstance(model, MulticlassMetrics) for model in models.values()):
        raise TypeError(f"expected MulticlassMetrics or a dict of them; got {metrics!r:.100}")
    ax = new_axes(ax, "Coverage", "Error rate")
    for name, model in models.items():
        top, area = model.confidence(), model.compute(metrics=["aurc"])["aurc"]
        points, rows = top.sweep(), top.positives + top.negatives
        label = labelled(str(name), f"AURC {number(area)}")
        (line,) = ax.plot((points.tp + points.fp) / rows, 1 - points.precision, label=label)
        if threshold is not None and rows:
            at, colour = top.confusion(threshold), line.get_color()
            ax.plot((at.tp + at.fp) / rows, 1 - at.precision, "o", color=colour, mec="black")
    ax.set(xlim=(0, 1.01), ylim=(0, None))
    return legend(ax, "upper left")
