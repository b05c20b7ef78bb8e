"""The one rule by which a label becomes a side or a class."""

from collections.abc import Hashable, Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from streammetrics.inputs.arrays import factorize, if_any
from streammetrics.inputs.names import is_missing, plain
from streammetrics.runtime.aliases import Array, Bools, Ints

UNKNOWN, IGNORED = -1, -2


class Decoded(NamedTuple):
    """Booleans or class positions, and where labels are unknown or ignored (None for nowhere)."""

    codes: Array
    unknown: Bools | None
    ignored: Bools | None

    @classmethod
    def of(cls, codes: Ints) -> "Decoded":
        return cls(codes, if_any(codes == UNKNOWN), if_any(codes == IGNORED))


class LabelRule(NamedTuple):
    """A missing label is unknown, `ignore` is left out, and any other not in `known` is
    `otherwise`."""

    known: Mapping[Hashable, int]
    otherwise: int
    ignore: Hashable

    def code(self, label: Hashable) -> int:
        if isinstance(label, Enum | np.datetime64):
            label = plain(label, "a label")  # As the settings hold it.
        if is_missing(label):
            return UNKNOWN
        return IGNORED if label == self.ignore else self.known.get(label, self.otherwise)

    def look_up(self, labels: Array) -> Decoded:
        try:
            distinct, places = factorize(labels)
        except TypeError as error:
            raise ValueError(f"y_true must hold numbers or names: {error}") from None
        return Decoded.of(np.array([self.code(label) for label in distinct], np.int64)[places])

    def ignored_numbers(self, labels: Array) -> Bools | None:
        return if_any(labels == self.ignore) if isinstance(self.ignore, int | float) else None
