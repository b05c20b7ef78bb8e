"""From a log's bytes to its whole lines."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

CHUNK_BYTES = 1 << 21
PAUSE = 0.1
_LONGEST_LINE = 1 << 24


class Piece(NamedTuple):
    """Whole lines. `part` numbers the files, and the lives of one between its truncations."""

    part: int
    text: str
    name: str = ""  # Of its file, if there are several.
    written_at: float | None = None  # Of its last line, if that is known.
    in_order: bool = True  # False if other files have unread lines, which may be older.


class Lines:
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

    def forget(self) -> None:
        """Drop a line that will never end."""
        self._rest = ""
        self._decoder.decode(b"", final=True)

    def last(self) -> Iterator[Piece]:
        rest, self._rest = self._rest + self._decoder.decode(b"", final=True), ""
        if rest:
            yield Piece(self._part, rest + "\n")
