"""From blocks of cells to arrays that can be counted, with each bad cell named or marked."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pyarrow as pa

from streammetrics.accumulators.mergeable import settings_of
from streammetrics.inputs import ambiguity
from streammetrics.inputs.arrays import as_array, if_any
from streammetrics.inputs.labels import IGNORED
from streammetrics.runtime.aliases import Array, Bools
from streammetrics.runtime.limits import MAX_WEIGHT
from streammetrics.tables.cells import AmbiguousCellError, Parsed
from streammetrics.tables.columns import Block, normalised
from streammetrics.tables.keys import Keys, cluster_buckets
from streammetrics.tables.labels import BinaryLabels, ClassLabels
from streammetrics.tables.nested import as_lists, flattened, is_text, list_length
from streammetrics.tables.numbers import Numbers
from streammetrics.tables.request import Request
from streammetrics.tables.times import Times

# An array with a row's worth each, by role: "label", "score MODEL", "by COLUMN", "weight",
# "positives", "total", "time", "bucket", and "bad" if any row is.
Fields = dict[str, Array]
_Reader = Callable[[pa.Array], Parsed]

_MOST_COUNTED = 2**53


class AmbiguousRowError(ValueError):
    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class Parser:
    """Parses whichever of the request's columns a block has."""

    def __init__(self, request: Request, one_label: bool = False) -> None:
        """With `one_label`, a list in the labels' column is a bad cell, and not multilabel."""
        self._one_label = one_label
        self._request, self._task = request, request.template and settings_of(request.template).task
        self.keys: dict[str, Keys] = {}
        self.width = len(request.classes or ()) or (self._task.width if self._task else 0)
        self.multilabel = len(request.label) > 1
        self._labels: BinaryLabels | ClassLabels | None = None
        self._faults: list[tuple[str, Parsed]] = []
        self.start_file()

    def start_file(self) -> None:
        """Each file has its own decimal mark, and its own way to write times."""
        self._numbers = Numbers(self._request.decimal)
        self._times = Times(self._request.time_format)

    @property
    def labels(self) -> BinaryLabels | ClassLabels:
        request = self._request
        if self._labels is None and request.per_class and not self.multilabel:
            if request.pos_label:
                raise ValueError("--pos-label does not apply to multiclass")
            classes = request.classes or list(map(str, range(self.width)))
            self._labels = ClassLabels(classes, request.scores, request.ignore_label)
        self._labels = self._labels or BinaryLabels(request.pos_label, request.ignore_label)
        return self._labels

    def default_code(self) -> int:
        label = str(self._request.default_label)
        if (code := self.labels.code(label)) < 0:
            raise ValueError(f"--default-label {label!r} is not one of the labels")
        return code

    def parse(self, block: Block, roles_had: Collection[str] = ()) -> tuple[Fields, dict[int, str]]:
        """Return the fields other than `roles_had`, and by its row the first bad cell's fault."""
        self._faults, fields = [], {}
        for role, (names, reader) in self._roles(block).items():
            if names and role not in roles_had and all(name in block.columns for name in names):
                columns = [self._read(block, name, reader) for name in names]
                fields[role] = columns[0] if len(columns) == 1 else np.column_stack(columns)
        if "total" in fields:
            beyond = if_any(fields["positives"] > fields["total"])
            expected = f"no more than the column {self._request.total!r}"
            self._faults.append(
                (str(self._request.positives), Parsed(fields["total"], beyond, expected))
            )
        return fields, {} if self._task else self._mark_bad_rows(block, fields)

    def _roles(self, block: Block) -> dict[str, tuple[list[str], _Reader]]:
        request, numbers = self._request, partial(self._numbers, separator=block.separator)
        single: dict[str, tuple[str | None, _Reader]] = {
            "weight": (request.weight, lambda column: _weights(numbers(column))),
            "positives": (request.positives, lambda column: _counts(numbers(column))),
            "total": (request.total, lambda column: _counts(numbers(column))),
            "time": (request.time, self._times),
            "bucket": (request.cluster, cluster_buckets),
        }
        roles: dict[str, tuple[list[str], _Reader]] = {
            f"score {model}": (names, partial(self._scores, numbers, names))
            for model, names in request.models.items()
        }
        roles["label"] = request.label, self._label
        for name in request.by:
            roles[f"by {name}"] = [name], partial(self._segments, numbers, name)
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

    def _scores(
        self, numbers: Callable[[pa.Array], Array], names: list[str], column: pa.Array
    ) -> Parsed:
        lists, task = as_lists(column) if len(names) == 1 else None, self._task
        if len(names) == 1 and self._request.per_class:
            if not self.width and (lists is None or list_length(lists) < 2):
                raise ValueError(
                    "--class-scores needs a column per class, or one of lists; for one score a "
                    "row, use --score"
                )
            self.width = self.width or list_length(lists)
            values = self._matrix(column, lists, numbers)
            return Parsed(
                values, _in_any(np.isnan(values), self.width), f"a list of {self.width} numbers"
            )
        if lists is not None and task and list_length(lists) == 2:
            pairs = numbers(flattened(lists, 2)).reshape(-1, 2)  # (negative, positive)
            ambiguity.check_second_column(pairs)
            return Parsed(pairs[:, 1])
        if lists is not None and list_length(lists) > 1:
            raise ValueError(
                f"column {names[0]!r} holds lists. Name an entry, counting from 0, as in --score "
                f"'{names[0]}[1]', or take them all with --class-scores"
            )
        values = numbers(column if lists is None else flattened(lists, 1))
        return Parsed(values, if_any(np.isnan(values)), "a number")

    def _matrix(
        self, column: pa.Array, lists: pa.Array | None, read: Callable[[pa.Array], Array]
    ) -> Array:
        if lists is None or not self.width:  # Every row is missing.
            return np.full((len(column), self.width or 1), np.nan)
        return read(flattened(lists, self.width)).reshape(-1, self.width)

    def _label(self, column: pa.Array) -> Parsed:
        alone = self._request.per_class and len(self._request.label) == 1
        lists = as_lists(column) if alone else None
        if self._task and (lists is not None or (alone and self._task.by_entry)):
            return Parsed(self._matrix(column, lists, partial(as_array, argument="label")))
        if self._task:
            return Parsed(as_array(column, "label"))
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

    def _segments(
        self, numbers: Callable[[pa.Array], Array], name: str, column: pa.Array
    ) -> Parsed:
        keys = self.keys.setdefault(name, Keys())
        if edges := self._request.bands.get(normalised(name)):
            return keys.as_bands(column, numbers(column), edges)
        return keys.as_typed(column) if self._task else keys.as_text(column)

    def _mark_bad_rows(self, block: Block, fields: Fields) -> dict[int, str]:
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
        if not bad.any():
            return {}
        row, fields["bad"] = int(bad.argmax()), bad
        # Labels first, as in the usual order of the columns.
        at_fault = [(name, expected) for name, where, expected in faults if where[row]]
        name, expected = min(at_fault, key=lambda fault: fault[0] not in self._request.label)
        return {block.row_number(row): _bad_cell(block, name, row, f"expected {expected}")}


def _in_any(entries: Bools, width: int) -> Bools | None:
    return if_any(np.asarray(entries.reshape(-1, max(width, 1)).any(axis=1)))


def some_rows(fields: Fields, rows: Array | slice) -> Fields:
    return {role: values[rows] for role, values in fields.items()}


def ignored_rows(labels: Array) -> Bools:
    return np.asarray((labels == IGNORED).reshape(len(labels), -1).all(axis=1))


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
    # Python's datetime ends at the year 9999.
    value = (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell)[0].as_py()
    shown = "empty" if value in (None, "") else f"{value!r:.80}"
    return f"row {block.row_number(index)}, column {name!r} is {shown}: {advice}"
