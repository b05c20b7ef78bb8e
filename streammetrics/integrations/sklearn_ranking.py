"""Five of scikit-learn's functions, with its signatures and results, from sorted counts.

Input that it would refuse or warn about goes to it, so errors and warnings are its own.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics

from streammetrics.binning.levels import UNLIMITED
from streammetrics.binning.ordinals import INFINITY, to_scores
from streammetrics.inputs.settings import configure
from streammetrics.inputs.tasks import Binary
from streammetrics.readouts import curves, ranking
from streammetrics.readouts.histogram import Histogram
from streammetrics.runtime.aliases import Array, Bools, Floats
from streammetrics.stores.cells import wide
from streammetrics.stores.counting import exact_cells
from streammetrics.stores.store import Store

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Curve = tuple[Floats, Floats, Array]
_LAYOUT = configure(Binary).layout._replace(budget=UNLIMITED)
_AVERAGES = ("macro", "weighted", "micro", "samples", None)


class _UnusualError(Exception):
    """The input is wrong, degenerate, or of a kind that only scikit-learn knows."""


def _expect(usual: object) -> None:
    if not usual:
        raise _UnusualError


def _or_its_own(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(function)
    def either(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with suppress(_UnusualError):
            return function(*arguments, **keywords)
        return getattr(metrics, function.__name__)(*arguments, **keywords)  # type: ignore[no-any-return]

    return either


def _array(given: ArrayLike, kinds: str) -> Array:
    """With a single column as one dimension."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError):
        raise _UnusualError from None
    _expect(array.dtype.kind in kinds and array.ndim in (1, 2) and 0 < array.size < 2**31)
    return array[:, 0] if array.shape[1:] == (1,) else array


class _Rows(NamedTuple):
    labels: Array
    scores: Array
    weights: Floats | None

    @classmethod
    def of(cls, y_true: ArrayLike, y_score: ArrayLike, sample_weight: ArrayLike | None) -> _Rows:
        labels, scores, weights = _array(y_true, "biufUO"), _array(y_score, "iuf"), None
        _expect(len(labels) == len(scores) and scores.itemsize <= 8)
        _expect(labels.dtype != object or set(map(type, labels.flat)) == {str})
        _expect(scores.dtype.kind == "f" or max(-int(scores.min()), int(scores.max())) <= 2**53)
        if sample_weight is not None:
            weights = _array(sample_weight, "biuf").astype(np.float64)
            _expect(weights.shape == (len(labels),) and 0 <= weights.min() <= weights.max() < 1e100)
            _expect(np.isfinite(scores).all())
        return cls(labels, scores, weights)

    def classes(self) -> tuple[list[Hashable], Bools | None]:
        """In sorted order and, if there are two, where the rows have the later one."""
        labels, first = self.labels, self.labels.flat[0]
        same = labels == first
        other = labels.flat[same.argmin()]
        if np.count_nonzero(same) + np.count_nonzero(others := labels == other) == labels.size:
            found, later = np.sort([first, other]).tolist(), same if first > other else others
        else:
            found, later = np.unique(labels).tolist(), None
        _expect(len(found) > 1 and all(isinstance(name, str) or name % 1 == 0 for name in found))
        return found, later

    def store(self, sides: Bools) -> Store:
        """Of one column that has both sides."""
        single = self.scores.dtype.kind == "f" and self.scores.itemsize < 8
        scores = np.require(self.scores, np.float32 if single else np.float64, ["C", "A"])
        cells = exact_cells(np.ascontiguousarray(sides), scores, self.weights)
        _expect(0 < np.count_nonzero(sides) < len(sides))
        _expect(self.weights is None or all(map(np.any, cells.counts)))
        _expect(-INFINITY < cells.keys[0] <= cells.keys[-1] < INFINITY)
        return Store(_LAYOUT, 0, cells)

    def averaged(
        self, sides: Bools, read: Callable[[Store], float], average: str | None
    ) -> float | Floats:
        """`sides` has a column for each label, or for each class against the rest."""
        scores, weights = self.scores, self.weights
        _expect(sides.shape == scores.shape)
        if average == "micro":
            each = None if weights is None else np.repeat(weights, sides.shape[1])
            return read(_Rows(sides, scores.ravel(), each).store(sides.ravel()))
        if average == "samples":
            values = [read(_Rows(y, s, None).store(y)) for y, s in zip(sides, scores, strict=True)]
            _expect(weights is None or weights.any())
            return float(np.average(values, weights=weights))
        pairs = zip(sides.T, scores.T, strict=True)
        found = np.array([read(_Rows(y, s, weights).store(y)) for y, s in pairs])
        positives = sides.sum(axis=0) if weights is None else weights @ sides
        return (
            found
            if average is None
            else float(np.average(found, weights=positives if average == "weighted" else None))
        )


def _histogram(store: Store) -> Histogram:
    scores, (negatives, positives) = to_scores(store.cells.keys), map(wide, store.cells.counts)
    return Histogram(negatives, positives, scores, scores, True)


def _indicators(rows: _Rows) -> Bools:
    _expect(
        rows.labels.dtype.kind in "biuf"
        and ((sides := rows.labels == 1) | (rows.labels == 0)).all()
    )
    return np.asarray(sides)


@_or_its_own
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> float | Floats:
    """As `sklearn.metrics.roc_auc_score`: the area under the ROC curve.

    Args:
        y_true: Labels of two or more classes, or a matrix of 0 and 1.
        y_score: The score of the later class, or a column for each class or label.
        average: "macro", "weighted", "micro", "samples", or None for an array.
        sample_weight: A weight for each row.
        max_fpr: Take the standardised area up to this false positive rate.
        multi_class: "ovr" sets each class against the rest, and "ovo" against each other one.
        labels: The classes of the columns, in sorted order.

    >>> roc_auc_score(["no", "no", "yes", "yes"], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    whole = max_fpr is None or max_fpr == 1
    _expect(whole or (isinstance(max_fpr, float) and 0 < max_fpr < 1))
    _expect(average in _AVERAGES and multi_class in ("raise", "ovr", "ovo"))
    rows = _Rows.of(y_true, y_score, sample_weight)

    def area(store: Store) -> float:
        if whole:
            return ranking.single_roc_auc(store, 1).value
        return float(curves.partial_auc(_histogram(store), max_fpr or 1, standardized=True))

    if rows.labels.ndim == 2:
        return rows.averaged(_indicators(rows), area, average)
    classes, later = rows.classes()
    if rows.scores.ndim == 1 and later is not None:
        return area(rows.store(later))
    columns = classes if labels is None else _array(labels, "biufUO").tolist()
    _expect(whole and average != "samples" and rows.scores.shape[1:] == (len(columns),) != (2,))
    _expect(set(classes) <= set(columns) and len(set(map(type, columns))) == 1)
    _expect(columns == sorted(set(columns)) and np.allclose(1, rows.scores.sum(axis=1)))  # type: ignore[type-var]
    sides = rows.labels[:, None] == np.array(
        columns, rows.labels.dtype if rows.labels.dtype == object else None
    )
    if multi_class == "ovr":
        return rows.averaged(sides, area, average)
    _expect(multi_class == "ovo" and rows.weights is None and average in ("macro", "weighted"))
    members = {at: rows.scores[own] for at, own in enumerate(sides.T) if own.any()}
    areas, sizes = [], []
    for own, other in itertools.permutations(members, 2):
        scores = np.concatenate([members[own][:, own], members[other][:, own]])
        first = np.arange(len(scores)) < len(members[own])
        areas.append(area(_Rows(first, scores, None).store(first)))
        sizes.append(len(scores) if average == "weighted" else 1)
    return float(np.average(areas, weights=sizes))


@_or_its_own
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Hashable = 1,
    sample_weight: ArrayLike | None = None,
) -> float | Floats:
    """As `sklearn.metrics.average_precision_score`: the area under precision and recall, in steps.

    Args:
        y_true: Labels of two or more classes, or a matrix of 0 and 1.
        y_score: The score of the positive class, or a column for each class or label.
        average: "macro", "weighted", "micro", "samples", or None for an array.
        pos_label: The positive one of two classes.
        sample_weight: A weight for each row.

    >>> round(average_precision_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 3)
    0.833
    """
    _expect(average in _AVERAGES and pos_label is not None)
    rows = _Rows.of(y_true, y_score, sample_weight)

    def area(store: Store) -> float:
        return float(ranking.ranking(store).average_precision.value[0])

    if rows.scores.ndim == 1:
        return area(_binary(rows, pos_label, most_classes=2))
    _expect(pos_label == 1)
    if rows.labels.ndim == 2:
        return rows.averaged(_indicators(rows), area, average)
    classes, later = rows.classes()
    _expect(later is None)
    return rows.averaged(
        rows.labels[:, None] == np.array(classes, rows.labels.dtype), area, average
    )


def _binary(rows: _Rows, pos_label: Hashable, most_classes: float = np.inf) -> Store:
    _expect(rows.labels.ndim == rows.scores.ndim == 1)
    classes, later = rows.classes()
    if pos_label is None:
        _expect(classes in ([0, 1], [-1, 1]))
        pos_label = 1
    _expect(np.isscalar(pos_label) and pos_label in classes and len(classes) <= most_classes)
    if later is None:
        return rows.store(rows.labels == pos_label)
    return rows.store(later if pos_label == classes[1] else ~later)


def _points(
    store: Store, drop: object, first: int, turns: Callable[[Array, Array], Array]
) -> _Curve:
    """TP, FP and the threshold, downwards. `drop` keeps the `first`, and those where it `turns`."""
    _expect(isinstance(drop, bool | np.bool_))
    cells = _histogram(store)
    (tp, fp), thresholds = curves.flagged(cells), np.append(np.inf, cells.lower[::-1])
    kept = np.ones(len(tp), bool)
    if drop:
        kept[first + 1 : -1] = turns(tp[first:], fp[first:])
        tp, fp, thresholds = tp[kept], fp[kept], thresholds[kept]
    return tp, fp, thresholds


def _recall_moves(tp: Array, fp: Array) -> Bools:
    return np.asarray(tp[2:] != tp[:-2])


def _bends(tp: Array, fp: Array) -> Bools:
    return np.asarray((np.diff(tp, 2) != 0) | (np.diff(fp, 2) != 0))


@_or_its_own
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> _Curve:
    """As `sklearn.metrics.roc_curve`: (fpr, tpr, thresholds), from an infinite threshold down.

    Args:
        y_true: The labels.
        y_score: The score of the positive class.
        pos_label: That class, unless the labels are 0 and 1, or -1 and 1.
        sample_weight: A weight for each row.
        drop_intermediate: Leave out points that change nothing in a plot.

    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    store = _binary(_Rows.of(y_true, y_score, sample_weight), pos_label)
    tp, fp, thresholds = _points(store, drop_intermediate, 1, _bends)
    return fp / fp[-1], tp / tp[-1], thresholds


@_or_its_own
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> _Curve:
    """As `sklearn.metrics.precision_recall_curve`: (precision, recall, thresholds), upwards.

    `y_true`, `y_score`, `pos_label`, `sample_weight` and `drop_intermediate` are as for
    `roc_curve`.

    >>> precision_recall_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    rows = _Rows.of(y_true, y_score, sample_weight)
    tp, fp, thresholds = _points(_binary(rows, pos_label), drop_intermediate, 1, _recall_moves)
    precision = np.append((tp[1:] / (tp + fp)[1:])[::-1], 1.0)
    return precision, tp[::-1] / tp[-1], thresholds[:0:-1].astype(rows.scores.dtype)


@_or_its_own
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> _Curve:
    """As `sklearn.metrics.det_curve`: (fpr, fnr, thresholds), upwards, where both errors occur.

    `y_true`, `y_score`, `pos_label`, `sample_weight` and `drop_intermediate` are as for
    `roc_curve`.

    >>> det_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [0.0, 0.5, 0.5]
    """
    store = _binary(_Rows.of(y_true, y_score, sample_weight), pos_label, most_classes=2)
    tp, fp, thresholds = _points(store, drop_intermediate, 0, _recall_moves)
    span = np.arange(fp.searchsorted(0, "right") - 1, tp.searchsorted(tp[-1]) + 1)[::-1]
    return fp[span] / fp[-1], (tp[-1] - tp[span]) / tp[-1], thresholds[span]
