"""JSON Lines by Arrow's reader, which is ten times as fast as Python's, but needs a schema."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from streammetrics.tables.formats.columns import Header, Wanted
from streammetrics.tables.formats.nested import picked

_SAMPLES = 64
_LONGEST_SAMPLE = 1 << 18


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
            sample = "\n".join(each for each in lines if len(each) < _LONGEST_SAMPLE)
            self._schema = pa.schema(map(_without_times, _read(sample.encode()).schema))

    def columns(self, text: str, names: list[str]) -> dict[str, pa.Array] | None:
        data, schema = text.encode(), self._schema
        if not (schema and (lines := _lines_in_braces(data))):
            return None
        with suppress(ValueError, pa.ArrowException):
            header = Header(schema.names)
            places = {name: header.place(name) for name in names if header.holds(name)}
            roots = {at: schema[at] for at, _ in places.values()}
            if not roots or any(len(header.spellings(root.name)) > 1 for root in roots.values()):
                return None
            # The key of a missing value may have a new spelling, so then all keys must be known.
            for strict in (False, True)[self._has_gaps :]:
                table = _read(data, schema if strict else pa.schema(roots.values()), strict)
                table.validate(full=True)
                found = picked({at: table[root.name] for at, root in roots.items()}, places)
                gaps = len(found) < len(names) or any(each.null_count for each in found.values())
                self._has_gaps = gaps
                if strict or not gaps:
                    break
            if len(table) == lines and all(
                self._is_as_written(n, c.type) for n, c in found.items()
            ):
                for name in (
                    n for n in self._numbers if n in found and found[n].type == pa.int64()
                ):
                    found[name] = found[name].cast(pa.float64(), safe=False)
                return {name: found.get(name, pa.nulls(lines, pa.string())) for name in names}
        return None

    def _is_as_written(self, name: str, kind: pa.DataType) -> bool:
        """As a float, the segment 1.10 would be 1.1."""
        if name in self._fractions:
            return kind in (pa.string(), pa.int64(), pa.float64(), pa.list_(pa.float64()))
        return kind in (pa.string(), pa.int64(), pa.bool_(), pa.null())


def _read(data: bytes, schema: pa.Schema | None = None, strict: bool = False) -> pa.Table:
    others = "infer" if schema is None else "error" if strict else "ignore"
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
    )


def _without_times(field: pa.Field) -> pa.Field:
    """Arrow takes text that looks like a date for one."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_times, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_without_times(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _lines_in_braces(data: bytes) -> int:
    """The number of lines if each is {...}, and else 0. Arrow itself takes no notice of lines."""
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    firsts, lasts = np.append(0, ends[:-1] + 1), ends - 1 - (codes[ends - 1] == ord("\r"))
    return len(ends) * bool(((codes[firsts] == ord("{")) & (codes[lasts] == ord("}"))).all())
