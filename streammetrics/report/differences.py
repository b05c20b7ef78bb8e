"""Each later model against the first, on the same rows, with a verdict in words."""

import itertools
import math
from collections.abc import Mapping, Sequence

from streammetrics.accumulators.base import tally_of
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts import jackknife, naming
from streammetrics.readouts.catalog import BOUNDED
from streammetrics.readouts.figure import LEVEL
from streammetrics.readouts.reading import Reading
from streammetrics.report import uncertainty
from streammetrics.report.findings import Findings
from streammetrics.report.parts import Parts
from streammetrics.report.uncertainty import has_interval

UNDECIDED = "not shown to differ"


def differences(
    models: Mapping[str, Parts], threshold: Threshold, asked: Sequence[str]
) -> list[Findings]:
    baseline, *others = models
    if not others or models[baseline].total.count < 2:
        return []
    names = list(dict.fromkeys([*BOUNDED, *filter(has_interval, asked)]))
    figures, estimates, rows = {}, {}, []
    for name, parts in models.items():
        reading = Reading(tally_of(parts.total), threshold)
        figures[name] = uncertainty.figures_of(reading, names)
        estimates[name] = uncertainty.estimates(reading, figures[name], parts.buckets.get((), ()))
    for model, metric in itertools.product(others, names):
        difference = low = high = least = most = math.nan
        if metric in figures[model] and metric in figures[baseline]:
            ours, theirs = figures[model][metric], figures[baseline][metric]
            difference = float(ours.reported(warn=False) - theirs.reported(warn=False))
            least, most = ours.bounds[0] - theirs.bounds[1], ours.bounds[1] - theirs.bounds[0]
            if metric in estimates[model]:
                pair = estimates[model][metric], estimates[baseline][metric]
                low, high = jackknife.difference(*pair, ours.reading.tally, LEVEL)
        row = {"model": model, "baseline": baseline, "metric": metric}
        found = {"difference": difference, "low": low, "high": high, "bounds": [least, most]}
        rows.append(row | {"within_bounds": least <= 0 <= most and least < most} | found)
    return [row | {"verdict": _verdict(row)} for row in rows]


def _verdict(row: Findings) -> str:
    if row["within_bounds"] or not (row["low"] > 0 or row["high"] < 0):
        return UNDECIDED
    higher_is_better = naming.named(row["metric"], "binary").higher_is_better
    higher = row["low"] > 0
    if higher_is_better is None:
        return "higher" if higher else "lower"
    return "better" if higher == higher_is_better else "worse"
