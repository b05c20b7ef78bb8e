"""The live page: a shell that never changes, and the data that its script keeps fetching."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast
from urllib.parse import parse_qs

from streammetrics.accumulators.mergeable import state_of
from streammetrics.analysis import alarms
from streammetrics.analysis.breakdown import Breakdown, Part
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.monitor import Look
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.analysis.status import status
from streammetrics.inputs.names import printable
from streammetrics.monitor.decay import Decay
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.window import Window
from streammetrics.report import contents, history, sentences
from streammetrics.report.distributions import distributions
from streammetrics.report.document import as_json, document
from streammetrics.runtime.aliases import Json
from streammetrics.snapshots.fleet import Fleet

_ROOM = contents.Room(counts=120_000, periods=600)
_MOST_HELD = 50


class Choices(NamedTuple):
    """What a reader has chosen, and the next data must therefore hold in full."""

    thresholds: tuple[float, ...] = ()
    segments: tuple[str, ...] = ()

    @classmethod
    def parse(cls, query: str) -> "Choices":
        given = parse_qs(query, keep_blank_values=True)
        thresholds = tuple(map(float, given.get("at", [])[-_MOST_HELD:]))
        if any(map(math.isnan, thresholds)):
            raise ValueError("a threshold must be a number")
        return cls(thresholds, tuple(given.get("segment", [])[:1]))


def shell(title: str, refresh: int) -> str:
    return document(title, "live", refresh=refresh)


def _shown(found: Breakdown) -> Breakdown:
    """As of the clock or, if all its rows have aged out, as of the newest."""
    whole = found.total.source
    # Rows within the delay are out of view too, but are yet to come into it.
    aged = isinstance(whole, Window) and (whole.newest or math.inf) < time.time() - whole.delay
    return Breakdown.of(found.source) if aged and not found.total.rows.count else found


def _feed(name: str, fleet: Fleet) -> Json:
    """Where a model's rows come from, and what is amiss there."""
    now, log = fleet.read_at, fleet.log
    silent = sorted(fleet.silent, key=lambda writer: writer.written_at)
    join = fleet.state if isinstance(fleet.state, LabelJoin) else None
    waiting = {"pending": join and join.pending, "pending_labels": join and join.pending_labels}
    return {
        "name": printable(name),
        "folder": fleet.folder and printable(fleet.folder),
        "exists": fleet.folder_exists,
        "writers": {
            "active": len(fleet.active),
            "silent": [{"name": printable(w.name), "age": w.age(now)} for w in silent],
            "age": min((w.age(now) for w in fleet.writers), default=None),
        },
        "problems": list(map(printable, fleet.warnings())),
        "log": log
        and log._asdict() | fleet.counters | waiting | {"catching_up": fleet.backlog is None},
    }


def _times(shown: Part, data: Json, spans: Json) -> Json:
    """The span of the figures, and that of the charts over time."""
    template = shown.source
    span = spans["scores" if data["kind"] == "scores" else "rows"]["window"]
    if isinstance(template, Window) and shown.now is not None:
        span = [data["extent"][1] - template.span, data["extent"][1]]
    ends = [*data.get("extent", ()), *(span or ()), *(spans["scores"]["window"] or ())]
    return {
        "span": span,
        "extent": [min(ends), max(ends)] if ends else None,
        "half_life": template.half_life if isinstance(template, Decay) else None,
        "stopped_at": shown.now,
    }


def _model(
    name: str, look: Look, query: Query, choices: Choices, room: contents.Room
) -> tuple[Json, Findings]:
    rows, scores = (each and _shown(each) for each in (look.rows, look.scores))
    seen, judged, known = [each for each in (rows, scores) if each], look.status, look.reference
    assert judged is not None
    # The labelled rows are shown if there are any, and drift is of all scores if they are counted.
    shown, traffic = next((each for each in seen if each.total.rows.count), seen[0]), seen[-1]
    query = Query(query.threshold, metric=query.metric if shown.task.labelled else ())
    if (now := traffic.total.now) is not None:
        now += traffic.total.source.delay if isinstance(traffic.total.source, Window) else 0
        threshold = cast(float | None, query.threshold)
        judged = status(rows, scores, known, threshold, asked=query.metric, now=now)
    judged = judged | {"attention": look.attention}
    results = Results({name: shown}, query, alone=True)
    found = results.found[name]
    found["notes"] = list(dict.fromkeys([*found["notes"], *judged["notes"]]))
    watched = set(choices.segments)
    if len(traffic.segments) * len(traffic.total.periods) <= room.periods:
        watched = {*shown.segments, *traffic.segments}
    room = room._replace(periods=0)  # The page asks for any other segment once it is chosen.
    data, segments = contents.model(results, name, room, held=choices.thresholds, watched=watched)
    if traffic is not shown:
        segments = history.segment_spans(traffic, 0, watched)
    more = _times(shown.total, data, judged["spans"]) | {
        "status": judged,
        "newest": max(state_of(each.total.source).newest for each in seen),
        "awaits_labels": shown is not seen[0],
        "drifts": history.drifts(traffic, segments, known),
        "distributions": distributions(traffic, known, judged, watched),
    }
    return data | contents.strict(more), found


def _attention(looks: Mapping[str, Look], requirements: Sequence[Findings]) -> list[Json]:
    found = [e | {"model": printable(name)} for name, look in looks.items() for e in look.attention]
    for each in requirements:
        first, *others = [*sentences.misses_in([each])] or [""]
        more = f" And in {len(others):,} more places." * bool(others)
        text = f"{first.removeprefix('missed ')}.{more}"
        found += [alarms.alarm("missed", text) | {"model": None}] * (not each["met"])
    return alarms.worst_first(found)


def data(
    looks: Mapping[str, Look],
    comparison: Results | None,
    requirements: Sequence[Findings],
    query: Query,
    choices: Choices,
) -> str:
    """The JSON that the page draws, of every model by name."""
    room, models, found = _ROOM.shared_by(len(looks)), [], {}
    for name, look in looks.items():
        if look.status:
            model, found[name] = _model(name, look, query, choices, room)
            models.append(model)
    page = {
        "feeds": [_feed(name, look.fleet) for name, look in looks.items()],
        "attention": _attention(looks, requirements),
        "met": [printable(each["test"]) for each in requirements if each["met"]],
        "verdicts": sentences.verdicts(comparison) if comparison else [],
        "requirements": [],
        "differences": [],
        "looks": [],
        "now": time.time(),
        "read_at": min(look.fleet.read_at for look in looks.values()),
    }
    return as_json(contents.shared(models, found) | contents.strict(page))
