"""The whole lines of a file that grows, is rotated and is truncated, or of a pipe."""

import codecs
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from streammetrics.tables.formats.paths import STDIN, File

_CHUNK_BYTES = 1 << 21
_PAUSE = 0.1
_LONGEST_LINE = 1 << 24
_REMEMBERED_BYTES = 4096
# A writer goes on with a rotated file until it is told to reopen its log.
_ROTATED_SECONDS = 60.0


class Piece(NamedTuple):
    """Whole lines. `part` numbers the files, and the lives of one between its truncations."""

    part: int
    text: str


class _Lines:
    """Holds back a line until it ends."""

    def __init__(self, part: int, codec: str) -> None:
        self._part, self._rest = part, ""
        self._decoder = codecs.getincrementaldecoder(codec)("replace")

    def more(self, data: bytes) -> Iterator[Piece]:
        # A writer that does not append leaves a hole of zeros in a truncated file.
        text = self._rest + self._decoder.decode(data).replace("\0", "")
        whole, line_break, self._rest = text.rpartition("\n")
        self._rest = self._rest[:_LONGEST_LINE]
        if line_break:
            yield Piece(self._part, whole + line_break)

    def last(self) -> Iterator[Piece]:
        if rest := self._rest + self._decoder.decode(b"", final=True):
            yield Piece(self._part, rest + "\n")


class _Opened:
    def __init__(self, file: IO[bytes], lines: _Lines) -> None:
        self.file, self.lines, self.active_at = file, lines, time.monotonic()
        self._position, self._last_bytes = 0, b""

    def goes_on_in(self, file: IO[bytes]) -> bool:
        """Whether a file has what was read last, in its place. Size alone misses a quick refill."""
        file.seek(self._position - len(self._last_bytes))
        return file.read(len(self._last_bytes)) == self._last_bytes

    def read(self) -> list[Piece] | None:
        """None if there are no new bytes."""
        self.file.seek(self._position)
        if not (data := self.file.read(_CHUNK_BYTES)):
            return None
        self._position, self.active_at = self._position + len(data), time.monotonic()
        self._last_bytes = (self._last_bytes + data[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        return list(self.lines.more(data))

    def is_continued_by(self, file: IO[bytes]) -> bool:
        """Whether that is a longer copy of this file. A first line alone may be a header."""
        read_out = os.fstat(self.file.fileno()).st_size == self._position
        return read_out and b"\n" in self._last_bytes[:-1] and self.goes_on_in(file)


class Tail:
    """`trouble` says why nothing can be read at present, if so."""

    def __init__(self, path: str, codec: str) -> None:
        self._path, self._codec, self._parts = path, codec, 0
        self.trouble: str | None = None

    def pieces(self) -> Iterator[Piece | None]:
        """Yield without end, and None after each pause in which nothing came."""
        while not (self._path == STDIN or os.path.exists(self._path)):
            self.trouble = f"{self._path} does not exist yet"
            yield self._pause()
        self.trouble = None
        return (yield from self._of_file() if File(self._path).is_regular else self._of_pipe())

    def _pause(self) -> Piece | None:
        time.sleep(_PAUSE)
        return None

    def _lines(self) -> _Lines:
        self._parts += 1
        return _Lines(self._parts, self._codec)

    def _of_file(self) -> Iterator[Piece | None]:
        files: list[_Opened] = []  # The current one is last.
        while True:
            self._look_for_a_new_file(files)
            for place, opened in enumerate(files):
                if not opened.goes_on_in(opened.file):
                    yield from opened.lines.last()
                    opened = files[place] = _Opened(opened.file, self._lines())
                if (pieces := opened.read()) is not None:
                    yield from pieces
                    break  # Older files come first.
            else:
                while files[1:] and time.monotonic() - files[0].active_at > _ROTATED_SECONDS:
                    yield from files[0].lines.last()
                    files.pop(0).file.close()
                yield self._pause()

    def _look_for_a_new_file(self, files: list[_Opened]) -> None:
        try:
            status, self.trouble = os.stat(self._path), None
            if any(os.path.samestat(status, os.fstat(each.file.fileno())) for each in files):
                return
            file = open(self._path, "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            self.trouble = f"{self._path}: {error.strerror}"
            return
        if files and files[-1].is_continued_by(file):
            files[-1].file.close()
            files[-1].file = file
        else:
            for rotated in files[-1:]:
                rotated.active_at = time.monotonic()
            files.append(_Opened(file, self._lines()))

    def _of_pipe(self) -> Iterator[Piece | None]:
        chunks: queue.Queue[bytes] = queue.Queue(64)
        threading.Thread(target=self._drain, args=[chunks], daemon=True).start()
        lines = self._lines()
        while True:
            held: list[bytes] = []
            deadline = time.monotonic() + _PAUSE
            with suppress(queue.Empty):  # A pipe gives little at a time, and each piece has a cost.
                while sum(map(len, held)) < _CHUNK_BYTES and b"" not in held[-1:]:
                    held.append(chunks.get(timeout=max(deadline - time.monotonic(), 0)))
            yield from lines.more(b"".join(held)) if held else [None]
            if b"" in held[-1:]:
                yield from lines.last()
                lines = self._lines()
                self.trouble = "standard input has ended" if self._path == STDIN else None

    def _drain(self, chunks: "queue.Queue[bytes]") -> None:
        """An empty chunk marks a writer's end. A named pipe may get another writer."""
        while True:
            with File(self._path).open() as pipe:
                while chunk := os.read(pipe.fileno(), _CHUNK_BYTES // 4):
                    chunks.put(chunk)
            chunks.put(b"")
            if self._path == STDIN:
                return
