"""How many independent rows some weighted ones are worth: Kish's (sum of w)² / (sum of w²)."""

import numpy as np

from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.tally import Tally

_SMALLEST_SQUARE = 1e-290  # Below this, some may have underflowed.
_PRIOR_ROWS = 10  # Of the usual weight, so that one heavy row says little.
_CLEARLY_HEAVIER = 1.5


def counts_rows(tally: Tally) -> bool:
    """Whether its counts are numbers of rows: it has no weights, or they are repeat counts."""
    return not tally.weighted or (tally.settings.frequency_weights and not tally.rescaled)


@np.errstate(all="ignore")
def units(tally: Tally) -> Floats:
    """What one effective row weighs, shaped as `Tally.totals`. NaN where that is not known.

    A side that has no rows takes after the other.
    """
    if counts_rows(tally):
        return np.ones((2, tally.settings.task.width))
    totals, squares = tally.totals(), tally.squares
    known = (squares > _SMALLEST_SQUARE) & (squares < np.inf)
    found = np.where(known, np.maximum(squares / totals, totals / tally.rows), np.nan)
    return np.where(totals > 0, found, found[::-1])


@np.errstate(all="ignore")
def effective_rows(tally: Tally, together: bool = False) -> Floats:
    """Shaped as `Tally.totals` or, with both sides `together`, one for each column.

    A monitor must not fall silent. So where the squares are not known, each cell is one row.
    """
    totals, unit = tally.totals().astype(np.float64), units(tally)
    if np.isnan(unit[totals > 0]).any():
        unit = np.where(np.isnan(unit), _cells_as_rows(tally, totals), unit)
    if together:
        shares = totals / totals.sum(axis=0)
        totals, unit = totals.sum(axis=0), np.nansum(shares * unit, axis=0)
    return np.where(totals > 0, totals / unit, 0)


@np.errstate(all="ignore")
def with_heavy_errors(cells: Histogram, units: Floats) -> Floats:
    """Raise a side's unit to that of its worst-scored rows, if they are clearly heavier.

    They are where rows were sampled by score, and they are what makes a figure vary. It shows only
    while most cells are single rows.
    """
    raised = units.copy()
    for side, weights in enumerate((cells.negatives[::-1], cells.positives)):
        weights = weights[weights > 0] / units[side]
        squares = np.cumsum(weights**2)
        if len(weights) and squares[-1] <= 2 * weights.sum():
            squares *= weights.sum() / squares[-1]
            most = np.max((squares + _PRIOR_ROWS) / (np.cumsum(weights) + _PRIOR_ROWS))
            raised[side] *= most if most > _CLEARLY_HEAVIER else 1
    return raised


def _cells_as_rows(tally: Tally, totals: Floats) -> Floats:
    if not tally.settings.task.curves:
        return totals
    cells = tally.store.cells
    columns = cells.columns()
    return np.array(
        [
            np.bincount(columns, side * (side / total[columns]), cells.width)
            for side, total in zip(cells.counts, totals, strict=True)
        ]
    )
