"""Traffic that has no labels yet: its scores, their drift, and the metrics to expect."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import (
    add_batch,
    like,
    settings_of,
    took_one,
)
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.accumulators.per_class import column_of
from streammetrics.binning.bins import Bins
from streammetrics.binning.edges import Edges
from streammetrics.binning.levels import GRID
from streammetrics.binning.ordinals import to_ordinals, to_scores
from streammetrics.inputs.keywords import checked_keywords
from streammetrics.inputs.settings import OnInvalid, configure
from streammetrics.inputs.tasks import Columns, Unlabelled
from streammetrics.inputs.thresholds import Thresholds
from streammetrics.readouts.confusion import Amount
from streammetrics.readouts.drift import Drift, distances, largest_ks
from streammetrics.readouts.isotonic import Isotonic
from streammetrics.readouts.warning import warn_of_bounds
from streammetrics.readouts.weights import effective_rows
from streammetrics.runtime.aliases import Array, Numbers
from streammetrics.stores.cells import Cells, aligned, wide
from streammetrics.stores.dense import DenseStore
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

_LARGEST_PLACE = 1e300  # So that the distance between two scores is finite.

_Labelled = TypeVar("_Labelled", BinaryMetrics, MultilabelMetrics)


class ScoreHistogram(Accumulator, stored_as="scores"):
    """The distribution of scores without labels, for `drift` and `estimate`.

    Args:
        columns: For a multiclass or multilabel model, its classes or their number. Scores are then
            shaped (rows, columns), and are counted as given, so apply any softmax first.
        exact: As for `BinaryMetrics`.
        bins: The same.
        thresholds: The same.
        on_invalid: The same.

    >>> reference, current = ScoreHistogram(), ScoreHistogram()
    >>> reference.update([0.1, 0.2, 0.3, 0.4])
    >>> current.update([0.3, 0.4, 0.5, 0.6])
    >>> drift(reference, current).ks
    0.5
    """

    @checked_keywords()
    def __init__(
        self,
        columns: Columns | None = None,
        *,
        exact: bool | None = None,
        bins: Bins | None = None,
        thresholds: Thresholds = (),
        on_invalid: OnInvalid = "raise",
    ) -> None:
        settings = configure(
            Unlabelled,
            columns,
            exact=exact,
            bins=bins,
            thresholds=thresholds,
            on_invalid=on_invalid,
        )
        super().__init__(settings)

    def update(
        self, scores: Numbers, *, sample_weight: Numbers | None = None, mask: Numbers | None = None
    ) -> None:
        """Count a batch of scores, or one. A bad batch raises ValueError and changes nothing.

        Args:
            scores: Of any shape or, with `columns`, shaped (rows, columns).
            sample_weight: A weight for each row.
            mask: Shaped as the weights. Rows where it is false are left out unchecked.
        """
        if not (sample_weight is None and mask is None and took_one(self, scores, None)):
            add_batch(self, scores, None, sample_weight, mask)

    @property
    def counts(self) -> Array:
        """The rows (or weight) in each of `bins`, shaped (bins,) or (columns, bins).

        >>> h = ScoreHistogram(bins=Bins.from_edges([0.5]))
        >>> h.update([0.1, 0.2, 0.9])
        >>> h.counts.tolist()
        [2, 1]
        """
        tally = tally_of(self)
        counts = wide(DenseStore.copy_of(tally.store, tally.weighted).counts[:, 0]).copy()
        return counts if tally.settings.task.columns else counts[0]

    def __getitem__(self, name: Hashable) -> ScoreHistogram:
        """The column `name`, as a copy."""
        return like(self, column_of(self, name))

    __iter__ = None


def _on_shared_edges(reference: Accumulator, current: Accumulator) -> tuple[Tally, Tally, int]:
    """Return both on the edges that they share, and the coarser of their levels."""
    for name, state in (("reference", reference), ("current", current)):
        if not isinstance(state, Accumulator):
            raise TypeError(
                f"{name} must be a ScoreHistogram or an accumulator; got {state!r:.100}. "
                "Pass a window's view(), or a segment"
            )
    tallies = tally_of(reference), tally_of(current)
    a, b = (tally.settings for tally in tallies)
    a.task.need_curves()
    b.task.need_curves()
    if a.task.columns != b.task.columns:
        raise ValueError(
            f"the two differ in their columns: {a.task.columns!r:.200} and {b.task.columns!r:.200}"
        )
    if not a.edges.same_base(b.edges):
        raise ValueError(f"the two differ in their bins: {reference.bins} and {current.bins}")
    if a.edges != b.edges:
        edges = a.edges.shared_with(b.edges)
        first, second = (tally.retuned(tally.settings.on_edges(edges)) for tally in tallies)
        tallies = first, second
    return *tallies, max(tally.store.level for tally in tallies)


def _as_precise_as(cells: Cells, other: Cells) -> Cells:
    """Round tied scores to float32 if the other side has the same ones so rounded. A model's 0.1
    has not drifted because it was read from text on one side, and from a tensor on the other."""
    with np.errstate(over="ignore", under="ignore"):
        mine, theirs = (to_ordinals(to_scores(c.keys).astype(np.float32)) for c in (cells, other))
    if np.array_equal(mine, cells.keys) or not np.array_equal(theirs, other.keys):
        return cells
    rounded = cells.rekeyed(mine)
    same_ties = 2 * np.count_nonzero(np.isin(mine, theirs)) > min(len(mine), len(theirs))
    return rounded if same_ties and len(rounded) == len(cells) else cells


def drift(reference: Accumulator, current: Accumulator) -> Drift:
    """How far the scores have moved; labels, if any, play no part.

    If shared bins may hide over 0.01 of `ks`, there is a `BinningWarning`.

    Args:
        reference: An accumulator or a `ScoreHistogram`.
        current: Another, with the same bins and columns.

    Returns:
        (psi, ks, jensen_shannon), as arrays where there are several columns. `ks` is the largest
            gap between the cumulative distributions; the others compare shares of the reference's
            deciles, and `jensen_shannon` also of its far tails. Its attribute `p_value` says
            whether so large a `ks` could be chance.

    >>> reference, current = ScoreHistogram(), ScoreHistogram()
    >>> reference.update(np.arange(1000))
    >>> current.update(np.arange(1000) + 250)
    >>> moved = drift(reference, current)
    >>> round(moved.ks, 2), moved.p_value < 1e-9
    (0.25, True)
    """
    found, most = bounded_drift(reference, current)
    sides = settings_of(reference), settings_of(current)
    if not all(settings.bins_chosen or settings.quiet for settings in sides):
        warn_of_bounds("The drift's KS", found.ks, found.ks, most, who="the two sets of scores")
    return found


def bounded_drift(reference: Accumulator, current: Accumulator) -> tuple[Drift, Amount]:
    """`drift` without its warning, and the most that `ks` can be for the unbinned scores."""
    tally, other, level = _on_shared_edges(reference, current)
    first, second = (each.store.at(level).as_weights() for each in (tally, other))
    if not level:
        first, second = _as_precise_as(first, second), _as_precise_as(second, first)
    sides = aligned(first, second)
    pairs = [[np.add(*cells.column(c).counts) for cells in sides] for c in range(sides[0].width)]
    sizes = zip(*(effective_rows(each, together=True) for each in (tally, other)), strict=True)
    found = [distances(a, b, rows) for (a, b), rows in zip(pairs, sizes, strict=True)]
    most = [largest_ks(*pair) for pair in pairs] if level else [each.ks for each in found]
    if tally.settings.task.columns:
        p_values = np.array([each.p_value for each in found])
        return Drift(*np.array(found).T).having(p_values), np.array(most)
    return found[0], most[0]


def estimate(reference: _Labelled, current: Accumulator) -> _Labelled:
    """The metrics to expect of `current` traffic, before its labels arrive.

    It assumes that calibration still holds: that a score means the same chance of a positive as
    in `reference`. It sees a changed mix of inputs, and is blind to a model that has gone wrong.

    Args:
        reference: Labelled rows, with both positives and negatives.
        current: The scores of the traffic, with the same bins and columns.

    Returns:
        An accumulator like `reference`, with the expected counts.

    >>> reference = BinaryMetrics.from_counts([0.2, 0.8], positives=[1, 3], negatives=[3, 1])
    >>> traffic = ScoreHistogram()
    >>> traffic.update([0.2] * 2 + [0.8] * 6)
    >>> estimate(reference, traffic).positives
    5.0
    """
    if not isinstance(reference, BinaryMetrics | MultilabelMetrics):
        raise TypeError(
            f"reference must be BinaryMetrics or MultilabelMetrics; got {reference!r:.100}. "
            "For multiclass, estimate each class: estimate(reference[name], current[name])"
        )
    return Calibration(reference).expected(current)


class Calibration(Generic[_Labelled]):
    """What a reference's scores mean, fitted once for any number of estimates."""

    def __init__(self, reference: _Labelled) -> None:
        self._reference: _Labelled = reference
        self._fits: dict[tuple[Edges, int], list[Isotonic]] = {}

    def _fitted(self, tally: Tally, level: int) -> list[Isotonic]:
        key, sign = (tally.settings.edges, level), tally.settings.task.sign
        if key not in self._fits:
            cells = tally.store.at(level).as_weights()
            columns = [cells.column(position) for position in range(cells.width)]
            if not all(side.any() for column in columns for side in column.counts):
                raise ValueError(
                    "the reference needs both positive and negative rows to calibrate on"
                )
            self._fits[key] = [
                Isotonic.fitted(_places(column, level), *column.counts[::sign])
                for column in columns
            ]
        return self._fits[key]

    def expected(self, current: Accumulator) -> _Labelled:
        tally, other, level = _on_shared_edges(self._reference, current)
        traffic, settings = other.store.at(level).as_weights(), tally.settings
        fits = enumerate(self._fitted(tally, level))
        rate = np.concatenate([fit.at(_places(traffic.column(c), level)) for c, fit in fits])
        rate, rows = 1 - rate if settings.task.lower_is_better else rate, np.add(*traffic.counts)
        if level and settings.exact:
            settings = dataclasses.replace(settings, exact=False if settings.bins_chosen else None)
        cells = traffic.holding(((1 - rate) * rows, rate * rows))
        unknown = np.full((2, cells.width), np.nan)  # These are no sample, so have no interval.
        store = Store.fitted(settings.layout, level, cells)
        expected = Tally.empty(settings).holding(store, squares=unknown)
        expected.rows, expected.rescaled = current.count, True
        return like(self._reference, expected)


def _places(cells: Cells, level: int) -> Array:
    places: Array = cells.keys if level == GRID else to_scores(cells.keys)
    return np.clip(places, -_LARGEST_PLACE, _LARGEST_PLACE)
