"""From segment keys and ids, however they are held, to plain values."""

from collections.abc import Hashable, Iterable, Mapping
from typing import cast

import numpy as np

from streammetrics.inputs.arrays import Foreign, as_array, factorize
from streammetrics.inputs.names import brief, plain
from streammetrics.runtime.aliases import Array, Ints, Labels

_PLAIN = frozenset((str, int))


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


def distinct_keys(key: Labels, argument: str) -> tuple[list[Hashable], Ints]:
    """Return plain keys and each row's place among them. A tuple is one key."""
    try:
        distinct, places = _factorized(key, argument)
    except TypeError as error:
        raise ValueError(f"{argument} must hold one hashable value per row: {error}") from None
    merged: dict[Hashable, int] = {}  # NaN, None and NA are all the key None.
    codes = [merged.setdefault(plain(value, argument), len(merged)) for value in distinct]
    return list(merged), np.asarray(np.array(codes, np.intp)[places])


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


def segment_keys(key: Foreign, names: tuple[str, ...] | None) -> tuple[list[Hashable], Ints]:
    """As `distinct_keys`, where each key must have a part for each of the `names`."""
    if names and (isinstance(key, Mapping) or hasattr(key, "columns")):
        return _crossed(key, names)
    distinct, places = distinct_keys(key, "key")
    for each in distinct if names else ():
        parts = len(each) if isinstance(each, tuple) else 1
        if each is not None and parts != len(names or ()):
            raise ValueError(
                f"each key must have one part for each of the names {brief(names)}; got "
                f"{brief(each)}. Give tuples, or a dict of columns"
            )
    return distinct, places


def _crossed(columns: Foreign, names: tuple[str, ...]) -> tuple[list[Hashable], Ints]:
    listed: Foreign = getattr(columns, "column_names", getattr(columns, "columns", columns))
    present = list(listed)
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"key has no column {missing[0]!r}; it has {brief(present)}")
    keys: list[tuple[Hashable, ...]] = [()]
    places = np.zeros((), np.intp)
    for name in names:
        values, codes = distinct_keys(columns[name], f"key[{name!r}]")
        if codes.ndim and places.ndim and codes.shape != places.shape:
            raise ValueError(f"key's columns differ in shape: {places.shape} and {codes.shape}")
        pairs, places = factorize(np.asarray(places * len(values) + codes))
        at = (divmod(pair, len(values)) for pair in cast(list[int], pairs))
        keys = [(*keys[earlier], values[last]) for earlier, last in at]
    return [key if len(names) > 1 else key[0] for key in keys], places
