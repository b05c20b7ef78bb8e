"""The task in which each row has one of several classes."""

import numpy as np

from streammetrics import kernels
from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import as_floats, as_plain, if_any, in_order_of, squeezed
from streammetrics.inputs.labels import IGNORED, UNKNOWN, Decoded, LabelRule
from streammetrics.inputs.predictions import softmax, top_classes
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.tasks import Binary, Task
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.caching import cached

_CLASS_DTYPES = set(map(np.dtype, (np.uint8, np.int32, np.int64)))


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
            codes = as_plain(labels, np.int64)
            outside = codes.view(np.uint64) >= self.width
            return Decoded(
                codes, if_any(outside), LabelRule({}, 0, self.ignore_label).ignored_numbers(labels)
            )
        return self.rule.look_up(labels)

    def expected_label(self, given: Array) -> str:
        if given.shape[1] > 1:
            return (
                "a one-hot row. For soft labels, pass their argmax; for rows of several classes, "
                "use MultilabelMetrics"
            )
        known = f"0 to {self.width - 1}" if self.numbered else f"{self.columns!r:.200}"
        return f"one of the classes {known} (set ignore_label= to leave a label out)"

    def predicts_classes(self, labels: Array, scores: Array) -> bool:
        if self.curves or squeezed(labels.shape) != squeezed(scores.shape):
            return False
        if ambiguity.has_fractions(scores):
            return False
        if scores.ndim == 1 or labels.shape != scores.shape:
            return True
        # Where an axis has the classes' length, these may be one-hot labels and their scores.
        axes = {1, scores.ndim - 1} if self.class_axis is None else {self.class_axis}
        fitting = [
            a for a in axes if -scores.ndim <= a < scores.ndim and scores.shape[a] == self.width
        ]
        return not any(ambiguity.is_one_hot(labels, axis, padded=True) for axis in fitting)

    def reduced(self, scores: Array) -> Array:
        if self.curves:
            return scores
        return top_classes(scores) if scores.shape[-1] > 1 else self.as_positions(scores)

    def as_positions(self, classes: Array) -> Array:
        """Anything that is no class comes out of range."""
        if self.numbered and classes.dtype.kind in "iu":
            return classes
        return self.rule._replace(ignore=None).look_up(classes).codes

    def in_one_pass(self, labels: Array, scores: Array) -> Rows | None:
        if not (self.numbered and labels.shape[-1] == 1 and labels.dtype in _CLASS_DTYPES):
            return None
        if not self.curves:
            whole = scores.dtype in _CLASS_DTYPES
            return self._pairs(labels.ravel(), scores.ravel()) if whole else None
        if self.ignore_label is not None or scores.dtype.kind != "f":
            return None
        scores = as_floats(scores.reshape(-1, self.width))
        rows, sound = self._ranked(Rows(as_plain(labels, np.int64), scores), scores)
        return rows if sound else None

    def _pairs(self, labels: Array, predicted: Array) -> Rows | None:
        ignored, outcomes = self.ignore_label, np.empty((len(labels), 1), np.int64)
        if not (ignored is None or (type(ignored) is int and abs(ignored) < 2**63)):
            return None
        kept = kernels.pair_outcomes(labels, predicted, self.width, ignored, outcomes)
        nothing = np.empty((max(kept, 0), 0))
        return Rows(nothing, nothing, outcomes=outcomes[:kept]) if kept >= 0 else None

    def encode(self, rows: Rows, given_scores: Array) -> Rows:
        if self.curves:
            return self._ranked(rows, in_order_of(given_scores, rows.scores))[0]
        pairs, nothing = (rows.sides + 1) * self.width + rows.scores, np.empty((len(rows.sides), 0))
        return rows._replace(sides=nothing, scores=nothing, outcomes=pairs)

    def _ranked(self, rows: Rows, order: Array) -> tuple[Rows, bool]:
        """Return the rows with their outcomes by `order`, and whether all are surely valid."""
        classes, length = rows.sides.reshape(-1), len(order)
        scores = softmax(rows.scores) if self.from_logits else rows.scores
        outcomes, off = np.empty((length, 2), np.int64), np.empty((length, 1), bool)
        tops = np.empty((length, 1), scores.dtype)
        sound = kernels.outcome_cells(classes, order, scores, outcomes, tops, off)
        unnormalized = None if self.from_logits else if_any(off)
        counted = classes, scores, rows.weights, rows.kept, outcomes, tops, unnormalized
        return Rows(*counted, *rows[7:]), sound
