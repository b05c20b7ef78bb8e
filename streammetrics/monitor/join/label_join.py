"""Pair predictions with labels that arrive separately."""

from __future__ import annotations

import dataclasses
import math
import uuid
from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar, cast

import numpy as np

from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import (
    Mergeable,
    holder_of,
    like,
    settings_of,
    state_of,
)
from streammetrics.accumulators.segments import Segments
from streammetrics.accumulators.stored import Stored
from streammetrics.inputs import names
from streammetrics.inputs.arrays import factorize
from streammetrics.inputs.checking import Checked, encoded
from streammetrics.inputs.clock import duration, moment, plain_time, steady_clock
from streammetrics.inputs.ids import fingerprints
from streammetrics.inputs.keys import check_length, is_plain
from streammetrics.inputs.rows import Rows
from streammetrics.monitor.join import storing
from streammetrics.monitor.join.checking import (
    blank_tables,
    checked_labels,
    checked_predictions,
)
from streammetrics.monitor.join.pairing import Pairing, Progress, Single
from streammetrics.monitor.join.waiting import Entries
from streammetrics.monitor.window import Window
from streammetrics.runtime.aliases import Duration, Json, Labels, Numbers, Time, Times
from streammetrics.runtime.limits import MAX_WAITING
from streammetrics.runtime.signals import in_one_step
from streammetrics.runtime.warn import warn_caller
from streammetrics.shards import decoder, encoder
from streammetrics.shards.container import Arrays

_CLOCK_TOLERANCE = 60.0
_FLOATS = (float, np.float32)
_PLAIN_IDS = {str, int, bytes, uuid.UUID}
_Target = TypeVar("_Target", bound=Mergeable)


class LabelJoin(Stored, Generic[_Target], stored_as="join"):
    """Pairs predictions and labels by id, whichever comes first, and updates `target` with each.

    A pair is filed under its prediction's time and segment. One process owns a join. An id is
    its text, so 7 and "7" match.

    Args:
        target: An accumulator, Window, Decay or Segments.
        ttl: How long a prediction waits for its label, a label for its prediction, and a finished
            id is remembered. It runs on the newest prediction's time; see `expire`.
        capacity: The most that are kept of each of those three. The oldest go first.
        default_label: The label of predictions whose `ttl` ends, where only positives get one.
            A pair then waits until all older predictions are settled, or the newest rows would
            all be positives. Give a window ``delay=ttl``.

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
        seconds = duration(ttl, "ttl")
        part = target.overflow if isinstance(target, Segments) else target
        if isinstance(part, Window) and part.keep < seconds:
            raise ValueError(
                f"the window is kept for {part.keep:g} s, less than ttl={seconds:g}, so late "
                f"labels would be dropped. Give it keep={seconds:g} or a longer delay"
            )
        if (
            default_label is not None
            and isinstance(part, Window)
            and part.span + part.delay <= seconds
        ):
            warn_caller(
                f"with default_label, rows reach the window up to ttl={seconds:g} s late, when its "
                f"default view has passed them. Give it delay={seconds:g}",
                UserWarning,
            )
        if settings_of(target).task.class_axis not in (None, 1, -1):
            raise ValueError(
                "a LabelJoin takes a row of scores per id, so class_axis must be 1 or -1"
            )
        self._target = target
        default, tables = _checked_default(target, default_label), blank_tables(settings_of(target))
        self._pairing = Pairing(seconds, min(int(capacity), MAX_WAITING), default, tables)

    @property
    def target(self) -> _Target:
        """The object that the pairs go to."""
        return self._target

    @property
    def pending(self) -> int:
        """Predictions that wait for a label."""
        return len(self._settled().predictions)

    @property
    def pending_labels(self) -> int:
        """Labels that wait for a prediction."""
        return len(self._settled().labels)

    @property
    def pending_pairs(self) -> int:
        """With a `default_label`, matched pairs that wait for older predictions to be settled."""
        return len(self._settled().pairs)

    @property
    def matched(self) -> int:
        """Pairs made."""
        return self._settled().kept.counters["matched"]

    @property
    def expired(self) -> int:
        """Predictions whose `ttl` ended; they were filed under `default_label`, if there is one."""
        return self._settled().kept.counters["expired"]

    @property
    def evicted(self) -> int:
        """Predictions pushed out by `capacity`, and never labelled. The first gives a warning."""
        return self._settled().kept.counters["evicted"]

    @property
    def unmatched(self) -> int:
        """Labels given up on: their prediction never came, or had already gone."""
        return self._settled().kept.counters["unmatched"]

    @property
    def duplicates(self) -> int:
        """Repeats of a label or a prediction. The first one counts."""
        return self._settled().kept.counters["duplicates"]

    @property
    def skipped(self) -> int:
        """Bad predictions and labels, where the target has ``on_invalid="skip"``."""
        return self._settled().kept.counters["skipped"]

    def predict(
        self,
        ids: Labels,
        scores: Numbers,
        time: Times | None = None,
        key: Labels = None,
        sample_weight: Numbers | None = None,
    ) -> None:
        """Record one prediction or a batch. A bad batch raises ValueError and changes nothing.

        Args:
            ids: One id, or one per row.
            scores: A score per id, or (ids, classes) if the target has classes or labels.
            time: One time, or one per id, as for `Window.update`; by default, now.
            key: For a target that is Segments: one key, or one per id.
            sample_weight: A weight per id.
        """
        target = self._target
        if key is not None and not isinstance(target, Segments):
            raise TypeError("key= needs a target that is Segments")
        holder, parts = holder_of(target), target.names if isinstance(target, Segments) else None
        ahead = holder.tolerance or _CLOCK_TOLERANCE
        if isinstance(scores, _FLOATS) and scores == scores and sample_weight is None:
            plain = not holder.task.columns and (key is None or is_plain(key, parts))
            if plain and (seconds := plain_time(time, ahead)) is not None:
                check_length(key)
                if self._took((ids, seconds, float(scores), key), on_wall_clock=time is None):
                    return
        known = fingerprints(ids)
        rows = checked_predictions(
            settings_of(target), known, scores, time, key, parts, sample_weight, ahead
        )
        self._change(lambda: self._pairing.predict(rows, len(known) - len(rows.ids), time is None))

    def label(self, ids: Labels, labels: Labels) -> None:
        """Record one label or a batch. A bad batch raises ValueError and changes nothing.

        Args:
            ids: One id, or one per row.
            labels: One for all, or one per id; for multilabel, shaped (ids, labels).

        >>> from streammetrics import BinaryMetrics
        >>> j = LabelJoin(BinaryMetrics(on_invalid="skip"), ttl=60)
        >>> j.label(["a", "b", "c"], [1, 0, None])
        >>> j.predict("a", 0.9)
        >>> j.matched, j.pending_labels, j.skipped
        (1, 1, 1)
        """
        if type(labels) in (int, bool, str) and labels in holder_of(self._target).task.plain_labels:
            kept = self._pairing.kept
            now = cast(float, plain_time(None, 0)) if kept.on_wall_clock else kept.now
            if self._took((ids, now, math.nan, labels), kept.on_wall_clock):
                return
        known = fingerprints(ids)
        values, skipped = checked_labels(settings_of(self._target), labels, len(known))
        rows = Entries(known, np.empty(len(known)), {"label": values})
        rows = rows if skipped is None else rows.take(np.flatnonzero(~skipped))
        self._change(lambda: self._pairing.label(rows, len(known) - len(rows.ids)))

    def expire(self, now: Time | None = None) -> None:
        """End the waits that are over at `now` (default: the clock), if traffic has stopped.

        >>> from streammetrics import BinaryMetrics
        >>> j = LabelJoin(BinaryMetrics(), ttl=60, default_label=0)
        >>> j.predict(["a", "b"], [0.2, 0.9], time=[0, 10])
        >>> j.label(["b", "z"], [1, 1])
        >>> j.pending_pairs, j.target.count
        (1, 0)
        >>> j.expire(now=100)
        >>> j.expired, j.unmatched, j.evicted, j.target.count
        (1, 1, 0, 2)
        """
        seconds = steady_clock() if now is None else moment(now, "now")
        self._change(lambda: self._pairing.advance(seconds))

    def _took(self, single: Single, on_wall_clock: bool) -> bool:
        """Let a plain row wait for others, if its time is so near theirs that order hardly matters.

        Whatever reads the join or its target pairs them first.
        """
        holder, pairing = holder_of(self._target), self._pairing
        if type(single[0]) not in _PLAIN_IDS or holder.contents.settings.exact:
            return False
        with holder.lock:
            if len(pairing.singles) >= pairing.most_singles:
                if not pairing.most_singles:
                    return False
                self._settled()
            kept = pairing.kept
            near = abs(single[1] - kept.now) <= pairing.ttl / 4
            if not near or on_wall_clock != kept.on_wall_clock:
                return False
            holder.feeders[pairing] = self._settled
            pairing.singles.append(single)
        return True

    def _settled(self) -> Pairing:
        holder, pairing = holder_of(self._target), self._pairing
        if pairing in holder.feeders:
            with holder.lock:
                if pairing.singles and not pairing.is_changing:
                    self._change(lambda: None)
                if not pairing.singles:
                    holder.feeders.pop(pairing, None)
        return pairing

    def _change(self, work: Callable[[], None]) -> None:
        """The waiting rows and the target move together, or neither does."""
        holder, pairing = holder_of(self._target), self._pairing
        with holder.lock, pairing.changing():  # A thread may hold only one object's lock.
            before = pairing.kept
            pairing.begin()
            work()
            if pairs := pairing.finish():
                holder.add(Checked(self._rows_of(pairs)), *pairing.keeping())
            else:
                in_one_step(*pairing.keeping())
            after = pairing.kept
        _warn_of_losses(before, after, pairing.capacity)

    def _rows_of(self, pairs: Entries) -> Rows:
        """Each half was checked as it came."""
        holder, values, length = holder_of(self._target), pairs.values, len(pairs.ids)
        scores, unweighted = values["score"].reshape(length, -1), np.isnan(values["weight"])
        scores = scores if holder.task.curves else scores.astype(np.int64)
        sides, _, ignored = holder.task.decode(values["label"].reshape(length, -1))
        weights = None if unweighted.all() else np.where(unweighted, 1.0, values["weight"])[:, None]
        rows = Rows(sides, scores, weights, None if ignored is None else ~ignored)
        if holder.tolerance is not None:
            rows = rows._replace(times=pairs.times)
        if isinstance(self._target, Segments):
            key_names, keys = factorize(values["key"])
            rows = rows._replace(keys=keys, key_names=key_names)
        return encoded(holder.contents.settings, rows, scores)

    def __repr__(self) -> str:
        return f"<LabelJoin with {self.pending:,} pending, into {self._target!r}>"

    def _to_shard(self) -> tuple[Json, Arrays]:
        pairing = self._pairing
        with holder_of(self._target).lock:
            target, (state, pending) = state_of(self._target), storing.to_shard(pairing)
        header, arrays = encoder.to_shard(target)
        own = {"type": "join", "ttl": pairing.ttl, "capacity": pairing.capacity}
        own["default_label"] = names.to_json(pairing.default_label)
        return {"object": own, "target": header, "state": state}, arrays | pending

    @classmethod
    def _from_shard(cls, header: Json, arrays: Arrays, from_file: bool) -> Self:
        own, state = header["object"], decoder.from_shard(header["target"], arrays)
        target: _Target = like(None, state, Origins(state.rows))
        join = cls(target, own["ttl"], own["capacity"], names.from_json(own["default_label"]))
        blank, tables = join._pairing, storing.tables(header["state"], arrays, state.settings)
        join._pairing = Pairing(blank.ttl, blank.capacity, blank.default_label, tables)
        join._pairing.kept = storing.progress(header["state"])
        return join


def hold_clock(join: LabelJoin[Mergeable], horizon: float) -> None:
    """Let no prediction move the join's clock past this time, as while rows come out of order."""
    join._pairing.horizon = horizon


def _checked_default(target: Mergeable, label: Labels) -> Hashable:
    if label is None:
        return None
    settings = settings_of(target)
    task = dataclasses.replace(settings.task)
    task.settled.add("pos_label")  # A default is no sign of how positives are spelt.
    settings = dataclasses.replace(settings, task=task, on_invalid="raise")
    if settings.task.by_entry and np.ndim(np.array(label, object)) == 0:
        label = [label] * settings.task.width
    try:
        (checked,) = checked_labels(settings, [label], 1)[0].tolist()
    except ValueError as error:
        raise ValueError(f"default_label is not a valid label: {error}") from None
    return tuple(checked) if settings.task.by_entry else cast(Hashable, checked)


def _warn_of_losses(before: Progress, after: Progress, capacity: int) -> None:
    if after.crowded and not before.crowded:
        warn_caller(
            f"this LabelJoin is past its capacity of {capacity:,}. Evicted predictions get no "
            "label, not even default_label, so the metrics lean towards rows whose labels come "
            "soon. Raise capacity, or shorten ttl",
            UserWarning,
        )
    counts = after.counters
    if counts["unmatched"] and not (before.counters["unmatched"] or counts["matched"]):
        warn_caller(
            "labels are being given up on, and no label has matched a prediction yet. Check that "
            "both sides spell their ids alike, and that ttl is long enough",
            UserWarning,
        )
