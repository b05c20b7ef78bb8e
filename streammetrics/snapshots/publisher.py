"""One process's file in a folder, and which of an object's rows belong in it."""

import logging
import time
from contextlib import suppress
from typing import NamedTuple

from streammetrics.snapshots import snapshot_file
from streammetrics.snapshots.compaction import Compactor
from streammetrics.snapshots.snapshot_file import ARCHIVE, WORKER
from streammetrics.snapshots.staging import FencedError, StagingFolder
from streammetrics.snapshots.storage import Folder, Prefix, Storage
from streammetrics.stores.state import State

logger = logging.getLogger("streammetrics")

_ATTEMPTS = 20


class Added(NamedTuple):
    """An object's own rows at some moment. They say nothing of another life, after a `reset`."""

    life: object
    rows: State


def without(state: State, part: State) -> State:
    """Leave a state as it is if the part is blank, which is usual and saves much time."""
    blank = not (part.rows or part.skipped) and part.structure() == part.blank().structure()
    return state if blank else state.less(part.retuned(state.settings))


class Publisher:
    """It touches nothing until the first `write`. One thread may use it at a time."""

    def __init__(self, storage: Storage, every: float, elsewhere: Added | None) -> None:
        self._storage, self._every, self._compactor = storage, every, Compactor(storage)
        self._elsewhere = elsewhere  # The rows that other files hold.
        self.written = elsewhere  # Those, and the rows in this file.
        self._writer, self._started = snapshot_file.new_name(), time.time()
        self._stem, self._has_file = WORKER + self._writer, False
        self._staging: StagingFolder | None = None
        self._resets = 0  # As of `written`.

    def write(self, added: Added, closed: bool) -> None:
        if isinstance(self._storage, Prefix):
            # An upload that reports failure may have arrived, but the next one replaces it.
            self._storage.put(f"{self._stem}.npz", self._packed(added, closed))
        else:
            self._publish(self._storage, added, closed)
        self._resets, self.written, self._has_file = self._resets_by(added), added, True
        try:
            self._compactor.compact(f"{self._stem}.npz", added.rows, closed)
        except (OSError, ValueError) as error:
            logger.warning("cannot compact %s: %r", self._storage.shown, str(error))

    def write_for_parent(self, added: Added) -> None:
        """Every child may do this, since each writes the same rows under the same name."""
        name, data = f"{self._stem}.npz", self._packed(added, closed=True)
        if isinstance(self._storage, Prefix):
            self._storage.put(name, data)
        elif self._staging:
            with suppress(FencedError):  # An earlier child wrote it, and it has been folded.
                self._staging.publish(name, data)

    def _resets_by(self, added: Added) -> int:
        return self._resets + bool(self.written and self.written.life is not added.life)

    def _packed(self, added: Added, closed: bool) -> bytes:
        own = added.rows
        if self._elsewhere and self._elsewhere.life is added.life:
            own = without(own, self._elsewhere.rows)
        writer = {"name": self._writer, "every": self._every, "closed": closed}
        more = {"foldable": isinstance(self._storage, Folder), "resets": self._resets_by(added)}
        return snapshot_file.to_bytes(own, self._started, [writer], **more)

    def _publish(self, folder: Folder, added: Added, closed: bool) -> None:
        for attempt in reversed(range(_ATTEMPTS)):
            data = self._packed(added, closed)
            self._staging = self._staging or StagingFolder(folder.path, self._stem)
            try:
                return self._staging.publish(f"{self._stem}.npz", data)
            except FencedError:
                if not self._has_file or self._was_taken_over(folder):
                    self._elsewhere, self._has_file = self.written, False
                    self._stem = WORKER + snapshot_file.new_name()
                self.forget()
                if not attempt:
                    raise

    def _was_taken_over(self, folder: Folder) -> bool:
        """If not, the folder was emptied or replaced, and the file is simply written again."""
        own, before, names = f"{self._stem}.npz", None, folder.names()
        while names != before:  # A listing in mid-fold might show neither.
            archives = [name for name in names if name.startswith(ARCHIVE)]
            if own in names or any(_may_hold(folder, archive, own) for archive in archives):
                return True
            before, names = names, folder.names()
        return False

    def forget(self) -> None:
        """Let go of the staging folder without removing it, as a forked child must."""
        drafts, self._staging = self._staging, None
        if drafts:
            drafts.forget()

    def close(self) -> None:
        drafts, self._staging = self._staging, None
        if drafts:
            drafts.close()


def _may_hold(folder: Folder, archive: str, name: str) -> bool:
    (data,) = folder.fetched([archive])
    if isinstance(data, FileNotFoundError | PermissionError):  # Folded again, or another user's.
        return False
    if isinstance(data, OSError):
        raise data
    try:
        return snapshot_file.may_hold(folder, archive, data, name)
    except ValueError:  # Readers leave a damaged archive out.
        return False
