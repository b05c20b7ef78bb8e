"""The state of a `Decay`: one tally whose rows are weighted by their time."""

import dataclasses
import math
from collections.abc import Iterator
from time import time as clock
from typing import Self

import numpy as np

from streammetrics.inputs.clock import duration, moment, steady_clock, warn_of_fast_clock
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Floats, Json
from streammetrics.stores.state import NextTally, State, require
from streammetrics.stores.tally import Tally

_HALF_LIVES_PER_ERA = 16
_HALF_LIVES_TO_IDLE = 20  # A row then weighs a millionth.


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Decayed(State, kinds=("decay",)):
    """Weights are held as of the start of the newest row's era. Moving on by whole eras multiplies
    by a power of two, which is exact, so no error builds up with uptime.

    Rows from a fast clock would outweigh all others, so they are held `aside` until their time.
    """

    tally: Tally
    half_life: float
    newest: float = -math.inf
    aside: "Decayed | None" = None
    settings: Settings = dataclasses.field(init=False)
    rows: int = dataclasses.field(init=False)
    skipped: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        tally = self.tally
        self.settings, self.rows, self.skipped = tally.settings, tally.rows, tally.skipped
        if self.aside:
            self.rows, self.skipped = self.rows + self.aside.rows, self.skipped + self.aside.skipped

    def _with(self, tally: Tally, aside: "Decayed | None" = None) -> Self:
        return type(self)(tally, self.half_life, self.newest, aside)

    def _pieces(self) -> "list[Decayed]":
        return [self._with(self.tally), self.aside] if self.aside else [self]

    @property
    def tolerance(self) -> float:
        return self.half_life

    def _era(self, time: float) -> int:
        return int(time // (_HALF_LIVES_PER_ERA * self.half_life))

    def half_lives_into_era(self, time: float | Floats) -> Floats:
        start = self._era(self.newest) * _HALF_LIVES_PER_ERA * self.half_life
        return np.asarray((time - start) / self.half_life)

    @property
    def ahead(self) -> int:
        limit = clock() + self.tolerance
        return sum(piece.rows for piece in self._pieces() if piece.newest > limit)

    def idle_at(self, time: float) -> bool:
        return self.newest < time - _HALF_LIVES_TO_IDLE * self.half_life

    def includes(self, earlier: Self) -> bool:
        if self.rows < earlier.rows or self.skipped < earlier.skipped:
            return False
        if self.rows > earlier.rows or self.tally is earlier.tally:
            return True
        # As many rows that weigh more are other rows, and `less` would leave none of their weight.
        mine, theirs = (state._sum(state._pieces()) for state in (self, earlier))
        newest = max(mine.newest, theirs.newest)
        weight, before = (_weight(state._as_of(newest).tally) for state in (mine, theirs))
        return weight <= before or math.isclose(weight, before, abs_tol=1e-300)

    def _as_of(self, time: float) -> Self:
        if time <= self.newest:
            return self
        eras = self._era(time) - self._era(self.newest) if self.newest > -math.inf else 0
        tally = self.tally.scaled(0.5 ** (eras * _HALF_LIVES_PER_ERA)) if eras else self.tally
        return type(self)(tally, self.half_life, time, self.aside)

    def advanced(self, time: float) -> Self:
        return self._as_of(time) if time <= steady_clock() + self.tolerance else self

    def _sum(self, pieces: "list[Decayed]") -> Self:
        newest = max((piece.newest for piece in pieces), default=-math.inf)
        first, *more = [piece._as_of(newest).tally for piece in pieces] or [self.tally.blank()]
        tally = first.merged(*more) if more else first
        return type(self)(tally, self.half_life, newest)

    def split_at(self, limit: float, *others: Self) -> Self:
        """Add up the states, with `aside` all that has a row after `limit`."""
        if not (others or self.aside or self.newest > limit):
            return self
        pieces = [piece for member in (self, *others) for piece in member._pieces()]
        near = self._sum([piece for piece in pieces if piece.newest <= limit])
        far = [piece for piece in pieces if piece.newest > limit]
        return near._with(near.tally, self._sum(far)) if far else near

    def plus(self, rows: Rows, alone: bool = False) -> Self:
        assert rows.times is not None
        limit = steady_clock() + self.tolerance
        state = self.split_at(limit)
        times = rows.times if rows.skipped is None else np.where(rows.skipped, -np.inf, rows.times)
        last = float(times.max(initial=-np.inf))
        if last <= limit:
            return state._plus(rows, times, last, alone)
        far = times > limit
        aside = (state.aside or self.blank())._plus(rows.take(far), times[far], last, False)
        state = state.plus(rows.take(~far), alone)
        return state._with(state.tally, aside)

    def _plus(self, rows: Rows, times: Floats, last: float, alone: bool) -> Self:
        later = self._as_of(last)
        if later.newest > -math.inf:
            with np.errstate(under="ignore", invalid="ignore"):  # A skipped weight may be inf.
                weights = np.exp2(later.half_lives_into_era(times))[:, None]
                weights = weights if rows.weights is None else weights * rows.weights
            rows = rows._replace(weights=weights)
        return later._with(later.tally.plus(rows, alone), later.aside)

    def merged(self, *others: Self) -> Self:
        total = self.split_at(steady_clock() + self.tolerance, *others)
        if not total.aside:
            return total
        if total.ahead:
            warn_of_fast_clock()
        # With no row to protect, our clock may be the slow one.
        return total if total.tally.rows else self._sum(total._pieces())

    def less(self, earlier: Self) -> Self:
        tally, aside = self.tally, self.aside
        for piece in earlier._pieces():
            if aside and (piece.newest > self.newest or piece.rows > tally.rows):
                aside = aside.less(piece)
            else:
                tally = tally.less(piece._as_of(self.newest).tally)
        return self._with(tally, aside)

    def retuned(self, settings: Settings) -> Self:
        return self._with(self.tally.retuned(settings), self.aside and self.aside.retuned(settings))

    def blank(self) -> Self:
        return type(self)(self.tally.blank(), self.half_life)

    def tallies(self) -> Iterator[Tally]:
        return (piece.tally for piece in self._pieces())

    def parameters(self) -> Json:
        return {"type": "decay", "half_life": self.half_life}

    @classmethod
    def built(cls, settings: Settings, parameters: Json) -> Self:
        return cls(Tally.empty(settings), duration(parameters["half_life"], "half_life"))

    def structure(self) -> Json:
        found: Json = {"newest": self.newest if self.newest > -math.inf else None}
        return found | ({"aside": self.aside.structure()} if self.aside else {})

    def restored(self, structure: Json, next_tally: NextTally) -> Self:
        stored, aside = structure["newest"], structure.get("aside")
        later = self if stored is None else self._as_of(moment(stored, "newest"))
        require(not aside or "aside" not in aside, "its rows are set aside twice")
        heaviest = structure.get("heaviest", 1.0)
        require(isinstance(heaviest, int | float) and heaviest >= 1, "its heaviest row is wrong")
        tally = next_tally(self.settings, self.settings.layout)
        if tally.weighted and np.isnan(tally.squares).all() and stored is not None:
            # Formats 1 and 2 bound the squares by the heaviest row. Unlike NaN, that fades.
            with np.errstate(over="ignore"):
                most = heaviest * np.exp2(later.half_lives_into_era(later.newest))
                tally = tally.holding(tally.store, squares=tally.totals() * most)
        return later._with(tally, self.restored(aside, next_tally) if aside else None)


def _weight(tally: Tally) -> float:
    return sum(float(side.sum()) for side in (*tally.store.cells.counts, *tally.outcomes.counts))
