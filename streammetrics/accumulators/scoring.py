"""One call from labels and scores to a number."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import overload

import numpy as np

from streammetrics.accumulators.base import Metrics, computed
from streammetrics.accumulators.binary import BinaryMetrics
from streammetrics.accumulators.multiclass import MulticlassMetrics
from streammetrics.accumulators.multilabel import MultilabelMetrics
from streammetrics.inputs.arrays import as_array
from streammetrics.inputs.keys import distinct_keys
from streammetrics.inputs.names import brief, sort_key
from streammetrics.readouts.confusion import Amount
from streammetrics.runtime.aliases import Json, Labels, Numbers


@overload
def score(
    y_true: Labels,
    y_score: Numbers,
    metrics: str = ...,
    *,
    sample_weight: Numbers | None = ...,
    mask: Numbers | None = ...,
    classes: Iterable[Hashable] | None = ...,
    **settings: object,
) -> float: ...
@overload
def score(
    y_true: Labels,
    y_score: Numbers,
    metrics: list[str] | tuple[str, ...] | Mapping[str, str],
    *,
    sample_weight: Numbers | None = ...,
    mask: Numbers | None = ...,
    classes: Iterable[Hashable] | None = ...,
    **settings: object,
) -> dict[str, Amount]: ...
def score(
    y_true: Labels,
    y_score: Numbers,
    metrics: str | Iterable[str] | Mapping[str, str] = "roc_auc",
    *,
    sample_weight: Numbers | None = None,
    mask: Numbers | None = None,
    classes: Iterable[Hashable] | None = None,
    **settings: object,
) -> Amount:
    """Return the exact value of a read-out, or a dict of several. The shapes tell the task.

    Args:
        y_true: The labels: shaped (rows,), or (rows, labels) for multilabel.
        y_score: Shaped (rows,) for a binary model, and else (rows, classes).
        metrics: A name such as "fpr@tpr=0.95", a list of them, or a dict from your own keys.
        sample_weight: A weight for each row.
        mask: Rows where it is false are left out.
        classes: The names of the score columns. By default they are a frame's own, or 0 to n - 1,
            or the labels in sorted order if there is one for each column.
        **settings: Those of the accumulator, such as `pos_label`, `thresholds` or `from_logits`.

    >>> score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    >>> score(["ham", "spam"], [0.2, 0.6], ["f1", "fpr@tpr=0.95"], pos_label="spam")
    {'f1': 1.0, 'fpr@tpr=0.95': 0.0}
    """
    counted = _blank(y_true, y_score, mask, classes, {"exact": True} | settings)
    counted.update(y_true, y_score, sample_weight=sample_weight, mask=mask)
    found = computed(counted, metrics)
    return found[metrics] if isinstance(metrics, str) else found


def _shape(given: Labels, argument: str) -> tuple[int, ...]:
    return tuple(given.shape if hasattr(given, "shape") else as_array(given, argument).shape)


def _blank(
    y_true: Labels,
    y_score: Numbers,
    mask: Numbers | None,
    classes: Iterable[Hashable] | None,
    settings: Json,
) -> Metrics:
    labels, scores = _shape(y_true, "y_true"), _shape(y_score, "y_score")
    if len(scores) > 2:
        raise ValueError(
            f"y_score has shape {scores}, which does not tell the task; reshape it to (rows,) or "
            "(rows, classes), or use an accumulator"
        )
    if classes is None and scores[1:] in ((), (1,)):
        return BinaryMetrics(**settings)
    width = scores[-1] if scores else 0
    if labels == scores and len(scores) == 2:
        return MultilabelMetrics(
            _columns(y_true) or width if classes is None else classes, **settings
        )
    if "pos_label" in settings:
        raise ValueError(
            f"pos_label needs one score a row, such as y_score[:, 1]; got the shape {scores}"
        )
    if classes is None:
        present, skip = _present(y_true, mask, settings), settings.get("on_invalid") == "skip"
        classes = _classes(present, _columns(y_score), width, skip)
    return MulticlassMetrics(classes, **settings)


def _columns(frame: object) -> list[Hashable]:
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def _present(y_true: Labels, mask: Numbers | None, settings: Json) -> set[Hashable]:
    places, labels = distinct_keys(y_true, "y_true")
    places, kept = places.reshape(-1), as_array(True if mask is None else mask, "mask").reshape(-1)
    used = np.flatnonzero(
        np.bincount(places[kept.astype(bool)] if len(kept) == len(places) else places)
    )
    return {labels[place] for place in used.tolist()} - {settings.get("ignore_label"), None}


def _classes(
    present: set[Hashable], columns: list[Hashable], width: int, skip: bool
) -> list[Hashable]:
    """Where the order of the columns would be a guess, it is refused."""
    spelled = {str(label): label for label in present}
    named = columns not in ([], [*range(width)])
    if named and spelled.keys() <= set(map(str, columns)):
        return [spelled.get(str(column), column) for column in columns]
    if present <= {*range(width)} and (0 in present or not present):  # Else they may start at 1.
        return list(range(width))
    if len(present) == width and not (named or skip):
        return sorted(present, key=sort_key)
    raise ValueError(
        f"y_score has the columns {brief(columns or width)}, and y_true has the classes "
        f"{brief(sorted(present, key=sort_key))}; name the columns with classes="
    )
