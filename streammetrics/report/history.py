"""Periods for a page: of all rows and of each segment, with their drift."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from streammetrics.analysis import drift
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.runtime.aliases import Json
from streammetrics.tables.periods import offsets

_SLACK = 1e-3  # Seconds; the ends of short steps are rounded.


class Span(NamedTuple):
    """One period, or several that are `joined`. Its ends are what the local clocks show."""

    at: float
    end: float
    part: Part
    joined: bool = False

    def placed(self) -> Json:
        return {"at": self.at, "end": self.end, "joined": self.joined}


def spans_of(part: Part, breakdown: Breakdown) -> list[Span]:
    if not (period := breakdown.period) or not part.periods:
        return []
    starts = np.array(list(part.periods))
    local = starts + offsets(starts, period.zone) if period.timezone else starts
    ends = map(period._replace(timezone=None).end_of, local.tolist())
    return list(map(Span, local.tolist(), ends, part.periods.values()))


def added(spans: Sequence[Span]) -> Part:
    return Part.sum_of([span.part for span in spans])


def _joined(spans: list[Span], size: int) -> list[Span]:
    """Add up neighbours, counting from the newest. None reaches across a gap."""
    if size == 1:
        return spans
    groups: list[list[Span]] = []
    for span in reversed(spans):
        if groups and len(groups[-1]) < size and span.end > groups[-1][0].at - _SLACK:
            groups[-1].insert(0, span)
        else:
            groups.append([span])
    return [Span(some[0].at, some[-1].end, added(some), len(some) > 1) for some in groups[::-1]]


def segment_spans(
    breakdown: Breakdown, budget: int, whole: Collection[str]
) -> dict[str, list[Span]]:
    """About `budget` spans in all. The segments named in `whole` keep all of their periods.

    Without a budget, the others have none.
    """
    chosen = (each for each in breakdown.segments.items() if budget or each[0] in whole)
    segments = {name: part for name, part in chosen if part.periods}
    size = math.ceil(sum(len(part.periods) for part in segments.values()) / max(budget, 1)) or 1
    return {
        name: _joined(spans_of(part, breakdown), 1 if name in whole else size)
        for name, part in segments.items()
    }


def _drifts(spans: Sequence[Span], reference: Part | None) -> Json | None:
    against, rows = "the reference", []
    if reference is None or not reference.rows.count:
        against = "the older half of the periods"
        reference = drift.older_half({span.at: span.part for span in spans})
    with suppress(ValueError):  # The findings say why the two cannot be compared.
        for span in spans if reference else ():
            moved = drift.between(reference, span.part)
            figures = {name: moved[name] for name in ("psi", "ks", "p_value", "count")}
            rows.append(span.placed() | figures | {"drifted": moved["verdict"] == "drifted"})
    return {"against": against, "periods": rows} if rows else None


def drifts(
    breakdown: Breakdown, segments: Mapping[str, list[Span]], reference: Breakdown | None
) -> Json | None:
    """Each period against the reference, or else against the older half of the periods.

    Segments differ by nature, so the reference's total stands in for none of them.
    """
    if not (breakdown.total.periods and breakdown.task.curves):
        return None
    total, own = (reference.total, reference.segments) if reference else (None, {})
    return {
        "all": _drifts(spans_of(breakdown.total, breakdown), total),
        "segments": [[name, _drifts(some, own.get(name))] for name, some in segments.items()],
    }
