"""Which bin a score falls in."""

import functools
import hashlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streammetrics.binning.grid import Grid, compact_grid, full_grid
from streammetrics.locks import cached

MAX_BINS = 1 << 24
_MAX_RESOLUTION = 1 << 16
_FULL_GRID_CLASSES = 64
_FLOAT32 = np.finfo(np.float32)

# How the kernels find a bin: the first entry of `Bins._plan`.
BY_BITS, BY_SPACING, BY_SEARCH = range(3)
PLAN_HEADER = 3


class Bins:
    """Fixed score bins. A bin is ``[edge, next edge)``, and the two outer bins are open.

    A score's bin is ``searchsorted(bins.edges, float64(score), side="right")``.

    >>> Bins.uniform(4).edges.tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    >>> len(Bins.uniform(4))
    6
    """

    def __init__(self, recipe: tuple[Any, ...], cuts: tuple[float, ...] = ()) -> None:
        """Use `auto`, `uniform` or `from_edges`. Cuts are the edges that thresholds add."""
        self._recipe = recipe
        self._base = _base_edges(recipe)
        wanted = np.unique(np.array(cuts, np.float64))
        places = np.searchsorted(self._base, wanted)
        new = self._base[np.minimum(places, len(self._base) - 1)] != wanted
        self._cuts: tuple[float, ...] = tuple(wanted[new].tolist())
        self._edges = np.insert(self._base, places[new], wanted[new]) if new.any() else self._base
        self._edges.flags.writeable = False

    @classmethod
    def auto(cls, resolution: int = 256) -> "Bins":
        """Bins for any real score: `resolution` per doubling of the distance to 0, 0.5 or 1."""
        if resolution not in [1 << power for power in range(_MAX_RESOLUTION.bit_length())]:
            raise ValueError(
                f"resolution must be a power of two from 1 to {_MAX_RESOLUTION:,}, such as 256; "
                f"got {resolution!r}"
            )
        return _shared(("auto", int(resolution)))

    @classmethod
    def uniform(cls, n_bins: int, low: float = 0.0, high: float = 1.0) -> "Bins":
        """`n_bins` equal bins from `low` to `high`, and an open bin on either side."""
        if not isinstance(n_bins, int | np.integer) or not 1 <= n_bins <= MAX_BINS - 2:
            raise ValueError(
                f"n_bins must be a whole number from 1 to {MAX_BINS - 2:,}; got {n_bins!r}"
            )
        if not (low < high and math.isfinite((high - low) * n_bins)):
            raise ValueError(f"low and high must be finite, with low < high; got {low} and {high}")
        return _shared(("uniform", int(n_bins), float(low), float(high)))

    @classmethod
    def from_edges(cls, edges: ArrayLike) -> "Bins":
        """Bins with the given finite, strictly increasing edges."""
        array = np.asarray(edges)
        if array.ndim != 1 or not 1 <= len(array) < MAX_BINS:
            raise ValueError(
                f"edges must be a flat list of 1 to {MAX_BINS - 1:,} numbers; "
                f"got shape {array.shape}"
            )
        return cls(("edges", (array.astype(np.float64) + 0.0).tobytes()))

    @property
    def edges(self) -> NDArray[np.float64]:
        """The increasing float64 edges, read-only."""
        return self._edges

    def __len__(self) -> int:
        return len(self._edges) + 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bins):
            return NotImplemented
        return self._cuts == other._cuts and self._same_base(other)

    def __hash__(self) -> int:
        return hash((len(self), self._cuts))

    def __repr__(self) -> str:
        kind, *arguments = self._recipe
        if kind == "edges":
            digest = hashlib.sha256(arguments[0]).hexdigest()[:8]
            text = f"Bins.from_edges(<{len(self._base):,} edges, digest {digest}>)"
        elif kind == "compact":
            text = f"<Bins for many classes, resolution {arguments[0]}>"
        else:
            text = f"Bins.{kind}({', '.join(map(repr, arguments))})"
        return f"{text} with {len(self._cuts)} threshold edge(s)" if self._cuts else text

    def __reduce__(self) -> tuple[Any, ...]:
        return Bins, (self._recipe, self._cuts)

    def _same_base(self, other: "Bins") -> bool:
        return self._base is other._base or np.array_equal(self._base, other._base)

    def _with_cuts(self, cuts: Iterable[float]) -> "Bins":
        wanted = tuple(sorted(cuts))
        if wanted == self._cuts:
            return self
        return (Bins if self._recipe[0] == "edges" else _shared)(self._recipe, wanted)

    @cached
    def _edge_list(self) -> list[float]:
        """For `bisect`, which beats any array call on one score."""
        return list(self._edges.tolist())

    @cached
    def _plan(self) -> NDArray[np.int32]:
        """For the kernels: method, number of bins, base edges in `_table`, grid constants."""
        grid = _grid(self._recipe)
        if grid:
            return np.array([BY_BITS, len(self), 0, *grid.constants(self._base)], np.int32)
        # Arithmetic finds the nearest edge only where the spacing is far above rounding.
        spacing = np.diff(self._base[:2]).sum()
        even = self._recipe[0] == "uniform" and spacing > max(1e-12 * abs(self._base).max(), 1e-290)
        method = BY_SPACING if even else BY_SEARCH
        return np.array([method, len(self), len(self._base)], np.int32)

    @cached
    def _table(self) -> NDArray[np.float64]:
        """For the kernels: the base edges where they must be looked up, then the cuts."""
        return np.concatenate([self._base[: self._plan[2]], self._cuts])


@functools.lru_cache(maxsize=32)
def _shared(recipe: tuple[Any, ...], cuts: tuple[float, ...] = ()) -> Bins:
    return Bins(recipe, cuts)


def _grid(recipe: tuple[Any, ...]) -> Grid | None:
    build = {"auto": full_grid, "compact": compact_grid}.get(recipe[0])
    return build(recipe[1]) if build else None


@functools.lru_cache(maxsize=16)
def _base_edges(recipe: tuple[Any, ...]) -> NDArray[np.float64]:
    if grid := _grid(recipe):
        return grid.edges()
    edges: NDArray[np.float64]
    if recipe[0] == "uniform":
        _, count, low, high = recipe
        # Dividing last makes 700/1000 the float 0.7, which linspace misses.
        edges = low + (high - low) * np.arange(count + 1) / count
        edges[-1] = high
    else:
        edges = np.frombuffer(recipe[1], np.float64)
    wrong = ~np.isfinite(edges)
    wrong[1:] |= edges[1:] <= edges[:-1]
    if wrong.any():
        at = int(wrong.argmax())
        raise ValueError(f"edges must be finite and strictly increasing; edge {at} is {edges[at]}")
    return edges


def default_bins(columns: int) -> Bins:
    """Return an automatic grid that keeps up to 1,024 classes within 64 MB."""
    if columns <= _FULL_GRID_CLASSES:
        return Bins.auto()
    return compact_bins(min(max((1 << 15) >> (columns - 1).bit_length(), 4), 128))


def edge_of(threshold: float) -> float:
    """Return a threshold's edge: low enough to admit the threshold's own float32 rounding."""
    if float(_FLOAT32.tiny) <= abs(threshold) <= float(_FLOAT32.max):
        return min(threshold, float(np.float32(threshold)))
    return threshold


def bins_to_json(bins: Bins) -> dict[str, Any]:
    kind, *arguments = bins._recipe
    if kind == "edges":
        arguments = [bins._base.tolist()]
    return {"kind": kind, "arguments": arguments, "cuts": list(bins._cuts)}


def bins_from_json(stored: dict[str, Any]) -> Bins:
    builders: dict[str, Any] = {
        "auto": Bins.auto,
        "uniform": Bins.uniform,
        "edges": Bins.from_edges,
        "compact": compact_bins,
    }
    bins: Bins = builders[stored["kind"]](*stored["arguments"])
    if not all(map(math.isfinite, stored["cuts"])):
        raise ValueError("a threshold edge is not finite")
    return bins._with_cuts(stored["cuts"])


def compact_bins(resolution: int) -> Bins:
    if resolution not in (4, 8, 16, 32, 64, 128, 256):
        raise ValueError(f"no compact grid has resolution {resolution!r}")
    return _shared(("compact", int(resolution)))
