"""Refusing input that could be counted in more ways than one, with the remedy."""

import math
from collections.abc import Hashable

import numpy as np

from streammetrics.inputs.arrays import LOST_DIGITS, Foreign, as_floats, loses_digits
from streammetrics.inputs.names import brief, is_missing
from streammetrics.runtime.aliases import Array, Bools

_ROWS_LOOKED_AT = 1000
_ROWS_BEYOND_CHANCE = 8
_PADDING = (-100, 255)
_SHORT_AND_LONG = ({"pos", "positive"}, {"y", "yes"}, {"t", "true"})

# The doubts that an earlier batch has put to rest, so that no later one is refused by chance.
Settled = set[str]


def check_indexes(*arguments: Foreign) -> None:
    """Pandas objects may pair by position, as after a shuffle, or by id, as after a sort."""
    indexes = [value.index for value in arguments if hasattr(value, "iloc")]
    for index in indexes[1:]:
        if (
            len(index) == len(indexes[0])
            and not index.equals(indexes[0])
            and index.isin(indexes[0]).all()
            and indexes[0].isin(index).all()
        ):
            raise ValueError(
                "the arguments' pandas indexes hold the same ids in another order. To pair the "
                "rows by id, pass y_score.loc[y_true.index], and likewise the others; to pair "
                "them by position, pass .to_numpy()"
            )


def check_digits(scores: Array, argument: str, kept: Bools | None = None) -> None:
    """Scores are kept as float64, in which neighbouring integers beyond 2**53 would tie."""
    if loses_digits(scores):
        with np.errstate(invalid="ignore"):
            changed = scores.astype(np.float64).astype(scores.dtype) != scores
        if (changed if kept is None else changed & kept).any():
            raise ValueError(LOST_DIGITS.format(argument))


def _sums_to_one(scores: Array, axis: int) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool((abs(as_floats(scores).sum(axis) - 1) < 0.01).all())


def has_fractions(scores: Array) -> bool:
    """Whether the first of these show that they are scores, and no classes."""
    if scores.dtype.kind not in "fV":
        return False
    head = as_floats(np.asarray(scores.flat[:_ROWS_LOOKED_AT]))
    return bool((np.isfinite(head) & (head != np.round(head))).any())


def _head(array: Array) -> Array:
    return array[: max(_ROWS_LOOKED_AT // max(math.prod(array.shape[2:]), 1), 1)]


def is_one_hot(labels: Array, axis: int, padded: bool = False) -> bool:
    """With `padded`, up to half of the rows may be all zero."""
    head = _head(labels) if axis % labels.ndim else labels
    if head.dtype.kind not in "biuf" or not head.size:
        return False
    ones = np.count_nonzero(head == 1, axis)
    only_ones = np.count_nonzero(head) == ones.sum() and ones.max() == 1
    return bool(only_ones and ones.mean() >= (0.5 if padded else 1))


def check_class_columns(settled: Settled, labels: Array, scores: Array) -> None:
    """Binary metrics take each element as a row, so a column per class counts each row twice."""
    if labels.shape != scores.shape or "one-hot" in settled or not labels.size:
        return
    axes = [a for a in {1, labels.ndim - 1} if labels.shape[a] > 1 and is_one_hot(labels, a)]
    if not axes:
        settled.add("one-hot")
    for axis in axes:
        classes, rows = labels.shape[axis], labels.size // labels.shape[axis]
        if rows >= _ROWS_BEYOND_CHANCE or (
            rows > 1 and scores.dtype.kind in "fV" and _sums_to_one(_head(scores), axis)
        ):
            second = "[:, 1]" if axis == 1 else "[..., 1]"
            advice = "Use MulticlassMetrics"
            if classes == 2:
                advice = f"Pass y_true{second} and {two_column_remedy(scores, axis)}"
            raise ValueError(
                f"y_true looks one-hot, with {classes} classes, but each of its elements would be "
                f"counted as a row. {advice}; or, if the elements are rows, pass both through "
                ".ravel()",
            )


def two_column_remedy(scores: Array, axis: int = 1) -> str:
    """Of two probabilities the second ranks the rows. Of two logits only their difference does."""
    first, second = (f"y_score[{':' if axis == 1 else '...'}, {column}]" for column in (0, 1))
    return second if _sums_to_one(_head(scores), axis) else f"{second} - {first}"


def check_second_column(scores: Array) -> None:
    """The second of two columns must rank the rows as their difference does."""
    if scores.dtype.kind == "f":
        sums = scores[:_ROWS_LOOKED_AT].sum(axis=1)
        sums = sums[np.isfinite(sums)]
        if len(sums) and np.ptp(sums) > 0.02:
            raise ValueError(
                "each row's two scores look like logits, which only their difference ranks. Pass "
                "that difference as one column or, for the second alone, name it with [1]"
            )


def _distinct(labels: Array) -> list[Hashable]:
    values = labels.reshape(-1)[: 100 * _ROWS_LOOKED_AT].tolist()
    return [value for value in dict.fromkeys(values) if not is_missing(value)]


def check_positive_label(pos_label: Hashable, labels: Array) -> None:
    """Call this if no label is positive, which alone is no slip when positives are rare."""
    numbers = labels.dtype.kind in "biuf"
    if numbers and not isinstance(pos_label, str):
        return
    seen, text = _distinct(labels), str(pos_label).strip().casefold()
    spellings = [str(label).strip().casefold() for label in seen]
    respelled = any(s == text or {s, text} in _SHORT_AND_LONG for s in spellings)
    other_kind = all(isinstance(x, str) != isinstance(pos_label, str) for x in seen)
    if respelled or (seen and other_kind):
        raise ValueError(
            f"pos_label={pos_label!r} matches none of the labels {brief(seen[:10])}. Give it "
            "exactly as the labels have it or, if these are all negatives, pass y_true == pos_label"
            " without pos_label"
        )


def binary_label_advice(labels: Array) -> str:
    """What to do about labels other than 0 and 1. `pos_label` would hide most kinds of them."""
    seen = _distinct(labels)
    odd = [label for label in seen if label not in (0, 1)]
    if not odd:
        return "a label that is not missing"
    if any(isinstance(label, float) and 0 < label < 1 for label in odd):
        return (
            "0 or 1. For soft labels, count each row twice: as 1 with sample_weight=y_true, and "
            "as 0 with sample_weight=1 - y_true"
        )
    if set(seen) <= {-1, 1}:
        return "0, 1 or a boolean. For labels -1 and 1, set pos_label=1"
    if len(odd) == 1 and (odd[0] in _PADDING or (odd[0] == -1 and 1 not in seen)):
        return (
            f"0, 1 or a boolean. To leave such rows out, set ignore_label={odd[0]!r}; if it is a "
            "class, name the positive one with pos_label="
        )
    if len(seen) <= 2:
        return f"0, 1 or a boolean. Name the positive one of {brief(seen)} with pos_label="
    return (
        f"0, 1 or a boolean, but the labels include a third class: {brief(seen[:10])}. Use "
        f"MulticlassMetrics, or leave rows out with ignore_label={odd[0]!r:.60}; pos_label= would "
        "count all other classes as negatives"
    )
