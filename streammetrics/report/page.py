"""The report: one HTML file that works offline."""

from collections.abc import Mapping, Sequence

from streammetrics.inputs.names import printable
from streammetrics.report import contents, history
from streammetrics.report.document import document
from streammetrics.report.findings import Findings, describe
from streammetrics.report.gate import misses_in
from streammetrics.report.parts import Parts, Reportable, unfold
from streammetrics.report.verdicts import verdicts
from streammetrics.runtime.aliases import Json, PathLike
from streammetrics.shards import files

_ROOM = contents.Room(counts=800_000, periods=3000)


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
    parts = {str(name): unfold(state) for name, state in states.items()}
    found = {name: describe(part, threshold) for name, part in parts.items()}
    return render(parts, found, title=title)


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


def render(
    parts: dict[str, Parts],
    found: dict[str, Findings],
    *,
    title: str,
    differences: Sequence[Findings] = (),
    sources: Sequence[str] = (),
    requirements: Sequence[Findings] = (),
) -> str:
    models, room = [], _ROOM.shared_by(len(parts))
    weakest = {segment for each in found.values() for segment in contents.weakest(each)}
    for name, part in parts.items():
        model, segments = contents.model(name, part, found[name], room, watched=weakest)
        more = {"span": model.get("extent"), "drifts": history.drifts(part, segments, None)}
        models.append(model | contents.strict(more))
    words: Json = {
        "verdicts": verdicts(found, differences),
        "sources": list(map(printable, sources)),
    }
    words["requirements"] = [
        {"test": printable(each["test"]), "misses": list(misses_in([each]))}
        for each in requirements
    ]
    return document(title, "report", contents.shared(models, found) | contents.strict(words))
