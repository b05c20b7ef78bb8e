"""Pair predictions with labels that arrive separately."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from time import time as clock
from typing import Generic, Self, TypeVar

import numpy as np

from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import (
    Mergeable,
    holder_of,
    like,
    lined_up,
    settings_of,
    state_of,
)
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import Stored
from streammetrics.aliases import Duration, Json, Labels, Numbers, Time, Times
from streammetrics.inputs import names
from streammetrics.inputs.clock import duration, moment
from streammetrics.monitor.join_input import check_labels, check_predictions, plain_ids
from streammetrics.monitor.pairing import Pairing
from streammetrics.monitor.window import Window
from streammetrics.shards import records
from streammetrics.shards.container import Arrays
from streammetrics.signals import in_one_step

_CLOCK_TOLERANCE = 60.0
_Target = TypeVar("_Target", bound=Mergeable)


class LabelJoin(Stored, Generic[_Target], stored_as="join"):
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

    _own_attributes = ("_target", "_pairing")

    def __init__(
        self,
        target: _Target,
        ttl: Duration,
        capacity: int = 1_000_000,
        default_label: Labels = None,
    ) -> None:
        if not isinstance(target, Mergeable) or not settings_of(target).task.labelled:
            raise TypeError(f"target must be an object that takes labels; got {target!r:.100}")
        if not isinstance(capacity, int | np.integer) or capacity < 1:
            raise ValueError(f"capacity must be a whole number of at least 1; got {capacity!r}")
        seconds, part = (
            duration(ttl, "ttl"),
            target.overflow if isinstance(target, Segments) else target,
        )
        if isinstance(part, Window) and part.keep < seconds:
            raise ValueError(
                f"the window is kept for {part.keep:g} s, less than ttl={seconds:g}, so late "
                f"labels would be dropped. Give it keep={seconds:g} or a longer delay"
            )
        if settings_of(target).task.class_axis not in (None, 1, -1):
            raise ValueError(
                "a LabelJoin takes a row of scores per id, so class_axis must be 1 or -1"
            )
        self._target = target
        self._pairing = Pairing(seconds, int(capacity), _checked_default(target, default_label))

    @property
    def target(self) -> _Target:
        """The object that the pairs go to."""
        return self._target

    @property
    def pending(self) -> int:
        """Predictions that wait for a label."""
        return len(self._pairing.predictions)

    @property
    def pending_labels(self) -> int:
        """Labels that wait for a prediction."""
        return len(self._pairing.labels)

    @property
    def matched(self) -> int:
        """Pairs made."""
        return self._pairing.kept.counters["matched"]

    @property
    def expired(self) -> int:
        """Predictions whose `ttl` ended; they were filed under `default_label`, if there is one."""
        return self._pairing.kept.counters["expired"]

    @property
    def evicted(self) -> int:
        """Predictions pushed out by `capacity`, and never labelled."""
        return self._pairing.kept.counters["evicted"]

    @property
    def unmatched(self) -> int:
        """Labels given up on: their prediction never came, or had already gone."""
        return self._pairing.kept.counters["unmatched"]

    @property
    def duplicates(self) -> int:
        """Repeats of a label or a prediction. The first one counts."""
        return self._pairing.kept.counters["duplicates"]

    @property
    def skipped(self) -> int:
        """Bad predictions and labels, where the target has ``on_invalid="skip"``."""
        return self._pairing.kept.counters["skipped"]

    def predict(
        self,
        ids: Labels,
        scores: Numbers,
        time: Times | None = None,
        key: Labels = None,
        sample_weight: Numbers | None = None,
    ) -> None:
        """Record one prediction or a batch. A bad batch raises ValueError and changes nothing."""
        if key is not None and not isinstance(self._target, Segments):
            raise TypeError("key= needs a target that is Segments")
        known, ahead = plain_ids(ids), holder_of(self._target).tolerance or _CLOCK_TOLERANCE
        settings = settings_of(self._target)
        rows = check_predictions(settings, known, scores, time, key, sample_weight, ahead)
        self._change(lambda: self._pairing.predict(rows, len(known) - len(rows), time is None))

    def label(self, ids: Labels, labels: Labels) -> None:
        """Record one label or a batch. A bad batch raises ValueError and changes nothing."""
        known = plain_ids(ids)
        rows = zip(known, *check_labels(settings_of(self._target), labels, len(known)), strict=True)
        self._change(lambda: self._pairing.label(rows, clock()))

    def expire(self, now: Time | None = None) -> None:
        """End the waits that are over at `now` (default: the clock), if traffic has stopped."""
        seconds = clock() if now is None else moment(now, "now")
        self._change(lambda: self._pairing.advance(seconds))

    def _change(self, work: Callable[[], None]) -> None:
        """The waiting rows and the target move together, or neither does."""
        holder, pairing = holder_of(self._target), self._pairing
        with holder.lock, pairing.changing():  # A thread may hold only one object's lock.
            try:
                pairing.begin()
                work()
                if not (pairs := pairing.finish()):
                    return in_one_step(*pairing.keeping())
                times, predictions, labels = map(list, zip(*pairs, strict=True))
                scores, weights, keys = map(list, zip(*predictions, strict=True))
                if not holder.task.curves:
                    scores = [(holder.task.columns or ())[int(place)] for place in scores]
                weighted = any(weight is not None for weight in weights)
                amounts = [1.0 if w is None else w for w in weights] if weighted else None
                timed = None if holder.tolerance is None else times
                batch = lined_up(self._target, labels, scores, amounts, None, timed)
                batch.latest_time = math.inf  # Checked on arrival; the clock may have gone back.
                if isinstance(self._target, Segments):
                    batch.set_keys(keys)
                holder.add(batch, *pairing.keeping())
            except BaseException:
                pairing.begin()
                raise

    def __repr__(self) -> str:
        return f"<LabelJoin with {self.pending:,} pending, into {self._target!r}>"

    def _to_shard(self) -> tuple[Json, Arrays]:
        pairing = self._pairing
        with holder_of(self._target).lock:
            target, (state, pending) = state_of(self._target), pairing.to_shard()
        header, arrays = records.to_shard(target)
        own = {"type": "join", "ttl": pairing.ttl, "capacity": pairing.capacity}
        own["default_label"] = names.to_json(pairing.default_label)
        return {"object": own, "target": header, "state": state}, arrays | pending

    @classmethod
    def _from_shard(cls, header: Json, arrays: Arrays, from_file: bool) -> Self:
        own, state = header["object"], records.from_shard(header["target"], arrays)
        target: _Target = like(None, state, Origins(state.rows))
        join = cls(target, own["ttl"], own["capacity"], names.from_json(own["default_label"]))
        join._pairing.restore(header["state"], arrays, state.settings)
        return join


def _checked_default(target: Mergeable, label: Labels) -> Hashable:
    if label is None:
        return None
    settings = dataclasses.replace(settings_of(target), on_invalid="raise")
    if settings.task.by_entry and np.ndim(np.array(label, object)) == 0:
        label = [label] * settings.task.width
    try:
        return check_labels(settings, [label], 1)[0][0]
    except ValueError as error:
        raise ValueError(f"default_label is not a valid label: {error}") from None
