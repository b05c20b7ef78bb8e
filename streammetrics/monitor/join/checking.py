"""Check each half of a row as it reaches a LabelJoin, so that a pair can never be refused."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from streammetrics.inputs import names
from streammetrics.inputs.arrays import as_array, as_floats, as_numbers, factorize
from streammetrics.inputs.batch import in_order_of_names, line_up
from streammetrics.inputs.checking import skipped_rows
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task, Unlabelled
from streammetrics.monitor.join.waiting import Entries
from streammetrics.runtime.aliases import Array, Bools, Labels, Numbers, Times


def as_objects(values: Sequence[object]) -> Array:
    return np.fromiter(values, object, len(values))  # `np.array` would spread tuples out.


def blank_tables(settings: Settings) -> list[Entries]:
    """No predictions, labels, finished ids and pairs. A weight is NaN where none was given."""
    task, bare = settings.task, Entries(np.empty((0, 2), np.uint64), np.empty(0), {})
    scores = np.empty(_score_shape(task, 0) if task.curves else 0)
    labels = np.empty(_score_shape(task, 0) if task.by_entry else 0, object)
    predictions = bare.also(score=scores, weight=np.empty(0), key=np.empty(0, object))
    return [predictions, bare.also(label=labels), bare, predictions.also(label=labels)]


def _unmasked(values: Labels, argument: str) -> Array:
    """Half a row cannot be left out, so a masked entry is a missing one."""
    array = as_array(values, argument)
    if np.ma.is_masked(array):
        return np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array))
    return np.asarray(array)


def _shaped(array: Array, shape: tuple[int, ...], argument: str) -> Array:
    if array.size != math.prod(shape) or (array.ndim > 1 and len(array) != shape[0]):
        raise ValueError(f"{argument} has shape {array.shape}, but the ids call for {shape}")
    return array.reshape(shape)


def _score_shape(task: Task, rows: int) -> tuple[int, ...]:
    return (rows, task.width) if task.columns else (rows,)


def checked_labels(settings: Settings, labels: Labels, rows: int) -> tuple[Array, Bools | None]:
    """Return the labels as plain objects, which rows share, and which rows are skipped."""
    task = settings.task
    given = in_order_of_names(task, None, labels, _unmasked(labels, "labels"))
    wide = _score_shape(task, rows)
    if not given.ndim:
        given = np.broadcast_to(given, wide if task.by_entry else rows)
    one_hot = task.exclusive and rows > 0 and given.size == math.prod(wide)
    given = _shaped(given, wide if one_hot or task.by_entry else (rows,), "labels")
    skipped = skipped_rows(settings, line_up(task, given, np.zeros(wide), None, None))
    if one_hot and task.columns:
        return as_objects(task.columns)[(given == 1).argmax(axis=1)], skipped
    distinct, places = factorize(given)
    return as_objects([names.plain(value, "a label") for value in distinct])[places], skipped


def _predicted(task: Task, scores: Numbers, rows: int) -> Array:
    """Without curves, only the predicted class's position waits. It is NaN for a bad row."""
    given = _unmasked(scores, "y_score")
    if given.size == rows:
        positions = task.reduced(given.reshape(rows, 1))
    else:
        positions = task.reduced(
            _shaped(as_numbers(given, "y_score"), (rows, task.width), "scores")
        )
    return np.where((positions >= 0) & (positions < task.width), positions, np.nan)[:, 0]


def checked_predictions(
    settings: Settings,
    ids: Array,
    scores: Numbers,
    time: Times | None,
    key: Labels,
    key_parts: tuple[str, ...] | None,
    weight: Numbers | None,
    tolerance: float,
) -> Entries:
    """Return the valid rows."""
    scores = in_order_of_names(settings.task, None, scores, _unmasked(scores, "y_score"))
    task = Unlabelled(settings.task.columns if settings.task.curves else None)
    scores = scores if settings.task.curves else _predicted(settings.task, scores, len(ids))
    shape = _score_shape(task, len(ids))
    given = _shaped(_unmasked(scores, "y_score"), shape, "scores")
    weight = None if weight is None else _unmasked(weight, "sample_weight")
    batch = line_up(task, None, given, weight, None)
    batch.set_times(time, tolerance)
    skipped = skipped_rows(dataclasses.replace(settings, task=task), batch)
    batch.set_keys(key, key_parts)
    assert batch.keys is not None and batch.times is not None  # noqa: PT018
    values = {
        "score": as_floats(batch.scores).reshape(shape).astype(np.float64),
        "weight": np.full(len(ids), np.nan) if batch.weights is None else batch.weights[:, 0] * 1.0,
        "key": as_objects(batch.key_names)[batch.keys[:, 0]],
    }
    rows = Entries(ids, np.array(batch.times[:, 0], np.float64), values)
    return rows if skipped is None else rows.take(np.flatnonzero(~skipped))
