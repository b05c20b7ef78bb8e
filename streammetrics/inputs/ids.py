"""Ids of any type and length as fingerprints. An id is its text, so 7, "7" and b"7" are one."""

import datetime
import json
from collections.abc import Hashable, Sequence

import numpy as np

from streammetrics import kernels
from streammetrics.inputs.arrays import Foreign, as_array
from streammetrics.inputs.names import plain
from streammetrics.runtime.aliases import Array

_NO_TEXT = b"\xff"  # Starts no UTF-8.
_ARROW_TEXT = ("string", "large_string", "binary", "large_binary")


def fingerprints(ids: Foreign) -> Array:
    """Return two uint64 for each id. A tuple is several ids, as a list is."""
    if isinstance(ids, str | bytes | int):
        return of_each([ids])
    if isinstance(ids, list | tuple) and not (ids and isinstance(ids[0], list | np.ndarray)):
        return of_each(ids)
    if hasattr(ids, "null_count") and _is_arrow_text(ids):
        return _of_arrow_text(ids)
    array = as_array(ids, "ids").reshape(-1)
    if array.dtype.kind in "iu" and not np.ma.is_masked(array):
        negative, words = np.asarray(array < 0), np.asarray(array).astype(np.uint64)
        return kernels.number_fingerprints(np.negative(words, out=words, where=negative), negative)
    return of_each(list(array) if array.dtype.kind == "M" else array.tolist())


def of_each(ids: Sequence[object]) -> Array:
    try:
        texts = list(map(str.encode, ids))  # type: ignore[arg-type]
    except (TypeError, UnicodeEncodeError):
        texts = [b"%d" % id if type(id) is int else _text(id, row) for row, id in enumerate(ids)]
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.fromiter(map(len, texts), np.int64, len(texts)).cumsum(out=offsets[1:])
    return kernels.text_fingerprints(np.frombuffer(b"".join(texts), np.uint8), offsets)


def _is_arrow_text(ids: Foreign) -> bool:
    return str(getattr(ids, "type", "")) in _ARROW_TEXT and len(ids) > 0 and not ids.null_count


def _of_arrow_text(ids: Foreign) -> Array:
    whole = ids.cast("large_binary")
    whole = whole.combine_chunks() if hasattr(whole, "chunks") else whole
    _, offsets, text = whole.buffers()
    mine = np.frombuffer(offsets, np.int64, len(whole) + 1, 8 * whole.offset).copy()
    return kernels.text_fingerprints(np.frombuffer(memoryview(text).toreadonly(), np.uint8), mine)


def _text(given: object, row: int) -> bytes:
    id = plain(given, "ids")
    if id is None:
        raise ValueError(f"ids[{row}] is missing; every row needs an id")
    return _spelled(id)


def _spelled(id: Hashable) -> bytes:
    if isinstance(id, bytes):
        return id
    if isinstance(id, tuple):
        parts = [None if part is None else _spelled(part).hex() for part in id]
        return _NO_TEXT + json.dumps(parts).encode()
    if isinstance(id, datetime.datetime) and id.tzinfo:
        id = id.astimezone(datetime.UTC)
    return str(int(id) if isinstance(id, int) else id).encode(errors="surrogatepass")
