"""One model's rows, however they were counted: in all, by segment, by period, and by both."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Self, cast

import numpy as np

from streammetrics.accumulators.base import Accumulator, quiet, tally_of
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of, state_of
from streammetrics.accumulators.segments import Segments
from streammetrics.inputs.tasks import Task
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.timed import Timed
from streammetrics.monitor.window import Window
from streammetrics.readouts.weights import counts_rows
from streammetrics.runtime.caching import cached
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.steps import Steps
from streammetrics.stores.tally import Tally
from streammetrics.tables import crosstab
from streammetrics.tables.bands import in_order
from streammetrics.tables.counts import PERIODS, SEGMENT_PERIODS, SEGMENTS, TOTAL, Counts, Cut
from streammetrics.tables.crosstab import Axis, Crosstab
from streammetrics.tables.periods import Period
from streammetrics.tables.predicted import as_labels_spell

Reportable = Mergeable | LabelJoin[Mergeable]
_Add = Callable[[list[Tally]], Tally]


class Part:
    """Some of the rows. A window or a decay is viewed as of `now`, or else of the clock."""

    def __init__(self, source: Mergeable, now: float | None = None, key: Hashable = None) -> None:
        self.source, self.now, self.key = source, now, key
        self.buckets: dict[int, Tally] = {}  # For the jackknife.
        self.exceptions = Counter[str]()  # Rows by the reasons that `Counts` has.

    @cached
    def rows(self) -> Accumulator:
        """Findings give wide bounds a note, so it gives no warning."""
        source = self.source
        return quiet(
            cast(Accumulator, source.view(self.now) if isinstance(source, Timed) else source)
        )

    @cached
    def periods(self) -> "dict[float, Part]":
        """By their starts, oldest first."""
        steps = self.source.history() if isinstance(self.source, Window) else ()
        return {start: Part(rows) for start, rows in steps}

    @property
    def counted(self) -> int:
        """The rows that its lines stand for."""
        tally = tally_of(self.rows)
        if tally.weighted and counts_rows(tally):
            return round(float(tally.totals().sum(axis=0).max()))
        return tally.rows

    @property
    def left_out(self) -> Counter[str]:
        """The rows of the input that are not counted, by reason."""
        skipped = max(self.exceptions["skipped"], self.source.skipped)
        return +Counter({**self.exceptions, "skipped": skipped, "defaulted": 0})

    @classmethod
    def sum_of(cls, parts: Sequence[Self]) -> Self:
        first, *others = (tally_of(part.rows) for part in parts)
        total = cls(like(parts[0].rows, first.merged(*others)))
        for number in {number for part in parts for number in part.buckets}:
            first, *others = (part.buckets[number] for part in parts if number in part.buckets)
            total.buckets[number] = first.merged(*others)
        total.exceptions = sum((part.exceptions for part in parts), Counter[str]())
        return total


@dataclasses.dataclass
class Breakdown:
    source: Reportable
    total: Part
    segments: dict[str, Part] = dataclasses.field(default_factory=dict)  # By name, in order.
    overflow: Part | None = None  # None without segments.
    key_names: tuple[str, ...] | None = None
    period: Period | None = None
    # What only a table's counts have.
    counts: Counts | None = None
    slices: dict[tuple[str, Cut], Crosstab] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls, source: "Reportable | Breakdown", live: bool = False, add: _Add | None = None
    ) -> "Breakdown":
        """Windows and decays are as of the clock if `live`, and else as of their newest row.

        `add` makes one of the segments' tallies of a step.
        """
        return source if isinstance(source, Breakdown) else cls._of_state(source, live, None, add)

    @classmethod
    def _of_state(
        cls, source: Reportable, live: bool, whole: Mergeable | None, add: _Add | None = None
    ) -> Self:
        state = counted_in(source).copy()
        if (
            add
            and isinstance(held := state_of(state), Segmented)
            and isinstance(held.overflow, Steps)
        ):
            whole = like(
                None, held.overflow.merged_by(add, cast(list[Steps], [*held.by_key().values()]))
            )
        whole = whole or (state.total() if isinstance(state, Segments) else state)
        now = whole.newest if isinstance(whole, Timed) and not live else None
        found = cls(source, Part(whole, now))
        if isinstance(whole, Window):
            found.period = Period(whole.step, origin=whole.origin)
        if isinstance(state, Segments):
            found.overflow, found.key_names = Part(state.overflow, now), state.names
            found.name_segments([Part(rows, now, key) for key, rows in state.items()])
        return found

    def name_segments(self, segments: list[Part]) -> None:
        segments.sort(key=lambda part: in_order(part.key))
        names = as_text([part.key for part in segments], bool(self.key_names))
        self.segments = dict(zip(names, segments, strict=True))

    @classmethod
    def of_counts(cls, counts: Counts, model: str) -> Self:
        """A segment or period none of whose rows was counted is there too, and is empty."""
        states = counts.models[model]
        if counts.spellings is not None:
            states = {cut: as_labels_spell(each, counts.spellings) for cut, each in states.items()}
        found = cls._of_state(states.get(SEGMENTS, states.get(TOTAL)), False, states.get(TOTAL))  # type: ignore[arg-type]
        found.counts, total = counts, found.total
        found.slices = {key[1:]: table for key, table in counts.slices.items() if key[0] == model}
        segments = {part.key: part for part in found.segments.values()}
        periods = {start: Part(rows) for start, rows in _items(states.get(PERIODS))}
        pairs = {pair: Part(rows) for pair, rows in _items(states.get(SEGMENT_PERIODS))}
        parts = {SEGMENTS: segments, PERIODS: periods, SEGMENT_PERIODS: pairs}
        for cut, own in parts.items():
            for key, exceptions in counts.exceptions_in(cut).items() if cut in states else ():
                own.setdefault(key, Part(total.source.empty(), key=key)).exceptions = exceptions
            for (key, number), bucket in _pairs(states.get((*cut, "bucket"))):
                if key in own:  # A merge may have had no room for it.
                    own[key].buckets[int(number)] = tally_of(bucket)
        total.buckets = {
            cast(int, n): tally_of(rows) for n, rows in _items(states.get(("bucket",)))
        }
        found.name_segments(list(segments.values()))
        if counts.period and PERIODS in states:
            found.period = counts.period
            total.periods = dict(sorted(cast(dict[float, Part], periods).items()))
            crossed = cast(dict[tuple[Hashable, float], Part], parts[SEGMENT_PERIODS])
            for key, start in sorted(crossed, key=lambda pair: pair[1]):
                if key in segments:
                    segments[key].periods[start] = crossed[key, start]
        return found

    @cached
    def by_key(self) -> dict[Hashable, Part]:
        return {part.key: part for part in self.segments.values()}

    @property
    def task(self) -> Task:
        return settings_of(self.total.source).task

    @property
    def cluster(self) -> str | None:
        """The column whose rows are not independent."""
        return self.counts.cluster if self.counts else None

    def join_periods(self, period: Period) -> None:
        """Add the periods up into longer ones."""
        if self.period is None:
            raise ValueError("--every needs periods, as eval --time saves them")
        starts = np.array(list(self.total.periods))
        lasts = np.array([self.period.end_of(start) for start in starts.tolist()]) - 1e-3
        if not np.array_equal(period.starts(starts), period.starts(lasts)):
            raise ValueError(
                f"the saved periods of {self.period} do not add up to periods of {period}"
                + (f" in {period.timezone}" if period.timezone else "")
            )
        for part in (self.total, *self.segments.values()):
            later = period.starts(np.array(list(part.periods))).tolist()
            groups = itertools.groupby(
                zip(later, part.periods.values(), strict=True), lambda x: x[0]
            )
            part.periods = {start: Part.sum_of([p for _, p in some]) for start, some in groups}
        for (column, cut), table in self.slices.items():
            if cut == PERIODS:
                values, groups_axis, scores = table.axes
                axes = values, Axis(period.starts(groups_axis.keys)), scores
                self.slices[column, cut] = crosstab.summed(table._replace(axes=axes))
        self.period = period


def _items(state: Mergeable | None) -> Iterator[tuple[Hashable, Accumulator]]:
    return iter(()) if state is None else cast("Segments[Accumulator]", state).items()


def _pairs(state: Mergeable | None) -> Iterator[tuple[tuple[Hashable, float], Accumulator]]:
    return cast(Iterator[tuple[tuple[Hashable, float], Accumulator]], _items(state))


def breakdowns(counts: Counts) -> Mapping[str, Breakdown]:
    return {model: Breakdown.of_counts(counts, model) for model in counts.models}


def as_text(names: list[Hashable], crossed: bool = False) -> list[str]:
    """Distinct text for distinct names, such as 1 and "1". `crossed` spells a tuple as a, b."""

    def text(name: Hashable) -> str:
        if crossed and isinstance(name, tuple):
            return ", ".join(map(text, name))
        return "(missing)" if name is None else str(name)

    texts = list(map(text, names))
    uses, found = Counter(texts), dict[str, None]()
    for name, own in zip(names, texts, strict=True):
        own = repr(name) if uses[own] > 1 else own
        while own in found:
            own += "'"
        found[own] = None
    return list(found)


def counted_in(source: Reportable) -> Mergeable:
    """The object that holds the rows, which for a `LabelJoin` is its target."""
    state = source.target if isinstance(source, LabelJoin) else source
    if not isinstance(state, Mergeable):
        raise TypeError(f"expected an accumulator, Window, Decay or Segments; got {state!r:.100}")
    return state
