"""Write this process's rows to a shared folder or an object store, in the background."""

from __future__ import annotations

import itertools
import logging
import threading
import weakref
from functools import partial
from typing import Self, cast

from streammetrics.accumulators.holder import Holder, Origins
from streammetrics.accumulators.mergeable import Mergeable, holder_of
from streammetrics.inputs.clock import duration
from streammetrics.runtime.aliases import Duration, PathLike
from streammetrics.runtime.forks import notice_fork
from streammetrics.runtime.signals import off_main_thread
from streammetrics.snapshots import lifecycle
from streammetrics.snapshots.publisher import Added, Publisher, without
from streammetrics.snapshots.storage import Prefix, Storage, storage_at
from streammetrics.stores.state import State

logger = logging.getLogger("streammetrics")

# By folder, what closed writers left there, which a later writer must not write again.
_left: weakref.WeakKeyDictionary[Holder[State], dict[str, Added | None]] = (
    weakref.WeakKeyDictionary()
)


def _added(whole: State, origins: Origins) -> Added:
    return Added(origins.life, without(whole, origins.foreign or whole.blank()))


class Snapshots:
    """Saves `obj` every `every` seconds and at exit; `load_folder` merges the files.

    Each process writes only the rows added in it, under a name of its own, and a forked child
    starts its own writer. So a server that preloads and forks, or restarts, counts nothing twice.
    Create it before the first update. A write that fails is logged, and the next makes up for it.

    Args:
        obj: An accumulator, Window, Decay or Segments.
        folder: Where all the writers of one model write: a path on a POSIX system, or an fsspec
            URL such as ``s3://bucket/live``.
        every: Seconds, or a timedelta.

    >>> from streammetrics import BinaryMetrics, load_folder
    >>> m = BinaryMetrics()
    >>> writer = Snapshots(m, "live")
    >>> m.update([0, 1], [0.2, 0.9])
    >>> writer.flush()
    >>> load_folder("live").count
    2
    >>> writer.close()  # The end of a `with` block does this too.
    """

    def __init__(self, obj: Mergeable, folder: PathLike, every: Duration = 10) -> None:
        if not isinstance(obj, Mergeable):
            raise TypeError(
                f"obj must be an accumulator, Window, Decay or Segments; got {obj!r:.100}. "
                "For a LabelJoin, pass its target"
            )
        notice_fork()
        holder, storage = holder_of(obj), storage_at(folder)
        others = cast(list[_Writer], lifecycle.writers)
        if any(w.holder is holder and w.storage.address == storage.address for w in others):
            raise ValueError(f"this object is already being written to {storage.shown}")
        _keep_foreign_rows(holder)
        self._writer = _Writer(holder, storage, duration(every, "every"))

    def flush(self) -> None:
        """Write a snapshot now. If that fails it raises OSError, and the rows are kept."""
        self._writer.write()

    def close(self) -> None:
        """Write a last snapshot and stop. If that fails it raises OSError, and goes on trying."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _keep_foreign_rows(holder: Holder[State]) -> None:
    with holder.lock:
        origins = holder.origins
        if origins.foreign is None:
            state = holder.frozen()
            if origins.foreign_rows not in (0, state.rows):
                raise ValueError(
                    "this object mixes loaded or inherited rows with new ones, which would be "
                    "counted twice. Create Snapshots before the first update"
                )
            foreign = state if origins.foreign_rows else state.blank()
            holder.origins = origins._replace(foreign=foreign)


class _Writer:
    """The thread behind `Snapshots`, and what `lifecycle` asks of it."""

    def __init__(self, holder: Holder[State], storage: Storage, every: float) -> None:
        self.holder, self.storage, self._every = holder, storage, every
        self._begin()
        try:
            # A folder that cannot be written must fail now, not in the background.
            self.write(closed=self._is_threadless)
        except BaseException:
            off_main_thread(self._stop)
            raise
        self._start_thread()
        lifecycle.opened(self)

    def _begin(self) -> None:
        self._turns, self._latest_turn = itertools.count(), -1
        self._writing, self._stopping = threading.RLock(), threading.Event()
        left = _left.get(self.holder, {}).get(self.storage.address)
        self._publisher = Publisher(self.storage, self._every, left)
        self._is_threadless = lifecycle.is_uwsgi_master()

    def _start_thread(self) -> None:
        if isinstance(self.storage, Prefix):
            self.storage.keep_thread(not self._is_threadless)  # None can be started at exit.
        if not self._is_threadless:
            threading.Thread(target=self._run, name="streammetrics-snapshots", daemon=True).start()

    def write_for_parent(self) -> None:
        """The master of uWSGI runs no exit hook either, so its own rows are left to its workers."""
        if not self._is_threadless:
            return
        added, written = _added(self.holder.frozen(), self.holder.origins), self._publisher.written
        if written is None or written.rows is not added.rows:
            try:
                self._publisher.write_for_parent(added)
            except OSError as error:
                logger.error("cannot write a snapshot to %s: %r", self.storage.shown, str(error))

    def restart_in_child(self) -> None:
        self._publisher.forget()
        self.holder.origins = self.holder.origins._replace(foreign=self.holder.frozen())
        self._begin()
        self._start_thread()

    def _run(self) -> None:
        failures = 0
        while not self._stopping.wait(self._every):
            try:
                self.write()
            except Exception as error:
                failures += 1
                message = "cannot write a snapshot to %s; will try again: %r"
                unforeseen = not isinstance(error, OSError)
                logger.error(message, self.storage.shown, str(error), exc_info=unforeseen)
            else:
                if failures:
                    logger.warning("snapshots reach %s again, with all rows", self.storage.shown)
                failures = 0

    def write(self, closed: bool = False, stop: bool = False) -> None:
        """A signal handler may come here with the object's lock held, or in the middle of a write.
        So writing happens on another thread, which never waits for the object."""
        with self.holder.lock:
            if self._stopping.is_set():
                return
            whole, origins, turn = self.holder.frozen(), self.holder.origins, next(self._turns)
        off_main_thread(partial(self._write_in_turn, turn, _added(whole, origins), closed, stop))

    def _write_in_turn(self, turn: int, added: Added, closed: bool, stop: bool) -> None:
        with self._writing:
            if self._stopping.is_set():
                return
            if turn > self._latest_turn:  # Else a later state has overtaken this one.
                self._latest_turn, self._latest = turn, added
            self._publisher.write(self._latest, closed)
            if stop:
                self._stop()

    def _stop(self) -> None:
        with self._writing:
            _left.setdefault(self.holder, {})[self.storage.address] = self._publisher.written
            self._stopping.set()
            self._publisher.close()

    def close(self) -> None:
        try:
            self.write(closed=True, stop=True)
        finally:
            if self._stopping.is_set():
                lifecycle.closed(self)

    def write_last(self, stop: bool) -> None:
        try:
            self.close() if stop else self.write(closed=True)
        except OSError as error:
            logger.error("cannot write the last snapshot to %s: %r", self.storage.shown, str(error))
