"""Reading a folder of snapshots, without locks or writes."""

import math
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streammetrics.accumulators.holder import Origins
from streammetrics.accumulators.mergeable import Mergeable, like
from streammetrics.runtime.aliases import PathLike
from streammetrics.runtime.warn import warn_caller
from streammetrics.shards.records import Sums
from streammetrics.snapshots import summing
from streammetrics.snapshots.counters import Counters
from streammetrics.snapshots.fleet import Fleet, Writer
from streammetrics.snapshots.snapshot_file import (
    ARCHIVE,
    BENEFIT_OF_DOUBT,
    Snapshot,
    check_size,
    is_snapshot,
    parsed,
)
from streammetrics.snapshots.storage import Folder, Listing, Stamp, Storage, storage_at
from streammetrics.snapshots.summing import Total
from streammetrics.stores.state import State

_ATTEMPTS = 50
_LONG_READING = 0.3  # Seconds.
# Some stores keep times to the second, so a file this young may change and keep its stamp.
_SETTLING_SECONDS = 2.0


class _Known(NamedTuple):
    """What came of reading a file. With no stamp it is read again whatever the listing says."""

    stamp: Stamp | None
    snapshot: Snapshot | None
    problem: str | None = None
    digest: int | None = None  # Of its bytes.


class FolderReader:
    """Reads a folder or URL again and again, and each time only the files that have changed.

    It keeps every file's counts in memory, and adds up anew only the steps that have changed.
    The shards in `apart`, such as a reference, are passed over if they lie in the folder. So is
    a lone shard that equals `reference`.
    """

    def __init__(
        self, folder: PathLike, apart: Iterable[PathLike] = (), reference: Mergeable | None = None
    ) -> None:
        self._reference = reference
        self._storage, self._lock = storage_at(folder), threading.Lock()
        paths = (os.path.split(path) for path in apart)
        self._apart = {
            name for at, name in paths if storage_at(at).address == self._storage.address
        }
        self._known: dict[str, _Known] = {}
        self._strays: tuple[str, ...] = ()
        self._has_had_snapshots = False
        self._sums, self._counters = Sums(), Counters()
        self._backlog: dict[str, int] | None = None
        self._summed: tuple[list[Snapshot], list[Total]] = [], []

    def read(self) -> Fleet:
        """If the folder cannot be reached, that is a problem beside the last good data."""
        with self._lock:
            now, problems = time.time(), {}
            try:
                self._catch_up()
                if time.time() - now > _LONG_READING:  # What came meanwhile is quickly added.
                    now = time.time()
                    self._catch_up()
            except OSError as error:
                why = error.strerror or error
                problems[self._storage.shown] = f"cannot read {self._storage.shown}: {why}"
            try:
                return self._fleet(problems, now)
            except ValueError as error:  # Each file is sound, but their sum is past a limit.
                problems[self._storage.shown] = f"cannot add up {self._storage.shown}: {error}"
                return Fleet(problems=problems, folder=self._storage.shown)

    def _listing(self) -> Listing:
        return {n: stamp for n, stamp in self._storage.listing().items() if n not in self._apart}

    def _catch_up(self) -> None:
        """Start again if files were folded meanwhile. Nothing changes unless all goes well."""
        known, listing = dict(self._known), self._listing()
        for _ in range(_ATTEMPTS):
            self._has_had_snapshots |= any(map(is_snapshot, listing))
            wanted = listing
            if self._has_had_snapshots:
                wanted = {name: stamp for name, stamp in listing.items() if is_snapshot(name)}
            self._update(known, wanted)
            before, listing = listing, self._listing()
            if wanted.keys() <= listing.keys() and _archives(before) == _archives(listing):
                self._known = {name: known[name] for name in wanted}
                self._strays = tuple(name for name in before if name not in wanted)
                return
        raise OSError("its files keep being replaced")

    def _update(self, known: dict[str, _Known], listing: Listing) -> None:
        changed, now = [], time.time()
        for name, stamp in listing.items():
            if name not in known or known[name].stamp != stamp:
                try:
                    check_size(self._storage, name, stamp)
                    changed.append(name)
                except ValueError as error:
                    known[name] = _Known(stamp, None, str(error))
        for name, data in zip(changed, self._storage.fetched(changed), strict=True):
            stamp, earlier = listing[name], known[name].snapshot if name in known else None
            settled = stamp if abs(now - stamp.written_at) > _SETTLING_SECONDS else None
            if isinstance(data, OSError):
                problem = f"cannot read {self._storage.name_of(name)}: {data.strerror}"
                known[name] = _Known(None, earlier, problem)
                continue
            try:
                if not (earlier and (earlier.stamp, known[name].digest) == (stamp, hash(data))):
                    earlier = parsed(self._storage, name, stamp, data, earlier)
                known[name] = _Known(settled, earlier, None, hash(data))
            except ValueError as error:
                known[name] = _Known(settled, None, str(error))

    def _fleet(self, problems: dict[str, str], now: float) -> Fleet:
        readable = [known.snapshot for known in self._known.values() if known.snapshot]
        # A fold that stopped halfway leaves files that its archive holds too.
        replaced = {name for each in readable for name in each.replaces}
        snapshots = [each for each in readable if each.name not in replaced]
        strays = self._strays
        if len(snapshots) == 1 and self._is_reference(snapshots[0]):
            strays, snapshots = (snapshots[0].name,), []
        problems |= {
            n: k.problem for n, k in self._known.items() if k.problem and n not in replaced
        }
        rows = [each for each in snapshots if each.state.settings.task.labelled] or snapshots
        scores = [each for each in snapshots if not each.state.settings.task.labelled]
        kinds = [some for some in (rows, scores if len(rows) < len(snapshots) else []) if some]
        counters = self._counters.updated(snapshots)
        if self._backlog is None and self._storage.shown not in problems:
            self._backlog = counters
        writers = _writers(snapshots, self._counters, now)
        totals = self._totals(snapshots, kinds, any(writer.ahead for writer in writers))
        for name, why in (misfit for total in totals for misfit in total.misfits.items()):
            problems[name] = f"cannot load {self._storage.name_of(name)}: {why}"
        state, companion, *_ = [*(_as_object(total.state) for total in totals), None, None]
        written_at = {each.name: each.stamp.written_at for t in totals for each in t.merged}
        facts = problems, written_at, writers, strays, counters, self._storage.shown, now
        exists = not isinstance(self._storage, Folder) or os.path.exists(self._storage.path)
        return Fleet(state, companion, *facts, self._backlog, exists)

    def _is_reference(self, shard: Snapshot) -> bool:
        if self._reference is None or is_snapshot(shard.name):
            return False
        return _as_object(summing.sum_of([shard], Sums())) == self._reference

    def _totals(
        self, snapshots: list[Snapshot], kinds: list[list[Snapshot]], by_the_clock: bool
    ) -> list[Total]:
        before, totals = self._summed
        if by_the_clock or [*map(id, before)] != [*map(id, snapshots)]:
            totals = [summing.total_of(some, self._sums, time.time()) for some in kinds]
            self._sums.next_round()
            self._summed = [] if by_the_clock else snapshots, totals
        return totals if snapshots else []


def _archives(listing: Listing) -> list[str]:
    return [name for name in listing if name.startswith(ARCHIVE)]


def _as_object(state: State) -> Mergeable:
    return like(None, state, Origins(state.rows, from_file=True))


def _writers(snapshots: Sequence[Snapshot], counters: Counters, now: float) -> tuple[Writer, ...]:
    """Each writer as its latest file has it, less those that the others have long outlived."""
    found = []
    for snapshot in snapshots:
        ahead = summing.last_time(snapshot.state) - now if snapshot.state.ahead else 0.0
        late = counters.is_late(snapshot.name) and not snapshot.name.startswith(ARCHIVE)
        own = ahead, late, snapshot.state.settings.task.labelled
        found += [Writer(*writer[:4], *own) for writer in snapshot.writers]
    found.sort(key=lambda writer: (writer.written_at, writer.closed))
    latest = min(found[-1].written_at, now) if found else -math.inf
    return tuple(
        writer
        for _, writer in sorted({writer.name: writer for writer in found}.items())
        if writer.ahead or writer.age(latest) < BENEFIT_OF_DOUBT or not writer.overdue(latest)
    )


def load_folder(folder: PathLike) -> Any:
    """Merge the snapshots in a folder or under an fsspec URL or, if there are none, all `.npz`.

    A damaged or mismatched file raises ValueError. Other shards among snapshots are left out with
    a warning. Of labelled rows and a `ScoreHistogram` written side by side, it returns the first.

    Args:
        folder: A path or a URL.

    Returns:
        An object like those that were written, with the rows of all.

    >>> from streammetrics import BinaryMetrics, Snapshots
    >>> m = BinaryMetrics()
    >>> with Snapshots(m, "live"):
    ...     m.update([0, 1], [0.2, 0.9])
    >>> load_folder("live").count
    2
    """
    storage = storage_at(folder)
    listing = storage.listing()
    if listing and not any(map(is_snapshot, listing)):
        return _as_object(_sum_of_shards(storage, listing))
    fleet = FolderReader(folder).read()
    if fleet.problems:
        raise ValueError("; ".join(fleet.problems.values()))
    if fleet.state is None:
        if isinstance(storage, Folder):
            storage.path.stat()  # Say so if it is not even there.
        raise ValueError(f"{storage.shown} holds no snapshots (*.npz) yet")
    for caution in fleet.cautions():
        warn_caller(f"in {storage.shown}, {caution}", UserWarning)
    return fleet.state


def _sum_of_shards(storage: Storage, listing: Listing) -> State:
    """One at a time, since a job may leave more of them than memory holds."""
    total = None
    for name, stamp in listing.items():
        check_size(storage, name, stamp)
    for name, data in zip(listing, storage.fetched(list(listing)), strict=True):
        if isinstance(data, OSError):
            raise ValueError(f"cannot read {storage.name_of(name)}: {data.strerror}")
        state = summing.sum_of([parsed(storage, name, listing[name], data)], Sums())
        try:
            total = state if total is None else total + state
        except ValueError as error:
            raise ValueError(f"cannot load {storage.name_of(name)}: {error}") from None
    assert total is not None
    return total
