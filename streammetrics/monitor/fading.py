"""The state of a `Decay`: one tally whose rows are weighted by their time."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from streammetrics.aliases import Floats, Json
from streammetrics.inputs.clock import duration, moment
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings
from streammetrics.stores.state import NextTally, State
from streammetrics.stores.tally import Tally

_HALF_LIVES_PER_ERA = 16


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Fading(State, kinds=("decay",)):
    """Weights are held as of the start of the newest row's era. Moving on by whole eras multiplies
    by a power of two, which is exact, so no error builds up with uptime."""

    tally: Tally
    half_life: float
    newest: float = -math.inf
    settings: Settings = dataclasses.field(init=False)
    rows: int = dataclasses.field(init=False)
    skipped: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        tally = self.tally
        self.settings, self.rows, self.skipped = tally.settings, tally.rows, tally.skipped

    def _with(self, tally: Tally) -> Self:
        return type(self)(tally, self.half_life, self.newest)

    @property
    def tolerance(self) -> float:
        return self.half_life

    def _era(self, time: float) -> int:
        return int(time // (_HALF_LIVES_PER_ERA * self.half_life))

    def half_lives_into_era(self, time: float | Floats) -> Floats:
        start = self._era(self.newest) * _HALF_LIVES_PER_ERA * self.half_life
        return np.asarray((time - start) / self.half_life)

    def advanced(self, time: float) -> Self:
        if time <= self.newest:
            return self
        eras = self._era(time) - self._era(self.newest) if self.newest > -math.inf else 0
        tally = self.tally.scaled(0.5 ** (eras * _HALF_LIVES_PER_ERA)) if eras else self.tally
        return type(self)(tally, self.half_life, time)

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        assert rows.times is not None
        times = rows.times if rows.skipped is None else np.where(rows.skipped, -np.inf, rows.times)
        later = self.advanced(float(times.max(initial=-np.inf)))
        if later.newest > -math.inf:
            with np.errstate(under="ignore", invalid="ignore"):  # A skipped weight may be inf.
                weights = np.exp2(later.half_lives_into_era(times))[:, None]
                weights = weights if rows.weights is None else weights * rows.weights
            rows = rows._replace(weights=weights)
        return later._with(later.tally.plus(rows, alone))

    def merged(self, *others: Self) -> Self:
        later = self.advanced(max(member.newest for member in (self, *others)))
        return later._with(later.tally.merged(*(o.advanced(later.newest).tally for o in others)))

    def less(self, earlier: Self) -> Self:
        return self._with(self.tally.less(earlier.advanced(self.newest).tally))

    def retuned(self, settings: Settings) -> Self:
        return self._with(self.tally.retuned(settings))

    def blank(self) -> Self:
        return type(self)(self.tally.blank(), self.half_life)

    def tallies(self) -> Iterator[Tally]:
        yield self.tally

    def parameters(self) -> Json:
        return {"type": "decay", "half_life": self.half_life}

    @classmethod
    def built(cls, settings: Settings, parameters: Json) -> Self:
        return cls(Tally.empty(settings), duration(parameters["half_life"], "half_life"))

    def structure(self) -> Json:
        return {"newest": self.newest if self.newest > -math.inf else None}

    def restored(self, structure: Json, next_tally: NextTally) -> Self:
        stored = structure["newest"]
        later = self if stored is None else self.advanced(moment(stored, "newest"))
        return later._with(next_tally(self.settings, self.settings.layout))
