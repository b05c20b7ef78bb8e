"""Values inside columns: fields, entries of lists, and Spark's vectors."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streammetrics.runtime.limits import MAX_CLASSES
from streammetrics.tables.formats.columns import Header, MissingColumnError, Place, Steps

# Numbers stay as they are written, so that every format goes through the same rules.
decode_json = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode

# No entry has a space, a comma or an escape in it.
_PLAIN_LIST = r'^(\s*\[([\s,]*("[\w.+-]*"|[\w+-]*\.?[\w+-]+\.?))*\s*\]\s*)?$'
_ENTRY = re.compile(r"""'[^']*'|"[^"]*"|[^\s,\[\]]+""")
_VECTOR_FIELDS = {"type", "size", "indices", "values"}
_NO_FIELDS: Mapping[str, object] = {}


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def plain_column(column: "pa.Array | pa.ChunkedArray") -> pa.Array:
    """One array, of a type that Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        if column.type.extension_name.startswith("pandas."):  # A period is stored as a bare number.
            return pa.array(column.to_pandas().astype("string"), pa.string(), from_pandas=True)
        column = column.storage
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, plain_column(column.dictionary))
    usual = {
        pa.string_view(): pa.string(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
    }
    return column.cast(usual[column.type]) if column.type in usual else column


def picked(
    columns: Sequence[pa.Array] | Mapping[int, pa.Array], places: Mapping[str, Place]
) -> dict[str, pa.Array]:
    return {
        name: _inside(plain_column(columns[at]), steps, name)
        for name, (at, steps) in places.items()
    }


def _inside(column: pa.Array, steps: Steps, name: str) -> pa.Array:
    if not steps or pa.types.is_null(column.type):
        return column
    step, rest = steps[0], steps[1:]
    if isinstance(step, int) and not rest and (lists := as_lists(column)) is not None:
        return entry(lists, step)
    if is_text(column):
        return json_column(walked(list(map(_decoded, column.to_pylist())), steps))
    if isinstance(step, int) and (lists := as_lists(column)) is not None:
        return _inside(entry(lists, step), rest, name)
    if isinstance(step, str) and pa.types.is_map(column.type):
        return _inside(plain_column(compute.map_lookup(column, step, "last")), rest, name)
    if isinstance(step, str) and pa.types.is_struct(column.type):
        fields = Header([field.name for field in column.type])
        if not fields.holds(step):
            raise MissingColumnError(name, fields.names, "the fields found there")
        return _inside(plain_column(column.flatten()[fields.place(step).column]), rest, name)
    raise ValueError(f"no column {name!r}: values of the type {column.type} have no {step!r}")


def check_leads_in(column: pa.Array, name: str) -> None:
    """Refuse a name such as a.b where the first rows of `a` are plain text."""
    texts = [text for text in column[:1000].to_pylist() if text] if is_text(column) else []
    if texts and not any(text.lstrip()[:1] in "[{" for text in texts):
        raise ValueError(f"no column {name!r}: text such as {texts[0]!r:.60} has nothing in it")


def _decoded(text: str | None) -> object:
    with suppress(ValueError, RecursionError):
        return decode_json(text or "")
    return None


def as_lists(column: pa.Array) -> pa.Array | None:
    """A column of lists, vectors, or text such as ``[0.1, 0.9]``, as lists. Otherwise None."""
    kind = column.type
    if pa.types.is_struct(kind) and {field.name for field in kind} == _VECTOR_FIELDS:
        if compute.all(compute.equal(column.field("type"), 1)).as_py():
            return compute.struct_field(column, "values")
        return pa.array(map(_as_list, column.to_pylist()), pa.large_list(pa.float64()))
    if pa.types.is_fixed_size_list(kind):
        return column.cast(pa.large_list(kind.value_type))
    if is_text(column):
        texts = [text.lstrip() for text in column[:100].to_pylist() if text]
        if 2 * sum(text[:1] == "[" and "{" not in text for text in texts) <= len(texts):
            return None
        plain = compute.match_substring_regex(column.fill_null(""), _PLAIN_LIST)
        if np.all(plain) and not np.any(compute.match_substring(column.fill_null(""), "...")):
            bare = compute.utf8_trim(compute.replace_substring(column, '"', ""), "[] \r\n")
            return compute.split_pattern_regex(bare, r"\s*,\s*|\s+")
        return pa.array(map(_listed, column.to_pylist()), pa.list_(pa.string()))
    return column if pa.types.is_list(kind) or pa.types.is_large_list(kind) else None


def _listed(text: str | None) -> list[str | None] | None:
    """A list as JSON, Python or NumPy writes it. NumPy's ... hides entries, so that is none."""
    if not isinstance(values := _decoded(text), list):
        found = _ENTRY.findall(text) if text and text.lstrip().startswith("[") else ["..."]
        return None if "..." in found else [entry.strip("'\"") for entry in found]
    return [None if (entry := _as_text(value)) is None else entry.decode() for value in values]


def entry(lists: pa.Array, position: int) -> pa.Array:
    """Null where a list is missing or too short."""
    absent = np.asarray(lists.value_lengths().fill_null(0)) <= position
    places = np.asarray(lists.offsets)[:-1] + position
    return plain_column(lists.values).take(pa.array(places, mask=absent))


def list_length(lists: pa.Array) -> int:
    """The commonest length, so that a faulty first row does not set it."""
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    return int(np.bincount(lengths[lengths > 0], minlength=1).argmax())


def flattened(lists: pa.Array, width: int) -> pa.Array:
    """`width` entries for each row, which are null where its list has another length."""
    wrong = np.asarray(lists.value_lengths().fill_null(0)) != width
    if not wrong.any():
        return plain_column(lists.flatten())
    places = np.asarray(lists.offsets)[:-1, None] + np.arange(width)
    return plain_column(lists.values).take(pa.array(places.ravel(), mask=wrong.repeat(width)))


def _as_list(value: object) -> list[object]:
    """A list as it is, a dense or sparse vector in full, and nothing of anything else."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    with suppress(KeyError, TypeError, ValueError):
        if str(value["type"]) == "1":
            return list(value["values"])
        given = dict(zip(map(int, value["indices"]), value["values"], strict=True))
        return [given.get(i, 0.0) for i in range(min(int(value["size"]), MAX_CLASSES))]
    return []


def walked(values: list[object], steps: Steps) -> list[object]:
    """Follow steps into decoded JSON, with None where they lead nowhere."""
    for step in steps:
        if isinstance(step, int):
            values = [next(iter(_as_list(value)[step : step + 1]), None) for value in values]
        else:
            records = [value if type(value) is dict else _NO_FIELDS for value in values]
            values = field(records, Header(list(set().union(*records))), step)
    return values


def field(records: Sequence[Mapping[str, object]], keys: Header, name: str) -> list[object]:
    """Records may spell a key differently. In one that has several, the exact spelling wins."""
    spellings = sorted((keys.names[i] for i in keys.spellings(name)), key=lambda k: (k == name, k))
    first, *others = spellings or [name]
    values = [record.get(first) for record in records]
    for key in others:
        values = [record.get(key, value) for record, value in zip(records, values, strict=True)]
    return values


def json_column(values: list[object]) -> pa.Array:
    with suppress(pa.ArrowTypeError, UnicodeError):
        return pa.array(values, pa.string())
    return pa.array([_as_text(value) for value in values], pa.string())


def _as_text(value: object) -> bytes | None:
    if value is None:
        return None
    if type(value) is bool:
        return b"true" if value else b"false"
    text = value if type(value) is str else json.dumps(_as_list(value) or value)
    return text.encode(errors="backslashreplace")  # JSON can spell half a surrogate pair.
