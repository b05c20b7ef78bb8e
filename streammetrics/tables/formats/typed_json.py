"""JSON Lines by Arrow's reader, which is ten times as fast as Python's, but needs a schema."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from streammetrics.runtime.aliases import Ints
from streammetrics.tables.formats.columns import Header, Wanted
from streammetrics.tables.formats.nested import picked

_SAMPLES = 64
_BYTES_IN_CACHE = 1 << 18
_LONGEST_SAMPLE = 1 << 18
_MOST_VALUES = 1 << 23  # Of all keys in all lines of a block, whether they have them or not.


class TypedJson:
    """Nothing is guessed: it gives what the text of each value would give, or else nothing."""

    def __init__(self, wanted: Wanted) -> None:
        self._numbers = wanted.numbers
        self._fractions = {*wanted.numbers, *wanted.times} if wanted.decimal_point else set()
        self._examples: dict[tuple[str, ...], str] = {}  # A line for each recent set of keys.
        self._schema, self._has_gaps = pa.schema([]), False

    def learn(self, records: Sequence[Mapping[str, object]], line: Callable[[int], str]) -> None:
        """Take the schema from some of the lines that were decoded to these records."""
        last = {tuple(record): index for index, record in enumerate(records)}
        new = {keys: line(index) for keys, index in [*last.items()][-_SAMPLES:]}
        self._examples = dict([*(self._examples | new).items()][-_SAMPLES:])
        spread = map(line, range(0, len(records), len(records) // _SAMPLES + 1))
        lines = *self._examples.values(), *spread
        with suppress(pa.ArrowException):
            sample = "\n".join(each for each in lines if len(each) < _LONGEST_SAMPLE).encode()
            self._schema = pa.schema(map(_without_times, _read(sample, len(sample) + 1).schema))

    def columns(self, text: str, names: list[str]) -> dict[str, pa.Array] | None:
        data, schema = text.encode(), self._schema
        paths, keys = Header(list(_paths(schema))), [re.sub(r"\[\d+\]", "", n) for n in names]
        lines = _lines_in_braces(data)
        if lines is None or any(paths.spellings(key)[1:] for key in keys):
            return None
        with suppress(ValueError, pa.ArrowException):
            found = None
            if {*keys} <= {*paths.names} and not self._has_gaps:
                found = _picked(data, lines, schema, names, strict=False)
            # A key that is missing, or not spelled as asked, may be there in a new spelling.
            if found is None or _has_gaps(found):
                if len(lines) * len(paths.names) > _MOST_VALUES:
                    return None
                found = _picked(data, lines, schema, names, strict=True)
                self._has_gaps = _has_gaps(found)
            if all(self._is_as_written(name, column.type) for name, column in found.items()):
                whole = {n for n in self._numbers if n in found and found[n].type == pa.int64()}
                return found | {name: found[name].cast(pa.float64(), safe=False) for name in whole}
        return None

    def _is_as_written(self, name: str, kind: pa.DataType) -> bool:
        """As a float, the segment 1.10 would be 1.1."""
        if name in self._fractions:
            return kind in (pa.string(), pa.int64(), pa.float64(), pa.list_(pa.float64()))
        return kind in (pa.string(), pa.int64(), pa.bool_(), pa.null())


def _picked(
    data: bytes, lines: Ints, schema: pa.Schema, names: list[str], strict: bool
) -> dict[str, pa.Array]:
    """If `strict`, each key in the lines must be in the schema."""
    header = Header(schema.names)
    places = {name: header.place(name) for name in names if header.holds(name)}
    roots = {at: schema[at] for at, _ in places.values()}
    step = max(_BYTES_IN_CACHE, 2 * int(lines.max()))  # No line may span more than two.
    table = _read(data, step, schema if strict else pa.schema(roots.values()), strict)
    table.validate(full=True)
    if len(table) != len(lines):
        raise ValueError("a line has several objects")
    found = picked({at: table[root.name] for at, root in roots.items()}, places)
    return {name: found.get(name, pa.nulls(len(lines), pa.string())) for name in names}


def _has_gaps(columns: dict[str, pa.Array]) -> bool:
    return any(column.null_count for column in columns.values())


def _paths(fields: Iterable[pa.Field], above: str = "") -> Iterator[str]:
    for field in fields:
        yield above + field.name
        kind = field.type.value_type if pa.types.is_list(field.type) else field.type
        yield from _paths(kind if pa.types.is_struct(kind) else (), f"{above}{field.name}.")


def _read(
    data: bytes, step: int, schema: pa.Schema | None = None, strict: bool = False
) -> pa.Table:
    others = "infer" if schema is None else "error" if strict else "ignore"
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=step),
        arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
    )


def _without_times(field: pa.Field) -> pa.Field:
    """Arrow takes text that looks like a date for one."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_times, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_without_times(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _lines_in_braces(data: bytes) -> Ints | None:
    """The lengths of the lines, if each is {...}. Arrow itself takes no notice of lines."""
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    returns = codes[ends - 1] == ord("\r")
    firsts, lasts = np.append(0, ends[:-1] + 1), ends - 1 - returns
    if b"\r" in data and data.count(b"\r") != np.count_nonzero(returns):
        return None
    in_braces = (codes[firsts] == ord("{")) & (codes[lasts] == ord("}"))
    return ends + 1 - firsts if in_braces.all() else None
