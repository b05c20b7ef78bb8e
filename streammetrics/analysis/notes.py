"""What a reader must know before trusting a model's findings."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from streammetrics.accumulators import summary
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.analysis.breakdown import Breakdown
from streammetrics.analysis.figures import Figures
from streammetrics.analysis.findings import Findings
from streammetrics.readouts import naming
from streammetrics.readouts.warning import WIDE
from streammetrics.tables.counts import PERIODS, SEGMENT_PERIODS, SEGMENTS

_MOST_NAMED = 5
_OF_A_JOIN = {
    "unmatched_predictions": "{:,} prediction(s) have no label, and were left out.",
    "defaulted": "{:,} prediction(s) have no label, and got the default.",
    "unmatched_labels": "{:,} labelled id(s) have no prediction.",
    "repeated_predictions": "{:,} prediction(s) repeat an id, and each counts.",
    "repeated_labels": "{:,} label(s) repeat an id, which counts once.",
}


def notes(breakdown: Breakdown, total: Figures, found: Findings) -> list[str]:
    return [
        *(_of_figures(total, found) if total.task.labelled else ()),
        *_of_parts(found, total.task.labelled),
        *of_table(breakdown),
    ]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(f"{name!r:.60}" for name in names[:_MOST_NAMED]) + more


def _of_figures(total: Figures, found: Findings) -> Iterator[str]:
    task, rows, classes = total.task, total.part.rows, found.get("classes", ())
    yield from summary.notes(found, found["skipped"])
    if task.form == "multiclass" and "log_loss" not in found:
        yield "There is no log loss or Brier score: a row's scores do not add up to 1."
    absent = [row["name"] for row in classes if math.isnan(row.get("roc_auc", 0))]
    if 0 < len(absent) < len(classes):
        yield f"The mean ROC AUC leaves out {_some(absent)}, for want of positives or negatives."
    if not task.curves and task.ignore_label in task.positions and rows.count:
        strays = total.reading.confusion.fp[task.positions[task.ignore_label]].item()
        if strays:
            yield f"{summary.number(strays)} prediction(s) are no label's class, and so are misses."
    if "cluster" in found and not total.enough_buckets:
        yield f"There are too few clusters of {found['cluster']!r} for any interval."
    if isinstance(rows, BinaryMetrics):
        others = map(rows.confusion, naming.thresholds_in(found.get("metrics", ())))
        for point in (total.reading.confusion, *others):
            if point.uncertain:
                yield (
                    f"A threshold was rounded {'up' if task.lower_is_better else 'down'} to the "
                    f"bin edge {point.threshold:.6g}, which may have moved "
                    f"{summary.number(point.uncertain)} row(s)."
                )


def _of_parts(found: Findings, labelled: bool) -> Iterator[str]:
    if found.get("overflow"):
        yield f"{found['overflow']:,} row(s) are in the total but in no segment."
    if found.get("dropped"):
        yield f"{found['dropped']:,} row(s) came too late for the window."
    for key in ("segments", "periods") if labelled else ():
        if wide := sum(map(bool, map(summary.wide_bounds, found.get(key, ())))):
            yield (
                f"{wide:,} of the {key} have wide bounds, since many positives and negatives "
                "share a bin."
            )
    usual = sum(math.isnan(row.get("roc_auc", 0)) for row in found.get("classes", ()))
    for key, name in (("segments", "name"), ("periods", "start")):
        if some := [r[name] for r in found.get(key, ()) if r.get("classes_left_out", 0) > usual]:
            yield (
                f"In the {key} {_some(some)}, the mean ROC AUC leaves out a class, for want of "
                "positives or negatives."
            )
    anew = list(filter(naming.sets_own_threshold, found.get("metrics", ())))
    if anew and (found.get("segments") or found.get("periods")):
        yield (
            f"{_some(anew)} finds a threshold of its own in each segment and period. For one "
            "that all share, give a target such as --threshold top=20%."
        )
    if (moved := found.get("drift")) and moved["ks_high"] - moved["ks"] > WIDE:
        yield f"Many scores share a bin, so the drift's KS may be up to {moved['ks_high']:.3f}."


def of_table(breakdown: Breakdown) -> Iterator[str]:
    if (counts := breakdown.counts) is None:
        return
    yield from counts.notes
    if counts.ignored:
        yield f"{counts.ignored:,} row(s) with an ignored label were left out."
    if counts.too_recent:
        yield f"{counts.too_recent:,} row(s) are too recent to have labels, and were left out."
    for key, text in _OF_A_JOIN.items():
        if counts.join.get(key):
            yield text.format(counts.join[key])
    if {SEGMENTS, PERIODS} <= {*counts.cuts} and SEGMENT_PERIODS not in counts.cuts:
        yield (
            "There are too many segments and periods to follow each segment over time, so a fall "
            "in one may go unseen. Use a longer --every, or --slices."
        )
    if beyond := counts.overflow(PERIODS):
        yield f"There are too many periods, so {beyond:,} row(s) of the latest are in none."
    spellings = defaultdict(list)
    for name in breakdown.segments:
        folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        spellings[folded.removesuffix(".0").rstrip(".")].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        yield (
            f"{len(alike):,} segment(s) may be split by their spelling, such as "
            f"{alike[0][0]!r:.60} and {alike[0][1]!r:.60}."
        )
    if counts.first_fault:
        yield f"The first bad cell: {counts.first_fault}."
