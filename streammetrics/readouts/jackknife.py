"""Intervals from leaving out one bucket of rows at a time, which allow for clusters and pairing."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streammetrics.readouts.intervals import Interval, student_t
from streammetrics.readouts.weights import effective_rows
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.tally import Tally

# A correlation is trusted as if so many more rows had shown none.
_DOUBT_IN_ROWS = 2


class Estimate(NamedTuple):
    """A value, its interval for independent rows if there is one, and its values without each
    bucket in turn."""

    value: float
    independent: tuple[float, float]
    left_out: Floats

    def interval(self, level: float) -> Interval:
        """The jackknife's, but never narrower than for independent rows."""
        margin, (low, high) = _margin(self.left_out, level), self.independent
        if math.isnan(margin) or not (margin or low == low):
            return Interval(math.nan, math.nan)
        return Interval(
            float(np.fmin(self.value - margin, low)), float(np.fmax(self.value + margin, high))
        )


def left_out(
    total: Tally, buckets: Sequence[Tally], read: Callable[[Tally], float | Floats]
) -> Floats:
    """Read the total without each of its buckets in turn."""
    total = sum_of(total, buckets)
    return np.array([read(total.less(bucket)) for bucket in buckets])


def sum_of(total: Tally, buckets: Sequence[Tally]) -> Tally:
    """A row that stands for many may be in many buckets, and buckets may be coarser."""
    if total.weighted or total.layout != buckets[0].layout:
        return buckets[0].merged(*buckets[1:])
    return total


def _margin(left_out: Floats, level: float) -> float:
    buckets = len(left_out)
    with np.errstate(invalid="ignore"):
        return student_t(level, buckets - 1) * math.sqrt((buckets - 1) * np.var(left_out))


def difference(a: Estimate, b: Estimate, rows: Tally, level: float) -> Interval:
    """The interval of `a` less `b`, which are of the same `rows`.

    Few rows can make the jackknife's too narrow, or a point. So it is never narrower than
    Newcombe's, which joins each model's own interval by the correlation between the two.
    """
    (a_low, a_high), (b_low, b_high) = a.interval(level), b.interval(level)
    with np.errstate(all="ignore"):
        margin = _margin(a.left_out - b.left_out, level)
        correlation = float(np.nan_to_num(np.corrcoef(a.left_out, b.left_out)[0, 1]))
    fewest = min(effective_rows(rows).sum(axis=1))
    correlation *= fewest / (fewest + _DOUBT_IN_ROWS) if correlation > 0 else 1

    def joined(x: float, y: float) -> float:
        return float(np.maximum(math.sqrt(max(x * x + y * y - 2 * correlation * x * y, 0)), margin))

    down, up = joined(a.value - a_low, b_high - b.value), joined(a_high - a.value, b.value - b_low)
    return Interval(a.value - b.value - down, a.value - b.value + up)
