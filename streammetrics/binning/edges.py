"""A grid's edges, in the forms that kernels and shards need. `Bins` is their public face."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammetrics.binning.grid import Grid, compact_grid, full_grid
from streammetrics.binning.ordinals import INFINITY, to_ordinals, to_scores
from streammetrics.binning.slots import bins_of_slots
from streammetrics.runtime.aliases import Floats, Ints
from streammetrics.runtime.caching import cached

# How the kernels find a bin: the first entry of `Edges.plan`.
BY_BITS, BY_SPACING, BY_SEARCH, AS_SLOTS = range(4)
PLAN_HEADER = 3
PLAN_SLOTS = 22

_MANY = 1000
_FLOAT32_RANGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


class Recipe(NamedTuple):
    """`size` is an automatic grid's resolution, or the number of uniform bins."""

    kind: str
    size: int = 0
    low: float = 0.0
    high: float = 0.0
    listed: bytes = b""

    def grid(self) -> Grid | None:
        build = {"auto": full_grid, "compact": compact_grid}.get(self.kind)
        return build(self.size) if build else None


class Edges:
    """A recipe's edges, and the cuts that thresholds add to them."""

    def __init__(self, recipe: Recipe, cuts: tuple[float, ...] = ()) -> None:
        self.recipe, self.base = recipe, _base_edges(recipe)
        self.values, self.cuts = self.base, cuts
        if cuts:
            base, wanted = to_ordinals(self.base), np.unique(to_ordinals(cuts))
            places = np.searchsorted(base, wanted)
            new = base[np.minimum(places, len(base) - 1)] != wanted
            self.cuts = tuple(to_scores(wanted[new]).tolist())
            self.values = np.insert(self.base, places[new], self.cuts)
        self.values.flags.writeable = False
        self.bins = len(self.values) + 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edges) and self.cuts == other.cuts and self.same_base(other)

    def __hash__(self) -> int:
        return hash((self.bins, self.cuts))

    def same_base(self, other: "Edges") -> bool:
        return self.base is other.base or np.array_equal(self.base, other.base)

    def with_cuts(self, cuts: Iterable[float]) -> "Edges":
        wanted = tuple(sorted(cuts))
        return self if wanted == self.cuts else edges_from(self.recipe, wanted)

    def shared_with(self, other: "Edges") -> "Edges":
        return self.with_cuts(set(self.cuts) & set(other.cuts))

    @cached
    def fence(self) -> Ints:
        """As ordinals, each bin's lower edge, and then infinity."""
        return np.concatenate([[-INFINITY], to_ordinals(self.values), [INFINITY]])

    def bins_of(self, ordinals: Ints) -> Ints:
        edges, first = self.fence[1:-1], 0
        if len(ordinals) > _MANY:  # Narrow scores then have few edges to search.
            first, last = edges.searchsorted([ordinals.min(), ordinals.max()], side="right")
            edges = edges[first:last]
            if len(ordinals) > 2 * len(edges) and (ordinals[:-1] <= ordinals[1:]).all():
                lengths = np.diff(ordinals.searchsorted(edges), prepend=0, append=len(ordinals))
                return np.repeat(np.arange(first, last + 1), lengths)
        return edges.searchsorted(ordinals, side="right") + first

    @cached
    def plan(self) -> NDArray[np.int32]:
        """For the kernels: method, number of bins, base edges in `table`; then an automatic grid's
        constants and, from `PLAN_SLOTS` on, its slots' bins. Each argument would slow a call."""
        if grid := self.recipe.grid():
            head = np.array([BY_BITS, self.bins, 0, *grid.constants(self.base)], np.int32)
            return np.concatenate([head, bins_of_slots(grid, self.base).view(np.int32)])
        # Arithmetic finds the nearest edge only where the spacing is far above rounding.
        spacing = np.diff(self.base[:2]).sum()
        even = self.recipe.kind == "uniform" and spacing > max(1e-12 * abs(self.base).max(), 1e-290)
        return np.array([BY_SPACING if even else BY_SEARCH, self.bins, len(self.base)], np.int32)

    @cached
    def slot_bins(self) -> NDArray[np.uint16]:
        """Each slot's bin, if slots alone settle that."""
        return self.plan[PLAN_SLOTS : 0 if self.cuts else None].view(np.uint16)

    @cached
    def slot_plan(self) -> NDArray[np.int32]:
        """A plan under which the slots themselves are the bins."""
        return np.array([AS_SLOTS, len(self.slot_bins), *self.plan[2:PLAN_SLOTS]], np.int32)

    @cached
    def table(self) -> Floats:
        """For the kernels: the base edges where they must be looked up, then the cuts."""
        return np.concatenate([self.base[: self.plan[2]], self.cuts])


_shared = functools.lru_cache(maxsize=32)(Edges)


def edges_from(recipe: Recipe, cuts: tuple[float, ...] = ()) -> Edges:
    """Equal grids share their arrays, but for listed edges, which may be large."""
    return Edges(recipe, cuts) if recipe.listed else _shared(recipe, cuts)


@functools.lru_cache(maxsize=16)
def _base_edges(recipe: Recipe) -> Floats:
    if grid := recipe.grid():
        return grid.edges()
    edges: Floats
    if recipe.kind == "uniform":
        # Dividing last makes 700/1000 the float 0.7, which linspace misses.
        edges = recipe.low + (recipe.high - recipe.low) * np.arange(recipe.size + 1) / recipe.size
        edges[-1] = recipe.high
    else:
        edges = np.frombuffer(recipe.listed, np.float64)
    wrong, order = ~np.isfinite(edges), to_ordinals(edges)
    wrong[1:] |= order[1:] <= order[:-1]
    if wrong.any():
        at = int(wrong.argmax())
        raise ValueError(f"edges must be finite and strictly increasing; edge {at} is {edges[at]}")
    return edges


def edge_of(threshold: float) -> float:
    """Return a threshold's edge: low enough to admit the threshold's own float32 rounding."""
    if math.isfinite(threshold) and _FLOAT32_RANGE[0] <= abs(threshold) <= _FLOAT32_RANGE[1]:
        return min(threshold, float(np.float32(threshold)))
    return threshold
