"""One stream's rows in view, and how they differ from a reference or from their own past."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from streammetrics.accumulators.base import Accumulator, quiet, tally_of
from streammetrics.accumulators.mergeable import Mergeable, like, settings_of, state_of
from streammetrics.analysis.breakdown import Part
from streammetrics.analysis.differences import UNDECIDED
from streammetrics.analysis.drift import drift
from streammetrics.analysis.figures import main_figure
from streammetrics.analysis.past import HALF_LIFE_IN_SPANS, Past
from streammetrics.monitor.drift import bounded_drift
from streammetrics.readouts import change
from streammetrics.readouts.change import Trials
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.weights import effective_rows
from streammetrics.runtime.aliases import Json
from streammetrics.runtime.caching import cached
from streammetrics.stores.decayed import Decayed
from streammetrics.stores.steps import Steps
from streammetrics.stores.tally import Tally

SCOPES = ("window", "latest")
LATEST_SHARE = 12  # Five minutes of an hour.
_LEAST_MISSING = 30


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
        start = stop - math.ceil(len(window) / LATEST_SHARE)
        return cls(window, range(max(start, window.start), stop))


class Changes:
    """A part of a live model. Without a window, its rows are one step with no time.

    Its p-values allow for there being `peers` parts that are tested side by side. Where there is
    no reference, its `past` is read and brought up to date.
    """

    def __init__(
        self,
        part: Part,
        now: float,
        reference: Accumulator | None = None,
        frame: Frame | None = None,
        peers: int = 1,
        past: Past | None = None,
    ) -> None:
        self.state = state = state_of(part.source)
        self._settings, self._reference, self._peers = state.settings, reference, peers
        self._part, self._past, self._now = part, past or Past(), now
        self.frame: Frame | None = None
        self.spans: Json = dict.fromkeys(SCOPES)
        self._starts: list[float] = []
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
        return {a: self._sum(self._steps[a:b]) for a, b in itertools.pairwise(cuts)}

    def _sum(self, tallies: list[Tally]) -> Tally:
        if len(tallies) == 1 and tallies[0].layout == self._settings.layout:
            return tallies[0]
        return self._past.merges.sum(tallies, Tally.empty(self._settings))

    def _between(self, first: int, stop: float = math.inf) -> Accumulator:
        return like(None, self._sum([t for at, t in self._blocks.items() if first <= at < stop]))

    @cached
    def views(self) -> dict[str, Accumulator]:
        """By scope. Only a window has latest steps."""
        latest = {"latest": self._between(self._first_latest)} if self.frame else {}
        window = self._between(0)
        if self.frame and self._part.now is None:
            self._part.rows = quiet(window)  # The page need not add the steps up again.
        return {"window": window} | latest

    @cached
    def drifts(self) -> dict[str, list[Json]]:
        """By scope, where there is something to compare: all columns together, then each."""
        past = self._past
        if not self._settings.task.curves or (self._reference is None and not self.frame):
            return {}
        if past.scores is not None:
            over = self.spans["window"] is None or past.drift_seen_at < self.spans["window"][0]
            if over or why_not_comparable(past.scores, self.views["window"]):
                past.scores = None
        if (known := past.scores if self._reference is None else self._reference) is not None:
            sides = {scope: (known, view) for scope, view in self.views.items()}
        else:
            half, latest = len(self._steps) // 2, self._first_latest
            sides = {"window": (self._between(0, half), self._between(half))}
            sides |= {"latest": (self._between(0, latest), self.views["latest"])}
        found = {scope: drift(*pair, self._peers) for scope, pair in sides.items()}
        newest = found.get("latest", found["window"])[0]
        # An hour's scores still differ for a while after they have recovered.
        recovered = known is not None and newest["verdict"] in (UNDECIDED, "moved a little")
        recovered &= not math.isnan(newest["psi"])
        for row in itertools.chain(*found.values()):
            row |= {"drifted": row["verdict"] == "drifted" and not recovered, "since": None}
            row["against"] = _against(self._reference)
        if self.frame:
            self._date([rows for rows in found.values() if rows[0]["drifted"]], known, recovered)
        return found

    def _date(self, drifted: list[list[Json]], known: Accumulator | None, recovered: bool) -> None:
        """Say since when, and keep the scores from before that."""
        past, whole = self._past, tally_of(self.views["window"])
        if not (recovered or past.scores is None):
            past.drift_seen_at = self._now if drifted or not self._steps else past.drift_seen_at
        if not drifted:
            past.drifted_at = None if self._steps else past.drifted_at
            return
        column = int(np.nanargmax([each["ks"] for each in drifted[-1][1:]]))
        first = change.drift_start(
            self._steps, whole, None if known is None else tally_of(known), column
        )
        if past.drifted_at is None or past.drifted_at >= self.spans["window"][0]:
            past.drifted_at = self._starts[first]
        if known is None and first:
            past.scores, past.drift_seen_at = like(None, self._sum(self._steps[:first])), self._now
        for rows in drifted:
            rows[0]["since"] = past.drifted_at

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

    @cached
    def quality(self) -> Trials | None:
        """That of each step, if there are labelled rows."""
        whole = tally_of(self.views["window"])
        return (
            change.trials(self._steps, whole)
            if whole.rows and whole.settings.task.labelled
            else None
        )

    def fall(self) -> Json | None:
        """The surest drop in quality that stands. None while there are too few rows."""
        if (steps := self.quality) is None:
            return None
        task, past, found = self._settings.task, self._past, None
        known = None if self._reference is None else tally_of(self._reference)
        if known and known.settings.task.name == task.name:
            found = change.standing_fall(steps, change.trials([known], known))
        if not found and self.frame:  # The reference may have no labels, or too few positives.
            known, found = (
                None,
                change.standing_fall(past.before(steps, self.spans["window"]), None),
            )
            found = found and found._replace(start=found.start - 1)
        since = self._starts[found.start] if found and self.frame else None
        if found and not (fell := change.fell(found, self._peers, past.fell_at is not None)):
            past.fell_at = None
        elif found and (past.fell_at is None or since is None or past.fell_at >= self._starts[0]):
            past.fell_at = self._now if since is None else since
        if self.frame:
            past.note(self._starts, steps)
        return found and {
            "metric": main_figure(task),
            "before": found.before,
            "after": found.after,
            "drop": found.before - found.after,
            "p_value": min(found.p_value * self._peers, 1.0),
            "since": past.fell_at if fell and self.frame else since,
            "against": _against(known),
            "fell": fell,
        }

    def at_chance(self, usual: float) -> Json | None:
        """The quality, if it is no better than chance. `usual` is that of all rows."""
        if (steps := self.quality) is None:
            return None
        task, chance = self._settings.task, 0.5
        if task.exclusive:
            at = reading_of(tally_of(self.views["window"])).confusion
            true, predicted = at.tp + at.fn, at.tp + at.fp
            chance = float(ratio(true, true.sum()) @ ratio(predicted, true.sum()))
        if not (0 < chance < 1 and change.is_at_chance(steps, chance, usual, self._peers)):
            return None
        return {"metric": main_figure(task), "value": steps.pooled()[0], "chance": chance}

    def lacking(self) -> str | None:
        """The side of which the latest steps, or all, have none, though many were due."""
        if not self.frame or self._settings.task.form != "binary":
            return None
        past, whole = self._past, tally_of(self.views["window"])
        window, latest = (effective_rows(tally_of(self.views[scope]))[:, 0] for scope in SCOPES)
        if window.min() >= _LEAST_MISSING / 3 and (latest.all() or past.shares is None):
            past.shares = ratio(whole.totals()[:, 0], whole.totals().sum())
        for rows in (latest, window) if past.shares is not None else ():
            if (missing := (rows == 0) & (rows.sum() * past.shares >= _LEAST_MISSING)).any():
                return ("negative", "positive")[missing.argmax()]
        return None

    @property
    def unmended_since(self) -> float | None:
        """When a fall began that stands, if there are rows. Ask after `fall`."""
        return self._past.fell_at if self.views["window"].count else None

    def unlabelled_since(self, labelled: "Changes", whole: "Changes") -> float | None:
        """For a segment's scores that have no labelled row: their start, if many were due."""
        if not isinstance(own := self.state, Steps):
            return None
        until = labelled.state.newest - own.timing.span / LATEST_SHARE
        old = [i for i in own.by_index if own.timing.start(i + 1) < until]
        due = sum(own.by_index[i].rows for i in old) * ratio(labelled.state.rows, whole.state.rows)
        return own.timing.start(min(old)) if due >= _LEAST_MISSING else None

    def stopped_at(self, whole: "Changes") -> float | None:
        """The time of a segment's last row, if others have gone on for too long to be chance."""
        if not (isinstance(own := self.state, Steps) and own.rows):
            return None
        timing, gap = own.timing, whole.state.newest - own.newest
        missing = own.rows * min(gap, timing.span) / timing.keep
        long = timing.span / LATEST_SHARE + timing.delay < gap < HALF_LIFE_IN_SPANS * timing.span
        return own.newest if long and gap > 2 * timing.step and missing >= _LEAST_MISSING else None


def why_not_comparable(a: Mergeable, b: Mergeable) -> str | None:
    first, second = (settings_of(each).task for each in (a, b))
    if not second.curves:  # Then only the accuracy is compared.
        return None if first.columns == second.columns else "their classes differ"
    try:
        bounded_drift(Part(a.empty()).rows, Part(b.empty()).rows)
    except ValueError as error:
        return str(error)
    return None


def _against(reference: object) -> str:
    return "earlier steps" if reference is None else "the reference"
