"""Where snapshots lie: a folder of a file system, or a prefix of an object store."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streammetrics.runtime.aliases import PathLike
from streammetrics.shards import remote

_DOWNLOADS_AT_ONCE = 16


class Stamp(NamedTuple):
    """What a listing says of a file. It changes whenever the file is replaced."""

    written_at: float
    size: int
    version: object
    owner: int | None = None


Listing = dict[str, Stamp]


def _is_shard(name: str) -> bool:
    return name.endswith(".npz") and not name.startswith(".")


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path, self.shown = Path(remote.local(path)).absolute(), os.fspath(path)
        self.address = str(self.path.resolve())

    def name_of(self, name: str) -> str:
        return os.path.join(self.shown, name)

    def names(self) -> list[str]:
        """The shards in order. A folder that is not there has none."""
        with suppress(FileNotFoundError):
            return sorted(filter(_is_shard, os.listdir(self.path)))
        return []

    def listing(self) -> Listing:
        found: Listing = {}
        for name in self.names():
            with suppress(FileNotFoundError):
                facts = os.stat(self.path / name)
                if stat.S_ISREG(facts.st_mode):
                    version = facts.st_ino, facts.st_ctime_ns
                    found[name] = Stamp(facts.st_mtime, facts.st_size, version, facts.st_uid)
        return found

    def fetched(self, names: Sequence[str]) -> Iterator[bytes | OSError]:
        for name in names:
            try:
                yield (self.path / name).read_bytes()
            except OSError as error:
                yield error

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


class Prefix:
    def __init__(self, url: PathLike) -> None:
        self.address = os.fspath(url).rstrip("/")
        self.shown = remote.shown(self.address)
        remote.resolved(self.address)  # An unknown scheme or a missing package fails now.

    def name_of(self, name: str) -> str:
        return f"{self.shown}/{name}"

    def listing(self) -> Listing:
        found: Listing = {}
        with suppress(FileNotFoundError), remote.reaching(self.address) as (store, path):
            store.invalidate_cache(path)
            for entry in store.ls(path, detail=True):
                name = entry["name"].rpartition("/")[2]
                if entry["type"] == "file" and _is_shard(name):
                    with suppress(FileNotFoundError):
                        written_at = store.modified(entry["name"]).timestamp()
                        found[name] = Stamp(written_at, entry["size"], repr(entry))
        return dict(sorted(found.items()))

    def fetched(self, names: Sequence[str]) -> Iterator[bytes | OSError]:
        for first in range(0, len(names), _DOWNLOADS_AT_ONCE):
            yield from remote.download_many(self.address, names[first : first + _DOWNLOADS_AT_ONCE])

    def keep_thread(self, running: bool) -> None:
        """Start or end the thread that talks to the store. Any use of the store starts it too."""
        from streammetrics.shards import loop

        if running:
            loop.running()
        else:
            remote.hang_up(self.address)

    def put(self, name: str, data: bytes) -> None:
        remote.upload(f"{self.address}/{name}", data)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), remote.reaching(self.address) as (store, path):
            store.rm_file(f"{path}/{name}")


Storage = Folder | Prefix


def storage_at(path: PathLike) -> Storage:
    return Prefix(path) if remote.is_url(path) else Folder(path)
