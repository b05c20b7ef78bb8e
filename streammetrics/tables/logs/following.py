"""A log, line by line, into the windows that `follow` serves."""

import dataclasses
import math
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs.labels import IGNORED, UNKNOWN
from streammetrics.inputs.settings import Settings, configure
from streammetrics.inputs.tasks import Binary, Unlabelled
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.window import Window
from streammetrics.runtime.aliases import Array, Json
from streammetrics.snapshots.fleet import Fleet
from streammetrics.stores.tally import Tally
from streammetrics.tables.formats.reading import Dialect
from streammetrics.tables.logs.lines import LogLines
from streammetrics.tables.logs.rows import LogRows, Predictions, Rows
from streammetrics.tables.logs.tailing import Piece, Tail
from streammetrics.tables.parse.labels import check_positive_occurred
from streammetrics.tables.plan import Plan

_LABELS_BEFORE_A_DOUBT = 1000
_STRETCHES_PER_TTL = 4
_FILES_KEPT = 16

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


class Follower:
    """One thread calls `run`, and any may call `reading`."""

    def __init__(self, path: str, plan: Plan, shape: Shape) -> None:
        plan = plan.settled(())  # The lines of a log need not have the same fields.
        self._plan, self._shape, self._rows = plan, shape, LogRows(plan, shape.step)
        self._dialect = Dialect(plan.encoding, plan.header, plan.quotes)
        self._tail, self._files = Tail(path, self._dialect.codec), dict[int, LogLines]()
        self._ttl = shape.delay + shape.span * (plan.default_label is None)
        self._faulted_at = self._newest = self._newest_seen_at = -math.inf
        # A column of lists shows its number of classes only with its first row.
        self._windows = self._new_windows() if plan.classes or not plan.per_class else None

    def reading(self) -> Fleet:
        rows, windows = self._rows, self._windows
        problems = {"input": self._tail.trouble} if self._tail.trouble else {}
        counters = {"lines": rows.lines, "bad_lines": rows.bad_lines}
        if time.monotonic() - self._faulted_at < self._shape.span:
            problems["lines"] = f"some lines are bad, of late: {'; '.join(rows.faults.copy())}"
        if windows is None:
            return Fleet(problems=problems, counters=counters)
        if windows.labelled is not None and windows.labelled.count > _LABELS_BEFORE_A_DOUBT:
            try:
                check_positive_occurred(self._plan.pos_label, list(rows.parser.labels.seen))
            except ValueError as error:
                problems["labels"] = str(error)
        return Fleet(windows.join or windows.labelled, windows.scores, problems, counters=counters)

    def run(self) -> None:
        for piece in self._tail.pieces():
            if piece:
                self.take(piece)
            elif self._windows and self._windows.join and self._newest > -math.inf:
                # By the log's own clock, so that one which lags does not end the waits early.
                waited = time.monotonic() - self._newest_seen_at
                self._windows.join.expire(min(self._newest + waited, time.time()))

    def take(self, piece: Piece) -> None:
        if piece.part not in self._files:
            earlier = list(self._files.items())[-_FILES_KEPT:]
            lines = LogLines(self._rows.wanted, self._dialect, earlier[-1][1] if earlier else None)
            self._files = dict([*earlier, (piece.part, lines)])
        for block in self._files[piece.part].blocks(piece.text):
            bad_before, rows = self._rows.bad_lines, self._rows.rows(block)
            if self._rows.bad_lines > bad_before:
                self._faulted_at = time.monotonic()
            width = self._rows.parser.width
            if width and (
                not self._windows or settings_of(self._windows.scores).task.width != width
            ):
                self._windows = self._new_windows()
            if self._windows and block.length:
                self._count(self._windows, rows)

    def _count(self, windows: _Windows, rows: Rows) -> None:
        plan, predictions = self._plan, rows.predictions
        if predictions:
            scores = predictions.scores
            logits = plan.from_logits and plan.per_class
            windows.scores.update(
                kernels.suited_to(scores.size).softmax(scores) if logits else scores,
                **predictions.keywords,
            )
        if windows.join:
            self._join(windows.join, rows)
        elif predictions and windows.labelled is not None:
            some = predictions.take(rows.labels[predictions.lines] >= 0)
            windows.labelled.update(
                self._named(rows.labels[some.lines]), some.scores, **some.keywords
            )

    def _named(self, codes: Array) -> Array:
        classes = self._plan.classes
        return np.array([*classes, IGNORED, None], object)[codes] if classes else codes

    def _join(self, join: LabelJoin[Mergeable], rows: Rows) -> None:
        ids, predictions, cuts = rows.ids, rows.predictions, []
        assert ids is not None
        known = np.asarray(ids.is_valid())
        labelled = np.flatnonzero(known & (rows.labels != UNKNOWN))
        if predictions:
            valid = ~np.isnan(predictions.scores).reshape(len(predictions.lines), -1).any(axis=1)
            predictions = predictions.take(valid & known[predictions.lines])
            cuts = self._cuts(predictions)
        for stretch in pairwise([0, *cuts, len(known)]):
            # Labels first: they wait for their predictions, which might else expire before them.
            if len(lines := labelled[slice(*labelled.searchsorted(stretch))]):
                join.label(ids.take(lines), self._named(rows.labels[lines]))
            some = predictions and predictions.take(slice(*predictions.lines.searchsorted(stretch)))
            if some and len(some.lines):
                join.predict(ids.take(some.lines), some.scores, **some.keywords)
                if (newest := float(some.times.max())) >= self._newest:
                    self._newest, self._newest_seen_at = newest, time.monotonic()

    def _cuts(self, predictions: Predictions) -> list[int]:
        """The lines at which time has moved on by a good part of what a label may take."""
        oldest_in_view = time.time() - sum(self._shape[:3]) - self._ttl
        times = np.maximum(np.maximum.accumulate(predictions.times), oldest_in_view)
        moved = np.flatnonzero(np.diff(times // (self._ttl / _STRETCHES_PER_TTL))) + 1
        return [*predictions.lines[moved].tolist()]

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
