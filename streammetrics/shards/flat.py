"""Reading all the tallies of a shard at once, in place of one after another."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.binning.ordinals import INFINITY
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Array, Ints
from streammetrics.shards import records
from streammetrics.shards.container import Arrays
from streammetrics.stores.state import require

_EXACT_IN_FLOATS = 2**53


def _starts(lengths: Array) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _running_sums(values: Ints, starts: Ints) -> Ints:
    """Sums that begin again at each start. They may wrap, and wrap back."""
    sums = _starts(values)
    return sums[1:] - np.repeat(sums[starts[:-1]], np.diff(starts))


class Extents(NamedTuple):
    """Where each tally lies in a shard's arrays. A tally of top scores counts as one of its own."""

    heads: Ints  # A row for each: occupied slots, rows, skipped rows, flags.
    levels: Ints
    is_top: Array
    starts: dict[str, Ints]  # By array; the last entry is the array's length.

    @classmethod
    def of(cls, arrays: Arrays, width: int) -> Self:
        records.check_arrays(arrays)

        def starts_in(name: str, lengths: Array) -> Ints:
            fits = lengths.sum(dtype=np.float64) == len(arrays[name])
            require(fits, f"its {name} end early or go on too long")
            return _starts(lengths)

        each = np.ones(len(arrays["levels"]), np.int64)
        starts = {"tallies": starts_in("tallies", 4 * each), "levels": _starts(each)}
        heads, levels = (arrays[name].astype(np.int64) for name in starts)
        heads = heads.reshape(-1, 4)
        slots, flags = heads[:, 0], heads[:, 3]
        is_top = np.concatenate([[False], flags & records.TOP_FOLLOWS != 0])[:-1]
        starts["lengths"] = starts_in("lengths", np.where(is_top, 1, width) * (levels != GRID))
        starts["keys"] = starts_in("keys", arrays["lengths"])[starts["lengths"]]
        starts["gaps"] = starts_in("gaps", slots)
        starts["weights"] = starts_in("weights", slots * (flags & records.WEIGHTED))
        starts["counts"] = starts_in("counts", slots * (~flags & records.WEIGHTED))
        return cls(heads, levels, is_top, starts)

    def split(self, arrays: Arrays) -> Iterator[Arrays]:
        """Yield the arrays of each tally, with those of its top scores."""
        firsts = np.flatnonzero(np.append(~self.is_top, True))
        spans = (pairwise(starts[firsts].tolist()) for starts in self.starts.values())
        for own in zip(*spans, strict=True):
            yield {name: arrays[name][a:b] for name, (a, b) in zip(self.starts, own, strict=True)}


def one_column_entries(
    arrays: Arrays, extents: Extents, settings: Settings, layout: Layout
) -> Array | None:
    """Return a record of `key`, `positive` and `amount` for each occupied slot.

    Return None for other tasks, and if anything is amiss, which `records` will then name.
    """
    task, levels, starts = settings.task, extents.levels, extents.starts["gaps"]
    (lengths, rows, _, flags), cell_starts = extents.heads.T, extents.starts["keys"]
    sides = np.where(levels == GRID, layout.edges.bins, np.diff(cell_starts))
    if (
        task.width != 1
        or task.outcomes
        or task.by_entry
        or flags.max(initial=0) >= records.TOP_FOLLOWS
        or ((levels < layout.finest) | (levels > (0 if settings.exact else GRID))).any()
        or arrays["gaps"].max(initial=0) > 2 * sides.max(initial=0)
        or ((rows == 0) & (lengths > 0)).any()
    ):
        return None
    amounts = _amounts(arrays, extents)
    ordinals = _running_sums(arrays["keys"].astype(np.int64, copy=False), cell_starts)
    if amounts is None or not _are_cells(ordinals, cell_starts, levels, layout):
        return None
    slots = _running_sums(arrays["gaps"].astype(np.int64) + 1, starts) - 1
    side = np.repeat(sides, lengths)
    positive = slots >= side
    keys = slots - side * positive
    if (keys >= side).any():
        return None
    on_grid = levels == GRID
    if not on_grid.all():
        off_grid = np.repeat(~on_grid, lengths) if on_grid.any() else slice(None)
        cells = (keys + np.repeat(cell_starts[:-1], lengths))[off_grid]
        keys[off_grid], occupied = ordinals[cells], np.zeros(len(ordinals), bool)
        occupied[cells] = True
        if not occupied.all():
            return None
    key_type = np.int64 if len(ordinals) else np.min_scalar_type(layout.edges.bins)
    fields = [("key", key_type), ("positive", bool), ("amount", amounts.dtype)]
    entries = np.empty(len(keys), fields)
    entries["key"], entries["positive"], entries["amount"] = keys, positive, amounts
    return entries


def _amounts(arrays: Arrays, extents: Extents) -> Array | None:
    counts, weights = arrays["counts"], arrays["weights"]
    lengths, rows, _, flags = extents.heads.T
    weighted = flags & records.WEIGHTED != 0
    sums = np.diff(_starts(counts)[extents.starts["counts"]])
    if (
        counts.sum(dtype=np.float64) >= _EXACT_IN_FLOATS
        or not counts.all()
        or not ((sums == rows) | weighted).all()
    ):
        return None
    if not len(weights):
        return counts
    amounts, is_weight = np.empty(len(counts) + len(weights)), np.repeat(weighted, lengths)
    amounts[is_weight], amounts[~is_weight] = weights, counts
    return amounts if ((amounts > 0) & (amounts <= records.MOST_WEIGHT)).all() else None


def _are_cells(ordinals: Ints, starts: Ints, levels: Ints, layout: Layout) -> bool:
    rising = np.ones(len(ordinals) + 1, bool)
    rising[1:-1] = ordinals[1:] > ordinals[:-1]
    rising[starts] = True
    if not rising.all() or ordinals.min(initial=0) < -INFINITY:
        return False
    if ordinals.max(initial=0) > INFINITY:
        return False
    for tally in np.flatnonzero((levels > 0) & (levels < GRID)).tolist():
        keys = ordinals[starts[tally] : starts[tally + 1]]
        if (layout.keys(keys, int(levels[tally])) != keys).any():
            return False
    return True
