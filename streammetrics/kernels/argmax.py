"""Each row's top column, read in the order in which the scores lie in memory, and its pair."""

import numpy as np

from streammetrics.aliases import Array
from streammetrics.kernels.columns import top_column
from streammetrics.kernels.policy import kernel

_TILE = 1024


@kernel
def top_of_rows(scores: Array, out: Array) -> None:
    """For scores shaped (rows, columns). The first of a tie leads; a row with a NaN gets -1."""
    for row in range(scores.shape[0]):
        missing = False
        for column in range(scores.shape[1]):
            missing |= scores[row, column] != scores[row, column]
        out[row] = -1 if missing else top_column(scores, row, scores[row, 0])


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
def pair_outcomes(
    labels: Array, predicted: Array, classes: int, ignored: int | None, out: Array
) -> int:
    """Write the outcome of each row that is not ignored. Return their number, or -1 for a fault."""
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
