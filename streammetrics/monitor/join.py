"""Pair predictions with labels that arrive separately."""

import math
from time import time as clock
from typing import Any, Self

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, Stored
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs import names
from streammetrics.inputs.clock import Duration, duration, moment
from streammetrics.monitor.join_input import check_labels, check_predictions, plain_ids
from streammetrics.monitor.timed import Timed
from streammetrics.monitor.waiting import Entry, Waiting
from streammetrics.monitor.window import Window
from streammetrics.shards import container
from streammetrics.shards.records import Records, require, whole

COUNTERS = ("matched", "expired", "evicted", "unmatched", "duplicates", "skipped")
_CLOCK_TOLERANCE = 60.0


class LabelJoin(Stored, stored_as="join"):
    """Pairs predictions and labels by id, whichever comes first, and updates `target` with each.

    A pair is filed under its prediction's time and segment. One process owns a join.

    Args:
        target: An accumulator, Window, Decay or Segments.
        ttl: How long a prediction waits for its label, a label for its prediction, and a finished
            id is remembered. It runs on the newest prediction's time; see `expire`.
        capacity: The most that are kept of each of those three. The oldest go first.
        default_label: The label of predictions whose `ttl` ends, where only positives get one.

    >>> from streammetrics import BinaryMetrics
    >>> j = LabelJoin(BinaryMetrics(), ttl=3600)
    >>> j.predict(["a", "b", "c"], [0.9, 0.2, 0.6])
    >>> j.label(["b", "a", "a"], [0, 1, 1])
    >>> j.target.count, j.pending, j.duplicates
    (2, 1, 1)
    """

    def __init__(
        self, target: Any, ttl: Duration, capacity: int = 1_000_000, default_label: Any = None
    ) -> None:
        if not isinstance(target, Mergeable) or target._settings.kind == "scores":
            raise TypeError(f"target must be an object that takes labels; got {target!r:.100}")
        if not isinstance(capacity, int | np.integer) or capacity < 1:
            raise ValueError(f"capacity must be a whole number of at least 1; got {capacity!r}")
        self._target: Any = target
        self._ttl, self._capacity = duration(ttl, "ttl"), int(capacity)
        self._lock = target._lock  # A thread may hold only one object's lock.
        part = target._overflow if isinstance(target, Segments) else target
        if isinstance(part, Window) and part.keep < self._ttl:
            raise ValueError(
                f"the window is kept for {part.keep:g} s, less than ttl={self._ttl:g}, so late "
                f"labels would be dropped. Give it keep={self._ttl:g} or a longer delay"
            )
        self._timed = isinstance(part, Timed)
        self._tolerance = part._tolerance if isinstance(part, Timed) else _CLOCK_TOLERANCE
        self._default_label: Any = None
        if default_label is not None:
            settings = target._settings
            if settings.kind == "multilabel" and np.ndim(default_label) == 0:
                default_label = [default_label] * settings.width
            try:
                self._default_label = check_labels(
                    settings.with_on_invalid("raise"), [default_label], 1
                )[0][0]
            except ValueError as error:
                raise ValueError(f"default_label is not a valid label: {error}") from None
        self._predictions, self._labels, self._finished = Waiting(), Waiting(), Waiting()
        self._now = -math.inf
        self._on_wall_clock = False
        self._counters = dict.fromkeys(COUNTERS, 0)

    @property
    def target(self) -> Any:
        return self._target

    @property
    def pending(self) -> int:
        """Predictions that wait for a label."""
        return len(self._predictions)

    @property
    def pending_labels(self) -> int:
        """Labels that wait for a prediction."""
        return len(self._labels)

    @property
    def matched(self) -> int:
        """Pairs made."""
        return self._counters["matched"]

    @property
    def expired(self) -> int:
        """Predictions whose `ttl` ended; they were filed under `default_label`, if there is one."""
        return self._counters["expired"]

    @property
    def evicted(self) -> int:
        """Predictions pushed out by `capacity`, and never labelled."""
        return self._counters["evicted"]

    @property
    def unmatched(self) -> int:
        """Labels given up on: their prediction never came, or had already gone."""
        return self._counters["unmatched"]

    @property
    def duplicates(self) -> int:
        """Repeats of a label or a prediction. The first one counts."""
        return self._counters["duplicates"]

    @property
    def skipped(self) -> int:
        """Bad predictions and labels, where the target has ``on_invalid="skip"``."""
        return self._counters["skipped"]

    def predict(
        self, ids: Any, scores: Any, time: Any = None, key: Any = None, sample_weight: Any = None
    ) -> None:
        """Record one prediction or a batch. A bad batch raises ValueError and changes nothing."""
        if key is not None and not isinstance(self._target, Segments):
            raise TypeError("key= needs a target that is Segments")
        ids = plain_ids(ids)
        rows = check_predictions(
            self._target._settings, ids, scores, time, key, sample_weight, self._tolerance
        )
        with self._lock:
            self._counters["skipped"] += len(ids) - len(rows)
            self._on_wall_clock = time is None
            if rows and self._now == -math.inf:
                self._start_clock(rows[0][1])
            pairs = []
            for id, when, value in rows:
                if when > self._now:
                    pairs += self._advance(when)
                if id in self._predictions or id in self._finished:
                    self._counters["duplicates"] += 1
                elif id in self._labels:
                    pairs.append(
                        self._match(Entry(when, 0, id, value), self._labels.take(id).value)
                    )
                else:
                    self._predictions.add(id, when, value)
            self._finish(pairs + self._advance(self._now))

    def label(self, ids: Any, labels: Any) -> None:
        """Record one label or a batch. A bad batch raises ValueError and changes nothing."""
        ids = plain_ids(ids)
        values, good = check_labels(self._target._settings, labels, len(ids))
        with self._lock:
            pairs = self._advance(clock()) if self._on_wall_clock else []
            for id, label, is_good in zip(ids, values, good, strict=True):
                if not is_good:
                    self._counters["skipped"] += 1
                elif id in self._predictions:
                    pairs.append(self._match(self._predictions.take(id), label))
                elif id in self._labels or id in self._finished:
                    self._counters["duplicates"] += 1
                else:
                    self._labels.add(id, self._now, label)
            self._finish(pairs)

    def expire(self, now: Any = None) -> None:
        """End the waits that are over at `now` (default: the clock), if traffic has stopped."""
        now = clock() if now is None else moment(now, "now")
        with self._lock:
            if self._now == -math.inf:
                self._start_clock(now)
            self._finish(self._advance(now))

    def _start_clock(self, now: float) -> None:
        """Labels that came before any prediction had no time to wait from."""
        for entry in self._labels.take_before(math.inf):
            self._labels.add(entry.id, now, entry.value)

    def _advance(self, now: float) -> list[tuple[Entry, Any]]:
        self._now = max(self._now, now)
        cutoff = self._now - self._ttl
        self._finished.take_before(cutoff)
        self._counters["unmatched"] += len(self._labels.take_before(cutoff))
        over = self._predictions.take_before(cutoff)
        self._counters["expired"] += len(over)
        return [] if self._default_label is None else [(e, self._default_label) for e in over]

    def _match(self, prediction: Entry, label: Any) -> tuple[Entry, Any]:
        self._counters["matched"] += 1
        self._finished.add(prediction.id, self._now)
        return prediction, label

    def _finish(self, pairs: list[tuple[Entry, Any]]) -> None:
        self._counters["evicted"] += self._predictions.shrink_to(self._capacity)
        self._counters["unmatched"] += self._labels.shrink_to(self._capacity)
        self._finished.shrink_to(self._capacity)
        if not pairs:
            return
        pairs.sort(key=lambda pair: pair[0].time)  # Or a newer pair could make an older one late.
        scores, weights, keys = zip(*(entry.value for entry, _ in pairs), strict=True)
        weighted = any(weight is not None for weight in weights)
        batch = self._target._line_up(
            [label for _, label in pairs],
            list(scores),
            [1.0 if weight is None else weight for weight in weights] if weighted else None,
            None,
            [entry.time for entry, _ in pairs] if self._timed else None,
            list(keys),
        )
        batch.latest_time = math.inf  # Checked on arrival; the clock may have been set back since.
        self._target._add_batch(batch)

    def __repr__(self) -> str:
        return f"<LabelJoin with {self.pending:,} pending, into {self._target!r}>"

    def _to_shard(self) -> tuple[dict[str, Any], container.Arrays]:
        with self._lock:
            target, counters, now = self._target._copy(), dict(self._counters), self._now
            predictions, labels = self._predictions.in_order(), self._labels.in_order()
            finished = self._finished.in_order()
        header, arrays = target._to_shard()
        entries = predictions + labels + finished
        arrays["times"] = np.array([entry.time for entry in entries], np.float64)
        arrays["scores"] = np.array([entry.value[0] for entry in predictions], np.float64).ravel()
        own = {"type": "join", "ttl": self._ttl, "capacity": self._capacity}
        return {
            "object": own | {"default_label": names.to_json(self._default_label)},
            "target": header,
            "state": {
                "now": now if now > -math.inf else None,
                "on_wall_clock": self._on_wall_clock,
                "counters": counters,
                "ids": [names.to_json(entry.id) for entry in entries],
                "weights": [entry.value[1] for entry in predictions],
                "keys": [names.to_json(entry.value[2]) for entry in predictions],
                "labels": [names.to_json(entry.value) for entry in labels],
            },
        }, arrays

    @classmethod
    def _from_shard(cls, header: dict[str, Any], records: Records) -> Self:
        own, state = header["object"], header["state"]
        target = Stored._types[header["target"]["object"]["type"]]._from_shard(
            header["target"], records
        )
        join = cls(target, own["ttl"], own["capacity"], names.from_json(own["default_label"]))
        join._now = -math.inf if state["now"] is None else moment(state["now"], "now")
        join._on_wall_clock = bool(state["on_wall_clock"])
        join._counters = {name: whole(state["counters"][name], name) for name in COUNTERS}
        settings, pending = join._target._settings, len(state["keys"])
        scores, times = records.arrays["scores"], records.arrays["times"]
        require(not np.isnan(scores).any() and not np.isnan(times).any(), "a pending row is NaN")
        scores = scores.reshape((pending, settings.width) if settings.columns else pending)
        keys, labels = (list(map(names.from_json, state[name])) for name in ("keys", "labels"))
        require(all(w is None or 0 <= w < math.inf for w in state["weights"]), "a weight is bad")
        check_labels(settings.with_on_invalid("raise"), labels, len(labels))
        values = [*zip(scores.tolist(), state["weights"], keys, strict=True), *labels]
        require(len(values) <= len(times), "pending rows lack ids")
        for i, (id, time) in enumerate(zip(state["ids"], times.tolist(), strict=True)):
            if i < len(values):
                table = join._predictions if i < pending else join._labels
                table.add(names.from_json(id), time, values[i])
            else:
                join._finished.add(names.from_json(id), time)
        return join
