"""A read-out averaged over segments, such as the mean of each user's own AUC."""

from collections.abc import Callable, Iterator

import numpy as np

from streammetrics.binning.ordinals import to_ordinals, to_scores
from streammetrics.inputs.arrays import stable_order
from streammetrics.inputs.rows import Rows, joined
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task
from streammetrics.readouts import naming, ranking
from streammetrics.readouts.confusion import ratio
from streammetrics.readouts.figure import Readout
from streammetrics.readouts.histogram import Histogram
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.variations import SideBySide
from streammetrics.runtime.aliases import Floats, Ints
from streammetrics.stores.cells import Cells, gathered_rows, side_by_side, wide
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

WEIGHTS = ("rows", "equal", "positives")
_TALLIES_AT_ONCE = 10_000

# Per segment: its value, and the weight of its rows and of its positives.
Figures = tuple[Floats, Floats, Floats]


def mean_of(figures: list[Figures], weights: str, readout: Readout | None) -> float:
    """A segment that misses a goal is not left out, as if it had lacked a class."""
    values, rows, positives = map(np.concatenate, zip(*figures, strict=True))
    chosen = {"rows": rows, "equal": np.ones(len(rows)), "positives": positives}[weights]
    defined = ~np.isnan(values)
    if readout and readout.has_goal:
        defined |= (positives > 0) & ((positives < rows) | ("binary" not in readout.tasks))
    return float(ratio(values[defined] @ chosen[defined], chosen[defined].sum()))


def one_by_one(tallies: list[Tally], read: Callable[[Tally], float]) -> Figures:
    sides = (tally.totals() for tally in tallies)
    found = [
        (read(t), s.sum(axis=0).max(), s[1].sum()) for t, s in zip(tallies, sides, strict=True)
    ]
    values, rows, positives = np.array(found, np.float64).reshape(-1, 3).T
    return values, rows, positives


def _cells(rows: Rows, columns: Ints, width: int) -> Cells:
    weights = None if rows.weights is None else rows.weights[:, 0]
    return gathered_rows(width, columns, to_ordinals(rows.scores[:, 0]), rows.sides[:, 0], weights)


def reads_side_by_side(readout: Readout, task: Task) -> bool:
    return task.form == "binary" and readout.estimate and readout.varies


def _figures(name: str, settings: Settings, cells: Cells, rescaled: bool = False) -> Figures:
    """Of each column as a segment of exact scores. Those with as many scores are read together."""
    sign, lengths = settings.task.sign, cells.lengths
    if name in ("roc_auc", "average_precision"):  # A kernel does these in one pass.
        found = ranking.ranking(Store(settings.layout._replace(width=cells.width), 0, cells), sign)
        return getattr(found, name).value, found.negatives + found.positives, found.positives
    kind = Tally.empty(settings)
    kind = kind.holding(kind.store, squares=np.zeros((2, 1)) if cells.weighted else None)
    kind.rescaled = rescaled
    readout, scores = naming.named(name, "binary"), sign * to_scores(cells.keys)
    figure, (values, rows, positives) = readout.figure(Reading(kind)), np.zeros((3, cells.width))
    order = stable_order(lengths)
    for same in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        places = cells.starts[same, None] + np.arange(lengths[same[0]])[::sign]
        sides, own = [wide(side[places]) for side in cells.counts], scores[places]
        stacked = Histogram(sides[0], sides[1], own, own, True, sign)
        values[same] = np.clip(figure.under(SideBySide(stacked)), *readout.limits)
        rows[same], positives[same] = np.add(*sides).sum(axis=1), sides[1].sum(axis=1)
    return np.where(lengths > 0, values, np.nan), rows, positives


def of_buffered(name: str, parts: Segmented, rows: Rows) -> Figures | None:
    """Read rows that were never split, if no segment of them could overflow or be binned."""
    assert rows.keys is not None
    sizes = np.bincount(rows.keys, minlength=len(rows.key_names))
    if parts.size or parts.overflow.rows or len(sizes) > parts.max_segments:
        return None
    if not 0 < sizes.max(initial=0) <= parts.settings.layout.budget:
        return None
    return _figures(name, parts.settings, _cells(rows, rows.keys, len(sizes)))


def of_exact(name: str, tallies: list[Tally]) -> Iterator[Figures]:
    """Read tallies that are `surely_exact` in groups, without sorting each on its own."""
    for start in range(0, len(tallies), _TALLIES_AT_ONCE):
        group = tallies[start : start + _TALLIES_AT_ONCE]
        held, waiting = zip(*(tally.unsorted() for tally in group), strict=True)
        cells = side_by_side(held)
        if parts := [rows for some in waiting for rows in some]:
            sizes = [sum(len(rows.scores) for rows in some) for some in waiting]
            cells += _cells(joined(parts), np.repeat(np.arange(len(sizes)), sizes), len(sizes))
        yield _figures(name, group[0].settings, cells, any(tally.rescaled for tally in group))
