"""The whole lines of a pipe."""

import itertools
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from streammetrics.tables.formats.paths import STDIN, File
from streammetrics.tables.logs.pieces import CHUNK_BYTES, PAUSE, Lines, Piece


class Pipe:
    """`ended` says whether standard input has. A named pipe may get another writer."""

    def __init__(self, path: str, codec: str) -> None:
        self._path, self._codec, self.ended = path, codec, False

    def pieces(self) -> Iterator[Piece | None]:
        """Yield without end, and None after each pause in which nothing came."""
        chunks: queue.Queue[bytes] = queue.Queue(64)
        threading.Thread(target=self._drain, args=[chunks], daemon=True).start()
        for part in itertools.count(1):
            lines, held = Lines(part, self._codec), list[bytes]()
            while b"" not in held[-1:]:
                held, deadline = [], time.monotonic() + PAUSE
                with suppress(
                    queue.Empty
                ):  # A pipe gives little at a time, and pieces have a cost.
                    while sum(map(len, held)) < CHUNK_BYTES and b"" not in held[-1:]:
                        held.append(chunks.get(timeout=max(deadline - time.monotonic(), 0)))
                new = (each._replace(written_at=time.time()) for each in lines.more(b"".join(held)))
                yield from new if held else [None]
            yield from lines.last()
            self.ended = self._path == STDIN

    def _drain(self, chunks: "queue.Queue[bytes]") -> None:
        """An empty chunk marks a writer's end."""
        while True:
            with File(self._path).open() as pipe:
                while chunk := os.read(pipe.fileno(), CHUNK_BYTES // 4):
                    chunks.put(chunk)
            chunks.put(b"")
            if self._path == STDIN:
                return
