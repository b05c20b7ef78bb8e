"""The state of a `LabelJoin`: who waits for whom, on what clock, and what became of the rest."""

import dataclasses
import math
import threading
from collections.abc import Hashable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from streammetrics.aliases import Json
from streammetrics.inputs import names
from streammetrics.inputs.clock import moment
from streammetrics.inputs.settings import Settings
from streammetrics.monitor.join_input import Prediction, check_labels
from streammetrics.monitor.waiting import Waiting
from streammetrics.shards.container import Arrays
from streammetrics.signals import Step
from streammetrics.stores.state import require, whole

COUNTERS = ("matched", "expired", "evicted", "unmatched", "duplicates", "skipped")


class Pair(NamedTuple):
    time: float
    prediction: Prediction
    label: Hashable


@dataclasses.dataclass
class Progress:
    counters: dict[str, int]
    now: float = -math.inf
    on_wall_clock: bool = False


class Pairing:
    """Changes start with `begin`, and count for nothing until the steps of `keeping` are taken."""

    def __init__(self, ttl: float, capacity: int, default_label: Hashable) -> None:
        self.ttl, self.capacity, self.default_label = ttl, capacity, default_label
        self.predictions: Waiting[Prediction] = Waiting()
        self.labels: Waiting[Hashable] = Waiting()
        self.finished: Waiting[None] = Waiting()
        self._tables = self.predictions, self.labels, self.finished
        self.kept = self._draft = Progress(dict.fromkeys(COUNTERS, 0))
        self._pairs: list[Pair] = []
        self._changing = threading.Lock()

    def changing(self) -> "threading.Lock":
        """Hold the result, and first the owner's lock, for the length of a change."""
        if self._changing.locked():
            raise RuntimeError("a signal handler cannot change a LabelJoin that is being changed")
        return self._changing

    def begin(self) -> None:
        """Undo whatever an interrupted change has left."""
        for table in self._tables:
            table.undo()
        kept, self._pairs = self.kept, []
        self._draft = Progress(dict(kept.counters), kept.now, kept.on_wall_clock)

    def keeping(self) -> list[Step]:
        clearing = [table.replaced.clear for table in self._tables]
        return [*clearing, partial(setattr, self, "kept", self._draft)]

    def predict(
        self, rows: list[tuple[Hashable, float, Prediction]], skipped: int, on_wall_clock: bool
    ) -> None:
        draft = self._draft
        draft.counters["skipped"] += skipped
        draft.on_wall_clock = on_wall_clock
        for id, when, prediction in rows:
            if when > draft.now:
                self.advance(when)
            if id in self.predictions or id in self.finished:
                draft.counters["duplicates"] += 1
            elif id in self.labels:
                self._match(id, Pair(when, prediction, self.labels.take(id).value))
            else:
                self.predictions.add(id, when, prediction)
        self.advance(draft.now)

    def label(self, rows: Iterable[tuple[Hashable, Hashable, bool]], wall_clock: float) -> None:
        draft = self._draft
        if draft.on_wall_clock:
            self._end_waits(wall_clock)
        for id, label, is_good in rows:
            if not is_good:
                draft.counters["skipped"] += 1
            elif id in self.predictions:
                entry = self.predictions.take(id)
                self._match(id, Pair(entry.time, entry.value, label))
            elif id in self.labels or id in self.finished:
                draft.counters["duplicates"] += 1
            else:
                self.labels.add(id, draft.now, label)

    def advance(self, now: float) -> None:
        if self._draft.now == -math.inf < now:
            # Labels that came before any prediction had no time to wait from.
            for entry in self.labels.take_before(math.inf):
                self.labels.add(entry.id, now, entry.value)
        self._end_waits(now)

    def _end_waits(self, now: float) -> None:
        draft = self._draft
        draft.now = max(draft.now, now)
        cutoff = draft.now - self.ttl
        self.finished.take_before(cutoff)
        draft.counters["unmatched"] += len(self.labels.take_before(cutoff))
        over = self.predictions.take_before(cutoff)
        draft.counters["expired"] += len(over)
        if self.default_label is not None:
            self._pairs += [Pair(entry.time, entry.value, self.default_label) for entry in over]

    def _match(self, id: Hashable, pair: Pair) -> None:
        self._draft.counters["matched"] += 1
        self.finished.add(id, self._draft.now, None)
        self._pairs.append(pair)

    def finish(self) -> list[Pair]:
        """Return the new pairs, oldest first, or a newer one could make an older one late."""
        self._draft.counters["evicted"] += self.predictions.shrink_to(self.capacity)
        self._draft.counters["unmatched"] += self.labels.shrink_to(self.capacity)
        self.finished.shrink_to(self.capacity)
        pairs, self._pairs = self._pairs, []
        return sorted(pairs, key=lambda pair: pair.time)

    def to_shard(self) -> tuple[Json, Arrays]:
        predictions, labels, kept = self.predictions.in_order(), self.labels.in_order(), self.kept
        ids, times = [], []
        for table in (predictions, labels, self.finished.in_order()):
            ids += [names.to_json(entry.id) for entry in table]
            times += [entry.time for entry in table]
        return {
            "now": kept.now if kept.now > -math.inf else None,
            "on_wall_clock": kept.on_wall_clock,
            "counters": kept.counters,
            "ids": ids,
            "weights": [entry.value.weight for entry in predictions],
            "keys": [names.to_json(entry.value.key) for entry in predictions],
            "labels": [names.to_json(entry.value) for entry in labels],
        }, {
            "times": np.array(times, np.float64),
            "scores": np.array([entry.value.score for entry in predictions], np.float64).ravel(),
        }

    def restore(self, state: Json, arrays: Arrays, settings: Settings) -> None:
        counters = {name: whole(state["counters"][name], name) for name in COUNTERS}
        now = -math.inf if state["now"] is None else moment(state["now"], "now")
        self.kept = Progress(counters, now, bool(state["on_wall_clock"]))
        task, pending, scores, times = (
            settings.task,
            len(state["keys"]),
            arrays["scores"],
            arrays["times"],
        )
        require(not np.isnan(scores).any() and not np.isnan(times).any(), "a pending row is NaN")
        scores = scores.reshape((pending, task.width) if task.columns and task.curves else pending)
        require(
            task.curves or np.isin(scores, range(task.width)).all(), "a pending class is unknown"
        )
        keys, labels = (list(map(names.from_json, state[name])) for name in ("keys", "labels"))
        require(all(w is None or 0 <= w < math.inf for w in state["weights"]), "a weight is bad")
        check_labels(dataclasses.replace(settings, on_invalid="raise"), labels, len(labels))
        require(pending + len(labels) <= len(times), "pending rows lack ids")
        entries = list(zip(map(names.from_json, state["ids"]), times.tolist(), strict=True))
        predictions = zip(scores.tolist(), state["weights"], keys, strict=True)
        for entry, prediction in zip(entries[:pending], predictions, strict=True):
            self.predictions.add(*entry, Prediction(*prediction))
        for entry, label in zip(entries[pending:], labels, strict=False):
            self.labels.add(*entry, label)
        for entry in entries[pending + len(labels) :]:
            self.finished.add(*entry, None)
        for table in self._tables:
            table.replaced.clear()
