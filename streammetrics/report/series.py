"""The curves of a page: one series for a binary model, or one for each class."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.mergeable import settings_of
from streammetrics.analysis.breakdown import as_text
from streammetrics.analysis.findings import Findings
from streammetrics.inputs.names import printable
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.histogram import Cut, Histogram
from streammetrics.report import shapes
from streammetrics.report.thresholds import affordable, stops, with_stops_at
from streammetrics.runtime.aliases import Json

_MOST_SERIES = 1000
_MOST_STOPS = 70_000
_STOPS_PER_COUNT = 1 / 5  # A stop's score takes several times the room of a slice's count.
_ROOM_OF_A_WEIGHT = 5  # Against that of a whole count.
_MOST_CLASS_SLICES = 3000
_FEW_SERIES = 30
# What people type.
_ROUND = [*(np.arange(101) / 100).tolist(), *(10.0**-n for n in range(3, 7)), 0.005, 0.995, 0.999]


def _drawn(cells: Histogram, labelled: bool, from_logits: bool) -> Json:
    axis = shapes.ScoreAxis.fitting([cells])
    found: Json = {"axis": axis._asdict(), "bars": [bar.tolist() for bar in axis.bars(cells)]}
    if labelled:
        found["rate_axes"] = shapes.RateAxes.fitting([cells])._asdict()
        with suppress(NotProbabilitiesError):
            log_odds = shapes.needs_log_odds([cells], axis)
            curve = shapes.calibration_groups(cells, from_logits, log_odds)
            found["calibration"] = {name: each.tolist() for name, each in curve._asdict().items()}
            found["calibration"]["axis"] = shapes.calibration_axis([curve], log_odds)._asdict()
    return found


def _positions(found: Findings, width: int) -> list[int]:
    """Of very many classes, the weakest of those that occur."""
    if width <= _MOST_SERIES or "classes" not in found:
        return list(range(min(width, _MOST_SERIES)))
    weakness = [row["f1"] if row["positives"] else np.inf for row in found["classes"]]
    return sorted(np.argsort(weakness, kind="stable")[:_MOST_SERIES].tolist())


def series(
    total: Accumulator,
    found: Findings,
    slices: Sequence[Accumulator],
    budget: int,
    held: Iterable[float],
    strays: bool,
) -> list[Json]:
    """Each series counts the `slices` too, in their order, unless there are too many classes.

    `budget` is about the number of counts to ship, and `held` are thresholds that must be stops.
    With `strays`, some slices are no part of the total, as steps out of a window's view are not.
    """
    settings = settings_of(total)
    task, store = settings.task, tally_of(total).store
    if not task.curves or not total.count:
        return []
    columns, positions = shapes.columns_of(total), _positions(found, task.width)
    if not task.labelled or (task.columns and task.width * len(slices) > _MOST_CLASS_SLICES):
        slices = []
    budget //= _ROOM_OF_A_WEIGHT if store.cells.weighted else 1
    sliced = [shapes.columns_of(part) for part in slices]
    most = min(int(budget * _STOPS_PER_COUNT) // len(positions), _MOST_STOPS)
    most = affordable([len(c.lower) for part in sliced for c in part], budget, max(most, 60))
    cut = cache(lambda threshold: Cut(threshold, store, settings.thresholds, task.sign))
    usual = [*settings.thresholds, *held, *(_ROUND if len(positions) <= _FEW_SERIES else ())]
    names, drawn = as_text(list(task.columns or [""])), []
    for position in positions:
        cells, row = columns[position], found["classes"][position] if "classes" in found else found
        opening = (found | row | (row.get("best") or {})).get(
            "threshold", settings.default_threshold
        )
        entry = {"name": printable(names[position]), "position": position}
        entry |= _drawn(cells, task.labelled, task.one_column().from_logits)
        if task.labelled:
            cuts = {threshold: cut(threshold) for threshold in (opening, *usual)}
            cells = with_stops_at(cells, cuts, settings.thresholds) if strays else cells
            entry |= stops(cells, cuts, most, [part[position] for part in sliced])
        drawn.append(entry)
    return drawn
