"""From parsed rows to `Counts`."""

import collections
import dataclasses
from collections.abc import Hashable
from operator import methodcaller
from typing import cast

import numpy as np

from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.mergeable import Mergeable, holder_of, like, lined_up, settings_of
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs.arrays import factorize
from streammetrics.inputs.checking import Unchecked
from streammetrics.inputs.keys import Coded, crossed
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.limits import MAX_SEGMENTS
from streammetrics.stores.tally import Tally
from streammetrics.tables.buckets import spread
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
from streammetrics.tables.finishing import as_asked
from streammetrics.tables.parse.keys import too_many
from streammetrics.tables.parse.parser import Fields, Parser, ignored_rows, length_of, some_rows
from streammetrics.tables.periods import Period
from streammetrics.tables.plan import Plan
from streammetrics.tables.predicted import first_classes
from streammetrics.tables.slicing import check_slices, count_slices

_MOST_PERIODS = 10_000
# With more, weights' buckets would take too much memory, and Kish's effective rows must do.
_MOST_CLASSES_IN_BUCKETS = 16
_ROWS_PER_KEY = 1 << 14
_MOST_WAITING_BYTES = 1 << 25


class Counter:
    """Its counts begin with the first rows, which may settle the number of classes."""

    def __init__(self, parser: Parser) -> None:
        self._parser, self._counts = parser, cast(Counts | None, None)
        self._waiting: list[Fields] = []
        self._rows = self._bytes = self._enough = 0
        self._skipped = collections.Counter[Hashable]()  # Lines, by segment.
        self._all_skipped = 0

    @property
    def _plan(self) -> Plan:
        return self._parser.plan

    def count(self, fields: Fields) -> None:
        """The fields "bad", "unlabelled" and "defaulted" mark such rows, if there are any."""
        plan = self._plan
        counts = self._counts = self._counts or self._blank()
        if plan.delay:
            counts.newest = float(np.fmax.reduce(fields["time"], initial=counts.newest))
            too_recent = fields["time"] > plan.until
            counts.too_recent += int(np.count_nonzero(too_recent))
            fields = some_rows(fields, ~too_recent)
        if plan.ignore_label and "label" in fields:
            fields["ignored"] = ignored_rows(fields["label"])
            counts.ignored += int(np.count_nonzero(fields["ignored"]))
        for role in ("ignored", "bad", "unlabelled", "defaulted"):
            if role in fields and (marked := fields.pop(role)).any():
                self._note(counts, "skipped" if role == "bad" else role, some_rows(fields, marked))
                fields = fields if role == "defaulted" else some_rows(fields, ~marked)
        fields = _ungrouped(fields) if plan.positives else fields
        self._waiting.append(fields)
        self._rows += length_of(fields)
        self._bytes += sum(values.nbytes for values in fields.values())
        if self._rows >= self._enough or self._bytes >= _MOST_WAITING_BYTES:
            self.flush()

    def _note(self, counts: Counts, reason: str, fields: Fields) -> None:
        """So that a segment or period is known to the gate, even if none of its rows is counted."""
        lines = np.ones(length_of(fields))
        rows = fields.get("total", fields.get("weight", lines)) if self._plan.has_repeats else lines
        rows = np.where((rows >= 0) & (rows < 2**53), rows, 1)
        self._all_skipped += len(lines) * (reason == "skipped")
        for cut in [cut for cut in counts.cuts if cut and "bucket" not in cut]:
            if not (known := _has_key(cut, fields, counts.by)).any():
                continue
            places, keys = self._keys(cut, some_rows(fields, known))
            of_lines, of_rows = (np.bincount(places, each[known]) for each in (lines, rows))
            for place in np.flatnonzero(of_lines).tolist():
                counts.exceptions[reason, cut, keys[place]] += int(np.ceil(of_rows[place]))
                if (reason, cut) == ("skipped", SEGMENTS):
                    self._skipped[keys[place]] += int(of_lines[place])
            check_room(counts, cut)

    def flush(self) -> None:
        """Count the rows that wait."""
        plan, counts, waiting = self._plan, self._counts, self._waiting
        self._waiting, rows, self._rows, self._bytes = [], self._rows, 0, 0
        if not (counts and rows):
            return
        fields = {role: _joined([part.pop(role) for part in waiting]) for role in list(waiting[0])}
        if plan.predicts_classes:
            counts = self._counts = self._with_classes_of(counts, fields)
        for cut in [cut for cut in counts.cuts if "bucket" not in cut]:
            self._count(counts, cut, fields)
        by_bucket = PAIRED in counts.cuts
        if plan.period or not by_bucket:
            count_slices(counts, plan, PERIODS if plan.period else TOTAL, fields, self._keys)
        apart = plan.has_repeats and not plan.cluster
        for some in (spread(fields) if apart else [fields]) if by_bucket else ():
            for cut in [cut for cut in counts.cuts if "bucket" in cut]:
                self._count(counts, cut, some)
            count_slices(counts, plan, PAIRED, some, self._keys)
        check_slices(counts, plan.max_segments)
        # Each key costs some time per batch, however few its rows.
        keys = [len(state) for state in counts.first.values() if isinstance(state, Segments)]
        entries = [len(table.scores) for table in counts.slices.values()]
        self._enough = max(_ROWS_PER_KEY * max(keys, default=0), 4 * max(entries, default=0))

    def _with_classes_of(self, counts: Counts, fields: Fields) -> Counts:
        """Make room for new classes, and number the fields' as the states do."""
        names = self._parser.classes.names
        counts = counts.with_classes(names)
        seen = (names[code] for code in np.flatnonzero(np.bincount(fields["label"])).tolist())
        spelled = self._parser.classes.spellings
        counts.spellings = {name: spelled[name] for name in {*(counts.spellings or ()), *seen}}
        positions = settings_of(counts.main()).task.positions
        moves = np.array([positions[name] for name in names])
        for role in ("label", *(f"score {model}" for model in counts.models)):
            fields[role] = moves[fields[role]]
        return counts

    def _blank(self) -> Counts:
        plan, parser = self._plan, self._parser
        width = max(parser.width, 2)
        blanks = {model: plan.blank(model, width, parser.multilabel) for model in plan.models}
        if plan.predicts_classes:
            blanks = {
                name: first_classes(each, parser.classes.names) for name, each in blanks.items()
            }
        rooms = _rooms(plan, next(iter(blanks.values())))

        def split(blank: Mergeable, cut: Cut) -> Mergeable:
            if "bucket" in cut and cut != PAIRED:
                blank = like(blank, Tally.empty(settings_of(blank).of_buckets))
            names = plan.by if cut == SEGMENTS and len(plan.by) > 1 else None
            return Segments(blank, rooms[cut], names=names) if cut else blank

        return Counts(
            {
                name: {cut: split(each, cut) for cut in (TOTAL, *rooms)}
                for name, each in blanks.items()
            },
            by=list(plan.by),
            label=list(plan.label),
            pos_label=sorted(plan.pos_label),
            period=plan.period,
            cluster=plan.cluster,
            spellings={} if plan.predicts_classes else None,
            bands={name: list(edges) for name, edges in plan.bands.items()},
        )

    def _keys(self, cut: Cut, fields: Fields, buckets: int = BUCKETS_PER_SLICE) -> Coded:
        def along(what: str) -> Coded:
            if what == "segment":
                return self._parser.segments(fields)
            if what == "period":
                starts, places = factorize(cast(Period, self._plan.period).starts(fields["time"]))
                return places, starts
            return fields["bucket"] % buckets, range(buckets)

        return crossed(*map(along, cut))

    def _count(self, counts: Counts, cut: Cut, fields: Fields) -> None:
        buckets = BUCKETS if cut == PAIRED else BUCKETS_PER_SLICE
        keys = self._keys(cut, fields, buckets) if cut else None
        check_room(counts, cut, len(keys[1]) if keys else 0)  # Too many are refused at once.
        for model, states in counts.models.items():
            update(states[cut], self._plan, model, fields, keys)
        check_room(counts, cut)

    def counts(self, unreadable: int) -> Counts | None:
        """None without rows. `unreadable` lines gave no cells, and were skipped too."""
        self.flush()
        if (counts := self._counts) is None:
            return None

        def finished(model: str, cut: Cut) -> Mergeable:
            by_key = self._skipped if cut == SEGMENTS else {}
            skipped = (self._all_skipped + unreadable) * (cut in (TOTAL, SEGMENTS))
            return as_asked(self._plan, counts.models[model][cut], skipped, by_key)

        models = {name: {cut: finished(name, cut) for cut in counts.cuts} for name in counts.models}
        return dataclasses.replace(counts, models=models, slice_texts=self._parser.slice_texts)


def _rooms(plan: Plan, blank: Mergeable) -> dict[Cut, int]:
    """The cuts to count beside the total, and the most keys of each."""
    task, rooms = settings_of(blank).task, {SEGMENTS: plan.max_segments} if plan.by else {}
    rooms |= {PERIODS: _MOST_PERIODS} if plan.period else {}
    few_classes = task.width <= _MOST_CLASSES_IN_BUCKETS and task.labelled
    if everywhere := plan.cluster or len(plan.models) > 1 or (plan.has_weights and few_classes):
        rooms |= {
            (*cut, "bucket"): min(BUCKETS_PER_SLICE * room, MAX_SEGMENTS)
            for cut, room in rooms.items()
        }
    rooms |= {SEGMENT_PERIODS: _MOST_PERIODS} if plan.by and plan.period else {}
    # Only rows show how the errors of several labels go together.
    labels = task.by_entry and (few_classes or plan.slices)
    return rooms | ({PAIRED: BUCKETS} if everywhere or labels else {})


def _has_key(cut: Cut, fields: Fields, by: list[str]) -> Bools:
    """A time may be unreadable, and a row without a label lacks what the labels would say."""
    known = [fields[f"by {name}"] >= 0 for name in by if "segment" in cut]
    known += [~np.isnan(fields["time"])] if "period" in cut else []
    return np.asarray(np.logical_and.reduce(known))


def update(state: Mergeable, plan: Plan, model: str, fields: Fields, keys: Coded | None) -> None:
    holder, weights, scores = holder_of(state), fields.get("weight"), fields[f"score {model}"]
    labels = fields["label"] if holder.task.labelled else None
    try:
        if plan.predicts_classes:  # Their states go by the classes' names.
            names = np.array(holder.task.columns, object)
            labels, scores = names[labels], names[scores]
        if isinstance(state, Metrics):
            return state.update(labels, scores, sample_weight=weights)
        times = None if holder.tolerance is None else fields.get("time")
        batch = lined_up(state, labels, scores, weights, None, times)
        if keys:
            batch.keys, batch.key_names = batch.per_row(keys[0], "key"), keys[1]
        # In one piece, where `update` would go through it in chunks.
        for chunk in Unchecked(batch).chunks(holder.contents.settings, batch.scores.size):
            holder.change(methodcaller("plus", chunk()))
    except ValueError as error:
        where = f"y_true={', '.join(plan.label)!r} and y_score={plan.models[model]!r:.200}"
        raise ValueError(f"in a batch with {where}: {error}") from None


def check_room(counts: Counts, cut: Cut, keys: int = 0) -> None:
    """Refuse too many segments or periods, and let go of a finer cut that has no room."""
    state = counts.first[cut]
    if cut in (SEGMENTS, PERIODS) and isinstance(state, Segments):
        keys = max(keys, len(counts.exceptions_in(cut)))
        if counts.overflow(cut) or keys > state.max_segments:
            raise (
                too_many(counts.by, state.max_segments)
                if cut == SEGMENTS
                else ValueError(
                    f"the times span over {_MOST_PERIODS:,} periods; use a longer --every"
                )
            )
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
