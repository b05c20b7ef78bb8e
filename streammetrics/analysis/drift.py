"""How far scores have moved: between two tables, two spans of time, or a stream and a reference."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.analysis.breakdown import Breakdown, Part, as_text
from streammetrics.analysis.differences import UNDECIDED
from streammetrics.analysis.figures import Figures
from streammetrics.analysis.findings import Findings
from streammetrics.analysis.notes import of_table
from streammetrics.inputs.thresholds import Threshold
from streammetrics.monitor.drift import Calibration, bounded_drift
from streammetrics.readouts.catalog import names_for
from streammetrics.readouts.drift import SIGNIFICANT, is_large, least
from streammetrics.readouts.warning import WIDE
from streammetrics.tables.bands import in_order

FIGURES = ("psi", "ks", "ks_high", "jensen_shannon", "p_value")
ESTIMATED = ("roc_auc", "average_precision", "precision", "recall", "f1", "prevalence")

Fit = Calibration[BinaryMetrics] | Calibration[MultilabelMetrics]


def drift(reference: Accumulator, current: Accumulator, tests: int = 1) -> list[Findings]:
    """Of all columns together, and then of each one. The p-values allow for so many `tests`.

    Together, each figure is that of the column that has moved most, among those that have rows.
    """
    found, most = bounded_drift(reference, current)
    columns = np.column_stack([found.psi, found.ks, most, found.jensen_shannon, found.p_value])
    rows = np.array([[*np.fmax.reduce(columns[:, :-1]), least(columns[:, -1])], *columns])
    rows[1:, -1] *= len(columns)
    rows[:, -1] = np.minimum(rows[:, -1] * tests, 1)
    named = [dict(zip(FIGURES, row, strict=True)) for row in rows.tolist()]
    return [row | {"verdict": _verdict(row)} for row in named]


def _verdict(row: Findings) -> str:
    large = is_large(row["psi"], row["jensen_shannon"])
    if row["p_value"] < SIGNIFICANT:
        return "drifted" if large else "moved a little"
    return "too few rows to tell" if large else UNDECIDED


def older_half(periods: Mapping[float, Part]) -> Part | None:
    """What periods are compared with, where there is no reference."""
    filled = [part for part in periods.values() if part.rows.count]
    return Part.sum_of(filled[: len(filled) // 2]) if len(filled) > 1 else None


def between(reference: Part | None, current: Part | None) -> Findings:
    rows = [0 if side is None else side.rows.count for side in (reference, current)]
    counts = {"reference_count": rows[0], "count": rows[1]}
    if reference is None or current is None or not all(rows):
        verdict = "new" if rows[1] else "gone" if rows[0] else "empty"
        return counts | dict.fromkeys(FIGURES, math.nan) | {"verdict": verdict}
    return counts | drift(reference.rows, current.rows)[0]


def calibrated(rows: Accumulator | None) -> Fit | None:
    """None unless the rows have labels of both sides."""
    if isinstance(rows, BinaryMetrics) and rows.positives and rows.negatives:
        return Calibration(rows)
    if isinstance(rows, MultilabelMetrics) and rows.positives.all() and rows.negatives.all():
        return Calibration(rows)
    return None


def estimate(fit: Fit, scores: Accumulator, threshold: Threshold = None) -> Findings:
    """The quality to expect of these scores, if they still mean what they did."""
    figures = Figures(Part(fit.expected(scores)), threshold)
    return figures.values(name for name in ESTIMATED if name in names_for(figures.task.form))


def of_tables(reference: Breakdown, current: Breakdown) -> Findings:
    """Of all rows, each class and each segment. Each period is against the whole reference."""
    fit = calibrated(reference.total.rows)

    def row(before: Part | None, after: Part | None, own: Fit | None = None) -> Findings:
        found = between(before, after)
        found["input_rows"] = after.counted + after.left_out.total() if after else 0
        with suppress(ValueError):  # Labels that each have their own threshold may have no default.
            if (its := own or fit) and after and after.rows.count:
                found["estimate"] = estimate(its, after.rows)
        return found

    found = row(reference.total, current.total)
    notes = [
        f"{side}: {note}"
        for side, each in (("Reference", reference), ("Current", current))
        for note in [f"{each.total.source.skipped:,} invalid row(s) were skipped."]
        * bool(each.total.source.skipped)
        + [*of_table(each)]
    ]
    if classes := current.task.columns:
        each = drift(reference.total.rows, current.total.rows)[1:]
        named = zip(as_text(list(classes)), each, strict=True)
        found["classes"] = [{"name": name} | moved for name, moved in named]
    if reference.overflow is not None and current.overflow is not None:
        before, after = reference.segments, current.segments
        parts = before | after
        found["segments"] = [
            {"name": name}
            | row(
                before.get(name),
                after.get(name),
                calibrated(before[name].rows) if name in before else None,
            )
            for name in sorted(parts, key=lambda name: in_order(parts[name].key))
        ]
        found["overflow"] = current.overflow.rows.count
    elif reference.overflow is not None or current.overflow is not None:
        notes.append("Only one side has segments, so only the totals are compared.")
    if current.period:
        found |= {"every": str(current.period), "timezone": current.period.timezone or "UTC"}
        found["periods"] = [
            {"start": current.period.text_of(start)} | row(reference.total, part)
            for start, part in current.total.periods.items()
        ]
    rows = (found, *found.get("segments", ()), *found.get("periods", ()))
    if any(each["ks_high"] - each["ks"] > WIDE for each in rows):
        notes.append("Many scores share a bin, so KS may be as large as ks_high; try --exact.")
    return found | {"notes": notes}
