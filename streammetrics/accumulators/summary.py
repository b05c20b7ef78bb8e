"""The headline metrics as a table, for terminals and notebooks."""

import html
import math
from typing import Any

from streammetrics.inputs.names import printable

BOUNDED = {"roc_auc": "ROC AUC", "average_precision": "Average precision"}
RATES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
HEADLINES = (
    "count",
    *(name + end for name in BOUNDED for end in ("", "_low", "_high")),
    *RATES,
)
_WIDE = 0.01

Table = list[list[str]]


class Summary(str):
    """Text that shows itself unquoted at a prompt, and as HTML in a notebook."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "undefined"
    if value and abs(value) < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.{digits}f}" if abs(value) < 1e12 else f"{value:.4e}"


def bounds_text(values: dict[str, Any], name: str) -> str:
    """Rounded outwards, so that the printed bounds hold too."""
    low, high = values[f"{name}_low"], values[f"{name}_high"]
    if math.isnan(low):
        return ""
    return f"{math.floor(low * 1e5 + 1e-6) / 1e5:.5f} to {math.ceil(high * 1e5 - 1e-6) / 1e5:.5f}"


def notes(values: dict[str, Any], skipped: int) -> list[str]:
    """What a reader must know before trusting the figures of `compute()`."""
    found = [f"{skipped:,} invalid row(s) were skipped."] if skipped else []
    if values["count"] and math.isnan(values["roc_auc"]):
        found.append("ROC AUC is undefined: it needs both positive and negative rows.")
    wide = [text for k, text in BOUNDED.items() if values[f"{k}_high"] - values[f"{k}_low"] > _WIDE]
    if wide:
        found.append(
            f"The bounds are wide ({', '.join(wide)}) because many positives and negatives share "
            "a bin. If their scores are tied, the value is exact; if they differ, raise the "
            "resolution of the bins."
        )
    return found


def summarize(title: str, values: dict[str, Any], more: list[Table], remarks: list[str]) -> Summary:
    headline = [["Metric", "Value", "Exact value lies in"]]
    headline += [[text, number(values[k]), bounds_text(values, k)] for k, text in BOUNDED.items()]
    headline += [[text, number(values[k]), ""] for k, text in RATES.items()]
    tables = [[[printable(cell) for cell in row] for row in table] for table in (headline, *more)]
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
