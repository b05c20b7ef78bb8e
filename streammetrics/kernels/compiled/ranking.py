"""One pass over each column's cells, for the two summary metrics and their bounds."""

import math

import numpy as np
from numpy import uint64

from streammetrics.kernels.compiled.policy import inline, kernel, reordered
from streammetrics.kernels.plain.ranking import EXACT_TERMS, expected_precisions, is_tie
from streammetrics.runtime.aliases import Array, Floats, Ints

_RUN = 32

_Column = tuple[Array, Array, Ints, Floats]

_is_tie, _expected_precisions = inline(is_tie), inline(expected_precisions)


@reordered
def _total(values: Array, start: int, stop: int) -> float:
    total = values.dtype.type(0)
    for i in range(stop - start):
        total += values[uint64(start + i)]
    return total


@inline
def _find_runs(negatives: Array, positives: Array, firsts: Ints, gaps: Floats) -> int:
    """List the runs of cells that may have positives, and the negatives that lie before each.

    Return their number. The last is what is left after the whole runs.
    """
    runs, passed, whole = 0, 0, len(positives) // _RUN * _RUN
    for start in range(0, whole + 1, _RUN):
        found = start == whole
        if not found:
            for i in range(_RUN):
                found |= positives[uint64(start + i)] != 0
        if found:
            firsts[runs], gaps[runs] = start, _total(negatives, passed, start)
            runs, passed = runs + 1, start + _RUN
    return runs


@inline
def _count_pairs(column: _Column, scale: float, out: Array) -> None:
    negatives, positives, firsts, gaps = column
    won = tied = lost = lower_positives = lower_negatives = 0.0
    for run, start in enumerate(firsts):
        lost += gaps[run] * scale * lower_positives
        lower_negatives += gaps[run] * scale
        for i in range(min(_RUN, len(positives) - start)):
            p = positives[uint64(start + i)] * scale
            n = negatives[uint64(start + i)] * scale
            won += p * lower_negatives
            tied += p * n
            lost += n * lower_positives
            lower_positives += p
            lower_negatives += n
    out[0], out[1], out[2], out[3], out[4] = won, tied, lost, lower_positives, lower_negatives


@inline
def _least_precision_sum(p: float, tp: float, fp: float, whole_rows: bool) -> float:
    """Sum of precisions of `p` positives that come one by one after `tp` and `fp` rows."""
    if fp == 0:
        return p
    if whole_rows and p <= EXACT_TERMS:
        total = 0.0
        for i in range(1, int(p) + 1):
            total += (tp + i) / (tp + fp + i)
        return total
    # An integral bounds the sum from below; for whole rows, so does the tighter midpoint rule.
    return max(p - fp * math.log1p(p / (tp + fp + 0.5 * whole_rows)), 0.0)


@inline
def _holds_a_tie(column: _Column, places: Ints, units: Floats, at: int) -> bool:
    negatives, positives, _, _ = column
    larger = 0.0
    for other in (at - 1, at + 1):
        if 0 <= other < len(positives) and (
            not len(places) or abs(places[other] - places[at]) <= 1
        ):
            larger = max(larger, negatives[other] / units[0] + positives[other] / units[1])
    return _is_tie(negatives[at] / units[0] + positives[at] / units[1], larger)


@inline
def _sum_precisions(
    column: _Column, whole_rows: bool, with_bounds: bool, places: Ints, units: Floats, out: Array
) -> None:
    negatives, positives, firsts, gaps = column
    binned = least = most = tp = fp = 0.0
    for run in range(len(firsts) - 1, -1, -1):
        start = firsts[run]
        for i in range(min(_RUN, len(positives) - start) - 1, -1, -1):
            p = float(positives[uint64(start + i)])
            n = float(negatives[uint64(start + i)])
            if p:
                here = p * ((tp + p) / (tp + p + fp + n))
                if with_bounds:
                    high = p * ((tp + p) / (tp + p + fp))
                    low = _least_precision_sum(p, tp, fp + n, whole_rows)
                    least, most = least + low, most + high
                    if units[1] and not _holds_a_tie(column, places, units, start + i):
                        here = _expected_precisions(p, n, tp, fp, min(units[1], p))
                        here = min(max(here, low), high)
                binned += here
            tp += p
            fp += n
        fp += gaps[run]
    out[0], out[1], out[2], out[3] = binned, least, most, tp


@kernel
def ranking_sums(
    negatives: Array,
    positives: Array,
    starts: Ints,
    stops: Ints,
    scale: float,
    with_precision: bool,
    with_bounds: bool,
    places: Ints,
    units: Floats,
) -> Floats:
    """Per column, while it is in the cache, nine sums.

    Five on counts times `scale`: positive-negative pairs won, tied and lost, positives, negatives.
    Then, if wanted, the positives' summed precision as binned, at least and at most; their number.

    Cells are neighbours if their `places` are, or there are none. `units` is what a negative and a
    positive weigh in each column, or 0 where every cell is to count as a tie.
    """
    out, whole_rows = np.zeros((len(starts), 9)), positives.dtype.type(0.5) == 0
    most_runs = len(positives) // _RUN + 1
    firsts, gaps = np.empty(most_runs, np.int64), np.empty(most_runs)
    for c in range(len(starts)):
        n, p = negatives[starts[c] : stops[c]], positives[starts[c] : stops[c]]
        column = n, p, firsts[: _find_runs(n, p, firsts, gaps)], gaps
        _count_pairs(column, scale, out[c])
        if with_precision:
            own = places[starts[c] : stops[c]]
            _sum_precisions(column, whole_rows, with_bounds, own, units[:, c], out[c, 5:])
    return out


@kernel
def placement_sums(
    negatives: Array, positives: Array, auc: float, n: float, p: float
) -> tuple[float, float]:
    """For DeLong's variance: how far the positives' placements lie from the AUC, squared, and the
    negatives'. All rows of a class in one cell have the same placement."""
    of_positives = of_negatives = lower_negatives = lower_positives = 0.0
    per_negative, per_positive = 1 / n, 1 / p
    for i in range(len(positives)):
        here_n, here_p = float(negatives[i]), float(positives[i])
        of_positives += here_p * ((lower_negatives + here_n / 2) * per_negative - auc) ** 2
        of_negatives += here_n * (1 - (lower_positives + here_p / 2) * per_positive - auc) ** 2
        lower_negatives += here_n
        lower_positives += here_p
    return of_positives, of_negatives
