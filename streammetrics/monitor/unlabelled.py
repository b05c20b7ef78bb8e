"""Traffic that has no labels yet: its scores, their drift, and the metrics to expect."""

import dataclasses
from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from streammetrics.accumulators.base import Accumulator, tally_of
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.mergeable import holder_of, like, lined_up, took_one
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.accumulators.per_class import column_of
from streammetrics.aliases import Array, Numbers
from streammetrics.binning.bins import Bins
from streammetrics.binning.levels import GRID
from streammetrics.binning.ordinals import to_scores
from streammetrics.inputs.settings import OnInvalid, Thresholds, configure
from streammetrics.inputs.tasks import Columns, Unlabelled
from streammetrics.readouts.drift import Drift, distances, isotonic_rates
from streammetrics.stores.cells import Cells, aligned
from streammetrics.stores.dense import DenseStore
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally

_LARGEST_PLACE = 1e300  # So that the distance between two scores is finite.

_Labelled = TypeVar("_Labelled", BinaryMetrics, MultilabelMetrics)


class ScoreHistogram(Accumulator, stored_as="scores"):
    """The distribution of scores without labels, for `drift` and `estimate`.

    For a multiclass or multilabel model, `columns` is its classes or their number, and scores are
    shaped (rows, columns). They are counted as given, so apply any softmax first. The keywords are
    those of `BinaryMetrics`.

    >>> reference, current = ScoreHistogram(), ScoreHistogram()
    >>> reference.update([0.1, 0.2, 0.3, 0.4])
    >>> current.update([0.3, 0.4, 0.5, 0.6])
    >>> drift(reference, current).ks
    0.5
    """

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
        """Count a batch of scores, or one. A bad batch raises ValueError and changes nothing."""
        if not (sample_weight is None and mask is None and took_one(self, scores, None)):
            holder_of(self).add(lined_up(self, scores, None, sample_weight, mask))

    @property
    def counts(self) -> Array:
        """The rows (or weight) in each of `bins`, shaped (bins,) or (columns, bins)."""
        tally = tally_of(self)
        counts = DenseStore.copy_of(tally.store, tally.weighted).counts[:, 0].copy()
        return counts if tally.settings.task.columns else counts[0]

    def __getitem__(self, name: Hashable) -> "ScoreHistogram":
        """One column, as a copy."""
        return like(self, column_of(self, name))

    __iter__ = None


def _on_shared_cells(
    reference: Accumulator, current: Accumulator
) -> tuple[Tally, int, Cells, Cells]:
    """Return the reference on the shared edges, the coarser level, and both at that level."""
    for name, state in (("reference", reference), ("current", current)):
        if not isinstance(state, Accumulator):
            raise TypeError(
                f"{name} must be a ScoreHistogram or an accumulator; got {state!r:.100}. "
                "Pass a window's view(), or a segment"
            )
    tallies = tally_of(reference), tally_of(current)
    a, b = (tally.settings for tally in tallies)
    if a.task.columns != b.task.columns:
        raise ValueError(
            f"the two differ in their columns: {a.task.columns!r:.200} and {b.task.columns!r:.200}"
        )
    if not a.edges.same_base(b.edges):
        raise ValueError(f"the two differ in their bins: {reference.bins} and {current.bins}")
    shared = [t.retuned(t.settings.on_edges(a.edges.shared_with(b.edges))) for t in tallies]
    level = max(tally.store.level for tally in shared)
    return shared[0], level, *aligned(*(tally.store.at(level).as_weights() for tally in shared))


def drift(reference: Accumulator, current: Accumulator) -> Drift:
    """How far the scores have moved; labels, if any, play no part.

    `psi` and `jensen_shannon` (the distance, in base 2) compare shares of the reference's
    deciles. `ks` is the largest gap between the cumulative distributions.
    """
    tally, _, before, after = _on_shared_cells(reference, current)
    found = [
        distances(*(np.add(*cells.column(c).counts) for cells in (before, after)))
        for c in range(before.width)
    ]
    return Drift(*np.array(found).T) if tally.settings.task.columns else found[0]


def estimate(reference: _Labelled, current: Accumulator) -> _Labelled:
    """The metrics to expect of `current` traffic, before its labels arrive.

    It assumes that calibration still holds: that a score means the same chance of a positive as
    in `reference`. It sees a changed mix of inputs, and is blind to a model that has gone wrong.
    """
    if not isinstance(reference, BinaryMetrics | MultilabelMetrics):
        raise TypeError(
            f"reference must be BinaryMetrics or MultilabelMetrics; got {reference!r:.100}. "
            "For multiclass, estimate each class: estimate(reference[name], current[name])"
        )
    tally, level, labelled, traffic = _on_shared_cells(reference, current)
    rates = []
    for column in map(labelled.column, range(labelled.width)):
        if not all(side.any() for side in column.counts):
            raise ValueError("the reference needs both positive and negative rows to calibrate on")
        places = column.keys if level == GRID else to_scores(column.keys)
        rates.append(
            isotonic_rates(
                column.counts[0], column.counts[1], np.clip(places, -_LARGEST_PLACE, _LARGEST_PLACE)
            )
        )
    rate, rows, settings = np.concatenate(rates), np.add(*traffic.counts), tally.settings
    if level and settings.exact:
        settings = dataclasses.replace(settings, exact=False if settings.bins_chosen else None)
    store = Store.fitted(settings.layout, level, traffic.holding(((1 - rate) * rows, rate * rows)))
    expected = Tally.empty(settings).holding(store)
    expected.rows, expected.weighted, expected.rescaled = current.count, True, True
    return like(reference, expected)
