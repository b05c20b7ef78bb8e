"""Curves and operating points, all from one sweep over the occupied cells."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.readouts.confusion import Amount, Confusion, ratio
from streammetrics.readouts.histogram import CELLS_PER_PIECE, Histogram
from streammetrics.runtime.aliases import Array, Floats


class RocCurve(NamedTuple):
    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    precision: Floats
    recall: Floats
    thresholds: Floats


class DetCurve(NamedTuple):
    fpr: Floats
    fnr: Floats
    thresholds: Floats


class GainCurve(NamedTuple):
    flagged: Floats
    recall: Floats
    thresholds: Floats


def running(counts: Array, start: ArrayLike = 0) -> Array:
    """`start`, and then the running sums along the last axis."""
    sums = np.empty((*counts.shape[:-1], counts.shape[-1] + 1), counts.dtype)
    sums[..., 0], sums[..., 1:] = start, counts
    return sums.cumsum(axis=-1, out=sums)


def running_by_piece(counts: Array) -> Iterator[Array]:
    """As `running`, in pieces of which each starts with the last one's end."""
    sums = np.zeros(1, counts.dtype)
    for first in range(0, max(counts.shape[-1], 1), CELLS_PER_PIECE):
        yield (sums := running(counts[..., first : first + CELLS_PER_PIECE], sums[..., -1]))


def running_total(counts: Array) -> Array:
    """The last of those sums. Weights that are added in another order may round otherwise."""
    if counts.dtype.kind != "f":
        return np.asarray(counts.sum(axis=-1))
    return np.asarray(deque(running_by_piece(counts), maxlen=1)[0][..., -1])


def flagged(histogram: Histogram) -> list[Array]:
    """TP and FP when the top 0, 1, 2, ... cells are flagged."""
    return [running(side[..., ::-1]) for side in (histogram.positives, histogram.negatives)]


def cumulative(histogram: Histogram) -> list[Array]:
    """Those, and FN and TN."""
    # Summed from the other end: total - above would leave rounding dust with weights.
    below = [running(side)[..., ::-1] for side in (histogram.positives, histogram.negatives)]
    return flagged(histogram) + below


def interpolated(x: Amount, xs: Array, ys: Array) -> Amount:
    """`numpy.interp` along the last axis. With leading axes, `x` has one value for each entry."""
    if xs.ndim == 1:
        return np.interp(x, xs, ys)
    x = np.asarray(x)[..., None]
    at = np.clip(np.count_nonzero(xs <= x, axis=-1, keepdims=True) - 1, 0, xs.shape[-1] - 2)
    x0, x1, y0, y1 = (np.take_along_axis(a, i, -1) for a in (xs, ys) for i in (at, at + 1))
    return (y0 + np.nan_to_num(ratio(x - x0, x1 - x0)).clip(0, 1) * (y1 - y0))[..., 0]


def _thresholds(histogram: Histogram) -> Floats:
    lower = histogram.lower
    rising = np.concatenate([lower, np.full((*lower.shape[:-1], 1), np.inf)], axis=-1)
    return np.asarray(rising[..., ::-1] * histogram.sign + 0.0)


def all_points(histogram: Histogram, first: int = 0) -> Confusion:
    """From the point at which nothing is flagged."""
    tp, fp, fn, tn = (column[..., first:] for column in cumulative(histogram))
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, threshold=_thresholds(histogram)[..., first:])


def sweep(histogram: Histogram) -> Confusion:
    return all_points(histogram, first=1)


def roc_curve(histogram: Histogram) -> RocCurve:
    tp, fp = flagged(histogram)
    return RocCurve(ratio(fp, fp[..., -1:]), ratio(tp, tp[..., -1:]), _thresholds(histogram))


def pr_curve(histogram: Histogram) -> PrCurve:
    tp, fp = flagged(histogram)
    precision = ratio(tp, tp + fp)
    precision[0] = 1.0
    return PrCurve(precision[::-1], ratio(tp, tp[-1])[::-1], _thresholds(histogram)[:0:-1])


def det_curve(histogram: Histogram) -> DetCurve:
    tp, fp, fn, _ = cumulative(histogram)
    # From the last point with no false positive to the first with no false negative.
    first, last = np.searchsorted(fp, 0, "right") - 1, np.searchsorted(tp, tp[-1])
    span = slice(first, last + 1) if tp[-1] and fp[-1] else slice(None)
    columns = ratio(fp, fp[-1]), ratio(fn, fn[0]), _thresholds(histogram)
    return DetCurve(*(column[span][::-1] for column in columns))


def gain_curve(histogram: Histogram) -> GainCurve:
    tp, fp = flagged(histogram)
    return GainCurve(ratio(tp + fp, tp[-1] + fp[-1]), ratio(tp, tp[-1]), _thresholds(histogram))


def partial_auc(histogram: Histogram, max_fpr: float, standardized: bool) -> Amount:
    """The area up to `max_fpr`, or that scaled so that chance is 0.5 and perfection 1 (McClish)."""
    fpr, tpr, _ = roc_curve(histogram)
    widths = np.diff(np.minimum(fpr, max_fpr))
    rises = np.diff(tpr) * np.nan_to_num(ratio(widths, np.diff(fpr)))
    area = np.sum(widths * (tpr[..., :-1] + rises / 2), axis=-1) + 0 * (fpr + tpr)[..., -1]
    chance = max_fpr**2 / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2 if standardized else area


def average_precision(histogram: Histogram) -> Amount:
    """With each cell as a tie. Counted rows are read by `ranking`, which knows better."""
    tp, fp = (side[..., 1:] for side in flagged(histogram))
    precisions = histogram.positives[..., ::-1] * (tp / np.maximum(tp + fp, 5e-324))
    return ratio(precisions.sum(axis=-1), histogram.positives.sum(axis=-1))


def break_even(histogram: Histogram) -> Amount:
    tp, fp = flagged(histogram)
    return ratio(interpolated(tp[..., -1], tp + fp, tp), tp[..., -1])


def equal_error_rate(histogram: Histogram) -> Amount:
    fpr, tpr, _ = roc_curve(histogram)
    return interpolated(1, fpr + tpr, fpr) + 0 * (fpr + tpr)[..., -1]  # NaN without both sides.


def ks(histogram: Histogram) -> Amount:
    sides = histogram.negatives, histogram.positives
    negatives, positives = (running_total(side)[..., None] for side in sides)
    with np.errstate(invalid="ignore"):  # It is NaN without both sides.
        pieces = zip(*map(running_by_piece, sides), strict=True)
        return np.max([abs(p / positives - n / negatives).max(axis=-1) for n, p in pieces], axis=0)
