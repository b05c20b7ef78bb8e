"""States as the header and arrays of a shard, and back with every count checked.

A tally is a run of numbered slots: two for each cell, then the outcomes or the left-out counts.
"""

from collections import defaultdict

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.binning.ordinals import INFINITY
from streammetrics.inputs.settings import Settings
from streammetrics.runtime.aliases import Array, Ints, Json
from streammetrics.runtime.limits import MAX_ROWS, MAX_WEIGHT, check_rows
from streammetrics.shards.container import Arrays
from streammetrics.stores.cells import Cells, gathered, narrowed, one_column, wide
from streammetrics.stores.state import State, require
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

WEIGHTED, RESCALED, TOP_FOLLOWS = 1, 2, 4
MOST_WEIGHT = MAX_WEIGHT * 1e40
_WHOLE_NUMBERS = ("tallies", "levels", "lengths", "gaps", "counts")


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
    arrays = {name: _narrow(parts[name]) for name in _WHOLE_NUMBERS}
    arrays["keys"] = np.concatenate([np.empty(0, np.int64), *parts["keys"]])
    return header, arrays | {"weights": np.concatenate([np.empty(0), *parts["weights"]])}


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
    return written | {
        "tallies": np.array([len(slots), tally.rows, tally.skipped, flags]),
        "gaps": _differences(slots + 1) - 1,
        "weights" if tally.weighted else "counts": np.concatenate([values, *extras.counts]),
    }


def from_shard(header: Json, arrays: Arrays) -> State:
    """Call it within `container.reading`."""
    check_arrays(arrays)
    records = _Records(arrays)
    blank = State.described(Settings.from_json(header["settings"]), header["object"])
    state = blank.restored(header["state"], records.next_tally)
    records.check_all_read()
    check_rows(state.rows)
    return state


def one_tally(arrays: Arrays, settings: Settings, layout: Layout) -> Tally:
    """Read slices, of checked arrays, that hold exactly one tally."""
    records = _Records(arrays)
    tally = records.next_tally(settings, layout)
    records.check_all_read()
    return tally


def check_arrays(arrays: Arrays) -> None:
    require(arrays["keys"].dtype.kind == "i", "keys are not whole numbers")
    for name in _WHOLE_NUMBERS:
        values = arrays[name]
        require(values.dtype.kind in "iu", f"{name} are not whole numbers")
        require(values.min(initial=0) >= 0, f"{name} are negative")
        require(int(values.max(initial=0)) <= MAX_ROWS, f"{name} are too large")


class _Records:
    """Hands out a shard's tallies in the order in which they were written."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._read = arrays, dict.fromkeys((*_WHOLE_NUMBERS, "keys", "weights"), 0)

    def _take(self, name: str, length: int) -> Array:
        start = self._read[name]
        self._read[name] += length
        require(start + length <= len(self._arrays[name]), f"{name} end early")
        taken = self._arrays[name][start : start + length]
        return taken.astype(np.float64 if name == "weights" else np.int64)

    def check_all_read(self) -> None:
        for name, read in self._read.items():
            require(read == len(self._arrays[name]), f"it has spare {name}")

    def _cells(self, layout: Layout, level: int) -> Cells:
        """Read the keys of a level other than the grid; the counts come later."""
        lengths = self._take("lengths", layout.width)
        keys = np.cumsum(self._take("keys", sum(lengths.tolist())))
        cells = Cells(np.concatenate([[0], np.cumsum(lengths)]), keys, ())
        falls = np.flatnonzero(keys[1:] <= keys[:-1]) + 1
        require(np.isin(falls, cells.starts).all(), "its scores are out of order")
        require(((keys >= -INFINITY) & (keys <= INFINITY)).all(), "a score is not a number")
        require(not level or (layout.keys(keys, level) == keys).all(), "a cell is not of its level")
        return cells

    def next_tally(self, settings: Settings, layout: Layout) -> Tally:
        length, rows, skipped, flags = self._take("tallies", 4).tolist()
        level, task, bins = self._take("levels", 1).item(), settings.task, layout.edges.bins
        require(
            flags <= WEIGHTED + RESCALED + TOP_FOLLOWS * task.exclusive,
            "a tally has unknown flags",
        )
        require(layout.finest <= level <= (0 if settings.exact else GRID), "a level is impossible")
        known = None if level == GRID else self._cells(layout, level)
        end = 2 * (layout.width * bins if known is None else len(known))
        gaps, extras = self._take("gaps", length), task.width if task.by_entry else task.outcomes
        require(gaps.sum(dtype=np.float64) + length <= end + extras, "a cell is out of range")
        slots = np.cumsum(gaps + 1) - 1
        values = self._take("weights" if flags & WEIGHTED else "counts", length)
        if flags & WEIGHTED:
            require(((values > 0) & (values <= MOST_WEIGHT)).all(), "a weight is out of range")
        require(values.all() and (rows or not length), "counts do not add up")
        split = slots.searchsorted(end)
        cells = _filled(known, layout, slots[:split], values[:split])
        rest = one_column(slots[split:] - end, *narrowed((values[split:],)))
        tally = Tally.empty(settings, layout)
        tally.rows, tally.skipped = rows, skipped
        tally.weighted, tally.rescaled = bool(flags & WEIGHTED), bool(flags & RESCALED)
        if task.by_entry and len(rest):
            require(int(rest.counts[0].max()) <= rows, "more is left out than there are rows")
            tally.left_out = np.zeros(task.width, np.int64)
            tally.left_out[rest.keys] = np.ceil(rest.counts[0])
        outcomes = None if task.by_entry else rest
        tally = tally.holding(Store.fitted(layout, level, cells), outcomes)
        require(tally.weighted or _add_up(tally, cells), "counts do not add up")
        if flags & TOP_FOLLOWS:
            blank = tally.blank_top()
            tally.top = self.next_tally(blank.settings, blank.layout)
        return tally


def _filled(known: Cells | None, layout: Layout, slots: Ints, values: Array) -> Cells:
    if known is not None:
        counts = np.zeros((2, len(known)), values.dtype)
        counts.reshape(-1)[slots] = values
        require(counts.any(axis=0).all(), "a cell is empty")
        return Cells(known.starts, known.keys, narrowed(tuple(counts)))
    run, bins = np.divmod(slots, layout.edges.bins)
    sides = values * (1 - run % 2), values * (run % 2)
    return gathered(layout.width, run // 2, bins, sides, layout.edges.bins)


def _add_up(tally: Tally, cells: Cells) -> bool:
    """Every row is counted once per column. So no count passes `rows`, and none can wrap unseen."""
    task, outcomes, columns = tally.settings.task, tally.outcomes, cells.columns()
    parts = [(columns, side) for side in cells.counts]
    parts.append((task.width + (outcomes.keys >= task.width), outcomes.counts[0]))
    if tally.left_out is not None:
        parts.append((np.arange(task.width), tally.left_out))
    totals = np.zeros(task.width + 2 * bool(task.outcomes), np.int64)
    unwrapped, expected = np.zeros(len(totals)), np.full(len(totals), tally.rows)
    if not task.curves:
        expected[:-1] = 0  # There are only pairs.
    for groups, counts in parts:
        np.add.at(totals, groups, wide(counts))
        unwrapped += np.bincount(groups, counts, len(totals))
    return bool(unwrapped.max() <= tally.rows * 1.001 and (totals == expected).all())
