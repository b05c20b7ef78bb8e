"""Feed the binary kernel: straight from the caller's memory where it can, on threads if large."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics import kernels
from streammetrics.inputs.arrays import Array
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.checking import checked_chunks
from streammetrics.limits import MAX_ROWS, check_rows
from streammetrics.stores.tally import Tally
from streammetrics.threads import usable_threads

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_BYTES = frozenset(map(np.dtype, (np.bool_, np.uint8, np.int8)))
_LABELS = _FLOATS | _BYTES | frozenset(map(np.dtype, (np.int32, np.int64)))
_ROWS_PER_THREAD = 1 << 20
_ROWS_PER_TURN = 1 << 17
_ROWS_PER_CHUNK = 1 << 16


def _is_ready(array: Array, dtypes: frozenset[np.dtype[np.generic]]) -> bool:
    """Whether the kernel can read this memory as it is."""
    flags = array.flags
    return type(array) is ndarray and array.dtype in dtypes and flags.c_contiguous and flags.aligned


@lru_cache(maxsize=64)
def _in_dtype(label: Any, dtype: np.dtype[Any]) -> Any:
    """Return the label as such an array would hold it, or None if none can."""
    if isinstance(label, int | float) and abs(label) < 2**63:
        with np.errstate(all="ignore"):
            held = np.array(label).astype(dtype)[()]
        if held == label:
            return held
    return None


def count_in_place(
    tally: Tally, labels: Array, scores: Array, weights: Array | None, mask: Array | None
) -> bool:
    """Count 0/1 labels that line up with their scores. If anything is unusual, only say so."""
    settings = tally.settings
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
    length, ignored = len(scores), settings.ignore_label
    if not (
        _is_ready(labels, _LABELS)
        and _is_ready(scores, _FLOATS)
        and len(labels) == length
        and settings.pos_label is None
        and tally.rows <= MAX_ROWS - length
    ):
        return False
    if ignored is not None:
        ignored = _in_dtype(ignored, labels.dtype)
    counts = tally.make_dense() if tally.dense is None else tally.dense
    if length >= _ROWS_PER_THREAD and length >= 8 * len(counts):
        return _count_apart(tally, (labels, scores, weights, mask), ignored)
    if weights is not None and not tally.weighted:
        return False  # The counts may turn to floats only once the batch is known to be good.
    plan, table = settings.bins._plan, settings.bins._table
    rows = kernels.count_binary(labels, scores, weights, mask, ignored, plan, table, counts, True)
    if rows < 0:
        return False
    tally.rows += rows
    return True


def _count_apart(tally: Tally, arrays: tuple[Any, ...], ignored: Any) -> bool:
    """Count into private arrays, which spares the separate check and lets threads help."""
    settings, length = tally.settings, len(arrays[0])
    plan, table, count = settings.bins._plan, settings.bins._table, kernels.count_binary
    turns = iter(range(0, length, _ROWS_PER_TURN))  # Shared, so a slow core holds no one up.
    threads = min(usable_threads(), length // max(_ROWS_PER_THREAD, 8 * settings.cells))
    results: list[Tally] = []

    def work() -> None:
        counts, total = np.zeros(settings.cells, np.int64 if arrays[2] is None else np.float64), 0
        for start in turns:
            turn = slice(start, start + _ROWS_PER_TURN)
            weights, mask = (array if array is None else array[turn] for array in arrays[2:])
            rows = count(
                arrays[0][turn], arrays[1][turn], weights, mask, ignored, plan, table, counts, False
            )
            if rows < 0:
                return
            total += rows
        results.append(Tally.of_array(settings, counts, total))

    helpers = [threading.Thread(target=work) for _ in range(threads - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if len(results) < threads:
        return False
    for result in results:
        if result.rows:
            tally.merge(result)
    return True


def count_in_chunks(tally: Tally, batch: Batch) -> None:
    """Count any batch, converting a cache-sized piece at a time."""
    settings = tally.settings
    plan, table = settings.bins._plan, settings.bins._table
    check_rows(tally.rows + batch.scores.size)
    for chunk in checked_chunks(settings, batch, _ROWS_PER_CHUNK):
        labels, scores = chunk.labels.ravel(), chunk.scores.ravel()
        weights, mask = (a if a is None else a.ravel() for a in (chunk.weights, chunk.kept))
        if weights is not None and (mask is None or mask.any()):
            tally.make_weighted()
        if tally.weighted or weights is None:
            counts = tally.make_dense()
            tally.rows += kernels.count_binary(
                labels, scores, weights, mask, None, plan, table, counts, False
            )
        tally.skipped += 0 if chunk.skipped is None else int(chunk.skipped.sum())
