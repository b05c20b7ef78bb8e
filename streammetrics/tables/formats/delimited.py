"""CSV and its relatives, parsed a block at a time on several threads."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from streammetrics.runtime.aliases import Bools, Ints
from streammetrics.runtime.threads import ahead, usable_threads
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.formats.layout import Layout, named_layout, numbered_layout, rows_in
from streammetrics.tables.formats.nested import check_leads_in, picked
from streammetrics.tables.formats.quoting import QuoteError, Quoting

_BLOCK_BYTES = 1 << 22


class _Split(NamedTuple):
    """One block of text. Rows are numbered from 1 within it."""

    table: pa.Table
    numbers: Ints | None  # Of the table's rows; None if it has them all.
    ragged: dict[int, str]
    rows: int
    lines: int


def layout_of(head: list[str], wanted: Wanted, header: bool, quotes: bool | None) -> Layout:
    return (named_layout if header else numbered_layout)(head, wanted, quotes)


class Delimited:
    """Reads the rows below one header."""

    def __init__(self, layout: Layout, wanted: Wanted) -> None:
        self._layout, self._wanted, self._places = layout, wanted, layout.header.locate(wanted)
        self._names = [str(i) for i in range(len(layout.header.names))]
        self._as_text = {str(place.column): pa.string() for place in self._places.values()}
        self._typed: dict[str, pa.DataType] | None = None
        self._rows, self._lines = layout.rows, layout.lines
        numeric = [
            at for name, (at, steps) in self._places.items() if name in wanted.numbers and not steps
        ]
        self._quoting = Quoting(layout, numeric)

    def block_of_lines(self, text: str, done: int) -> Block:
        """Read whole lines of a log, which follow `done` others."""
        (plain, unclosed), self._rows = self._quoting.by_line(text), done
        block = self._numbered(self._parsed(plain))
        faults = {
            done + n: f"row {done + n} leaves a quote open: {line!r:.80}"
            for n, line in unclosed.items()
        }
        return block._replace(unreadable={**block.unreadable, **faults})

    def blocks(self, first: str, rest: IO[str]) -> Iterator[Block]:
        texts = self._quoting.blocks(first, rest, _BLOCK_BYTES)
        try:
            while self._typed is None and (text := next(texts, None)) is not None:
                self._check_first((parsed := self._parsed(text)).table)
                yield self._numbered(parsed)
            yield from map(self._numbered, ahead(self._parsed, texts, usable_threads()))
        except QuoteError as error:
            raise ValueError(f"line {self._lines + error.line} {error}") from None

    def _check_first(self, table: pa.Table) -> None:
        for name, (at, steps) in self._places.items():
            if steps:
                check_leads_in(table[str(at)], name)

    def _numbered(self, parsed: _Split) -> Block:
        table, done, layout = parsed.table, self._rows, self._layout
        self._rows, self._lines = done + parsed.rows, self._lines + parsed.lines
        if self._typed is None and len(table):
            self._typed = self._types_like(table)
        unreadable = {}
        for number, row in parsed.ragged.items():
            cells, _ = next(rows_in(row.splitlines(keepends=True), layout.separator, layout.quotes))
            problem = f"has {len(cells)} cells where {len(self._names)} are expected"
            unreadable[done + number] = f"row {done + number} {problem}: {row!r:.80}"
        columns = picked({int(name): table[name] for name in self._as_text}, self._places)
        numbers = (
            range(done + 1, self._rows + 1) if parsed.numbers is None else parsed.numbers + done
        )
        return Block(columns, lambda index: int(numbers[index]), layout.separator, unreadable)

    def _types_like(self, first: pa.Table) -> dict[str, pa.DataType]:
        """Types to try on later blocks, which is faster than going through text.

        Nothing is guessed: a block with any cell that does not fit its type is read as text.
        """
        types = dict(self._as_text)
        for column, cells in ((name, first[name]) for name in types):
            names = {name for name, place in self._places.items() if str(place.column) == column}
            if names <= {*self._wanted.flags} and set(cells.unique().to_pylist()) <= {"0", "1"}:
                types[column] = pa.bool_()
            elif names <= {*self._wanted.numbers} and self._wanted.decimal_point:
                with suppress(pa.ArrowInvalid):
                    # A fraction settles the file's decimal mark, and may be no thousand.
                    fraction = np.any(np.asarray(cells.cast(pa.float64())) % 1 > 0)
                    types[column] = pa.float64() if fraction else pa.string()
        return types

    def _parsed(self, text: str) -> _Split:
        lines = text.count("\n") if '"' in text else None
        if self._typed and self._typed != self._as_text:
            with suppress(pa.ArrowInvalid):
                table, odd = self._split(text, self._typed)
                if not odd:
                    return _Split(table, None, {}, len(table), lines or len(table))
        table, odd = self._split(text, self._as_text)
        if odd:
            text = self._without_spare_separators(text)
            table, odd = self._split(text, self._as_text)
        rows = len(table) + len(odd)
        numbers = np.delete(np.arange(1, rows + 1), [number - 1 for number in odd])
        if _blank_rows(table) is not None:
            whole, _ = self._split(text, dict.fromkeys(self._names, pa.string()))
            if (blank := _blank_rows(whole)) is not None:
                table, numbers = table.filter(~blank), numbers[~blank]
        marks = f'{self._layout.separator}" \t\r\n'
        ragged = {number: row for number, row in odd.items() if row.strip(marks)}
        return _Split(table, numbers, ragged, rows, lines or rows)

    def _split(self, text: str, types: dict[str, pa.DataType]) -> tuple[pa.Table, dict[int, str]]:
        """Return the rows that have the header's width, and the text of the others by number."""
        odd, data = {}, text.encode()

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            odd[row.number] = row.text
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=self._names, use_threads=False, block_size=len(data) + 1
            ),
            arrow_csv.ParseOptions(
                delimiter=self._layout.separator,
                quote_char=self._layout.quotes is not False and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[],
                true_values=["1"],
                false_values=["0"],
                check_utf8=False,
            ),
        )
        return table, odd

    def _without_spare_separators(self, text: str) -> str:
        """Some writers end rows, or only the header, with separators that no cell follows."""
        separator, header, quotes = self._layout[:3]
        width, evened = len(header.names), io.StringIO()
        writer = csv.writer(evened, delimiter=separator)
        for row, _ in rows_in(io.StringIO(text, newline="").readlines(), separator, quotes):
            if not "".join([*row[width:], *header.names[len(row) :]]).strip():
                row = (row + [""] * width)[:width]
            if quotes is False:
                evened.write(separator.join(row) + "\n")
            else:
                writer.writerow(row)
        return evened.getvalue()


def _blank_rows(table: pa.Table) -> Bools | None:
    """Which rows are empty in every column; None if none is."""
    blank = np.ones(len(table), bool)
    for column in table.itercolumns():
        blank &= np.asarray(compute.binary_length(compute.utf8_trim_whitespace(column))) == 0
        if not blank.any():
            return None
    return blank
