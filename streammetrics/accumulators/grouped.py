"""Rows that come already grouped by score."""

import numpy as np

from streammetrics.binning.ordinals import to_ordinals
from streammetrics.inputs.ambiguity import check_digits, check_indexes
from streammetrics.inputs.arrays import as_array, as_floats, as_numbers
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Array, Numbers
from streammetrics.runtime.limits import MAX_WEIGHT, check_exact_scores, check_rows
from streammetrics.stores.cells import gathered
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally


def _column(values: Numbers, argument: str) -> Array:
    array = as_array(values, argument)
    filled = np.ma.filled(array.astype(np.float64), np.nan) if np.ma.is_masked(array) else array
    return as_numbers(np.asarray(filled), argument).reshape(-1)


def tally_from_counts(
    settings: Settings, scores: Numbers, positives: Numbers, negatives: Numbers
) -> Tally:
    check_indexes(scores, positives, negatives)
    check_digits(given := _column(scores, "scores"), "scores")
    values = as_floats(given)
    sides = {
        "negatives": _column(negatives, "negatives"),
        "positives": _column(positives, "positives"),
    }
    if np.isnan(values).any():
        raise ValueError(
            f"scores[{np.isnan(values).argmax()}] is NaN or missing; leave that group out"
        )
    for name, counts in sides.items():
        if len(counts) != len(values):
            raise ValueError(f"{name} has {len(counts):,} entries and scores {len(values):,}")
        if (wrong := ~((counts >= 0) & (counts.astype(np.float64) <= MAX_WEIGHT))).any():
            at = wrong.argmax()
            raise ValueError(
                f"{name}[{at}] is {counts[at]}; expected a finite count that is not negative"
            )
    if settings.exact:
        check_exact_scores(0, len(values))
    tally = Tally.empty(settings)
    weighted = any(counts.dtype.kind == "f" and (counts % 1).any() for counts in sides.values())
    if weighted:
        tally.rows = sum(int(np.count_nonzero(counts)) for counts in sides.values())
    else:
        tally.rows = sum(sum(map(int, counts.tolist())) for counts in sides.values())
        check_rows(tally.rows)
    typed = tuple(c.astype(np.float64 if weighted else np.int64) for c in sides.values())
    cells = gathered(1, None, to_ordinals(values), typed)
    with np.errstate(over="ignore", under="ignore"):
        squares = np.array([[side @ side] for side in typed]) if weighted else None
    return tally.holding(
        Store.fitted(settings.layout, 0, cells.holding(cells.counts)), None, squares
    )
