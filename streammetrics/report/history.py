"""Periods for a page: of all rows and of each segment, with their figures and their drift."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.readouts.drift import drifted
from streammetrics.report import distances
from streammetrics.report.parts import Parts, Periods
from streammetrics.runtime.aliases import Json

_SLACK = 1e-3  # Seconds; the ends of short steps are rounded.


class Period(NamedTuple):
    at: float
    end: float
    rows: Accumulator
    joined: bool = False

    def placed(self) -> Json:
        return {"at": self.at, "end": self.end, "joined": self.joined}


def periods_of(listed: Periods, parts: Parts) -> list[Period]:
    return [Period(start, parts.end_of(start), rows) for start, rows in listed]


def added(periods: Sequence[Period]) -> Accumulator:
    first, *others = (tally_of(period.rows) for period in periods)
    return like(periods[0].rows, first.merged(*others))


def _joined(periods: list[Period], size: int) -> list[Period]:
    """Add up neighbours, counting from the newest. None reaches across a gap."""
    if size == 1:
        return periods
    groups: list[list[Period]] = []
    for period in reversed(periods):
        if groups and len(groups[-1]) < size and period.end > groups[-1][0].at - _SLACK:
            groups[-1].insert(0, period)
        else:
            groups.append([period])
    return [Period(some[0].at, some[-1].end, added(some), len(some) > 1) for some in groups[::-1]]


def segment_periods(parts: Parts, budget: int, whole: Collection[str]) -> dict[str, list[Period]]:
    """About `budget` periods in all. The segments named in `whole` keep every one of theirs."""
    size = math.ceil(sum(map(len, parts.segment_periods.values())) / budget) or 1
    return {
        name: _joined(periods_of(listed, parts), 1 if name in whole else size)
        for name, listed in parts.segment_periods.items()
    }


def _drifts(periods: Sequence[Period], reference: Accumulator | None) -> Json | None:
    against, rows = "the reference", []
    if reference is None or not reference.count:
        if len(periods) < 2:
            return None
        against, reference = "the older half of the periods", added(periods[: len(periods) // 2])
    with suppress(ValueError):  # The findings say why the two cannot be compared.
        for period in periods:
            moved = distances.worst(distances.by_column(reference, period.rows))
            figures = {name: moved[name] for name in ("psi", "ks", "p_value")}
            marks = {"count": period.rows.count, "drifted": drifted(moved["psi"], moved["p_value"])}
            rows.append(period.placed() | figures | marks)
    return {"against": against, "periods": rows} if rows else None


def drifts(
    parts: Parts, segments: Mapping[str, list[Period]], reference: Parts | None
) -> Json | None:
    """Each period against the reference, or else against the older half of the periods.

    Segments differ by nature, so the reference's total stands in for none of them.
    """
    if not parts.periods or not settings_of(parts.total).task.curves:
        return None
    total, own = reference and reference.total, dict(reference.segments if reference else ())
    return {
        "all": _drifts(periods_of(parts.periods, parts), total),
        "segments": [[name, _drifts(some, own.get(name))] for name, some in segments.items()],
    }
