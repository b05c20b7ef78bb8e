"""From a column's cells to segments, clusters and ids."""

import unicodedata
import zlib
from collections.abc import Hashable, Sequence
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
from streammetrics.tables.cells import MISSING, Parsed, as_text, by_distinct, coded
from streammetrics.tables.counts import BUCKETS


class Keys:
    """Numbers the values of one column, alike in every block."""

    def __init__(self) -> None:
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
        texts = [unicodedata.normalize("NFC", text) for text in as_text(distinct).to_pylist()]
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
    missing = compute.is_in(text, pa.array(["", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL"]))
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
