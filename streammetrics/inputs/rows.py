"""Checked rows, ready to be split by segment or by time, and counted."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.arrays import stable_order
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints

# The objects of one waiting batch take about as much memory as this many of its scores.
PART_OVERHEAD = 32
_MANY_ROWS = 1 << 17


class Rows(NamedTuple):
    """Contiguous arrays with an entry per row. What is skipped or not kept may hold anything."""

    sides: Array  # True for a positive, shaped as the scores; or each row's one positive column.
    scores: Array  # (rows, columns) of float32 or float64.
    weights: Floats | None = None  # (rows, 1) or (rows, columns).
    kept: Bools | None = None  # Where rows leave out single columns.
    outcomes: Ints | None = None
    top_scores: Array | None = None  # (rows, 1). See `Tally.top`.
    unnormalized: Bools | None = None  # (rows, 1). Where class scores do not add up to 1.
    skipped: Bools | None = None
    times: Floats | None = None
    keys: Ints | None = None  # Places in `key_names`.
    key_names: Sequence[Hashable] = ()

    def take(self, index: Array | slice) -> "Rows":
        arrays = [None if array is None else array[index] for array in self[:-1]]
        return Rows._make([*arrays, self.key_names])

    def detached(self) -> "Rows":
        """Return what counting needs, in memory that neither a user nor a larger batch shares."""
        return Rows(*[a if a is None or a.base is None else a.copy() for a in self[:7]])  # type: ignore[arg-type]

    def unscored(self) -> "Rows":
        """Return the rows with no columns, so that only their number and outcomes are counted."""
        return self._replace(sides=self.scores[:, :0], scores=self.scores[:, :0])

    def tops(self) -> "Rows | None":
        """Return what `Tally.top` counts. A row weighs as its entries do on average."""
        if self.top_scores is None:
            return None
        if self.outcomes is not None:
            return Rows(self.outcomes[:, :1] == 0, self.top_scores, self.weights)
        weights = self.weights
        if weights is not None and weights.shape[1] > 1:
            weights = weights.mean(1, keepdims=True, where=True if self.kept is None else self.kept)
        return Rows(np.zeros(self.top_scores.shape, bool), self.top_scores, weights)

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def squares(self, width: int) -> Floats:
        """The sums of valid rows' squared weights, for each column's negatives and positives."""
        squares = np.ones((len(self.scores), 1)) if self.weights is None else self.weights**2
        if self.outcomes is not None:
            by_class = np.bincount(self.outcomes[:, -1] // width - 1, squares[:, 0], width)
            return np.array([by_class.sum() - by_class, by_class])
        squares = squares if self.kept is None else np.where(self.kept, squares, 0)
        return np.array([np.einsum("ij,ij->j", squares, at) for at in (~self.sides, self.sides)])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[:-1] if array is not None)

    def valid(self) -> tuple["Rows", int]:
        """Return the rows to count, and the number of the others."""
        if self.skipped is None:
            return self, 0
        return self._replace(skipped=None).take(~self.skipped), int(self.skipped.sum())

    def positives(self) -> Bools:
        """The sides, shaped as the scores."""
        if self.sides.ndim == 2:
            return self.sides
        return np.equal(self.sides[:, None], np.arange(self.scores.shape[1]))

    def grouped(self, groups: Ints) -> Iterator[tuple[int, "Rows"]]:
        """Split by an integer per row with one sort, keeping the rows' order in each group."""
        if not len(groups):
            return
        low, high = int(groups.min()), int(groups.max())
        if low == high:
            yield low, self
            return
        single = all(a is None or (a.size == len(a) and a.flags.c_contiguous) for a in self[:-1])
        many = len(groups) >= max(_MANY_ROWS, 16 * (high - low))
        if single and many:
            yield from self._dealt(groups - low if low else groups, low)
            return
        order = stable_order(groups - low)
        groups, rows = groups[order], self.take(order)
        starts = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1).tolist()]
        stops = [*starts[1:], len(groups)]
        for group, start, stop in zip(groups[starts].tolist(), starts, stops, strict=True):
            yield group, rows.take(slice(start, stop))

    def _dealt(self, groups: Ints, low: int) -> Iterator[tuple[int, "Rows"]]:
        groups = groups.astype(np.intp, copy=False)
        bounds = np.concatenate([[0], np.cumsum(np.bincount(groups))])
        arrays = [None if a is None else _dealt(groups, bounds, a) for a in self[:-1]]
        rows = Rows._make([*arrays, self.key_names])
        for group, (start, stop) in enumerate(pairwise(bounds.tolist()), low):
            if start < stop:
                yield group, rows.take(slice(start, stop))


def _dealt(groups: Ints, bounds: Ints, array: Array) -> Array:
    bits = array.reshape(-1).view(f"u{array.itemsize}")  # So that one loop serves each size.
    out = np.empty_like(bits)
    kernels.deal(groups, bounds, bits, out)
    return out.view(array.dtype).reshape(array.shape)


def joined(parts: Sequence[Rows]) -> Rows:
    """Concatenate valid rows, of which only some may have weights or leave columns out."""
    if len(parts) == 1:
        return parts[0]
    sides, scores, weights, kept, outcomes, tops, unnormalized = list(zip(*parts, strict=True))[:7]

    def filled(arrays: Sequence[Array | None], default: float) -> Array | None:
        widths = [array.shape[1] for array in arrays if array is not None]
        if not widths:
            return None
        width = max(widths)
        full = [
            array
            if array is not None and array.shape[1] == width
            else np.broadcast_to(default if array is None else array, (len(rows), width))
            for array, rows in zip(arrays, scores, strict=True)
        ]
        return np.ascontiguousarray(np.concatenate(full))

    optional = filled(weights, 1.0), filled(kept, True), filled(outcomes, 0), filled(tops, 0)
    return Rows(
        np.concatenate(sides), np.concatenate(scores), *optional, filled(unnormalized, False)
    )
