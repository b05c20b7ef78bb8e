"""What a monitor remembers between looks, so that a finding lasts and old steps cost little."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from streammetrics.accumulators.base import Accumulator
from streammetrics.readouts.change import Trials
from streammetrics.readouts.confusion import ratio
from streammetrics.runtime.aliases import Floats
from streammetrics.runtime.caching import Rounds
from streammetrics.stores.tally import Tally

HALF_LIFE_IN_SPANS = 24


class Merges(Rounds[tuple[Tally, list[Tally]]]):
    """Sums of tallies."""

    def sum(self, tallies: list[Tally], blank: Tally | None = None) -> Tally:
        """Counts never change, so the same objects give the same sum. It keeps their ids taken."""
        first, *others = tallies = [blank, *tallies] if blank else tallies
        held = tallies[1:] if blank else tallies
        counts = (n for t in held for n in (id(t.store), id(t.outcomes), t.rows))
        key = first.settings, first.layout.budget, *counts
        return self.remembered(key, lambda: (first.merged(*others), held))[0]


@dataclasses.dataclass
class Past:
    """Of one part."""

    merges: Merges = dataclasses.field(default_factory=Merges)
    fell_at: float | None = None  # While a fall stands.
    scores: Accumulator | None = None  # From before a drift, until that has left the window.
    drifted_at: float | None = None
    drift_seen_at: float = -math.inf
    shares: Floats | None = None  # Of negatives and positives, when both last came.
    # Of the healthy steps that have left the window: hits and trials, which fade.
    _sums: tuple[float, float] = (0, 0)
    _faded_at: float = -math.inf
    _in_view: dict[float, tuple[float, float]] = dataclasses.field(default_factory=dict)
    _fallen: set[float] = dataclasses.field(default_factory=set)

    def before(self, steps: Trials, window: Sequence[float]) -> Trials:
        """These steps of a window, with the healthy ones that have left it as one more in front."""
        first, stop = window
        gone = [self._in_view.pop(start) for start in list(self._in_view) if start < first]
        if gone:  # Nothing fades while a fall stands.
            fading = 0.5 ** (max(first - self._faded_at, 0) / HALF_LIFE_IN_SPANS / (stop - first))
            self._sums = tuple(np.multiply(self._sums, fading) + np.sum(gone, axis=0))
        self._faded_at = first
        hits, size = self._sums
        share = np.nan_to_num(ratio(hits, size))
        return Trials(np.append(share, steps.shares), np.append(size, steps.sizes))

    def note(self, starts: Sequence[float], steps: Trials) -> None:
        """A step that has once been part of a fall never counts as healthy."""
        since = math.inf if self.fell_at is None else self.fell_at
        self._fallen = {start for start in starts if start >= since or start in self._fallen}
        self._in_view = {
            start: (share * size, size)
            for start, share, size in zip(starts, *(each.tolist() for each in steps), strict=True)
            if start not in self._fallen
        }
