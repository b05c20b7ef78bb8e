"""The grids that users choose from, and the defaults."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.binning.edges import Edges, Recipe, edges_from
from streammetrics.runtime.aliases import Floats, Json

MAX_BINS = 1 << 24
_MAX_RESOLUTION = 1 << 16
_FULL_GRID_CLASSES = 64


class Bins:
    """Fixed score bins. A bin is ``[edge, next edge)``, and the two outer bins are open.

    A score's bin is ``searchsorted(bins.edges, float64(score), side="right")``.

    >>> Bins.uniform(4).edges.tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    >>> len(Bins.uniform(4))
    6
    """

    def __init__(self, recipe: Edges | tuple[object, ...], cuts: tuple[float, ...] = ()) -> None:
        """Use `auto`, `uniform` or `from_edges`. Only pickles give a `recipe` and its `cuts`."""
        match recipe:
            case Edges():
                self._edges = recipe
            case ("edges", bytes(listed)):
                self._edges = edges_from(Recipe("edges", listed=listed), cuts)
            case ("auto" | "compact" | "uniform" as kind, *arguments):
                self._edges = _BUILDERS[kind](*arguments)._edges.with_cuts(cuts)
            case _:
                raise TypeError(
                    f"Bins({recipe!r:.60}) does not say which bins. For n equal ones write "
                    "Bins.uniform(n); there are also Bins.auto() and Bins.from_edges([...])"
                )

    @classmethod
    def auto(cls, resolution: int = 256) -> Bins:
        """Bins for any real score: `resolution` per doubling of the distance to 0, 0.5 or 1.

        Args:
            resolution: A power of two. Twice as many bins take twice the memory.

        >>> len(Bins.auto(512)) > len(Bins.auto())
        True
        """
        if resolution not in [1 << power for power in range(_MAX_RESOLUTION.bit_length())]:
            raise ValueError(
                f"resolution must be a power of two from 1 to {_MAX_RESOLUTION:,}, such as 256; "
                f"got {resolution!r}"
            )
        return Bins(edges_from(Recipe("auto", int(resolution))))

    @classmethod
    def uniform(cls, n_bins: int, low: float = 0.0, high: float = 1.0) -> Bins:
        """`n_bins` equal bins from `low` to `high`, and an open bin on either side."""
        if not isinstance(n_bins, int | np.integer) or not 1 <= n_bins <= MAX_BINS - 2:
            raise ValueError(
                f"n_bins must be a whole number from 1 to {MAX_BINS - 2:,}; got {n_bins!r}"
            )
        if not (low < high and math.isfinite((high - low) * n_bins)):
            raise ValueError(f"low and high must be finite, with low < high; got {low} and {high}")
        return Bins(edges_from(Recipe("uniform", int(n_bins), float(low), float(high))))

    @classmethod
    def from_edges(cls, edges: ArrayLike) -> Bins:
        """Bins between `edges`, a flat list of finite, strictly increasing numbers.

        >>> len(Bins.from_edges([300, 580, 670, 850]))
        5
        """
        array = np.asarray(edges)
        if array.ndim != 1 or not 1 <= len(array) < MAX_BINS:
            raise ValueError(
                f"edges must be a flat list of 1 to {MAX_BINS - 1:,} numbers; "
                f"got shape {array.shape}"
            )
        return cls(("edges", (array.astype(np.float64) + 0.0).tobytes()))

    @property
    def edges(self) -> Floats:
        """The increasing float64 edges, read-only."""
        return self._edges.values

    def __len__(self) -> int:
        return self._edges.bins

    def __eq__(self, other: object) -> bool:
        return self._edges == other._edges if isinstance(other, Bins) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._edges)

    def __repr__(self) -> str:
        recipe, cuts = self._edges.recipe, len(self._edges.cuts)
        if recipe.kind == "edges":
            digest = hashlib.sha256(recipe.listed).hexdigest()[:8]
            text = f"Bins.from_edges(<{len(self._edges.base):,} edges, digest {digest}>)"
        elif recipe.kind == "compact":
            text = f"<Bins for many classes, resolution {recipe.size}>"
        else:
            text = f"Bins.{recipe.kind}({', '.join(map(repr, _arguments(recipe)))})"
        return f"{text} with {cuts} threshold edge(s)" if cuts else text

    def __reduce__(self) -> tuple[object, ...]:
        recipe = self._edges.recipe
        return Bins, ((recipe.kind, *_arguments(recipe)), self._edges.cuts)


def _arguments(recipe: Recipe) -> tuple[object, ...]:
    if recipe.kind == "uniform":
        return recipe.size, recipe.low, recipe.high
    return (recipe.listed or recipe.size,)


def edges_of(bins: Bins) -> Edges:
    return bins._edges


def compact_bins(resolution: int) -> Bins:
    if resolution not in (4, 8, 16, 32, 64, 128, 256):
        raise ValueError(f"no compact grid has resolution {resolution!r}")
    return Bins(edges_from(Recipe("compact", int(resolution))))


def default_bins(columns: int) -> Bins:
    """Return an automatic grid that keeps up to 1,024 classes within 64 MB."""
    if columns <= _FULL_GRID_CLASSES:
        return Bins.auto()
    return compact_bins(min(max((1 << 15) >> (columns - 1).bit_length(), 4), 128))


_BUILDERS: dict[str, Callable[..., Bins]] = {
    "auto": Bins.auto,
    "uniform": Bins.uniform,
    "edges": Bins.from_edges,
    "compact": compact_bins,
}


def edges_to_json(edges: Edges) -> Json:
    arguments = [edges.base.tolist()] if edges.recipe.listed else list(_arguments(edges.recipe))
    return {"kind": edges.recipe.kind, "arguments": arguments, "cuts": list(edges.cuts)}


def edges_from_json(stored: Json) -> Edges:
    if not all(map(math.isfinite, stored["cuts"])):
        raise ValueError("a threshold edge is not finite")
    return edges_of(_BUILDERS[stored["kind"]](*stored["arguments"])).with_cuts(stored["cuts"])
