"""Input that can be counted but is probably not what was meant, and advice for what cannot."""

from collections.abc import Hashable

import numpy as np

from streammetrics.aliases import Array
from streammetrics.inputs.arrays import Foreign, as_floats
from streammetrics.inputs.names import brief, is_missing
from streammetrics.warn import warn_caller

_ROWS_LOOKED_AT = 1000
_USUAL_IGNORED = (-1, -100, 255)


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


def is_one_hot(labels: Array, axis: int) -> bool:
    head = labels[:_ROWS_LOOKED_AT]
    if head.dtype.kind not in "biuf" or not head.size:
        return False
    return bool(
        ((head == 1).sum(axis) == 1).all()
        and np.count_nonzero(head) * head.shape[axis] == head.size
    )


def check_class_columns(said: Said, labels: Array, scores: Array) -> None:
    """Binary metrics take each element as a row, so a column per class counts each row twice."""
    if labels.shape != scores.shape or "one-hot" in said:
        return
    for axis in {1, labels.ndim - 1}:
        classes, rows = labels.shape[axis], labels.size // max(labels.shape[axis], 1)
        if (
            classes < 2
            or rows < 2
            or not is_one_hot(labels[:1] if labels.ndim > 2 else labels, axis)
        ):
            continue
        # A few rows of any two columns may look one-hot by chance.
        if _sums_to_one(scores[: 1 if scores.ndim > 2 else _ROWS_LOOKED_AT], axis) or (
            classes == 2 and rows > 20
        ):
            second = "[:, 1]" if axis == 1 else "[..., 1]"
            remedy = f"y_true{second} and {two_column_remedy(scores, axis)}"
            advice = f"Pass {remedy}" if classes == 2 else "Use MulticlassMetrics"
            said.once(
                "one-hot",
                f"y_true looks one-hot, with {classes} classes, but each of its elements is "
                f"counted as a row. {advice}; or, if the elements are rows, pass both through "
                ".ravel()",
            )


def two_column_remedy(scores: Array, axis: int = 1) -> str:
    """Of two probabilities the second ranks the rows. Of two logits only their difference does."""
    first, second = (f"y_score[{':' if axis == 1 else '...'}, {column}]" for column in (0, 1))
    return second if _sums_to_one(scores[:_ROWS_LOOKED_AT], axis) else f"{second} - {first}"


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
    head = labels.reshape(-1)[:_ROWS_LOOKED_AT]
    seen, text = _distinct(head), str(pos_label).strip().casefold()
    respelled = any(str(label).strip().casefold() == text for label in seen)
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
    if len(seen) <= 2 and not (0 in seen and odd[0] in _USUAL_IGNORED):
        return f"0, 1 or a boolean. Name the positive one of {brief(seen)} with pos_label="
    return (
        f"0, 1 or a boolean, but the labels include a third class: {brief(seen[:10])}. Use "
        f"MulticlassMetrics, or leave rows out with ignore_label={odd[0]!r:.60}; pos_label= would "
        "count all other classes as negatives"
    )
