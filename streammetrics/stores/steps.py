"""The state of a `Window`: a tally per step of time."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from time import time as clock
from typing import NamedTuple, Self

import numpy as np

from streammetrics.binning.levels import Layout
from streammetrics.inputs.clock import duration, moment, steady_clock, warn_of_fast_clock
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Duration, Floats, Json, Time
from streammetrics.runtime.limits import MAX_ROWS, MAX_STEPS
from streammetrics.stores.state import NextTally, State, require, whole
from streammetrics.stores.tally import Tally

# Steps share one accumulator's budget this many ways, so that a fleet's files stay small.
_BUDGET_SHARES = 16
_COUNTERS = ("dropped", "expired", "skipped")


class Timing(NamedTuple):
    span: float
    step: float
    delay: float
    keep: float
    origin: float = 0.0  # Less than a step after the epoch.

    @classmethod
    def checked(
        cls,
        span: Duration,
        step: Duration,
        delay: Duration,
        keep: Duration | None,
        origin: Time = 0,
    ) -> Self:
        length, unit = duration(span, "span"), duration(step, "step")
        lag = duration(delay, "delay", least=0)
        if not math.isclose(round(length / unit) * unit, length):
            raise ValueError(f"span must be a whole number of steps; got span={span}, step={step}")
        kept = length + lag if keep is None else duration(keep, "keep", length)
        if kept / unit > MAX_STEPS:
            raise ValueError(
                f"a window keeps at most {MAX_STEPS:,} steps, and this one would keep "
                f"{kept / unit:,.0f}. Use a longer step"
            )
        return cls(length, unit, lag, kept, moment(origin, "origin") % unit)

    def index(self, time: float) -> float:  # type: ignore[override]
        """The number of the step that holds this time."""
        return (time - self.origin) // self.step if math.isfinite(time) else time

    def indices(self, times: Floats) -> Floats:
        return (times - self.origin) // self.step

    def start(self, index: float) -> float:
        return index * self.step + self.origin

    @property
    def steps_in_view(self) -> int:
        return round(self.span / self.step)


def _step_layout(settings: Settings) -> Layout:
    layout = settings.layout
    return (
        layout
        if settings.exact or not settings.task.curves
        else layout._replace(budget=layout.budget // _BUDGET_SHARES)
    )


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Steps(State, kinds=("window",)):
    """Methods fill in the state that they return, and never touch it again.

    Steps after that of `newest` came from a fast clock. They are kept, and age nothing.
    """

    settings: Settings
    timing: Timing
    by_index: Mapping[int, Tally] = dataclasses.field(default_factory=dict)
    newest: float = -math.inf
    rows: int = 0
    skipped: int = 0
    dropped: int = 0
    expired: int = 0

    @property
    def tolerance(self) -> float:
        return self.timing.step

    @property
    def _oldest_index(self) -> float:
        return self.timing.index(self.newest - self.timing.keep)

    @property
    def ahead(self) -> int:
        last = self.timing.index(clock() + self.tolerance)
        return sum(tally.rows for index, tally in self.by_index.items() if index > last)

    def _newest_until(self, limit: float) -> float:
        """The time of the newest row up to `limit` or, if that is not known, its step's start."""
        timing = self.timing
        newest = self.newest if self.newest <= limit else -math.inf
        if self.by_index and max(self.by_index) > timing.index(newest):
            last = timing.index(limit)
            newest = max([newest, *(timing.start(i) for i in self.by_index if i <= last)])
        return newest

    def idle_at(self, time: float) -> bool:
        oldest = self.timing.index(time - self.timing.keep)
        return self.timing.index(self.newest) < oldest or not self.by_index

    def includes(self, earlier: Self) -> bool:
        gone = sum(tally.rows for i, tally in earlier.by_index.items() if i not in self.by_index)
        return (
            self.expired >= earlier.expired + gone
            and self.dropped >= earlier.dropped
            and self.skipped >= earlier.skipped
        )

    def _copy(self) -> Self:
        counters = self.rows, self.skipped, self.dropped, self.expired
        return type(self)(self.settings, self.timing, self.by_index, self.newest, *counters)

    def _set(self, by_index: Mapping[int, Tally]) -> Self:
        self.by_index, self.rows = by_index, sum(map(attrgetter("rows"), by_index.values()))
        return self

    def advanced(self, time: float) -> Self:
        later = self._copy()
        limit = steady_clock() + self.tolerance
        later.newest = max(time if time <= limit else -math.inf, self._newest_until(limit))
        if (oldest := later._oldest_index) > self._oldest_index:
            later._set({index: tally for index, tally in self.by_index.items() if index >= oldest})
            later.expired += self.rows - later.rows
        return later

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        rows, skipped = rows.valid()
        times, timing = rows.times, self.timing
        assert times is not None
        limit, last = steady_clock() + self.tolerance, float(times.max(initial=-math.inf))
        on_time = times if last <= limit else np.where(times <= limit, times, -math.inf)
        later = self.advanced(last if last <= limit else float(on_time.max()))
        later.skipped += skipped
        if not len(times):
            return later
        first, oldest = timing.index(float(times.min())), later._oldest_index
        groups = [(int(first), rows)]
        if first < timing.index(last) or first < oldest:
            indices = timing.indices(times).astype(np.int64)
            if first < oldest:
                # As if the rows came one by one: late for the rows before them, or outlived since.
                before = max(self._newest_until(limit), float(times.min()))
                newest = np.maximum(np.maximum.accumulate(on_time), before)
                late = int(np.count_nonzero(indices < timing.indices(newest - timing.keep)))
                kept = indices >= oldest
                later.dropped += late
                later.expired += int(np.count_nonzero(~kept)) - late
                rows, indices = rows.take(kept), indices[kept]
            groups = list(rows.grouped(indices))
        later.by_index = by_index = dict(later.by_index)
        for index, some in groups:
            tally = by_index.get(index) or Tally.empty(self.settings, _step_layout(self.settings))
            by_index[index] = tally.plus(some)
            later.rows += len(some.scores)
        return later

    def merged(self, *others: Self) -> Self:
        return self.merged_by(lambda parts: parts[0].merged(*parts[1:]), others)

    def merged_by(self, add: Callable[[list[Tally]], Tally], others: Sequence[Self]) -> Self:
        """`add` makes one of a step's tallies."""
        members = (self, *others)
        total, parts = self.blank(), defaultdict(list)
        limit = steady_clock() + self.tolerance
        total.newest = max(member._newest_until(limit) for member in members)
        if total.newest == -math.inf:  # No row needs protecting, and our clock may be the slow one.
            total.newest = max(member.newest for member in members)
        total.skipped, total.dropped, total.expired = (
            sum(getattr(member, name) for member in members)
            for name in ("skipped", "dropped", "expired")
        )
        oldest = total._oldest_index
        for member in members:
            for index, tally in member.by_index.items():
                parts[index].append(tally)
        for index in [index for index in parts if index < oldest]:
            total.expired += sum(tally.rows for tally in parts.pop(index))
        if parts and max(parts) > self.timing.index(clock() + self.tolerance):
            warn_of_fast_clock()
        return total._set({i: add(some) if some[1:2] else some[0] for i, some in parts.items()})

    def less(self, earlier: Self) -> Self:
        rest, by_index = self._copy(), dict(self.by_index)
        for index, tally in earlier.by_index.items():
            if index not in by_index:
                rest.expired -= tally.rows
            elif (remains := by_index.pop(index).less(tally)).rows:
                by_index[index] = remains
        for name in _COUNTERS:
            setattr(rest, name, getattr(rest, name) - getattr(earlier, name))
        return rest._set(by_index)

    def retuned(self, settings: Settings) -> Self:
        if settings is self.settings:
            return self
        moved, layout = self._copy(), _step_layout(settings)
        moved.settings = settings
        return moved._set(
            {i: tally.retuned(settings, layout) for i, tally in self.by_index.items()}
        )

    def between(self, first: float, last: float) -> Tally:
        """Add up a range of steps, each at the level that its own budget gave it."""
        chosen = (self.by_index[i] for i in sorted(self.by_index) if first <= i <= last)
        return Tally.empty(self.settings).merged(*(tally.settled() for tally in chosen))

    def blank(self) -> Self:
        return type(self)(self.settings, self.timing)

    def tallies(self) -> Iterator[Tally]:
        return map(self.by_index.__getitem__, sorted(self.by_index))

    def parameters(self) -> Json:
        return {"type": "window", **self.timing._asdict()}

    @classmethod
    def built(cls, settings: Settings, parameters: Json) -> Self:
        given = {"origin": 0} | parameters
        return cls(settings, Timing.checked(*(given[name] for name in Timing._fields)))

    def structure(self) -> Json:
        counters = {name: getattr(self, name) for name in _COUNTERS}
        newest = self.newest if self.newest > -math.inf else None
        return {"steps": sorted(self.by_index), "newest": newest, **counters}

    def restored(self, structure: Json, next_tally: NextTally) -> Self:
        state = self.blank()
        if structure["newest"] is not None:
            state.newest = moment(structure["newest"], "newest")
        oldest, layout = state._oldest_index, _step_layout(self.settings)
        steps, settings = list(structure["steps"]), self.settings
        require(set(map(type, steps)) <= {int}, "a step is not a whole number")
        inside = not steps or (max(oldest, -MAX_ROWS) <= min(steps) and max(steps) <= MAX_ROWS)
        require(inside and len(set(steps)) == len(steps), "a step repeats or is out of range")
        by_index = {index: next_tally(settings, layout) for index in steps}
        for name in _COUNTERS:
            setattr(state, name, whole(structure[name], name))
        return state._set(by_index)
