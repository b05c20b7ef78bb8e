"""Feed the binary kernels: straight from the caller's memory, on threads if there is much of it."""

from collections import deque
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics import kernels
from streammetrics.accumulators.holder import Holder
from streammetrics.inputs.rows import Rows
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.limits import MAX_EXACT_SCORES, check_rows
from streammetrics.runtime.threads import on_threads, threads_for
from streammetrics.stores.live import LiveTally
from streammetrics.stores.tally import Tally
from streammetrics.stores.tray import TRAY_ROWS, Tray

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_BYTES = frozenset(map(np.dtype, (np.bool_, np.uint8, np.int8)))
_LABELS = _FLOATS | _BYTES | frozenset(map(np.dtype, (np.int32, np.int64)))
_ROWS_PER_THREAD = 1 << 20
_ROWS_FOR_SLOTS = 1 << 21
_ROWS_PER_TURN = 1 << 17
# A little over what a tally lets wait, so that the first chunk settles the level.
_FIRST_CHUNK = 84_000
_ROWS_PER_CHUNK = 1 << 19


class _UnusualError(Exception):
    """The batch needs the general path, which skips a bad row or names it."""


class _Columns(NamedTuple):
    labels: Array
    scores: Array
    weights: Array | None
    mask: Array | None
    ignored: float | None

    def part(self, start: int, length: int) -> "_Columns":
        span = slice(start, start + length)
        return _Columns._make([*(a if a is None else a[span] for a in self[:4]), self.ignored])


def _is_ready(array: Array, dtypes: frozenset[np.dtype[np.generic]]) -> bool:
    """Whether the kernel can read this memory as it is."""
    flags = array.flags
    return type(array) is ndarray and array.dtype in dtypes and flags.c_contiguous and flags.aligned


@lru_cache(maxsize=64)
def _in_dtype(label: object, dtype: np.dtype[np.generic]) -> float | None:
    """Return the label as such an array would hold it, or None if none can."""
    if isinstance(label, int | float) and abs(label) < 2**63:
        with np.errstate(all="ignore"):
            held = np.array(label).astype(dtype)[()]
        if held == label:
            return held  # type: ignore[return-value]
    return None


def count_directly(
    holder: Holder[Tally], labels: Array, scores: Array, weights: Array | None, mask: Array | None
) -> bool:
    """Count 0/1 labels that line up with their scores. If anything is unusual, only say so."""
    if labels.ndim != 1 or scores.ndim != 1 or weights is not None or mask is not None:
        extras = [array for array in (weights, mask) if array is not None]
        if (
            scores.squeeze().shape != labels.squeeze().shape
            or any(array.shape != labels.shape for array in extras)
            or not all(array.flags.c_contiguous for array in (labels, scores, *extras))
            or not (weights is None or _is_ready(weights, _FLOATS))
            or not (mask is None or _is_ready(mask, _BYTES))
        ):
            return False
        labels, scores = labels.reshape(-1), scores.reshape(-1)
        weights, mask = (None if a is None else a.reshape(-1) for a in (weights, mask))
    length, task = len(scores), holder.task
    if not (
        _is_ready(labels, _LABELS)
        and _is_ready(scores, _FLOATS)
        and len(labels) == length
        and task.pos_label is None
    ):
        return False
    ignored = None if task.ignore_label is None else _in_dtype(task.ignore_label, labels.dtype)
    with holder.lock:
        if holder.inbox:
            holder.flush()
        held = holder.contents
        if type(held) is LiveTally:
            counts = held.dense.flat
            small = length < _ROWS_PER_THREAD or length < 8 * len(counts)
            if small and held.roomy and (weights is None or held.weighted):
                plan, table = held.settings.edges.plan, held.settings.edges.table
                rows = kernels.count_binary(
                    labels, scores, weights, mask, ignored, plan, table, counts, held.added
                )
                return rows >= 0
        elif type(held) is Tray and weights is None and scores.dtype == held.scores.dtype:
            tray = held.sides, held.scores, None, held.filled
            if kernels.sift_binary(labels, scores, None, mask, ignored, *tray):
                return True
        if not kernels.worth_it(length, shortcut=True):
            return False
        try:
            holder.replace(
                partial(_counted, holder, _Columns(labels, scores, weights, mask, ignored))
            )
        except _UnusualError:
            return False
    return True


def _sifted(columns: _Columns) -> Rows:
    shape, filled = (len(columns.scores), 1), np.zeros(2, np.int64)
    weights = None if columns.weights is None else np.empty(shape)
    rows = Rows(np.empty(shape, bool), np.empty(shape, columns.scores.dtype), weights)
    if not kernels.sift_binary(*columns, rows.sides, rows.scores, weights, filled):
        raise _UnusualError
    return rows if filled[0] == shape[0] else rows.take(slice(filled[0])).detached()


def _counted(holder: Holder[Tally], columns: _Columns, tally: Tally) -> Tally | LiveTally | Tray:
    length, done = len(columns.scores), 0
    chunk = _FIRST_CHUNK if tally.rows < _FIRST_CHUNK else _ROWS_PER_CHUNK
    if tally.settings.exact:
        if length > MAX_EXACT_SCORES:
            raise _UnusualError
        chunk = length  # One sort is faster than many and their merges.
    while not holder.should_go_live(tally, length - done):
        tally = tally.plus_valid(_sifted(columns.part(done, chunk)), alone=True, private=True)
        done, chunk = done + chunk, _ROWS_PER_CHUNK
        if done >= length:
            small = 4 * length <= TRAY_ROWS <= 32 * tally.rows and columns.weights is None
            if small and not tally.known_on_grid and holder.has_room_for(TRAY_ROWS + length):
                return Tray(tally, columns.scores.dtype)
            return tally
    live = LiveTally(tally, weighted=columns.weights is not None)
    rows = _count_on_threads(live, columns.part(done, length))
    if not rows:
        return LiveTally(tally)  # Weights of no row leave the counts whole numbers.
    check_rows(live.rows + rows)
    live.added[0] += rows
    return live


def _count_on_threads(live: LiveTally, columns: _Columns) -> int:
    """Count into a tally that no one else has yet, which spares the separate check."""
    edges, length, dense = live.settings.edges, len(columns.scores), live.dense
    turns = deque(range(0, length, _ROWS_PER_TURN))  # Shared, so a slow core holds no one up.
    threads = threads_for(length, max(_ROWS_PER_THREAD, 8 * len(dense.flat)))
    # Counting per slot spares each row the lookup of its bin.
    by_slot = columns.scores.itemsize == 4 and len(edges.slot_bins) > 0
    by_slot &= threads * _ROWS_FOR_SLOTS <= length < 2**31 and columns.weights is None
    plan, count = edges.slot_plan if by_slot else edges.plan, kernels.count_binary

    def work() -> tuple[Array, int]:
        counts, rows = np.zeros(2 * plan[1], np.int32 if by_slot else dense.flat.dtype), 0
        with suppress(IndexError):  # A deque hands out each item once, with or without the GIL.
            while True:
                turn = columns.part(turns.popleft(), _ROWS_PER_TURN)
                if (counted := count(*turn, plan, edges.table, counts, None)) < 0:
                    raise _UnusualError
                rows += counted
        return counts, rows

    try:
        parts = on_threads([work] * threads, threads)
    finally:
        turns.clear()
    for counts, _ in parts:
        if by_slot:
            occupied = np.flatnonzero(counts != 0)
            sides, slots = np.divmod(occupied, plan[1])
            cells = sides * edges.bins + edges.slot_bins[slots]
            np.add.at(dense.flat, cells, counts[occupied].astype(dense.flat.dtype))
        else:
            dense.flat += counts
    return sum(rows for _, rows in parts)
