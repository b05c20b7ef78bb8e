"""Replacing a file so that neither a crash nor a power cut leaves half of it."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from streammetrics.runtime.aliases import PathLike
from streammetrics.shards import remote


@contextmanager
def staged(path: PathLike, data: bytes) -> Iterator[None]:
    """Write `data` beside `path`, and move it into place if the block ends without an error."""
    if remote.is_url(path):
        yield
        remote.upload(os.fspath(path), data)
        return
    target = Path(os.path.realpath(remote.local(path)))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        try:
            write_synced(draft, data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        if target.exists():
            shutil.copymode(target, draft)
        yield
        os.replace(draft, target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_synced(path: Path, data: bytes) -> None:
    with open(path, "xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """A rename is on the disk only once its folder is."""
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: PathLike, data: bytes) -> None:
    with staged(path, data):
        pass


def opened(path: PathLike) -> IO[bytes]:
    if remote.is_url(path):
        return io.BytesIO(remote.download(os.fspath(path)))
    return open(remote.local(path), "rb")
