"""Walk a batch in small chunks: decode its labels, and find the rows that cannot be counted."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.ambiguity import check_digits
from streammetrics.inputs.arrays import as_floats, as_plain, if_any
from streammetrics.inputs.batch import Batch, Block
from streammetrics.inputs.clock import EARLIEST_TIME
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.limits import MAX_WEIGHT


class _Fault(NamedTuple):
    where: Array
    argument: str
    values: Array
    expected: str


class Chunk(Protocol):
    def __call__(self) -> Rows:
        """Return the rows to count or to record as skipped, or raise for a bad one."""


class Input(Protocol):
    """Rows on their way to a state: `length` of them, with `size` scores."""

    @property
    def length(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def weighted(self) -> bool: ...

    def chunks(self, settings: Settings, scores_each: int) -> Sequence[Chunk]:
        """In order. Any thread may check any of them."""


class Unchecked:
    """The `Input` of any batch."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self.length = batch, math.prod(batch.shape)
        self.size, self.weighted = batch.scores.size, batch.weights is not None

    def chunks(self, settings: Settings, scores_each: int) -> list[Chunk]:
        task, batch, start = settings.task, self._batch, 0
        found: list[Chunk] = []
        if not task.curves:
            batch = dataclasses.replace(batch, scores=task.reduced(batch.scores))
        for block in batch.blocks(max(scores_each // batch.scores.shape[-1], 1)):
            found.append(partial(_checked, settings, batch, block, start))
            start += batch.labels[block].size // batch.labels.shape[-1]
        return found


class Checked:
    """The `Input` of rows that were checked before."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.length = rows, len(rows.scores)
        self.size, self.weighted = rows.scores.size or self.length, rows.weights is not None

    def chunks(self, settings: Settings, scores_each: int) -> list[Chunk]:
        return [lambda: self._rows]


def _checked(settings: Settings, batch: Batch, block: Block, start: int) -> Rows:
    bare = not batch.masks and batch.weights is None and batch.times is None and batch.keys is None
    if bare and (rows := settings.task.in_one_pass(batch.labels[block], batch.scores[block])):
        return rows
    return encoded(settings, _check(settings, batch, block, start), batch.scores[block])


def encoded(settings: Settings, rows: Rows, given_scores: Array) -> Rows:
    """Add what else the task counts of checked rows, and drop those that are wholly left out."""
    rows = settings.task.encode(rows, given_scores)
    if (thresholds := settings.row_thresholds) is not None:
        sides, scores, kept = rows.sides, rows.scores, rows.kept
        at = settings.row_edges if scores.dtype == np.float32 else thresholds
        kept = kept if kept is not None and kept.shape == scores.shape else None
        decisions = kernels.row_decisions(sides, scores, at, kept)
        rows = rows._replace(top_scores=decisions)
    if rows.kept is None:
        return rows
    present = rows.kept.any(axis=1) if rows.kept.shape[1] > 1 else rows.kept[:, 0]
    if rows.skipped is not None:
        present = present | rows.skipped
    rows = rows if rows.kept.shape[1] > 1 else rows._replace(kept=None)
    return rows if present.all() else rows.take(np.flatnonzero(present))


def skipped_rows(settings: Settings, batch: Batch) -> Bools | None:
    """Check a flat batch without counting it, and return which rows are skipped, if any."""
    batch = dataclasses.replace(batch, scores=settings.task.reduced(batch.scores))
    return _check(settings, batch, (slice(None),), 0).skipped if batch.scores.size else None


def _check(settings: Settings, batch: Batch, block: Block, start: int) -> Rows:
    def take(array: Array) -> Array:
        return np.reshape(array[block], (-1, array.shape[-1]))

    task, given, raw = settings.task, take(batch.labels), take(batch.scores)
    scores = as_floats(raw) if task.curves else raw.astype(np.int64)
    labels, unknown, ignored = task.decode(given)
    kept = None if ignored is None else ~ignored
    for mask in batch.masks:
        shown: Array = take(mask).astype(bool, copy=False)
        if not task.by_entry and shown.shape[1] > 1:
            shown = np.all(shown, axis=1, keepdims=True)
        kept = shown if kept is None else kept & shown
    task.check_positive_label(given, labels, kept)
    if task.curves:
        check_digits(raw, task.score_argument, kept)

    faults = []
    if unknown is not None:
        counted = (
            given
            if kept is None or kept.shape != given.shape or task.exclusive
            else given[kept][:, None]
        )
        if kept is None or (unknown & kept).any():
            expected = "" if settings.on_invalid == "skip" else task.expected_label(counted)
            faults.append(_Fault(unknown, "y_true", given, expected))
    if not task.curves:
        if (outside := if_any(scores.view(np.uint64) >= task.width)) is not None:
            expected = "one of the classes, or scores without NaN (-1 stands for either fault)"
            faults.append(_Fault(outside, "y_score", scores, expected))
    elif math.isnan(scores.min()):
        expected = "a number, not NaN or missing"
        faults.append(_Fault(np.isnan(scores), task.score_argument, scores, expected))
    weights = times = keys = skipped = None
    if batch.weights is not None:
        weights = as_plain(take(batch.weights), np.float64)
        if not (weights.min() >= 0 and weights.max() <= MAX_WEIGHT):
            wrong = ~((weights >= 0) & (weights <= MAX_WEIGHT))
            expected = f"a finite weight that is not negative (at most {MAX_WEIGHT:g})"
            faults.append(_Fault(wrong, "sample_weight", weights, expected))
    if batch.times is not None:
        times = take(batch.times)
        if (wrong := ~((times >= EARLIEST_TIME) & (times <= batch.latest_time))).any():
            expected = f"epoch seconds not far ahead of the clock (up to {batch.latest_time:.0f})"
            faults.append(_Fault(wrong, "time", times, expected))
        times = times[:, 0]
    if batch.keys is not None:
        keys = take(batch.keys)[:, 0]

    if kept is not None:
        faults = [fault._replace(where=fault.where & kept) for fault in faults]
    if faults := [fault for fault in faults if fault.where.any()]:
        if settings.on_invalid == "raise":
            raise _first_fault(faults, batch.shape, start)
        skipped = np.logical_or.reduce([fault.where.any(axis=1) for fault in faults])
        kept = ~skipped[:, None] if kept is None else kept & ~skipped[:, None]
    rows = Rows(labels, scores, weights, kept, skipped=skipped, times=times)
    return rows if keys is None else rows._replace(keys=keys, key_names=batch.key_names)


def _first_fault(faults: list[_Fault], shape: tuple[int, ...], start: int) -> ValueError:
    fault = min(faults, key=lambda fault: fault.where.any(axis=1).argmax())
    row, column = divmod(int(fault.where.argmax()), fault.where.shape[1])
    position = [int(index) for index in np.unravel_index(start + row, shape)]
    values = fault.values[row].tolist()
    if fault.where.shape[1] == len(values) > 1:
        position.insert(1, column)
        value = values[column]
    else:
        value = values if len(values) > 1 else values[0]
    return ValueError(
        f"{fault.argument}[{', '.join(map(str, position))}] is {value!r:.100}; expected "
        f"{fault.expected}. Nothing was counted: fix or mask the row, or use on_invalid='skip'"
    )
