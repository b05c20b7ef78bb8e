"""From a column's cells to segments, clusters and ids."""

import unicodedata
import zlib
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streammetrics.inputs.arrays import if_any
from streammetrics.inputs.keys import length_of
from streammetrics.inputs.names import plain
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.limits import MAX_KEY_LENGTH
from streammetrics.tables.bands import band_names
from streammetrics.tables.counts import BUCKETS
from streammetrics.tables.crosstab import LARGEST_NUMBER, number_keys, text_key
from streammetrics.tables.parse.cells import (
    MISSING,
    Parsed,
    as_text,
    by_distinct,
    coded,
    is_number,
    where,
)

_NUMBER = r"^[+-]?(\d+|[1-9]\d{0,2}([.,]\d{3})+)?([.,]\d+)?([eE][+-]?\d+)?$"
_NO_ID = ["", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL"]


def too_many(by: Sequence[str], most: int) -> ValueError:
    return ValueError(
        f"by {', '.join(map(repr, by))} there are more than {most:,} segments; raise the limit "
        "with --max-segments"
    )


def too_many_slices(column: str, most: int) -> ValueError:
    return ValueError(
        f"{column!r} has more than {most:,} values that are no numbers; leave it out of --slices, "
        "or raise the limit with --max-segments"
    )


class Keys:
    """Numbers the values of the column `name`, alike in every block. It refuses over `most`."""

    def __init__(self, name: str, most: float) -> None:
        self._name, self._most = name, most
        self._numbers: dict[Hashable, int] = {}

    @property
    def names(self) -> list[Hashable]:
        return list(self._numbers)

    def _numbered(self, keys: Sequence[Hashable], places: Array) -> Array:
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
        return np.array(numbers, np.int32).take(places)

    def _parsed(self, keys: Sequence[Hashable], places: Array) -> Parsed:
        too_long = np.array([length_of(key) > MAX_KEY_LENGTH for key in keys], bool)
        short = [None if long else key for key, long in zip(keys, too_long, strict=True)]
        bad = too_long.take(places) if too_long.any() else None
        return Parsed(self._numbered(short, places), bad, f"at most {MAX_KEY_LENGTH:,} characters")

    def as_text(self, column: pa.Array) -> Parsed:
        """So that 007 is not 7, and every format gives the same segments."""
        distinct, places = coded(column)
        distinct = as_text(distinct)
        if len(distinct) > self._most and len(distinct.unique()) > self._most:
            raise too_many([self._name], int(self._most))
        texts = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
        return self._parsed([text or None for text in texts], places)

    def as_typed(self, column: pa.Array) -> Parsed:
        if pa.types.is_nested(column.type):
            values, places = column.to_pylist(), np.arange(len(column))
        else:
            distinct, places = coded(column)
            values = distinct.to_pylist()
        return self._parsed([plain(_storable(v), "a key") for v in values], places)

    def as_bands(self, column: pa.Array, numbers: Array, edges: Sequence[float]) -> Parsed:
        unread, bad = np.isnan(numbers), None
        if unread.any():
            bad = unread & ~by_distinct(column, lambda texts: [t.lower() in MISSING for t in texts])
        limits = np.array(edges, numbers.dtype if numbers.dtype.kind == "f" else None)
        places = np.where(unread, len(edges) + 1, np.searchsorted(limits, numbers, "right"))
        bands = self._numbered([*band_names(edges), None], places)
        return Parsed(bands, bad if bad is None else if_any(bad), "a number, for --bands")


def slice_keys(
    name: str,
    most: int,
    texts: dict[int, str],
    numbers: Callable[[pa.Array], Array],
    column: pa.Array,
) -> Parsed:
    """A cell that reads as a number is one, and any other is text, which goes into `texts`."""
    places = None
    if not pa.types.is_floating(column.type):  # Then values are likely to repeat.
        column, places = coded(column)
    if is_number(column) and not pa.types.is_boolean(column.type):
        values = numbers(column)
    else:
        column = as_text(column)
        values, numeric = np.full(len(column), np.nan), where(column, _NUMBER)
        values[numeric] = numbers(column.filter(numeric))
    is_text = ~((values > -LARGEST_NUMBER) & (values < LARGEST_NUMBER))
    keys = number_keys(np.where(is_text, 0, values).astype(values.dtype, copy=False))
    if is_text.any():
        distinct, among = coded(as_text(column.filter(is_text)))
        if len(distinct) > most:
            raise too_many_slices(name, most)
        own = [unicodedata.normalize("NFC", text[:MAX_KEY_LENGTH]) for text in distinct.to_pylist()]
        own_keys = list(map(text_key, own))
        texts.update(zip(own_keys, own, strict=True))
        keys[is_text] = np.array(own_keys).take(among)
    return Parsed(keys if places is None else keys.take(places))


def _storable(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_storable, value))
    if not isinstance(value, Decimal):
        return value
    if value == int(value):
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def id_text(column: pa.Array) -> pa.Array:
    """Null where there is none. One missing id makes pandas write all the others as 7.0."""
    text = as_text(column)
    if np.any(compute.match_substring(text, ".0")):
        text = compute.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    if len(text) and compute.min(compute.binary_length(text)).as_py() > max(map(len, _NO_ID)):
        return text
    missing = compute.is_in(text, pa.array(_NO_ID))
    return compute.if_else(missing, None, text)


def joined_ids(columns: Sequence[pa.Array]) -> pa.Array:
    first, *others = map(id_text, columns)
    return compute.binary_join_element_wise(first, *others, "\x1f") if others else first


def cluster_buckets(column: pa.Array) -> Parsed:
    """A cluster's bucket follows from its name alone, and so is the same in every file."""
    distinct, places = coded(column)
    names = id_text(distinct).cast(pa.binary()).to_pylist()
    buckets = np.array([zlib.crc32(name) % BUCKETS if name else -1 for name in names], np.int8)
    return Parsed(buckets.take(places), if_any((buckets < 0).take(places)), "a name or a number")
