"""Feed the binary kernel: straight from the caller's memory where it can, on threads if large."""

import threading

import numpy as np

from streammetrics import kernels
from streammetrics.accumulators.arrays import Array
from streammetrics.accumulators.batch import Batch
from streammetrics.accumulators.checking import checked_chunks
from streammetrics.accumulators.tally import Tally
from streammetrics.limits import MAX_ROWS, check_rows
from streammetrics.threads import usable_threads

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_BYTES = frozenset(map(np.dtype, (np.bool_, np.uint8, np.int8)))
_LABELS = _FLOATS | _BYTES | frozenset(map(np.dtype, (np.int32, np.int64)))
_ROWS_PER_THREAD = 1 << 20
_ROWS_PER_TURN = 1 << 18
_ROWS_PER_CHUNK = 1 << 16


def _flat(array: Array, dtypes: frozenset[np.dtype[np.generic]], size: int) -> Array | None:
    """Return the array as the kernel takes it, if that needs no copy."""
    flags = array.flags
    if type(array) is np.ndarray and array.dtype in dtypes and flags.c_contiguous and flags.aligned:
        return (array if array.ndim == 1 else array.reshape(-1)) if array.size == size else None
    return None


def count_in_place(
    tally: Tally, labels: Array, scores: Array, weights: Array | None, mask: Array | None
) -> bool:
    """Count same-shaped arrays of 0/1 labels. If anything is unusual, change nothing and say so."""
    rows = scores.size
    flat_labels, flat_scores = _flat(labels, _LABELS, rows), _flat(scores, _FLOATS, rows)
    if flat_labels is None or flat_scores is None or tally.rows + rows > MAX_ROWS:
        return False
    if labels.itemsize == 1:
        flat_labels = flat_labels.view(np.uint8)  # One compiled kernel serves all three.
    if weights is not None and (weights := _flat(weights, _FLOATS, rows)) is None:
        return False
    if mask is not None:
        if (mask := _flat(mask, _BYTES, rows)) is None:
            return False
        mask, rows = mask.view(np.uint8), int(np.count_nonzero(mask))
    counts = tally.make_dense()
    arrays = flat_labels, flat_scores, weights, mask
    if rows >= _ROWS_PER_THREAD and rows >= 8 * len(counts):
        return _count_apart(tally, arrays, rows)
    if weights is not None and not tally.weighted:
        return False  # The counts may turn to floats only once the batch is known to be good.
    bins = tally.settings.bins
    if not kernels.count_binary(*arrays, bins._plan, bins._table, counts, True):
        return False
    tally.rows += rows
    return True


def _count_apart(
    tally: Tally, arrays: tuple[Array, Array, Array | None, Array | None], rows: int
) -> bool:
    """Count into private arrays, which spares the separate check and lets threads help."""
    bins, count, length = tally.settings.bins, kernels.count_binary, len(arrays[0])
    turns = iter(range(0, length, _ROWS_PER_TURN))  # Shared, so a slow core holds no one up.
    dtype = np.int64 if arrays[2] is None else np.float64
    threads = min(usable_threads(), length // max(_ROWS_PER_THREAD, 8 * tally.settings.cells))
    results: list[Array] = []

    def work() -> None:
        counts = np.zeros(tally.settings.cells, dtype)
        for start in turns:
            part = [a if a is None else a[start : start + _ROWS_PER_TURN] for a in arrays]
            if not count(*part, bins._plan, bins._table, counts, False):  # type: ignore[call-arg,arg-type]
                return
        results.append(counts)

    helpers = [threading.Thread(target=work) for _ in range(threads - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if len(results) < threads:
        return False
    for counts in results[1:]:
        results[0] += counts
    tally.merge(Tally.of_array(tally.settings, results[0], rows))
    return True


def count_in_chunks(tally: Tally, batch: Batch) -> None:
    """Count any batch, converting a cache-sized piece at a time."""
    settings = tally.settings
    check_rows(tally.rows + batch.scores.size)
    for chunk in checked_chunks(settings, batch, _ROWS_PER_CHUNK):
        mask = None if chunk.kept is None else chunk.kept.ravel().view(np.uint8)
        weights = None if chunk.weights is None else chunk.weights.ravel()
        rows = len(chunk.scores) if mask is None else int(np.count_nonzero(mask))
        if rows:
            if weights is not None:
                tally.make_weighted()
            arrays = chunk.labels.ravel().view(np.uint8), chunk.scores.ravel(), weights, mask
            plan, table = settings.bins._plan, settings.bins._table
            kernels.count_binary(*arrays, plan, table, tally.make_dense(), False)
        tally.rows += rows
        tally.skipped += 0 if chunk.skipped is None else int(chunk.skipped.sum())
