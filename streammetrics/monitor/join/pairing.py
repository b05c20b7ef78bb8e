"""The state of a `LabelJoin`: who waits for whom, on what clock, and what became of the rest."""

import dataclasses
import math
import threading
from collections.abc import Hashable, Sequence
from functools import partial
from operator import delitem, itemgetter

import numpy as np

from streammetrics.inputs.clock import steady_clock
from streammetrics.inputs.ids import of_each
from streammetrics.monitor.join.checking import as_objects
from streammetrics.monitor.join.waiting import Entries, Waiting
from streammetrics.runtime.aliases import Floats
from streammetrics.runtime.signals import Step

COUNTERS = ("matched", "expired", "evicted", "unmatched", "duplicates", "skipped")

_ROWS_AT_ONCE = 1 << 15  # Each table must have room for all of them.
_MOST_SINGLES = 2048

# A row that came alone: its id and time; and a score and a key, or else NaN and a label.
Single = tuple[object, float, float, object]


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
        self.singles: list[Single] = []  # They come before any other change.
        self.most_singles, self._singles_taken = min(capacity // 100, _MOST_SINGLES), 0
        self.horizon = math.inf  # Predictions move the clock no further.

    @property
    def is_changing(self) -> bool:
        return self._changing.locked()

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
        singles = self.singles.copy()
        self._singles_taken = len(singles)
        if singles:
            self._take_singles(singles)

    def _take_singles(self, singles: list[Single]) -> None:
        """Labels go first, each as of its own moment, and wait for any prediction among these."""
        ids, times, scores, values = zip(*singles, strict=True)
        rows = Entries(of_each(ids), np.array(times), {"score": np.array(scores)})
        nows, own = self._nows(rows.times), as_objects(values)
        labelled, scored = map(
            np.flatnonzero, (missing := np.isnan(rows.values["score"]), ~missing)
        )
        labels = Entries(rows.ids[labelled], nows[labelled], {"label": own[labelled]})
        self._meet_labels(labels)
        predictions = rows.take(scored).also(weight=np.full(len(scored), np.nan), key=own[scored])
        self._meet_predictions(predictions, nows[scored])
        self.advance(float(nows[-1]))

    def _nows(self, times: Floats) -> Floats:
        """As if the rows came one by one. One that is ahead of the clock ends no wait early."""
        clock = min(steady_clock(), self.horizon)
        return np.maximum.accumulate(np.maximum(np.minimum(times, clock), self._draft.now))

    def _meet_predictions(self, rows: Entries, nows: Floats) -> None:
        self._match(*self.predictions.meet(rows, nows, self.ttl, self.labels, self.finished))

    def _meet_labels(self, rows: Entries) -> None:
        labels, predictions, repeats = self.labels.meet(
            rows, rows.times, self.ttl, self.predictions, self.finished
        )
        self._match(predictions, labels, repeats)

    def keeping(self) -> list[Step]:
        steps = [table.keeping() for table in self.tables]
        steps.append(partial(delitem, self.singles, slice(self._singles_taken)))
        return [*steps, partial(setattr, self, "kept", self._draft)]

    def predict(self, rows: Entries, skipped: int, on_wall_clock: bool) -> None:
        draft = self._draft
        draft.counters["skipped"] += skipped
        draft.on_wall_clock = on_wall_clock
        for some in _in_chunks(rows):
            nows = self._nows(some.times)
            if draft.now == -math.inf:
                self.advance(float(nows[0]))
            self._meet_predictions(some, nows)
            self.advance(float(nows[-1]))

    def label(self, rows: Entries, skipped: int) -> None:
        draft = self._draft
        draft.counters["skipped"] += skipped
        if draft.on_wall_clock:
            self.advance(steady_clock())
        for some in _in_chunks(rows._replace(times=np.full(len(rows.ids), draft.now))):
            self._meet_labels(some)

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
