"""From paths, globs, folders and URLs to the files that they mean."""

import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import IO, NamedTuple
from urllib.parse import unquote

from streammetrics.runtime.aliases import PathLike
from streammetrics.shards.remote import is_url, local, reaching, shown

STDIN = "-"

_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|.*\.crc|\.DS_Store")
# Such tables keep deleted and outdated rows in files that only their logs tell apart.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    path: str
    may_be_empty: bool = False  # Jobs leave empty parts.

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else shown(self.path)

    def open(self) -> IO[bytes]:
        if is_url(self.path):
            with reaching(self.path) as (store, path):
                return io.BufferedReader(store.open(path))
        return open(0 if self.path == STDIN else self.path, "rb", closefd=self.path != STDIN)

    @property
    def is_regular(self) -> bool:
        """Whether it can be read twice."""
        return self.path != STDIN and (is_url(self.path) or os.path.isfile(self.path))

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as ``day=2024-01-01`` stand for."""
        pairs = (part.split("=", 1) for part in PurePath(self.path).parts[:-1] if "=" in part)
        return {unquote(key): None if text == _NO_VALUE else unquote(text) for key, text in pairs}


def expand(patterns: Sequence[PathLike]) -> list[str]:
    """Expand globs that the shell left alone, and refuse a file that comes up twice."""
    paths = []
    for pattern in map(local, patterns):
        if not (matches := _matches(pattern)):
            raise ValueError(f"{shown(pattern)}: no such file")
        paths += matches
    check_distinct(paths)
    return paths


def _matches(pattern: str) -> list[str]:
    if is_url(pattern):
        with reaching(pattern) as (store, path):
            store.invalidate_cache()  # Or a file that is newer than the last listing is missed.
            found = [path] if store.exists(path) else store.glob(path)
        return sorted(_like(pattern, path, each) for each in found)
    if pattern == STDIN or os.path.exists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True))


def _like(url: str, path: str, other: str) -> str:
    """The URL of another path in the same store. A URL may spell the container its own way."""
    container, _, inner = path.partition("/")
    if path in url and (inner or url.rstrip("/").endswith(path)):
        return url[: url.rindex(path)] + other
    root = url.rpartition("/" + inner)[0] if inner else url.rstrip("/")
    return root + other[len(container) :]


def identity(path: PathLike) -> object:
    """Equal for two names of one file."""
    if path == STDIN or is_url(path):
        return path
    status = os.stat(path)
    return status.st_dev, status.st_ino


def check_distinct(paths: Sequence[str]) -> None:
    seen: dict[object, str] = {}
    for path in paths:
        if (same := identity(path)) in seen:
            also = "" if seen[same] == path else f" (also as {seen[same]})"
            raise ValueError(f"{path} is given twice{also}, so its rows would count twice")
        seen[same] = path


def is_folder(path: str) -> bool:
    if is_url(path):
        with reaching(path) as (store, inner):
            return bool(store.isdir(inner))
    return os.path.isdir(path)


def _below(folder: str) -> Iterator[str]:
    """Every file at any depth."""
    if is_url(folder):
        with reaching(folder) as (store, path):
            return (_like(folder, path, file) for file in store.find(path))

    def refuse(error: OSError) -> None:
        raise error

    walk = os.walk(folder, onerror=refuse, followlinks=True)
    return (os.path.join(inner, name) for inner, _, names in walk for name in names)


def table_files(patterns: Sequence[PathLike]) -> tuple[list[File], list[str]]:
    """Return the files to read, and notes on those that may not be what was meant."""
    paths, files, hidden, notes = expand(patterns), list[File](), list[str](), list[str]()
    for path in paths:
        own, several = PurePath(path), len(paths) > 1
        if is_folder(path):
            shown_files, passed_over = _in_folder(path, several)
            files, hidden = files + shown_files, hidden + passed_over
        elif several and "_temporary" in own.parts:  # A job's unfinished copy of its parts.
            hidden.append(path)
        elif not (several and _MARKER.fullmatch(own.name)):
            files.append(File(path, may_be_empty=several and own.name.startswith("part")))
            table = next((folder for folder in own.parents if "=" not in folder.name), own)
            kinds = (kind for log, kind in _TABLE_LOGS.items() if os.path.isdir(table / log))
            notes += [
                f"{table} is a {kind} table, whose files also hold deleted rows." for kind in kinds
            ]
    if not files:
        raise ValueError(f"{', '.join(map(shown, paths[:3]))}: there is no table in it")
    check_distinct([file.path for file in files])
    notes += [
        f"{len(hidden):,} hidden file(s) were not read, such as {shown(p)}." for p in hidden[:1]
    ]
    return files, list(dict.fromkeys(notes))


def _in_folder(folder: str, among_others: bool) -> tuple[list[File], list[str]]:
    """Return its tables, and the hidden files that are no markers."""
    above, files, hidden = PurePath(folder).parts, [], []
    if among_others and above[-1:] in [(name,) for name in (*_TABLE_LOGS, "_temporary")]:
        above = above[:-1]  # A glob has matched it.
    for file in sorted(_below(folder)):
        parts = PurePath(file).parts[len(above) :]
        if kind := next((_TABLE_LOGS[part] for part in parts if part in _TABLE_LOGS), None):
            raise ValueError(
                f"{shown(folder)} belongs to a {kind} table, whose files also hold deleted rows. "
                "Read it with its own engine, and pass that frame to streammetrics.evaluate"
            )
        if not any(part[0] in "._" and "=" not in part for part in parts):
            files.append(File(file, may_be_empty=True))
        elif not _MARKER.fullmatch(parts[-1]):
            hidden.append(file)
    return files, hidden
