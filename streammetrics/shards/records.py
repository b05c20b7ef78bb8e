"""Tallies as the arrays of a shard, and back with every count checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_ROWS, MAX_WEIGHT
from streammetrics.shards.container import Arrays
from streammetrics.stores.tally import Tally

_WEIGHTED, _RESCALED = 1, 2
_MOST_WEIGHT = MAX_WEIGHT * 1e40


def _narrow(parts: list[NDArray[Any]]) -> NDArray[Any]:
    values = np.concatenate([np.empty(0, np.int64), *parts])
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def to_arrays(tallies: list[Tally]) -> Arrays:
    table, gaps = [], []
    counts: list[NDArray[Any]] = []
    weights = [np.empty(0)]
    for tally in tallies:
        cells, values = tally.entries()
        flags = _WEIGHTED * tally.weighted + _RESCALED * tally.rescaled
        table += [len(cells), tally.rows, tally.skipped, flags]
        gap = cells.copy()  # Gaps are small numbers, which compress far better than cells.
        gap[1:] -= cells[:-1] + 1
        gaps.append(gap)
        (weights if tally.weighted else counts).append(values)
    return {
        "tallies": np.array(table, np.int64),
        "gaps": _narrow(gaps),
        "counts": _narrow(counts),
        "weights": np.concatenate(weights),
    }


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"it is damaged: {problem}")


def whole(value: Any, what: str, least: int = 0) -> int:
    require(type(value) is int and least <= value <= MAX_ROWS, f"{what} is {value!r:.40}")
    return int(value)


class Records:
    """Hands out a shard's tallies in the order in which they were written."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._read = dict.fromkeys(("tallies", "gaps", "counts", "weights"), 0)
        for name in ("tallies", "gaps", "counts"):
            values = arrays[name]
            require(values.dtype.kind in "iu", f"{name} are not whole numbers")
            require(values.min(initial=0) >= 0, f"{name} are negative")
            require(int(values.max(initial=0)) <= MAX_ROWS, f"{name} are too large")

    def _take(self, name: str, length: int) -> NDArray[Any]:
        start = self._read[name]
        self._read[name] += length
        require(start + length <= len(self.arrays[name]), f"{name} end early")
        return self.arrays[name][start : start + length]

    def next_tally(self, settings: Settings) -> Tally:
        length, rows, skipped, flags = self._take("tallies", 4).tolist()
        require(flags <= _WEIGHTED + _RESCALED, "a tally has unknown flags")
        gaps = self._take("gaps", length)
        require(gaps.sum(dtype=np.float64) + length <= settings.cells, "a cell is out of range")
        cells = np.cumsum(gaps.astype(np.int64) + 1) - 1
        values: NDArray[Any]
        if flags & _WEIGHTED:
            values = self._take("weights", length).astype(np.float64)
            require(((values > 0) & (values <= _MOST_WEIGHT)).all(), "a weight is out of range")
            require(rows or not length, "it has weights but no rows")
        else:
            values = self._take("counts", length).astype(np.int64)
            require(values.all() and _add_up(settings, cells, values, rows), "counts do not add up")
        tally = Tally(settings, cells, values, rows)
        tally.skipped, tally.rescaled = skipped, bool(flags & _RESCALED)
        return tally

    def check_all_read(self) -> None:
        for name, read in self._read.items():
            require(read == len(self.arrays[name]), f"it has spare {name}")


def _add_up(settings: Settings, cells: NDArray[Any], counts: NDArray[Any], rows: int) -> bool:
    """Every row is counted once per column. So no count passes `rows`, and none can wrap unseen."""
    extra = cells - settings.histogram_cells
    group = cells // (2 * len(settings.bins))
    groups = settings.width
    if settings.kind == "multiclass":
        group = np.where(extra < 0, group, groups + (extra >= groups))
        groups += 2
    else:
        group = np.where(extra < 0, group, extra)
    if not rows or len(cells) < groups:
        return not rows and not len(cells)
    totals = np.zeros(groups, np.int64)
    np.add.at(totals, group, counts)
    unwrapped = np.bincount(group, counts).max() <= rows * 1.001
    return bool(unwrapped and (totals == rows).all())
