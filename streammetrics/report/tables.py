"""Findings as tables of text, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from streammetrics.accumulators.summary import bounds_text, number
from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import BOUNDED, CATALOG
from streammetrics.report.differences import UNDECIDED
from streammetrics.report.findings import Findings
from streammetrics.report.verdicts import title_of
from streammetrics.tables.bands import in_full

# Of what is not in the catalog.
_TITLES = {
    "positives": "Positives",
    "psi": "PSI",
    "p_value": "p-value",
    "reference_count": "Reference rows",
    "verdict": "Verdict",
    "jensen_shannon": "Jensen-Shannon",
    **{count: count.upper() for count in ("tp", "fp", "fn", "tn")},
}
_FIRST = ("count", "prevalence", "roc_auc", "average_precision", "threshold")
_BREAKDOWN = ("count", "positives", "roc_auc", "average_precision", "precision", "recall")
_FIRST_COLUMNS = {"classes": "Class", "segments": "Segment", "periods": "Start (UTC)"}
_RANGE = " interval"  # After a read-out's name, it is the key of its interval.
_POINT = ("threshold", "precision", "recall", "fpr", "f1", "tp", "fp")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _title(key: str) -> str:
    if key.endswith(_RANGE):
        return "95% interval"
    return _TITLES.get(key) or title_of(key)


def _value(key: str, found: Findings) -> object:
    if key.endswith(_RANGE):
        return found.get("intervals", {}).get(key.removesuffix(_RANGE))
    return found.get(key)


def _cell(key: str, found: Findings) -> str:
    if (value := _value(key, found)) is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple):
        return " to ".join(map(number, value))
    if isinstance(value, list):
        return ", ".join(map(number, value))
    if key == "threshold" and "thresholds" in found:
        return "each label's own"
    # People copy a threshold, and near 1 a rounded one flags other rows.
    return (in_full if key == "threshold" else number)(cast(float, value))


def listing(
    title: str, first: str, rows: list[tuple[str, Findings]], keys: tuple[str, ...]
) -> Table:
    shown = [
        key
        for name in keys
        for key in (name, name + _RANGE)
        if any(_value(key, row) is not None for _, row in rows)
    ]
    body = [[printable(name), *(_cell(key, row) for key in shown)] for name, row in rows]
    return Table(title, [first, *(_title(key) for key in shown)], body)


def _asked(models: dict[str, Findings]) -> list[str]:
    return list(next(iter(models.values())).get("metrics", ()))


def _headline(models: dict[str, Findings]) -> Table:
    rows = []
    titled = (name for name, readout in CATALOG.items() if readout.title)
    for key in dict.fromkeys((*_FIRST, *titled, *_asked(models))):
        if any(found.get(key) is not None for found in models.values()):
            rows.append([_title(key), *(_cell(key, found) for found in models.values())])
            if any(ranges := [_cell(key + _RANGE, found) for found in models.values()]):
                rows.append(["  95% interval (sampling)", *ranges])
            if key in BOUNDED:
                bounds = ["exact" if f["exact"] else bounds_text(f, key) for f in models.values()]
                rows.append(["  Bounds (binning)", *bounds])
    averaged = any("classes" in found for found in models.values())
    title = "Metrics (macro averages)" if averaged else "Metrics"
    return Table(title, ["", *(map(printable, models) if len(models) > 1 else ["Value"])], rows)


def _search(models: dict[str, Findings]) -> Iterator[Table]:
    first = next(iter(models.values()))
    if "search" not in first:
        return
    metric, *limits = first["search"].values()
    named = zip(("precision", "recall"), limits, strict=True)
    floors = [f"{name} >= {limit:g}" for name, limit in named if limit is not None]
    title = f"Best {metric}" + (f" with {' and '.join(floors)}" if floors else "")
    found = [(row["name"], row) for row in first.get("classes", [])] or models.items()
    rows: list[tuple[str, Findings]] = [
        (name, row["best"]) if row["best"] else (f"{name}: no threshold qualifies".lstrip(": "), {})
        for name, row in found
    ]
    yield listing(title, "", rows, _POINT)


def tables(models: dict[str, Findings], differences: list[Findings]) -> Iterator[Table]:
    yield _headline(models)
    if differences:
        rows = [
            [
                printable(f"{row['model']} - {row['baseline']}"),
                _title(row["metric"]),
                _signed(row["difference"]),
                _span(row),
                row["verdict"] + " (binning may explain it)" * row["within_bounds"],
            ]
            for row in differences
        ]
        yield Table(
            "Paired differences",
            ["Models", "Metric", "Difference", "95% interval", "Verdict"],
            rows,
        )
    points = [(name, found["confusion"]) for name, found in models.items() if "confusion" in found]
    if points:
        yield listing("Confusion", "", points, ("threshold", "tp", "fp", "fn", "tn", "fpr"))
    yield from _search(models)
    for name, found in models.items():
        of = f": {printable(name)}" if len(models) > 1 else ""
        accuracy = ["accuracy"] if "classes" in found else []
        shown = tuple(dict.fromkeys([*_BREAKDOWN, *accuracy, *_asked(models)]))
        for key, first in _FIRST_COLUMNS.items():
            own = ("threshold",) * (key == "classes")
            if found.get(key):
                listed = list(zip(_row_names(found[key]), found[key], strict=True))
                yield listing(key.title() + of, first, listed, (*shown, *own))
        if "drift" in found:
            moved = [(found["drift"]["of"].capitalize(), found["drift"])]
            yield listing(f"Score drift{of}", "", moved, ("psi", "ks", "jensen_shannon", "p_value"))


def _signed(value: float) -> str:
    return "+" * (value > 0) + number(value)


def _span(difference: Findings) -> str:
    low, high = difference["low"], difference["high"]
    return f"{_signed(low)} to {_signed(high)}" if low == low else "too few rows or clusters"


def verdicts(differences: list[Findings]) -> list[str]:
    """A sentence for each difference."""
    return [
        printable(
            f"{_title(row['metric'])}: {row['model']} is {row['verdict']} "
            f"{'from' if row['verdict'] == UNDECIDED else 'than'} {row['baseline']} "
            f"({_signed(row['difference'])}, 95% interval: {_span(row)})."
        )
        for row in differences
    ]


def _row_names(rows: list[Findings]) -> list[str]:
    if "name" in rows[0]:
        return [row["name"] for row in rows]
    starts = [row["start"].removesuffix("Z").replace("T", " ") for row in rows]
    whole_days = all(start.endswith(" 00:00:00") for start in starts)
    return [start[:10] for start in starts] if whole_days else starts


def notes(models: dict[str, Findings]) -> list[str]:
    found = [(name, note) for name, model in models.items() for note in model["notes"]]
    common = {note for _, note in found if all(note in model["notes"] for model in models.values())}
    texts = (note if note in common else f"{printable(name)}: {note}" for name, note in found)
    return list(dict.fromkeys(texts))
