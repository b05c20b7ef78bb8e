"""The live page: a shell that never changes, and the data that its script keeps fetching."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qs

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.analysis.breakdown import Breakdown, Part, Reportable
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.analysis.status import status
from streammetrics.inputs.names import printable
from streammetrics.monitor.decay import Decay
from streammetrics.monitor.window import Window
from streammetrics.report import contents, history
from streammetrics.report.distributions import distributions
from streammetrics.report.document import as_json, document
from streammetrics.runtime.aliases import Json
from streammetrics.snapshots.fleet import Fleet

_ROOM = contents.Room(counts=120_000, periods=600)
_MOST_HELD = 50
_MOST_WATCHED = 10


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


def _breakdown(source: Reportable) -> Breakdown:
    """As of the clock or, if all its rows have aged out, as of the newest."""
    found = Breakdown.of(source, live=True)
    whole = found.total.source
    # Rows within the delay are out of view too, but are yet to come into it.
    aged = isinstance(whole, Window) and (whole.newest or math.inf) < time.time() - whole.delay
    return Breakdown.of(source) if aged and not found.total.rows.count else found


def _writers(fleet: Fleet, now: float) -> Json:
    silent = sorted((w for w in fleet.writers if w.silent(now)), key=lambda w: w.written_at)
    return {
        "active": sum(w.active(now) for w in fleet.writers),
        "silent": [{"name": printable(w.name), "age": w.age(now)} for w in silent],
        "age": min((w.age(now) for w in fleet.writers), default=None),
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
    name: str,
    fleet: Fleet,
    reference: Mergeable | None,
    threshold: float | None,
    asked: Sequence[str],
    choices: Choices,
    room: contents.Room,
) -> tuple[Json, Findings]:
    rows, scores = (
        None if each is None else _breakdown(each) for each in (fleet.state, fleet.scores)
    )
    seen = [each for each in (rows, scores) if each]
    # The labelled rows are shown if there are any, and drift is of all scores if they are counted.
    shown, traffic = next((each for each in seen if each.total.rows.count), seen[0]), seen[-1]
    now, known = traffic.total.now, None if reference is None else Breakdown.of(reference)
    if now is not None and isinstance(traffic.total.source, Window):
        now += traffic.total.source.delay
    judged = status(rows, scores, known, threshold, asked=asked, now=now)
    query = Query.of({"threshold": threshold, "metric": asked if shown.task.labelled else ()})
    results = Results({name: shown}, query, alone=True)
    found = results.found[name]
    found["notes"] = list(dict.fromkeys([*found["notes"], *judged["notes"]]))
    troubled = dict.fromkeys(item["segment"] for item in judged["attention"])
    watched = {*list(troubled)[:_MOST_WATCHED], *choices.segments}
    data, segments = contents.model(results, name, room, held=choices.thresholds, watched=watched)
    if traffic is not shown:
        segments = history.segment_spans(traffic, room.periods, watched)
    more = _times(shown.total, data, judged["spans"]) | {
        "status": judged,
        "awaits_labels": shown is not seen[0],
        "drifts": history.drifts(traffic, segments, known),
        "distributions": distributions(traffic, known, judged),
    }
    return data | contents.strict(more), found


def data(
    fleets: Mapping[str, Fleet],
    references: Mapping[str, Mergeable],
    threshold: float | None,
    asked: Sequence[str],
    choices: Choices,
) -> str:
    """The JSON that the page draws, of every model by name."""
    now, room = time.time(), _ROOM.shared_by(len(fleets))
    models, found, feeds = [], {}, []
    for name, fleet in fleets.items():
        if fleet.state is not None or fleet.scores is not None:
            reference = references.get(name)
            model, found[name] = _model(name, fleet, reference, threshold, asked, choices, room)
            models.append(model)
        feeds.append(
            {
                "name": printable(name),
                "folder": fleet.folder and printable(fleet.folder),
                "writers": _writers(fleet, now),
                "problems": list(map(printable, fleet.warnings())),
            }
        )
    read_at = min(fleet.read_at for fleet in fleets.values())
    page = {
        "feeds": feeds,
        "verdicts": [],
        "requirements": [],
        "differences": [],
        "looks": [],
        "now": now,
        "read_at": read_at,
    }
    return as_json(contents.shared(models, found) | page)
