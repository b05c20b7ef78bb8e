"""Each later model against the first, on the same rows, with a verdict in words."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from streammetrics.accumulators.base import tally_of
from streammetrics.accumulators.comparing import left_out
from streammetrics.readouts import intervals, naming
from streammetrics.readouts.catalog import BOUNDED
from streammetrics.readouts.ranking import Bounded
from streammetrics.readouts.reading import Reading
from streammetrics.report.findings import Findings
from streammetrics.report.parts import Parts
from streammetrics.report.uncertainty import LEVEL, enough, figures, has_interval
from streammetrics.runtime.aliases import Floats

UNDECIDED = "not shown to differ"


def differences(
    models: Mapping[str, Parts], threshold: float | None, asked: Sequence[str]
) -> list[Findings]:
    baseline, *others = models
    if not others or models[baseline].total.count < 2:
        return []
    names = list(dict.fromkeys([*BOUNDED, *filter(has_interval, asked)]))
    readings = {name: Reading(tally_of(parts.total), threshold) for name, parts in models.items()}
    values = {name: figures(reading, names) for name, reading in readings.items()}
    rest = {name: _each_left_out(parts, threshold, names) for name, parts in models.items()}
    sound, rows = enough(models[baseline].buckets.get((), ())), []
    for model in others:
        for i, metric in enumerate(names):
            difference = float(values[model][i] - values[baseline][i])
            low, high = math.nan, math.nan
            if sound:
                low, high = intervals.jackknife(
                    difference, rest[model][:, i] - rest[baseline][:, i], LEVEL
                )
            least, most = _binning(metric, readings[model], readings[baseline], difference)
            row = {"model": model, "baseline": baseline, "metric": metric}
            found = {"difference": difference, "low": low, "high": high, "bounds": [least, most]}
            rows.append(row | {"within_bounds": least <= 0 <= most and least < most} | found)
    return [row | {"verdict": _verdict(row)} for row in rows]


def _each_left_out(parts: Parts, threshold: float | None, names: list[str]) -> Floats:
    total, buckets = tally_of(parts.total), parts.buckets.get((), ())
    if total.weighted:  # A row that stands for many is in many buckets.
        total = total.blank().merged(*buckets)
    return np.array([figures(Reading(rest, threshold), names) for rest in left_out(total, buckets)])


def _binning(
    metric: str, model: Reading, baseline: Reading, difference: float
) -> tuple[float, float]:
    """The range in which the difference of the unbinned scores lies."""
    if not math.isnan(difference):
        ours, theirs = map(naming.named(metric, "binary").function, (model, baseline))
        if isinstance(ours, Bounded) and isinstance(theirs, Bounded):
            return float(ours.low - theirs.high), float(ours.high - theirs.low)
    return difference, difference


def _verdict(row: Findings) -> str:
    if row["within_bounds"] or not (row["low"] > 0 or row["high"] < 0):
        return UNDECIDED
    higher_is_better = naming.named(row["metric"], "binary").higher_is_better
    higher = row["low"] > 0
    if higher_is_better is None:
        return "higher" if higher else "lower"
    return "better" if higher == higher_is_better else "worse"
