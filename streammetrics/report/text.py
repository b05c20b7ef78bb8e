"""Findings as tables of text, for the terminal, Markdown and the page alike."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

from streammetrics.accumulators.summary import bounds_text, number
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.results import Results
from streammetrics.inputs.names import printable
from streammetrics.readouts.catalog import BOUNDED, CATALOG
from streammetrics.report.sentences import in_a_sentence, moment, title_of
from streammetrics.tables.bands import in_full

# Of what is not in the catalog.
_TITLES = {
    "positives": "Positives",
    "psi": "PSI",
    "p_value": "p-value",
    "reference_count": "Reference rows",
    "verdict": "Verdict",
    "labelled": "Labelled",
    "gap": "Gap",
    "ratio": "Ratio",
    "jensen_shannon": "Jensen-Shannon",
}
_FIRST = ("count", "prevalence", "roc_auc", "average_precision", "threshold")
_BREAKDOWN = ("count", "positives", "roc_auc", "average_precision", "precision", "recall")
_FIRST_COLUMNS = {"classes": "Class", "segments": "Segment", "periods": "Start ({})"}
_RANGE = " interval"  # After a read-out's name, it is the key of its interval.
_POINT = ("threshold", "precision", "recall", "fpr", "f1", "tp", "fp")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _title(key: str) -> str:
    if key.endswith(_RANGE):
        return "95% interval"
    if key.startswith("estimate."):
        return f"Estimated {in_a_sentence(title_of(key.partition('.')[2]))}"
    return _TITLES.get(key) or title_of(key)


def _value(key: str, found: Findings) -> object:
    if key.endswith(_RANGE):
        return found.get("intervals", {}).get(key.removesuffix(_RANGE))
    if key.startswith("estimate."):
        return found.get("estimate", {}).get(key.partition(".")[2])
    return found.get(key)


def _cell(key: str, found: Findings) -> str:
    if (value := _value(key, found)) is None:
        return ""
    if isinstance(value, str):
        return value
    if key == "labelled":
        return f"{value:.1%}"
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


def headline(models: dict[str, Findings]) -> Table:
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


def tables(results: Results) -> Iterator[Table]:
    """Those that compare come first."""
    models = results.found
    yield from _differences(results)
    yield from _slices(results)
    yield headline(models)
    points = [(name, found["confusion"]) for name, found in models.items() if "confusion" in found]
    if points:
        yield listing("Confusion", "", points, ("threshold", "tp", "fp", "fn", "tn", "fpr"))
    yield from _search(models)
    for name, found in models.items():
        of = f": {printable(name)}" if len(models) > 1 else ""
        accuracy = ["accuracy"] if "classes" in found else []
        shown = tuple(dict.fromkeys([*_BREAKDOWN, *accuracy, *_asked(models)]))
        for key in filter(found.get, _FIRST_COLUMNS):
            own = ("threshold",) * (key == "classes")
            own += ("labelled",) * any(row.get("labelled", 1) < 1 for row in found[key])
            yield by_part(key.title() + of, key, found, (*shown, *own))
        yield from _gaps(found, of)
        if "drift" in found:
            moved = [(found["drift"]["of"].capitalize(), found["drift"])]
            yield listing(f"Score drift{of}", "", moved, ("psi", "ks", "jensen_shannon", "p_value"))


def by_part(title: str, key: str, found: Findings, keys: tuple[str, ...]) -> Table:
    """Of the classes, the segments or the periods."""
    first = _FIRST_COLUMNS[key].format(found.get("timezone", "UTC"))
    return listing(title, first, [(_name(row), row) for row in found[key]], keys)


def _name(row: Findings) -> str:
    return str(row["name"]) if "name" in row else moment(row["start"])


def _signed(value: float) -> str:
    return "+" * (value > 0) + number(value)


def _compared(row: Findings) -> list[str]:
    low, high = row["low"], row["high"]
    span = f"{_signed(low)} to {_signed(high)}" if low == low else "too few rows or clusters"
    verdict = row["verdict"] + " (binning may explain it)" * row["within_bounds"]
    return [_signed(row["difference"]), span, verdict]


def _differences(results: Results) -> Iterator[Table]:
    """By segment and period, worst first, only the first figure and any that was asked for."""
    header, overall = ["Difference", "95% interval", "Verdict"], results.differences
    pairs = [printable(f"{row['model']} - {row['baseline']}") for row in overall]
    if overall:
        rows = [
            [p, _title(r["metric"]), *_compared(r)] for p, r in zip(pairs, overall, strict=True)
        ]
        yield Table("Paired differences", ["Models", "Metric", *header], rows)
    for pair, row in zip(pairs, overall, strict=True):
        shown = row["metric"] in (overall[0]["metric"], *results.query.asked)
        for key in filter(row.get, ("segments", "periods") * shown):
            yield Table(
                f"{_title(row['metric'])}, {pair}, by {key[:-1]}",
                [key[:-1].title(), "Rows", *header],
                [
                    [printable(_name(own)), number(own["count"]), *_compared(own)]
                    for own in sorted(row[key], key=partial(_best_case, row["higher_is_better"]))
                ],
            )


def _best_case(higher_is_better: bool | None, row: Findings) -> float:
    end = -row["low"] if higher_is_better is False else row["high"]
    return math.inf if math.isnan(end) else float(end)


def _slices(results: Results) -> Iterator[Table]:
    def cells(row: Findings) -> list[str]:
        when = moment(row["since"]) if "since" in row else ""
        own = [row["column"], row["value"], row.get("model", ""), _title(row["metric"])]
        figures = map(number, (row["count"], row[row["metric"]], row.get("against", math.nan)))
        return [*map(printable, own), *figures, row["verdict"], when]

    header = ["Column", "Value", "Model", "Metric", "Rows", "Figure", "Against", "Verdict", "Since"]
    if rows := list(map(cells, results.slices)):
        kept = [place for place in range(len(header)) if any(row[place] for row in rows)]
        yield Table(
            "Slices", [header[at] for at in kept], [[row[at] for at in kept] for row in rows]
        )


def _gaps(found: Findings, of: str) -> Iterator[Table]:
    gaps = [(name, gap) for name, gap in found.get("gaps", {}).items() if gap["largest"]]
    table = listing(
        f"Gaps between segments{of}", "", [(_title(n), g) for n, g in gaps], ("gap", "ratio")
    )
    for row, (_, gap) in zip(table.rows, gaps, strict=True):
        ends = (gap[key] for key in ("largest", "smallest"))
        row += [printable(f"{end['name']} ({number(end['value'])})") for end in ends]
    if gaps:
        yield table._replace(header=[*table.header, "Largest", "Smallest"])


def notes(models: dict[str, Findings]) -> list[str]:
    found = [(name, note) for name, model in models.items() for note in model["notes"]]
    common = {note for _, note in found if all(note in model["notes"] for model in models.values())}
    texts = (note if note in common else f"{name}: {note}" for name, note in found)
    return list(dict.fromkeys(map(printable, texts)))
