"""Axes that stay readable for rare positives and crowded scores."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from streammetrics.aliases import Array, Floats
from streammetrics.extras import needs_extra
from streammetrics.inputs.names import printable
from streammetrics.readouts.calibration import holds_probabilities, midpoints
from streammetrics.readouts.histogram import Histogram

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHANCE: dict[str, Any] = {"color": "0.55", "linestyle": ":", "linewidth": 1.2, "zorder": 1}
_Corner = Literal["upper left", "upper right", "center left", "lower left", "lower right", "best"]
_FARTHEST = 1e300
_NEARLY_ONE = 1 - 1e-15
_LONGEST_NAME = 28


def new_axes(ax: "Axes | None", x_label: str, y_label: str) -> "Axes":
    if ax is None:
        with needs_extra("plot"):
            from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(5.5, 4.5), layout="constrained")
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    return ax


def literal(name: object) -> str:
    """Keep Matplotlib from reading a name as mathematics, or hiding it for its underscore."""
    text = printable(name)
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def legend(ax: "Axes", where: _Corner = "best") -> "Axes":
    if labels := ax.get_legend_handles_labels()[1]:
        ax.legend(loc=where, fontsize="small" if len(labels) < 8 else "x-small", framealpha=0.85)
    return ax


def quantiles(values: Floats, weights: Array, levels: list[float]) -> Floats:
    cumulative = np.cumsum(weights, dtype=np.float64)
    return np.asarray(values[np.searchsorted(cumulative, np.multiply(levels, cumulative[-1]))])


class ScoreAxis(NamedTuple):
    """Linear, or logit where probabilities crowd near 0 or 1. Scores outside sit at the ends."""

    logit: bool
    low: float
    high: float

    @classmethod
    def fitting(cls, histograms: list[Histogram]) -> "ScoreAxis":
        sides = [(midpoints(h), c) for h in histograms for c in (h.negatives, h.positives)]
        sides = [(at, counts * (abs(at) < _FARTHEST)) for at, counts in sides]
        levels = [0.002, 0.25, 0.75, 0.998]
        spans = np.array([quantiles(*side, levels) for side in sides if side[1].any()])
        if not len(spans):
            return cls(False, 0, 1)
        low, high = spans.min(), spans.max()
        crowded = np.mean((spans[:, 2] < 0.02) | (spans[:, 1] > 0.98)) >= 0.25
        if crowded and all(map(holds_probabilities, histograms)):
            scores = np.concatenate([side[0] for side in sides])
            inside = scores[(scores > 1e-300) & (scores < _NEARLY_ONE)]
            if len(inside) and max(low, inside.min()) < min(high, inside.max()):
                return cls(True, max(low, inside.min()), min(high, inside.max()))
        if low >= 0 and high < 1.001 and high - low > 0.5:
            return cls(False, -0.005, 1.015)  # In 51 bars, each holds two whole percents.
        margin = (high - low) / 50 or max(abs(low), 1) / 2
        return cls(False, low - margin, high + margin)

    def clip(self, scores: Floats) -> Floats:
        return np.clip(scores, self.low, self.high)

    def spaced(self, count: int) -> Floats:
        if not self.logit:
            return np.linspace(self.low, self.high, count)
        ends = np.array([self.low, self.high])
        low, high = np.log(ends) - np.log1p(-ends)
        return np.asarray(1 / (1 + np.exp(-np.linspace(low, high, count))))

    def apply(self, ax: "Axes", axis: str = "x") -> None:
        from matplotlib import ticker

        getattr(ax, f"set_{axis}scale")("logit" if self.logit else "linear")
        getattr(ax, f"set_{axis}lim")(self.low, self.high)
        ticks = getattr(ax, f"{axis}axis")
        ticks.set_major_locator(
            ticker.LogitLocator(nbins=4) if self.logit else ticker.MaxNLocator(5)
        )
        if self.logit:
            ticks.set_major_formatter(ticker.LogitFormatter(one_half="0.5"))
            ticks.set_minor_locator(ticker.NullLocator())


def normal_deviate_axes(ax: "Axes", least_rate: float) -> None:
    """Scale both axes so that the DET curve of normal scores is a straight line."""
    normal = NormalDist()

    def probit(rates: Floats) -> Floats:
        inside = np.clip(np.nan_to_num(rates), 1e-12, 1 - 1e-12)
        return np.where(np.isnan(rates), np.nan, np.vectorize(normal.inv_cdf, [float])(inside))

    scale = (probit, np.vectorize(normal.cdf, otypes=[float]))
    ticks = [t for t in (1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9) if t >= least_rate]
    labels = [f"{100 * tick:g}%" for tick in ticks]
    ax.set_xscale("function", functions=scale)
    ax.set_yscale("function", functions=scale)
    ax.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    ax.set(xlim=(least_rate, 0.97), ylim=(least_rate, 0.97))
