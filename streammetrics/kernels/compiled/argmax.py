"""What is counted of a whole row: its top column and its pair, or its decisions on labels."""

import numpy as np
from numpy import int32, uint64

from streammetrics.kernels.compiled.intrinsics import prefetch
from streammetrics.kernels.compiled.lanes import LANES, lane, repeated, where, with_lane
from streammetrics.kernels.compiled.policy import inline, kernel
from streammetrics.kernels.plain.argmax import SUM_TOLERANCE
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

_TILE = 1024


@inline
def _scanned(scores: Array, first: int, label: Array) -> tuple[Array, Array, Array, Array]:
    """Read the rows from `first` on, one in each lane. Return the rank of its column `label`, the
    first column of its top score, its sum, and its number of NaNs. Only what is used costs time."""
    last, real = len(scores) - 1, scores.dtype.type
    zero, one, best = repeated(int32(0)), repeated(int32(1)), repeated(real(-np.inf))
    own = score = total = repeated(real(0))
    rank = top = missing = here = zero
    for i in range(LANES):
        own = with_lane(own, scores[uint64(min(first + i, last)), uint64(lane(label, i))], i)
    for column in range(scores.shape[1]):
        for i in range(LANES):
            score = with_lane(score, scores[uint64(min(first + i, last)), column], i)
        prefetch(scores, (first + LANES) * scores.shape[1] + LANES * column, 1)  # The next rows.
        rank = rank + where((score > own) | ((score == own) & (here < label)), one, zero)
        top, best = where(score > best, here, top), where(score > best, score, best)
        total, missing, here = total + score, missing + where(score == score, zero, one), here + one
    return rank, top, total, missing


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
    for first in range(0, len(scores), LANES):
        _, top, _, missing = _scanned(scores, first, repeated(int32(0)))
        for i in range(min(LANES, len(scores) - first)):
            out[first + i] = -1 if lane(missing, i) else lane(top, i)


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


@kernel
def outcome_cells(
    labels: Array, order: Array, scores: Array, outcomes: Ints, tops: Array, off: Bools
) -> bool:
    """Per row, the cells of its true class's rank and prediction by `order`; its top score; and
    whether `order` does not add up to 1. Return False if a label or a row may be bad."""
    (rows, columns), sound, label = order.shape, True, repeated(int32(0))
    pairs, highest, astray = outcomes.reshape(-1), tops.reshape(-1), off.reshape(-1)
    for row in range(rows):
        sound &= uint64(labels[row]) < uint64(columns)
    for first in range(0, rows, LANES):
        for i in range(LANES):
            given = uint64(labels[uint64(min(first + i, rows - 1))])
            label = with_lane(label, min(given, uint64(columns - 1)), i)
        rank, top, total, _ = _scanned(order, first, label)
        for i in range(min(LANES, rows - first)):
            row = uint64(first + i)
            pairs[row + row] = lane(rank, i)
            pairs[row + row + uint64(1)] = (lane(label, i) + 1) * columns + lane(top, i)
            highest[row] = scores[row, uint64(lane(top, i))]
            astray[row] = abs(lane(total, i) - order.dtype.type(1)) > SUM_TOLERANCE
            sound &= lane(total, i) == lane(total, i)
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
