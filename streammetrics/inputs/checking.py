"""Walk a batch in small chunks: decode its labels, and find the rows that cannot be counted."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from streammetrics.inputs.arrays import Array, as_floats, factorize
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.names import is_missing, plain
from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_WEIGHT

_UNKNOWN, _IGNORED = -1, -2
EARLIEST_TIME = -1e11


class Chunk(NamedTuple):
    """Contiguous (rows, 1) or (rows, columns) arrays. Entries that are not kept hold anything."""

    labels: Array  # Booleans, or for multiclass the class's position.
    scores: Array
    weights: Array | None
    kept: Array | None  # The entries to count; None for all.
    skipped: Array | None  # Per row.
    times: Array | None
    keys: Array | None


class _Fault(NamedTuple):
    where: Array
    argument: str
    values: Array
    expected: str


def checked_chunks(settings: Settings, batch: Batch, scores_per_chunk: int) -> Iterable[Chunk]:
    """Return the chunks only once none can fail, so that a bad batch changes nothing."""
    rows = max(scores_per_chunk // settings.width, 1)
    if math.prod(batch.shape) <= rows:
        return list(_chunks(settings, batch, rows))
    for _ in _chunks(settings, batch, rows):
        pass
    return _chunks(settings, batch, rows)


def _chunks(settings: Settings, batch: Batch, rows: int) -> Iterator[Chunk]:
    start = 0
    for block in batch.blocks(rows):
        chunk = _check(settings, batch, block, start)
        start += len(chunk.scores)
        yield chunk


def _check(settings: Settings, batch: Batch, block: tuple[Any, ...], start: int) -> Chunk:
    def take(array: Array) -> Array:
        return np.reshape(array[block], (-1, array.shape[-1]))

    given, scores = take(batch.labels), as_floats(take(batch.scores))
    decode = _class_positions if settings.kind == "multiclass" else _positives
    labels, unknown, ignored = decode(settings, given)
    kept = None if ignored is None else ~ignored
    for mask in batch.masks:
        shown: Any = take(mask).astype(bool, copy=False)
        if settings.kind != "multilabel" and shown.shape[1] > 1:
            shown = shown.all(axis=1, keepdims=True)
        kept = shown if kept is None else kept & shown

    faults = []
    if unknown is not None:
        faults.append(_Fault(unknown, "y_true", given, _expected_label(settings, given)))
    if math.isnan(scores.min()):
        faults.append(_Fault(np.isnan(scores), "y_score", scores, "a number, not NaN or missing"))
    weights = times = keys = skipped = None
    if batch.weights is not None:
        weights = np.require(take(batch.weights), np.float64, ["C", "A"])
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
            raise _first_fault(settings, faults, batch.shape, start)
        skipped = np.logical_or.reduce([fault.where.any(axis=1) for fault in faults])
        kept = ~skipped[:, None] if kept is None else kept & ~skipped[:, None]
    return Chunk(labels, scores, weights, kept, skipped, times, keys)


def _first_fault(
    settings: Settings, faults: list[_Fault], shape: tuple[int, ...], start: int
) -> ValueError:
    fault = min(faults, key=lambda fault: fault.where.any(axis=1).argmax())
    row, column = divmod(int(fault.where.argmax()), fault.where.shape[1])
    position = [int(index) for index in np.unravel_index(start + row, shape)]
    values = fault.values[row].tolist()
    if fault.where.shape[1] == len(values) > 1:
        position.insert(1, column)
        value = values[column]
    else:
        value = values if len(values) > 1 else values[0]
    argument = fault.argument
    if settings.kind == "scores" and argument == "y_score":
        argument = "scores"
    return ValueError(
        f"{argument}[{', '.join(map(str, position))}] is {value!r:.100}; expected "
        f"{fault.expected}. Nothing was counted: fix or mask the row, or use on_invalid='skip'"
    )


def _expected_label(settings: Settings, given: Array) -> str:
    if settings.kind == "multiclass":
        if given.shape[1] > 1:
            return "a one-hot row"
        known = f"0 to {settings.width - 1}" if settings.numbered else f"{settings.columns!r:.200}"
        return f"one of the classes {known} (set ignore_label= to leave a label out)"
    if settings.pos_label is None:
        return "0, 1 or a boolean (set pos_label= or ignore_label= for other labels)"
    return "a label that is not missing"


def _if_any(flags: Array) -> Array | None:
    return flags if flags.any() else None


def _look_up(settings: Settings, labels: Array, known: dict[Any, int], otherwise: int) -> Array:
    def code(label: Any) -> int:
        if isinstance(label, Enum | np.datetime64):
            label = plain(label, "a label")  # As the settings hold it.
        if is_missing(label):
            return _UNKNOWN
        return _IGNORED if label == settings.ignore_label else known.get(label, otherwise)

    try:
        distinct, places = factorize(labels)
    except TypeError as error:
        raise ValueError(f"y_true must hold numbers or names: {error}") from None
    return np.array([code(label) for label in distinct], np.int64)[places]


def _ignored(settings: Settings, labels: Array) -> Array | None:
    label = settings.ignore_label
    return _if_any(labels == label) if isinstance(label, int | float) else None


def _positives(settings: Settings, labels: Array) -> tuple[Array, Array | None, Array | None]:
    """Return which labels are positive, unknown and ignored."""
    wanted = settings.pos_label
    if labels.dtype.kind not in "biuf" or not isinstance(wanted, int | float | None):
        known, otherwise = ({0: 0, 1: 1}, _UNKNOWN) if wanted is None else ({wanted: 1}, 0)
        codes = _look_up(settings, labels, known, otherwise)
        return codes == 1, _if_any(codes == _UNKNOWN), _if_any(codes == _IGNORED)
    positive = np.equal(labels, 1 if wanted is None else wanted, order="C")
    unknown = (labels != 0) ^ positive if wanted is None else labels != labels
    return positive, _if_any(unknown), _ignored(settings, labels)


def _class_positions(settings: Settings, labels: Array) -> tuple[Array, Array | None, Array | None]:
    """Return each row's class, and which rows are unknown and ignored."""
    if labels.shape[1] > 1:
        hot = labels == 1
        valid = (hot | (labels == 0)).all(axis=1) & (hot.sum(axis=1) == 1)
        codes = np.where(valid, hot.argmax(axis=1), _UNKNOWN)[:, None]
        if settings.ignore_label in settings.positions:
            codes[codes == settings.positions[settings.ignore_label]] = _IGNORED
    elif settings.numbered and labels.dtype.kind in "biu":
        codes = np.require(labels, np.int64, ["C", "A"])
        outside = codes.view(np.uint64) >= settings.width
        return codes, _if_any(outside), _ignored(settings, labels)
    else:
        codes = _look_up(settings, labels, settings.positions, _UNKNOWN)
    return codes, _if_any(codes == _UNKNOWN), _if_any(codes == _IGNORED)
