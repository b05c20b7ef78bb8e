"""Sums over a column's cells, and two formulas that the kernels share."""

import numpy as np

from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

EXACT_TERMS = 4
_DIGAMMA_TERMS = 8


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


def is_tie(rows: Floats, larger_neighbour: Floats) -> Bools:
    """Scores that are spread fill no cell so far beyond its neighbours. The kernel shares this."""
    return rows > 4 * larger_neighbour + 30


def expected_precisions(p: Floats, n: Floats, tp: Floats, fp: Floats, unit: Floats) -> Floats:
    """The summed precision of a cell's positives, as a mean over all orders of its rows.

    The cell follows `tp` and `fp` rows, and a row weighs `unit`. The kernel shares this.
    """
    rows, first = (p + n) / unit, (tp + fp) / unit + 1
    # digamma(first + rows) - digamma(first): some terms of the sum, and a series for the rest.
    x, y = first + _DIGAMMA_TERMS, first + rows + _DIGAMMA_TERMS
    u, v = 1 / (x * x), 1 / (y * y)
    harmonic = np.log1p(rows / x) + rows / x / (2 * y) + (u - v) / 12 - (u * u - v * v) / 120
    for term in range(_DIGAMMA_TERMS):
        harmonic = harmonic + rows / (first + term) / (first + rows + term)
    others = (p / unit - 1) / np.maximum(rows - 1, 1e-300)  # The chance that another is positive.
    return p * (others + (tp / unit + 1 - others * first) * harmonic / rows)


def _ties(rows: Floats, places: Ints) -> Bools:
    adjacent = abs(np.diff(places)) <= 1 if len(places) else True
    below, above = np.append(0, rows[:-1] * adjacent), np.append(rows[1:] * adjacent, 0)
    return is_tie(rows, np.maximum(below, above))


@np.errstate(all="ignore")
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
    out, whole_rows = np.zeros((len(starts), 9)), positives.dtype.kind != "f"
    for sums, start, stop, unit in zip(out, starts, stops, units.T, strict=True):
        sides = np.array([negatives[start:stop], positives[start:stop]], np.float64)
        n, p = sides * scale
        sums[:5] = [_total(terms) for terms in (p * _before(n), p * n, n * _before(p), p, n)]
        if with_precision:
            n, p = sides[:, ::-1]
            at = p != 0
            n, p, fp, tp = (values[at] for values in (n, p, _before(n), _before(p)))
            binned = p * ((tp + p) / (tp + p + fp + n))
            if with_bounds and len(p):
                least = _least_precision_sums(p, tp, fp + n, whole_rows)
                most = p * ((tp + p) / (tp + p + fp))
                sums[6], sums[7] = _total(least), _total(most)
                if unit[1]:
                    tied = _ties(sides[0] / unit[0] + sides[1] / unit[1], places[start:stop])
                    expected = expected_precisions(p, n, tp, fp, np.minimum(unit[1], p))
                    binned = np.where(tied[::-1][at], binned, expected.clip(least, most))
            sums[5], sums[8] = _total(binned), _total(p)
    return out


def placement_sums(
    negatives: Array, positives: Array, auc: float, n: float, p: float
) -> tuple[float, float]:
    here_n, here_p = negatives.astype(np.float64), positives.astype(np.float64)
    return (
        _total(here_p * ((_before(here_n) + here_n / 2) * (1 / n) - auc) ** 2),
        _total(here_n * (1 - (_before(here_p) + here_p / 2) * (1 / p) - auc) ** 2),
    )
