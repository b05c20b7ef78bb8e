"""Checked rows that wait in front of a state, since adding to one costs some time however few."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streammetrics.inputs.arrays import factorize
from streammetrics.inputs.rows import PART_OVERHEAD, Rows, joined
from streammetrics.runtime.aliases import Array, Dtype, Ints
from streammetrics.runtime.signals import Step
from streammetrics.stores.segmented import Segmented

ROWS = 1 << 16  # In the arrays.
FIELDS = 4  # Of a scalar row: side, score, time and key.
MOST_SCALARS = 2048 * FIELDS


class Arrays(NamedTuple):
    """`kernels.sift_binary` appends to them in one call."""

    sides: Array
    scores: Array
    filled: Ints  # The rows in use, and then whether further ones are refused.


class Buffer:
    """It takes rows in three forms, each by one call that no signal handler can split."""

    __slots__ = ("arrays", "backlog", "batches", "keys", "new_keys", "scalars")

    def __init__(self) -> None:
        self.scalars: list[object] = []  # Rows of Python values, field after field.
        self.arrays: Arrays | None = None  # Small binary batches.
        self.batches: list[Rows] = []  # Keyed batches, before they are split by key.
        self.backlog = 0  # The scores of those, with an allowance for each batch.
        self.keys: set[Hashable] = set()
        self.new_keys = 0  # Of those, the ones that have no segment yet.

    def __bool__(self) -> bool:
        return bool(self.scalars or self.batches or self.arrays)

    def open_arrays(self, dtype: Dtype) -> Arrays:
        sides, scores = np.empty((ROWS, 1), bool), np.empty((ROWS, 1), dtype)
        fresh = Arrays(sides, scores, np.zeros(2, np.int64))
        arrays = self.arrays = self.arrays or fresh
        return arrays

    def admits(self, keys: Iterable[Hashable], state: Segmented) -> bool:
        """Whether rows with these keys may wait. The first that overflow must be seen at once."""
        unseen = set(keys) - self.keys
        self.new_keys += state.count_new(unseen)
        if self.new_keys > state.max_segments - state.size and not state.overflow.rows:
            return False
        self.keys |= unseen
        return True

    def appending(self, batches: Sequence[Rows]) -> list[Step]:
        own = [
            rows.detached()._replace(keys=np.array(rows.keys), key_names=rows.key_names)
            for rows in batches
            if len(rows.scores)
        ]
        added = sum((rows.scores.size or len(rows.scores)) + PART_OVERHEAD for rows in own)
        backlog = partial(setattr, self, "backlog", self.backlog + added)
        return [partial(self.batches.extend, own), backlog]

    def waiting(self) -> tuple[list[Rows], list[Step]]:
        """Return the rows in their order, and the steps that take just those out."""
        scalars, arrays, batches = self.scalars[:], self.arrays, self.batches[:]
        found: list[Rows] = []
        steps: list[Step] = []
        if arrays:
            arrays.filled[1] = 1  # Or a handler could add rows to them that would be lost.
            found.append(Rows(arrays.sides, arrays.scores).take(slice(arrays.filled.item(0))))
            steps.append(partial(setattr, self, "arrays", None))
        if batches:
            found.append(_keyed(batches))
            steps += [self.batches.clear, partial(setattr, self, "backlog", 0)]
        if scalars:
            found.append(_as_rows(scalars))
            steps.append(partial(self.scalars.__delitem__, slice(len(scalars))))
        if self.keys or self.new_keys:
            steps += [self.keys.clear, partial(setattr, self, "new_keys", 0)]
        return found, steps


def _keyed(batches: list[Rows]) -> Rows:
    if len(batches) == 1:
        return batches[0]
    places: dict[Hashable, int] = {}
    keys = [
        np.array([places.setdefault(name, len(places)) for name in rows.key_names])[rows.keys]
        for rows in batches
    ]
    return joined(batches)._replace(keys=np.concatenate(keys), key_names=list(places))


def _as_rows(fields: list[object]) -> Rows:
    sides, scores, times, keys = (fields[field::FIELDS] for field in range(FIELDS))
    rows = Rows(np.array(sides, bool)[:, None], np.array(scores, np.float64)[:, None])
    if times[0] is not None:
        rows = rows._replace(times=np.array(times, np.float64))
    if keys[0] is not None:
        key_names, places = factorize(np.fromiter(keys, object, len(keys)))
        rows = rows._replace(keys=places, key_names=key_names)
    return rows
