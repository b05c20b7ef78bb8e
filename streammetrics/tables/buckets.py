"""Dealing independent rows out to buckets, for the jackknife of weights and of a comparison."""

import zlib
from collections.abc import Iterator

import numpy as np

from streammetrics.runtime.aliases import Array
from streammetrics.tables.counts import BUCKETS
from streammetrics.tables.parse.parser import Fields, some_rows
from streammetrics.tables.plan import Plan

_GROUPS_AT_ONCE = 1 << 14


class Dealer:
    """A hash of the row's number decides, since a table may be sorted or have a rhythm.

    Each file counts from where its own first row says, so its rows get the same buckets in any run.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._next: int | None = None

    def dealt(self, fields: Fields) -> Fields:
        """Add the buckets of a file's next rows, if they are needed and there are no clusters."""
        plan = self._plan
        needed = len(plan.models) > 1 or plan.has_weights or plan.per_class
        if not needed or plan.cluster or f"score {next(iter(plan.models))}" not in fields:
            return fields
        scores = [fields[f"score {name}"] for name in plan.models]
        if self._next is None:
            # The numbers of predicted classes depend on the files before.
            first_row = [] if plan.predicts_classes else [each[0] for each in scores]
            self._next = zlib.crc32(np.array(first_row or len(scores[0]), float).tobytes())
        first, self._next = self._next, self._next + len(scores[0])
        return fields | {"bucket": _scattered(np.arange(first, self._next, dtype=np.uint64))}


def _scattered(numbers: Array) -> Array:
    """A bucket for each number, by two rounds of multiplying and folding."""
    for _ in range(2):
        numbers *= np.uint64(0x9E3779B97F4A7C15)
        numbers ^= numbers >> np.uint64(32)
    return np.asarray((numbers >> np.uint64(32)) * np.uint64(BUCKETS) >> np.uint64(32), np.int8)


def spread(fields: Fields) -> Iterator[Fields]:
    """The rows that a whole weight stands for are independent, so each gets its own bucket."""
    repeats = fields.get("weight")
    if repeats is None or not ((repeats % 1 == 0) & (repeats < 2**53)).all():
        yield fields
        return
    generator = np.random.default_rng(fields["bucket"][:_GROUPS_AT_ONCE].astype(np.uint32))
    for start in range(0, len(repeats), _GROUPS_AT_ONCE):
        some = some_rows(fields, slice(start, start + _GROUPS_AT_ONCE))
        shares = generator.multinomial(
            some["weight"].astype(np.int64), np.full(BUCKETS, 1 / BUCKETS)
        )
        groups, buckets = np.nonzero(shares)
        weights = shares[groups, buckets].astype(np.float64)
        yield some_rows(some, groups) | {"bucket": buckets, "weight": weights}
