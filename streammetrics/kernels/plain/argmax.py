"""What is counted of a whole row."""

import numpy as np

from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

# Probabilities that were rounded to two decimals still add up to 1 within this.
SUM_TOLERANCE = 0.051


def top_of_rows(scores: Array, out: Array) -> None:
    out[:] = np.where(np.isnan(scores).any(axis=1), -1, scores.argmax(axis=1))


def row_decisions(sides: Bools, scores: Array, thresholds: Array, kept: Bools | None) -> Floats:
    base, flagged = scores.shape[1] + 1, scores >= thresholds
    digits = np.array([0, base, 1, base**2], np.float64).take(2 * sides + flagged)
    return np.asarray((digits if kept is None else digits * kept).sum(axis=1, keepdims=True))


def top_of_planes(scores: Array, out: Array) -> None:
    top_of_rows(scores.T, out)


@np.errstate(all="ignore")
def outcome_cells(
    labels: Array, order: Array, scores: Array, outcomes: Ints, tops: Array, off: Bools
) -> bool:
    width = order.shape[1]
    label, predicted = labels.clip(0, width - 1)[:, None], order.argmax(axis=1)[:, None]
    own = np.take_along_axis(order, label, axis=1)
    ahead = (order > own) | ((order == own) & (np.arange(width) < label))
    outcomes[:, :1], outcomes[:, 1:] = ahead.sum(1, keepdims=True), (label + 1) * width + predicted
    tops[:] = np.take_along_axis(scores, predicted, axis=1)
    totals = order.sum(axis=1, keepdims=True)
    off[:] = abs(totals - 1) > SUM_TOLERANCE
    return bool((label[:, 0] == labels).all() and not np.isnan(totals).any())


def pair_outcomes(*_: object) -> int:
    return -1


@np.errstate(all="ignore")
def below_top(logits: Array) -> Array:
    top = logits.max(axis=1, keepdims=True)
    return np.where(logits == top, 0, np.subtract(logits, top, dtype=np.float64))


@np.errstate(all="ignore")
def normalise(values: Array) -> None:
    # In the kernel's order, or equal rows could give scores that do not tie.
    values /= values.cumsum(axis=1)[:, -1:]
