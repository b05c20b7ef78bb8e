"""From a column's cells to labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa

from streammetrics.inputs.arrays import if_any
from streammetrics.inputs.labels import IGNORED, UNKNOWN
from streammetrics.runtime.limits import MAX_KEY_LENGTH
from streammetrics.tables.formats.columns import normalised
from streammetrics.tables.parse.cells import MISSING, Parsed, as_text, by_distinct, coded, is_number

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_BINARY = {"1": 1, "y": 1, "t": 1, "0": 0, "n": 0, "f": 0}
_MOST_LISTED = 20
_MOST_CLASSES = 10_000
_LEAVE_OUT = "to leave a label out, give --ignore-label"


def canonical(label: str) -> str:
    """One spelling for labels that people mean to be the same."""
    if whole := re.fullmatch(r"\+?(-?\d+)([.,]0+)?", label.strip()):
        return whole[1]
    # As databases and NumPy write them: 0E-10, 1.000000e+00.
    if re.fullmatch(r"(0|[+-]?\d\.\d+)[eE][+-]\d\d?", label.strip()):
        number = Decimal(label)
        return str(int(number)) if number == int(number) else label.strip()
    text = " ".join(unicodedata.normalize("NFC", label).split()).casefold()
    return _TRUTH.get(text, text)


def _spellings(ignored: Collection[str]) -> set[str]:
    """To ignore one way of writing a missing label is to ignore them all."""
    labels = set(map(canonical, ignored))
    return labels | MISSING if labels & MISSING else labels


class BinaryLabels:
    """`seen` has some of the labels as they were written, and each positive one that occurs."""

    def __init__(self, positive: Collection[str], ignored: Collection[str]) -> None:
        self._positive, self._ignored = set(map(canonical, positive)), _spellings(ignored)
        self.seen: dict[str, None] = {}
        if both := [label for label in positive if canonical(label) in self._ignored]:
            raise ValueError(f"{both[0]!r} is both --pos-label and --ignore-label")

    def code(self, text: str) -> int:
        label = canonical(text)
        if label in self._ignored:
            return IGNORED
        if label not in self._positive and label in MISSING:
            return UNKNOWN
        if not self._positive:
            return _BINARY.get(label, UNKNOWN)
        if len(self.seen) <= _MOST_LISTED or label in self._positive:
            self.seen[text] = None
        return int(label in self._positive)

    def __call__(self, column: pa.Array) -> Parsed:
        if not self._positive and is_number(column) and not column.null_count:
            # Arrow unpacks booleans slowly, and NumPy compares them with numbers slowly.
            values = np.asarray(column.cast(pa.int8()) if column.type == pa.bool_() else column)
            positive = values == 1
            if not self._ignored & {"0", "1"} and np.array_equal(positive, values != 0):
                return Parsed(positive.view(np.int8))
        codes = by_distinct(column, lambda texts: np.array(list(map(self.code, texts)), np.int8))
        usual = (
            "0/1, true/false or yes/no; for other labels, name the positive one with --pos-label"
        )
        expected = f"{'a label' if self._positive else usual}; {_LEAVE_OUT}"
        return Parsed(codes, if_any(codes == UNKNOWN), expected)


def check_positive_occurred(positive: Collection[str], seen: Collection[str]) -> None:
    for pos_label in (each for each in positive if canonical(each) not in map(canonical, seen)):
        shown = [repr(label[:40]) for label in seen]
        listed = ", ".join(shown[:_MOST_LISTED]) + ", ..." * (len(shown) > _MOST_LISTED)
        raise ValueError(f"--pos-label {pos_label!r} never occurs; the labels seen are {listed}")


def _loosely(text: str) -> str:
    label = canonical(text)
    return label if re.fullmatch(r"-?\d+", label) else normalised(label)


class ClassLabels:
    def __init__(
        self, classes: Sequence[str], columns: Sequence[str], ignored: Collection[str]
    ) -> None:
        self._classes, self._columns, self._ignored = classes, columns, _spellings(ignored)
        self._exact = {name: i for i, name in enumerate(classes)}
        loose = list(map(_loosely, classes))
        uses = Counter(loose)
        self._loose = {name: i for i, name in enumerate(loose) if uses[name] == 1}
        self.seen: dict[str, None] = {}

    def code(self, text: str) -> int:
        if canonical(text) in self._ignored:
            return IGNORED
        return self._exact.get(text, self._loose.get(_loosely(text), UNKNOWN))

    def __call__(self, column: pa.Array) -> Parsed:
        codes = by_distinct(column, lambda texts: np.array(list(map(self.code, texts)), np.int32))
        if (bad := if_any(codes == UNKNOWN)) is None:
            return Parsed(codes)
        expected = f"one of the classes ({', '.join(self._classes):.300})"
        if 2 * np.count_nonzero(bad) <= len(bad):
            return Parsed(codes, bad, f"{expected}; {_LEAVE_OUT}")
        mapping = self._mapping(as_text(coded(column)[0][:1000]).to_pylist())
        advice = f"say which column is which class, as in --class-scores {mapping:.1000}"
        return Parsed(codes, bad, f"{expected}; {advice}")

    def _mapping(self, labels: list[str]) -> str:
        """Pair each column with the longest label that its name ends with, where there is one."""
        columns = self._columns
        if len(columns) < len(self._classes):
            columns = [f"{columns[0]}[{i}]" for i in range(len(self._classes))]
        pairs = []
        for column in columns:
            ends = [
                label for label in labels if label and normalised(column).endswith(_loosely(label))
            ]
            pairs.append(f"{max(ends, key=len, default='CLASS')}={column}")
        return ",".join(pairs)


class OpenClasses:
    """Numbers the classes of labels and of predictions as they come, by their canonical names."""

    def __init__(self, ignored: Collection[str]) -> None:
        self._ignored, self._codes = _spellings(ignored), dict[str, int]()
        self.spellings: dict[str, str] = {}  # Of the labels: the first in sorted order.
        self.seen: dict[str, None] = {}

    @property
    def names(self) -> list[str]:
        return list(self._codes)

    def _numbered(self, text: str) -> int:
        if len(self._codes) > _MOST_CLASSES:
            raise ValueError(
                f"the labels and --predicted hold over {_MOST_CLASSES:,} different classes; for "
                "scores, use --score"
            )
        return self._codes.setdefault(canonical(text[:MAX_KEY_LENGTH]), len(self._codes))

    def code(self, text: str) -> int:
        name = canonical(text := text[:MAX_KEY_LENGTH])
        if name in self._ignored or name in MISSING:
            return IGNORED if name in self._ignored else UNKNOWN
        self.spellings[name] = min(text, self.spellings.get(name, text))
        return self._numbered(text)

    def __call__(self, column: pa.Array) -> Parsed:
        codes = by_distinct(column, lambda texts: np.array(list(map(self.code, texts)), np.int32))
        return Parsed(codes, if_any(codes == UNKNOWN), f"a label; {_LEAVE_OUT}")

    def predicted(self, column: pa.Array) -> Parsed:
        """Any cell will do, since one that is empty or is no label's class is a miss."""
        return Parsed(by_distinct(column, lambda texts: np.int32([*map(self._numbered, texts)])))  # type: ignore[arg-type]
