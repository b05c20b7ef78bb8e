"""A model's status and counters as Prometheus samples."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streammetrics.accumulators.mergeable import Mergeable, holder_of, state_of
from streammetrics.analysis.drift import FIGURES
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.join.pairing import COUNTERS
from streammetrics.runtime.aliases import Json
from streammetrics.snapshots.counters import counts_of
from streammetrics.snapshots.fleet import Fleet

Labels = dict[str, str]

# Each segment's latest steps would otherwise double the series.
_FEW = {"count", "roc_auc", "roc_auc_score_low", "roc_auc_score_high", "accuracy", "prevalence"}
# Ours, and those that Prometheus adds or reserves.
_TAKEN_LABELS = ("segment", "class", "name", "model", "job", "instance", "le", "quantile")
_ABOUT = {
    "count": "number",
    "scores": "number of scores, labelled or not,",
    "flagged": "share at or past the threshold",
    "distinct_scores": "number of different scores",
    "roc_auc_score_low": "lower end of the 95% sampling interval of the ROC AUC",
    "roc_auc_score_high": "upper end of the 95% sampling interval of the ROC AUC",
}
_WAITING = {
    "pending": "Predictions that wait for a label.",
    "pending_labels": "Labels that wait.",
    "pending_pairs": "Pairs that wait for older predictions.",
}
_COUNTED = {
    "rows": ("rows_counted", "Rows ever counted, in view or not."),
    "skipped": ("rows_skipped", "Invalid rows that were left out."),
    "dropped": ("rows_dropped", "Rows that came too late for the window."),
    "scores": ("scores_counted", "Unlabelled scores ever counted."),
    "scores_skipped": ("scores_skipped", "Invalid unlabelled scores that were left out."),
}


class Sample(NamedTuple):
    name: str
    about: str
    value: float
    labels: Labels = {}  # noqa: RUF012
    is_counter: bool = False


def distinct(texts: Iterable[str]) -> list[str]:
    """Label values that encode as UTF-8, of which no two are equal: either would fail a scrape."""
    found: dict[str, None] = {}
    for given in texts:
        text = given.encode(errors="backslashreplace").decode()
        while text in found:
            text += "'"
        found[text] = None
    return list(found)


def _label_names(names: Iterable[str]) -> list[str]:
    found = list(_TAKEN_LABELS)
    for given in names:
        name = re.sub(r"[^a-zA-Z0-9_]", "_", given)
        while name in found or not name[0].isalpha():
            name = f"key_{name}"
        found.append(name)
    return found[len(_TAKEN_LABELS) :]


def of_folder(fleet: Fleet) -> Iterator[Sample]:
    now = fleet.read_at
    age = now - max(fleet.written_at.values(), default=-math.inf)
    silent = [writer for writer in fleet.writers if writer.silent(now)]
    writing = sum(writer.active(now) for writer in fleet.writers)
    yield Sample("snapshots", "Snapshot files merged.", len(fleet.written_at))
    yield Sample("snapshots_damaged", "Snapshot files left out.", len(fleet.problems))
    yield Sample("snapshots_stray", "Other shards among the snapshots.", len(fleet.strays))
    yield Sample("snapshot_age_seconds", "Age of the newest snapshot; +Inf with none.", age)
    yield Sample("writers", "Writers that write on time.", writing)
    yield Sample("writers_silent", "Writers that stopped without closing.", len(silent))
    fast = sum(bool(writer.ahead) for writer in fleet.writers)
    yield Sample("writers_ahead", "Writers whose clocks are ahead of the reader's.", fast)
    for writer, name in zip(silent, distinct(writer.name for writer in silent), strict=True):
        about = "Age of a silent writer's last snapshot."
        yield Sample("writer_silence_seconds", about, writer.age(now), {"writer": name})


def counters(fleet: Fleet) -> Iterator[Sample]:
    """A reader's own counters win, since they outlive the files."""
    state, counts = fleet.state, dict[str, int]()
    if isinstance(state, LabelJoin):
        yield from _of_join(state)
        state = state.target
    if state is not None:
        # A folder's state may be only its scores, so its reader says how many rows there were.
        counts |= counts_of(state_of(state)) if fleet.folder is None else {"rows": 0}
    if fleet.scores is not None:
        counts |= counts_of(state_of(fleet.scores), as_scores=True)
    for key, value in (counts | fleet.counters).items():
        name, about = _COUNTED.get(key, (key, f"The {key.replace('_', ' ')} so far."))
        yield Sample(name, about, value, is_counter=True)


def _of_join(join: LabelJoin[Mergeable]) -> Iterator[Sample]:
    with holder_of(join.target).lock:  # Or a sum of them could fall between two scrapes.
        counts = {name: getattr(join, name) for name in (*_WAITING, *COUNTERS)}
    for name, value in counts.items():
        about = _WAITING.get(name, f"LabelJoin.{name}.")
        yield Sample(f"join_{name}", about, value, is_counter=name in COUNTERS)
    made = sum(counts[name] for name in ("pending", "matched", "expired", "evicted"))
    yield Sample("join_predictions", "Valid predictions so far.", made, is_counter=True)


def of_status(found: Json) -> Iterator[Sample]:
    """Breakdowns get names of their own, so that no query mixes them with the total."""
    yield from _of_slice(found, "", {})
    yield Sample("scores_constant", "1 if every recent row has one score.", found["constant"])
    yield Sample("rows_ahead", "Rows that are ahead of the clock, and out of view.", found["ahead"])
    if found["reference_rows"] is not None:
        about = "Rows in the reference; 0 if it cannot be compared."
        yield Sample("reference_rows", about, found["reference_rows"])
    if found["overflow"] is not None:
        yield Sample("overflow_rows", "Rows that are in no segment.", found["overflow"])
    segments, classes = found["segments"], found["classes"]
    for segment, name in zip(segments, distinct(each["name"] for each in segments), strict=True):
        texts = (distinct([text])[0] for text in segment["labels"].values())
        labels = dict(zip(_label_names(segment["labels"]), texts, strict=True))
        yield from _of_slice(segment, "segment", {"segment": name} | labels)
    for row, name in zip(classes, distinct(row["name"] for row in classes), strict=True):
        figures = {key: value for key, value in row.items() if key not in ("name", "drift")}
        for scope, drift in row["drift"].items():
            values = (figures if scope == "window" else {}) | _of_drift(drift)
            yield from _gauges(values, "class", scope, {"class": name})


def _of_slice(found: Json, by: str, labels: Labels) -> Iterator[Sample]:
    for scope in ("window", "latest"):
        if not (figures := found[scope]):
            continue
        values = figures["metrics"]
        if by and scope == "latest":
            values = {key: value for key, value in values.items() if key in _FEW}
        values = values | {key: figures[key] for key in ("scores", "distinct_scores", "flagged")}
        values |= {f"estimated_{key}": value for key, value in (figures["estimate"] or {}).items()}
        yield from _gauges(values | _of_drift(figures["drift"]), by, scope, labels)
        for name, value in figures["readouts"].items():
            yield from _gauges({"readout": value}, by, scope, labels | {"name": name})
    if fall := found["fall"]:
        values = {"quality_drop": fall["drop"], "quality_drop_p_value": fall["p_value"]}
        yield from _gauges(values, by, "window", labels)


def _of_drift(drift: Json | None) -> Json:
    return {f"drift_{key}": drift[key] for key in FIGURES} if drift else {}


def _gauges(values: Json, by: str, scope: str, labels: Labels) -> Iterator[Sample]:
    prefix = f"{by}_" * bool(by) + "latest_" * (scope == "latest")
    rows = "the latest rows" if scope == "latest" else "the rows in view"
    rows += f", by {by}" if by else ""
    for key, value in values.items():
        about = f"The {_ABOUT.get(key) or key.replace('_', ' ')} of {rows}."
        yield Sample(prefix + ("rows" if key == "count" else key), about, value, labels)
