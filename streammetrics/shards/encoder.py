"""A state as the header and arrays of a shard.

A tally is a run of numbered slots: two for each cell, then the outcomes or the left-out counts.
"""

from collections import defaultdict

import numpy as np

from streammetrics.binning.levels import GRID
from streammetrics.runtime.aliases import Array, Ints, Json
from streammetrics.shards.container import Arrays
from streammetrics.stores.cells import one_column
from streammetrics.stores.state import State
from streammetrics.stores.tally import Tally

WEIGHTED, RESCALED, TOP_FOLLOWS, HAS_SQUARES = 1, 2, 4, 8
HEAD = 5  # Numbers in `tallies` for each: occupied slots, rows, skipped rows, flags, unnormalized.
WHOLE_NUMBERS = ("tallies", "levels", "lengths", "gaps", "counts")


def to_shard(state: State) -> tuple[Json, Arrays]:
    header = {
        "object": state.parameters(),
        "settings": state.settings.to_json(),
        "state": state.structure(),
    }
    parts: dict[str, list[Array]] = defaultdict(list)
    for tally in state.tallies():
        for member in filter(None, (tally, tally.top)):
            for name, array in _written(member).items():
                parts[name].append(array)
    arrays = {name: _narrow(parts[name]) for name in WHOLE_NUMBERS}
    arrays["keys"] = np.concatenate([np.empty(0, np.int64), *parts["keys"]])
    floats = {name: np.concatenate([np.empty(0), *parts[name]]) for name in ("weights", "squares")}
    return header, arrays | floats


def _narrow(parts: list[Array]) -> Array:
    dtype = np.min_scalar_type(max([0, *(part.max(initial=0) for part in parts)]))
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype, casting="unsafe")


def _differences(values: Ints) -> Ints:
    """Small numbers, which compress far better. They may wrap, and their sums wrap back."""
    differences = values.copy()
    differences[1:] -= values[:-1]
    return differences


def _written(tally: Tally) -> Arrays:
    store, cells, bins = tally.store, tally.store.cells, tally.layout.edges.bins
    values, written = np.concatenate(cells.counts), {"levels": np.array([store.level])}
    slots = np.flatnonzero(values)
    values, end = values[slots], 2 * len(cells)
    if store.level == GRID:
        first = cells.columns() * (2 * bins) + cells.keys
        slots, end = np.concatenate([first, first + bins])[slots], 2 * cells.width * bins
        order = np.argsort(slots, kind="stable")  # Linear on two sorted runs.
        slots, values = slots[order], values[order]
    else:
        written |= {"lengths": cells.lengths, "keys": _differences(cells.keys)}
    extras = tally.outcomes
    if tally.left_out is not None:
        extras = one_column(np.flatnonzero(tally.left_out), tally.left_out[tally.left_out != 0])
    slots = np.concatenate([slots, end + extras.keys.astype(np.int64)])
    flags = WEIGHTED * tally.weighted + RESCALED * tally.rescaled + TOP_FOLLOWS * bool(tally.top)
    if tally.weighted and not np.isnan(tally.squares).all():
        flags, written["squares"] = flags + HAS_SQUARES, tally.squares.ravel()
    return written | {
        "tallies": np.array([len(slots), tally.rows, tally.skipped, flags, tally.unnormalized]),
        "gaps": _differences(slots + 1) - 1,
        "weights" if tally.weighted else "counts": np.concatenate([values, *extras.counts]),
    }
