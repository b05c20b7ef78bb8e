"""Traffic that has no labels yet: its scores, their drift, and the metrics to expect."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from streammetrics.accumulators.base import Accumulator, single_cell
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.binning.bins import Bins
from streammetrics.inputs.arrays import Array
from streammetrics.inputs.settings import OnInvalid, Settings, configure
from streammetrics.readouts.drift import Drift, distances, isotonic_rates
from streammetrics.stores.tally import Tally

_Labelled = TypeVar("_Labelled", BinaryMetrics, MultilabelMetrics)


class ScoreHistogram(Accumulator, stored_as="scores"):
    """The distribution of scores without labels, for `drift` and `estimate`.

    For a multiclass or multilabel model, `columns` is its classes or their number, and scores are
    shaped (rows, columns). They are binned as given, so apply any softmax first.

    >>> reference, current = ScoreHistogram(), ScoreHistogram()
    >>> reference.update([0.1, 0.2, 0.3, 0.4])
    >>> current.update([0.3, 0.4, 0.5, 0.6])
    >>> drift(reference, current).ks
    0.5
    """

    def __init__(
        self,
        columns: int | Iterable[Hashable] | None = None,
        *,
        bins: Bins | None = None,
        thresholds: float | Iterable[float] = (),
        on_invalid: OnInvalid = "raise",
    ) -> None:
        super().__init__(
            configure("scores", columns, bins=bins, thresholds=thresholds, on_invalid=on_invalid)
        )

    def update(self, scores: Any, *, sample_weight: Any = None, mask: Any = None) -> None:
        """Count a batch of scores, or one. A bad batch raises ValueError and changes nothing."""
        if sample_weight is None and mask is None:
            with self._lock:
                if (cell := single_cell(self._settings, scores, None)) is not None:
                    return self._tally.add_one(cell)
        return self._add_batch(self._line_up(scores, None, sample_weight, mask))

    @property
    def counts(self) -> Array:
        """The rows (or weight) in each bin, shaped (bins,) or (columns, bins)."""
        with self._lock:
            counts = self._histograms()[:, 0].copy()
        return counts if self._settings.columns else counts[0]

    def __getitem__(self, name: Any) -> "ScoreHistogram":
        """One column, as a copy."""
        return self._of(self._column(name, "scores"))._publish()

    __iter__ = None


def _on_shared_bins(reference: Accumulator, current: Accumulator) -> tuple[Settings, Array, Array]:
    for name, state in (("reference", reference), ("current", current)):
        if not isinstance(state, Accumulator):
            raise TypeError(
                f"{name} must be a ScoreHistogram or an accumulator; got {state!r:.100}. "
                "Pass a window's view(), or a segment"
            )
    a, b = reference.copy(), current.copy()
    if a._settings.columns != b._settings.columns:
        raise ValueError(
            f"the two differ in their columns: {a._settings.columns!r:.200} and "
            f"{b._settings.columns!r:.200}"
        )
    if not a.bins._same_base(b.bins):
        raise ValueError(f"the two differ in their bins: {a.bins} and {b.bins}")
    bins = a.bins._with_cuts(set(a.bins._cuts) & set(b.bins._cuts))
    for state in (a, b):
        state._retune(state._settings.on_bins(bins))
    return a._settings, a._histograms().astype(np.float64), b._histograms().astype(np.float64)


def drift(reference: Accumulator, current: Accumulator) -> Drift:
    """How far the scores have moved; labels, if any, play no part.

    `psi` and `jensen_shannon` (the distance, in base 2) compare shares of the reference's
    deciles. `ks` is the largest gap between the cumulative distributions.
    """
    settings, before, after = _on_shared_bins(reference, current)
    found = list(map(distances, before.sum(axis=1), after.sum(axis=1)))
    return Drift(*np.array(found).T) if settings.columns else found[0]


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
    settings, labelled, traffic = _on_shared_bins(reference, current)
    if not labelled.any(axis=2).all():
        raise ValueError("the reference needs both positive and negative rows to calibrate on")
    rates = np.array([isotonic_rates(*column) for column in labelled])
    expected = np.zeros(settings.cells)
    shares = np.stack([1 - rates, rates], axis=1)
    expected[: settings.histogram_cells] = (shares * traffic.sum(axis=1, keepdims=True)).ravel()
    tally = Tally.of_array(settings, expected, current.count)
    tally.rescaled = True
    return reference._of(tally)._publish()
