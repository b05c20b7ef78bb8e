"""Everything there is to say about a state, as plain data: the source of JSON, tables and pages."""

import datetime
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Accumulator, Metrics, look, quiet
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable, merge, settings_of
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.accumulators.segments import Segments
from streammetrics.aliases import Json
from streammetrics.monitor.join import LabelJoin
from streammetrics.monitor.timed import Timed
from streammetrics.monitor.unlabelled import bounded_drift
from streammetrics.monitor.window import Window
from streammetrics.readouts import catalog, naming
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.confusion import Confusion
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.warning import WIDE

Findings = Json
Reportable = Mergeable | LabelJoin[Mergeable]

_INTERVALS = {"roc_auc_interval": "delong", "roc_auc_score_interval": "score"}


class Parts(NamedTuple):
    """A state as plain accumulators."""

    total: Accumulator
    segments: list[tuple[str, Accumulator]]
    overflow: Accumulator | None  # None without segments.
    periods: Sequence[tuple[float, Accumulator]]
    skipped: int
    dropped: int | None  # None without a window.
    notes: tuple[str, ...] = ()


class Search(NamedTuple):
    """The arguments of `best_threshold`."""

    metric: str
    min_precision: float | None = None
    min_recall: float | None = None


def as_text(names: list[Hashable]) -> list[str]:
    """Distinct text for distinct names, such as 1 and "1"."""
    texts = ["(missing)" if name is None else str(name) for name in names]
    uses = Counter(texts)
    return [repr(n) if uses[text] > 1 else text for n, text in zip(names, texts, strict=True)]


def unfold(source: Reportable, live: bool = False, periods: bool = True) -> Parts:
    """View windows and decays as of the clock if `live`, and else as of their newest row."""
    state = source.target if isinstance(source, LabelJoin) else source
    if not isinstance(state, Mergeable):
        raise TypeError(f"expected an accumulator, Window, Decay or Segments; got {state!r:.100}")
    state = state.copy()
    whole = state.total() if isinstance(state, Segments) else state
    now = whole.newest if isinstance(whole, Timed) and not live else None

    def view(part: Mergeable) -> Accumulator:
        return cast(Accumulator, part.view(now) if isinstance(part, Timed) else part)

    segments, overflow = [], None
    if isinstance(state, Segments):
        keys, overflow = state.keys(), view(state.overflow)
        segments = [(text, view(state[k])) for k, text in zip(keys, as_text(keys), strict=True)]
    dropped = whole.dropped if isinstance(whole, Window) else None
    history = whole.history() if isinstance(whole, Window) and periods else []
    # Findings give wide bounds a note, in place of a warning.
    return Parts(quiet(view(whole)), segments, overflow, history, state.skipped, dropped)


def headlines(metrics: Accumulator, threshold: float | None) -> Findings:
    return look(metrics, summary.headlines, threshold)


def by_class(metrics: PerClassMetrics, threshold: float | None) -> list[Findings]:
    rows = look(metrics, summary.by_class, threshold)
    names = as_text([row["name"] for row in rows])
    return [row | {"name": name} for row, name in zip(rows, names, strict=True)]


def details(metrics: Accumulator, threshold: float | None) -> Findings:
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


def _interval(metrics: Accumulator) -> Findings:
    if not isinstance(metrics, BinaryMetrics):
        return {}
    refused, keys = look(metrics, Reading.why_not_a_sample), _INTERVALS.items()
    return {k: None if refused else quiet(metrics).roc_auc_interval(method=m) for k, m in keys}


def named(metrics: Accumulator, threshold: float | None, asked: Iterable[str]) -> Findings:
    """A read-out that does not apply to these scores is undefined."""
    found = dict.fromkeys(asked, math.nan)
    for name in found:
        with suppress(NotProbabilitiesError):
            value = look(metrics, partial(naming.values, names=[name], warn=False), threshold)[name]
            found[name] = value.tolist() if isinstance(value, np.ndarray) else value
    return found


def _slice(metrics: Accumulator, threshold: float | None, asked: Iterable[str]) -> Findings:
    return (
        headlines(metrics, threshold)
        | named(metrics, threshold, asked)
        | {"exact": metrics.is_exact}
        | _interval(metrics)
    )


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


def worst_drift(reference: Accumulator, current: Accumulator) -> Findings:
    """With many classes, that of the class that has moved most."""
    found, most = bounded_drift(reference, current)
    return {name: float(np.max(v)) for name, v in (found._asdict() | {"ks_high": most}).items()}


def _when(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    return f"{moment.isoformat()}Z"


def describe(
    parts: Parts,
    threshold: float | None = None,
    search: Search | None = None,
    reference: Accumulator | None = None,
    asked: Sequence[str] = (),
) -> Findings:
    """The keys of `compute()`, the read-outs `asked` for, and whatever else applies."""
    total, task = parts.total, settings_of(parts.total).task
    found = headlines(total, threshold)
    notes = summary.notes(found, parts.skipped) if isinstance(total, Metrics) else []
    found |= {"kind": task.name, "exact": total.is_exact, "skipped": parts.skipped}
    found |= _interval(total) | details(total, threshold) | named(total, threshold, asked)
    found |= {"metrics": list(asked)} if asked else {}
    if isinstance(total, BinaryMetrics):
        point = total.confusion(threshold)
        found["confusion"] = _point(point)
        if point.uncertain:
            way = "up" if task.lower_is_better else "down"
            notes.append(
                f"The threshold was rounded {way} to the bin edge {point.threshold:.6g}, which "
                f"may have moved {summary.number(point.uncertain)} row(s)."
            )
        if search:
            found |= {"search": search._asdict(), "best": _point(total.best_threshold(*search))}
    elif isinstance(total, PerClassMetrics):
        found["classes"] = by_class(total, threshold)
        if search and task.curves:
            for row, name in zip(found["classes"], task.columns or (), strict=True):
                row["best"] = _point(total[name].best_threshold(*search))
            found["search"] = search._asdict()
    if parts.overflow is not None:
        found["segments"] = [
            {"name": name} | _slice(part, threshold, asked) for name, part in parts.segments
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
            {"start": _when(at)} | _slice(part, threshold, asked) for at, part in parts.periods
        ]
    notes += _wide_slices(found) if task.labelled else []
    if reference is not None:
        try:
            found["drift"] = worst_drift(reference, total) | {
                "of": "all rows against the reference"
            }
        except ValueError as error:
            notes.append(f"Drift from the reference cannot be measured: {error}.")
    elif len(parts.periods) > 1 and task.curves:
        states = [part for _, part in parts.periods]
        half = len(states) // 2
        halves = worst_drift(merge(states[:half]), merge(states[half:]))
        found["drift"] = halves | {"of": "the newer half of the periods against the older"}
    if (moved := found.get("drift")) and moved["ks_high"] - moved["ks"] > WIDE:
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
