"""What every reader of a column's cells shares."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import compute

from streammetrics.runtime.aliases import Array, Bools

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}

_SMALL_RANGE = 1 << 16
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_BINARY_TYPES = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary


class Parsed(NamedTuple):
    values: Array
    bad: Bools | None = None  # None if all are good.
    expected: str = ""


class AmbiguousCellError(Exception):
    """A cell that has two readings. Skipping it would hide a fault of the whole column."""

    def __init__(self, index: int, advice: str) -> None:
        self.index, self.advice = index, advice


def is_number(column: pa.Array) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return any(kind(column.type) for kind in kinds)


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed, and empty where a cell is null or NaN. Whole floats read as whole numbers."""
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary).take(column.indices).fill_null("")
    if pa.types.is_floating(column.type):
        column = compute.if_else(compute.is_nan(column), None, column)
        whole = compute.and_(
            compute.equal(compute.floor(column), column), compute.less(compute.abs(column), 2.0**63)
        )
        digits = column.cast(pa.int64(), safe=False).cast(pa.string())
        column = compute.if_else(whole, digits, column.cast(pa.string()))
    elif pa.types.is_duration(column.type):
        counts, unit = column.cast(pa.int64()).to_pylist(), _NANOSECONDS[column.type.unit]
        column = pa.array([n if n is None else _duration(n * unit) for n in counts], pa.string())
    elif any(kind(column.type) for kind in _BINARY_TYPES):
        column = pa.array([value and _readable(value) for value in column.to_pylist()], pa.string())
    return compute.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _duration(nanoseconds: int) -> str:
    """Arrow's own objects depend on the unit, and on whether pandas is installed."""
    microseconds, rest = divmod(nanoseconds, 1000)
    if abs(microseconds) > timedelta.max.days * 86_400 * 10**6:
        return f"{nanoseconds} ns"
    return str(timedelta(microseconds=microseconds)) + f" and {rest} ns" * bool(rest)


def _readable(value: bytes) -> str:
    with suppress(UnicodeError):
        if (text := value.decode()).isprintable():
            return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def where(text: pa.Array, pattern: str) -> Bools:
    return np.asarray(compute.match_substring_regex(text, pattern))


def coded(column: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct values, with null among them, and each cell's place there."""
    if pa.types.is_dictionary(column.type):
        used, places = coded(column.indices)
        return column.dictionary.take(used), places
    if pa.types.is_integer(column.type) and len(column) > _SMALL_RANGE and not column.null_count:
        values = np.asarray(column)
        if values.min() >= 0 and values.max() < _SMALL_RANGE:  # Then a table beats hashing.
            present = np.bincount(values.astype(np.intp, copy=False)) > 0
            places = values if present.all() else (np.cumsum(present) - 1).take(values)
            return pa.array(np.flatnonzero(present)), places
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, np.asarray(encoded.indices)


def by_distinct(column: pa.Array, convert: Callable[[list[str]], ArrayLike]) -> Array:
    """Convert each distinct text once."""
    distinct, places = coded(column)
    return np.asarray(convert(as_text(distinct).to_pylist())).take(places)
