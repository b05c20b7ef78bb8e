"""A folder of snapshots: reading all of it, and folding the files of dead workers into one.

A worker holds a lock on `worker-NAME.lock` while it lives. A `retired-NAME.npz` lists the files
that it replaces, so a crash between writing it and deleting them counts nothing twice.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from streammetrics.accumulators.mergeable import Mergeable, read_shard
from streammetrics.accumulators.origins import Origins
from streammetrics.shards import container

_ATTEMPTS = 50


class Fleet(NamedTuple):
    """The merge of a folder's good files (None without any), and what was wrong with the rest."""

    state: Any
    problems: dict[str, str]
    written_at: dict[str, float]


def _shards(folder: Path) -> list[str]:
    """Sorted, so that `retired-` files are read before the `worker-` files that they replace."""
    return sorted(n for n in os.listdir(folder) if n.endswith(".npz") and not n.startswith("."))


def _retired(names: list[str]) -> list[str]:
    return [name for name in names if name.startswith("retired-")]


def _read(path: Path) -> tuple[Mergeable, list[str]]:
    with open(path, "rb") as file:
        state, header = read_shard(file, str(path))
    replaces = header.get("replaces", [])
    if not isinstance(state, Mergeable) or not isinstance(replaces, list):
        raise ValueError(f"cannot load {path}: it holds nothing that can be merged")
    return state, list(map(str, replaces))


def _merge_files(folder: Path, names: list[str]) -> Fleet:
    problems, written_at, replaced = {}, {}, set()
    archives: dict[str, Mergeable] = {}
    groups: list[tuple[Mergeable, list[str]]] = []  # Files with equal settings.
    for name in _retired(names) + [name for name in names if not name.startswith("retired-")]:
        try:
            if name not in replaced:
                written_at[name] = (folder / name).stat().st_mtime
                state, replaces = _read(folder / name)
                replaced.update(replaces)
                if name.startswith("retired-"):
                    archives[name] = state
                else:
                    _join_group(groups, state, name)
        except (OSError, ValueError) as error:
            problems[name] = str(error)
    for name in sorted(archives.keys() - replaced):
        _join_group(groups, archives[name], name)
    if not groups:
        return Fleet(None, problems, {})
    # After a deploy that changed the settings, the files being written now are the ones to trust.
    total, members = max(groups, key=lambda group: max(written_at[name] for name in group[1]))
    for other, strays in groups:
        if other is total:
            continue
        if reason := _why_not_mergeable(total, other):
            problems |= {name: f"cannot load {folder / name}: {reason}" for name in strays}
            continue
        other._advance(total._newest_time())
        if not other.count:  # Once its rows have aged out, an old deploy's thresholds go too.
            other._retune(total._settings)
        total += other
        members += strays
    return Fleet(total, problems, {name: written_at[name] for name in members})


def _why_not_mergeable(total: Mergeable, other: Mergeable) -> str | None:
    try:
        total._shared_settings(other)
    except ValueError as error:
        return str(error)
    return None


def _alike(a: Mergeable, b: Mergeable) -> bool:
    """Stricter than merging, which would lose the thresholds that the two do not share."""
    return a._parameters() == b._parameters() and a._settings.equivalent(b._settings)


def _join_group(groups: list[tuple[Mergeable, list[str]]], state: Mergeable, name: str) -> None:
    for total, members in groups:
        if _alike(total, state):
            total += state
            members.append(name)
            return
    groups.append((state, [name]))


def read_fleet(folder: container.PathLike) -> Fleet:
    """Read without locks or writes, and start again if files were folded meanwhile."""
    folder = Path(folder)
    for _ in range(_ATTEMPTS):
        names = _shards(folder)
        fleet = _merge_files(folder, names)
        after = _shards(folder)
        if set(names) <= set(after) and _retired(names) == _retired(after):
            return fleet
    raise OSError(f"cannot read {folder}: its files keep being replaced")


def load_folder(folder: container.PathLike) -> Any:
    """Merge the snapshots, or any `.npz` shards, in a folder. A bad file raises ValueError."""
    state, problems, _ = read_fleet(folder)
    if problems:
        raise ValueError("; ".join(problems.values()))
    if state is None:
        raise ValueError(f"{os.fspath(folder)} holds no snapshots (*.npz) yet")
    state._origins = Origins(state.count, from_file=True)
    return state


def try_lock(path: Path) -> IO[bytes] | None:
    """Return an open file that holds the lock until it is closed or its process dies."""
    import fcntl  # POSIX only, and the rest of the library is not.

    file = open(path, "ab")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def _locked(path: Path) -> Iterator[bool]:
    import fcntl

    file = try_lock(path)
    try:
        yield file is not None
    finally:
        if file:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if a fork shares the file.
            file.close()


def retire_dead_workers(folder: Path, like: Mergeable) -> None:
    """Fold dead workers' files that are set up as `like` into one, unless another process is."""
    with _locked(folder / ".retiring.lock") as mine:
        if not mine:
            return
        workers = {name.split(".")[0] for name in os.listdir(folder) if name.startswith("worker-")}
        dead = []
        for worker in sorted(workers):
            with _locked(folder / f"{worker}.lock") as free:
                dead += [worker] * free
        if not dead:
            return
        _fold(folder, [f"{worker}.npz" for worker in dead], like)
        for worker in dead:
            for leftover in [folder / f"{worker}.lock", *folder.glob(f".{worker}.*.tmp")]:
                leftover.unlink(missing_ok=True)
        for leftover in folder.glob(".retired-*.tmp"):
            leftover.unlink(missing_ok=True)


def _fold(folder: Path, dead_files: list[str], like: Mergeable) -> None:
    def readable(names: list[str]) -> Iterator[tuple[str, Mergeable, list[str]]]:
        for name in names:
            try:
                yield name, *_read(folder / name)
            except (FileNotFoundError, ValueError):
                continue  # A damaged file stays, for readers to report.

    present = _shards(folder)
    for _, _, replaces in list(readable(_retired(present))):
        for name in set(replaces) & set(present):  # An earlier fold stopped halfway.
            (folder / name).unlink(missing_ok=True)
    total, folded = None, []
    for name, state, _ in readable(_retired(present) + dead_files):
        if _alike(like, state):
            total = state if total is None else total.__iadd__(state)
            folded.append(name)
    if total is not None and folded != _retired(folded)[:1]:
        header, arrays = total._to_shard()
        data = container.pack(header | {"replaces": folded}, arrays)
        container.write_atomically(folder / f"retired-{secrets.token_hex(8)}.npz", data)
        for name in folded:
            (folder / name).unlink(missing_ok=True)
