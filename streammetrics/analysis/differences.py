"""One model's figure less another's, with its interval and a verdict."""

import math
from collections.abc import Sequence

from streammetrics.analysis.figures import Figures
from streammetrics.analysis.findings import Findings
from streammetrics.readouts import jackknife
from streammetrics.readouts.figure import LEVEL

UNDECIDED = "not shown to differ"


def differences(ours: Figures, theirs: Figures, names: Sequence[str]) -> list[Findings]:
    """Buckets pair the rows. Without any that will do, the two count as independent samples."""
    found = []
    for name, a, b in zip(names, ours.estimates(names), theirs.estimates(names), strict=True):
        figure, other = ours.figure(name), theirs.figure(name)
        difference = low = high = least = most = math.nan
        if figure and other:
            difference = float(figure.reported(warn=False) - other.reported(warn=False))
            least, most = figure.bounds[0] - other.bounds[1], figure.bounds[1] - other.bounds[0]
            if a and b:
                low, high = jackknife.difference(a, b, figure.reading.tally, LEVEL)
            elif ours.independent and (ours.enough_buckets or not ours.part.buckets):
                (a_low, a_high), (b_low, b_high) = ours.sampled(name), theirs.sampled(name)
                low = difference - math.hypot(figure.value - a_low, b_high - other.value)
                high = difference + math.hypot(a_high - figure.value, other.value - b_low)
        row: Findings = {"within_bounds": least <= 0 <= most and least < most}
        row |= {"difference": difference, "low": low, "high": high, "bounds": [least, most]}
        verdict = _verdict(row, figure.readout.higher_is_better if figure else None)
        found.append(row | {"paired": bool(a and b), "verdict": verdict})
    return found


def _verdict(row: Findings, higher_is_better: bool | None) -> str:
    if (
        row["within_bounds"]
        or math.isnan(row["difference"])
        or not (row["low"] > 0 or row["high"] < 0)
    ):
        return UNDECIDED
    higher = row["low"] > 0
    if higher_is_better is None:
        return "higher" if higher else "lower"
    return "better" if higher == higher_is_better else "worse"
