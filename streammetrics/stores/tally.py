"""The counts of one stream: an array for fast updates, or just the occupied cells."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammetrics import kernels
from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_ROWS, check_rows

Cells = NDArray[np.int64]
Values = NDArray[Any]

_NOTHING = np.empty(0, np.int64)
_LEAST_BACKLOG = 2048
# The two array objects of a part cost about as much memory as this many cells.
_PART_OVERHEAD = 32


class Tally:
    """The total at a cell is the sum over `dense`, the settled entries and the backlog.

    Settled arrays and parts are never written to, so copies share them. Merging and settling use
    NumPy alone, and so compile nothing. The owner holds the lock.
    """

    __slots__ = (
        "_backlog",
        "_cells",
        "_ones",
        "_parts",
        "_values",
        "_view",
        "dense",
        "rescaled",
        "rows",
        "settings",
        "skipped",
    )

    def __init__(
        self, settings: Settings, cells: Cells = _NOTHING, values: Values = _NOTHING, rows: int = 0
    ) -> None:
        """`cells` must be increasing, and `values` positive int64 or float64."""
        self.settings = settings
        self.rows = rows
        self.skipped = 0
        self.rescaled = False  # Decayed, rebalanced or estimated: no longer a sample.
        self.dense: Values | None = None
        self._view: Any = None
        self._cells, self._values = cells, values
        self._ones = array("q")
        self._parts: list[tuple[Cells, Values]] = []
        self._backlog = 0

    @classmethod
    def of_array(cls, settings: Settings, counts: Values, rows: int) -> "Tally":
        tally = cls(settings, values=np.empty(0, counts.dtype), rows=rows)
        tally._set_dense(counts.reshape(-1))
        return tally

    @property
    def weighted(self) -> bool:
        return self._values.dtype.kind == "f"

    @property
    def nbytes(self) -> int:
        dense = 0 if self.dense is None else self.dense.nbytes
        return dense + 16 * len(self._cells) + 8 * self._backlog

    def _set_dense(self, counts: Values) -> None:
        self.dense, self._view = counts, counts.data

    def make_weighted(self) -> None:
        if not self.weighted:
            if self.dense is not None:
                self._set_dense(self.dense.astype(np.float64))
            self._values = self._values.astype(np.float64)

    def make_dense(self) -> Values:
        if self.dense is not None:
            return self.dense
        counts = self.array()
        tail = np.searchsorted(self._cells, len(counts))
        self._cells, self._values = self._cells[tail:].copy(), self._values[tail:].copy()
        self._set_dense(counts)
        return counts

    def array(self) -> Values:
        """The dense cells, for reading: the live array if there is one."""
        if self.dense is not None:
            return self.dense
        self._settle()
        counts = np.zeros(self.settings.dense_cells, self._values.dtype)
        head = np.searchsorted(self._cells, len(counts))
        counts[self._cells[:head]] = self._values[:head]
        return counts

    def entries(self, start: int = 0, stop: int = MAX_ROWS) -> tuple[Cells, Values]:
        """The occupied cells in a range, increasing, with their totals."""
        self._settle()
        span = slice(*np.searchsorted(self._cells, [start, stop]))
        cells, values = self._cells[span], self._values[span]
        if self.dense is None:
            return cells, values
        head = np.flatnonzero(self.dense[start:stop] != 0) + start
        return np.concatenate([head, cells]), np.concatenate([self.dense[head], values])

    def add_one(self, cell: int) -> None:
        if self.rows == MAX_ROWS:
            check_rows(self.rows + 1)
        self.rows += 1
        if self._view is not None:
            self._view[cell] += 1
        else:
            self._ones.append(cell)
            self._backlog += 1
            if self._backlog > _LEAST_BACKLOG:
                self._tidy()

    def add_cells(self, cells: NDArray[Any], weights: Values | None) -> None:
        """Add a (rows, k) block of cells, with weights shaped (rows, 1) or (rows, k)."""
        settings = self.settings
        if weights is not None:
            self.make_weighted()
            if settings.weighed_cells < settings.cells and (cells >= settings.weighed_cells).any():
                weights = np.where(cells < settings.weighed_cells, weights, 1.0)
        rest: Any = slice(None)
        if self.dense is not None:
            kernels.add_cells(self.dense, cells, weights)
            if settings.dense_cells == settings.cells:
                return
            rest = cells.reshape(-1) >= settings.dense_cells
        flat = cells.reshape(-1)[rest].astype(np.int64)
        if weights is None:
            self._ones.frombytes(flat.tobytes())
            self._backlog += len(flat)
        else:
            self._add_part(flat, np.broadcast_to(weights, cells.shape).flatten()[rest])
        self._tidy()

    def add_entries(self, cells: Cells, values: Values) -> None:
        """Add values at increasing cells."""
        if values.dtype.kind == "f":
            self.make_weighted()
        if self.dense is not None:
            head = np.searchsorted(cells, len(self.dense))
            np.add.at(self.dense, cells[:head], values[:head].astype(self.dense.dtype, copy=False))
            cells, values = cells[head:].copy(), values[head:].copy()
        if not len(self._cells):
            self._cells, self._values = cells, values.astype(self._values.dtype, copy=False)
        elif len(cells):
            self._add_part(cells, values)
            self._tidy()

    def _add_part(self, cells: Cells, values: Values) -> None:
        self._parts.append((cells, values))
        self._backlog += 2 * len(cells) + _PART_OVERHEAD

    def _tidy(self) -> None:
        if self._backlog > max(_LEAST_BACKLOG, 2 * len(self._cells)):
            self._settle()
            if len(self._cells) > self.settings.dense_cells // 4:
                self.make_dense()

    def _settle(self) -> None:
        if not self._backlog:
            return
        ones = np.unique(np.array(self._ones, np.int64), return_counts=True)
        parts = [(self._cells, self._values), *self._parts, ones]
        cells, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        self._cells, self._values = _sum_by_cell(cells, values)
        self._ones, self._parts, self._backlog = array("q"), [], 0

    def merge(self, other: "Tally") -> None:
        check_rows(self.rows + other.rows)
        check_rows(self.skipped + other.skipped)
        if other.weighted:
            self.make_weighted()
        if other.dense is not None:
            counts = self.make_dense()
            counts += other.dense
        other._settle()
        self.add_entries(other._cells, other._values)
        self.rows += other.rows
        self.skipped += other.skipped
        self.rescaled |= other.rescaled

    def holding(self, settings: Settings, cells: Cells, values: Values) -> "Tally":
        """Return a tally of the same rows with other counts."""
        tally = Tally(settings, cells, values, self.rows)
        tally.skipped, tally.rescaled = self.skipped, self.rescaled
        return tally

    def copy(self) -> "Tally":
        twin = self.holding(self.settings, self._cells, self._values)
        twin._ones, twin._parts, twin._backlog = self._ones[:], self._parts[:], self._backlog
        if self.dense is not None:
            twin._set_dense(self.dense.copy())
        return twin

    def scaled(self, factor: float) -> "Tally":
        cells, values = self.entries()
        with np.errstate(under="ignore"):
            values = values * np.where(cells < self.settings.weighed_cells, factor, 1.0)
        kept = values >= np.finfo(np.float64).tiny  # Subnormal weights are mostly rounding.
        tally = self.holding(self.settings, cells[kept], values[kept])
        tally.rescaled = True
        return tally

    def without(self, part: "Tally") -> "Tally":
        """Return the counts less those of a part of the same rows."""
        (cells, values), (part_cells, part_values) = self.entries(), part.entries()
        both = np.concatenate([cells, part_cells]), np.concatenate([values, -part_values])
        rest = self.holding(self.settings, *_sum_by_cell(*both))
        rest.rows, rest.skipped = self.rows - part.rows, self.skipped - part.skipped
        return rest

    def retuned(self, settings: Settings) -> "Tally":
        """Return the counts under settings that may lack some threshold edges."""
        if settings.bins == self.settings.bins:
            self.settings = settings
            return self
        cells, values = self.entries()
        moved = self.settings.translate(cells, settings)
        return self.holding(settings, *_sum_by_cell(moved, values))

    def same_counts(self, other: "Tally") -> bool:
        return (self.rows, self.skipped) == (other.rows, other.skipped) and all(
            map(np.array_equal, self.entries(), other.entries())
        )


def _sum_by_cell(cells: Cells, values: Values) -> tuple[Cells, Values]:
    """Return the distinct cells whose values have a positive sum, and those sums."""
    if not len(cells):
        return cells, values
    order = np.argsort(cells, kind="stable")  # Fast on runs that are already sorted.
    cells = cells[order]
    starts = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))
    sums = np.add.reduceat(values[order], starts)
    return cells[starts[sums > 0]], sums[sums > 0]
