"""The data of a page: the findings, and the counts from which its script works out the rest."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.analysis.breakdown import Part
from streammetrics.analysis.findings import Findings, finite
from streammetrics.analysis.results import Results
from streammetrics.inputs.names import printable
from streammetrics.readouts import weights
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.drift import LARGE_PSI
from streammetrics.readouts.warning import WIDE
from streammetrics.report import history, text
from streammetrics.report.classes import classes
from streammetrics.report.sentences import title_of
from streammetrics.report.series import series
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
    results: Results,
    name: str,
    room: Room,
    *,
    held: Iterable[float] = (),
    watched: Collection[str] = (),
) -> tuple[Json, dict[str, list[history.Span]]]:
    """One model's data, and the periods of its segments as the page has them.

    `held` are thresholds to have exact counts at, and `watched` segments to keep every period of.
    """
    breakdown, found = results.models[name], results.found[name]
    total, slices = breakdown.total.rows, list[Accumulator]()
    level = tally_of(total).store.level

    def counted(row: Findings, part: Part) -> Findings:
        slices.append(part.rows)
        # Only a step that has left a window's view can be coarser than the total.
        return row | {"slice": len(slices) - 1, "rough": tally_of(part.rows).store.level > level}

    spans = history.spans_of(breakdown.total, breakdown)
    by_segment = history.segment_spans(breakdown, room.periods, watched)
    step = breakdown.period.seconds or None if breakdown.period else None
    data = found | _traits(total, found) | {"name": printable(name), "step": step}
    if breakdown.segments:
        data["segments"] = [
            counted(row, breakdown.segments[row["name"]])
            | {"key": row["name"], "name": printable(row["name"])}
            for row in found["segments"]
        ]
    if spans:
        data["periods"] = [
            counted(row, span.part) | span.placed()
            for row, span in zip(found["periods"], spans, strict=True)
        ]
        data["extent"] = spans[0].at, spans[-1].end
    strays = data["strays"] = sum(span.part.rows.count for span in spans) > total.count
    data["histories"] = [
        [key, [counted(results.of_part(name, s.part), s.part) | s.placed() for s in some]]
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
    figures = [text.headline(some) for some in alike.values()]
    return {
        "models": models,
        "titles": titles,
        "lower_is_better": [
            name
            for name in titles
            if CATALOG[name.partition("@")[0].partition(".")[0]].higher_is_better is False
        ],
        "wide": WIDE,
        "large_psi": LARGE_PSI,
        "notes": text.notes(found),
        "figures": [
            table._asdict() | ({"header": ["", *map(printable, names)]} if len(found) > 1 else {})
            for table, names in zip(figures, alike.values(), strict=True)
        ],
    }
