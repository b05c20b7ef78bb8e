"""The headline metrics as a table, for terminals and notebooks."""

import copy
import html
import math

from streammetrics.inputs.names import printable
from streammetrics.readouts import catalog, naming
from streammetrics.readouts.catalog import BOUNDED, CATALOG
from streammetrics.readouts.reading import Average, Reading
from streammetrics.readouts.warning import REMEDY, WIDE
from streammetrics.runtime.aliases import Json

_CLASS_RATES = ("precision", "recall", "f1")
_AVERAGES: tuple[Average, ...] = ("macro", "weighted")
_MOST_CLASSES = 30

Table = list[list[str]]


class Summary(str):
    """Text that shows itself unquoted at a prompt, and as HTML in a notebook."""

    _html: str
    _data: Json

    def to_dict(self) -> Json:
        """The table as plain data: the headline figures, and the `confusion` or the `classes`."""
        return copy.deepcopy(self._data)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def number(value: float, digits: int = 4) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "undefined"
    if value and abs(value) < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.{digits}f}" if abs(value) < 1e12 else f"{value:.4e}"


def bounds_text(values: dict[str, float], name: str) -> str:
    """Rounded outwards, so that the printed bounds hold too."""
    low, high = values[f"{name}_low"], values[f"{name}_high"]
    if math.isnan(low):
        return ""
    return f"{math.floor(low * 1e5 + 1e-6) / 1e5:.5f} to {math.ceil(high * 1e5 - 1e-6) / 1e5:.5f}"


def notes(values: dict[str, float], skipped: int) -> list[str]:
    """What a reader must know before trusting the figures of `compute()`."""
    found = [f"{skipped:,} invalid row(s) were skipped."] if skipped else []
    if values["count"] and math.isnan(values.get("roc_auc", 0)):
        found.append("ROC AUC is undefined: it needs both positive and negative rows.")
    if wide := wide_bounds(values):
        found.append(
            f"The bounds are wide ({', '.join(wide)}) because many positives and negatives share "
            f"a bin. {REMEDY}."
        )
    return found


def wide_bounds(values: dict[str, float]) -> list[str]:
    return [
        CATALOG[k].title
        for k in BOUNDED
        if k in values and values[f"{k}_high"] - values[f"{k}_low"] > WIDE
    ]


def headlines(reading: Reading) -> Json:
    """As `compute()`, without its warning."""
    names = catalog.names_for(reading.settings.task.form, "headline")
    return naming.values(reading, names, warn=False)


def _class_figures(reading: Reading, average: Average) -> Json:
    names = [*_CLASS_RATES, *(BOUNDED if reading.settings.task.curves else ())]
    return naming.values(reading.but(average=average), names, warn=False)


def by_class(reading: Reading) -> list[Json]:
    points, figures = reading.confusion, _class_figures(reading, None)
    ranked = {name: figures.pop(name) for name in BOUNDED if name in figures}
    columns = {"positives": points.tp + points.fn} | ranked | figures
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        {"name": name} | dict(zip(columns, row, strict=True))
        for name, row in zip(reading.settings.task.columns or (), rows, strict=True)
    ]


def of_binary(reading: Reading) -> Summary:
    values, point = headlines(reading), reading.confusion
    title = f"{values['count']:,} rows, prevalence {number(values['prevalence'])}"
    matrix = [
        [
            f"Score {'>=' if reading.sign > 0 else '<='} {point.threshold:.6g}",
            "Flagged",
            "Not flagged",
        ],
        ["Positive", number(point.tp), number(point.fn)],
        ["Negative", number(point.fp), number(point.tn)],
    ]
    summary = _summarize(reading, title, values, matrix, [])
    summary._data = values | {"confusion": {n: getattr(point, n) for n in ("tp", "fp", "fn", "tn")}}
    return summary


def of_classes(reading: Reading) -> Summary:
    values, classes, remarks = headlines(reading), by_class(reading), []
    keys = [*_CLASS_RATES, "positives", *(name for name in BOUNDED if name in values)]
    total: Json = {"positives": sum(row["positives"] for row in classes)}
    averages: list[Json] = [
        {"name": f"{average} avg"} | _class_figures(reading, average) | total
        for average in _AVERAGES
    ]
    table = [["Class", *("Support" if key == "positives" else CATALOG[key].title for key in keys)]]
    for row in classes[:_MOST_CLASSES] + averages:
        table.append([str(row["name"]), *(number(row[key]) for key in keys)])
    if len(classes) > _MOST_CLASSES:
        remarks.append(f"The first {_MOST_CLASSES} classes are shown; use average=None.")
    title = f"{values['count']:,} rows, macro averages over {len(classes):,} classes"
    summary = _summarize(reading, title, values, table, remarks)
    rows = {"classes": classes, "averages": averages}
    named = {key: {str(row.pop("name")): row for row in listed} for key, listed in rows.items()}
    summary._data = values | named
    return summary


def _summarize(
    reading: Reading, title: str, values: dict[str, float], more: Table, remarks: list[str]
) -> Summary:
    remarks, exact = notes(values, reading.tally.skipped) + remarks, not reading.tally.store.level
    headline = [["Metric", "Value", "" if exact else "Exact value lies in"]]
    for name, value in values.items():
        if CATALOG[name].title and CATALOG[name].higher_is_better is not None:
            bounds = ("exact" if exact else bounds_text(values, name)) if name in BOUNDED else ""
            headline.append([CATALOG[name].title, number(value), bounds if value == value else ""])
    tables = [[[printable(cell) for cell in row] for row in table] for table in (headline, more)]
    summary = Summary("\n\n".join([title, *map(_text_table, tables), *remarks]))
    paragraphs = [f"<p>{html.escape(text)}</p>" for text in (title, *remarks)]
    summary._html = "".join([paragraphs[0], *map(_html_table, tables), *paragraphs[1:]])
    return summary


def _text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )
    return "\n".join(line.rstrip() for line in lines)


def _html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(table[0], 'th')}{''.join(row(cells, 'td') for cells in table[1:])}</table>"
