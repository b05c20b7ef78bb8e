"""Checked rows as the cells they add to, ready to be split by segment or by time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.arrays import Array
from streammetrics.inputs.checking import Chunk
from streammetrics.inputs.settings import Settings
from streammetrics.limits import check_rows
from streammetrics.stores.tally import Tally


class Rows(NamedTuple):
    """Rows to count, and those to record as skipped. Each array has an entry per row."""

    cells: Array
    outcomes: Array | None  # Multiclass: the cells of the rank and of the (true, predicted) pair.
    weights: Array | None
    skipped: Array | None
    times: Array | None
    keys: Array | None

    def take(self, index: Any) -> "Rows":
        return Rows._make([None if array is None else array[index] for array in self])

    def valid(self) -> tuple["Rows", int]:
        """Return the rows to count, and the number of the others."""
        if self.skipped is None:
            return self, 0
        return self._replace(skipped=None).take(~self.skipped), int(self.skipped.sum())

    def grouped(self, groups: Array) -> Iterator[tuple[int, "Rows"]]:
        """Split by an integer per row with one sort, keeping the rows' order in each group."""
        if not len(groups):
            return
        low, high = int(groups.min()), int(groups.max())
        if low == high:
            yield low, self
            return
        # NumPy sorts 16-bit integers by radix, in linear time.
        order = np.argsort((groups - low).astype(np.min_scalar_type(high - low)), kind="stable")
        groups, rows = groups[order], self.take(order)
        starts = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(groups)], strict=True):
            yield int(groups[start]), rows.take(slice(start, stop))

    def add_to(self, tally: Tally) -> None:
        rows, skipped = self.valid()
        check_rows(tally.rows + len(rows.cells))
        if len(rows.cells):
            tally.add_cells(rows.cells, rows.weights)
            if rows.outcomes is not None:
                tally.add_cells(rows.outcomes, rows.weights)
        tally.rows += len(rows.cells)
        tally.skipped += skipped


def _to_bin(settings: Settings, chunk: Chunk) -> tuple[Array, Array, Array | None]:
    """Return the labels and scores for the histograms, and any outcome cells."""
    if settings.kind != "multiclass":
        return chunk.labels, chunk.scores, None
    labels = chunk.labels.reshape(-1)
    scores = kernels.softmax(chunk.scores) if settings.from_logits else chunk.scores
    return labels, scores, kernels.outcome_cells(labels, chunk.scores, settings.histogram_cells)


def count_whole(tally: Tally, chunk: Chunk) -> None:
    """Count a chunk that leaves nothing out into a dense tally, with no list of cells if it can."""
    check_rows(tally.rows + len(chunk.scores))
    labels, scores, outcomes = _to_bin(tally.settings, chunk)
    plan, table = tally.settings.bins._plan, tally.settings.bins._table
    if chunk.weights is not None:
        tally.make_weighted()
    if not kernels.count_wide(labels, scores, chunk.weights, plan, table, tally.make_dense()):
        tally.add_cells(kernels.score_cells(labels, scores, plan, table), chunk.weights)
    if outcomes is not None:
        tally.add_cells(outcomes, chunk.weights)
    tally.rows += len(scores)


def encode(settings: Settings, chunk: Chunk) -> Rows:
    labels, scores, outcomes = _to_bin(settings, chunk)
    cells = kernels.score_cells(labels, scores, settings.bins._plan, settings.bins._table)
    rows = Rows(cells, outcomes, chunk.weights, chunk.skipped, chunk.times, chunk.keys)
    if chunk.kept is None:
        return rows
    if chunk.kept.shape[1] > 1:
        left_out = np.arange(settings.width, dtype=cells.dtype) + settings.histogram_cells
        np.copyto(cells, left_out, where=~chunk.kept)
    present = chunk.kept.any(axis=1)
    if chunk.skipped is not None:
        present |= chunk.skipped
    return rows if present.all() else rows.take(np.flatnonzero(present))
