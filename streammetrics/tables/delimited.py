"""CSV and its relatives, as people save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from streammetrics.aliases import Bools
from streammetrics.tables.header import Block, locate, normalised

_BLOCK_BYTES = 1 << 22
_SEPARATORS = ",;\t|"


def _cells(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), []
    )


def _find_header(head: list[str], wanted: list[str]) -> tuple[int, str, list[str]]:
    """The first line that holds the wanted names or, for the error, the one that comes closest."""
    candidates = []
    for (number, line), separator in itertools.product(enumerate(head), _SEPARATORS):
        cells = _cells(line, separator)
        known = set(map(normalised, cells))
        hits = sum(normalised(name) in known for name in wanted)
        if hits == len(wanted):
            return number, separator, cells
        words = sum(any(c.isalpha() for c in cell) for cell in cells)
        candidates.append(((hits, words, -number), (number, separator, cells)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _whole_rows(first: str, rest: IO[str], separator: str, lines: int) -> Iterator[str]:
    """Cut text into blocks that end between rows, which a quoted line break does not."""
    between = re.escape(separator) + r"\r\n"
    # As in Arrow, a quote opens a cell only at its start. One that spans lines must also end its
    # cell, or a stray quote in free text would swallow the rows up to the next.
    quoted = rf'"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *(?![^{between}]))'
    closed = re.compile(rf'(?:[^"]++|(?<=[^{between}])"|{quoted})*+')
    block = first
    while more := rest.read(_BLOCK_BYTES) + rest.readline():
        block += more
        if '"' not in block or closed.fullmatch(block):
            yield block
            block, lines = "", lines + block.count("\n")
        elif len(block) > 16 * _BLOCK_BYTES:
            break
    if not closed.fullmatch(block):
        opened = closed.match(block).end()  # type: ignore[union-attr]
        line = lines + block.count("\n", 0, opened) + 1
        raise ValueError(f"line {line} has a quote that is never closed: {block[opened:][:40]!r}")
    if block:
        yield block


def _without_spare_separators(text: str, separator: str, header: list[str]) -> str:
    """Some writers end rows, or only the header, with separators that no cell follows."""
    evened = io.StringIO()
    writer = csv.writer(evened, delimiter=separator)
    for row in csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
    ):
        spare = not "".join(row[len(header) :] + header[len(row) :]).strip()
        writer.writerow((row + [""] * len(header))[: len(header)] if spare else row)
    return evened.getvalue()


def read_delimited(
    head: list[str], rest: IO[str], wanted: list[str], on_ragged: Callable[[], None] | None
) -> Iterator[Block]:
    done, separator, header = _find_header(head, wanted)
    places, width, done = locate(wanted, header), len(header), done + 1
    csv.field_size_limit(32 * _BLOCK_BYTES + (1 << 20))
    for text in _whole_rows("".join(head[done:]), rest, separator, done):
        table, odd = _parse(text, separator, width)
        if odd:
            table, odd = _parse(
                _without_spare_separators(text, separator, header), separator, width
            )
        for number, row in odd.items():
            if row.strip(f'{separator}" \t\r\n'):
                if not on_ragged:
                    count = len(_cells(row.replace("\n", " ").replace("\r", " "), separator))
                    problem = f"has {count} cells where {width} are expected"
                    raise ValueError(f"row {done + number} {problem}: {row!r:.80}")
                on_ragged()
        numbers = np.delete(np.arange(len(table) + len(odd)), [n - 1 for n in odd]) + done + 1
        done += len(table) + len(odd)
        blank = _blank_rows(table, next(iter(places.values())))
        if blank is not None:
            table, numbers = table.filter(~blank), numbers[~blank]
        columns = {name: table.column(place).combine_chunks() for name, place in places.items()}
        yield Block(columns, numbers.item, separator)


def _parse(text: str, separator: str, width: int) -> tuple[pa.Table, dict[int, str]]:
    """Return the rows that have `width` cells, and the text of the others by row number."""
    from pyarrow import csv as arrow_csv

    odd = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number] = row.text
        return "skip"

    if f'{separator} "' in text:  # Arrow sees a quote only at the very start of a cell.
        text = re.sub(rf'(?<![^{re.escape(separator)}\r\n]) *("(?:[^"]++|"")*+")', r"\1", text)
    data, names = text.encode(), [str(i) for i in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, odd


def _blank_rows(table: pa.Table, first: int) -> Bools | None:
    """Which rows are empty in every column, not only the wanted ones; None if none is."""
    from pyarrow import compute

    blank = np.ones(len(table), bool)
    for column in (table.column(first), *table.columns):
        blank &= np.asarray(compute.binary_length(compute.utf8_trim_whitespace(column))) == 0
        if not blank.any():
            return None
    return blank
