"""Write this process's rows to a shared folder, in the background."""

import atexit
import itertools
import logging
import multiprocessing.util
import os
import secrets
import threading
import weakref
from pathlib import Path
from typing import IO, NamedTuple, Self

from streammetrics.accumulators.holder import Holder
from streammetrics.accumulators.mergeable import Mergeable, holder_of
from streammetrics.aliases import Duration, PathLike
from streammetrics.inputs.clock import duration
from streammetrics.monitor.folder import retire_dead_workers, try_lock
from streammetrics.shards import container, files, records
from streammetrics.stores.state import State

logger = logging.getLogger("streammetrics")


class _Written(NamedTuple):
    """An object's own rows at some moment. They say nothing of another life, after a `reset`."""

    life: object
    rows: State


# By folder, what closed writers left there, which a later writer must not write again.
_left: "weakref.WeakKeyDictionary[Holder[State], dict[Path, _Written]]" = (
    weakref.WeakKeyDictionary()
)


def _without(state: State, part: State) -> State:
    """Leave a state as it is if the part is blank, which is usual and saves much time."""
    blank = not (part.rows or part.skipped) and part.structure() == part.blank().structure()
    return state if blank else state.less(part.retuned(state.settings))


class Snapshots:
    """Saves `obj` to `folder` every `every` seconds and at exit; `load_folder` merges the files.

    Each process writes only the rows added in it, under a name of its own, and a forked child
    starts its own writer. So a server that preloads and forks, or restarts, counts nothing twice.
    Create it before the first update. It needs a POSIX system.
    """

    _holder: Holder[State]
    _folder: Path

    def __init__(self, obj: Mergeable, folder: PathLike, every: Duration = 10) -> None:
        if not isinstance(obj, Mergeable):
            raise TypeError(
                f"obj must be an accumulator, Window, Decay or Segments; got {obj!r:.100}. "
                "For a LabelJoin, pass its target"
            )
        holder, resolved = holder_of(obj), Path(folder).resolve()
        if any(writer._holder is holder and writer._folder == resolved for writer in _open):
            raise ValueError(f"this object is already being written to {os.fspath(folder)}")
        self._holder, self._folder, self._every = holder, resolved, duration(every, "every")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._keep_foreign_rows()
        self._claim: IO[bytes] | None = None
        self._start()
        try:
            self.flush()  # A folder that cannot be written must fail now, not in the background.
        except BaseException:
            self._stopping.set()
            raise
        _open.append(self)
        self._close_with_multiprocessing_child()
        multiprocessing.util.register_after_fork(self, Snapshots._close_with_multiprocessing_child)

    def _keep_foreign_rows(self) -> None:
        with self._holder.lock:
            origins = self._holder.origins
            if origins.foreign is None:
                state = self._holder.frozen()
                if origins.foreign_rows not in (0, state.rows):
                    raise ValueError(
                        "this object mixes loaded or inherited rows with new ones, which would be "
                        "counted twice. Create Snapshots before the first update"
                    )
                foreign = state if origins.foreign_rows else state.blank()
                self._holder.origins = origins._replace(foreign=foreign)

    def _start(self) -> None:
        self._turns, self._latest_turn = itertools.count(), -1
        self._name = f"worker-{os.getpid()}-{secrets.token_hex(6)}"
        self._writing, self._stopping = threading.RLock(), threading.Event()
        threading.Thread(target=self._run, name="streammetrics-snapshots", daemon=True).start()

    def _close_with_multiprocessing_child(self) -> None:
        """Those end without running `atexit`."""
        multiprocessing.util.Finalize(None, self.close, exitpriority=0)

    def _restart_in_child(self) -> None:
        if self._claim:
            self._claim.close()  # The parent's copy keeps the lock.
            self._claim = None
        holder = self._holder
        holder.origins = holder.origins._replace(foreign=holder.frozen())
        self._start()

    def _run(self) -> None:
        while not self._stopping.wait(self._every):
            try:
                self.flush()
            except Exception:
                logger.exception("cannot write a snapshot to %s; will try again", self._folder)

    def flush(self) -> None:
        """Write a snapshot now."""
        self._write(last=False)

    def _write(self, last: bool) -> None:
        """No thread waits for the object while it holds `_writing`. A signal handler may come here
        with the object's lock held, and would wait for that thread in turn."""
        if self._stopping.is_set():
            return
        with self._holder.lock:
            whole, origins, turn = self._holder.frozen(), self._holder.origins, next(self._turns)
        added = own = _without(whole, origins.foreign or whole.blank())
        left = _left.get(self._holder, {}).get(self._folder)
        if left and left.life is origins.life:
            own = _without(added, left.rows)
        data = container.pack(*records.to_shard(own))
        with self._writing:
            if self._stopping.is_set():
                return
            if turn > self._latest_turn:  # Else a later state has overtaken this one.
                self._latest_turn, self._latest = turn, (data, _Written(origins.life, added))
            self._folder.mkdir(parents=True, exist_ok=True)
            self._hold_name()
            self._write_latest()
            retire_dead_workers(self._folder, own)
            if last:
                _left.setdefault(self._holder, {})[self._folder] = self._latest[1]
                self._stopping.set()

    def _write_latest(self) -> None:
        """Go on until no signal handler has written a later state in the middle of this one."""
        written = None
        while written is not self._latest:
            written = self._latest
            files.write_atomically(self._folder / f"{self._name}.npz", written[0])

    def _hold_name(self) -> None:
        path = self._folder / f"{self._name}.lock"
        if self._claim is None or not path.exists():
            # Locked before it gets its name, or another worker could take this one for dead.
            draft = path.with_name(f".{path.name}.tmp")
            if self._claim:
                self._claim.close()
            self._claim = try_lock(draft)
            draft.replace(path)

    def close(self) -> None:
        """Write a last snapshot and stop."""
        self._write(last=True)
        with self._writing:
            if self in _open:
                _open.remove(self)
            if self._claim:
                self._claim.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


_open: list[Snapshots] = []


@atexit.register
def _close_all() -> None:
    for writer in list(_open):
        try:
            writer.close()
        except OSError:
            logger.exception("cannot write the last snapshot to %s", writer._folder)


def _restart_all() -> None:
    for writer in _open:
        writer._restart_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
