"""What is counted of a whole row: its top column and its pair, or its decisions on labels."""

from collections.abc import Callable

import numpy as np
from numpy import int32, uint64

from streammetrics.kernels.compiled.policy import inline, kernel, reordered
from streammetrics.kernels.compiled.sorting import ordinal
from streammetrics.kernels.plain.argmax import SUM_TOLERANCE
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

_TILE = 1024
_ROWS_ABREAST = 64
_NARROW = 32


@inline
def _narrow_ordinal(score: float) -> int:
    bits = np.float32(np.float32(score) + np.float32(0)).view(int32)  # -0.0 becomes 0.0.
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def _first_highest(scores: Array, row: int, as_integer: Callable[[float], int]) -> int:
    top, none = as_integer(scores[row, 0]), int32(scores.shape[1])
    for column in range(scores.shape[1]):
        top = max(top, as_integer(scores[row, column]))
    first = none
    for column in range(scores.shape[1]):
        first = min(first, int32(column) if as_integer(scores[row, column]) == top else none)
    return first


@inline
def top_column(scores: Array, row: int) -> int:
    """The first column of the top score. Maxima of integers vectorise; those of floats do not."""
    if scores.itemsize == 4:
        return _first_highest(scores, row, _narrow_ordinal)
    return _first_highest(scores, row, ordinal)


@kernel
def row_decisions(sides: Bools, scores: Array, thresholds: Array, kept: Bools | None) -> Floats:
    """Each row's true positives, false positives and false negatives, as the digits of a number."""
    base = scores.shape[1] + 1
    out = np.empty((scores.shape[0], 1))
    for row in range(scores.shape[0]):
        hits, flags, positives = int32(0), int32(0), int32(0)
        for column in range(scores.shape[1]):
            flagged, side = scores[row, column] >= thresholds[column], sides[row, column]
            if kept is not None:
                flagged, side = flagged & kept[row, column], side & kept[row, column]
            hits, flags, positives = hits + (flagged & side), flags + flagged, positives + side
        out[row, 0] = (hits * base + flags - hits) * base + positives - hits
    return out


@kernel
def top_of_rows(scores: Array, out: Array) -> None:
    """For scores shaped (rows, columns). The first of a tie leads; a row with a NaN gets -1."""
    for row in range(scores.shape[0]):
        missing = False
        for column in range(scores.shape[1]):
            missing |= scores[row, column] != scores[row, column]
        out[row] = -1 if missing else top_column(scores, row)


@kernel
def top_of_planes(scores: Array, out: Array) -> None:
    """The same for scores shaped (columns, rows), as an image's are."""
    best = np.empty(_TILE, scores.dtype)
    for first in range(0, scores.shape[1], _TILE):
        tops = out[first : first + _TILE]
        for i in range(len(tops)):
            best[i], tops[i] = scores[0, first + i], 0
        for column in range(1, scores.shape[0]):
            plane = scores[column, first : first + _TILE]
            for i in range(len(tops)):
                score, so_far = plane[i], best[i]
                better = (score > so_far) | (score != score)  # Nothing then replaces the NaN.
                best[i] = score if better else so_far
                tops[i] = np.int32(column) if better else tops[i]
        for i in range(len(tops)):
            tops[i] = np.int32(-1) if best[i] != best[i] else tops[i]


@inline
def _leads(score: float, column: int, own: float, label: int) -> bool:
    return (score > own) | ((score == own) & (int32(column) < int32(label)))


@reordered
def _rank_and_sum(scores: Array, row: int, label: int) -> tuple[int, float]:
    own, rank, total = scores[row, label], int32(0), scores.dtype.type(0)
    for column in range(scores.shape[1]):
        score = scores[row, column]
        rank, total = int32(rank + _leads(score, column, own, label)), total + score
    return rank, total


@inline
def _rank_along_rows(labels: Array, scores: Array, out: Ints, off: Bools) -> bool:
    sound = True
    for row in range(len(scores)):
        label = min(max(labels[row], 0), scores.shape[1] - 1)
        rank, total = _rank_and_sum(scores, row, label)
        out[row, 0], out[row, 1] = rank, top_column(scores, row) if rank else label
        off[row, 0] = abs(total - 1) > SUM_TOLERANCE
        sound &= total == total
    return sound


@inline
def _rank_across_rows(labels: Array, scores: Array, out: Ints, off: Bools) -> bool:
    """Short rows fill no vector, so a vector takes one column of several rows."""
    rows, columns = scores.shape
    floats, ints = np.empty((4, _ROWS_ABREAST), scores.dtype), np.empty((3, _ROWS_ABREAST), int32)
    own, best, here, total = floats[0], floats[1], floats[2], floats[3]
    label, rank, top, sound = ints[0], ints[1], ints[2], True
    for first in range(0, rows, _ROWS_ABREAST):
        count = min(_ROWS_ABREAST, rows - first)
        for i in range(count):
            label[i] = min(max(labels[uint64(first + i)], 0), columns - 1)
            own[i] = scores[uint64(first + i), uint64(label[i])]
        best[:], rank[:], top[:], total[:] = -np.inf, 0, 0, 0
        for column in range(columns):
            for i in range(count):
                here[i] = scores[uint64(first + i), column]
            for i in range(count):
                score, so_far = here[i], best[i]
                total[i] += score
                rank[i] += _leads(score, column, own[i], label[i])
                best[i] = score if score > so_far else so_far
                top[i] = max(top[i], int32(column) if score > so_far else int32(0))
        for i in range(count):
            out[uint64(first + i), 0], out[uint64(first + i), 1] = rank[i], top[i]
            off[uint64(first + i), 0] = abs(total[i] - 1) > SUM_TOLERANCE
            sound &= total[i] == total[i]
    return sound


@kernel
def outcome_cells(
    labels: Array, order: Array, scores: Array, outcomes: Ints, tops: Array, off: Bools
) -> bool:
    """Per row, the cells of its true class's rank and prediction by `order`; its top score; and
    whether `order` does not add up to 1. Return False if a label or a row may be bad."""
    rows, columns = order.shape
    if columns < _NARROW:
        sound = _rank_across_rows(labels, order, outcomes, off)
    else:
        sound = _rank_along_rows(labels, order, outcomes, off)
    for row in range(rows):
        label = min(max(labels[row], 0), columns - 1)
        sound &= label == labels[row]
        tops[row, 0] = scores[row, uint64(outcomes[row, 1])]
        outcomes[row, 1] += (label + 1) * columns
    return sound


@kernel
def pair_outcomes(
    labels: Array, predicted: Array, classes: int, ignored: int | None, out: Array
) -> int:
    """Write the outcome of each row that is not ignored. Return their number, or -1 to decline."""
    bad, kept_rows = False, 0
    for i in range(len(labels)):
        label, guess, kept = np.int64(labels[i]), np.int64(predicted[i]), True
        if ignored is not None:
            kept = label != ignored
        bad |= kept & (
            (np.uint64(label) >= np.uint64(classes)) | (np.uint64(guess) >= np.uint64(classes))
        )
        out[np.uint64(kept_rows), 0] = (label + 1) * classes + guess
        kept_rows += kept
    return -1 if bad else kept_rows
