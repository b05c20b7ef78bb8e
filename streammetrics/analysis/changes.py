"""One stream's rows in view, and how they differ from a reference or from their own past."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import like, state_of
from streammetrics.analysis.breakdown import Part
from streammetrics.analysis.drift import drift
from streammetrics.analysis.figures import main_figure
from streammetrics.readouts import change
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.weights import effective_rows
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.caching import cached
from streammetrics.stores.decayed import Decayed
from streammetrics.stores.steps import Steps
from streammetrics.stores.tally import Tally

SCOPES = ("window", "latest")
_LATEST_SHARE = 12  # Five minutes of an hour.


class Frame(NamedTuple):
    """The steps in view, and the latest of them, by their numbers."""

    window: range
    latest: range

    @classmethod
    def of(cls, steps: Steps, now: float) -> Self:
        """The latest steps end at the newest one with rows, as labels may lag behind the view."""
        timing = steps.timing
        stop = int(timing.index(now - timing.delay)) + 1
        window = range(stop - timing.steps_in_view, stop)
        stop = max((index + 1 for index in steps.by_index if index in window), default=stop)
        start = stop - math.ceil(len(window) / _LATEST_SHARE)
        return cls(window, range(max(start, window.start), stop))


class Changes:
    """A part of a live model. Without a window, its rows are one step with no time.

    Its p-values allow for there being `peers` parts that are tested side by side.
    """

    def __init__(
        self,
        part: Part,
        now: float,
        reference: Accumulator | None = None,
        frame: Frame | None = None,
        peers: int = 1,
    ) -> None:
        state = state_of(part.source)
        self._settings, self._reference, self._peers = state.settings, reference, peers
        self.frame: Frame | None = None
        self.spans: Json = dict.fromkeys(SCOPES)
        self._starts: list[float | None] = [None]
        self._fades = isinstance(state, Decayed)
        if isinstance(state, Steps):
            self.frame = frame = frame or Frame.of(state, now)
            start = state.timing.start
            steps = sorted(index for index in state.by_index if index in frame.window)
            self.spans = {k: [start(v.start), start(v.stop)] for k, v in frame._asdict().items()}
            self._starts = [start(index) for index in steps]
            self._steps = [state.by_index[index].settled() for index in steps]
            self._first_latest = int(np.searchsorted(steps, frame.latest.start))
        else:
            self._steps, self._first_latest = [tally_of(Part(part.source, now).rows)], 0

    @cached
    def _blocks(self) -> dict[int, Tally]:
        """Runs of steps by their first, so that each step is added up only once."""
        middle = len(self._steps) // 2 if self._reference is None else 0
        cuts = sorted({0, middle, self._first_latest, len(self._steps)})
        return {a: self._sum(self._steps[a:b]) for a, b in pairwise(cuts)}

    def _sum(self, tallies: list[Tally]) -> Tally:
        if len(tallies) == 1 and tallies[0].layout == self._settings.layout:
            return tallies[0]
        return Tally.empty(self._settings).merged(*tallies)

    def _between(self, first: int, stop: float = math.inf) -> Accumulator:
        return like(None, self._sum([t for at, t in self._blocks.items() if first <= at < stop]))

    @cached
    def views(self) -> dict[str, Accumulator]:
        """By scope. Only a window has latest steps."""
        latest = {"latest": self._between(self._first_latest)} if self.frame else {}
        return {"window": self._between(0)} | latest

    @cached
    def drifts(self) -> dict[str, list[Json]]:
        """By scope, where there is something to compare: all columns together, then each."""
        if not self._settings.task.curves:
            return {}
        if self._reference is not None:
            return {scope: self._drift(self._reference, view) for scope, view in self.views.items()}
        if not self.frame:
            return {}
        half = len(self._steps) // 2
        return {
            "window": self._drift(self._between(0, half), self._between(half)),
            "latest": self._drift(self._between(0, self._first_latest), self.views["latest"]),
        }

    def _drift(self, before: Accumulator, after: Accumulator) -> list[Json]:
        rows = drift(before, after, self._peers)
        for row in rows:
            row |= {"drifted": row["verdict"] == "drifted", "since": None}
            row["against"] = _against(self._reference)
        if rows[0]["drifted"] and self.frame:
            known = None if self._reference is None else tally_of(self._reference)
            whole = tally_of(self.views["window"])
            column = int(np.nanargmax([each["ks"] for each in rows[1:]]))
            rows[0]["since"] = self._starts[change.drift_start(self._steps, whole, known, column)]
        return rows

    def rows_of_one_score(self) -> float | None:
        """The rows of a decay's commonest score, or 0 until the rest fade to under one row."""
        if not self._fades:
            return None
        tally, task = self._steps[0], self._settings.task
        if not (task.curves and tally.store.size):
            return 0.0
        columns = [np.add(*tally.store.column(c).counts) for c in range(task.width)]
        shares = np.array([ratio(cells.max(initial=0), cells.sum()) for cells in columns])
        rows = effective_rows(tally, together=True)
        return float(np.min(shares * rows)) if np.all((1 - shares) * rows < 1) else 0.0

    def fall(self) -> Json | None:
        """The surest drop in quality from some step on. None while there are too few rows."""
        whole, task = tally_of(self.views["window"]), self._settings.task
        if not (whole.rows and task.labelled):
            return None
        known = None if self._reference is None else tally_of(self._reference)
        steps, found = change.trials(self._steps, whole), None
        if known and known.settings.task.name == task.name:
            found = change.find_fall(steps, change.trials([known], known))
        if not found:  # The reference may have no labels, or too few positives.
            known, found = None, change.find_fall(steps, None)
        if not found:
            return None
        drop, p_value = found.before - found.after, min(found.p_value * self._peers, 1.0)
        return {
            "metric": main_figure(task),
            "before": found.before,
            "after": found.after,
            "drop": drop,
            "p_value": p_value,
            "since": self._starts[found.start],
            "against": _against(known),
            "fell": change.fell(drop, p_value),
        }


def _against(reference: object) -> str:
    return "earlier steps" if reference is None else "the reference"
