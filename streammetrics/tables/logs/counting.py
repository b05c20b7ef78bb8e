"""One model's rows of a log, into its windows."""

import dataclasses
import math
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs.labels import IGNORED, UNKNOWN
from streammetrics.inputs.predictions import softmax
from streammetrics.inputs.settings import Settings, configure
from streammetrics.inputs.tasks import Binary, Unlabelled
from streammetrics.monitor.join.label_join import LabelJoin, hold_clock
from streammetrics.monitor.window import Window
from streammetrics.runtime.aliases import Array, Ints, Json
from streammetrics.snapshots.fleet import Fleet
from streammetrics.stores.tally import Tally
from streammetrics.tables.formats.columns import Block
from streammetrics.tables.logs.pieces import Piece
from streammetrics.tables.logs.rows import LogRows, Predictions, Rows
from streammetrics.tables.parse.labels import check_positive_occurred
from streammetrics.tables.plan import Plan

_LABELS_BEFORE_A_DOUBT = 1000
_STRETCHES_PER_TTL = 4
_OLD_STRETCHES = 200  # Of a block, that are kept apart although they have left the window.
_ZONE_UNIT, _ZONE_SLACK = 900, 120  # Seconds.

_Windowed = Window[Accumulator] | Segments[Window[Accumulator]]


class Shape(NamedTuple):
    """Of the windows, in seconds, and the most predictions that may wait for a label."""

    span: float
    step: float
    delay: float
    capacity: int


class _Windows(NamedTuple):
    scores: _Windowed
    labelled: _Windowed | None = None
    join: LabelJoin[Mergeable] | None = None


class LogCounter:
    """`since` is the time of its oldest row."""

    def __init__(self, plan: Plan, shape: Shape) -> None:
        self._plan, self._shape, self._rows = plan, shape, LogRows(plan, shape.step)
        self._ttl = shape.delay + shape.span * (plan.default_label is None)
        self._faulted_at = self._newest = self._newest_seen_at = -math.inf
        self._offset, self.since = 0, math.inf
        # A column of lists shows its number of classes only with its first row.
        self._windows = self._new_windows() if plan.classes or not plan.per_class else None

    def reading(self) -> Fleet:
        rows, windows, problems = self._rows, self._windows, {}
        counters = {"lines": rows.lines, "bad_lines": rows.bad_lines}
        if self._offset:
            hours, minutes = divmod(abs(self._offset) // 60, 60)
            problems["times"] = (
                f"the log's times are those of UTC{'+-'[self._offset < 0]}{hours:02}:{minutes:02}, "
                "or that far from the clock. If they are local times, give --timezone"
            )
        if time.monotonic() - self._faulted_at < self._shape.span:
            latest = "; ".join(reversed(rows.faults.copy()))
            problems["lines"] = f"some lines are bad, the latest first: {latest}"
        if windows is None:
            return Fleet(problems=problems, counters=counters)
        if windows.labelled is not None and windows.labelled.count > _LABELS_BEFORE_A_DOUBT:
            try:
                check_positive_occurred(self._plan.pos_label, list(rows.parser.labels.seen))
            except ValueError as error:
                problems["labels"] = str(error)
        return Fleet(windows.join or windows.labelled, windows.scores, problems, counters=counters)

    def catch_up(self) -> None:
        """End the waits by the log's own clock, so that one which lags ends none early."""
        if self._windows and self._windows.join and self._newest > -math.inf:
            waited = time.monotonic() - self._newest_seen_at
            self._windows.join.expire(min(self._newest + waited, time.time()))

    def take(self, block: Block, piece: Piece) -> None:
        bad_before, rows = self._rows.bad_lines, self._rows.rows(block, piece.name)
        if self._rows.bad_lines > bad_before:
            self._faulted_at = time.monotonic()
        if piece.written_at is not None and self._plan.time and not self._plan.timezone:
            self._note_offset(self._rows.last_time - piece.written_at)
        width = self._rows.parser.width
        if width and (not self._windows or settings_of(self._windows.scores).task.width != width):
            self._windows = self._new_windows()
        if self._windows and block.length:
            self._count(self._windows, rows, piece.in_order)

    def _note_offset(self, seconds: float) -> None:
        """Lines that are written a zone's offset away from their own times have local ones."""
        if math.isfinite(seconds):
            offset = round(seconds / _ZONE_UNIT) * _ZONE_UNIT
            plausible = 3600 <= abs(offset) <= 14 * 3600 and abs(seconds - offset) < _ZONE_SLACK
            self._offset = offset * plausible

    def _count(self, windows: _Windows, rows: Rows, in_order: bool) -> None:
        plan, predictions = self._plan, rows.predictions
        if predictions:
            scores, self.since = predictions.scores, min(self.since, float(predictions.times.min()))
            logits = plan.from_logits and plan.per_class
            windows.scores.update(
                softmax(scores) if logits else scores,
                **predictions.keywords,
            )
        if windows.join:
            self._join(windows.join, rows, in_order)
        elif predictions and windows.labelled is not None:
            some = predictions.take(rows.labels[predictions.lines] >= 0)
            windows.labelled.update(
                self._named(rows.labels[some.lines]), some.scores, **some.keywords
            )

    def _named(self, codes: Array) -> Array:
        classes = self._plan.classes
        return np.array([*classes, IGNORED, None], object)[codes] if classes else codes

    def _join(self, join: LabelJoin[Mergeable], rows: Rows, in_order: bool) -> None:
        ids, predictions, cuts = rows.ids, rows.predictions, dict[int, float]()
        assert ids is not None
        # Until the other files are read too, what is in view must wait for their labels.
        horizon = time.time() - (0 if in_order else sum(self._shape[:3]))
        hold_clock(join, horizon)
        known = np.asarray(ids.is_valid())
        due = labelled = np.flatnonzero(known & (rows.labels != UNKNOWN))
        if predictions:
            valid = ~np.isnan(predictions.scores).reshape(len(predictions.lines), -1).any(axis=1)
            predictions = predictions.take(valid & known[predictions.lines])
            if cuts := self._cuts(predictions):
                due, labelled = _no_sooner_than_predicted(ids, labelled, predictions.lines)
        for stretch in pairwise(sorted({0, *cuts, len(known)})):
            if stretch[0] in cuts:  # Labels have no time, and wait from that of the join.
                join.expire(min(cuts[stretch[0]], horizon))
            # Labels first: they wait for their predictions, which might else expire before them.
            if len(lines := labelled[slice(*due.searchsorted(stretch))]):
                join.label(ids.take(lines), self._named(rows.labels[lines]))
            some = predictions and predictions.take(slice(*predictions.lines.searchsorted(stretch)))
            if some and len(some.lines):
                join.predict(ids.take(some.lines), some.scores, **some.keywords)
                if (newest := float(some.times.max())) >= self._newest:
                    self._newest, self._newest_seen_at = newest, time.monotonic()

    def _cuts(self, predictions: Predictions) -> dict[int, float]:
        """The lines at which time has moved on by a good part of what a label may take, to when."""
        times = np.maximum.accumulate(np.append(self._newest, predictions.times))
        stretches = np.floor(times / (self._ttl / _STRETCHES_PER_TTL))
        moved = np.flatnonzero(stretches[1:] != stretches[:-1])
        aged = times[1:][moved].searchsorted(times[-1] - sum(self._shape[:3]) - self._ttl)
        moved = moved[max(aged - _OLD_STRETCHES, 0) :]
        return dict(zip(predictions.lines[moved].tolist(), times[1:][moved].tolist(), strict=True))

    def _new_windows(self) -> _Windows:
        plan, by, (span, step, delay, capacity) = self._plan, self._rows.by, self._shape

        def windowed(asked: Plan, delay: float) -> _Windowed:
            blank: Accumulator = like(None, Tally.empty(_settings(asked, self._rows.parser.width)))
            window = Window(blank, span, step, delay)
            return Segments(window, plan.max_segments, names=by) if by else window

        scores = windowed(dataclasses.replace(plan, label=[]), 0)
        if not plan.label:
            return _Windows(scores)
        labelled, default = windowed(plan, delay), None
        if plan.default_label is not None:
            code = self._rows.parser.default_code()
            default = plan.classes[code] if plan.classes else code
        return _Windows(
            scores,
            labelled,
            LabelJoin[Mergeable](labelled, self._ttl, capacity, default) if plan.ids else None,
        )


def _no_sooner_than_predicted(ids: pa.Array, labelled: Ints, scored: Ints) -> tuple[Ints, Ints]:
    """The line at which each label is due, and its own, in that order."""
    places = compute.index_in(ids.take(labelled), ids.take(scored)).fill_null(-1)
    due = np.maximum(labelled, np.append(scored, 0)[np.asarray(places)])
    order = np.argsort(due, kind="stable")
    return due[order], labelled[order]


def _settings(plan: Plan, width: int) -> Settings:
    (model,) = plan.models
    if not (plan.label or plan.per_class):
        # A ScoreHistogram has no keywords for which rows to flag, so it takes a binary model's.
        flags: Json = {name: getattr(plan, name) for name in ("from_logits", "lower_is_better")}
        thresholds = plan.thresholds.get(model) or [Binary(**flags).default_threshold]
        binary = configure(Binary, thresholds=thresholds, on_invalid="skip", **flags)
        return dataclasses.replace(binary, task=Unlabelled(**flags))
    settings = settings_of(plan.blank(model, width))
    columns = tuple(plan.classes or ()) or settings.task.columns
    # An ignored label must reach the join, or its prediction would get the default.
    ignored = IGNORED if plan.label else None
    task = dataclasses.replace(settings.task, columns=columns, ignore_label=ignored)
    return dataclasses.replace(settings, task=task)
