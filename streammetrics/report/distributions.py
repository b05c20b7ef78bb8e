"""Current scores beside the reference, in the same bars, for the live page."""

import math
from collections.abc import Collection

import numpy as np

from streammetrics.accumulators.base import Accumulator
from streammetrics.analysis.breakdown import Breakdown, as_text
from streammetrics.inputs.names import printable
from streammetrics.report import history
from streammetrics.report.shapes import ScoreAxis, columns_of
from streammetrics.runtime.aliases import Json

_MOST_CLASSES = 100

_Groups = dict[str, Accumulator | None]


def _groups(
    window: Accumulator,
    periods: list[history.Span],
    reference: Accumulator | None,
    spans: Json,
) -> _Groups:
    """Without a reference, the steps before the latest stand in for it."""
    if not spans["latest"]:
        return {"reference": reference, "window": window}
    (first, _), (start, end) = spans["window"], spans["latest"]
    latest = [period for period in periods if start <= period.at < end]
    groups: _Groups = {"latest": history.added(latest).rows if latest else None}
    if reference is not None:
        return {"reference": reference, "window": window} | groups
    earlier = [period for period in periods if first <= period.at < start]
    return {"earlier": history.added(earlier).rows if earlier else None} | groups


def _entries(groups: _Groups, positions: list[int], names: list[str]) -> list[Json]:
    columns = {key: columns_of(rows) for key, rows in groups.items() if rows and rows.count}
    entries = []
    for position in positions if columns else ():
        axis = ScoreAxis.fitting([each[position] for each in columns.values()])
        bars = {key: np.add(*axis.bars(each[position])) for key, each in columns.items()}
        listed = {key: counts.tolist() for key, counts in bars.items()}
        entries.append({"name": names[position], "axis": axis._asdict(), "bars": listed})
    return entries


def _most_drifted(classes: list[Json], width: int) -> list[int]:
    def distance(position: int) -> float:
        psi = ((classes[position]["drift"]["latest"] or {}) if classes else {}).get("psi", 0)
        return 0 if math.isnan(psi) else psi

    return sorted(range(width), key=distance, reverse=True)[:_MOST_CLASSES]


def distributions(
    traffic: Breakdown, reference: Breakdown | None, status: Json, chosen: Collection[str]
) -> list[Json]:
    """Of all rows, for each class; and, of a model without classes, for the `chosen` segments."""
    task, spans = traffic.task, status["spans"]["scores"]
    if not task.curves:
        return []
    if reference:
        its = reference.task
        reference = reference if its.curves and its.columns == task.columns else None
    names = list(map(printable, as_text(list(task.columns or [""]))))
    positions = _most_drifted(status.get("classes") or [], task.width)
    total, own = (reference.total, reference.segments) if reference else (None, {})
    segments = [] if task.columns else [s for s in traffic.segments.items() if s[0] in chosen]
    parts = [
        (None, traffic.total, total),
        *((name, part, own.get(name)) for name, part in segments),
    ]
    return [
        entry | {"segment": name}
        for name, part, known in parts
        for entry in _entries(
            _groups(
                part.rows, history.spans_of(part, traffic), known.rows if known else None, spans
            ),
            positions,
            names,
        )
    ]
