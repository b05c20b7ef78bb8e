"""The kinds of problem. Each knows its shapes, its label rule, and what a row adds to."""

import dataclasses
from collections.abc import Hashable, Iterable, Sized
from enum import Enum
from typing import ClassVar, Self

import numpy as np

from streammetrics import kernels
from streammetrics.aliases import Array, Ints
from streammetrics.inputs.arrays import columns_last, if_any, squeezed
from streammetrics.inputs.labels import IGNORED, UNKNOWN, Decoded, LabelRule
from streammetrics.inputs.names import brief, plain
from streammetrics.limits import MAX_CLASSES
from streammetrics.locks import cached

Columns = int | Iterable[Hashable]


@dataclasses.dataclass(frozen=True)
class Task:
    """One score and one 0/1 decision per column; the subclasses say where they differ from that."""

    columns: tuple[Hashable, ...] | None = None
    pos_label: Hashable = None
    ignore_label: Hashable = None
    from_logits: bool = False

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
        cls, columns: object, pos_label: object, ignore_label: object, from_logits: object
    ) -> Self:
        """Build a task from what a user or a shard asks for."""
        positive, ignored = _label(pos_label, "pos_label"), _label(ignore_label, "ignore_label")
        if positive is not None and cls.exclusive:
            raise ValueError("pos_label has no meaning with many classes; read one with m[name]")
        if positive is not None and positive == ignored:
            raise ValueError(f"pos_label and ignore_label are both {positive!r}")
        return cls(cls.checked_columns(columns), positive, ignored, bool(from_logits))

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

    @cached
    def width(self) -> int:
        return 1 if self.columns is None else len(self.columns)

    @cached
    def positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.columns or ())}

    @cached
    def numbered(self) -> bool:
        return self.columns == tuple(range(self.width))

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
        if scores.ndim == 1:
            if not scores.size or width == 1:
                scores = scores.reshape(-1, width)
            elif labels.size == 1 or not self.exclusive:
                scores = scores[None]  # One row.
        if scores.ndim < 2 or scores.shape[1] != width:
            shapes = f"(rows, {width}) or (rows, {width}, ...)"
            raise _mismatch(*given, f"expected scores shaped {shapes}")
        rows = (len(scores), *scores.shape[2:])
        if self.exclusive and squeezed(labels.shape) == squeezed(rows):
            return labels.reshape((*rows, 1)), columns_last(scores)
        if labels.size + scores.size and squeezed(labels.shape) != squeezed(scores.shape):
            expected = f"{rows}, or one-hot {scores.shape}" if self.exclusive else scores.shape
            raise _mismatch(*given, f"expected labels shaped {expected}")
        return columns_last(labels.reshape(scores.shape)), columns_last(scores)

    @cached
    def rule(self) -> LabelRule:
        if self.pos_label is None:
            return LabelRule({0: 0, 1: 1}, UNKNOWN, self.ignore_label)
        return LabelRule({self.pos_label: 1}, 0, self.ignore_label)

    @cached
    def plain_labels(self) -> dict[Hashable, int]:
        """The side of each label that a single row may bring without further checks."""
        usual = () if self.columns else (0, 1, *self.rule.known)
        return {label: code for label in usual if (code := self.rule.code(label)) >= 0}

    def decode(self, labels: Array) -> Decoded:
        """Apply the rule to labels shaped (rows, 1) or (rows, columns)."""
        wanted = self.pos_label
        if labels.dtype.kind not in "biuf" or not isinstance(wanted, int | float | None):
            found = self.rule.look_up(labels)
            return found._replace(codes=found.codes == 1)
        positive = np.equal(labels, 1 if wanted is None else wanted, order="C")
        unknown = (labels != 0) ^ positive if wanted is None else labels != labels
        return Decoded(positive, if_any(unknown), self.rule.ignored_numbers(labels))

    def expected_label(self, given: Array) -> str:
        if self.pos_label is None:
            return "0, 1 or a boolean (set pos_label= or ignore_label= for other labels)"
        return "a label that is not missing"

    def encode(self, codes: Array, scores: Array) -> tuple[Array, Array, Ints | None]:
        """Return the sides and the scores to count, and each row's outcomes."""
        return codes, scores, None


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


class Multiclass(Task):
    """A row's outcomes are the rank of its class, and then its (true, predicted) pair."""

    name, noun, least_columns, exclusive = "multiclass", "classes", 2, True

    def one_column(self) -> Task:
        return Binary()  # Logits have been through softmax.

    @property
    def outcomes(self) -> int:
        return self.width + self.width**2

    @cached
    def rule(self) -> LabelRule:
        return LabelRule(self.positions, UNKNOWN, self.ignore_label)

    def decode(self, labels: Array) -> Decoded:
        if labels.shape[1] > 1:
            hot = labels == 1
            valid = (hot | (labels == 0)).all(axis=1) & (hot.sum(axis=1) == 1)
            codes = np.where(valid, hot.argmax(axis=1), UNKNOWN)[:, None]
            if self.ignore_label in self.positions:
                codes[codes == self.positions[self.ignore_label]] = IGNORED
            return Decoded.of(codes)
        if self.numbered and labels.dtype.kind in "biu":
            codes = np.require(labels, np.int64, ["C", "A"])
            outside = codes.view(np.uint64) >= self.width
            return Decoded(codes, if_any(outside), self.rule.ignored_numbers(labels))
        return self.rule.look_up(labels)

    def expected_label(self, given: Array) -> str:
        if given.shape[1] > 1:
            return "a one-hot row"
        known = f"0 to {self.width - 1}" if self.numbered else f"{self.columns!r:.200}"
        return f"one of the classes {known} (set ignore_label= to leave a label out)"

    def encode(self, codes: Array, scores: Array) -> tuple[Array, Array, Ints | None]:
        classes = codes.reshape(-1)
        outcomes = kernels.outcome_cells(classes, scores)
        return classes, kernels.softmax(scores) if self.from_logits else scores, outcomes


TASKS = {task.name: task for task in (Binary, Multiclass, Multilabel, Unlabelled)}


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
        hint = ". For two score columns, pass y_score[:, 1]" if scores.shape[1:] == (2,) else ""
        raise _mismatch(labels, scores, f"give one score per label{hint}")
    shape = (*(labels.shape or (1,)), 1)
    return labels.reshape(shape), scores.reshape(shape)
