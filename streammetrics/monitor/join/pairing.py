"""The state of a `LabelJoin`: who waits for whom, on what clock, and what became of the rest."""

import dataclasses
import math
import threading
from collections.abc import Hashable, Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from streammetrics.inputs.clock import steady_clock
from streammetrics.monitor.join.waiting import Entries, Waiting
from streammetrics.runtime.signals import Step

COUNTERS = ("matched", "expired", "evicted", "unmatched", "duplicates", "skipped")

_ROWS_AT_ONCE = 1 << 15  # Each table must have room for all of them.


@dataclasses.dataclass
class Progress:
    counters: dict[str, int]
    now: float = -math.inf
    on_wall_clock: bool = False
    crowded: bool = False  # Whether `capacity` has had a say in which rows were counted.


class Pairing:
    """Changes start with `begin`, and count for nothing until the steps of `keeping` are taken.

    With a default label, the rows of any moment are not all in before its last prediction is
    settled. So `pairs` holds those that were matched while an older prediction still waits.
    """

    def __init__(
        self, ttl: float, capacity: int, default_label: Hashable, tables: Sequence[Entries]
    ) -> None:
        self.ttl, self.capacity, self.default_label = ttl, capacity, default_label
        self.tables = [Waiting(entries) for entries in tables]
        self.predictions, self.labels, self.finished, self.pairs = self.tables
        self.kept = self._draft = Progress(dict.fromkeys(COUNTERS, 0))
        self._default = np.empty((1, *tables[1].values["label"].shape[1:]), object)
        self._default[0] = default_label
        self._ready: list[Entries] = []
        self._changing = threading.Lock()

    def changing(self) -> "threading.Lock":
        """Hold the result, and first the owner's lock, for the length of a change."""
        if self._changing.locked():
            raise RuntimeError("a signal handler cannot change a LabelJoin that is being changed")
        return self._changing

    def begin(self) -> None:
        """Undo whatever an interrupted change has left, and come back from a fast clock's time."""
        for table in self.tables:
            table.undo()
        kept, self._ready = self.kept, []
        now = min(kept.now, steady_clock())
        self._draft = Progress(dict(kept.counters), now, kept.on_wall_clock, kept.crowded)

    def keeping(self) -> list[Step]:
        steps = [table.keeping() for table in self.tables]
        return [*steps, partial(setattr, self, "kept", self._draft)]

    def predict(self, rows: Entries, skipped: int, on_wall_clock: bool) -> None:
        draft, clock = self._draft, steady_clock()
        draft.counters["skipped"] += skipped
        draft.on_wall_clock = on_wall_clock
        for some in _in_chunks(rows):
            # As if the rows came one by one. One that is ahead of the clock ends no wait early.
            nows = np.maximum.accumulate(np.maximum(np.minimum(some.times, clock), draft.now))
            if draft.now == -math.inf:
                self.advance(float(nows[0]))
            met = self.predictions.meet(some, nows, self.ttl, self.labels, self.finished)
            self._match(*met)
            self.advance(float(nows[-1]))

    def label(self, rows: Entries, skipped: int) -> None:
        draft = self._draft
        draft.counters["skipped"] += skipped
        if draft.on_wall_clock:
            self.advance(steady_clock())
        for some in _in_chunks(rows._replace(times=np.full(len(rows.ids), draft.now))):
            labels, predictions, repeats = self.labels.meet(
                some, some.times, self.ttl, self.predictions, self.finished
            )
            self._match(predictions, labels, repeats)

    def _match(self, predictions: Entries | None, labels: Entries | None, repeats: int) -> None:
        counters = self._draft.counters
        counters["duplicates"] += repeats
        if predictions and labels:
            counters["matched"] += len(labels.ids)
            file = self._ready.append if self.default_label is None else self.pairs.add
            file(predictions.also(**labels.values))

    def advance(self, now: float) -> None:
        draft = self._draft
        # Labels that came before any prediction had no time to wait from.
        if draft.now == -math.inf < now and (early := self.labels.take_oldest(math.inf)):
            self.labels.add(early._replace(times=np.full(len(early.ids), now)))
        draft.now = max(draft.now, now)
        cutoff = draft.now - self.ttl
        self.finished.take_oldest(cutoff)
        draft.counters["unmatched"] += _count(self.labels.take_oldest(cutoff))
        if over := self.predictions.take_oldest(cutoff):
            draft.counters["expired"] += len(over.ids)
            if self.default_label is not None:
                self._ready.append(over.also(label=self._default.repeat(len(over.ids), axis=0)))

    def finish(self) -> Entries | None:
        """Return the new pairs, oldest first, or a newer one could make an older one late."""
        draft, never, capacity = self._draft, -math.inf, self.capacity
        evicted = _count(self.predictions.take_oldest(never, capacity))
        draft.counters["evicted"] += evicted
        draft.counters["unmatched"] += _count(self.labels.take_oldest(never, capacity))
        self.finished.take_oldest(never, capacity)
        settled = self.pairs.take_oldest(self.predictions.oldest)
        too_many = self.pairs.take_oldest(never, capacity)
        draft.crowded |= bool(evicted or too_many)
        ready, self._ready = [*self._ready, *filter(None, (settled, too_many))], []
        if not ready:
            return None
        pairs = _joined(ready)
        return pairs.take(np.argsort(pairs.times, kind="stable")) if len(pairs.ids) > 1 else pairs


def _joined(parts: list[Entries]) -> Entries:
    if len(parts) == 1:
        return parts[0]
    ids, times, values = zip(*parts, strict=True)
    columns = {name: np.concatenate([each[name] for each in values]) for name in values[0]}
    return Entries(np.concatenate(ids), np.concatenate(times), columns)


def _in_chunks(rows: Entries) -> list[Entries]:
    starts = range(0, len(rows.ids), _ROWS_AT_ONCE)
    if len(starts) == 1:
        return [rows]
    return [rows.mapped(itemgetter(slice(start, start + _ROWS_AT_ONCE))) for start in starts]


def _count(entries: Entries | None) -> int:
    return len(entries.ids) if entries else 0
