"""One stream's metrics, split by a key."""

from collections.abc import Iterator
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streammetrics.accumulators.base import single_cell
from streammetrics.accumulators.mergeable import Mergeable, build
from streammetrics.inputs import names
from streammetrics.inputs.arrays import as_array, factorize
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.settings import Settings
from streammetrics.limits import MAX_SEGMENTS
from streammetrics.shards.records import Records, require
from streammetrics.stores.rows import Rows
from streammetrics.stores.tally import Tally

_Part = TypeVar("_Part", bound=Mergeable)


def _factorized(key: Any, argument: str) -> tuple[Any, Any]:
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


def distinct_keys(key: Any, argument: str) -> tuple[list[Any], Any]:
    """Return plain keys and each row's place among them. A tuple is one key."""
    try:
        distinct, places = _factorized(key, argument)
    except TypeError as error:
        raise ValueError(f"{argument} must hold one hashable value per row: {error}") from None
    merged: dict[Any, int] = {}  # NaN, None and NA are all the key None.
    codes = [merged.setdefault(names.plain(value, argument), len(merged)) for value in distinct]
    return list(merged), np.asarray(np.array(codes, np.intp)[places])


class Segments(Mergeable, Generic[_Part], stored_as="segments"):
    """An accumulator, Window or Decay per key. Small segments hold only their occupied bins.

    A null key is the segment None. Keys after the first `max_segments` fold into `overflow`, so
    the total stays exact. Only the template's settings are used. Reads return copies.

    >>> from streammetrics import BinaryMetrics
    >>> g = Segments(BinaryMetrics())
    >>> g.update([0, 1, 0, 1], [0.2, 0.8, 0.6, 0.4], key=["de", "de", "fr", "fr"])
    >>> g["de"].roc_auc(), g["fr"].roc_auc(), g.total().roc_auc()
    (1.0, 0.0, 0.75)
    """

    def __init__(self, template: _Part, max_segments: int = 1000) -> None:
        if not isinstance(template, Mergeable) or isinstance(template, Segments):
            raise TypeError(
                f"template must be an accumulator, a Window or a Decay; got {template!r:.100}. "
                "To split by two things, use tuples as keys"
            )
        if not isinstance(max_segments, int | np.integer) or not 1 <= max_segments <= MAX_SEGMENTS:
            raise ValueError(
                f"max_segments must be from 1 to {MAX_SEGMENTS:,}; got {max_segments!r}"
            )
        self._max_segments = int(max_segments)
        self._overflow = template._blank()
        self._start(self._overflow._settings)
        self._publish()

    @property
    def max_segments(self) -> int:
        return self._max_segments

    def update(
        self,
        y_true: Any,
        y_score: Any = None,
        *,
        key: Any,
        sample_weight: Any = None,
        mask: Any = None,
        time: Any = None,
    ) -> None:
        """Count a batch under one key, or a key per row. `time` is for windows and decays."""
        if sample_weight is None and mask is None:
            with self._lock:
                part: Any = self._parts.get(key) if type(key) in (str, int) else None
                cell = single_cell(self._settings, y_true, y_score)
                if part is not None and cell is not None and part._receive_one(cell, time):
                    return
        self._add_batch(self._line_up(y_true, y_score, sample_weight, mask, time, key))

    def _place(self, batch: Batch, time: Any, key: Any) -> None:
        self._overflow._place(batch, time, None)
        batch.key_names, places = distinct_keys(key, "key")
        batch.keys = batch.per_row(places, "key")

    def _part(self, key: Any) -> _Part:
        if key not in self._parts and len(self._parts) < self._max_segments:
            self._parts[key] = self._overflow._blank()
        return self._parts.get(key, self._overflow)

    def _receive(self, rows: Rows, key_names: list[Any] | None = None) -> None:
        assert key_names is not None and rows.keys is not None  # noqa: PT018
        first_row = np.full(len(key_names), len(rows.keys))
        np.minimum.at(first_row, rows.keys, np.arange(len(rows.keys)))
        arrivals = np.argsort(first_row)[: np.count_nonzero(first_row < len(rows.keys))]
        parts = {place: self._part(key_names[place]) for place in arrivals.tolist()}
        group = np.full(len(key_names), -1)
        kept = [place for place, part in parts.items() if part is not self._overflow]
        group[kept] = kept
        for place, some in rows._replace(keys=None).grouped(group[rows.keys]):
            parts.get(place, self._overflow)._receive(some)

    def keys(self) -> list[Any]:
        """The keys in sorted order, with None last."""
        with self._lock:
            return sorted(self._parts, key=names.sort_key)

    def items(self) -> Iterator[tuple[Any, _Part]]:
        """Yield each key with a copy of its segment, all as of one moment."""
        state = self.copy()
        return ((key, state[key]) for key in state)

    def __getitem__(self, key: Any) -> _Part:
        with self._lock:
            return self._parts[names.plain(key, "key")]._copy()._publish()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return names.plain(key, "key") in self._parts

    def __len__(self) -> int:
        return len(self._parts)

    @property
    def overflow(self) -> _Part:
        """The rows of all keys that found no room."""
        with self._lock:
            return self._overflow._copy()._publish()

    def total(self) -> _Part:
        """All rows, `overflow` included."""
        with self._lock:
            total = self._overflow._copy()
            for key in self.keys():
                total._absorb(self._parts[key])
        return total._publish()

    def _clear(self) -> None:
        self._overflow = self._overflow._blank()
        self._overflow._retune(self._settings)
        self._parts: dict[Any, _Part] = {}

    def _absorb(self, other: Self) -> None:
        self._overflow._absorb(other._overflow)
        for key, part in other._parts.items():
            if key not in self._parts:
                self._parts[key] = self._overflow._blank()
            self._parts[key]._absorb(part)
        if len(self._parts) > self._max_segments:  # By sorted order, so that a + b equals b + a.
            for key in sorted(self._parts, key=names.sort_key)[self._max_segments :]:
                self._overflow._absorb(self._parts.pop(key))

    def _remove(self, earlier: Self) -> None:
        self._overflow._remove(earlier._overflow)
        for key, part in earlier._parts.items():
            self._parts.get(key, self._overflow)._remove(part)

    def _newest_time(self) -> float:
        return max(child._newest_time() for child in self._children())

    def _advance(self, time: float) -> None:
        for child in self._children():
            child._advance(time)

    def _children(self) -> list[_Part]:
        return [
            self._overflow,
            *(self._parts[key] for key in sorted(self._parts, key=names.sort_key)),
        ]

    def _retune(self, settings: Settings) -> None:
        if settings is not self._settings:
            for child in self._children():
                child._retune(settings)
            self._settings = settings

    def _tallies(self) -> Iterator[Tally]:
        for child in self._children():
            yield from child._tallies()

    def _totals(self) -> tuple[int, int]:
        rows, skipped = zip(*(child._totals() for child in self._children()), strict=True)
        return sum(rows), sum(skipped)

    def _parameters(self) -> dict[str, Any]:
        own = {"max_segments": self._max_segments, "template": self._overflow._parameters()}
        return super()._parameters() | own

    @classmethod
    def _build(cls, settings: Settings, parameters: dict[str, Any]) -> Self:
        return cls(build(settings, parameters["template"]), parameters["max_segments"])

    def _structure(self) -> Any:
        parts = [child._structure() for child in self._children()]
        return {"keys": [names.to_json(key) for key in self.keys()], "parts": parts}

    def _restore(self, structure: Any, records: Records) -> None:
        keys = [names.from_json(key) for key in structure["keys"]]
        require(len(set(keys)) == len(keys) <= self._max_segments, "its keys repeat or overflow")
        self._overflow._restore(structure["parts"][0], records)
        for key, part in zip(keys, structure["parts"][1:], strict=True):
            self._part(key)._restore(part, records)
