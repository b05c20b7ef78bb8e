"""Everything there is to say about a state, as plain data: the source of JSON, tables and pages."""

import datetime
import math
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from streammetrics.accumulators import summary
from streammetrics.accumulators.base import Accumulator, Metrics
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import Mergeable, merge
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.per_class import PerClassMetrics
from streammetrics.accumulators.segments import Segments
from streammetrics.monitor.join import LabelJoin
from streammetrics.monitor.timed import Timed
from streammetrics.monitor.unlabelled import drift
from streammetrics.monitor.window import Window
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.confusion import Confusion

Findings = dict[str, Any]

CALIBRATION = ("brier", "log_loss", "normalized_entropy", "calibration_error", "calibration_ratio")


class Parts(NamedTuple):
    """A state as plain accumulators."""

    total: Any
    segments: list[tuple[str, Any]]
    overflow: Any  # None without segments.
    periods: list[tuple[float, Any]]
    skipped: int
    dropped: int | None  # None without a window.
    notes: tuple[str, ...] = ()


class Search(NamedTuple):
    """The arguments of `best_threshold`."""

    metric: str
    min_precision: float | None = None
    min_recall: float | None = None


def as_text(names: list[Any]) -> list[str]:
    """Distinct text for distinct names, such as 1 and "1"."""
    texts = ["(missing)" if name is None else str(name) for name in names]
    uses = Counter(texts)
    return [repr(n) if uses[text] > 1 else text for n, text in zip(names, texts, strict=True)]


def unfold(state: Any, live: bool = False, periods: bool = True) -> Parts:
    """View windows and decays as of the clock if `live`, and else as of their newest row."""
    state = state.target if isinstance(state, LabelJoin) else state
    if not isinstance(state, Mergeable):
        raise TypeError(f"expected an accumulator, Window, Decay or Segments; got {state!r:.100}")
    state = state.copy()
    whole = state.total() if isinstance(state, Segments) else state
    now = whole.newest if isinstance(whole, Timed) and not live else None

    def view(part: Any) -> Any:
        return part.view(now) if isinstance(part, Timed) else part

    segments, overflow = [], None
    if isinstance(state, Segments):
        keys, overflow = state.keys(), view(state.overflow)
        segments = [(text, view(state[k])) for k, text in zip(keys, as_text(keys), strict=True)]
    dropped = whole.dropped if isinstance(whole, Window) else None
    history = whole.history() if isinstance(whole, Window) and periods else []
    return Parts(view(whole), segments, overflow, history, state.skipped, dropped)


def headlines(metrics: Accumulator, threshold: float | None) -> Findings:
    if not isinstance(metrics, Metrics):
        return {"count": metrics.count}
    if isinstance(metrics, MulticlassMetrics):
        return metrics.compute()
    return metrics.compute(threshold)  # type: ignore[call-arg]


def by_class(metrics: Any, threshold: float | None) -> list[Findings]:
    top_score = isinstance(metrics, MulticlassMetrics)
    rows = metrics._by_class(metrics.confusion() if top_score else metrics.confusion(threshold))
    names = as_text([row["name"] for row in rows])
    return [row | {"name": name} for row, name in zip(rows, names, strict=True)]


def calibration(metrics: Any) -> Findings:
    """Empty where the scores are not probabilities."""
    if isinstance(metrics, BinaryMetrics):
        with suppress(NotProbabilitiesError):
            return {name: getattr(metrics, name)() for name in CALIBRATION}
    return {}


def _point(point: Confusion | None) -> Findings | None:
    names = ("threshold", "tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "uncertain")
    return {name: getattr(point, name) for name in names} if point else None


def _interval(metrics: Any) -> Findings:
    if not isinstance(metrics, BinaryMetrics):
        return {}
    return {"roc_auc_interval": None if metrics._why_not_a_sample() else metrics.roc_auc_interval()}


def worst_drift(reference: Any, current: Any) -> Findings:
    """With many classes, that of the class that has moved most."""
    found = drift(reference, current)._asdict()
    return {name: float(v if isinstance(v, float) else v.max()) for name, v in found.items()}


def _when(seconds: float) -> str:
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    return f"{moment.isoformat()}Z"


def describe(
    parts: Parts,
    threshold: float | None = None,
    search: Search | None = None,
    reference: Any = None,
) -> Findings:
    """The keys of `compute()`, and beside them whatever else applies. Drift needs a reference."""
    total = parts.total
    found = headlines(total, threshold)
    notes = summary.notes(found, parts.skipped) if isinstance(total, Metrics) else []
    found |= {"kind": total._settings.kind, "skipped": parts.skipped}
    found |= _interval(total) | calibration(total)
    if isinstance(total, BinaryMetrics):
        point = total.confusion(threshold)
        found["confusion"] = _point(point)
        if point.uncertain:
            notes.append(
                f"The threshold was rounded down to the bin edge {point.threshold:.6g}, which may "
                f"have moved {summary.number(point.uncertain)} row(s)."
            )
        if search:
            found |= {"search": search._asdict(), "best": _point(total.best_threshold(*search))}
    elif isinstance(total, PerClassMetrics):
        found["classes"] = by_class(total, threshold)
        for row, name in zip(found["classes"], total._settings.columns or (), strict=True):
            if search:
                row["best"] = _point(total[name].best_threshold(*search))
        if search:
            found["search"] = search._asdict()
    if parts.overflow is not None:
        found["segments"] = [
            {"name": name} | headlines(part, threshold) | _interval(part)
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
            {"start": _when(start)} | headlines(part, threshold) | _interval(part)
            for start, part in parts.periods
        ]
    if reference is not None:
        try:
            found["drift"] = worst_drift(reference, total) | {
                "of": "all rows against the reference"
            }
        except ValueError as error:
            notes.append(f"Drift from the reference cannot be measured: {error}.")
    elif len(parts.periods) > 1:
        states = [part for _, part in parts.periods]
        half = len(states) // 2
        halves = worst_drift(merge(states[:half]), merge(states[half:]))
        found["drift"] = halves | {"of": "the newer half of the periods against the older"}
    return found | {"notes": [*notes, *parts.notes]}


def finite(value: Any) -> Any:
    """Replace what strict JSON cannot hold: NaN by null, infinities by the largest floats."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.nextafter(value, 0)
    return value
