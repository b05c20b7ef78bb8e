"""Files behind a URL, through fsspec. An object store replaces a file in one step."""

import errno
import gc
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streammetrics.runtime.aliases import PathLike
from streammetrics.runtime.extras import needs_extra

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_FILE = "file://"
# A forked child that let go of its parent's clients would try to close their connections.
_clients: "dict[int, AbstractFileSystem]" = {}


def is_url(path: PathLike) -> bool:
    """Whether it is for fsspec. A `file://` URL is not; see `local`."""
    text = os.fspath(path)
    return bool(re.match(r"[\w+.:-]{2,}://", text)) and not text.startswith(_FILE)


def local(path: PathLike) -> str:
    return os.fspath(path).removeprefix(_FILE)


def shown(path: PathLike) -> str:
    """The path without any password, for messages and pages."""
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", os.fspath(path))


def resolved(url: str) -> "tuple[AbstractFileSystem, str]":
    """Ask again for each use: fsspec keeps one connection for each process."""
    with needs_extra("s3"):
        import fsspec
    from streammetrics.shards import loop  # Only now, since asyncio is slow to import.

    try:
        kind = fsspec.get_filesystem_class(url.partition(":")[0])
        options = {"loop": loop.running()} if kind.async_impl and "::" not in url else {}
        found: tuple[AbstractFileSystem, str] = fsspec.core.url_to_fs(url, **options)
    except ImportError as error:  # Its text names the package to install.
        raise ModuleNotFoundError(f"cannot reach {shown(url)}: {error}") from error
    if options:
        _clients[id(found[0])] = found[0]
    return found


def hang_up(url: str) -> None:
    """Close the client and end its thread, until the next use."""
    from streammetrics.shards import loop

    resolved(url)[0].clear_instance_cache()
    _clients.clear()
    gc.collect()
    loop.pause()


def _as_os_error(error: Exception, url: str) -> OSError:
    """Each store's client has exceptions of its own, few of which name the file."""
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such file, folder or bucket", shown(url))
    code = errno.EACCES if isinstance(error, PermissionError) else errno.EIO
    return OSError(code, str(error) or type(error).__name__, shown(url))


@contextmanager
def reaching(url: str) -> "Iterator[tuple[AbstractFileSystem, str]]":
    store, path = resolved(url)
    try:
        yield store, path
    except Exception as error:
        raise _as_os_error(error, url) from error


def download(url: str) -> bytes:
    with reaching(url) as (store, path):
        # With a start it is one request. Several could each get another version of the file.
        return bytes(store.cat_file(path, start=0))


def download_many(folder: str, names: Sequence[str]) -> list[bytes | OSError]:
    """As `download`, side by side where the store allows it."""
    with reaching(folder) as (store, path):
        paths = [f"{path}/{name}" for name in names]
        found = store.cat_ranges(paths, [0] * len(names), [None] * len(names), on_error="return")
    return [
        _as_os_error(data, f"{folder}/{name}") if isinstance(data, Exception) else data
        for name, data in zip(names, found, strict=True)
    ]


def upload(url: str, data: bytes) -> None:
    with reaching(url) as (store, path):
        store.pipe_file(path, data)
