"""A read-out averaged over segments, such as the mean of each user's own AUC."""

from collections.abc import Callable, Iterator

import numpy as np

from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.rows import Rows, joined
from streammetrics.inputs.settings import Settings
from streammetrics.readouts import ranking
from streammetrics.readouts.confusion import ratio
from streammetrics.runtime.aliases import Floats, Ints
from streammetrics.stores.cells import Cells, gathered_rows, side_by_side
from streammetrics.stores.segmented import Segmented
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

WEIGHTS = ("rows", "equal", "positives")
# These come for all small segments at once, as the columns of one store.
SIDE_BY_SIDE = ("roc_auc", "average_precision")
_TALLIES_AT_ONCE = 1000

# Per segment: its value, and the weight of its rows and of its positives.
Figures = tuple[Floats, Floats, Floats]


def mean_of(figures: list[Figures], weights: str) -> float:
    values, rows, positives = map(np.concatenate, zip(*figures, strict=True))
    chosen = {"rows": rows, "equal": np.ones(len(rows)), "positives": positives}[weights]
    defined = ~np.isnan(values)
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


def _figures(name: str, settings: Settings, cells: Cells) -> Figures:
    store = Store(settings.layout._replace(width=cells.width), 0, cells)
    found = ranking.ranking(store, settings.task.sign)
    return getattr(found, name).value, found.negatives + found.positives, found.positives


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
        yield _figures(name, group[0].settings, cells)
