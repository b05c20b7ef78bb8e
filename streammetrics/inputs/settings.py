"""What an accumulator is configured with, and where that puts each count."""

import dataclasses
import math
from collections.abc import Hashable, Iterable
from enum import Enum
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from streammetrics.binning.bins import Bins, bins_from_json, bins_to_json, default_bins, edge_of
from streammetrics.inputs import names
from streammetrics.limits import MAX_CELLS, MAX_CLASSES
from streammetrics.locks import cached

# With more classes, the confusion matrix keeps only the pairs that occur.
_DENSE_MATRIX_CLASSES = 1024
_FLAGS = ("from_logits", "frequency_weights")
_LABELS = ("pos_label", "ignore_label")

OnInvalid = Literal["raise", "skip"]


class Options(TypedDict, total=False):
    """The keywords that every accumulator takes."""

    bins: Bins | None
    thresholds: float | Iterable[float]
    ignore_label: Hashable
    from_logits: bool
    frequency_weights: bool
    on_invalid: OnInvalid


@dataclasses.dataclass(frozen=True)
class Settings:
    """Counts are one flat run of cells. Histograms come first, as (column, side, bin).

    Multiclass adds a cell per rank of the true class, then one per (true, predicted) pair.
    Multilabel adds a cell per label, which counts the rows that left that label out.
    """

    kind: str
    columns: tuple[Any, ...] | None
    bins: Bins
    thresholds: tuple[float, ...]
    pos_label: Any
    ignore_label: Any
    from_logits: bool
    frequency_weights: bool
    on_invalid: str

    @cached
    def width(self) -> int:
        return 1 if self.columns is None else len(self.columns)

    @cached
    def histogram_cells(self) -> int:
        return 2 * self.width * len(self.bins)

    @cached
    def cells(self) -> int:
        extra = {"multilabel": self.width, "multiclass": self.width + self.width**2}
        return self.histogram_cells + extra.get(self.kind, 0)

    @cached
    def dense_cells(self) -> int:
        """The leading cells, which may be held as an array."""
        too_many_pairs = self.kind == "multiclass" and self.width > _DENSE_MATRIX_CLASSES
        return self.histogram_cells + self.width if too_many_pairs else self.cells

    @cached
    def weighed_cells(self) -> int:
        """The leading cells, to which weights apply."""
        return self.histogram_cells if self.kind == "multilabel" else self.cells

    @cached
    def positions(self) -> dict[Any, int]:
        return {name: position for position, name in enumerate(self.columns or ())}

    @cached
    def numbered(self) -> bool:
        return self.columns == tuple(range(self.width))

    @cached
    def sides(self) -> dict[Any, int]:
        """The first cell of each binary label that needs no further thought."""
        sides = {0: 0, 1: 1} if self.pos_label is None else {0: 0, 1: 0, self.pos_label: 1}
        return {k: side * len(self.bins) for k, side in sides.items() if k != self.ignore_label}

    @property
    def default_threshold(self) -> float:
        if self.thresholds:
            return self.thresholds[0]
        return 0.0 if self.from_logits and self.kind != "multiclass" else 0.5

    def position(self, name: Any) -> int:
        name = name.value if isinstance(name, Enum) else name
        if name not in self.positions:
            raise KeyError(f"{name!r} is not one of {_brief(self.columns)}")
        return self.positions[name]

    def one_column(self, kind: str) -> "Settings":
        logits = self.from_logits and self.kind != "multiclass"
        return dataclasses.replace(
            self, kind=kind, columns=None, pos_label=None, ignore_label=None, from_logits=logits
        )

    def with_on_invalid(self, on_invalid: str) -> "Settings":
        return dataclasses.replace(self, on_invalid=on_invalid)

    def unlabelled(self) -> "Settings":
        return dataclasses.replace(self, kind="scores", pos_label=None, ignore_label=None)

    def on_bins(self, bins: Bins) -> "Settings":
        """Return these settings on bins that may lack some thresholds' edges."""
        thresholds = tuple(t for t in self.thresholds if edge_of(t) in bins.edges)
        return dataclasses.replace(self, bins=bins, thresholds=thresholds)

    def shared_with(self, other: "Settings") -> "Settings":
        """Return the settings of a merge, or name what rules it out."""
        if other is self or other == self:
            return self
        for field in ("kind", "columns", *_LABELS, *_FLAGS):
            mine, theirs = getattr(self, field), getattr(other, field)
            if mine != theirs:
                if field == "columns":
                    field = {"multiclass": "classes", "multilabel": "labels"}.get(self.kind, field)
                raise mismatch(field, mine, theirs)
        if not self.bins._same_base(other.bins):
            raise mismatch("bins", self.bins, other.bins)
        thresholds = [t for t in self.thresholds if t in other.thresholds]
        if thresholds != [t for t in other.thresholds if t in self.thresholds]:
            # Neither order may win, or a + b and b + a would differ; a shared default stays.
            agreed = self.thresholds[0] == other.thresholds[0]
            thresholds[agreed:] = sorted(thresholds[agreed:])
        bins = self.bins._with_cuts(set(self.bins._cuts) & set(other.bins._cuts))
        return dataclasses.replace(self, bins=bins, thresholds=tuple(thresholds))

    def equivalent(self, other: "Settings") -> bool:
        if sorted(self.thresholds) != sorted(other.thresholds):
            return False
        aligned = {"thresholds": self.thresholds, "on_invalid": self.on_invalid}
        return self == dataclasses.replace(other, **aligned)  # type: ignore[arg-type]

    def translate(self, cells: NDArray[np.int64], coarser: "Settings") -> NDArray[np.int64]:
        """Return where cells lie in settings that have a subset of these edges."""
        new_bin = np.searchsorted(coarser.bins.edges, self.bins.edges, side="right")
        run, old_bin = np.divmod(cells, len(self.bins))
        moved = run * len(coarser.bins) + np.concatenate([[0], new_bin])[old_bin]
        shifted = cells - self.histogram_cells + coarser.histogram_cells
        return np.where(cells < self.histogram_cells, moved, shifted)

    def to_json(self) -> dict[str, Any]:
        stored = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        stored |= {field: names.to_json(stored[field]) for field in ("columns", *_LABELS)}
        if self.numbered:
            stored["columns"] = self.width
        return stored | {"bins": bins_to_json(self.bins)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Settings":
        decoded = {field: names.from_json(stored[field]) for field in ("columns", *_LABELS)}
        bins = bins_from_json(stored["bins"])
        arguments: dict[str, Any] = stored | decoded | {"bins": bins}
        settings = configure(**arguments)
        if settings.bins != bins:
            raise ValueError("it is damaged: a threshold has no edge")
        return settings


def mismatch(what: str, mine: object, theirs: object) -> ValueError:
    return ValueError(
        f"cannot merge states that differ in {what}: {_brief(mine)} and {_brief(theirs)}. "
        "Build both with the same settings"
    )


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:140]} ... {text[-50:]}"


def _columns(kind: str, given: Any) -> tuple[Any, ...] | None:
    if kind == "binary" or (kind == "scores" and given is None):
        if given is not None:
            raise ValueError("binary metrics have no columns")
        return None
    what = {"multiclass": "classes", "multilabel": "labels", "scores": "columns"}[kind]
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(
        given, int | np.integer | Iterable
    ):
        raise ValueError(
            f"{what} must be a count, or names in the order of the score columns; "
            f"got {_brief(given)}"
        )
    if isinstance(given, Iterable) and not hasattr(given, "__len__"):
        given = list(given)
    count = int(given) if isinstance(given, int | np.integer) else len(given)
    least = 2 if kind == "multiclass" else 1
    if not least <= count <= MAX_CLASSES:
        raise ValueError(f"{what} must number from {least} to {MAX_CLASSES:,}; got {count:,}")
    if isinstance(given, int | np.integer):
        return tuple(range(count))
    columns = tuple(names.plain(name, f"each of {what}") for name in given)
    if None in columns or len(set(columns)) < count:
        raise ValueError(f"{what} must be distinct and not missing; got {_brief(columns)}")
    return columns


def _thresholds(given: Any) -> tuple[float, ...]:
    values = given.tolist() if hasattr(given, "tolist") else given
    values = list(values) if isinstance(values, Iterable) else [values]
    if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise ValueError(f"thresholds must be a list of finite numbers; got {_brief(given)}")
    return tuple(dict.fromkeys(float(value) + 0.0 for value in values))


def _label(value: Any, what: str) -> Any:
    label = names.plain(value, what)
    if label is None and value is not None:
        raise ValueError(
            f"{what} cannot be {value!r}. To leave out missing labels, use mask= or "
            "on_invalid='skip'"
        )
    return label


def configure(
    kind: str,
    columns: Any = None,
    *,
    bins: Bins | None = None,
    thresholds: float | Iterable[float] = (),
    pos_label: Any = None,
    ignore_label: Any = None,
    from_logits: bool = False,
    frequency_weights: bool = False,
    on_invalid: str = "raise",
) -> Settings:
    """Check what a user or a shard asks for."""
    columns = _columns(kind, columns)
    width = len(columns) if columns else 1
    bins = default_bins(width) if bins is None else bins
    if not isinstance(bins, Bins):
        raise ValueError(
            f"bins must be a Bins, such as Bins.uniform(1000) or Bins.from_edges([...]); "
            f"got {_brief(bins)}"
        )
    declared = _thresholds(thresholds)
    bins = bins._with_cuts({*bins._cuts, *map(edge_of, declared)})
    if 2 * width * len(bins) > MAX_CELLS:
        raise ValueError(
            f"{width:,} columns of {len(bins):,} bins need {2 * width * len(bins):,} counts, over "
            f"the limit of {MAX_CELLS:,}. Use fewer bins"
        )
    if on_invalid not in ("raise", "skip"):
        raise ValueError(f"on_invalid must be 'raise' or 'skip'; got {on_invalid!r}")
    pos_label, ignore_label = _label(pos_label, "pos_label"), _label(ignore_label, "ignore_label")
    if pos_label is not None and kind == "multiclass":
        raise ValueError("pos_label has no meaning with many classes; read one with m[name]")
    if pos_label is not None and pos_label == ignore_label:
        raise ValueError(f"pos_label and ignore_label are both {pos_label!r}")
    flags = bool(from_logits), bool(frequency_weights)
    return Settings(kind, columns, bins, declared, pos_label, ignore_label, *flags, on_invalid)
