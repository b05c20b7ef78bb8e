"""The kinds of problem. Each knows its shapes, its label rule, and what a row adds to."""

import dataclasses
import itertools
import operator
from collections.abc import Hashable, Iterable, Sized
from enum import Enum
from typing import ClassVar, Self

import numpy as np

from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import columns_last, if_any, squeezed
from streammetrics.inputs.labels import UNKNOWN, Decoded, LabelRule
from streammetrics.inputs.names import brief, plain
from streammetrics.inputs.rows import Rows
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.caching import cached
from streammetrics.runtime.limits import MAX_CLASSES

Columns = int | Iterable[Hashable]


@dataclasses.dataclass(frozen=True)
class Task:
    """One score and one 0/1 decision per column; the subclasses say where they differ from that."""

    columns: tuple[Hashable, ...] | None = None
    pos_label: Hashable = None
    ignore_label: Hashable = None
    from_logits: bool = False
    lower_is_better: bool = False
    curves: bool = True
    class_axis: int | None = None  # None is 1, unless the last would fit too.

    name: ClassVar[str]
    noun: ClassVar[str] = "columns"
    least_columns: ClassVar[int] = 1
    labelled: ClassVar[bool] = True
    score_argument: ClassVar[str] = "y_score"
    # Whether a mask, a weight or an ignored label may apply to one column of a row.
    by_entry: ClassVar[bool] = False
    # Whether a row has one class, and so is decided by its top score and not by a threshold.
    exclusive: ClassVar[bool] = False

    @classmethod
    def checked(
        cls,
        columns: object,
        pos_label: object,
        ignore_label: object,
        class_axis: object,
        **flags: object,
    ) -> Self:
        """Build a task from what a user or a shard asks for."""
        positive, ignored = _label(pos_label, "pos_label"), _label(ignore_label, "ignore_label")
        if positive is not None and cls.exclusive:
            raise ValueError("pos_label has no meaning with many classes; read one with m[name]")
        if positive is not None and positive == ignored:
            raise ValueError(f"pos_label and ignore_label are both {positive!r}")
        if not isinstance(class_axis, int | np.integer | None):
            raise ValueError(f"class_axis must be an axis, such as 1 or -1; got {class_axis!r:.60}")
        if flags["lower_is_better"] and cls.name != "binary":
            raise ValueError(
                "lower_is_better is for BinaryMetrics; for several columns, negate y_score"
            )
        if not (flags["curves"] or cls.exclusive):
            raise ValueError("curves=False is for MulticlassMetrics")
        axis = None if class_axis is None else int(class_axis)
        switches = {name: bool(value) for name, value in flags.items()}
        return cls(cls.checked_columns(columns), positive, ignored, class_axis=axis, **switches)

    @classmethod
    def checked_columns(cls, given: object) -> tuple[Hashable, ...] | None:
        if isinstance(given, int | np.integer):
            given = range(int(given)) if 0 <= given <= MAX_CLASSES else cls._refuse(int(given))
        if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
            raise ValueError(
                f"{cls.noun} must be a count, or names in the order of the score columns; "
                f"got {brief(given)}"
            )
        names = given if isinstance(given, Sized) else list(given)
        if not cls.least_columns <= len(names) <= MAX_CLASSES:
            cls._refuse(len(names))
        if isinstance(names, range):
            return tuple(names)
        columns = tuple(plain(name, f"each of {cls.noun}") for name in names)
        if None in columns or len(set(columns)) < len(columns):
            raise ValueError(f"{cls.noun} must be distinct and not missing; got {brief(columns)}")
        return columns

    @classmethod
    def _refuse(cls, count: int) -> None:
        raise ValueError(
            f"{cls.noun} must number from {cls.least_columns} to {MAX_CLASSES:,}; got {count:,}"
        )

    @property
    def form(self) -> str:
        """The name by which the catalog knows which read-outs apply."""
        return self.name if self.curves else "matrix"

    @property
    def sign(self) -> int:
        """1 where higher scores are flagged first, and -1 where lower ones are."""
        return -1 if self.lower_is_better else 1

    def need_curves(self) -> None:
        if not self.curves:
            raise ValueError(
                "this needs the scores, and only the confusion matrix is kept with curves=False "
                "and in a bootstrap of many classes"
            )

    @cached
    def settled(self) -> ambiguity.Settled:
        return set()

    @cached
    def width(self) -> int:
        return 1 if self.columns is None else len(self.columns)

    @cached
    def positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.columns or ())}

    @cached
    def numbered(self) -> bool:
        return self.columns is not None and all(map(operator.eq, self.columns, itertools.count()))

    def position(self, name: Hashable) -> int:
        name = name.value if isinstance(name, Enum) else name
        if name not in self.positions:
            raise KeyError(f"{name!r} is not one of {brief(self.columns)}")
        return self.positions[name]

    def one_column(self) -> "Task":
        return Binary(from_logits=self.from_logits)

    @property
    def default_threshold(self) -> float:
        return 0.0 if self.one_column().from_logits else 0.5

    @property
    def outcomes(self) -> int:
        """How many different things about a whole row are counted beside its scores."""
        return 0

    def pair(self, labels: Array, scores: Array) -> tuple[Array, Array]:
        """Return views of both with the rows' shape, and the columns as a last axis."""
        if self.columns is None:
            return _pair_elements(labels, scores)
        given, width = (labels, scores), self.width
        if scores.ndim > 2:
            self._check_axis(labels, scores)
        same_shape = labels.ndim == scores.ndim and labels.size == scores.size
        labels, scores = (
            self.axis_second(labels) if same_shape else labels,
            self.axis_second(scores),
        )
        if scores.ndim == 1:
            if not scores.size or width == 1:
                scores = scores.reshape(-1, width)
            elif labels.size == 1 or not self.exclusive:
                scores = scores[None]  # One row.
        if scores.ndim < 2 or scores.shape[1] != width:
            raise _mismatch(*given, self._expected_shape(*given))
        rows = (len(scores), *scores.shape[2:])
        if self.exclusive and squeezed(labels.shape) == squeezed(rows):
            return labels.reshape((*rows, 1)), columns_last(scores)
        if labels.size + scores.size and squeezed(labels.shape) != squeezed(scores.shape):
            expected = f"{rows}, or one-hot {scores.shape}" if self.exclusive else scores.shape
            raise _mismatch(*given, f"expected labels shaped {expected}")
        return columns_last(labels.reshape(scores.shape)), columns_last(scores)

    def axis_second(self, array: Array) -> Array:
        """Move the class axis to its default place."""
        if self.class_axis in (None, 1) or array.ndim < 2:
            return array
        if not -array.ndim <= self.class_axis < array.ndim:
            raise ValueError(f"class_axis={self.class_axis} is no axis of the shape {array.shape}")
        return np.moveaxis(array, self.class_axis, 1)

    def _check_axis(self, labels: Array, scores: Array) -> None:
        square = scores.shape[1] == scores.shape[-1] == self.width
        fits = labels.size == scores.size or squeezed(labels.shape) == squeezed(scores.shape[:-1])
        if self.class_axis is None and square and fits and "axis" not in self.settled:
            raise ValueError(
                f"y_score has shape {scores.shape}, so its {self.noun} could be on axis 1 or on "
                "the last. Say which with class_axis=1 or class_axis=-1"
            )
        if scores.shape[1] == self.width != scores.shape[-1]:
            self.settled.add("axis")

    def _expected_shape(self, labels: Array, scores: Array) -> str:
        width, axis = self.width, self.class_axis
        if axis not in (None, 1):
            return f"expected {width} scores on axis {axis}"
        expected = f"expected scores shaped (rows, {width}) or (rows, {width}, ...)"
        if scores.ndim > 2 and scores.shape[-1] == width:
            return f"{expected}. For {self.noun} on the last axis, set class_axis=-1"
        if self.exclusive and labels.shape == scores.shape:
            if not ambiguity.has_fractions(scores):
                return f"{expected}. For predicted classes, set curves=False"
            if width == 2:
                return f"{expected}. For one score a row, use BinaryMetrics"
        return expected

    def predicts_classes(self, labels: Array, scores: Array) -> bool:
        """Whether `scores` are no scores, but a predicted class for each label."""
        return False

    def reduced(self, scores: Array) -> Array:
        """Return what has to be checked and counted of paired scores."""
        return scores

    @cached
    def rule(self) -> LabelRule:
        if self.pos_label is None:
            return LabelRule({0: 0, 1: 1}, UNKNOWN, self.ignore_label)
        return LabelRule({self.pos_label: 1}, 0, self.ignore_label)

    @cached
    def zeros_and_ones(self) -> bool:
        """Whether those are the only labels."""
        return self.pos_label is None and self.ignore_label is None

    @cached
    def plain_labels(self) -> dict[Hashable, int]:
        """The side of each label that a single row may bring without further checks."""
        usual = (
            ()
            if self.columns
            else (*self.rule.known, *[0, 1] * (not isinstance(self.pos_label, str)))
        )
        return {label: code for label in usual if (code := self.rule.code(label)) >= 0}

    def decode(self, labels: Array) -> Decoded:
        """Apply the rule to labels shaped (rows, 1) or (rows, columns)."""
        wanted = self.pos_label
        if labels.dtype == bool and wanted is None:
            positive = np.not_equal(labels, False, order="C")  # A number would widen them first.
            found = Decoded(positive, None, self.rule.ignored_numbers(labels))
        elif labels.dtype.kind not in "biuf" or not isinstance(wanted, int | float | None):
            found = self.rule.look_up(labels)
            found = found._replace(codes=found.codes == 1)
        else:
            positive = np.equal(labels, 1 if wanted is None else wanted, order="C")
            unknown = (labels != 0) ^ positive if wanted is None else labels != labels
            found = Decoded(positive, if_any(unknown), self.rule.ignored_numbers(labels))
        return found

    def check_positive_label(self, labels: Array, sides: Array, kept: Array | None) -> None:
        if self.pos_label is None or "pos_label" in self.settled:
            return
        if sides.any():
            self.settled.add("pos_label")
        else:
            counted = labels if kept is None else labels[np.broadcast_to(kept, labels.shape)]
            ambiguity.check_positive_label(self.pos_label, counted)

    def expected_label(self, given: Array) -> str:
        if self.pos_label is None:
            return ambiguity.binary_label_advice(given)
        return "a label that is not missing"

    def in_one_pass(self, labels: Array, scores: Array) -> Rows | None:
        """Check and encode paired rows while reading them once, or leave them to the full check."""
        return None

    def encode(self, rows: Rows, given_scores: Array) -> Rows:
        """Add whatever else is counted of checked rows."""
        return rows


class Binary(Task):
    name = "binary"

    @classmethod
    def checked_columns(cls, given: object) -> None:
        if given is not None:
            raise ValueError("binary metrics have no columns")


class Multilabel(Task):
    name, noun, by_entry = "multilabel", "labels", True


class Unlabelled(Task):
    """Scores alone. Every row counts as a negative."""

    name, labelled, score_argument = "scores", False, "scores"

    @classmethod
    def checked_columns(cls, given: object) -> tuple[Hashable, ...] | None:
        return None if given is None else super().checked_columns(given)

    def one_column(self) -> Task:
        return Unlabelled()


def _label(value: object, what: str) -> Hashable:
    label = plain(value, what)
    if label is None and value is not None:
        raise ValueError(
            f"{what} cannot be {value!r}. To leave out missing labels, use mask= or "
            "on_invalid='skip'"
        )
    return label


def _mismatch(labels: Array, scores: Array, remedy: str) -> ValueError:
    return ValueError(f"y_true has shape {labels.shape} and y_score {scores.shape}; {remedy}")


def _pair_elements(labels: Array, scores: Array) -> tuple[Array, Array]:
    if labels.shape != scores.shape and squeezed(labels.shape) != squeezed(scores.shape):
        axis = next((a for a in (1, -1) if scores.ndim > 1 and scores.shape[a] == 2), None)
        hint = (
            f". For two score columns, pass {ambiguity.two_column_remedy(scores, axis)}"
            if axis
            else ""
        )
        raise _mismatch(labels, scores, f"give one score per label{hint}")
    shape = (*(labels.shape or (1,)), 1)
    return labels.reshape(shape), scores.reshape(shape)
