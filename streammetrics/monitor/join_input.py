"""Check each half of a row as it reaches a LabelJoin, so that a pair can never be refused."""

import math
from time import time as clock
from typing import Any

import numpy as np

from streammetrics.accumulators.segments import distinct_keys
from streammetrics.inputs import names
from streammetrics.inputs.arrays import Array, as_array, as_floats
from streammetrics.inputs.batch import Batch, check_column_order, line_up
from streammetrics.inputs.checking import checked_chunks
from streammetrics.inputs.clock import epoch_seconds
from streammetrics.inputs.settings import Settings


def plain_ids(ids: Any) -> list[Any]:
    distinct, places = distinct_keys(list(ids) if isinstance(ids, tuple) else ids, "ids")
    if None in distinct:
        position = int((places == distinct.index(None)).argmax())
        raise ValueError(f"ids[{position}] is missing; every row needs an id")
    return [distinct[place] for place in places.ravel().tolist()]


def _unmasked(values: Any, argument: str) -> Array:
    """Half a row cannot be left out, so a masked entry is a missing one."""
    array = as_array(values, argument)
    if np.ma.is_masked(array):
        return np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array))
    return np.asarray(array)


def _shaped(array: Array, shape: tuple[int, ...], argument: str) -> Array:
    if array.size != math.prod(shape) or (array.ndim > 1 and len(array) != shape[0]):
        raise ValueError(f"{argument} has shape {array.shape}, but the ids call for {shape}")
    return array.reshape(shape)


def _score_shape(settings: Settings, rows: int) -> tuple[int, ...]:
    return (rows, settings.width) if settings.columns else (rows,)


def _good_rows(settings: Settings, batch: Batch) -> list[bool]:
    good: list[bool] = []
    for chunk in checked_chunks(settings, batch, max(batch.scores.size, 1)):
        good += [True] * len(chunk.scores) if chunk.skipped is None else (~chunk.skipped).tolist()
    return good


def check_labels(settings: Settings, labels: Any, rows: int) -> tuple[list[Any], list[bool]]:
    """Return each row's label as a plain value, and whether it is valid."""
    check_column_order(settings, labels, "labels")
    given, wide = _unmasked(labels, "labels"), _score_shape(settings, rows)
    if not given.ndim:
        given = np.broadcast_to(given, wide if settings.kind == "multilabel" else rows)
    one_hot = settings.kind == "multiclass" and rows > 0 and given.size == math.prod(wide)
    given = _shaped(given, wide if one_hot or settings.kind == "multilabel" else (rows,), "labels")
    good = _good_rows(settings, line_up(settings, given, np.zeros(wide), None, None))
    if one_hot and settings.columns:
        return [settings.columns[i] for i in (given == 1).argmax(axis=1)], good
    values = [tuple(value) if isinstance(value, list) else value for value in given.tolist()]
    return [names.plain(value, "a label") for value in values], good


def check_predictions(
    settings: Settings, ids: list[Any], scores: Any, time: Any, key: Any, weight: Any, ahead: float
) -> list[tuple[Any, float, tuple[Any, Any, Any]]]:
    """Return (id, time, (score, weight, key)) for each valid row."""
    now, shape = clock(), _score_shape(settings, len(ids))
    check_column_order(settings, scores, "scores")
    given = _shaped(_unmasked(scores, "y_score"), shape, "scores")
    weight = None if weight is None else _unmasked(weight, "sample_weight")
    batch = line_up(settings.unlabelled(), None, given, weight, None)
    batch.times = batch.per_row(epoch_seconds(now if time is None else time, "time"), "time")
    batch.latest_time = now + ahead
    good = _good_rows(settings.unlabelled(), batch)
    key_names, places = distinct_keys(key, "key")
    keys = [key_names[place] for place in batch.per_row(places, "key")[:, 0].tolist()]
    weights = [None] * len(ids) if batch.weights is None else (batch.weights[:, 0] * 1.0).tolist()
    values = zip(as_floats(batch.scores).reshape(shape).tolist(), weights, keys, strict=True)
    rows = zip(ids, batch.times[:, 0].tolist(), values, strict=True)
    return [row for row, is_good in zip(rows, good, strict=True) if is_good]
