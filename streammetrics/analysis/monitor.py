"""One live model, looked at again and again. Its series and its page come from the same look."""

import dataclasses
import functools
import logging
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from streammetrics.accumulators.mergeable import Mergeable, state_of
from streammetrics.analysis.alarms import alarm, worst_first
from streammetrics.analysis.breakdown import Breakdown, Reportable, counted_in
from streammetrics.analysis.changes import LATEST_SHARE
from streammetrics.analysis.figures import Figures
from streammetrics.analysis.past import Merges, Past
from streammetrics.analysis.status import status
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.runtime.aliases import Json
from streammetrics.snapshots.counters import totals_of
from streammetrics.snapshots.fleet import Fleet
from streammetrics.stores.steps import Steps

logger = logging.getLogger("streammetrics")

_USUAL_PATIENCE = 300.0
_INVALID_SHARE, _LATE_SHARE, _INVALID_ROWS = 0.05, 0.01, 5


class Look(NamedTuple):
    """There is no `status` until there are rows to look at, and all that were waiting are read."""

    fleet: Fleet
    attention: Sequence[Json] = ()
    status: Json | None = None
    rows: Breakdown | None = None
    scores: Breakdown | None = None
    reference: Breakdown | None = None


class _Mark(NamedTuple):
    at: float
    counted: int
    skipped: int
    dropped: int


@dataclasses.dataclass
class _Arrivals:
    """A stream's counters at the latest looks, and when it last had a valid row."""

    last_row_at: float
    marks: deque[_Mark] = dataclasses.field(default_factory=deque)

    def alarms(self, mark: _Mark, patience: float, noun: str, lack: str) -> Iterator[Json]:
        marks = self.marks
        if marks and mark.counted != marks[-1].counted:
            self.last_row_at = mark.at
        marks.append(mark)
        while len(marks) > 1 and marks[1].at <= mark.at - patience:
            marks.popleft()
        counted, skipped = mark.counted - marks[0].counted, mark.skipped - marks[0].skipped
        if skipped > _INVALID_ROWS + _INVALID_SHARE * max(counted, 0):
            text = f"Of the latest {noun}s, {skipped:,} were invalid and {max(counted, 0):,} valid."
            yield alarm("invalid", text)
        if (late := mark.dropped - marks[0].dropped) > _INVALID_ROWS + _LATE_SHARE * max(
            counted, 0
        ):
            yield alarm("late", f"Of the latest {noun}s, {late:,} came too late for the window.")
        if mark.at - self.last_row_at > patience:
            yield alarm(lack, f"No valid {noun} has come.", self.last_row_at)


class Monitor:
    """One thread may look at a time."""

    def __init__(
        self,
        reference: Mergeable | None = None,
        threshold: float | None = None,
        asked: Sequence[str] = (),
    ) -> None:
        self._reference, self._threshold, self._asked = reference, threshold, asked
        self._pasts: dict[Hashable, Past] = {}
        self._merges = Merges()
        self._arrivals: dict[bool, _Arrivals] = {}

    def look(self, fleet: Fleet, earlier: Look | None = None) -> Look:
        """With an `earlier` look at the same rows, only their silence is judged anew."""
        if (fleet.state is None and fleet.scores is None) or fleet.backlog is None:
            return Look(fleet)
        found = earlier if earlier and earlier.status else self._figures(fleet)
        assert found.status is not None
        attention = worst_first([*self._silence(fleet), *found.status["attention"]])
        return found._replace(fleet=fleet, attention=attention)

    def _figures(self, fleet: Fleet) -> Look:
        self._merges.next_round()
        rows, scores = (
            None if each is None else Breakdown.of(each, live=True, add=self._merges.sum)
            for each in (fleet.state, fleet.scores)
        )
        known = None if self._reference is None else Breakdown.of(self._reference)
        asked = [name for name in self._asked if _applies(fleet.state, self._threshold, name)]
        found = status(
            rows, scores, known, self._threshold, asked=asked, now=fleet.read_at, pasts=self._pasts
        )
        for note in found["notes"]:
            _log_once(note)
        return Look(fleet, (), found, rows, scores, known)

    def _silence(self, fleet: Fleet) -> Iterator[Json]:
        totals, now = totals_of(fleet), fleet.read_at
        slowest = max((writer.patience for writer in fleet.writers), default=0)
        for source in (each for each in (fleet.state, fleet.scores) if each is not None):
            state = state_of(counted_in(source))
            labelled, window = state.settings.task.labelled, getattr(state, "overflow", state)
            names = ("rows", "skipped")
            names = names if labelled or "scores" not in totals else ("scores", "scores_skipped")
            counted, skipped = (totals.get(name, 0) for name in names)
            skipped += source.skipped if isinstance(source, LabelJoin) else 0
            patience, delay = _USUAL_PATIENCE, 0.0
            if isinstance(window, Steps):
                delay = window.timing.delay
                patience = max(window.timing.span / LATEST_SHARE, delay, 60)
            if labelled not in self._arrivals:  # At first, the rows' own times must tell.
                last = state.newest + delay if state.rows and state.tolerance else now
                self._arrivals[labelled] = _Arrivals(min(last, now))
            words = ("labelled row", "no labels") if labelled else ("score", "no scores")
            mark = _Mark(now, counted, skipped, totals.get("dropped", 0) * (names[0] == "rows"))
            yield from self._arrivals[labelled].alarms(mark, max(patience, slowest), *words)


def check_readouts(state: Reportable, threshold: float | None, asked: Sequence[str]) -> None:
    blank = Figures(Breakdown.of(counted_in(state).empty()).total, threshold)
    if lists := [name for name in asked if isinstance(blank.value(name), list)]:
        raise ValueError(f"{lists[0]} gives a value per class, and a gauge holds one number")


def _applies(state: Reportable | None, threshold: float | None, name: str) -> bool:
    try:
        if state is not None:
            check_readouts(state, threshold, [name])
    except ValueError as error:
        _log_once(f"a named read-out does not apply: {error}")
        return False
    return True


@functools.lru_cache(maxsize=256)
def _log_once(message: str) -> None:
    logger.warning("%r", message)
