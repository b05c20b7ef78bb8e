"""From blocks of cells to arrays that can be counted, with each bad cell named or marked."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from streammetrics.inputs.arrays import if_any
from streammetrics.inputs.keys import Coded, crossed
from streammetrics.inputs.labels import IGNORED
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.limits import MAX_WEIGHT
from streammetrics.tables.formats.columns import Block, normalised
from streammetrics.tables.formats.nested import as_lists, flattened, is_text, list_length
from streammetrics.tables.parse.cells import AmbiguousCellError, Parsed
from streammetrics.tables.parse.keys import Keys, cluster_buckets, slice_keys
from streammetrics.tables.parse.labels import BinaryLabels, ClassLabels, OpenClasses
from streammetrics.tables.parse.numbers import Numbers
from streammetrics.tables.parse.times import Times
from streammetrics.tables.plan import Plan

# An array with a row's worth each, by role: "label", "score MODEL", "by COLUMN", "slice COLUMN",
# "weight", "positives", "total", "time", "bucket", and "bad" if any row is.
Fields = dict[str, Array]
NumberReader = Callable[[pa.Array], Array]
_Reader = Callable[[pa.Array], Parsed]

_MOST_COUNTED = 2**53


class AmbiguousRowError(ValueError):
    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class Notation(NamedTuple):
    """Each file has its own decimal mark, and its own way to write times."""

    numbers: Numbers
    times: Times

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(Numbers(plan.decimal), Times(plan.time_format, plan.timezone))


class Parser:
    """Parses whichever of the plan's columns a block has, and remembers what the rows settle."""

    def __init__(self, plan: Plan, one_label: bool = False) -> None:
        """With `one_label`, a list in the labels' column is a bad cell, and not multilabel."""
        self.plan, self._one_label = plan, one_label
        self.keys: dict[str, Keys] = {}
        self.most_keys = math.inf  # The values of one column of segments, in one block.
        self.slice_texts: dict[int, str] = {}
        self.width, self.multilabel = len(plan.classes or ()), len(plan.label) > 1
        self.classes = OpenClasses(plan.ignore_label)
        self._labels: BinaryLabels | ClassLabels | None = None
        self._faults: list[tuple[str, Parsed]] = []

    @property
    def labels(self) -> BinaryLabels | ClassLabels | OpenClasses:
        plan = self.plan
        if plan.predicts_classes:
            return self.classes
        if self._labels is None and plan.per_class and not self.multilabel:
            if plan.pos_label:
                raise ValueError("--pos-label does not apply to multiclass")
            classes = plan.classes or list(map(str, range(self.width)))
            self._labels = ClassLabels(classes, next(iter(plan.models.values())), plan.ignore_label)
        self._labels = self._labels or BinaryLabels(plan.pos_label, plan.ignore_label)
        return self._labels

    def default_code(self) -> int:
        label = str(self.plan.default_label)
        if (code := self.labels.code(label)) < 0:
            raise ValueError(f"--default-label {label!r} is not one of the labels")
        return code

    def segments(self, fields: Fields) -> Coded:
        return crossed(*((fields[f"by {name}"], self.keys[name].names) for name in self.plan.by))

    def parse(
        self, block: Block, notation: Notation, roles_had: Collection[str] = ()
    ) -> tuple[Fields, dict[int, str]]:
        """Return the fields other than `roles_had`, and by its row the first bad cell's fault."""
        if self.plan.paired:
            self.plan = self.plan.settled(block.columns)
        self._faults, fields = [], {}
        for role, (names, reader) in self._roles(block, notation).items():
            if names and role not in roles_had and all(name in block.columns for name in names):
                columns = [self._read(block, name, reader) for name in names]
                fields[role] = columns[0] if len(columns) == 1 else np.column_stack(columns)
        if "total" in fields:
            beyond = if_any(fields["positives"] > fields["total"])
            expected = f"no more than the column {self.plan.total!r}"
            self._faults.append(
                (str(self.plan.positives), Parsed(fields["total"], beyond, expected))
            )
        return fields, self.mark_bad_rows(block, fields)

    def _roles(self, block: Block, notation: Notation) -> dict[str, tuple[list[str], _Reader]]:
        plan, numbers = self.plan, partial(notation.numbers, separator=block.separator)
        single: dict[str, tuple[str | None, _Reader]] = {
            "weight": (plan.weight, lambda column: _weights(numbers(column))),
            "positives": (plan.positives, lambda column: _counts(numbers(column))),
            "total": (plan.total, lambda column: _counts(numbers(column))),
            "time": (plan.time, notation.times),
            "bucket": (plan.cluster, cluster_buckets),
        }
        for name in plan.by:
            single[f"by {name}"] = name, partial(self.read_segments, numbers, name)
        for name in plan.slices:
            keys = partial(slice_keys, name, plan.max_segments, self.slice_texts, numbers)
            single[f"slice {name}"] = name, keys
        roles: dict[str, tuple[list[str], _Reader]] = {
            f"score {model}": (list(names), partial(self.read_scores, numbers, list(names)))
            for model, names in plan.models.items()
        }
        roles["label"] = list(plan.label), self.read_label
        return roles | {role: ([name], read) for role, (name, read) in single.items() if name}

    def _read(self, block: Block, name: str, reader: _Reader) -> Array:
        try:
            parsed = reader(block.columns[name])
        except AmbiguousCellError as error:
            per_row = error.index if error.index < block.length else error.index // self.width
            raise AmbiguousRowError(
                per_row, _bad_cell(block, name, per_row, error.advice)
            ) from None
        except pa.ArrowNotImplementedError:
            kind = block.columns[name].type
            raise ValueError(f"column {name!r} holds {kind}, not single values") from None
        self._faults.append((name, parsed))
        return parsed.values

    def read_scores(self, numbers: NumberReader, names: list[str], column: pa.Array) -> Parsed:
        if self.plan.predicts_classes:
            return self.classes.predicted(column)
        lists = as_lists(column) if len(names) == 1 else None
        if len(names) == 1 and self.plan.per_class:
            if not self.width and (lists is None or list_length(lists) < 2):
                raise ValueError(
                    "--class-scores needs a column per class, or one of lists; for one score a "
                    "row, use --score"
                )
            self.width = self.width or list_length(lists)
            values = self.matrix(column, lists, numbers)
            return Parsed(
                values, _in_any(np.isnan(values), self.width), f"a list of {self.width} numbers"
            )
        if lists is not None and list_length(lists) > 1:
            raise ValueError(
                f"column {names[0]!r} holds lists. Name an entry, counting from 0, as in --score "
                f"'{names[0]}[1]', or take them all with --class-scores"
            )
        values = numbers(column if lists is None else flattened(lists, 1))
        return Parsed(values, if_any(np.isnan(values)), "a number")

    def matrix(self, column: pa.Array, lists: pa.Array | None, read: NumberReader) -> Array:
        if lists is None or not self.width:  # Every row is missing.
            return np.full((len(column), self.width or 1), np.nan)
        return read(flattened(lists, self.width)).reshape(-1, self.width)

    def read_label(self, column: pa.Array) -> Parsed:
        lists = as_lists(column) if self.plan.per_class and len(self.plan.label) == 1 else None
        if (
            lists is None
            or self._one_label
            or (is_text(column) and list_length(lists) != self.width and not self.multilabel)
        ):
            return self.labels(column)
        self.multilabel = True
        codes, bad, _ = self.labels(flattened(lists, self.width))
        bad = None if bad is None else _in_any(bad, self.width)
        return Parsed(codes.reshape(-1, self.width), bad, f"a list of {self.width} labels, 0 or 1")

    def read_segments(self, numbers: NumberReader, name: str, column: pa.Array) -> Parsed:
        keys = self.keys.setdefault(name, Keys(name, self.most_keys))
        if edges := self.plan.bands.get(normalised(name)):
            return keys.as_bands(column, numbers(column), edges)
        return keys.as_text(column)

    def mark_bad_rows(self, block: Block, fields: Fields) -> dict[int, str]:
        """A row that is to be left out anyway is not bad."""
        faults = [
            (name, parsed.bad, parsed.expected)
            for name, parsed in self._faults
            if parsed.bad is not None
        ]
        if not faults:
            return {}
        bad: Bools = np.logical_or.reduce([where for _, where, _ in faults])
        if "label" in fields:
            bad &= ~ignored_rows(fields["label"])
        if "time" in fields:
            bad &= ~(fields["time"] > self.plan.until)
        if not bad.any():
            return {}
        row, fields["bad"] = int(bad.argmax()), bad
        # Labels first, as in the usual order of the columns.
        at_fault = [(name, expected) for name, where, expected in faults if where[row]]
        name, expected = min(at_fault, key=lambda fault: fault[0] not in self.plan.label)
        return {block.row_number(row): _bad_cell(block, name, row, f"expected {expected}")}


def _in_any(entries: Bools, width: int) -> Bools | None:
    return if_any(np.asarray(entries.reshape(-1, max(width, 1)).any(axis=1)))


def length_of(fields: Fields) -> int:
    return len(next(iter(fields.values())))


def some_rows(fields: Fields, rows: Array | slice) -> Fields:
    return {role: values[rows] for role, values in fields.items()}


def ignored_rows(labels: Array) -> Bools:
    return np.asarray((labels == IGNORED).all(axis=tuple(range(1, labels.ndim))))


def _weights(numbers: Array) -> Parsed:
    values = numbers.astype(np.float64, copy=False)
    bad = ~((values >= 0) & (values <= MAX_WEIGHT))
    return Parsed(values, if_any(bad), "a finite weight that is not negative")


def _counts(numbers: Array) -> Parsed:
    values = numbers.astype(np.float64, copy=False)
    bad = ~((values >= 0) & (values <= _MOST_COUNTED) & (np.floor(values) == values))
    return Parsed(values, if_any(bad), "a whole number of rows")


def _bad_cell(block: Block, name: str, index: int, advice: str) -> str:
    cell = block.columns[name][index : index + 1]
    try:
        value = (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell)[0].as_py()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999.
        value = str(cell.type)
    shown = "empty" if value in (None, "") else f"{value!r:.80}"
    return f"row {block.row_number(index)}, column {name!r} is {shown}: {advice}"
