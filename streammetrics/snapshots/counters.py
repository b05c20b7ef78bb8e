"""Totals over a folder that never fall, although its files are reset, folded and deleted."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streammetrics.accumulators.mergeable import holder_of, state_of
from streammetrics.monitor.join.label_join import LabelJoin
from streammetrics.monitor.join.pairing import COUNTERS
from streammetrics.snapshots.fleet import Fleet
from streammetrics.snapshots.snapshot_file import ARCHIVE, MOST_HELD, Snapshot
from streammetrics.snapshots.summing import last_time, leaves
from streammetrics.stores.state import State
from streammetrics.stores.steps import Steps

_MOST_ABSENT = 10_000


def counts_of(state: State, as_scores: bool = False) -> dict[str, int]:
    """All that a state has been given, by the name of its counter."""
    windows = [leaf for leaf in leaves(state) if isinstance(leaf, Steps)]
    rows = state.rows + sum(window.expired for window in windows)
    if as_scores:
        return {"scores": rows, "scores_skipped": state.skipped}
    dropped = {"dropped": sum(window.dropped for window in windows)} if windows else {}
    return {"rows": rows, "skipped": state.skipped} | dropped


def totals_of(fleet: Fleet) -> dict[str, int]:
    """A reader's own counters win, since they outlive the files."""
    state = fleet.state.target if isinstance(fleet.state, LabelJoin) else fleet.state
    counts: dict[str, int] = {}
    if state is not None:
        # A folder's state may be only its scores, so its reader says how many rows there were.
        counts |= counts_of(state_of(state)) if fleet.folder is None else {"rows": 0}
    if fleet.scores is not None:
        counts |= counts_of(state_of(fleet.scores), as_scores=True)
    if isinstance(join := fleet.state, LabelJoin):
        with holder_of(join.target).lock:  # Or a sum of them could fall between two scrapes.
            counts |= {f"join_{name}": getattr(join, name) for name in COUNTERS}
            counts["join_predictions"] = join.pending + join.matched + join.expired + join.evicted
    return counts | fleet.counters


def _is_before_view(state: State, time: float) -> bool:
    """Whether even the newest row had left the view by then."""
    window = leaves(state)[0]
    if not isinstance(window, Steps):
        return False
    timing = window.timing
    return timing.index(last_time(state)) < timing.index(time - timing.span - timing.delay)


class _Seen(NamedTuple):
    counts: Counter[str]
    resets: int
    written_at: float
    late: bool = False


class Counters:
    """Adds what each file has gained since it was last seen.

    A writer judges lateness by its own newest row, so it cannot tell if all its rows are late.
    Rows that were out of view before they came are counted as dropped here.
    """

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._present: dict[str, _Seen] = {}
        self._absent: dict[str, _Seen] = {}  # They may come back.

    def is_late(self, name: str) -> bool:
        """Whether the last rows that this file gained were too late for the view."""
        return self._present[name].late

    def updated(self, snapshots: Sequence[Snapshot]) -> dict[str, int]:
        names = {each.name for each in snapshots}
        gone = [name for name in self._present if name not in names]
        latest = max((seen.written_at for seen in self._present.values()), default=-math.inf)
        earlier, present = self._absent | self._present, {}
        repeated: Counter[str] = Counter()
        for each in snapshots:
            as_scores = not each.state.settings.task.labelled
            counts = Counter(counts_of(each.state, as_scores))
            before = earlier.pop(each.name, None)
            if before is None and each.name.startswith(ARCHIVE):
                # It repeats the files that it holds, with what they gained at the very end.
                unlisted = [] if 0 < len(each.holds) < MOST_HELD else gone
                for name in {*each.holds, *each.replaces, *unlisted} & (earlier.keys() - names):
                    repeated += earlier.pop(name).counts
                gain, repeated = counts - repeated, repeated - counts
            elif before and before.resets == each.resets:
                gain = counts - before.counts  # This drops what has fallen.
            else:
                gain = counts.copy()
            late = bool(before and before.late)
            if gain["rows"] or gain["scores"]:
                late = _is_before_view(each.state, before.written_at if before else latest)
                if late and not as_scores:
                    gain["dropped"] += gain["rows"]
            self._totals.update(dict.fromkeys(counts, 0) | gain)
            present[each.name] = _Seen(counts, each.resets, each.stamp.written_at, late)
        self._present, self._absent = present, dict([*earlier.items()][-_MOST_ABSENT:])
        return dict(self._totals)
