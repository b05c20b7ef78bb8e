"""How far apart the segments are: largest less smallest, and smallest over largest."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, cast

import numpy as np

from streammetrics.analysis.figures import Figures
from streammetrics.analysis.findings import Findings
from streammetrics.readouts import intervals
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.figure import LEVEL
from streammetrics.runtime.aliases import Floats

_MOST_CONTENDERS = 300  # The segments at either extreme that are paired up.


class Measured(NamedTuple):
    """A figure of one segment. Its interval is NaN if it has none."""

    value: float
    interval: tuple[float, float]
    bounds: tuple[float, float]

    @classmethod
    def of(cls, figures: Figures, name: str) -> Self:
        ends = figures.interval(name) or (math.nan, math.nan)
        return cls(cast(float, figures.value(name)), ends, figures.bounds(name))


def gap(segments: Mapping[str, Measured], limits: tuple[float, float]) -> Findings:
    """Of the segments where the figure is defined. `limits` are the values that it can take.

    The extremes of many noisy figures lie apart by chance. So the end of each interval that would
    show a disparity allows for the number of pairs.
    """
    known = {name: each for name, each in segments.items() if not math.isnan(each.value)}
    found: Findings = {"gap": math.nan, "ratio": math.nan, "largest": None, "smallest": None}
    found |= {"intervals": {"gap": None, "ratio": None}}
    found |= {"undefined": [name for name in segments if name not in known]}
    if len(known) < 2:
        return found
    names, (values, ends, bounds) = list(known), map(np.array, zip(*known.values(), strict=True))
    for key, place in (("largest", values.argmax()), ("smallest", values.argmin())):
        found[key] = {"name": names[place], "value": values[place].item()}
    least, most = values.min().item(), values.max().item()
    (lowest, top_low), (bottom_high, highest) = ((side.min(), side.max()) for side in bounds.T)
    found |= {
        "gap": most - least,
        "gap_low": max(top_low - bottom_high, 0),
        "gap_high": highest - lowest,
    }
    if has_ratio := least >= 0 and most > 0:
        found |= {"ratio": least / most, "ratio_low": ratio(lowest, highest)}
        found["ratio_high"] = float(np.fmin(ratio(bottom_high, top_low), 1))
    if np.isnan(ends).any():
        return found
    pairs = len(values) * (len(values) - 1) / 2
    wide = np.array(
        [intervals.among(pairs, m.value, m.interval, limits, LEVEL) for m in known.values()]
    )
    with np.errstate(all="ignore"):
        low, high = _reach(values, wide, -1), _reach(values, ends, 1)
        found["intervals"]["gap"] = max(low, 0.0), min(high, limits[1] - limits[0])
        if has_ratio:  # The same on the logarithms, of which none may be infinite.
            logs = [np.log(np.maximum(each, most * 1e-12)) for each in (values, wide, ends)]
            low, high = _reach(logs[0], logs[1], -1), _reach(logs[0], logs[2], 1)
            surest = min(math.exp(-max(low, 0)), 1.0)
            if least == 0:  # Its logarithm says nothing of how far it is from its own high end.
                surest = float(np.fmin(ratio(wide[:, 1].min(), wide[:, 0].max()), 1))
            found["intervals"]["ratio"] = math.exp(-high) * (ends.min() > 0), surest
    return found


def _reach(values: Floats, ends: Floats, side: int) -> float:
    """The largest of the low (-1) or high (1) ends of Newcombe's intervals for all pairs."""
    own, other = ends.T[::side][::-1]  # The end that the larger of a pair needs, and the smaller's.
    larger, smaller = (np.argsort(each)[:_MOST_CONTENDERS] for each in (-own, other))
    margins = np.hypot((own - values)[larger, None], (other - values)[smaller])
    reaches = values[larger, None] - values[smaller] + side * margins
    return float(np.max(reaches[larger[:, None] != smaller]))
