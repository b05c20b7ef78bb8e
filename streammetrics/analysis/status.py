"""What a monitor knows of a live model, as plain data: the source of its series and its page."""

import math
from collections.abc import Hashable, Sequence
from time import time as clock

from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.mergeable import Mergeable, settings_of, state_of
from streammetrics.analysis import alarms
from streammetrics.analysis.breakdown import Breakdown, Part, Reportable, as_text
from streammetrics.analysis.changes import Changes, Frame, why_not_comparable
from streammetrics.analysis.drift import calibrated
from streammetrics.analysis.findings import details
from streammetrics.analysis.past import Past
from streammetrics.analysis.recent import Reader
from streammetrics.inputs.names import sort_key
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.runtime.aliases import Json

# One score for this many rows is a fault where scores used to vary as much.
_ROWS_OF_ONE_SCORE = 30
# Where they did not, it may be a rare class's hard predictions, and takes more.
_ROWS_OF_ONE_VALUE = 1000


def _rows_of(reference: Part | None) -> Accumulator | None:
    return reference.rows if reference and reference.rows.count else None


def status(
    state: Reportable | Breakdown | None,
    scores: Mergeable | Breakdown | None = None,
    reference: Mergeable | Breakdown | None = None,
    threshold: float | None = None,
    *,
    asked: Sequence[str] = (),
    now: float | None = None,
    pasts: dict[Hashable, Past] | None = None,
) -> Json:
    """Read the labelled `state`, and all `scores` if they are counted apart, as of `now`.

    The total and each of its "segments" have figures for the "window" and for its "latest" steps,
    and the surest "fall" in quality. They are compared with the reference or, where that has
    nothing to say, with their own earlier steps. "attention" lists what is large and significant.
    `pasts` is what earlier looks have left for this one.
    """
    now, notes = clock() if now is None else now, list[str]()
    labelled, traffic, known = (
        None if each is None else Breakdown.of(each) for each in (state, scores, reference)
    )
    if (main := labelled or traffic) is None:
        raise ValueError("give a state, or scores")
    if labelled and isinstance(labelled.source, LabelJoin) and labelled.source.evicted:
        notes.append(
            "The join has been past its capacity, which leans the figures towards rows whose "
            "labels come soon."
        )
    if (
        labelled
        and traffic
        and (why := _why_not_scores_of(labelled.total.source, traffic.total.source))
    ):
        traffic = None
        notes.append(f"The unlabelled scores are left out: {why}.")
    if known and (why := why_not_comparable(known.total.source, (traffic or main).total.source)):
        known = None
        notes.append(f"The reference cannot be compared with these scores: {why}.")

    baseline = _rows_of(known.total) if known else None
    keys = sorted({*main.by_key, *(traffic.by_key if traffic else ())}, key=sort_key)
    pasts = {} if pasts is None else pasts
    places = [(main.task.name, *own) for own in [(), *zip(keys)]]
    kept = {place: pasts.get(place) or Past() for place in places}
    pasts.clear()
    pasts.update(kept.items())
    for past in kept.values():
        past.merges.next_round()
    rows = Changes(labelled.total, now, baseline, past=kept[places[0]]) if labelled else None
    everything = Changes(traffic.total, now, baseline, past=kept[places[0]]) if traffic else rows
    assert everything is not None
    fit = calibrated(baseline)
    if (
        not fit
        and rows
        and traffic
        and not why_not_comparable(main.total.source, traffic.total.source)
    ):
        fit = calibrated(rows.views["window"])
    reader = Reader(settings_of(main.total.source), threshold, asked)
    usual = rows.quality.pooled()[0] if rows and rows.quality else math.nan
    found = reader.slice(rows, everything, fit, usual)
    if rows:
        found["window"]["metrics"] |= details(reader.figures(rows.views["window"]))

    names, segments = main.key_names or (traffic.key_names if traffic else None), []

    def segment(
        split: Breakdown | None, key: Hashable, own: Accumulator | None, frame: Frame | None
    ) -> Changes | None:
        if split is None or split.overflow is None:
            return None
        part = split.by_key.get(key) or Part(split.overflow.source.empty())
        return Changes(part, now, own, frame, len(keys), kept[main.task.name, key])

    for key, text in zip(keys, as_text(keys, crossed=bool(names)), strict=True):
        # Segments differ by nature, so the reference's total stands in for none of them.
        own = _rows_of(known.by_key.get(key)) if known else None
        its_rows = segment(labelled, key, own, rows.frame if rows else None)
        its_scores = segment(traffic, key, own, everything.frame) or its_rows
        assert its_scores is not None
        figures = reader.slice(its_rows, its_scores, calibrated(own) or fit, usual)
        figures["scores_stopped_at"] = its_scores.stopped_at(everything)
        figures["labels_stopped_at"] = its_rows.stopped_at(rows) if its_rows and rows else None
        if its_rows and rows and its_scores is not its_rows and not its_rows.state.rows:
            figures["labels_stopped_at"] = its_scores.unlabelled_since(rows, everything)
        segments.append({"name": text, "labels": _labels(key, names)} | figures)

    overflow = None if main.overflow is None else Changes(main.overflow, now).views["window"].count
    found |= {
        "spans": {"rows": (rows or everything).spans, "scores": everything.spans},
        "segments": segments,
        "classes": reader.classes(rows, everything),
        "constant": _is_constant(found, everything.rows_of_one_score()),
        "overflow": overflow,
        "ahead": sum(state_of(split.total.source).ahead for split in (labelled, traffic) if split),
        "reference_rows": None if reference is None else baseline.count if baseline else 0,
        "notes": notes,
    }
    return found | {"attention": alarms.of_status(found)}


def _why_not_scores_of(rows: Mergeable, scores: Mergeable) -> str | None:
    same = settings_of(rows).task.columns == settings_of(scores).task.columns
    return None if same else "their columns are not those of the labelled rows"


def _labels(key: Hashable, names: tuple[str, ...] | None) -> dict[str, str]:
    """A key from unnamed segments may not fit the names, and then has no parts."""
    parts = key if isinstance(key, tuple) else (key,) * (len(names or ()) if key is None else 1)
    if names is None or len(parts) != len(names):
        return {}
    return {name: as_text([part])[0] for name, part in zip(names, parts, strict=True)}


def _is_constant(found: Json, decayed_rows: float | None) -> bool:
    window, latest = found["window"], found["latest"] or found["window"]
    varied = window["distinct_scores"] >= _ROWS_OF_ONE_SCORE
    enough = _ROWS_OF_ONE_SCORE if varied else _ROWS_OF_ONE_VALUE
    if decayed_rows is not None and window["distinct_scores"] > 1:  # Faded scores keep their cells.
        return decayed_rows >= enough
    if latest["distinct_scores"] != 1:
        return False
    if window["distinct_scores"] == 1:
        return bool(window["scores"] >= _ROWS_OF_ONE_VALUE)
    return bool(latest["scores"] >= enough)
