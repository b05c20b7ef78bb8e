"""The data of a page: the findings, and the counts from which its script works out the rest."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.inputs.names import printable
from streammetrics.readouts import weights
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.drift import LARGE_PSI
from streammetrics.readouts.warning import WIDE
from streammetrics.report import history, tables
from streammetrics.report.classes import classes
from streammetrics.report.findings import Findings, finite, sliced
from streammetrics.report.parts import Parts
from streammetrics.report.series import series
from streammetrics.report.verdicts import title_of
from streammetrics.runtime.aliases import Json

_WEAKEST = 20


class Room(NamedTuple):
    """What keeps a page small and quick: about how many counts and segments' periods it holds."""

    counts: int
    periods: int

    def shared_by(self, models: int) -> "Room":
        return Room(*(max(each // max(models, 1), 1) for each in self))


def weakest(found: Findings) -> list[str]:
    """The segments whose ROC AUC is most surely low."""
    rows = [
        row for row in found.get("segments", ()) if not math.isnan(row.get("roc_auc", math.nan))
    ]
    rows.sort(key=lambda row: (row["intervals"].get("roc_auc") or [row["roc_auc"]])[-1])
    return [row["name"] for row in rows[:_WEAKEST]]


def _traits(total: Accumulator, found: Findings) -> Json:
    task = settings_of(total).task
    softmax = task.from_logits and task.exclusive
    tally = tally_of(total)
    unknown = tally.rows and np.isnan(weights.units(tally)).all() and not found.get("cluster")
    return {
        "sample": weights.counts_rows(tally) and not found.get("cluster"),
        "why_no_sample": "these are estimated, or were weighted by an earlier release"
        if unknown
        else None,
        "weighted": tally.weighted,
        "sign": task.sign,
        "softmax": softmax,
        "unit": "probability" if softmax else "logit" if task.from_logits else "score",
    }


def model(
    name: str,
    parts: Parts,
    found: Findings,
    room: Room,
    *,
    held: Iterable[float] = (),
    watched: Collection[str] = (),
) -> tuple[Json, dict[str, list[history.Period]]]:
    """One model's data, and the periods of its segments as the page has them.

    `held` are thresholds to have exact counts at, and `watched` segments to keep every period of.
    """
    total, slices = parts.total, list[Accumulator]()
    level = tally_of(total).store.level

    def counted(row: Findings, rows: Accumulator) -> Findings:
        slices.append(rows)
        # Only a step that has left a window's view can be coarser than the total.
        return row | {"slice": len(slices) - 1, "rough": tally_of(rows).store.level > level}

    periods = history.periods_of(parts.periods, parts)
    by_segment = history.segment_periods(parts, room.periods, watched)
    figures = partial(
        sliced,
        threshold=found.get("thresholds", found.get("threshold")),
        asked=found.get("metrics", ()),
        independent=not parts.cluster,  # Buckets are not kept for a segment's periods.
    )
    data = found | _traits(total, found) | {"name": printable(name), "step": parts.step}
    if parts.segments:
        data["segments"] = [
            counted(row, rows) | {"key": row["name"], "name": printable(row["name"])}
            for row, (_, rows) in zip(found["segments"], parts.segments, strict=True)
        ]
    if periods:
        data["periods"] = [
            counted(row, period.rows) | period.placed()
            for row, period in zip(found["periods"], periods, strict=True)
        ]
        data["extent"] = periods[0].at, periods[-1].end
    strays = data["strays"] = sum(period.rows.count for period in periods) > total.count
    data["histories"] = [
        [key, [counted(figures(p.rows), p.rows) | p.placed() for p in some]]
        for key, some in by_segment.items()
    ]
    if isinstance(total, PerClassMetrics):
        data |= classes(total, found["classes"])
    drawn = series(total, found, slices, room.counts, held, strays)
    return strict(data) | {"series": drawn}, by_segment


def strict(data: Json) -> Json:
    return {key: finite(value) for key, value in data.items()}


def shared(models: Sequence[Json], found: dict[str, Findings]) -> Json:
    """What a page holds beside its models."""
    asked = [name for each in found.values() for name in each.get("metrics", ())]
    titles = {name: title_of(name) for name in (*CATALOG, *asked)}
    alike = defaultdict[tuple[str, bool], dict[str, Findings]](dict)
    for name, each in found.items():
        alike[each["kind"], "roc_auc" in each][name] = each
    figures = [next(tables.tables(some, [])) for some in alike.values()]
    return {
        "models": models,
        "titles": titles | {"flagged": "Share flagged"},
        "wide": WIDE,
        "large_psi": LARGE_PSI,
        "notes": tables.notes(found),
        "figures": [
            table._asdict() | ({"header": ["", *map(printable, names)]} if len(found) > 1 else {})
            for table, names in zip(figures, alike.values(), strict=True)
        ],
    }
