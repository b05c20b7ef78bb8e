"""One column's occupied cells, and where a threshold falls among them."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streammetrics.binning.edges import edge_of
from streammetrics.binning.ordinals import INFINITY, to_ordinals, to_scores
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints
from streammetrics.stores.cells import wide
from streammetrics.stores.store import Store

# Sums over millions of exact scores go piece by piece, which needs no further array that long.
CELLS_PER_PIECE = 1 << 17


class Histogram(NamedTuple):
    """Lowest first. Cell i is ``[lower[i], upper[i])`` or, if `exact`, the score `lower[i]`.

    Where lower scores are better, it is of the negated scores, and `sign` is -1. The counts may
    have leading axes, along which lie other counts of the same cells; see `variations`.
    """

    negatives: Array
    positives: Array
    lower: Floats
    upper: Floats
    exact: bool
    sign: int = 1


def histograms(store: Store, declared: tuple[float, ...], sign: int = 1) -> list[Histogram]:
    """Return one per column."""
    cells, layout, level = store.cells, store.layout, store.level
    lowest = layout.lowest(cells.keys, level)
    ends = layout.ends(cells.keys, level) if level else lowest
    if sign < 0:
        lowest, ends = -_last(ends) if level else -ends, -lowest
    lower = to_scores(lowest, copy=bool(declared))  # Then names in it may change below.
    upper = lower if ends is lowest and not declared else to_scores(ends, copy=False)
    arrays = *map(wide, cells.counts), lower, upper
    found = [
        Histogram._make([*(array[start:stop][::sign] for array in arrays), not level, sign])
        for start, stop in pairwise(cells.starts.tolist())
    ]
    # A declared threshold also flags its float32 rounding. Where that holds rows in a cell of its
    # own, the cell that starts at the threshold itself needs another name.
    for threshold in (sign * each for each in declared):
        if (edge := edge_of(threshold)) < threshold and threshold in lower:
            for names in (column.lower for column in found if edge in column.lower):
                names[names == threshold] = math.nextafter(threshold, math.inf if level else edge)
    return found


def _last(ends: Ints) -> Ints:
    return np.where(ends == INFINITY, ends, ends - 1)


class Cut:
    """A threshold, as it applies to the cells of one level."""

    def __init__(
        self, threshold: float, store: Store, declared: tuple[float, ...], sign: int = 1
    ) -> None:
        if math.isnan(threshold):
            raise ValueError("threshold is NaN; give a number")
        layout, level, self._declared = store.layout, store.level, threshold in declared
        key = layout.keys(to_ordinals([threshold]), level)
        threshold = self._threshold = sign * threshold
        self._floor = edge_of(threshold) if self._declared else threshold
        if level and not self._declared and threshold < math.inf:
            floor = layout.lowest(key, level) if sign > 0 else -_last(layout.ends(key, level))
            self._floor = to_scores(floor).item()
        elif not level and (edge := edge_of(threshold)) < threshold == float(str(np.float32(edge))):
            self._floor = edge  # The float32 that prints as the threshold is what it means.

    def place(self, histogram: Histogram) -> tuple[int, float, float]:
        """Return the first flagged cell, the threshold used, and the rows that may have moved."""
        lower, threshold = histogram.lower, self._threshold
        at = int(lower.searchsorted(self._floor))
        if histogram.exact:
            own = int(lower.searchsorted(threshold))
            is_a_score = not self._declared and threshold in lower[own : own + 1]
            return at if self._floor in lower[at:own][:1] and not is_a_score else own, threshold, 0
        if self._declared:
            return at, threshold, 0
        if at == len(lower) or lower[at] > threshold:
            return at, self._floor, 0
        shared = (histogram.negatives[at] + histogram.positives[at]).item()
        return at, float(lower[at]), shared if lower[at] < threshold else 0

    def flags(self, scores: Floats) -> Bools:
        """As `place`, for the exact scores of several histograms along leading axes."""
        is_a_score = (scores == self._threshold).any(axis=-1, keepdims=True) & (not self._declared)
        return np.asarray((scores >= self._threshold) | ((scores == self._floor) & ~is_a_score))

    def counts(self, histogram: Histogram) -> tuple[float, ...]:
        """TP, FP, FN, TN, the threshold used, the rows that may have moved, and their positives."""
        at, used, uncertain = self.place(histogram)
        sides = histogram.positives, histogram.negatives
        parts = [*(side[at:][::-1] for side in sides), *(side[:at] for side in sides)]
        # Weights are summed in the order of the curves, so that the two agree to the last bit.
        sums = [(p if p.dtype.kind == "i" else p.cumsum()[-1:]).sum().item() for p in parts]
        return *sums, histogram.sign * used + 0.0, uncertain, uncertain and sides[0][at].item()
