"""From the lines of a log to blocks. Here a row is one line, and no line is fatal."""

import re

from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.formats.delimited import Delimited, layout_of
from streammetrics.tables.formats.json_lines import JsonLines, decoded_lines, keys_of, numbered
from streammetrics.tables.formats.layout import Layout
from streammetrics.tables.formats.reading import Dialect

_LINES_FOR_A_LAYOUT = 20


class LogLines:
    """One file of a log. If it has no header of its own, that of the file `before` it holds."""

    def __init__(self, wanted: Wanted, dialect: Dialect, before: "LogLines | None") -> None:
        self._wanted, self._dialect, self._done = wanted, dialect, 0
        self._layout: Layout | None = before._layout if before else None
        self._delimited: Delimited | None = None
        self._json, self._is_json, self._header = JsonLines(wanted, is_log=True), False, ""

    def blocks(self, text: str) -> list[Block]:
        if self._delimited or self._is_json:
            return [self._block(text)]
        lines, strays = text.split("\n")[:-1], dict[int, str]()
        start = 0
        while start < len(lines) and not self._settle(
            lines[start : start + _LINES_FOR_A_LAYOUT], strays
        ):
            start, self._done = start + 1, self._done + 1
        lines = lines[start:]
        rest = [self._block("\n".join([*lines, ""]))] if lines else []
        return [Block({}, int, unreadable=strays), *rest]

    def _settle(self, lines: list[str], strays: dict[int, str]) -> bool:
        """Try to tell the format from the first line. Programs print other things as they start."""
        line, (_, header, quotes) = lines[0], self._dialect
        if not line.strip():
            return False
        if line.lstrip().startswith("{"):
            records, _, unreadable = decoded_lines([line], self._done)
            self._is_json = any(map(keys_of(records).holds, self._wanted.names))
            if not self._is_json:
                number, names = self._done + 1, ", ".join(map(repr, self._wanted.names))
                strays.update(unreadable or {number: f"row {number} has none of {names}"})
            return self._is_json
        try:
            head = lines[:1] if header else lines
            layout = layout_of([f"{each}\n" for each in head], self._wanted, header, quotes)
            self._delimited, self._layout = Delimited(layout, self._wanted), layout
            self._header = line if header else ""
        except ValueError as error:
            if self._layout:
                self._delimited = Delimited(self._layout, self._wanted)
            else:
                number = self._done + 1
                strays[number] = f"row {number} is neither JSON nor a header: {error}"
        return self._delimited is not None

    def _block(self, text: str) -> Block:
        done, self._done = self._done, self._done + text.count("\n")
        if self._delimited:
            if self._header and self._header in text:  # Also where a writer has started anew.
                text = re.sub(rf"(?m)^{re.escape(self._header)}$", "", text)
            return self._delimited.block_of_lines(text, done)
        typed = self._json.typed(text)
        return numbered(typed, done) if typed else self._json.decoded(text.split("\n")[:-1], done)
