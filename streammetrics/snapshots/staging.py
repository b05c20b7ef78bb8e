"""Stopping a writer for certain, without trusting any lock.

A process drafts its files in a hidden staging folder of its own, and renames them from there. Once
another has removed that folder, which fails unless it is empty, the writer is fenced: no draft can
be made or renamed. The file is then final, and is the last one that its writer knows it published.
So a writer that was wrongly taken for dead knows which rows have been taken over, and goes on with
the rest.

The lock on a staging folder is only a hint of whether its writer lives.
"""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streammetrics.shards import files

_SUFFIX = ".desk"  # Writers of every format look for this.
_ATTEMPTS = 100


class FencedError(OSError):
    """Nothing was published, and nothing more can be."""


def _path(folder: Path, name: str) -> Path:
    return folder / f".{name}{_SUFFIX}"


def _try_lock(descriptor: int) -> bool | None:
    """None where the system or the file system has no locks."""
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):
        return None
    return True


@contextmanager
def locked(path: Path) -> Iterator[bool | None]:
    descriptor = os.open(path, os.O_RDONLY)
    mine = _try_lock(descriptor)
    try:
        yield mine
    finally:
        if mine:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a fork shares it.
        os.close(descriptor)


class StagingFolder:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._path = folder, _path(folder, name)
        self._descriptor: int | None = None
        self._path.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # Removed already, as publishing will find.
            self._descriptor = os.open(self._path, os.O_RDONLY)
            _try_lock(self._descriptor)

    def publish(self, name: str, data: bytes, written_at: float | None = None) -> None:
        draft = self._path / secrets.token_hex(4)
        try:
            files.write_synced(draft, data)
            if written_at is not None:
                os.utime(draft, (written_at, written_at))
            os.replace(draft, self._folder / name)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise OSError(error.errno, error.strerror, str(self._folder / name)) from None
            _remove(self._path)  # If only the draft is gone, finish what was begun.
            raise FencedError(f"{self._path} keeps being removed") from None
        files.sync_folder(self._folder)

    def forget(self) -> None:
        """Leave the staging folder as it is. In a forked child, the parent keeps the lock."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def close(self) -> None:
        try:
            _remove(self._path)
        finally:
            self.forget()


def names_in(folder: Path) -> set[str]:
    hidden = (name for name in os.listdir(folder) if name.startswith("."))
    return {name[1:].removesuffix(_SUFFIX) for name in hidden if name.endswith(_SUFFIX)}


def facts_of(folder: Path, name: str) -> os.stat_result | None:
    try:
        return _path(folder, name).stat()
    except FileNotFoundError:
        return None


def is_unlocked(folder: Path, name: str) -> bool | None:
    with suppress(FileNotFoundError), locked(_path(folder, name)) as mine:
        return mine
    return True


def remove(folder: Path, name: str) -> None:
    _remove(_path(folder, name))


def _remove(drafts: Path) -> None:
    for attempt in reversed(range(_ATTEMPTS)):
        try:
            for draft in os.listdir(drafts):
                (drafts / draft).unlink(missing_ok=True)
            return drafts.rmdir()
        except FileNotFoundError:
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or not attempt:
                raise
