"""From segment keys and ids, however they are held, to plain values."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from streammetrics.inputs.arrays import Foreign, as_array, factorize
from streammetrics.inputs.names import brief, plain
from streammetrics.runtime.aliases import Array, Ints, Labels
from streammetrics.runtime.limits import MAX_KEY_LENGTH

_PLAIN = frozenset((str, int))

# Each row's place among some keys, and those keys.
Coded = tuple[Ints, Sequence[Hashable]]


def _factorized(key: Foreign, argument: str) -> tuple[Iterable[object], Array]:
    if isinstance(key, tuple | str | bytes):
        return [key], np.zeros((), np.intp)
    # These libraries do it faster, and keep large integers exact beside nulls.
    if hasattr(key, "factorize") and key.ndim == 1:
        places, distinct = key.factorize(use_na_sentinel=False)
        return distinct, places
    if hasattr(key, "dictionary_encode") and not hasattr(key.type, "index_type"):
        whole = key.combine_chunks() if hasattr(key, "chunks") else key
        coded = whole.dictionary_encode(null_encoding="encode")
        return coded.dictionary.to_pylist(), np.asarray(coded.indices)
    if hasattr(key, "has_nulls") and key.has_nulls():
        key = key.to_list()
    if isinstance(key, list) and not (key and isinstance(key[0], list | np.ndarray)):
        return factorize(np.fromiter(key, object, len(key)))  # NumPy would spread tuples out.
    array = as_array(key, argument)
    if np.ma.is_masked(array):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array.astype(object))
    return factorize(np.asarray(array))


def distinct_keys(key: Labels, argument: str) -> Coded:
    """Return each row's place among plain keys, and those. A tuple is one key."""
    try:
        distinct, places = _factorized(key, argument)
    except TypeError as error:
        raise ValueError(f"{argument} must hold one hashable value per row: {error}") from None
    merged: dict[Hashable, int] = {}  # NaN, None and NA are all the key None.
    codes = [merged.setdefault(plain(value, argument), len(merged)) for value in distinct]
    for each in merged:
        if type(each) is not int:
            check_length(each, argument)
    return np.asarray(np.array(codes, np.intp)[places]), list(merged)


def length_of(key: object) -> int:
    """In characters. For a tuple it is that of the longest part."""
    if isinstance(key, tuple):
        return max(map(length_of, key), default=0)
    return len(key) if isinstance(key, str | bytes) else 0


def check_length(key: object, argument: str = "key") -> None:
    """Each figure of a segment repeats its key, on a page and in every scrape."""
    if (length := length_of(key)) > MAX_KEY_LENGTH:
        raise ValueError(
            f"{argument} has a value of {length:,} characters, {key!r:.60}...; a segment's name "
            f"may have up to {MAX_KEY_LENGTH:,}. Shorten it, or hash it"
        )


def checked_part_names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not (names and all(isinstance(n, str) and n for n in names) and len({*names}) == len(names)):
        raise ValueError(
            f"names must be distinct text, one for each part of a key; got {brief(given)}"
        )
    return tuple(map(str, names))


def is_plain(key: object, names: tuple[str, ...] | None) -> bool:
    """Whether this is one key that needs neither conversion nor a check."""
    if type(key) is tuple:
        return len(key) == len(names or key) > 1 and _PLAIN.issuperset(map(type, key))
    return type(key) in _PLAIN and (names is None or len(names) == 1)


def segment_keys(key: Foreign, names: tuple[str, ...] | None) -> Coded:
    """As `distinct_keys`, where each key must have a part for each of the `names`."""
    if names and (isinstance(key, Mapping) or hasattr(key, "columns")):
        return crossed(*_named_columns(key, names))
    places, distinct = distinct_keys(key, "key")
    for each in distinct if names else ():
        parts = len(each) if isinstance(each, tuple) else 1
        if each is not None and parts != len(names or ()):
            raise ValueError(
                f"each key must have one part for each of the names {brief(names)}; got "
                f"{brief(each)}. Give tuples, or a dict of columns"
            )
    return places, distinct


def _named_columns(columns: Foreign, names: tuple[str, ...]) -> list[Coded]:
    listed: Foreign = getattr(columns, "column_names", getattr(columns, "columns", columns))
    present = list(listed)
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"key has no column {missing[0]!r}; it has {brief(present)}")
    found = [distinct_keys(columns[name], f"key[{name!r}]") for name in names]
    shapes = list(dict.fromkeys(places.shape for places, _ in found if places.ndim))
    if len(shapes) > 1:
        raise ValueError(f"key's columns differ in shape: {shapes[0]} and {shapes[1]}")
    return found


def crossed(first: Coded, *others: Coded) -> Coded:
    """One key for each combination that occurs. That of several columns is a tuple."""
    if not others:
        return first
    places = first[0]
    keys: list[tuple[Hashable, ...]] = [(key,) for key in first[1]]
    for more, names in others:
        numbers, places = factorize(np.asarray(places.astype(np.int64) * len(names) + more))
        pairs = (divmod(number, len(names)) for number in cast(list[int], numbers))
        keys = [(*keys[earlier], names[last]) for earlier, last in pairs]
    return places, keys
