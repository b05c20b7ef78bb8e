"""What every stateful object shares: merging, equality, copies and shards."""

import io
import math
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, ClassVar, Self, TypeVar

from streammetrics.accumulators.origins import Origins
from streammetrics.binning.bins import Bins
from streammetrics.inputs.batch import Batch, line_up
from streammetrics.inputs.checking import checked_chunks
from streammetrics.inputs.settings import Settings, mismatch
from streammetrics.limits import check_rows
from streammetrics.locks import cached, next_lock
from streammetrics.shards import container
from streammetrics.shards.records import Records, to_arrays
from streammetrics.stores.rows import Rows, encode
from streammetrics.stores.tally import Tally

# Large, since each chunk costs some time per segment and step, or per column.
SCORES_PER_CHUNK = 1 << 20


class Stored(ABC):
    """An object that a shard can hold. Subclasses name their stored type: ``stored_as="..."``."""

    _types: ClassVar[dict[str, type["Stored"]]] = {}
    _stored_as: ClassVar[str]

    def __init_subclass__(cls, stored_as: str | None = None) -> None:
        super().__init_subclass__()
        if stored_as:
            cls._stored_as = stored_as
            Stored._types[stored_as] = cls

    @abstractmethod
    def _to_shard(self) -> tuple[dict[str, Any], container.Arrays]: ...

    @classmethod
    @abstractmethod
    def _from_shard(cls, header: dict[str, Any], records: Records) -> Self: ...

    def to_bytes(self) -> bytes:
        """Return a shard, which `from_bytes` reads."""
        return container.pack(*self._to_shard())

    def save(self, path: container.PathLike) -> None:
        """Write a shard file, which `load` reads. The write is atomic."""
        container.write_atomically(path, self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)


class Mergeable(Stored):
    """State that adds up. ``+`` is associative and commutative, and `empty()` is its identity.

    Public methods take the lock; private ones expect it to be held. Containers keep private
    children, which their own lock covers, and hand out only copies.
    """

    _settings: Settings
    _lock: threading.RLock

    def _start(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = next_lock()
        self._clear()

    @cached
    def _origins(self) -> Origins:
        return Origins()

    @abstractmethod
    def _clear(self) -> None:
        """Set every attribute that holds state to a new, empty value."""

    @abstractmethod
    def _absorb(self, other: Self) -> None:
        """Add an object with the same settings, and share nothing mutable with it."""

    @abstractmethod
    def _remove(self, earlier: Self) -> None:
        """Take out an earlier copy of this object."""

    @abstractmethod
    def _retune(self, settings: Settings) -> None:
        """Move to settings that differ at most in `on_invalid` and by lacking thresholds."""

    @abstractmethod
    def _tallies(self) -> Iterator[Tally]:
        """Yield the tallies in the order of the shard."""

    @abstractmethod
    def _receive(self, rows: Rows, key_names: list[Any] | None = None) -> None: ...

    def _parameters(self) -> dict[str, Any]:
        """Whatever, beyond the settings, must agree for a merge."""
        return {"type": self._stored_as}

    @classmethod
    @abstractmethod
    def _build(cls, settings: Settings, parameters: dict[str, Any]) -> Self:
        """Return an empty object from its `_parameters`."""

    def _structure(self) -> Any:
        """The state that is not in tallies, as JSON."""
        return None

    @abstractmethod
    def _restore(self, structure: Any, records: Records) -> None: ...

    def _blank(self) -> Self:
        blank = object.__new__(type(self))
        blank.__dict__.update(self.__dict__)
        blank.__dict__.pop("_origins", None)
        blank._start(self._settings)
        return blank

    def _copy(self) -> Self:
        twin = self._blank()
        twin._absorb(self)
        return twin

    def _publish(self) -> Self:
        """Mark an object as one that the user holds."""
        _held_by_users[id(self)] = self
        return self

    def _newest_time(self) -> float:
        return -math.inf

    def _advance(self, time: float) -> None:
        """Let go of whatever a row at this time would make too old."""

    def _place(self, batch: Batch, time: Any, key: Any) -> None:
        """Attach times and keys to a batch, where this object has a use for them."""
        if time is not None:
            raise TypeError("time= needs a Window or a Decay")

    def _line_up(
        self, y_true: Any, y_score: Any, weight: Any, mask: Any, time: Any = None, key: Any = None
    ) -> Batch:
        if self._settings.kind == "scores":
            if y_true is not None and y_score is not None:
                raise TypeError("a ScoreHistogram takes scores alone, without labels")
            y_true, y_score = None, y_true if y_score is None else y_score
        batch = line_up(self._settings, y_true, y_score, weight, mask)
        self._place(batch, time, key)
        return batch

    def _add_batch(self, batch: Batch) -> None:
        with self._lock:
            for chunk in checked_chunks(self._settings, batch, SCORES_PER_CHUNK):
                self._receive(encode(self._settings, chunk), batch.key_names)

    def _totals(self) -> tuple[int, int]:
        tallies = list(self._tallies())
        return sum(t.rows for t in tallies), sum(t.skipped for t in tallies)

    @property
    def count(self) -> int:
        """The number of rows held, whatever their weights."""
        with self._lock:
            return self._totals()[0]

    @property
    def skipped(self) -> int:
        """The number of bad rows that ``on_invalid="skip"`` left out."""
        with self._lock:
            return self._totals()[1]

    @property
    def nbytes(self) -> int:
        """The memory that the counts take. Edges are shared and not included."""
        with self._lock:
            return sum(tally.nbytes for tally in self._tallies())

    @property
    def bins(self) -> Bins:
        """The bins, with the edges that `thresholds` added."""
        return self._settings.bins

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds at which counts are exact."""
        return self._settings.thresholds

    def empty(self) -> Self:
        """Return an object with the same settings and no rows."""
        with self._lock:
            return self._blank()._publish()

    def copy(self) -> Self:
        """Return an independent object with the same settings and rows."""
        with self._lock:
            twin = self._copy()
            twin._origins = Origins(self._origins.foreign_rows, self._origins.from_file)
        return twin._publish()

    def reset(self) -> None:
        """Forget all rows."""
        with self._lock:
            self._clear()
            self._origins = Origins()

    def _shared_settings(self, other: "Mergeable") -> Settings:
        if not isinstance(other, Mergeable):
            raise TypeError(f"cannot merge {type(self).__name__} with {type(other).__name__}")
        if other._stored_as != self._stored_as:
            raise mismatch("kind", type(self).__name__, type(other).__name__)
        _check_parameters(self._parameters(), other._parameters())
        return self._settings.shared_with(other._settings)

    def __iadd__(self, other: Self) -> Self:
        if not isinstance(other, Mergeable):
            return NotImplemented
        with other._lock:
            addend, origins = other._copy(), other._origins
        with self._lock:
            settings = self._shared_settings(addend)
            for mine, theirs in zip(self._totals(), addend._totals(), strict=True):
                check_rows(mine + theirs)
            self._retune(settings)
            addend._retune(settings)
            self._absorb(addend)
            if origins.from_file and origins.foreign_rows == addend._totals()[0]:
                self._origins.foreign_rows += origins.foreign_rows
                self._origins.from_file = True
                for baseline in self._origins.baselines.values():
                    baseline._retune(settings)
                    baseline._absorb(addend)
        return self

    def __add__(self, other: Self) -> Self:
        return self.copy().__iadd__(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from 0."""
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mergeable):
            return NotImplemented
        a, b = self.copy(), other.copy()
        return (
            a._parameters() == b._parameters()
            and a._settings.equivalent(b._settings)
            and a._structure() == b._structure()
            and all(map(Tally.same_counts, a._tallies(), b._tallies()))
        )

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.count:,} rows>"

    def _to_shard(self) -> tuple[dict[str, Any], container.Arrays]:
        state = self.copy()
        header = {
            "object": state._parameters(),
            "settings": state._settings.to_json(),
            "state": state._structure(),
        }
        return header, to_arrays(list(state._tallies()))

    @classmethod
    def _from_shard(cls, header: dict[str, Any], records: Records) -> Self:
        state = cls._build(Settings.from_json(header["settings"]), header["object"])
        state._restore(header["state"], records)
        records.check_all_read()
        state._origins = Origins(state.count)
        check_rows(state._origins.foreign_rows)
        return state._publish()

    def state_dict(self) -> dict[str, Any]:
        """Return the state in plain types, which ``torch.load(weights_only=True)`` accepts."""
        return {"shard": self.to_bytes()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the rows and `thresholds` with those of a `state_dict` that could be merged."""
        if "shard" not in state:
            raise ValueError(
                f"expected a state_dict() with the key 'shard'; got {list(state)!r:.200}"
            )
        loaded = from_bytes(state["shard"])
        with self._lock:
            self._shared_settings(loaded)
            settings = loaded._settings.with_on_invalid(self._settings.on_invalid)
            loaded._retune(settings)
            self._settings = settings
            self.reset()
            self._absorb(loaded)
            self._origins = Origins(loaded.count, baselines={None: loaded})


def _check_parameters(mine: dict[str, Any], theirs: dict[str, Any]) -> None:
    for name, value in mine.items():
        if isinstance(value, dict):
            _check_parameters(value, theirs[name])
        elif value != theirs[name]:
            raise mismatch("kind" if name == "type" else name, value, theirs[name])


def build(settings: Settings, parameters: dict[str, Any]) -> Any:
    """Return the empty object that a shard's header describes."""
    return Stored._types[parameters["type"]]._build(settings, parameters)  # type: ignore[attr-defined]


_held_by_users: weakref.WeakValueDictionary[int, Mergeable] = weakref.WeakValueDictionary()


def _note_inherited_rows() -> None:
    for state in list(_held_by_users.values()):
        state._origins = Origins(state._totals()[0])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_inherited_rows)

_State = TypeVar("_State", bound=Mergeable)


def merge(states: Iterable[_State]) -> _State:
    """Add up accumulators, windows or segments one at a time, leaving each unchanged."""
    total = None
    for state in states:
        if not isinstance(state, Mergeable):
            raise TypeError(f"cannot merge a {type(state).__name__}; load() a shard file first")
        if total is None:
            total = state.copy()
        else:
            total += state
    if total is None:
        raise ValueError("nothing to merge: give at least one accumulator")
    return total


def read_shard(file: IO[bytes], source: str) -> tuple[Any, dict[str, Any]]:
    with container.reading(source):
        header, arrays = container.unpack(file)
        kind = Stored._types[header["object"]["type"]]
        return kind._from_shard(header, Records(arrays)), header


def load(path: container.PathLike) -> Any:
    """Read a shard file. A damaged, foreign, oversized or newer one raises ValueError."""
    with open(path, "rb") as file:
        state = read_shard(file, os.fspath(path))[0]
    if isinstance(state, Mergeable):
        state._origins.from_file = True
    return state


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Read what `to_bytes` returned."""
    return read_shard(io.BytesIO(data), "the given bytes")[0]


# Pickles name this function, so they must not depend on the file that it lives in.
from_bytes.__module__ = "streammetrics"
