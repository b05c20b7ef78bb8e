"""The thresholds that a page can be set to, and the counts between them.

A stop is the lowest score of a cell, so the counts at each are exact: of all rows, and of every
segment and period. If all cells would make the page too large, it holds some of them.
"""

from collections.abc import Sequence

import numpy as np

from streammetrics.binning.edges import edge_of
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.curves import cumulative
from streammetrics.readouts.histogram import Cut, Histogram
from streammetrics.runtime.aliases import Array, Ints, Json

_FEWEST = 100
_PERCENTS = np.arange(1, 101) / 100


def affordable(sizes: Sequence[int], budget: int, most: int) -> int:
    """How many stops keep the counts of slices, which have this many cells, within the budget."""
    while most > _FEWEST and np.minimum(sizes, most).sum() > budget:
        most = max(most * 3 // 4, _FEWEST)
    return most


def _telling(cells: Histogram, most: int) -> Ints:
    """About `most` cells: at even steps along the ROC curve, and ever closer towards its start."""
    tp, fp, _, _ = (side.astype(np.float64) for side in cumulative(cells))
    flagged, steps = tp + fp, np.linspace(0, 1, most // 3)
    picks = [side.searchsorted(steps * side[-1]) for side in (tp, fp)]
    picks.append(np.geomspace(1, len(tp) - 1, most // 3).astype(np.int64))
    if most > 3 * len(_PERCENTS):  # Then the usual targets get the answer that all cells give.
        best_from = np.maximum.accumulate(np.nan_to_num(ratio(tp[1:], flagged[1:]))[::-1])
        last = len(best_from) - best_from.searchsorted(_PERCENTS)
        picks += [tp.searchsorted(tp[last]), tp.searchsorted(_PERCENTS * tp[-1])]
        picks.append(np.argmax(tp / (flagged + tp[-1] + (flagged == 0)), keepdims=True))
    return np.asarray(len(tp) - 1 - np.concatenate(picks))


def with_stops_at(cells: Histogram, cuts: dict[float, Cut], declared: Sequence[float]) -> Histogram:
    """Add an empty cell where each threshold starts. A slice that is no part of these cells may
    have rows between there and the first cell that the threshold flags."""
    starts = []
    for asked, cut in cuts.items():
        used = cut.place(cells)[1]
        starts.append(edge_of(used) if asked in declared else used)
    new = np.setdiff1d(starts, [*cells.lower, np.inf])
    at = cells.lower.searchsorted(new)
    negatives, positives = (np.insert(counts, at, 0) for counts in cells[:2])
    lower, upper = (np.insert(ends, at, new) for ends in cells[2:4])
    return cells._replace(negatives=negatives, positives=positives, lower=lower, upper=upper)


def _listed(counts: Array) -> list[float]:
    listed: list[float] = counts.tolist()
    return listed


def _in_json(score: float) -> float | str:
    return score if np.isfinite(score) else "Infinity" if score > 0 else "-Infinity"


def stops(cells: Histogram, cuts: dict[float, Cut], most: int, slices: Sequence[Histogram]) -> Json:
    """`cuts` are thresholds to hold, by the value asked for. The page opens at the first."""
    placed = {asked: cut.place(cells) for asked, cut in cuts.items()}
    size = len(cells.lower)
    kept = np.arange(size)
    if size > most:
        wanted = [0, *(at for at, _, _ in placed.values())]
        kept = np.setdiff1d(np.append(_telling(cells, most), wanted), size)
    lower = cells.lower[kept]
    listed = lower.tolist()
    listed[:1], listed[-1:] = map(_in_json, listed[:1]), map(_in_json, lower[-1:].tolist())
    return {
        "cells": size,
        "lower": listed,
        "negatives": _listed(np.add.reduceat(cells.negatives, kept)),
        "positives": _listed(np.add.reduceat(cells.positives, kept)),
        "held": [
            [_in_json(asked), _in_json(cells.sign * used + 0.0), int(kept.searchsorted(at))]
            for asked, (at, used, _) in placed.items()
        ],
        "slices": [_between(part, lower) for part in slices],
    }


def _between(cells: Histogram, lower: Array) -> list[list[float]]:
    """The stops at which a slice has rows, each as a step from the last, and those rows."""
    stop = lower.searchsorted(cells.lower, side="right") - 1
    first = np.flatnonzero(np.diff(stop, prepend=-2))
    counts = (np.add.reduceat(side, first) for side in cells[:2])
    return [_listed(each) for each in (np.diff(stop[first], prepend=0), *counts)]
