"""Line up a batch's arguments row by row, without copying them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streammetrics.inputs.arrays import Array, as_array, as_numbers
from streammetrics.inputs.settings import Settings

Shape = tuple[int, ...]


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
    key_names: list[Any] | None = None

    def per_row(self, array: Array, argument: str) -> Array:
        return _align(array, self.shape, argument)[..., None]

    def blocks(self, rows: int) -> Iterator[tuple[Any, ...]]:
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


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _fit(array: Array, shape: Shape) -> Array | None:
    """Broadcast an array along the trailing axes of `shape`, if its own match the leading ones."""
    if array.shape == shape:
        return array
    own = _squeezed(array.shape)
    if array.ndim and not own and shape[0] != 1:
        return None  # A list of one value is more likely a slip than a constant.
    if array.ndim <= len(shape) and all(
        a in (1, b) for a, b in zip(array.shape, shape, strict=False)
    ):
        padded = array.shape + (1,) * (len(shape) - array.ndim)
    elif own == _squeezed(shape)[: len(own)]:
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


def _columns_last(array: Array) -> Array:
    return array if array.ndim == 2 else np.moveaxis(array, 1, -1)


def _mismatch(labels: Array, scores: Array, remedy: str) -> ValueError:
    return ValueError(f"y_true has shape {labels.shape} and y_score {scores.shape}; {remedy}")


def _pair_binary(labels: Array, scores: Array) -> tuple[Array, Array]:
    if labels.shape != scores.shape and _squeezed(labels.shape) != _squeezed(scores.shape):
        hint = ". For two score columns, pass y_score[:, 1]" if scores.shape[1:] == (2,) else ""
        raise _mismatch(labels, scores, f"give one score per label{hint}")
    shape = (*(labels.shape or (1,)), 1)
    return labels.reshape(shape), scores.reshape(shape)


def _pair_columns(settings: Settings, labels: Array, scores: Array) -> tuple[Array, Array]:
    width, multiclass = settings.width, settings.kind == "multiclass"
    given = labels, scores
    if scores.ndim == 1:
        if not scores.size or width == 1:
            scores = scores.reshape(-1, width)
        elif labels.size == 1 or not multiclass:
            scores = scores[None]  # One row.
    if scores.ndim < 2 or scores.shape[1] != width:
        raise _mismatch(*given, f"expected scores shaped (rows, {width}) or (rows, {width}, ...)")
    rows = (len(scores), *scores.shape[2:])
    if multiclass and _squeezed(labels.shape) == _squeezed(rows):
        return labels.reshape((*rows, 1)), _columns_last(scores)
    if labels.size + scores.size and _squeezed(labels.shape) != _squeezed(scores.shape):
        expected = f"{rows}, or one-hot {scores.shape}" if multiclass else scores.shape
        raise _mismatch(*given, f"expected labels shaped {expected}")
    return _columns_last(labels.reshape(scores.shape)), _columns_last(scores)


def _pair(settings: Settings, labels: Array, scores: Array) -> tuple[Array, Array]:
    if settings.columns is None:
        return _pair_binary(labels, scores)
    return _pair_columns(settings, labels, scores)


def check_column_order(settings: Settings, frame: Any, argument: str) -> None:
    found = getattr(frame, "column_names", None) or getattr(frame, "columns", None)
    if found is not None:
        check_name_order(settings, tuple(found), argument)


def check_name_order(settings: Settings, found: tuple[Any, ...], argument: str) -> None:
    if settings.columns and found != settings.columns and set(found) == set(settings.columns):
        raise ValueError(
            f"{argument} has its columns in the order {found!r:.200}; select them in the "
            f"order {settings.columns!r:.200}"
        )


def _as_mask(mask: Any) -> Array:
    array = as_numbers(np.ma.filled(as_array(mask, "mask"), False), "mask")
    if array.dtype.kind == "f" and np.isnan(array).any():
        position = np.isnan(array).argmax()
        raise ValueError(f"mask is missing at position {position}; give True or False for each row")
    return array


def line_up(settings: Settings, y_true: Any, y_score: Any, sample_weight: Any, mask: Any) -> Batch:
    """Check the shapes. A ScoreHistogram has no `y_true`; its rows all count as negatives."""
    check_column_order(settings, y_score, "y_score")
    check_column_order(settings, y_true, "y_true")
    given_scores = as_array(y_score, "y_score")
    if settings.kind == "scores":
        given_labels = np.broadcast_to(False, given_scores.shape)
    else:
        given_labels = as_array(y_true, "y_true")
    numbers = as_numbers(np.asarray(given_scores), "y_score")
    labels, scores = _pair(settings, np.asarray(given_labels), numbers)
    batch = Batch(scores.shape[:-1], labels, scores, None, [])
    if np.ma.is_masked(given_labels) or np.ma.is_masked(given_scores):
        shown = (~np.ma.getmaskarray(array) for array in (given_labels, given_scores))
        batch.masks += _pair(settings, *shown)

    def align(array: Array, argument: str) -> Array:
        if settings.kind == "multilabel" and array.ndim > 1 and array.shape[1] == settings.width:
            by_label = _fit(array, (batch.shape[0], settings.width, *batch.shape[1:]))
            if by_label is not None:
                return _columns_last(by_label)
        elif settings.columns and array.ndim == scores.ndim and array.shape[1] == 1:
            array = array[:, 0]
        return batch.per_row(array, argument)

    if mask is not None:
        batch.masks.append(align(_as_mask(mask), "mask"))
    if sample_weight is not None:
        weights = as_array(sample_weight, "sample_weight")
        batch.weights = align(as_numbers(np.asarray(weights), "sample_weight"), "sample_weight")
        if np.ma.is_masked(weights):
            batch.masks.append(align(~np.ma.getmaskarray(weights), "sample_weight"))
    return batch
