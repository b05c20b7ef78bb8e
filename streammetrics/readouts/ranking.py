"""ROC AUC and average precision with their bounds, per column."""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streammetrics import kernels
from streammetrics.readouts.confusion import ratio
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.store import Store

# Covers the rounding in these sums, and in an exact computation that is compared with them.
SLACK = 1e-12
_SAFE_TOTALS = (1e-100, 1e100)
_NO_PLACES = np.empty(0, np.int64)

_Value = TypeVar("_Value")


class Bounded(NamedTuple, Generic[_Value]):
    """A value, and the range that the order of the rows within each cell leaves open."""

    value: _Value
    low: _Value
    high: _Value


class Ranking(NamedTuple):
    roc_auc: Bounded[Floats]
    average_precision: Bounded[Floats]
    positives: Floats
    negatives: Floats


def rank_sums(store: Store, with_precision: bool, sign: int, units: Floats | None = None) -> Floats:
    """Those of `kernels.ranking_sums`. Only the ratios of the first three are sure to hold."""
    ranked = store.ranked() if sign > 0 else store.ranked().reversed()
    places = _NO_PLACES if units is None else np.ascontiguousarray(store.places()[::sign])
    spread = places, np.zeros((2, store.layout.width)) if units is None else units
    sums: Floats = kernels.ranking_sums(*ranked, 1.0, with_precision, store.level > 0, *spread)
    total = sums[:, 3:5].max() if ranked.positives.dtype.kind == "f" else 1
    if total and not _SAFE_TOTALS[0] < total < _SAFE_TOTALS[1]:
        # Products of such weights leave the range of float64.
        scale = 2.0 ** min(-math.frexp(total)[1], 1000)
        sums[:, :3] = kernels.ranking_sums(*ranked, scale, False, False, *spread)[:, :3]
    return sums


def _bounded(exact: bool, value: Floats, low: Floats, high: Floats) -> Bounded[Floats]:
    if exact:
        return Bounded(value, value.copy(), value.copy())
    low = np.where(low == 1, low, np.maximum(low - SLACK, 0))
    return Bounded(value, low, np.where(high == 0, high, np.minimum(high + SLACK, 1)))


def single_roc_auc(store: Store, sign: int) -> Bounded[float]:
    """One column's ROC AUC, without the cost of array arithmetic."""
    won, tied, lost = rank_sums(store, False, sign)[0, :3].tolist()
    pairs = (won + tied + lost) or math.nan
    value, low, high = (won + tied / 2) / pairs, won / pairs, (won + tied) / pairs
    if not store.level:
        return Bounded(value, value, value)
    low = low if low == 1 else max(low - SLACK, 0.0)
    return Bounded(value, low, high and min(high + SLACK, 1.0))


def ranking(store: Store, sign: int = 1, units: Floats | None = None) -> Ranking:
    """For AUC, pairs that share a cell count half, and the bounds count them as all lost or all
    won. For precision, a cell's positives at best tie ahead of its negatives, and at worst follow
    them one by one. Given the `units` that rows weigh, they come in any order, and else tie."""
    sums, exact = rank_sums(store, True, sign, units).T, not store.level
    won, tied, lost, positives, negatives = sums[:5]
    auc = _bounded(exact, *ratio(np.array([won + tied / 2, won, won + tied]), won + tied + lost))
    return Ranking(auc, _bounded(exact, *ratio(sums[5:8], sums[8])), positives, negatives)
