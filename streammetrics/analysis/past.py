"""What a monitor remembers of one part between two looks, so that a finding lasts."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from streammetrics.accumulators.base import Accumulator
from streammetrics.readouts.change import Trials
from streammetrics.readouts.confusion import ratio

HALF_LIFE_IN_SPANS = 24


@dataclasses.dataclass
class Past:
    fell_at: float | None = None  # While a fall stands.
    scores: Accumulator | None = None  # From before a drift, until that has left the window.
    drifted_at: float | None = None
    drift_seen_at: float = -math.inf
    prevalence: float = math.nan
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
