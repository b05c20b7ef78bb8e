"""Check each half of a row as it reaches a LabelJoin, so that a pair can never be refused."""

import dataclasses
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streammetrics.aliases import Array, Labels, Numbers, Times
from streammetrics.inputs import names
from streammetrics.inputs.arrays import as_array, as_floats, as_numbers
from streammetrics.inputs.batch import check_column_order, line_up
from streammetrics.inputs.checking import good_rows
from streammetrics.inputs.keys import distinct_keys
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task, Unlabelled


class Prediction(NamedTuple):
    score: float | list[float]
    weight: float | None
    key: Hashable


def plain_ids(ids: Labels) -> list[Hashable]:
    distinct, places = distinct_keys(list(ids) if isinstance(ids, tuple) else ids, "ids")
    if None in distinct:
        position = int((places == distinct.index(None)).argmax())
        raise ValueError(f"ids[{position}] is missing; every row needs an id")
    return [distinct[place] for place in places.ravel().tolist()]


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


def check_labels(
    settings: Settings, labels: Labels, rows: int
) -> tuple[list[Hashable], list[bool]]:
    """Return each row's label as a plain value, and whether it is valid."""
    task = settings.task
    check_column_order(task, labels, "labels")
    given, wide = _unmasked(labels, "labels"), _score_shape(task, rows)
    if not given.ndim:
        given = np.broadcast_to(given, wide if task.by_entry else rows)
    one_hot = task.exclusive and rows > 0 and given.size == math.prod(wide)
    given = _shaped(given, wide if one_hot or task.by_entry else (rows,), "labels")
    good = good_rows(settings, line_up(task, given, np.zeros(wide), None, None))
    if one_hot and task.columns:
        return [task.columns[i] for i in (given == 1).argmax(axis=1)], good
    values = [tuple(value) if isinstance(value, list) else value for value in given.tolist()]
    return [names.plain(value, "a label") for value in values], good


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


def check_predictions(
    settings: Settings,
    ids: list[Hashable],
    scores: Numbers,
    time: Times | None,
    key: Labels,
    weight: Numbers | None,
    tolerance: float,
) -> list[tuple[Hashable, float, Prediction]]:
    """Return the id, the time and the rest of each valid row."""
    check_column_order(settings.task, scores, "scores")
    task = Unlabelled(settings.task.columns if settings.task.curves else None)
    scores = scores if settings.task.curves else _predicted(settings.task, scores, len(ids))
    shape = _score_shape(task, len(ids))
    given = _shaped(_unmasked(scores, "y_score"), shape, "scores")
    weight = None if weight is None else _unmasked(weight, "sample_weight")
    batch = line_up(task, None, given, weight, None)
    batch.set_times(time, tolerance)
    good = good_rows(dataclasses.replace(settings, task=task), batch)
    batch.set_keys(key)
    assert batch.keys is not None and batch.times is not None  # noqa: PT018
    keys = [batch.key_names[place] for place in batch.keys[:, 0].tolist()]
    weights = [None] * len(ids) if batch.weights is None else (batch.weights[:, 0] * 1.0).tolist()
    values = map(Prediction, as_floats(batch.scores).reshape(shape).tolist(), weights, keys)
    rows = zip(ids, batch.times[:, 0].tolist(), values, strict=True)
    return [row for row, is_good in zip(rows, good, strict=True) if is_good]
