"""What an accumulator is configured with, and which settings can merge."""

import dataclasses
import math
import sys
from collections.abc import Hashable, Iterable
from typing import Literal, TypedDict

import numpy as np

from streammetrics.binning.bins import Bins, default_bins, edges_from_json, edges_of, edges_to_json
from streammetrics.binning.edges import Edges, edge_of
from streammetrics.binning.levels import UNLIMITED, Layout, default_budget
from streammetrics.inputs import names
from streammetrics.inputs.multiclass import Multiclass
from streammetrics.inputs.names import brief
from streammetrics.inputs.tasks import Binary, Columns, Multilabel, Task, Unlabelled
from streammetrics.inputs.thresholds import Thresholds, by_name, listed
from streammetrics.runtime.aliases import Floats, Json
from streammetrics.runtime.caching import cached
from streammetrics.runtime.limits import MAX_CELLS

TASKS = {task.name: task for task in (Binary, Multiclass, Multilabel, Unlabelled)}
_NAMED = ("columns", "pos_label", "ignore_label")
_BUCKET_RESOLUTION, _BUCKET_BUDGET = 16, 1024

OnInvalid = Literal["raise", "skip"]


class Options(TypedDict, total=False):
    """The keywords that multiclass and multilabel metrics share."""

    exact: bool | None
    bins: Bins | None
    thresholds: Thresholds
    ignore_label: Hashable
    from_logits: bool
    frequency_weights: bool
    on_invalid: OnInvalid
    class_axis: int | None


@dataclasses.dataclass(frozen=True)
class Settings:
    task: Task
    edges: Edges
    thresholds: tuple[float, ...]
    frequency_weights: bool
    on_invalid: str
    exact: bool | None
    bins_chosen: bool  # Then wide bounds are the user's own doing, and give no warning.
    # Each column's own default threshold. It is empty where a list could have meant that, or not.
    column_thresholds: tuple[float, ...] | None = None
    quiet: bool = dataclasses.field(default=False, compare=False)  # The caller shows the bounds.
    budget: int | None = dataclasses.field(default=None, compare=False)  # If not the usual one.

    @cached
    def layout(self) -> Layout:
        usual = default_budget(self.task.width)
        budgets = {True: UNLIMITED, False: 0, None: min(self.budget or usual, usual)}
        return Layout(self.edges, self.task.width, budgets[self.exact] if self.task.curves else 1)

    @cached
    def of_top_scores(self) -> "Settings":
        """For what `Tally.top` counts."""
        return configure(Binary, exact=None if self.task.by_entry else self.exact)

    @cached
    def row_thresholds(self) -> Floats | None:
        """Where a multilabel row's decisions are counted, if a float can hold them exactly."""
        counted = self.task.by_entry and self.column_thresholds != ()
        return np.array(self.default_thresholds()) if counted and self.task.width < 2**17 else None

    def decides_as(self, other: "Settings") -> bool:
        """Whether both count a multilabel row's decisions at the same thresholds."""
        ours, theirs = self.row_thresholds, other.row_thresholds
        return ours is theirs or bool(np.array_equal(np.asarray(ours), np.asarray(theirs)))

    @cached
    def row_edges(self) -> Floats:
        """The same for float32 scores, of which the one that prints as a threshold is flagged."""
        return np.array(list(map(edge_of, self.default_thresholds())))

    @cached
    def of_buckets(self) -> "Settings":
        """For the buckets of a segment or period. They only show how much a figure varies, and
        under the usual settings they would take twenty times its memory."""
        if self.bins_chosen or not self.task.curves:
            return self
        coarser = self.edges.recipe.kind == "auto"
        edges = edges_of(Bins.auto(_BUCKET_RESOLUTION)) if coarser else self.edges
        cuts = {*self.edges.cuts, *(_cut_for(t, self.task) for t in self.thresholds)}
        return dataclasses.replace(
            self, edges=edges.with_cuts(cuts), exact=None, budget=_BUCKET_BUDGET
        )

    @property
    def default_threshold(self) -> float:
        return self.thresholds[0] if self.thresholds else self.task.default_threshold

    def default_thresholds(self) -> list[float]:
        """One for each column."""
        if self.column_thresholds == ():
            raise ValueError(
                "there is no default threshold: thresholds= was a list that could be one for each "
                "label, or merged parts differed in theirs. Give thresholds={label: threshold, "
                "...}, or say where to read with threshold= (--threshold)"
            )
        return list(self.column_thresholds or [self.default_threshold] * self.task.width)

    def declaring(self, thresholds: Iterable[float]) -> "Settings":
        """Return these settings with further thresholds, and the same default."""
        if not (new := [t for t in listed(thresholds) if t not in self.thresholds]):
            return self
        declared = tuple(dict.fromkeys([self.default_threshold, *self.thresholds, *new]))
        edges = self.edges.with_cuts(
            {*self.edges.cuts, *(_cut_for(t, self.task) for t in declared)}
        )
        return dataclasses.replace(self, edges=edges, thresholds=declared)

    def of_column(self, position: int) -> "Settings":
        """For one column against the rest."""
        own = self.column_thresholds
        first = own[position : position + 1] if own else ()
        return dataclasses.replace(
            self,
            task=self.task.one_column(),
            thresholds=tuple(dict.fromkeys([*first, *self.thresholds])),
            column_thresholds=None if own else own,
        )

    def on_edges(self, edges: Edges) -> "Settings":
        """Return these settings on edges that may lack some thresholds' cuts."""
        thresholds = tuple(t for t in self.thresholds if _cut_for(t, self.task) in edges.values)
        return dataclasses.replace(self, edges=edges, thresholds=thresholds)

    def shared_with(self, other: "Settings") -> "Settings":
        """Return the settings of a merge, or name what rules it out."""
        if other is self or other == self:
            return self
        theirs = other._must_agree()
        for (what, mine), (_, its) in zip(self._must_agree(), theirs, strict=True):
            if mine != its:
                raise mismatch(what, mine, its)
        if not self.edges.same_base(other.edges):
            raise mismatch("bins", Bins(self.edges), Bins(other.edges))
        if bool(self.exact) != bool(other.exact):
            raise mismatch("exact", self.exact, other.exact)
        thresholds = [t for t in self.thresholds if t in other.thresholds]
        if thresholds != [t for t in other.thresholds if t in self.thresholds]:
            # Neither order may win, or a + b and b + a would differ; a shared default stays.
            agreed = self.thresholds[0] == other.thresholds[0]
            thresholds[agreed:] = sorted(thresholds[agreed:])
        shared = dataclasses.replace(
            self,
            edges=self.edges.shared_with(other.edges),
            thresholds=tuple(thresholds),
            exact=self.exact if self.exact == other.exact else False,
            bins_chosen=self.bins_chosen and other.bins_chosen,
            column_thresholds=own
            if (own := self.column_thresholds) == other.column_thresholds
            else (),
        )
        return self if shared == self else shared

    def _must_agree(self) -> list[tuple[str, object]]:
        task = self.task
        return [
            ("kind", task.name),
            (task.noun, task.columns),
            ("pos_label", task.pos_label),
            ("ignore_label", task.ignore_label),
            ("from_logits", task.from_logits),
            ("lower_is_better", task.lower_is_better),
            ("curves", task.curves),
            ("frequency_weights", self.frequency_weights),
        ]

    def equivalent(self, other: "Settings") -> bool:
        """Whether the same rows give the same counts on the grid."""
        mine, theirs = (
            (s._must_agree(), s.edges, sorted(s.thresholds), s.column_thresholds or None)
            for s in (self, other)
        )
        return mine == theirs

    def to_json(self) -> Json:
        task = self.task
        stored = {field: names.to_json(getattr(task, field)) for field in _NAMED}
        if task.numbered:
            stored["columns"] = task.width
        return stored | {
            "kind": task.name,
            "bins": edges_to_json(self.edges),
            "thresholds": self.thresholds,
            "column_thresholds": self.column_thresholds,
            "from_logits": task.from_logits,
            "lower_is_better": task.lower_is_better,
            "curves": task.curves,
            "class_axis": task.class_axis,
            "frequency_weights": self.frequency_weights,
            "on_invalid": self.on_invalid,
            "exact": self.exact,
            "bins_chosen": self.bins_chosen,
        }

    @staticmethod
    def from_json(stored: Json) -> "Settings":
        arguments: Json = stored | {field: names.from_json(stored[field]) for field in _NAMED}
        edges, chosen = edges_from_json(arguments.pop("bins")), arguments.pop("bins_chosen")
        own = arguments.pop("column_thresholds", None)
        own = None if own is None else tuple(listed(own))
        settings = configure(TASKS[arguments.pop("kind")], bins=Bins(edges), **arguments)
        if settings.edges != edges:
            raise ValueError("it is damaged: a threshold has no edge")
        if stored["exact"] is None and not edges.recipe.grid():
            raise ValueError("it is damaged: only an automatic grid has levels")
        if own and not (len(own) == settings.task.width and {*own} <= {*settings.thresholds}):
            raise ValueError("it is damaged: the labels' thresholds are not among those declared")
        facts: Json = {"exact": stored["exact"], "bins_chosen": bool(chosen)}
        return dataclasses.replace(settings, column_thresholds=own, **facts)


def mismatch(what: str, mine: object, theirs: object) -> ValueError:
    return ValueError(
        f"cannot merge states that differ in {what}: {brief(mine)} and {brief(theirs)}. "
        "Build both with the same settings"
    )


def _cut_for(threshold: float, task: Task) -> float:
    """The edge that parts the scores which a threshold flags from the others."""
    if task.lower_is_better:
        return min(math.nextafter(-edge_of(-threshold), math.inf), sys.float_info.max)
    return edge_of(threshold)


def configure(
    kind: type[Task],
    columns: Columns | None = None,
    *,
    exact: bool | None = None,
    bins: Bins | None = None,
    thresholds: Thresholds = (),
    pos_label: Hashable = None,
    ignore_label: Hashable = None,
    from_logits: bool = False,
    lower_is_better: bool = False,
    curves: bool = True,
    class_axis: int | None = None,
    frequency_weights: bool = False,
    on_invalid: str = "raise",
) -> Settings:
    """Check what a user or a shard asks for."""
    flags = {"from_logits": from_logits, "lower_is_better": lower_is_better, "curves": curves}
    task, chosen = (
        kind.checked(columns, pos_label, ignore_label, class_axis, **flags),
        bins is not None,
    )
    bins = default_bins(task.width) if bins is None else bins
    if not isinstance(bins, Bins):
        raise ValueError(
            f"bins must be a Bins, such as Bins.uniform(1000) or Bins.from_edges([...]); "
            f"got {brief(bins)}"
        )
    named = by_name(thresholds, task)
    given, edges = listed(named or thresholds), edges_of(bins)
    declared = tuple(dict.fromkeys(given))
    ambiguous = task.by_entry and len(given) == task.width and len(declared) > 1
    own = tuple(given) if named else () if ambiguous else None
    usual = [task.default_threshold] * task.lower_is_better  # The grid has it only for >=.
    edges = edges.with_cuts({*edges.cuts, *(_cut_for(t, task) for t in (*declared, *usual))})
    if (cells := 2 * task.width * edges.bins) > MAX_CELLS and curves:
        raise ValueError(
            f"{task.width:,} columns of {edges.bins:,} bins need {cells:,} counts, over "
            f"the limit of {MAX_CELLS:,}. Use fewer bins"
        )
    if on_invalid not in ("raise", "skip"):
        raise ValueError(f"on_invalid must be 'raise' or 'skip'; got {on_invalid!r}")
    if not isinstance(exact, bool | np.bool_ | None):
        raise ValueError(f"exact must be True, False or None; got {brief(exact)}")
    exact = None if exact is None and not chosen else bool(exact)
    return Settings(task, edges, declared, bool(frequency_weights), on_invalid, exact, chosen, own)
