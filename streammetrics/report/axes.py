"""Matplotlib axes that stay readable for rare positives and crowded scores."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from streammetrics.inputs.names import printable
from streammetrics.report.shapes import ScoreAxis
from streammetrics.runtime.aliases import Floats
from streammetrics.runtime.extras import needs_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHANCE: dict[str, Any] = {"color": "0.55", "linestyle": ":", "linewidth": 1.2, "zorder": 1}
_Corner = Literal["upper left", "upper right", "center left", "lower left", "lower right", "best"]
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


def labelled(name: str, text: str) -> str:
    return f"{literal(name)}: {text}" if name else text


def legend(ax: "Axes", where: _Corner = "best") -> "Axes":
    if labels := ax.get_legend_handles_labels()[1]:
        ax.legend(loc=where, fontsize="small" if len(labels) < 8 else "x-small", framealpha=0.85)
    return ax


def apply(scale: ScoreAxis, ax: "Axes", axis: str = "x") -> None:
    from matplotlib import ticker

    getattr(ax, f"set_{axis}scale")("logit" if scale.logit else "linear")
    getattr(ax, f"set_{axis}lim")(scale.low, scale.high)
    ticks = getattr(ax, f"{axis}axis")
    ticks.set_major_locator(ticker.LogitLocator(nbins=4) if scale.logit else ticker.MaxNLocator(5))
    if scale.logit:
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
