"""Binary batches that the kernels can check and count straight from the caller's memory."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics import kernels
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task
from streammetrics.runtime.aliases import Array, Dtype

FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_BYTES = frozenset(map(np.dtype, (np.bool_, np.uint8, np.int8)))
LABELS = FLOATS | _BYTES | frozenset(map(np.dtype, (np.int32, np.int64)))
_READY = 0x101  # NumPy's flags for C order and for alignment.
# A little over what a tally lets wait, so that the first chunk settles the level.
_FIRST_CHUNK = 84_000
_ROWS_PER_CHUNK = 1 << 19

# The fields of `BinaryArrays`. A small batch has no time to spare for the class.
Arguments = tuple[Array, Array, Array | None, Array | None, float | None]


class BadRowError(Exception):
    """A kernel met a bad row, or is not compiled yet. The rows must be checked as a `Batch`."""


class BinaryArrays(NamedTuple):
    """Flat 0/1 labels and their scores. It is a batch, and each of its chunks is one too."""

    labels: Array
    scores: Array
    weights: Array | None
    mask: Array | None
    ignored: float | None

    @property
    def length(self) -> int:
        return len(self.scores)

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    def chunks(self, settings: Settings, scores_each: int) -> "list[BinaryArrays]":
        """A kernel needs no scratch memory, so these are larger than `scores_each`."""
        if settings.exact or self.length <= max(scores_each, _ROWS_PER_CHUNK):
            return [self]  # One sort is faster than many and their merges.
        rest = self.length - _FIRST_CHUNK
        count = -(-rest // _ROWS_PER_CHUNK)
        starts = [0, *(_FIRST_CHUNK + rest * done // count for done in range(count + 1))]
        return [
            BinaryArrays._make(
                [*(a if a is None else a[start:stop] for a in self[:4]), self.ignored]
            )
            for start, stop in pairwise(starts)
        ]

    def __call__(self) -> Rows:
        """Return a checked copy of the rows to count."""
        shape, filled = (self.length, 1), np.zeros(2, np.int64)
        weights = None if self.weights is None else np.empty(shape)
        rows = Rows(np.empty(shape, bool), np.empty(shape, self.scores.dtype), weights)
        if not kernels.sift_binary(*self, rows.sides, rows.scores, weights, filled):
            raise BadRowError
        return rows if filled[0] == shape[0] else rows.take(slice(filled[0]))


def _is_ready(array: Array, dtypes: frozenset[Dtype]) -> bool:
    return type(array) is ndarray and array.dtype in dtypes and array.flags.num & _READY == _READY


@lru_cache(maxsize=64)
def _in_dtype(label: object, dtype: Dtype) -> float | None:
    """Return the label as such an array would hold it, or None if none can."""
    if isinstance(label, int | float) and abs(label) < 2**63:
        with np.errstate(all="ignore"):
            held = np.array(label).astype(dtype)[()]
        if held == label:
            return held  # type: ignore[return-value]
    return None


def for_kernels(
    task: Task, labels: Array, scores: Array, weights: Array | None, mask: Array | None
) -> Arguments | None:
    """None unless the kernels can read this memory as it is."""
    if labels.ndim != 1 or scores.ndim != 1 or weights is not None or mask is not None:
        extras = [array for array in (weights, mask) if array is not None]
        if (
            scores.squeeze().shape != labels.squeeze().shape
            or any(array.shape != labels.shape for array in extras)
            or not all(array.flags.c_contiguous for array in (labels, scores, *extras))
            or not (weights is None or _is_ready(weights, FLOATS))
            or not (mask is None or _is_ready(mask, _BYTES))
        ):
            return None
        labels, scores = labels.reshape(-1), scores.reshape(-1)
        weights, mask = (None if a is None else a.reshape(-1) for a in (weights, mask))
    if not (
        type(labels) is type(scores) is ndarray
        and labels.dtype in LABELS
        and scores.dtype in FLOATS
        and labels.flags.num & scores.flags.num & _READY == _READY
        and len(labels) == len(scores)
        and task.pos_label is None
    ):
        return None
    ignored = None if task.ignore_label is None else _in_dtype(task.ignore_label, labels.dtype)
    return labels, scores, weights, mask, ignored
