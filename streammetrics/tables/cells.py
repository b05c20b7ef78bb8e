"""From a column's cells to numbers, labels and keys, with the cells that are none of these."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import compute

from streammetrics.aliases import Array
from streammetrics.inputs.arrays import if_any
from streammetrics.tables.header import normalised

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_BINARY = {"1": 1, "y": 1, "t": 1, "0": 0, "n": 0, "f": 0}
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Thousands separators that cannot be taken for a decimal mark.
_PLAINLY_GROUPED = [(",", r"\.\d+"), (r"\.", r",\d+"), ("[ '\u00a0\u202f]", r"([.,]\d+)?")]
_MOST_LABELS_LISTED = 20
_ASK = "say which marks decimals with --decimal"


class Parsed(NamedTuple):
    values: Array
    bad: Array | None  # None if all are good.
    expected: str


class AmbiguousCellError(Exception):
    """A cell that has two readings. Skipping it would hide a fault of the whole column."""

    def __init__(self, index: int, advice: str) -> None:
        self.index, self.advice = index, advice


def is_number(column: pa.Array) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(kind(column.type) for kind in kinds)


def as_text(column: pa.Array) -> pa.Array:
    return compute.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _where(text: pa.Array, pattern: str) -> Array:
    return np.asarray(compute.match_substring_regex(text, pattern))


def by_distinct(column: pa.Array, convert: Callable[[list[str]], ArrayLike]) -> Array:
    """Convert each distinct text once."""
    coded = as_text(column).dictionary_encode()
    return np.asarray(np.asarray(convert(coded.dictionary.to_pylist()))[np.asarray(coded.indices)])


class Numbers:
    """Reads the numbers of one file, which has one decimal mark."""

    def __init__(self, stated_mark: str | None) -> None:
        self._mark, self._stated = stated_mark, stated_mark is not None

    def __call__(self, column: pa.Array, separator: str) -> Array:
        """Return floats, with NaN for a cell that is no number."""
        if is_number(column):
            floats = column.type in (pa.float32(), pa.float64())
            return np.asarray(column if floats else column.cast(pa.float64(), safe=False))
        text = as_text(column)
        if self._mark == ".":
            with suppress(pa.ArrowInvalid):  # The usual case, at the speed of one cast.
                return np.asarray(text.cast(pa.float64()))
        text = compute.replace_substring(self._with_points(text, separator), "\N{MINUS SIGN}", "-")
        percent = np.asarray(compute.ends_with(text, "%"))
        if percent.any():
            text = compute.replace_substring_regex(text, r"\s*%$", "e-2")
        return np.asarray(compute.if_else(_where(text, _NUMBER), text, "nan").cast(pa.float64()))

    def _with_points(self, text: pa.Array, separator: str) -> pa.Array:
        for grouping, decimals in _PLAINLY_GROUPED:
            grouped = _where(text, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+{decimals}$")
            if grouped.any():
                joined = compute.replace_substring_regex(text, grouping, "")
                text = compute.if_else(grouped, joined, text)
        marked = {mark: _where(text, rf"^[^a-zA-Z]*(\d[{mark}]|[{mark}]\d)") for mark in ".,"}
        if self._mark is None and (marked["."] | marked[","]).any():
            first = int((marked["."] | marked[","]).argmax())
            self._mark = "," if marked[","][first] else "."
            could_be_thousands = _where(text, r"^[+-]?[1-9]\d{0,2}(,\d{3})+$")
            if self._mark == "," and separator != ";" and could_be_thousands[marked[","]].all():
                raise AmbiguousCellError(first, f"its comma may mark decimals or thousands; {_ASK}")
        other = "," if self._mark == "." else "."
        if marked[other].any():
            if not self._stated:
                advice = f"the file has both '.' and ',' in its numbers; {_ASK}"
                raise AmbiguousCellError(int(marked[other].argmax()), advice)
            grouped = _where(text, rf"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{self._mark}]\d*)?$")
            text = compute.if_else(
                marked[other] & ~grouped, "", compute.replace_substring(text, other, "")
            )
        return compute.replace_substring(text, ",", ".") if self._mark == "," else text


def canonical(label: str) -> str:
    """One spelling for labels that people mean to be the same."""
    if whole := re.fullmatch(r"\+?(-?\d+)([.,]0+)?", label.strip()):
        return whole[1]
    text = " ".join(unicodedata.normalize("NFC", label).split()).casefold()
    return _TRUTH.get(text, text)


class BinaryLabels:
    def __init__(self, pos_label: str | None) -> None:
        self._positive = pos_label and canonical(pos_label)
        self._pos_label, self._occurred = pos_label, False
        self._seen: dict[str, None] = {}

    def _code(self, text: str) -> int:
        label = canonical(text)
        if label != self._positive and label in _MISSING:
            return -1
        if self._positive is None:
            return _BINARY.get(label, -1)
        self._occurred |= label == self._positive
        if len(self._seen) <= _MOST_LABELS_LISTED:
            self._seen[text] = None
        return int(label == self._positive)

    def __call__(self, column: pa.Array) -> Parsed:
        expected = (
            "0/1, true/false or yes/no; for other labels, name the positive one with --pos-label"
        )
        if self._positive is None and is_number(column) and not column.null_count:
            values = np.asarray(column)
            positive = values == 1
            return Parsed(positive, if_any((values != 0) ^ positive), expected)
        codes = by_distinct(column, lambda texts: np.array(list(map(self._code, texts)), np.int8))
        return Parsed(codes == 1, if_any(codes < 0), "a label" if self._positive else expected)

    def check_positive_occurred(self) -> None:
        if self._positive is not None and not self._occurred:
            seen = [repr(label[:40]) for label in self._seen]
            listed = ", ".join(
                [*seen[:_MOST_LABELS_LISTED], *["..."] * len(seen[_MOST_LABELS_LISTED:])]
            )
            raise ValueError(
                f"--pos-label {self._pos_label!r} never occurs; the labels seen are {listed}"
            )


class ClassLabels:
    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._exact = {name: i for i, name in enumerate(classes)}
        loose = [self._loosely(name) for name in classes]
        uses = Counter(loose)
        self._loose = {name: i for i, name in enumerate(loose) if uses[name] == 1}

    @staticmethod
    def _loosely(text: str) -> str:
        label = canonical(text)
        return label if re.fullmatch(r"-?\d+", label) else normalised(label)

    def _code(self, text: str) -> int:
        return self._exact.get(text, self._loose.get(self._loosely(text), -1))

    def __call__(self, column: pa.Array) -> Parsed:
        codes = by_distinct(column, lambda texts: list(map(self._code, texts)))
        expected = f"one of the --class-scores columns ({', '.join(self._classes):.300})"
        return Parsed(codes, if_any(codes < 0), expected)


def segment_keys(column: pa.Array) -> Parsed:
    """Keys stay text, so that 007 is not 7 and every file format gives the same segments."""
    text = as_text(column)
    return Parsed(compute.if_else(compute.equal(text, ""), None, text), None, "")
