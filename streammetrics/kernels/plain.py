"""What the kernels of the same names do, in NumPy, for work too small to compile for."""

import numpy as np

from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

EXACT_TERMS = 4
# Probabilities that were rounded to two decimals still add up to 1 within this.
SUM_TOLERANCE = 0.051


def top_of_rows(scores: Array, out: Array) -> None:
    out[:] = np.where(np.isnan(scores).any(axis=1), -1, scores.argmax(axis=1))


def top_of_planes(scores: Array, out: Array) -> None:
    top_of_rows(scores.T, out)


@np.errstate(all="ignore")
def outcome_cells(labels: Array, order: Array, scores: Array) -> tuple[Ints, Array, Bools]:
    width = order.shape[1]
    label, predicted = labels.clip(0, width - 1)[:, None], order.argmax(axis=1)[:, None]
    own = np.take_along_axis(order, label, axis=1)
    ahead = (order > own) | ((order == own) & (np.arange(width) < label))
    outcomes = ahead.sum(axis=1, keepdims=True), (label + 1) * width + predicted
    off = abs(order.sum(axis=1, keepdims=True) - 1) > SUM_TOLERANCE
    return np.hstack(outcomes, dtype=np.int64), np.take_along_axis(scores, predicted, axis=1), off


@np.errstate(all="ignore")
def softmax(logits: Array) -> Array:
    top = logits.max(axis=1, keepdims=True)
    values = np.exp(np.where(logits == top, 0, np.subtract(logits, top, dtype=np.float64)))
    # In the kernel's order, or equal rows could give scores that do not tie.
    return np.asarray(values / values.cumsum(axis=1)[:, -1:])


def _before(values: Floats) -> Floats:
    return np.concatenate([[0.0], values.cumsum()])[:-1]


def _total(values: Floats) -> float:
    """Summed in the kernels' order, so that whole counts give the same last digit."""
    return float(values.cumsum()[-1]) if len(values) else 0.0


def _least_precision_sums(p: Floats, tp: Floats, fp: Floats, whole_rows: bool) -> Floats:
    least = np.maximum(p - fp * np.log1p(p / (tp + fp + 0.5 * whole_rows)), 0)
    if whole_rows:
        terms = ((tp + i) / (tp + fp + i) * (i <= p) for i in range(1, EXACT_TERMS + 1))
        least = np.where(p <= EXACT_TERMS, sum(terms), least)
    return np.where(fp == 0, p, least)


@np.errstate(all="ignore")
def ranking_sums(
    negatives: Array,
    positives: Array,
    starts: Ints,
    stops: Ints,
    scale: float,
    with_precision: bool,
    with_bounds: bool,
) -> Floats:
    out, whole_rows = np.zeros((len(starts), 9)), positives.dtype.kind != "f"
    for sums, start, stop in zip(out, starts, stops, strict=True):
        sides = np.array([negatives[start:stop], positives[start:stop]], np.float64)
        n, p = sides * scale
        sums[:5] = [_total(terms) for terms in (p * _before(n), p * n, n * _before(p), p, n)]
        if with_precision:
            n, p = sides[:, ::-1]
            n, p, fp, tp = (values[p != 0] for values in (n, p, _before(n), _before(p)))
            sums[5], sums[8] = _total(p * ((tp + p) / (tp + p + fp + n))), _total(p)
            if with_bounds:
                sums[6] = _total(_least_precision_sums(p, tp, fp + n, whole_rows))
                sums[7] = _total(p * ((tp + p) / (tp + p + fp)))
    return out


def placement_sums(
    negatives: Array, positives: Array, auc: float, n: float, p: float
) -> tuple[float, float]:
    here_n, here_p = negatives.astype(np.float64), positives.astype(np.float64)
    return (
        _total(here_p * ((_before(here_n) + here_n / 2) * (1 / n) - auc) ** 2),
        _total(here_n * (1 - (_before(here_p) + here_p / 2) * (1 / p) - auc) ** 2),
    )
