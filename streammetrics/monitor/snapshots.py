"""Write this process's rows to a shared folder, in the background."""

import atexit
import logging
import multiprocessing.util
import os
import secrets
import threading
from pathlib import Path
from typing import IO, Self

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.inputs.clock import Duration, duration
from streammetrics.monitor.folder import retire_dead_workers, try_lock
from streammetrics.shards import container

logger = logging.getLogger("streammetrics")


class Snapshots:
    """Saves `obj` to `folder` every `every` seconds and at exit; `load_folder` merges the files.

    Each process writes only the rows added in it, under a name of its own, and a forked child
    starts its own writer. So a server that preloads and forks, or restarts, counts nothing twice.
    Create it before the first update. It needs a POSIX system.
    """

    _obj: Mergeable
    _folder: Path

    def __init__(self, obj: Mergeable, folder: container.PathLike, every: Duration = 10) -> None:
        if not isinstance(obj, Mergeable):
            raise TypeError(
                f"obj must be an accumulator, Window, Decay or Segments; got {obj!r:.100}. "
                "For a LabelJoin, pass its target"
            )
        if any(writer._obj is obj and writer._folder == Path(folder).resolve() for writer in _open):
            raise ValueError(f"this object is already being written to {os.fspath(folder)}")
        self._obj, self._folder, self._every = obj, Path(folder).resolve(), duration(every, "every")
        self._folder.mkdir(parents=True, exist_ok=True)
        with obj._lock:
            origins = obj._origins
            if None not in origins.baselines:
                if origins.foreign_rows not in (0, obj.count):
                    raise ValueError(
                        "this object mixes loaded or inherited rows with new ones, which would be "
                        "counted twice. Create Snapshots before the first update"
                    )
                origins.baselines[None] = obj._copy() if origins.foreign_rows else obj._blank()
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

    def _start(self) -> None:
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
        self._obj._origins.baselines = {None: self._obj._copy()}
        self._start()

    def _run(self) -> None:
        while not self._stopping.wait(self._every):
            try:
                self.flush()
            except Exception:
                logger.exception("cannot write a snapshot to %s; will try again", self._folder)

    def flush(self) -> None:
        """Write a snapshot now."""
        self._write()

    def _write(self) -> Mergeable | None:
        """Return the whole state as it was written, unless this writer is closed."""
        with self._writing:
            if self._stopping.is_set():
                return None
            self._folder.mkdir(parents=True, exist_ok=True)
            self._hold_name()
            with self._obj._lock:
                whole, baselines = self._obj._copy(), self._obj._origins.baselines
                baselines.setdefault(None, whole._blank())  # `reset` forgets it.
                baseline = baselines.get(self._folder, baselines[None])._copy()
            own = whole
            if baseline != baseline._blank():
                own = whole._copy()
                baseline._retune(own._settings)
                own._remove(baseline)
            own.save(self._folder / f"{self._name}.npz")
            retire_dead_workers(self._folder, own)
            return whole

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
        with self._writing:
            if (written := self._write()) is not None:
                with self._obj._lock:  # A later writer must not write these rows again.
                    self._obj._origins.baselines[self._folder] = written
            self._stopping.set()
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
