"""Two ways to find a row's cell without sorting: a hash of exact scores, and pages of cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.runtime.aliases import Array, Bools, Floats, Ints
from streammetrics.stores.cells import Cells, dtype_for, gathered, largest, wide
from streammetrics.stores.store import Store

MOST_INDEXED_SCORES = 1 << 16
_PAGE_BITS = 6


class Column(NamedTuple):
    sides: Bools
    scores: Array
    weights: Floats | None


def _missed(columns: list[Column], count: Callable[[int, Array], int]) -> list[Column]:
    """Count each column, and return the rows that found no cell."""
    missed, rest = np.empty(max(len(column.scores) for column in columns), np.int32), []
    for position, column in enumerate(columns):
        rows = missed[: count(position, missed)]
        rest.append(Column._make(array if array is None else array[rows] for array in column))
    return rest


def _dtype_after(most: float, columns: list[Column]) -> type[np.generic]:
    most += max(len(column.scores) for column in columns)
    return dtype_for(most if columns[0].weights is None else float(most))


class KnownScores(NamedTuple):
    """For level 0: per column, a hash index of the store's keys."""

    slots: Array

    @classmethod
    def of(cls, store: Store) -> "KnownScores":
        longest, most = (
            int(store.cells.lengths.max()),
            min(store.layout.budget, MOST_INDEXED_SCORES),
        )
        length = 1 << (min(max(32 * longest, 4096), 4 * most).bit_length() - 1)
        slots = np.zeros((store.layout.width, length), np.uint16)
        for position, index in enumerate(slots):
            column = store.column(position)
            # The commonest scores get the slots that are tried first.
            rarity = -np.frexp(np.add(*column.counts, dtype=np.float64))[1].astype(np.int16)
            kernels.index_scores(column.keys, np.argsort(rarity, kind="stable"), index)
        return cls(slots)

    @property
    def nbytes(self) -> int:
        return self.slots.nbytes

    def cells(self, store: Store) -> list[Cells]:
        return []

    def counted(
        self, store: Store, columns: list[Column]
    ) -> tuple[Store, "KnownScores", list[Column]]:
        cells = store.cells
        counts = np.stack(cells.counts, axis=1, dtype=_dtype_after(largest(cells.counts), columns))

        def count_column(position: int, missed: Array) -> int:
            span, rows = (
                slice(*cells.starts[position : position + 2]),
                len(columns[position].scores),
            )
            if span.start == span.stop:
                missed[:rows] = np.arange(rows)
                return rows
            known = cells.keys[span], self.slots[position], counts[span].reshape(-1)
            return kernels.count_known(*columns[position], *known, missed)

        rest = _missed(columns, count_column)
        counted = Cells(cells.starts, cells.keys, tuple(np.ascontiguousarray(counts.T)))
        return Store(store.layout, 0, counted), self, rest


class Pages(NamedTuple):
    """For the levels in between: per column, a ring of counts for neighbouring cells, occupied or
    not. Each stretch of the ring belongs to one page of cells, which no edge of the grid splits."""

    pages: Ints
    counts: Array

    @classmethod
    def of(cls, store: Store) -> "Pages":
        layout, level = store.layout, store.level
        length = 1 << max((2 * layout.cells_allowed(level)).bit_length() - 1 - _PAGE_BITS, 1)
        fence, places = layout.edges.fence, np.arange(length)
        split = fence[fence >> level << level != fence] >> level >> _PAGE_BITS
        pages = np.empty((layout.width, length), np.int64)
        for position, own in enumerate(pages):
            column = store.column(position)
            occupied, place = np.unique(column.keys >> level >> _PAGE_BITS, return_inverse=True)
            by_rows = occupied[np.argsort(np.bincount(place, np.add(*map(wide, column.counts))))]
            first = (by_rows[-1] if len(by_rows) else 0) - length // 2
            own[:] = first + (places - first) % length  # The neighbours of the fullest page,
            own[by_rows % length] = by_rows  # but for occupied ones, of which the fuller wins.
            # A page in the wrong place matches no score.
            own[split.searchsorted(own, "left") < split.searchsorted(own, "right")] += 1
        return cls(pages, np.zeros((layout.width, length << _PAGE_BITS, 2), np.int32))

    @property
    def nbytes(self) -> int:
        return self.pages.nbytes + self.counts.nbytes

    def cells(self, store: Store) -> list[Cells]:
        sides = self.counts[..., 0], self.counts[..., 1]
        columns, places = np.nonzero((sides[0] != 0) | (sides[1] != 0))
        in_page = places & ((1 << _PAGE_BITS) - 1)
        keys = (self.pages[columns, places >> _PAGE_BITS] << _PAGE_BITS | in_page) << store.level
        counts = tuple(side[columns, places] for side in sides)
        return [gathered(store.layout.width, columns, keys, counts)]

    def counted(self, store: Store, columns: list[Column]) -> tuple[Store, "Pages", list[Column]]:
        counts = self.counts.astype(_dtype_after(largest((self.counts,)), columns))

        def count_column(position: int, missed: Array) -> int:
            (sides, scores, weights), ring = columns[position], counts[position].reshape(-1)
            pages = store.level, _PAGE_BITS, self.pages[position]
            return kernels.count_paged(sides, scores, weights, *pages, ring, missed)

        return store, Pages(self.pages, counts), _missed(columns, count_column)
