"""Line up a batch's arguments row by row, without copying them."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from time import time as clock

import numpy as np

from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import Foreign, Shape, as_array, as_numbers, columns_last, squeezed
from streammetrics.inputs.clock import epoch_seconds
from streammetrics.inputs.keys import segment_keys
from streammetrics.inputs.tasks import Task
from streammetrics.runtime.aliases import Array, Labels, Numbers, Times

Block = tuple[int | slice, ...]


@dataclass(slots=True)
class Batch:
    """Views shaped `shape` plus a last axis, which has one entry per row or one per column."""

    shape: Shape
    labels: Array
    scores: Array
    weights: Array | None
    masks: list[Array]
    times: Array | None = None
    latest_time: float = math.inf
    keys: Array | None = None  # Places in `key_names`.
    key_names: Sequence[Hashable] = ()

    def per_row(self, array: Array, argument: str) -> Array:
        return _align(array, self.shape, argument)[..., None]

    def set_times(self, time: Times | None, tolerance: float) -> None:
        """Rows default to now, and are invalid if over `tolerance` ahead of the clock."""
        now = clock()
        self.times = self.per_row(epoch_seconds(now if time is None else time, "time"), "time")
        self.latest_time = now + tolerance

    def set_keys(self, key: Foreign, names: tuple[str, ...] | None = None) -> None:
        places, self.key_names = segment_keys(key, names)
        self.keys = self.per_row(places, "key")

    def blocks(self, rows: int) -> Iterator[Block]:
        """Yield indices that split the rows, in order, into blocks of at most `rows`."""
        if not math.prod(self.shape):
            return
        axis = 0
        while math.prod(self.shape[axis + 1 :]) > rows:
            axis += 1
        stride = rows // math.prod(self.shape[axis + 1 :])
        for outer in np.ndindex(self.shape[:axis]) if axis else [()]:
            for start in range(0, self.shape[axis], stride):
                yield (*outer, slice(start, start + stride))


def _fit(array: Array, shape: Shape) -> Array | None:
    """Broadcast an array along the trailing axes of `shape`, if its own match the leading ones."""
    if array.shape == shape:
        return array
    own = squeezed(array.shape)
    if array.ndim and not own and shape[0] != 1:
        return None  # A list of one value is more likely a slip than a constant.
    if array.ndim <= len(shape) and all(
        a in (1, b) for a, b in zip(array.shape, shape, strict=False)
    ):
        padded = array.shape + (1,) * (len(shape) - array.ndim)
    elif own == squeezed(shape)[: len(own)]:
        lengths = iter(own)
        padded = tuple(1 if length == 1 else next(lengths, 1) for length in shape)
    else:
        return None
    return np.broadcast_to(array.reshape(padded), shape)


def _align(array: Array, shape: Shape, argument: str) -> Array:
    fitted = _fit(array, shape)
    if fitted is None:
        raise ValueError(
            f"{argument} has shape {array.shape}, which does not match the leading axes of the "
            f"rows, {shape}. Give one value per row, or one for all"
        )
    return fitted


def _column_names(frame: object) -> tuple[Hashable, ...] | None:
    found = getattr(frame, "column_names", None) or getattr(frame, "columns", None)
    return None if found is None else tuple(found)


def in_order_of_names(task: Task, y_true: object, frame: object, array: Array) -> Array:
    """Put a frame's columns in the order of the task's or, if it has other names, of `y_true`'s."""
    if not (found := _column_names(frame)) or array.ndim != 2:
        return array
    for wanted in (task.columns, _column_names(y_true)):
        if wanted and len(wanted) == len(found) == len({*found}) and {*wanted} == {*found}:
            return array if wanted == found else array[:, [found.index(name) for name in wanted]]
    return array


def _as_mask(mask: Array) -> Array:
    array = as_numbers(np.ma.filled(mask, False), "mask")
    if array.dtype.kind == "f" and np.isnan(array).any():
        position = np.isnan(array).argmax()
        raise ValueError(f"mask is missing at position {position}; give True or False for each row")
    return array


def line_up(
    task: Task,
    y_true: Labels,
    y_score: Numbers,
    sample_weight: Numbers | None,
    mask: Numbers | None,
) -> Batch:
    """Check the shapes. A ScoreHistogram has no `y_true`; its rows all count as negatives."""
    ambiguity.check_indexes(y_score, y_true, sample_weight, mask)

    def named(value: object, argument: str) -> Array:
        return in_order_of_names(task, y_true, value, as_array(value, argument))

    given_scores = named(y_score, "y_score")
    if not task.labelled:
        given_labels = np.broadcast_to(False, given_scores.shape)
    else:
        given_labels = named(y_true, "y_true")
    labels, scores = np.asarray(given_labels), np.asarray(given_scores)
    pair = task.pair
    if task.predicts_classes(labels, scores):
        pair = Task().pair
    else:
        scores = as_numbers(scores, "y_score")
    if task.labelled and not task.columns and labels.ndim > 1:
        ambiguity.check_class_columns(task.settled, labels, scores)
    labels, scores = pair(labels, scores)
    batch = Batch(scores.shape[:-1], labels, scores, None, [])
    if np.ma.is_masked(given_labels) or np.ma.is_masked(given_scores):
        shown = (~np.ma.getmaskarray(array) for array in (given_labels, given_scores))
        batch.masks += pair(*shown)

    def align(array: Array, argument: str) -> Array:
        whole = array.ndim == scores.ndim and array.ndim > 1
        array = task.axis_second(array) if whole else array
        if (
            task.by_entry
            and (whole or task.class_axis in (None, 1))
            and array.shape[1:2] == (task.width,)
        ):
            by_label = _fit(array, (batch.shape[0], task.width, *batch.shape[1:]))
            if by_label is not None:
                return columns_last(by_label)
        elif task.columns and array.ndim == scores.ndim and array.shape[1] == 1:
            array = array[:, 0]
        return batch.per_row(array, argument)

    if mask is not None:
        batch.masks.append(align(_as_mask(named(mask, "mask")), "mask"))
    if sample_weight is not None:
        weights = named(sample_weight, "sample_weight")
        batch.weights = align(as_numbers(np.asarray(weights), "sample_weight"), "sample_weight")
        if np.ma.is_masked(weights):
            batch.masks.append(align(~np.ma.getmaskarray(weights), "sample_weight"))
    return batch
