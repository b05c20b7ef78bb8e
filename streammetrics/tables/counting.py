"""From parsed rows to `Counts`."""

import dataclasses
import math
from typing import cast

import numpy as np

from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.mergeable import (
    Mergeable,
    holder_of,
    like,
    lined_up,
    settings_of,
    state_of,
)
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs.arrays import factorize
from streammetrics.inputs.checking import Unchecked
from streammetrics.inputs.keys import Coded, crossed
from streammetrics.inputs.thresholds import by_column
from streammetrics.runtime.aliases import Array, Json
from streammetrics.runtime.limits import MAX_SEGMENTS, check_rows
from streammetrics.stores.cells import narrowed
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.state import State
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally
from streammetrics.tables.buckets import Dealer, spread
from streammetrics.tables.counts import (
    BUCKETS,
    BUCKETS_PER_SLICE,
    PAIRED,
    PERIODS,
    SEGMENT_PERIODS,
    SEGMENTS,
    TOTAL,
    Counts,
    Cut,
)
from streammetrics.tables.parsing import Fields, Parser, ignored_rows, some_rows
from streammetrics.tables.periods import Period
from streammetrics.tables.request import Request

_MOST_PERIODS = 10_000
# With more, weights' buckets would take too much memory, and Kish's effective rows must do.
_MOST_CLASSES_IN_BUCKETS = 16
_ROWS_PER_KEY = 1 << 14
_MOST_WAITING_BYTES = 1 << 27


class Counter:
    """Its `counts` begin with the first rows, which may settle the number of classes."""

    def __init__(self, request: Request, parser: Parser) -> None:
        self._request, self._parser = request, parser
        self.counts: Counts | None = None
        self.dealer = Dealer(request)
        self._waiting: list[Fields] = []
        self._rows = self._bytes = self._enough = 0

    def start_file(self) -> None:
        if self._request.has_repeats:  # They are spread over buckets file by file.
            self.flush()
        self.dealer = Dealer(self._request)

    def count(self, fields: Fields) -> None:
        request = self._request
        counts = self.counts = self.counts or self.blank()
        if request.ignore_label and "label" in fields:
            ignored = ignored_rows(fields["label"])
            counts.ignored += int(np.count_nonzero(ignored))
            fields = some_rows(fields, ~ignored)
        if "bad" in fields:
            bad = fields.pop("bad")
            self._skip(some_rows(fields, bad), counts)
            fields = some_rows(fields, ~bad)
        fields = _ungrouped(fields) if request.positives else fields
        self._waiting.append(fields)
        self._rows += len(next(iter(fields.values())))
        self._bytes += sum(values.nbytes for values in fields.values())
        keys = math.prod(len(self._parser.keys[name].names) for name in counts.by)
        # Each segment costs some time per batch, however few its rows.
        if (
            self._rows >= max(self._enough, _ROWS_PER_KEY * keys)
            or self._bytes >= _MOST_WAITING_BYTES
            or request.template is not None
        ):
            self.flush()

    def _skip(self, fields: Fields, counts: Counts) -> None:
        """NaN has every model skip these rows, so that the models stay paired."""
        for model in counts.models:
            fields[f"score {model}"] = np.full(fields[f"score {model}"].shape, np.nan)
        if self._request.labelled:
            fields["label"] = np.zeros_like(fields.get("label", fields.get("total")), np.int8)
        for cut in {TOTAL, SEGMENTS} & {*counts.cuts}:
            self._count(cut, fields)

    def flush(self) -> None:
        """Count the rows that wait."""
        request, counts, waiting = self._request, self.counts, self._waiting
        if not (counts and waiting):
            return
        self._waiting, self._rows, self._bytes = [], 0, 0
        fields = {role: _joined([part.pop(role) for part in waiting]) for role in list(waiting[0])}
        for cut in counts.cuts:
            apart = cut == PAIRED and not request.cluster and request.has_repeats
            for rows in spread(fields) if apart else [fields]:
                self._count(cut, rows)
        states = counts.first.values()
        self._enough = _ROWS_PER_KEY * max(len(s) if isinstance(s, Segments) else 0 for s in states)

    def blank(self) -> Counts:
        request, by = self._request, list(self._request.by)
        blank = request.blank(max(self._parser.width, 2), self._parser.multilabel)
        rooms = {SEGMENTS: request.max_segments} if by else {}
        if request.template is None:
            rooms |= {PERIODS: _MOST_PERIODS} if request.every else {}
            few_classes = settings_of(blank).task.width <= _MOST_CLASSES_IN_BUCKETS
            if bucketed := request.cluster or (
                request.has_weights and request.labelled and few_classes
            ):
                rooms |= {
                    (*cut, "bucket"): min(BUCKETS_PER_SLICE * room, MAX_SEGMENTS)
                    for cut, room in rooms.items()
                }
            rooms |= {SEGMENT_PERIODS: _MOST_PERIODS} if by and request.every else {}
            # Only rows show how the errors of several labels go together.
            bucketed = bucketed or (settings_of(blank).task.by_entry and few_classes)
            rooms |= {PAIRED: BUCKETS} if bucketed or len(request.models) > 1 else {}

        def states() -> dict[Cut, Mergeable]:
            whole = {} if by and request.template is not None else {TOTAL: blank.empty()}
            names = {SEGMENTS: by} if len(by) > 1 and request.template is None else {}
            return whole | {
                cut: Segments(blank, room, names=names.get(cut)) for cut, room in rooms.items()
            }

        return Counts(
            {name: states() for name in request.models},
            by,
            request.every,
            request.cluster,
            bands={k: list(v) for k, v in request.bands.items()},
        )

    def _keys(self, cut: Cut, fields: Fields, by: list[str]) -> Coded:
        def along(what: str) -> Coded:
            if what == "segment":
                return crossed(
                    *((fields[f"by {name}"], self._parser.keys[name].names) for name in by)
                )
            if what == "period":
                starts, places = factorize(Period(str(self._request.every)).starts(fields["time"]))
                return places, starts
            buckets = BUCKETS if cut == PAIRED else BUCKETS_PER_SLICE
            return fields["bucket"] % buckets, range(buckets)

        return crossed(*map(along, cut))

    def _count(self, cut: Cut, fields: Fields) -> None:
        counts, request = cast(Counts, self.counts), self._request
        if not len(next(iter(fields.values()))):
            return
        keys = self._keys(cut, fields, counts.by) if cut else None
        for name, states in counts.models.items():
            try:
                _update(states[cut], fields, fields[f"score {name}"], keys)
            except ValueError as error:
                where = (
                    f"y_true={', '.join(request.label)!r} and y_score={request.models[name]!r:.200}"
                )
                raise ValueError(f"in a batch with {where}: {error}") from None
        check_room(counts, cut)


def _update(state: Mergeable, fields: Fields, scores: Array, keys: Coded | None) -> None:
    holder, weights = holder_of(state), fields.get("weight")
    labels = fields["label"] if holder.task.labelled else None
    if isinstance(state, Metrics):
        return state.update(labels, scores, sample_weight=weights)
    times = None if holder.tolerance is None else fields.get("time")
    batch = lined_up(state, labels, scores, weights, None, times)
    if keys:
        batch.keys, batch.key_names = batch.per_row(keys[0], "key"), keys[1]
    # In one piece, where `update` would go through it in chunks.
    (chunk,) = Unchecked(batch).chunks(holder.contents.settings, batch.scores.size)
    rows = chunk()
    holder.change(lambda before: before.plus(rows))


def check_room(counts: Counts, cut: Cut) -> None:
    """Refuse too many segments or periods, and let go of a finer cut that has no room."""
    state = counts.first[cut]
    if cut == SEGMENTS and isinstance(state, Segments) and counts.overflow(cut):
        raise ValueError(
            f"by {', '.join(map(repr, counts.by))} there are more than {state.max_segments:,} "
            "segments; raise the limit with --max-segments"
        )
    if cut == PERIODS and counts.overflow(cut):
        raise ValueError(f"the times span over {_MOST_PERIODS:,} periods; use a longer --every")
    counts.drop_if_partial(cut)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _ungrouped(fields: Fields) -> Fields:
    """Each group becomes a negative and a positive row, weighted by their numbers."""
    positives = fields.pop("positives")
    weights = np.column_stack([fields.pop("total") - positives, positives])
    groups, sides = np.nonzero(weights)
    return some_rows(fields, groups) | {
        "label": sides.astype(np.int8),
        "weight": weights[groups, sides],
    }


def as_asked(request: Request, state: Mergeable, unreadable: int) -> Mergeable:
    """Go from the settings that rows were counted under to those that the user chose."""
    held = state_of(state)
    task = held.settings.task
    names = request.label if len(request.label) > 1 else request.classes
    task = dataclasses.replace(
        task, columns=tuple(names) if names else task.columns, ignore_label=None
    )
    on_invalid = "skip" if request.skip_invalid else "raise"
    own = (
        task.by_entry
        and request.label_thresholds
        and tuple(by_column(request.label_thresholds, task))
    )
    changes: Json = {"task": task, "on_invalid": on_invalid}
    changes |= {"column_thresholds": own} if own else {}
    held = held.retuned(dataclasses.replace(held.settings, **changes))
    if request.positives:
        held = held.mapped(_as_rows) if isinstance(held, Segmented) else _as_rows(held)
    if unreadable:
        extra = Tally.empty(held.settings)
        extra.skipped = unreadable
        held = (
            held.with_overflow(held.overflow + extra)
            if isinstance(held, Segmented)
            else held + extra
        )
    return like(None, held)


def _as_rows(state: State) -> State:
    """Take whole weights for so many rows."""
    tally = cast(Tally, state)
    store, rows = tally.store, int(sum(side.sum() for side in tally.store.cells.counts))
    check_rows(rows)
    whole = narrowed(tuple(side.astype(np.int64) for side in store.cells.counts))
    counted = tally.blank().holding(Store(store.layout, store.level, store.cells.holding(whole)))
    counted.rows, counted.skipped = rows, tally.skipped
    return counted
