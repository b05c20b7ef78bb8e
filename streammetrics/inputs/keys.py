"""From segment keys and ids, however they are held, to plain values."""

from collections.abc import Hashable, Iterable

import numpy as np

from streammetrics.aliases import Array, Ints, Labels
from streammetrics.inputs.arrays import Foreign, as_array, factorize
from streammetrics.inputs.names import plain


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
