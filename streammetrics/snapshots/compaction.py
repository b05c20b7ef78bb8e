"""What writers do so that the files of ended ones do not pile up: fold them, or let them age out.

An archive, `retired-NAME.npz`, lists the files that it replaces, so a crash between writing it and
deleting them counts nothing twice. A user folds only that user's files.

`staging` says how a writer is stopped before its file is folded. One that then finds neither its
old file nor an archive that names it knows that the folder was emptied, and writes all its rows
again. An archive names the last 256 files, and one with that many may hold any.
"""

import math
import time
from contextlib import closing, suppress
from typing import NamedTuple

from streammetrics.shards.records import Sums
from streammetrics.snapshots import snapshot_file, staging, summing
from streammetrics.snapshots.snapshot_file import ARCHIVE, BENEFIT_OF_DOUBT, WORKER, Snapshot
from streammetrics.snapshots.staging import FencedError, StagingFolder
from streammetrics.snapshots.storage import Folder, Listing, Stamp, Storage
from streammetrics.stores.state import State

# Folding runs in a serving process. Larger files whose rows age are left to do so.
_MOST_BYTES_THAT_AGE = 1 << 18
_MOST_BYTES_AT_ONCE = 1 << 22
_LOOKS_PER_LIFETIME = 6


def _read(storage: Storage, name: str, stamp: Stamp) -> Snapshot | None:
    """A damaged file stays, for readers to report."""
    with suppress(ValueError):
        snapshot_file.check_size(storage, name, stamp)
        (data,) = storage.fetched([name])
        if isinstance(data, bytes):
            return snapshot_file.parsed(storage, name, stamp, data)
        if not isinstance(data, FileNotFoundError | PermissionError):
            raise data
    return None


class _Expiry(NamedTuple):
    """A file may go once both the folder's clock and the newest row have passed these."""

    clock: float
    newest: float


class Compactor:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._next_look = storage, -math.inf
        self._unfoldable: dict[str, Stamp] = {}
        self._overdue: dict[tuple[str, Stamp], _Expiry | None] = {}

    def compact(self, own_file: str, model: State, last: bool) -> None:
        """Call it just after writing `own_file`, whose time then stands for the folder's clock."""
        lifetime, storage = summing.lifetime(model), self._storage
        look = lifetime < math.inf and (last or time.monotonic() >= self._next_look)
        if not (look or isinstance(storage, Folder)):
            return
        listing = storage.listing()
        if (own := listing.get(own_file)) is None:
            return
        if look:
            self._next_look = time.monotonic() + lifetime / _LOOKS_PER_LIFETIME
            self._age_out(listing, own.written_at, model)
        if isinstance(storage, Folder):
            self._retire(storage, listing, own, lifetime < math.inf)

    def _age_out(self, listing: Listing, now: float, model: State) -> None:
        """A file goes at the second look, so not just as all writers return from an outage."""
        lifetime, seen = summing.lifetime(model), self._overdue
        self._overdue = {
            file: seen.get(file)
            for file in listing.items()
            if snapshot_file.is_snapshot(file[0]) and now - file[1].written_at > lifetime
        }
        for file in sorted(self._overdue.keys() & seen.keys(), key=lambda file: file[0]):
            expiry = self._overdue[file] = seen[file] or self._expiry(*file, lifetime)
            if now > expiry.clock and model.newest >= expiry.newest:
                with suppress(PermissionError):  # It is another user's.
                    self._storage.delete(file[0])
                del listing[file[0]]

    def _expiry(self, name: str, stamp: Stamp, least: float) -> _Expiry:
        if (snapshot := _read(self._storage, name, stamp)) is None:
            return _Expiry(math.inf, math.inf)
        state = snapshot.state
        lifetime = max(summing.lifetime(state), least)
        doubt = 0 if all(writer.closed for writer in snapshot.writers) else BENEFIT_OF_DOUBT
        newest = summing.last_time(state) + lifetime if state.rows else -math.inf
        return _Expiry(stamp.written_at + max(lifetime, doubt), newest)

    def _retire(self, folder: Folder, listing: Listing, own: Stamp, ages: bool) -> None:
        taken = staging.names_in(folder.path)  # After the listing, so no file is newer than this.
        for name in [name for name in taken if name.startswith(WORKER)]:
            if _seems_dead(folder, name, own):
                staging.remove(folder.path, name)
                taken.remove(name)
        self._unfoldable = {n: s for n, s in self._unfoldable.items() if listing.get(n) == s}
        ended = [
            name
            for name, stamp in listing.items()
            if name.startswith(WORKER)
            and name.removesuffix(".npz") not in taken
            and self._is_worth_reading(name, stamp, own, ages)
        ]
        if not ended:
            return
        with staging.locked(folder.path) as mine:  # Only to spare work that would be undone.
            turn = ARCHIVE + snapshot_file.new_name()
            if mine is not False:
                with closing(StagingFolder(folder.path, turn)) as drafts, suppress(FencedError):
                    _stop_other_folds(folder, turn, own)
                    self._fold(folder, drafts, ended, own, ages)

    def _is_worth_reading(self, name: str, stamp: Stamp, own: Stamp, ages: bool) -> bool:
        small = not ages or stamp.size <= _MOST_BYTES_THAT_AGE
        return small and stamp.owner == own.owner and name not in self._unfoldable

    def _fold(
        self, folder: Folder, drafts: StagingFolder, ended: list[str], own: Stamp, ages: bool
    ) -> None:
        listing = _without_leftovers(folder, own)
        files: list[Snapshot] = []
        archives = [name for name in listing if name.startswith(ARCHIVE)]
        room = _MOST_BYTES_AT_ONCE
        for name in archives + [name for name in ended if name in listing]:
            stamp = listing[name]
            if room <= 0 or not self._is_worth_reading(name, stamp, own, ages):
                continue
            snapshot = _read(folder, name, stamp)
            # A fast clock's file stays, so that it is reported under its writer's name.
            if snapshot and snapshot.foldable and not snapshot.state.ahead:
                files.append(snapshot)
                room -= stamp.size * name.startswith(WORKER)
            else:
                self._unfoldable[name] = stamp
        for group in summing.alike_groups(files):
            if len(group) > 1 or group[0].name.startswith(WORKER):
                written_at = max(each.stamp.written_at for each in group)
                name = f"{ARCHIVE}{snapshot_file.new_name()}.npz"
                drafts.publish(name, _archive(group, own.written_at), written_at)
                for each in group:
                    folder.delete(each.name)


def _seems_dead(folder: Folder, name: str, own: Stamp) -> bool:
    """Locks may be local to each host, so a writer elsewhere must also have been long silent."""
    facts = staging.facts_of(folder.path, name)
    if facts is None or facts.st_uid != own.owner:
        return False
    if own.written_at - facts.st_mtime > BENEFIT_OF_DOUBT:
        return staging.is_unlocked(folder.path, name) is not False
    is_here = name.endswith(f"@{snapshot_file.this_host()}")
    return is_here and bool(staging.is_unlocked(folder.path, name))


def _stop_other_folds(folder: Folder, turn: str, own: Stamp) -> None:
    """Of two with a staging folder, at least one sees the other's. So only one can publish."""
    for name in staging.names_in(folder.path) - {turn}:
        facts = staging.facts_of(folder.path, name) if name.startswith(ARCHIVE) else None
        if facts and facts.st_uid == own.owner:
            staging.remove(folder.path, name)


def _without_leftovers(folder: Folder, own: Stamp) -> Listing:
    """List the folder, after finishing any fold that stopped before it had deleted its files."""
    listing = folder.listing()
    archives = [n for n, s in listing.items() if n.startswith(ARCHIVE) and s.owner == own.owner]
    replaced: set[str] = set()
    for name, data in zip(archives, folder.fetched(archives), strict=True):
        if isinstance(data, bytes):
            with suppress(ValueError):
                replaced.update(snapshot_file.replaced_by(folder, name, data))
        elif not isinstance(data, FileNotFoundError):
            raise data
    # Archives last, or a crash here could leave a file that none lists.
    for name in sorted(replaced & listing.keys(), reverse=True):
        folder.delete(name)
        del listing[name]
    return listing


def _archive(group: list[Snapshot], now: float) -> bytes:
    listed = sorted((w for each in group for w in each.writers), key=lambda w: w.written_at)
    lost = [
        {"name": w.name, "written_at": w.written_at, "every": w.every, "closed": False}
        for w in {writer.name: writer for writer in listed}.values()
        if not w.closed and w.age(now) < BENEFIT_OF_DOUBT
    ]
    total, started = summing.sum_of(group, Sums()), min(each.started for each in group)
    names = [each.name for each in group]
    holds = [*(name for each in group for name in each.holds), *names][-snapshot_file.MOST_HELD :]
    return snapshot_file.to_bytes(total, started, lost, replaces=names, holds=holds, foldable=True)
