"""Quotes in text tables: where rows end, and making each block plain CSV for Arrow."""

import re
from collections.abc import Collection, Iterator
from itertools import repeat
from typing import IO

from streammetrics.tables.formats.layout import Layout

_MOST_BLOCKS_IN_A_ROW = 16
_DOUBLED = r'"(?:[^"]++|"")*+"'
_ESCAPED = r'"(?:[^"\\]++|\\[\s\S])*+"'
_SCORE = re.compile(r"""(?i)[\s"\[+-]*(\.?\d|true|false|inf)""")  # In any of its forms.
_LITERAL = "If quote marks are ordinary text in this file, give --no-quotes"


class QuoteError(ValueError):
    """The text cannot be split into rows, from some line of a block on."""

    def __init__(self, text: str, at: int, problem: str, advice: str) -> None:
        super().__init__(f"has a quote that {problem}: {text[at:][:40]!r}. {advice}")
        self.line = text.count("\n", 0, at) + 1


class Quoting:
    def __init__(self, layout: Layout, numeric: Collection[int]) -> None:
        """`numeric` is the columns by which a line is told to be a row."""
        self._layout, self._numeric = layout, numeric
        between = re.escape(layout.separator) + r"\r\n"
        within, ends_cell = rf'[^"]++|(?<=[^{between}])"', rf"(?= *(?![^{between}]))"
        # As in Arrow, a quote opens a cell only at its start. One that spans lines must also end
        # its cell, or a stray quote in free text would swallow the rows up to the next.
        on_one_line = r'"(?:[^"\r\n]++|"")*+"'
        self._one_line_cells = re.compile(rf"(?:{within}|{on_one_line})*+")
        self._closed = re.compile(rf"(?:{within}|{on_one_line}|{_DOUBLED}{ends_cell})*+")
        self._doubled, self._escaped = (
            re.compile(rf"(?:{within}|{cell}{ends_cell})*+") for cell in (_DOUBLED, _ESCAPED)
        )
        self._doubled_cell, self._escaped_cell = (
            re.compile(rf"(?<![^{between}]) *({cell})") for cell in (_DOUBLED, _ESCAPED)
        )

    def blocks(self, first: str, rest: IO[str], size: int) -> Iterator[str]:
        """Cut text into blocks that end between rows, which a quoted line break does not."""
        block = first
        while more := rest.read(size) + rest.readline():
            block = block + more if block else more
            if (plain := self._plain(block)) is not None:
                yield plain
                block = ""
            elif len(block) > _MOST_BLOCKS_IN_A_ROW * max(size, 1 << 20):
                break
        if (plain := self._plain(block)) is None:
            raise QuoteError(block, _end(self._closed, block), "is never closed", _LITERAL)
        if plain:
            yield plain

    def by_line(self, text: str) -> tuple[str, dict[int, str]]:
        """For a log, whose rows are lines: blank out those that leave a quote open, by number."""
        text = re.sub(r"\r(?!\n)", " ", text) if "\r" in text else text
        if self._layout.quotes is False or (
            '\\"' not in text and self._one_line_cells.fullmatch(text)
        ):
            return self._plain(text) or "", {}
        lines = text.split("\n")
        plain = [line and self._plain(line) for line in map(str.rstrip, lines, repeat("\r"))]
        unclosed = {n: lines[n - 1] for n, line in enumerate(plain, 1) if line is None}
        return "\n".join(line or "" for line in plain), unclosed

    def _plain(self, text: str) -> str | None:
        """Return None if the text ends within a quoted cell."""
        separator, quotes = self._layout.separator, self._layout.quotes
        quoted = quotes is not False and '"' in text
        if quoted:
            if '\\"' in text and not self._doubled.fullmatch(text):
                if not self._escaped.fullmatch(text) and self._may_go_on(text):
                    return None
                text = self._without_escapes(text)
            if f'{separator} "' in text:  # Arrow sees a quote only at the very start of a cell.
                text = self._doubled_cell.sub(r"\1", text)
            if (start := _end(self._one_line_cells, text)) < len(text):
                if not self._closed.fullmatch(text, start):
                    return None
                if quotes is None:
                    self._check_no_row_is_swallowed(text, start)
        return _single_spaced(text, quoted) if separator == " " else text

    def _may_go_on(self, text: str) -> bool:
        """Whether a cell with escaped quotes is still open, unless the text reads well as it is."""
        still_open = not re.compile(_ESCAPED).match(text, _end(self._escaped, text))
        return still_open and _end(self._escaped, text) >= _end(self._doubled, text)

    def _without_escapes(self, text: str) -> str:
        r"""Spark and R write \" where others write "". Text that is valid neither way stays."""

        def doubled(cell: re.Match[str]) -> str:
            return re.sub(r'\\([\\"])', lambda m: m[1].replace('"', '""'), cell[1])

        return self._escaped_cell.sub(doubled, text) if self._escaped.fullmatch(text) else text

    def _check_no_row_is_swallowed(self, text: str, start: int) -> None:
        for cell in self._doubled_cell.finditer(text, start):
            if "\n" in cell[1] or "\r" in cell[1]:
                end = re.compile(r"[^\r\n]*").match(text, cell.end())
                begin = 1 + max(
                    text.rfind(mark, max(cell.start() - 65536, 0), cell.start()) for mark in "\r\n"
                )
                lines = text[begin : end.end() if end else None].splitlines()
                if sum(map(self._is_a_row, lines)) > 1:
                    problem = f"makes one cell of {len(lines)} lines, which look like rows"
                    raise QuoteError(text, cell.start(), problem, f"{_LITERAL}; if not, --quotes")

    def _is_a_row(self, line: str) -> bool:
        cells = line.split(self._layout.separator.strip(" ") or None)
        numbers = (_SCORE.match(cells[column]) for column in self._numeric)
        return len(cells) == len(self._layout.header.names) and (not self._numeric or any(numbers))


def _end(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0


def _single_spaced(text: str, quoted: bool) -> str:
    if not (
        any(spare in text for spare in ("  ", " \n", " \r", "\n ")) or " " in text[:1] + text[-1:]
    ):
        return text
    spare = r"(?<![^\r\n ]) +| +(?![^\r\n])"
    return (
        re.sub(rf"((?<![^\r\n ]){_DOUBLED})|{spare}", r"\1", text)
        if quoted
        else re.sub(spare, "", text)
    )
