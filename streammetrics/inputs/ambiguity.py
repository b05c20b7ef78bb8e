"""Input that can be counted but is probably not what was meant, and advice for what cannot."""

import math
from collections.abc import Hashable

import numpy as np

from streammetrics.inputs.arrays import Foreign, as_floats
from streammetrics.inputs.names import brief, is_missing
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.warn import warn_caller

_ROWS_LOOKED_AT = 1000
_ROWS_BEYOND_CHANCE = 8
_PADDING = (-100, 255)


class Said(set[str]):
    """The slips that an accumulator has already warned of."""

    def once(self, slip: str, message: str) -> None:
        if slip not in self:
            warn_caller(message, UserWarning)  # As an error, it refuses the batch every time.
            self.add(slip)


def check_indexes(said: Said, *arguments: Foreign) -> None:
    """Rows pair by position, which is wrong for pandas objects that hold them in other orders."""
    indexes = [value.index for value in arguments if hasattr(value, "iloc")]
    for index in indexes[1:]:
        if (
            len(index) == len(indexes[0])
            and not index.equals(indexes[0])
            and index.isin(indexes[0]).all()
            and indexes[0].isin(index).all()
        ):
            said.once(
                "index",
                "the arguments' pandas indexes hold the same ids in another order, and rows are "
                "paired by position. To pair them by id, pass y_score.loc[y_true.index], and "
                "likewise the others; to keep the positions, pass .to_numpy()",
            )


def check_names(said: Said, labels: tuple[Hashable, ...], scores: tuple[Hashable, ...]) -> None:
    if labels != scores and set(labels) == set(scores) and all(isinstance(n, str) for n in labels):
        said.once(
            "columns",
            f"y_true has the columns {brief(labels)} and y_score {brief(scores)}, and they are "
            "paired by position. To pair them by name, pass y_score[list(y_true.columns)]",
        )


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


def check_class_columns(said: Said, labels: Array, scores: Array) -> None:
    """Binary metrics take each element as a row, so a column per class counts each row twice."""
    if labels.shape != scores.shape or "one-hot" in said or not labels.size:
        return
    axes = [a for a in {1, labels.ndim - 1} if labels.shape[a] > 1 and is_one_hot(labels, a)]
    if not axes:
        said.add("one-hot")  # One batch that is not shows that no later one is but by chance.
    for axis in axes:
        classes, rows = labels.shape[axis], labels.size // labels.shape[axis]
        if rows >= _ROWS_BEYOND_CHANCE or (rows > 1 and _sums_to_one(_head(scores), axis)):
            second = "[:, 1]" if axis == 1 else "[..., 1]"
            advice = "Use MulticlassMetrics"
            if classes == 2:
                advice = f"Pass y_true{second} and {two_column_remedy(scores, axis)}"
            said.once(
                "one-hot",
                f"y_true looks one-hot, with {classes} classes, but each of its elements is "
                f"counted as a row. {advice}; or, if the elements are rows, pass both through "
                ".ravel()",
            )


def two_column_remedy(scores: Array, axis: int = 1) -> str:
    """Of two probabilities the second ranks the rows. Of two logits only their difference does."""
    first, second = (f"y_score[{':' if axis == 1 else '...'}, {column}]" for column in (0, 1))
    return second if _sums_to_one(_head(scores), axis) else f"{second} - {first}"


def check_second_column(said: Said, scores: Array) -> None:
    """The second of two columns must rank the rows as their difference does."""
    if scores.dtype.kind == "f":
        sums = scores[:_ROWS_LOOKED_AT].sum(axis=1)
        sums = sums[np.isfinite(sums)]
        if len(sums) and np.ptp(sums) > 0.02:
            said.once(
                "vector",
                "the second of two scores is read, but they look like logits, which only their "
                "difference ranks. Pass that difference as one column",
            )


def _distinct(labels: Array) -> list[Hashable]:
    values = labels.reshape(-1)[: 100 * _ROWS_LOOKED_AT].tolist()
    return [value for value in dict.fromkeys(values) if not is_missing(value)]


def check_positive_label(said: Said, pos_label: Hashable, labels: Array) -> None:
    """Call this if no label is positive, which alone is no slip when positives are rare."""
    if "pos_label" in said:
        return
    numbers = labels.dtype.kind in "biuf"
    if numbers and not isinstance(pos_label, str):
        return
    seen, text = _distinct(labels), str(pos_label).strip().casefold()
    spellings = [str(label).strip().casefold() for label in seen]
    respelled = any(s == text or (len(s) > 2 and text.startswith(s)) for s in spellings)
    other_kind = all(isinstance(x, str) != isinstance(pos_label, str) for x in seen)
    if respelled or (seen and other_kind):
        said.once(
            "pos_label",
            f"pos_label={pos_label!r} matches none of the labels {brief(seen[:10])}, so all rows "
            "count as negatives. Give it exactly as the labels have it",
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
