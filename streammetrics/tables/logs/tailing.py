"""The whole lines of files that grow, and are rotated, truncated and copied.

A log is known by its bytes, and not by its name or its inode. So each line comes once.
"""

import dataclasses
import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

from streammetrics.tables.formats.paths import STDIN, File
from streammetrics.tables.logs.opening import opened
from streammetrics.tables.logs.pieces import CHUNK_BYTES, PAUSE, Lines, Piece
from streammetrics.tables.logs.piping import Pipe

_HEAD_BYTES, _LAST_BYTES = 1 << 14, 1 << 12
# A writer goes on with a rotated file until it is told to reopen its log.
_QUIET_SECONDS = 60.0
_MOST_ENDED = 64
_MOST_KEPT = 1 << 26  # Bytes of a trimmed log, in which to find the last lines that were read.
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_IDLE_SHARE, _LONGEST_PAUSE = 0.005, 2.0  # Of the time, for looking at very many files.


def _bytes_at(handle: IO[bytes], start: int, length: int) -> bytes:
    handle.seek(start)
    return handle.read(length)


def _whole_lines(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1] or data


@dataclasses.dataclass(eq=False)
class _Log:
    """One sequence of lines, of which several files may hold the start."""

    lines: Lines
    head: bytes
    position: int = 0
    last: bytes = b""  # Before the position.
    held_at: float = 0.0  # When a file last held it.

    def is_in(self, handle: IO[bytes], head: bytes, size: int) -> bool:
        """Whole lines decide, since a writer that has crashed may cut a torn one off."""
        own, last = _whole_lines(self.head), _whole_lines(self.last)
        shared, start = min(len(head), len(own)), self.position - len(self.last)
        return head[:shared] == own[:shared] and (
            size < self.position or _bytes_at(handle, start, len(last)) == last
        )

    def read(self, handle: IO[bytes]) -> bytes:
        """The next bytes, or none if the file is no longer this log."""
        data = _bytes_at(handle, self.position - len(self.last), len(self.last) + CHUNK_BYTES)
        if not data.startswith(self.last):
            if len(data) <= len(self.last) or not data.startswith(last := _whole_lines(self.last)):
                return b""
            self.position, self.last = self.position - len(self.last) + len(last), last
            self.lines.forget()
        new, self.last = data[len(self.last) :], data[-_LAST_BYTES:]
        self.position += len(new)
        return new


@dataclasses.dataclass(eq=False)
class _File:
    path: str
    status: os.stat_result
    listed_at: float
    handle: IO[bytes] | None = None
    log: _Log | None = None
    changed: bool = True

    def open(self) -> IO[bytes]:
        self.handle = self.handle or opened(self.path)
        return self.handle

    def close(self) -> None:
        if self.handle:
            self.handle.close()
        self.handle = None


class Tail:
    """`troubles` says what cannot be read at present, and `losses` what may never be, and when."""

    def __init__(self, patterns: Sequence[str], codec: str) -> None:
        self._patterns, self._codec, self._parts = list(patterns), codec, 0
        self._files: dict[tuple[int, int], _File] = {}
        self._logs: list[_Log] = []
        self._looked_at = time.time()
        self.troubles: list[str] = []
        self.losses: dict[str, float] = {}
        self.read = self.unread = 0  # Bytes.

    def pieces(self) -> Iterator[Piece | None]:
        """Yield without end, and None each time that all is read which was there."""
        while not self._is_a_pipe():
            began, before = time.monotonic(), self.read
            self._look()
            pause = min(max(PAUSE, (time.monotonic() - began) / _IDLE_SHARE), _LONGEST_PAUSE)
            yield from self._new_lines()
            yield from self._let_go()
            yield None
            time.sleep(pause * (self.read - before < CHUNK_BYTES))
        pipe, self.troubles = Pipe(self._patterns[0], self._codec), []
        yield None
        for piece in pipe.pieces():
            self.troubles = ["standard input has ended"] * pipe.ended
            yield piece

    def _is_a_pipe(self) -> bool:
        path, *others = self._patterns
        return not others and (
            path == STDIN or (os.path.exists(path) and not File(path).is_regular)
        )

    def _listed(self, troubles: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        for pattern in self._patterns:
            paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern)
            if not paths:
                troubles.append(f"{pattern} does not exist{' yet' * (not self._parts)}")
            for path in (path for path in paths if not path.endswith(_COMPRESSED)):
                with suppress(FileNotFoundError):  # It has just been rotated.
                    if stat.S_ISREG((status := os.stat(path)).st_mode):
                        yield path, status

    def _look(self) -> None:
        now, parts, troubles = time.time(), self._parts, list[str]()
        for path, status in self._listed(troubles):
            file = self._files.setdefault((status.st_dev, status.st_ino), _File(path, status, now))
            file.changed |= (status.st_size, status.st_mtime) != (
                file.status.st_size,
                file.status.st_mtime,
            )
            file.path, file.status, file.listed_at = path, status, now
        for file in sorted(self._files.values(), key=lambda file: file.status.st_mtime):
            try:
                if file.handle or (file.changed and file.listed_at == now):
                    self._identify(file)
            except OSError as error:
                troubles.append(f"{file.path}: {error.strerror}")
        if 0 < parts < self._parts:
            self._look_for_losses(now)
        self.troubles, self._looked_at = troubles, now

    def _identify(self, file: _File) -> None:
        file.status = os.fstat((handle := file.open()).fileno())
        head, size, file.changed = _bytes_at(handle, 0, _HEAD_BYTES), file.status.st_size, False
        if not (head and file.log and file.log.is_in(handle, head, size)):
            before = [(f, f.log) for f in self._files.values() if f.path == file.path and f.log]
            file.log = self._log_in(handle, head, size) or self._trimmed(before, handle, head)
        if head and file.log is None:
            self._parts += 1
            self._logs.append(_Log(Lines(self._parts, self._codec), head))
            file.log = self._logs[-1]
        if file.log and len(head) >= len(file.log.head):
            file.log.head = head
        self._rest(file)

    def _log_in(self, handle: IO[bytes], head: bytes, size: int) -> _Log | None:
        known = [log for log in self._logs if head and log.is_in(handle, head, size)]
        return max(known, key=lambda log: len(log.head), default=None)

    def _trimmed(
        self, before: list[tuple[_File, _Log]], handle: IO[bytes], head: bytes
    ) -> _Log | None:
        """The log that was under this name, if the file is that without its oldest lines."""
        for earlier, log in before:
            if (
                len(log.last) == _LAST_BYTES
                and (at := _bytes_at(handle, 0, _MOST_KEPT).find(log.last)) >= 0
            ):
                log.head, log.position, earlier.log = head, at + len(log.last), None
                if earlier.handle is not handle:
                    earlier.close()
                return log
        return None

    def _rest(self, file: _File) -> None:
        """A pattern may match more old files than a process can have open."""
        old = time.time() - file.status.st_mtime > _QUIET_SECONDS
        if old and file.path not in self._patterns and os.path.exists(file.path):
            file.close()

    def _look_for_losses(self, now: float) -> None:
        """After a rotation, whether a file that no pattern matches has lines that were not read."""
        for path in {file.path for file in self._files.values()}:
            stem, ending = os.path.splitext(path)
            start, end, number = re.escape(stem), re.escape(ending), r"[._-][\d._-]+"
            rotated = f"{start}({number}{end}|{end}{number})"
            for other in filter(re.compile(rotated).fullmatch, glob.glob(f"{glob.escape(stem)}*")):
                with suppress(OSError), opened(other) as handle:
                    status, head = os.fstat(handle.fileno()), handle.read(_HEAD_BYTES)
                    new = (status.st_dev, status.st_ino) not in self._files
                    log = self._log_in(handle, head, status.st_size)
                    unread = status.st_size > (log.position if log else 0)
                    if new and unread and status.st_mtime > self._looked_at - 1:
                        advice = f"follow '{stem}*' to read rotated files too"
                        self.losses[f"lines may be lost, since {other} was not read; {advice}"] = (
                            now
                        )

    def _new_lines(self) -> Iterator[Piece]:
        by_size = sorted(self._files.values(), key=lambda file: file.status.st_size)
        longest = {file.log: file for file in by_size}
        behind = [
            (log, longest[log])
            for log in self._logs
            if log in longest and longest[log].status.st_size > log.position
        ]
        self.unread = sum(file.status.st_size - log.position for log, file in behind)
        for log, file in behind:
            several = len(self._patterns) > 1 or file.path not in self._patterns
            with suppress(FileNotFoundError):  # The next look finds it under its new name.
                while log.position < file.status.st_size and (data := log.read(file.open())):
                    at = file.status.st_mtime if log.position == file.status.st_size else None
                    for piece in log.lines.more(data):
                        yield Piece(*piece[:2], file.path * several, at, len(behind) == 1)
                    self.read, self.unread = self.read + len(data), max(self.unread - len(data), 0)
            self._rest(file)
        self.unread = 0

    def _let_go(self) -> Iterator[Piece]:
        now = time.time()
        for identity, file in list(self._files.items()):
            if file.log:
                file.log.held_at = now
            gone = file.listed_at < self._looked_at
            quiet = now - max(file.listed_at, file.status.st_mtime) > _QUIET_SECONDS
            if gone and (quiet or not file.handle):
                self._files.pop(identity).close()
        ended = [log for log in self._logs if now - log.held_at > _QUIET_SECONDS]
        for log in ended:
            yield from log.lines.last()
        for log in ended[:-_MOST_ENDED]:
            self._logs.remove(log)
