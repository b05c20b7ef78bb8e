"""Everything there is to say about a state, as plain data: the source of JSON, tables and pages."""

import datetime
import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Accumulator, Metrics, confusion_of, look, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import merge, settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts import catalog, intervals, naming
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.figure import LEVEL
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.warning import WIDE
from streammetrics.readouts.weights import counts_rows
from streammetrics.report import distances, uncertainty
from streammetrics.report.parts import Parts, as_text
from streammetrics.runtime.aliases import Json
from streammetrics.stores.tally import Tally

Findings = Json

SCORE_ENDS = ("roc_auc_score_low", "roc_auc_score_high")
# Beyond so many classes, the total's average precision gets an interval only if that is asked for.
_MANY_CLASSES = 100
_RANGED_IN_THE_TOTAL = ("average_precision", "accuracy", "precision", "recall", "f1")


class Search(NamedTuple):
    """The arguments of `best_threshold`."""

    metric: str
    min_precision: float | None = None
    min_recall: float | None = None


def headlines(metrics: Accumulator, threshold: Threshold) -> Findings:
    return look(metrics, summary.headlines, threshold)


def by_class(metrics: PerClassMetrics, threshold: Threshold) -> list[Findings]:
    rows = look(metrics, summary.by_class, threshold)
    names = as_text([row["name"] for row in rows])
    return [row | {"name": name} for row, name in zip(rows, names, strict=True)]


def details(metrics: Accumulator, threshold: Threshold) -> Findings:
    """The catalog's details, less the calibration of scores that are no probabilities."""

    def read(reading: Reading) -> Findings:
        found: Findings = {}
        for name in catalog.names_for(reading.settings.task.form, "detail"):
            with suppress(NotProbabilitiesError):
                found |= naming.values(reading, [name], warn=False)
        return found

    return look(metrics, read, threshold)


def _point(point: Confusion | None) -> Findings | None:
    names = ("threshold", "tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "uncertain")
    return {name: getattr(point, name) for name in names} if point else None


def _named(reading: Reading, asked: Iterable[str]) -> Findings:
    found = dict.fromkeys(asked, math.nan)
    for name in found:
        with suppress(NotProbabilitiesError):
            value = naming.values(reading, [name], warn=False)[name]
            found[name] = value.tolist() if isinstance(value, np.ndarray) else value
    return found


def named(metrics: Accumulator, threshold: Threshold, asked: Iterable[str]) -> Findings:
    """A read-out that does not apply to these scores is undefined."""
    return look(metrics, partial(_named, asked=asked), threshold)


def sliced(
    metrics: Accumulator,
    threshold: Threshold,
    asked: Sequence[str],
    ranged: Sequence[str] = (),
    buckets: Sequence[Tally] = (),
    independent: bool = True,
) -> Findings:
    """The figures of a segment or a period, with intervals for the main one and those `ranged`.

    `buckets` are for the jackknife, which alone serves rows that are not `independent`.
    """

    def read(reading: Reading) -> Findings:
        task = reading.settings.task
        found = summary.headlines(reading) | _named(reading, asked)
        main = ["roc_auc"] * (task.curves and task.labelled) + ["accuracy"] * task.exclusive
        ends = {name: end for name in asked if name in found and (end := naming.end_in(name))}
        stems = [stem for stem, _ in ends.values()]
        names = list(filter(uncertainty.has_interval, dict.fromkeys([*main, *ranged, *stems])))
        ranges = uncertainty.intervals(reading, names, buckets, independent)
        for name, (stem, side) in ends.items():  # The buckets may widen them.
            if stem in ranges and not np.ndim(found[name]):
                found[name] = (ranges[stem] or (math.nan, math.nan))[side]
        found |= {"exact": not reading.tally.store.level, "intervals": ranges}
        if not found["exact"]:
            found |= _bounds(reading, [*names, *filter(uncertainty.has_interval, asked)])
        if task.form == "binary":
            found |= _of_binary(reading, found, independent)
        return found

    return look(metrics, read, threshold)


def _bounds(reading: Reading, names: Sequence[str]) -> Findings:
    """What binning leaves open, of those read-outs that are one number."""
    return {
        f"{name}_{word}": end
        for name, figure in uncertainty.figures_of(reading, names).items()
        for word, end in zip(("low", "high"), figure.bounds, strict=True)
    }


def _of_binary(reading: Reading, found: Findings, independent: bool) -> Findings:
    sample, point = counts_rows(reading.tally), reading.confusion
    undefined = (math.nan, math.nan) if sample else None
    ends = found["intervals"]["roc_auc"] or undefined
    delong = intervals.delong(reading.auc_sample, LEVEL) if sample and independent else None
    own = {
        "positives": point.tp + point.fn,
        "roc_auc_interval": delong,
        "roc_auc_score_interval": ends,
    }
    known = dict(zip(SCORE_ENDS, ends or (math.nan, math.nan), strict=True))
    # At another level, these ends hold only for independent rows.
    replaced = (name for name in found if name.partition("@")[0] in known)
    return own | {
        name: known.get(name, found[name] if independent else math.nan) for name in replaced
    }


def _with_intervals(rows: list[Findings], total: PerClassMetrics, parts: Parts) -> list[Findings]:
    task = settings_of(total).task
    if not task.curves or parts.cluster:
        return [row | {"intervals": {}} for row in rows]
    ranges = partial(uncertainty.intervals, names=["roc_auc"], buckets=(), independent=True)
    return [
        row | {"intervals": look(total[name], ranges)}
        for row, name in zip(rows, task.columns or (), strict=True)
    ]


def _lift(total: BinaryMetrics) -> list[Findings]:
    if not total.count:
        return []
    columns = {name: values.tolist() for name, values in total.lift_table()._asdict().items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _wide_slices(found: Findings) -> list[str]:
    wide = {
        k: sum(map(bool, map(summary.wide_bounds, found.get(k, ()))))
        for k in ("segments", "periods")
    }
    return [
        f"{count:,} of the {key} have wide bounds, since many positives and negatives share a bin."
        for key, count in wide.items()
        if count
    ]


def _when(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    return f"{moment.isoformat()}Z"


def describe(
    parts: Parts,
    threshold: Threshold = None,
    search: Search | None = None,
    asked: Sequence[str] = (),
    ranged: Sequence[str] = (),
) -> Findings:
    """The keys of `compute()`, the read-outs `asked` for, and whatever else applies.

    Those `ranged` get an interval in the total, and in every segment and period.
    """
    total, task = parts.total, settings_of(parts.total).task

    def figures(part: Accumulator, *place: Hashable) -> Findings:
        # Other rows need no jackknife, though they have buckets for a comparison.
        needed = parts.cluster or task.by_entry or not counts_rows(tally_of(part))
        buckets, independent = parts.buckets.get(place, ()) if needed else (), not parts.cluster
        if place:
            return sliced(part, threshold, asked, ranged, buckets, independent)
        usual = [name for name in _RANGED_IN_THE_TOTAL if name in catalog.names_for(task.form)]
        more = [*asked, *(("gini", "ks", *SCORE_ENDS) if task.form == "binary" else ())]
        usual = [n for n in usual if n != "average_precision" or task.width <= _MANY_CLASSES]
        own = sliced(part, threshold, more, [*usual, *ranged], buckets, independent)
        return headlines(part, threshold) | details(part, threshold) | own

    found = figures(total)
    notes = summary.notes(found, parts.skipped) if isinstance(total, Metrics) else []
    if isinstance(total, Metrics) and task.form == "multiclass" and "log_loss" not in found:
        notes.append("There is no log loss or Brier score: a row's scores do not add up to 1.")
    found |= {"kind": task.name, "skipped": parts.skipped}
    if parts.cluster:
        found["cluster"] = parts.cluster
        if not uncertainty.enough(parts.buckets.get((), ())):
            notes.append(f"There are too few clusters of {parts.cluster!r} for any interval.")
    found |= {"metrics": list(asked)} if asked else {}
    if isinstance(total, BinaryMetrics):
        point = look(total, confusion_of, threshold)
        found |= {"confusion": _point(point), "lift_table": _lift(total)}
        others = map(total.confusion, naming.thresholds_in(asked))
        notes += [
            f"A threshold was rounded {'up' if task.lower_is_better else 'down'} to the bin edge "
            f"{each.threshold:.6g}, which may have moved {summary.number(each.uncertain)} row(s)."
            for each in (point, *others)
            if each.uncertain
        ]
        if search:
            found |= {"search": search._asdict(), "best": _point(total.best_threshold(*search))}
    elif isinstance(total, PerClassMetrics):
        found["classes"] = _with_intervals(by_class(total, threshold), total, parts)
        if math.isnan(found.get("threshold", 0)):  # Each label has its own.
            found["thresholds"] = look(total, lambda reading: reading.thresholds, threshold)
            for row, own in zip(found["classes"], found["thresholds"], strict=True):
                row["threshold"] = own
        if search and task.curves:
            for row, name in zip(found["classes"], task.columns or (), strict=True):
                row["best"] = _point(total[name].best_threshold(*search))
            found["search"] = search._asdict()
    if parts.overflow is not None:
        found["segments"] = [
            {"name": name} | figures(part, "segment", name) | {"skipped": part.skipped}
            for name, part in parts.segments
        ]
        found["overflow"] = parts.overflow.count
        if found["overflow"]:
            notes.append(f"{found['overflow']:,} row(s) are in the total but in no segment.")
    if parts.dropped is not None:
        found["dropped"] = parts.dropped
        if parts.dropped:
            notes.append(f"{parts.dropped:,} row(s) came too late for the window.")
    if parts.periods:
        found["periods"] = [
            {"start": _when(at)} | figures(part, "period", at) for at, part in parts.periods
        ]
    notes += _wide_slices(found) if task.labelled else []
    if len(parts.periods) > 1 and task.curves:
        states = [part for _, part in parts.periods]
        half = len(states) // 2
        moved = distances.worst(distances.by_column(merge(states[:half]), merge(states[half:])))
        found["drift"] = moved | {"of": "the newer half of the periods against the older"}
        if moved["ks_high"] - moved["ks"] > WIDE:
            notes.append(
                f"Many scores share a bin, so the drift's KS may be up to {moved['ks_high']:.3f}."
            )
    return found | {"notes": [*notes, *parts.notes]}


def finite(value: object) -> object:
    """Replace what strict JSON cannot hold: NaN by null, infinities by the largest floats."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.nextafter(value, 0)
    return value
