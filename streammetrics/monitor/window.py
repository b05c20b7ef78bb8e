"""A sliding window on event time."""

import math
from collections.abc import Iterator
from time import time as clock
from typing import Any, Self

import numpy as np

from streammetrics.inputs.checking import EARLIEST_TIME
from streammetrics.inputs.clock import Duration, duration, moment
from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_ROWS, MAX_STEPS
from streammetrics.monitor.timed import Template, Timed
from streammetrics.shards.records import Records, require, whole
from streammetrics.stores.rows import Rows
from streammetrics.stores.tally import Tally


class Window(Timed[Template], stored_as="window"):
    """The rows of the last `span`, in steps aligned to the epoch so that workers' windows merge.

    Args:
        template: The accumulator whose settings to use.
        span: The length of a view, a whole number of steps. Durations are seconds or timedeltas.
        step: How finely time is kept. A row more than a step ahead of the clock is invalid.
        delay: The time that labels take; views end this long before the clock.
        keep: How long steps stay behind the newest row; by default ``span + delay``.

    >>> from streammetrics import BinaryMetrics
    >>> w = Window(BinaryMetrics(), span=120, step=60)
    >>> w.update([1, 0, 0, 1], [0.1, 0.9, 0.2, 0.8], time=[0, 10, 130, 140])
    >>> w.view(now=140).roc_auc()
    1.0
    """

    def __init__(
        self,
        template: Template,
        span: Duration = 3600,
        step: Duration = 60,
        delay: Duration = 0,
        keep: Duration | None = None,
    ) -> None:
        self._span, self._step = duration(span, "span"), duration(step, "step")
        self._delay = duration(delay, "delay", least=0)
        if not math.isclose(round(self._span / self._step) * self._step, self._span):
            raise ValueError(f"span must be a whole number of steps; got span={span}, step={step}")
        self._keep = (
            self._span + self._delay if keep is None else duration(keep, "keep", self._span)
        )
        if self._keep / self._step > MAX_STEPS:
            raise ValueError(
                f"a window keeps at most {MAX_STEPS:,} steps, and this one would keep "
                f"{self._keep / self._step:,.0f}. Use a longer step"
            )
        self._tolerance = self._step
        super().__init__(template)

    @property
    def span(self) -> float:
        return self._span

    @property
    def step(self) -> float:
        return self._step

    @property
    def delay(self) -> float:
        return self._delay

    @property
    def keep(self) -> float:
        return self._keep

    @property
    def dropped(self) -> int:
        """The number of rows that came after their step had been let go."""
        return self._dropped

    @property
    def expired(self) -> int:
        """The number of rows that were counted and have since aged out."""
        return self._expired

    def view(self, now: Any = None) -> Template:
        """The `span / step` steps that end with the one of `now` (default: clock less `delay`)."""
        last = (clock() - self._delay if now is None else moment(now, "now")) // self._step
        before_first = last - round(self._span / self._step)
        with self._lock:
            steps = [self._steps[i] for i in sorted(self._steps) if before_first < i <= last]
            total = Tally(self._settings)
            # Adding into an array beats sorting, once the steps hold about as many entries.
            if sum(tally.nbytes for tally in steps) > 4 * self._settings.dense_cells:
                total.make_dense()
            for tally in steps:
                total.merge(tally)
        return self._view_type._of(total)._publish()

    def history(self) -> list[tuple[float, Template]]:
        """(start in epoch seconds, accumulator) for each kept step that has rows, oldest first."""
        with self._lock:
            steps = [(index, self._steps[index].copy()) for index in sorted(self._steps)]
        return [(index * self._step, self._view_type._of(tally)) for index, tally in steps]

    def _clear(self) -> None:
        self._steps: dict[int, Tally] = {}
        self._newest = self._oldest_step = -math.inf
        self._dropped = self._expired = self._skipped = 0

    def _advance(self, time: float) -> None:
        if time > self._newest:
            self._newest = time
            oldest = (time - self._keep) // self._step
            if oldest > self._oldest_step:
                self._oldest_step = oldest
                for index in [index for index in self._steps if index < oldest]:
                    self._expired += self._steps.pop(index).rows

    def _tally_at(self, index: int) -> Tally:
        tally = self._steps.get(index)
        if tally is None:
            tally = self._steps[index] = Tally(self._settings)
        return tally

    def _receive_one(self, cell: int, time: Any) -> bool:
        if time is None:
            time = clock()
        elif type(time) not in (float, int) or not EARLIEST_TIME <= time <= clock() + self._step:
            return False
        self._advance(time)
        index = time // self._step
        if index < self._oldest_step:
            self._dropped += 1
        else:
            self._tally_at(int(index)).add_one(cell)
        return True

    def _receive(self, rows: Rows, key_names: list[Any] | None = None) -> None:
        rows, skipped = rows.valid()
        self._skipped += skipped
        if rows.times is None or not len(rows.times):
            return
        indices = (rows.times // self._step).astype(np.int64)
        earlier_newest = self._newest
        self._advance(float(rows.times.max()))
        kept = indices >= self._oldest_step
        if not kept.all():
            # As if the rows came one by one: late for the rows before them, or outlived since.
            newest = np.maximum(np.maximum.accumulate(rows.times), earlier_newest)
            late = int(np.count_nonzero(indices < (newest - self._keep) // self._step))
            self._dropped += late
            self._expired += int(np.count_nonzero(~kept)) - late
            rows, indices = rows.take(kept), indices[kept]
        for index, some in rows._replace(times=None).grouped(indices):
            some.add_to(self._tally_at(index))

    def _absorb(self, other: Self) -> None:
        self._advance(other._newest)
        for index, tally in other._steps.items():
            if index < self._oldest_step:
                self._expired += tally.rows
            elif index in self._steps:
                self._steps[index].merge(tally)
            else:
                self._steps[index] = tally.copy()
        self._dropped += other._dropped
        self._expired += other._expired
        self._skipped += other._skipped

    def _remove(self, earlier: Self) -> None:
        for index, tally in earlier._steps.items():
            if index not in self._steps:
                self._expired -= tally.rows
            elif (rest := self._steps.pop(index).without(tally)).rows:
                self._steps[index] = rest
        self._dropped -= earlier._dropped
        self._expired -= earlier._expired
        self._skipped -= earlier._skipped

    def _retune(self, settings: Settings) -> None:
        self._settings = settings
        self._steps = {index: tally.retuned(settings) for index, tally in self._steps.items()}

    def _tallies(self) -> Iterator[Tally]:
        return (self._steps[index] for index in sorted(self._steps))

    def _totals(self) -> tuple[int, int]:
        return sum(tally.rows for tally in self._steps.values()), self._skipped

    def _parameters(self) -> dict[str, Any]:
        own = {"span": self._span, "step": self._step, "delay": self._delay, "keep": self._keep}
        return super()._parameters() | own

    def _structure(self) -> Any:
        counters = {"dropped": self._dropped, "expired": self._expired, "skipped": self._skipped}
        return {"steps": sorted(self._steps), "newest": self.newest, **counters}

    def _restore(self, structure: Any, records: Records) -> None:
        self._restore_newest(structure)
        for stored in structure["steps"]:
            index = whole(stored, "a step", least=-MAX_ROWS)
            inside = self._oldest_step <= index <= self._newest // self._step
            require(inside and index not in self._steps, "a step repeats or is out of range")
            self._steps[index] = records.next_tally(self._settings)
        self._dropped, self._expired, self._skipped = (
            whole(structure[name], name) for name in ("dropped", "expired", "skipped")
        )
