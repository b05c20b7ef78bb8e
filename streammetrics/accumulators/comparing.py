"""Whether one model beats another on the same rows."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from streammetrics.accumulators.base import Metrics, Statistic, figure_of, quiet, read, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.segments import Segments
from streammetrics.readouts import intervals, jackknife
from streammetrics.readouts.jackknife import Estimate
from streammetrics.stores.tally import Tally

_Model = TypeVar("_Model", bound=Metrics)
_RESAMPLES = 199


class Comparison(NamedTuple):
    """The first model's value less the second's, and the confidence interval of that."""

    difference: float
    low: float
    high: float


def compare(
    a: Segments[_Model], b: Segments[_Model], statistic: Statistic = "roc_auc", level: float = 0.95
) -> Comparison:
    """Compare two models whose Segments split the same rows into the same buckets.

    The interval is a jackknife over the buckets, so it keeps the pairing, and allows weights and
    rows that are correlated within a bucket. For a table, `evaluate` does all this itself.

    Args:
        a: One model, with a hash of the row number or of the user, modulo 100, as the key.
        b: The other, with the same keys.
        statistic: A read-out's name, or a function of an accumulator that returns a number.
        level: That of the interval.

    Returns:
        (difference, low, high), of `a` less `b`.

    >>> from streammetrics import BinaryMetrics
    >>> row = np.arange(1000)
    >>> y, noise = row % 3 == 0, np.sin(row)
    >>> old, new = Segments(BinaryMetrics()), Segments(BinaryMetrics())
    >>> old.update(y, noise + y, key=row % 100)
    >>> new.update(y, noise + 1.1 * y, key=row % 100)
    >>> compare(new, old).low > 0
    True
    """
    intervals.check_level(level)
    first, second = _buckets(a, "a"), _buckets(b, "b")
    remedy = "compare needs the same rows under the same keys in both models"
    if first.keys() != second.keys():
        raise ValueError(f"the buckets differ in their keys; {remedy}")
    for key, bucket in first.items():
        mine, theirs = (tally.totals()[1] for tally in (bucket, second[key]))
        if bucket.rows != second[key].rows or not np.allclose(mine, theirs, rtol=1e-9, atol=0):
            raise ValueError(f"bucket {key!r} differs in its rows or labels; {remedy}")
    totals = a.total(), b.total()
    difference = read(totals[0], statistic) - read(totals[1], statistic)
    if len(first) < 2:
        if first:
            raise ValueError("compare needs at least 2 buckets, and works best with about 100")
        return Comparison(difference, math.nan, math.nan)
    ours, theirs = (
        _estimate(total, [buckets[key] for key in first], statistic, level)
        for total, buckets in zip(totals, (first, second), strict=True)
    )
    return Comparison(difference, *jackknife.difference(ours, theirs, tally_of(totals[0]), level))


def _estimate(total: Metrics, buckets: list[Tally], statistic: Statistic, level: float) -> Estimate:
    tally, independent = tally_of(total), (math.nan, math.nan)
    if callable(statistic):
        if isinstance(total, BinaryMetrics):
            independent = quiet(total).bootstrap(statistic, level, 0, resamples=_RESAMPLES)
    else:
        independent = figure_of(total, statistic).sampled(level)
    rest = jackknife.left_out(tally, buckets, lambda each: read(quiet(total, each), statistic))
    return Estimate(read(quiet(total), statistic), independent, rest)


def _buckets(model: Segments[_Model], argument: str) -> dict[Hashable, Tally]:
    if not isinstance(model, Segments) or not isinstance(model.overflow, Metrics):
        raise TypeError(
            f"{argument} must be Segments of an accumulator, updated with key=row_number % 100; "
            f"got {model!r:.100}"
        )
    if model.overflow.count:
        raise ValueError(f"{argument} has overflowed; use fewer buckets or raise max_segments")
    return {key: tally_of(bucket) for key, bucket in model.items() if bucket.count}
