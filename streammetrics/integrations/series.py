"""A model's status and counters as Prometheus samples."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streammetrics.analysis.drift import FIGURES
from streammetrics.analysis.monitor import Look
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.runtime.aliases import Json
from streammetrics.snapshots.counters import totals_of
from streammetrics.snapshots.fleet import Fleet, processes

Labels = dict[str, str]

# Each segment's latest steps would otherwise double the series.
_FEW = {"count", "roc_auc", "roc_auc_score_low", "roc_auc_score_high", "accuracy", "prevalence"}
# Ours, and those that Prometheus adds or reserves.
_TAKEN_LABELS = (
    "segment",
    "class",
    "name",
    "model",
    "job",
    "instance",
    "le",
    "quantile",
    "what",
    "monitor",
)
_ABOUT = {
    "count": "number",
    "scores": "number of scores, labelled or not,",
    "flagged": "share at or past the threshold",
    "distinct_scores": "number of different scores",
    "roc_auc_low": "least ROC AUC that binning allows",
    "roc_auc_high": "largest ROC AUC that binning allows",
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


def _of_folder(fleet: Fleet) -> Iterator[Sample]:
    now = fleet.read_at
    age = now - max(fleet.written_at.values(), default=-math.inf)
    silent = fleet.silent
    yield Sample("snapshots", "Snapshot files merged.", len(fleet.written_at))
    yield Sample("snapshots_damaged", "Snapshot files left out.", len(fleet.problems))
    yield Sample("snapshots_stray", "Other shards among the snapshots.", len(fleet.strays))
    yield Sample("snapshot_age_seconds", "Age of the newest snapshot; +Inf with none.", age)
    yield Sample("writers", "Writers that write on time.", len(fleet.active))
    yield Sample("writers_silent", "Writers that stopped without closing.", len(silent))
    fast = len(processes(writer for writer in fleet.writers if writer.ahead))
    yield Sample("writers_ahead", "Writers whose clocks are ahead of the reader's.", fast)
    for writer, name in zip(silent, distinct(writer.name for writer in silent), strict=True):
        about = "Age of a silent writer's last snapshot."
        yield Sample("writer_silence_seconds", about, writer.age(now), {"writer": name})


def _counters(fleet: Fleet) -> Iterator[Sample]:
    """They leave out the backlog, which `rate` would take for a burst after each restart."""
    totals = totals_of(fleet)
    for key, value in totals.items():
        name, about = _COUNTED.get(key, (key, f"The {key.replace('_', ' ')} so far."))
        gain = 0 if fleet.backlog is None else value - fleet.backlog.get(key, 0)
        yield Sample(name, about, max(gain, 0), is_counter=True)
    for name, about in _WAITING.items() if isinstance(fleet.state, LabelJoin) else ():
        yield Sample(f"join_{name}", about, getattr(fleet.state, name))


def of_look(look: Look) -> Iterator[Sample]:
    """All but those of its status."""
    fleet = look.fleet
    yield Sample("monitor_up", "1 for each model that is watched.", 1)
    yield from () if fleet.folder is None else _of_folder(fleet)
    yield from _counters(fleet)
    if fleet.log:
        yield Sample("log_unread_bytes", "What follow has yet to read.", fleet.log.unread)
    if fleet.log and fleet.log.since is not None:
        yield Sample("log_start_time_seconds", "The time of the log's oldest row.", fleet.log.since)
    segments = _segment_labels(look.status) if look.status and look.attention else {}
    for segment, what in dict.fromkeys((each["segment"], each["what"]) for each in look.attention):
        name, labels = ("", {}) if segment is None else ("segment_", segments[segment])
        yield Sample(f"{name}attention", "1 for each finding.", 1, labels | {"what": what})


def of_gate(differences: Iterable[Json], requirements: Iterable[Json]) -> Iterator[Sample]:
    for row in differences:
        names = (distinct([row[key]])[0] for key in ("model", "baseline", "metric"))
        labels = dict(zip(("model", "baseline", "name"), names, strict=True))
        yield Sample("difference", "A model less its baseline.", row["difference"], labels)
        for end in ("low", "high"):
            yield Sample(f"difference_{end}", "That end of its 95% interval.", row[end], labels)
    met = {distinct([each["test"]])[0]: each["met"] for each in requirements}
    for test, value in met.items():
        yield Sample("requirement_met", "0 while it is missed.", value, {"requirement": test})


def _segment_labels(found: Json) -> dict[str, Labels]:
    segments, labels = found["segments"], {}
    for segment, name in zip(segments, distinct(each["name"] for each in segments), strict=True):
        texts = (distinct([text])[0] for text in segment["labels"].values())
        parts = dict(zip(_label_names(segment["labels"]), texts, strict=True))
        labels[segment["name"]] = {"segment": name} | parts
    return labels


def of_status(found: Json | None) -> Iterator[Sample]:
    """Breakdowns get names of their own, so that no query mixes them with the total."""
    if found is None:
        return
    yield from _of_slice(found, "", {})
    yield Sample("scores_constant", "1 if every recent row has one score.", found["constant"])
    yield Sample("rows_ahead", "Rows that are ahead of the clock, and out of view.", found["ahead"])
    if found["reference_rows"] is not None:
        about = "Rows in the reference; 0 if it cannot be compared."
        yield Sample("reference_rows", about, found["reference_rows"])
    if found["overflow"] is not None:
        yield Sample("overflow_rows", "Rows that are in no segment.", found["overflow"])
    classes, labels = found["classes"], _segment_labels(found)
    for segment in found["segments"]:
        yield from _of_slice(segment, "segment", labels[segment["name"]])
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
