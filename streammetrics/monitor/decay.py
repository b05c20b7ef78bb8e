"""Metrics in which old rows fade."""

import math
from collections.abc import Iterator
from time import time as clock
from typing import Any, Self

import numpy as np

from streammetrics.inputs.checking import EARLIEST_TIME
from streammetrics.inputs.clock import Duration, duration, moment
from streammetrics.inputs.settings import Settings
from streammetrics.monitor.timed import Template, Timed
from streammetrics.shards.records import Records
from streammetrics.stores.rows import Rows
from streammetrics.stores.tally import Tally

_HALF_LIVES_PER_ERA = 16
_LONGEST_LOOK_BACK = 32


class Decay(Timed[Template], stored_as="decay"):
    """Each row weighs ``0.5 ** (age / half_life)``. `count` is every row ever added.

    A row more than a half-life ahead of the clock is invalid.

    >>> from streammetrics import BinaryMetrics
    >>> d = Decay(BinaryMetrics(), half_life=600)
    >>> d.update([1, 1], [0.9, 0.8], time=[0, 600])
    >>> d.view(now=1200).positives
    0.75
    """

    def __init__(self, template: Template, half_life: Duration = 600) -> None:
        self._half_life = self._tolerance = duration(half_life, "half_life")
        super().__init__(template)

    @property
    def half_life(self) -> float:
        return self._half_life

    def view(self, now: Any = None) -> Template:
        """The rows with their weights at `now`, which defaults to the clock."""
        now = clock() if now is None else moment(now, "now")
        with self._lock:
            age = 0.0 if self._era is None else self._half_lives_into_era(now)
            if age < -_LONGEST_LOOK_BACK:
                raise ValueError(f"now={now} is long before the newest row; a Decay keeps no past")
            return self._view_type._of(self._tally.scaled(0.5**age))._publish()

    def _clear(self) -> None:
        # Weights are held as of the start of the newest row's era. Moving on by whole eras
        # multiplies by a power of two, which is exact, so no error builds up with uptime.
        self._era: int | None = None
        self._newest = -math.inf
        self._tally = Tally(self._settings)

    def _half_lives_into_era(self, time: Any) -> Any:
        return (time - (self._era or 0) * _HALF_LIVES_PER_ERA * self._half_life) / self._half_life

    def _in_era(self, era: int | None) -> Tally:
        if self._era is None or era is None or era == self._era:
            return self._tally
        return self._tally.scaled(0.5 ** ((era - self._era) * _HALF_LIVES_PER_ERA))

    def _advance(self, time: float) -> None:
        if time > self._newest:
            era = int(time // (_HALF_LIVES_PER_ERA * self._half_life))
            self._tally, self._era, self._newest = self._in_era(era), era, time

    def _receive_one(self, cell: int, time: Any) -> bool:
        now = clock()
        time = now if time is None else time
        if type(time) not in (float, int) or not EARLIEST_TIME <= time <= now + self._half_life:
            return False
        self._advance(time)
        weight = 2.0 ** self._half_lives_into_era(time)
        self._tally.add_cells(np.array([[cell]], np.uint32), np.array([[weight]]))
        self._tally.rows += 1
        return True

    def _receive(self, rows: Rows, key_names: list[Any] | None = None) -> None:
        rows, skipped = rows.valid()
        self._tally.skipped += skipped
        if rows.times is not None and len(rows.times):
            self._advance(float(rows.times.max()))
            with np.errstate(under="ignore"):
                weights = np.exp2(self._half_lives_into_era(rows.times))[:, None]
                weights = weights if rows.weights is None else weights * rows.weights
            rows._replace(weights=weights).add_to(self._tally)

    def _absorb(self, other: Self) -> None:
        self._advance(other._newest)
        self._tally.merge(other._in_era(self._era))

    def _remove(self, earlier: Self) -> None:
        self._tally = self._tally.without(earlier._in_era(self._era))

    def _retune(self, settings: Settings) -> None:
        self._settings, self._tally = settings, self._tally.retuned(settings)

    def _tallies(self) -> Iterator[Tally]:
        yield self._tally

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"half_life": self._half_life}

    def _structure(self) -> Any:
        return {"newest": self.newest}

    def _restore(self, structure: Any, records: Records) -> None:
        self._restore_newest(structure)
        self._tally = records.next_tally(self._settings)
