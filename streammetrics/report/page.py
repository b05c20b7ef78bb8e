"""The report: one HTML file that works offline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from streammetrics.analysis.breakdown import Breakdown, Reportable
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.inputs.names import printable
from streammetrics.report import contents, history, sentences
from streammetrics.report.document import document
from streammetrics.runtime.aliases import Json, PathLike
from streammetrics.shards import files

_ROOM = contents.Room(counts=800_000, periods=10_000)
_DRIFTS = 2000  # Those of a segment in a span of time, each of which takes a millisecond.


def render_report(
    metrics: Reportable | Mapping[str, Reportable],
    *,
    title: str = "Model evaluation",
    threshold: float | None = None,
) -> str:
    """Return the report as HTML. Windows and decays are shown as of their newest row.

    Args:
        metrics: An accumulator, Window, Decay or Segments, or a dict of them by name.
        title: The heading.
        threshold: Where the page opens.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> "Churn" in render_report(m, title="Churn")
    True
    """
    states = metrics if isinstance(metrics, Mapping) else {"": metrics}
    if not states:
        raise ValueError("nothing to report: give at least one model")
    models = {str(name): Breakdown.of(state) for name, state in states.items()}
    return render(Results(models, Query.of({"threshold": threshold})), title)


def write_report(
    metrics: Reportable | Mapping[str, Reportable],
    path: PathLike,
    *,
    title: str = "Model evaluation",
    threshold: float | None = None,
) -> None:
    """Write the report, one HTML file that works offline.

    Args:
        metrics: An accumulator, Window, Decay or Segments, or a dict of them by name.
        path: A path or an fsspec URL. It is replaced in one step.
        title: The heading.
        threshold: Where the page opens.

    >>> from streammetrics import BinaryMetrics
    >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[1, 3], negatives=[3, 1])
    >>> write_report(m, "report.html")
    """
    page = render_report(metrics, title=title, threshold=threshold)
    files.write_atomically(path, page.encode())


def render(results: Results, title: str, sources: Sequence[str] = ()) -> str:
    models, room = [], _ROOM.shared_by(len(results.models))._replace(periods=_ROOM.periods)
    named = {item["segment"] for item in results.attention if "segment" in item}
    watched = named.union(*map(contents.weakest, results.found.values()))
    for name, breakdown in results.models.items():
        model, _ = contents.model(results, name, room, watched=watched)
        segments = history.segment_spans(breakdown, _DRIFTS // len(results.models), named)
        more = {"span": model.get("extent"), "drifts": history.drifts(breakdown, segments, None)}
        models.append(model | contents.strict(more))
    words: Json = {
        "verdicts": sentences.verdicts(results),
        "differences": [
            row | {key: printable(row[key]) for key in ("model", "baseline")}
            for row in results.differences
        ],
        "sources": list(map(printable, sources)),
        "requirements": [
            {"test": printable(each["test"]), "misses": list(sentences.misses_in([each]))}
            for each in results.requirements
        ],
        "gate": results.requirements and sentences.gate(results.requirements),
        "looks": [
            {"text": sentences.look(item, results), "segment": item.get("segment")}
            | {"model": printable(item.get("model", "")), "verdict": item["verdict"]}
            | {"is_slice": "column" in item}
            for item in results.attention
        ],
        "calm": sentences.nothing_stands_out(results),
        "slices": [sentences.look(item, results) for item in results.slices]
        if results.has_slices
        else None,
    }
    return document(
        title, "report", contents.shared(models, results.found) | contents.strict(words)
    )
