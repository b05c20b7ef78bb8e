"""A shard's arrays as a state, with every count checked. All its tallies are read at once."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import repeat

import numpy as np

from streammetrics.binning.levels import GRID, Layout
from streammetrics.binning.ordinals import INFINITY
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.tasks import Task
from streammetrics.readouts.curves import running
from streammetrics.runtime.aliases import Array, Bools, Ints, Json
from streammetrics.runtime.caching import cached
from streammetrics.runtime.limits import MAX_ROWS, MAX_WEIGHT, check_rows
from streammetrics.shards.container import Arrays
from streammetrics.shards.encoder import (
    HAS_SQUARES,
    HEAD,
    RESCALED,
    TOP_FOLLOWS,
    WEIGHTED,
    WHOLE_NUMBERS,
)
from streammetrics.shards.records import SIDES, Form, Record, tally_of
from streammetrics.stores.cells import wide
from streammetrics.stores.state import State, require
from streammetrics.stores.tally import Tally

_MOST_WEIGHT = MAX_WEIGHT * 1e40
_shared_form = lru_cache(Form)  # The same object compares far faster than an equal one.
_OUT_OF_RANGE = "a cell is out of range"


class _Runs:
    """Values, of which each tally has a run of so many."""

    def __init__(self, values: Array, lengths: Ints) -> None:
        self.values, self.lengths = values, lengths

    @cached
    def starts(self) -> Ints:
        return running(wide(self.lengths))

    def spread(self, per_tally: Array) -> Array:
        """Repeat each tally's entry for its values."""
        return per_tally if len(per_tally) == 1 else np.repeat(per_tally, self.lengths)

    def running_sums(self) -> Ints:
        """They begin again with each tally. They may wrap, and wrap back."""
        sums = running(wide(self.values))
        sums[1:] -= self.spread(sums[self.starts[:-1]])
        return sums[1:]

    def of_tallies(self, chosen: Bools) -> "_Runs":
        return _Runs(self.values[np.repeat(chosen, self.lengths)], self.lengths[chosen])

    def packed(self) -> Iterator[bytes]:
        if not (whole := self.values.tobytes()):
            return repeat(b"")
        bounds = (self.starts * self.values.itemsize).tolist()
        return map(whole.__getitem__, map(slice, bounds, bounds[1:]))


def _of_tallies(runs: dict[str, _Runs], chosen: Bools) -> dict[str, _Runs]:
    return runs if chosen.all() else {name: each.of_tallies(chosen) for name, each in runs.items()}


def from_shard(
    header: Json, arrays: Arrays, build: Callable[[Record, Settings, Layout], Tally] | None = None
) -> State:
    """Call it within `container.reading`. `build` may put something else in each tally's place."""
    blank = State.described(Settings.from_json(header["settings"]), header["object"])
    runs = _runs(arrays, blank.settings.task.width)
    waiting: Iterator[Record] | None = None

    def next_tally(settings: Settings, layout: Layout) -> Tally:
        nonlocal waiting  # A state's tallies share a layout, which only it knows.
        waiting = waiting or iter(_records(runs, settings, layout))
        if (record := next(waiting, None)) is None:
            raise ValueError("it is damaged: tallies end early")
        return build(record, settings, layout) if build else tally_of([record], settings, layout)

    state = blank.restored(header["state"], next_tally)
    require(not (next(waiting, None) if waiting else len(arrays["levels"])), "it has spare tallies")
    check_rows(state.rows)
    return state


def _is_top(flags: Ints) -> Bools:
    return np.concatenate([[False], flags & TOP_FOLLOWS != 0])[:-1]


def _runs(arrays: Arrays, width: int) -> dict[str, _Runs]:
    """Split each array by tally. A tally of top scores counts as one of its own."""
    require(arrays["keys"].dtype.kind == "i", "keys are not whole numbers")
    for name in WHOLE_NUMBERS:
        values = arrays[name]
        require(values.dtype.kind in "iu", f"{name} are not whole numbers")
        if values.dtype.kind == "i" or values.itemsize == 8:
            require(values.min(initial=0) >= 0, f"{name} are negative")
            require(int(values.max(initial=0)) <= MAX_ROWS, f"{name} are too large")
    runs: dict[str, _Runs] = {}

    def split(name: str, lengths: Array) -> _Runs:
        spare = len(arrays[name]) - lengths.sum(dtype=np.float64)
        require(not spare, f"it has spare {name}" if spare > 0 else f"{name} end early")
        return runs.setdefault(name, _Runs(arrays[name], lengths))

    each = np.ones(len(arrays["levels"]), np.int64)
    levels, heads = split("levels", each).values, split("tallies", HEAD * each).values
    slots, flags = heads[::HEAD].astype(np.int64), heads[3::HEAD].astype(np.int64)
    require(not (flags[-1:] & TOP_FOLLOWS).any(), "tallies end early")
    widths = np.where(_is_top(flags), 1, width)
    lengths = split("lengths", widths * (levels != GRID))
    require(lengths.values.sum(dtype=np.float64) <= len(arrays["keys"]), "keys end early")
    split("keys", np.diff(running(wide(lengths.values))[lengths.starts]))
    split("gaps", slots)
    split("weights", slots * (flags & WEIGHTED))
    split("counts", slots * (~flags & WEIGHTED))
    split("squares", 2 * widths * (flags & HAS_SQUARES != 0))
    return runs


def _records(runs: dict[str, _Runs], settings: Settings, layout: Layout) -> list[Record]:
    flags = runs["tallies"].values[3::HEAD].astype(np.int64)
    kinds, found = 2 * _is_top(flags) + (flags & WEIGHTED), dict[int, Record]()
    for kind in set(kinds.tolist()):
        model, chosen = Tally.empty(settings, layout), kinds == kind
        model = model.blank_top() if kind >= 2 else model
        decoded = _decoded(_of_tallies(runs, chosen), model.settings, model.layout, kind % 2 == 1)
        if chosen.all():
            return list(decoded)
        found.update(zip(np.flatnonzero(chosen).tolist(), decoded, strict=True))
    for place in np.flatnonzero(flags & TOP_FOLLOWS).tolist():
        found[place].top = found.pop(place + 1)
    return [found[place] for place in sorted(found)]


def _decoded(
    runs: dict[str, _Runs], settings: Settings, layout: Layout, weighted: bool
) -> Iterator[Record]:
    """Read tallies that are all weighted, or all not."""
    task, levels = settings.task, runs["levels"].values.astype(np.int64)
    _, rows, skipped, flags, unnormalized = (
        runs["tallies"].values.astype(np.int64).reshape(-1, HEAD).T
    )
    known = (
        WEIGHTED
        + RESCALED
        + TOP_FOLLOWS * (task.exclusive or task.by_entry)
        + HAS_SQUARES * weighted
    )
    require(not (flags & ~known).any(), "a tally has unknown flags")
    coarsest = 0 if settings.exact else GRID
    require(layout.finest <= levels.min() <= levels.max() <= coarsest, "a level is impossible")
    amounts = runs["weights" if weighted else "counts"].values
    if weighted:
        amounts = amounts.astype(np.float64, copy=False)
        require(((amounts > 0) & (amounts <= _MOST_WEIGHT)).all(), "a weight is out of range")
    squares = _Runs(runs["squares"].values.astype(np.float64), runs["squares"].lengths)
    require(not (squares.values < 0).any(), "a sum of squared weights is negative")
    sound = amounts.all() and rows[runs["gaps"].lengths > 0].all() and (unnormalized <= rows).all()
    require(sound, "counts do not add up")
    cells, extras = _slots(runs, levels, amounts, task, layout)
    if task.by_entry:
        possible = extras.values["amount"] <= extras.spread(rows)
        require(possible.all(), "more is left out than there are rows")
    require(weighted or _add_up(cells, extras, rows, task), "counts do not add up")
    kinds = list(zip(levels.tolist(), flags.tolist(), strict=True))
    forms = {
        kind: _shared_form(*kind, cells.values.dtype, extras.values.dtype) for kind in set(kinds)
    }
    counted = rows.tolist(), skipped.tolist(), unnormalized.tolist(), map(forms.get, kinds)
    return map(Record, *counted, cells.packed(), extras.packed(), squares.packed())


def _slots(
    runs: dict[str, _Runs], levels: Ints, amounts: Array, task: Task, layout: Layout
) -> tuple[_Runs, _Runs]:
    """Return the cells, and the slots after them. On the grid each slot is a cell of its own."""
    gaps, listed, on_grid, bins = runs["gaps"], runs["keys"], levels == GRID, layout.edges.bins
    ends = 2 * np.where(on_grid, layout.width * bins, listed.lengths)
    limits = ends + (task.width if task.by_entry else task.outcomes)
    require(gaps.values.sum(dtype=np.float64) < limits.sum(dtype=np.float64) + 1, _OUT_OF_RANGE)
    slots = _Runs(gaps.values.astype(np.int64) + 1, gaps.lengths).running_sums() - 1
    require((slots < gaps.spread(limits)).all(), _OUT_OF_RANGE)
    beyond = slots >= gaps.spread(ends)
    after = np.flatnonzero(beyond)
    extras = _Runs(
        np.empty(len(after), [("key", np.int64), ("amount", amounts.dtype)]),
        np.diff(after.searchsorted(gaps.starts)),
    )
    extras.values["key"], extras.values["amount"] = (
        slots[after] - extras.spread(ends),
        amounts[after],
    )
    scored = _Runs(slots[~beyond] if len(after) else slots, gaps.lengths - extras.lengths)
    amounts = amounts[~beyond] if len(after) else amounts

    fields = [("key", np.int64 if len(listed.values) else np.min_scalar_type(bins))]
    fields += [("column", np.min_scalar_type(layout.width))] * (layout.width > 1)
    lengths = np.where(on_grid, scored.lengths, listed.lengths)
    fields += [(side, amounts.dtype) for side in SIDES]
    cells = _Runs(np.empty(lengths.sum(), fields), lengths)
    every = {name: runs[name] for name in ("levels", "lengths", "keys")}
    every |= {"cells": cells, "slots": scored, "amounts": _Runs(amounts, scored.lengths)}
    for chosen, fill in ((on_grid, _on_grid), (~on_grid, _off_grid)):
        if chosen.any():
            fill(own := _of_tallies(every, chosen), layout)
            if own is not every:
                cells.values[np.repeat(chosen, lengths)] = own["cells"].values
    return cells, extras


def _on_grid(runs: dict[str, _Runs], layout: Layout) -> None:
    cells, slots, amounts = runs["cells"], runs["slots"], runs["amounts"]
    run, cells.values["key"] = np.divmod(slots.values, layout.edges.bins)
    cells.values["positives"] = amounts.values * (run & 1 == 1)
    cells.values["negatives"] = amounts.values - cells.values["positives"]
    if layout.width > 1:
        cells.values["column"] = run >> 1


def _off_grid(runs: dict[str, _Runs], layout: Layout) -> None:
    cells, slots, amounts = runs["cells"], runs["slots"], runs["amounts"]
    keys, levels = runs["keys"].running_sums(), runs["levels"].values
    columns = _Runs(keys, runs["lengths"].values.astype(np.int64))
    rising = np.ones(len(keys) + 1, bool)
    rising[1:-1] = keys[1:] > keys[:-1]
    rising[columns.starts] = True
    require(rising.all(), "its scores are out of order")
    real = -INFINITY <= keys.min(initial=0) <= keys.max(initial=0) <= INFINITY
    require(real, "a score is not a number")
    for level in set(levels.tolist()) - {0}:
        own = _Runs(keys, cells.lengths).of_tallies(levels == level).values
        require((layout.keys(own, level) == own).all(), "a cell is not of its level")
    places = slots.values + slots.spread(cells.starts[:-1])
    if len(levels) > 1:  # Then the positives of one tally follow the negatives of all.
        positive = slots.values >= slots.spread(cells.lengths)
        places += positive * slots.spread(len(keys) - cells.lengths)
    counts = np.zeros((2, len(keys)), amounts.values.dtype)
    counts.reshape(-1)[places] = amounts.values
    require(np.logical_or(*counts).all(), "a cell is empty")
    cells.values["key"], cells.values["negatives"], cells.values["positives"] = keys, *counts
    if layout.width > 1:
        cells.values["column"] = columns.spread(np.tile(np.arange(layout.width), len(levels)))


def _add_up(cells: _Runs, extras: _Runs, rows: Ints, task: Task) -> bool:
    """Every row is counted once in each column, or left out of it; and has one rank and one pair.

    So no count passes `rows`, and none can wrap unseen.
    """
    columns = task.width * task.curves
    sums = columns + task.exclusive * (1 + task.curves)  # For each tally that has rows.
    filled = rows > 0
    if (cells.lengths + extras.lengths < sums)[filled].any() or (len(cells.values) and not columns):
        return False
    firsts, keys = (np.cumsum(filled) - 1) * sums, extras.values["key"]
    if not task.curves and (keys < task.width).any():
        return False
    of_cells = np.repeat(firsts, cells.lengths) + (cells.values["column"] if columns > 1 else 0)
    of_extras = keys if task.by_entry else columns + task.curves * (keys >= task.width)
    parts = [(of_cells, cells.values[side]) for side in SIDES]
    parts.append((extras.spread(firsts) + of_extras, extras.values["amount"]))
    expected = np.repeat(rows[filled], sums)
    totals, unwrapped = np.zeros(len(expected), np.int64), np.zeros(len(expected))
    for groups, counts in parts:  # The groups never fall, since the slots rise.
        if len(counts):
            starts = groups.searchsorted(np.arange(groups[0], groups[-1] + 1))
            starts = starts[starts < np.concatenate([starts[1:], [len(groups)]])]
            totals[groups[starts]] += np.add.reduceat(counts.astype(np.int64), starts)
            unwrapped[groups[starts]] += np.add.reduceat(counts.astype(np.float64), starts)
    return bool((unwrapped <= expected * 1.001).all() and (totals == expected).all())
