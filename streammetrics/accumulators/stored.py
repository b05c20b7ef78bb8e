"""Objects that a shard can hold: saving, loading and pickling them."""

import importlib
import io
from abc import ABC, abstractmethod
from typing import IO, Any, ClassVar, Self, TypeVar, overload

from streammetrics.runtime.aliases import Json, PathLike
from streammetrics.shards import container, files, migrations, remote
from streammetrics.shards.container import Arrays

_Expected = TypeVar("_Expected", bound="Stored")


class Stored(ABC):
    """Subclasses name their stored type, ``stored_as="..."``, and the attributes that are ours."""

    _types: ClassVar[dict[str, type["Stored"]]] = {}
    _own_attributes: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, stored_as: str | None = None) -> None:
        super().__init_subclass__()
        if stored_as:
            Stored._types[stored_as] = cls

    @abstractmethod
    def _to_shard(self) -> tuple[Json, Arrays]: ...

    @classmethod
    @abstractmethod
    def _from_shard(cls, header: Json, arrays: Arrays, from_file: bool) -> Self: ...

    def to_bytes(self) -> bytes:
        """Return a shard, which `from_bytes` reads."""
        return container.pack(*self._to_shard())

    def save(self, path: PathLike) -> None:
        """Write a shard to `path`, a path or an fsspec URL, for `load`. It appears whole.

        >>> from streammetrics import BinaryMetrics
        >>> m = BinaryMetrics.from_counts([0.5], positives=[1], negatives=[2])
        >>> m.save("m.npz")
        >>> load("m.npz") == from_bytes(m.to_bytes()) == m
        True
        """
        files.write_atomically(path, self.to_bytes())

    def __reduce__(self) -> tuple[object, ...]:
        added = added_attributes(self)
        if not added and type(self) in Stored._types.values():
            return from_bytes, (self.to_bytes(),)
        return object.__new__, (type(self),), (self.to_bytes(), added)

    def __setstate__(self, state: tuple[bytes, dict[str, object]]) -> None:
        shard, added = state
        vars(self).update(vars(from_bytes(shard)) | added)


def added_attributes(obj: Stored) -> dict[str, object]:
    """What a subclass or a user has set."""
    return {name: value for name, value in vars(obj).items() if name not in obj._own_attributes}


def class_stored_as(name: str) -> type[Stored]:
    if name == "evaluation":  # The core does not import that class.
        importlib.import_module("streammetrics.evaluation")
    return Stored._types[name]


def _read(file: IO[bytes], source: str, expect: type | None, from_file: bool) -> Stored:
    with container.reading(source):
        header, arrays = migrations.upgraded(*container.unpack(file))
        found = class_stored_as(header["object"]["type"])._from_shard(header, arrays, from_file)
    if expect is not None and not isinstance(found, expect):
        raise ValueError(
            f"cannot load {source}: it holds {type(found).__name__}, not {expect.__name__}"
        )
    return found


@overload
def load(path: PathLike, expect: type[_Expected]) -> _Expected: ...
@overload
def load(path: PathLike, expect: None = None) -> Any: ...
def load(path: PathLike, expect: type[Stored] | None = None) -> Stored:
    """Read a shard. A damaged, foreign, oversized or newer one raises ValueError.

    Args:
        path: A path or an fsspec URL.
        expect: A class, such as `Window`. Any other then raises ValueError, and type checkers know
            the result.

    Returns:
        The object that was saved.

    >>> from streammetrics import BinaryMetrics
    >>> BinaryMetrics(thresholds=[0.7]).save("m.npz")
    >>> load("m.npz", expect=BinaryMetrics).thresholds
    (0.7,)
    """
    with files.opened(path) as file:
        return _read(file, remote.shown(path), expect, from_file=True)


@overload
def from_bytes(data: bytes | bytearray | memoryview, expect: type[_Expected]) -> _Expected: ...
@overload
def from_bytes(data: bytes | bytearray | memoryview, expect: None = None) -> Any: ...
def from_bytes(data: bytes | bytearray | memoryview, expect: type[Stored] | None = None) -> Stored:
    """Read what `to_bytes` returned, as `load` reads a file.

    Args:
        data: The shard.
        expect: As for `load`.

    >>> from streammetrics import BinaryMetrics
    >>> from_bytes(BinaryMetrics().to_bytes())
    <BinaryMetrics of 0 rows>
    """
    return _read(io.BytesIO(data), "the given bytes", expect, from_file=False)


# Pickles name these functions, so they must not depend on the file that they live in.
load.__module__ = from_bytes.__module__ = "streammetrics"
