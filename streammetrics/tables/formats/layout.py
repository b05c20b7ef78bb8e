"""How a text table is laid out: its separator, its header, and where its rows start."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from streammetrics.runtime.forks import lock_held_across_forks
from streammetrics.tables.formats.columns import Header, MissingColumnError, Wanted

_SEPARATORS = ",;\t|"
# Without names to go by, the marks that are least likely to lie within a cell come first.
_BY_RARITY = "\t;|, "
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")
_LONGEST_CELL = 1 << 27
_limit_lock = lock_held_across_forks()


class Layout(NamedTuple):
    """A space as `separator` stands for any run of spaces."""

    separator: str
    header: Header
    quotes: bool | None  # None: a quote opens a cell, unless it would then swallow rows.
    lines: int = 0  # Up to the end of the header.
    rows: int = 0  # The same, with quoted line breaks not counted.


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def rows_in(
    lines: Sequence[str], separator: str, quotes: bool | None
) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the number of lines read so far."""
    if separator == " ":
        lines = [line.strip(" \r\n") + "\n" for line in lines]
    quoting: Literal[0, 3] = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)

    def next_row() -> list[str] | None:
        with _limit_lock:  # The limit is the whole process's, so it is put back at once.
            limit = csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
            try:
                return next(reader, None)
            except csv.Error as error:
                raise ValueError(
                    f"it is not a text table ({str(error).partition(' - ')[0]})"
                ) from None
            finally:
                csv.field_size_limit(limit)

    return ((cells, reader.line_num) for cells in iter(next_row, None))


def _filled_rows(lines: Sequence[str], separator: str, quotes: bool | None) -> list[list[str]]:
    return [cells for cells, _ in rows_in(lines, separator, quotes) if "".join(cells).strip()]


def numbered_layout(head: list[str], wanted: Wanted, quotes: bool | None) -> Layout:
    """For a file with no header: the separator that splits most lines into equally many cells."""

    def fit(separator: str) -> tuple[int, int]:
        widths = [len(cells) for line in head for cells in _filled_rows([line], separator, quotes)]
        width = max(dict.fromkeys(widths), key=widths.count, default=1)
        return widths.count(width) * (width > 1), width

    fits = {separator: fit(separator) for separator in _BY_RARITY}
    most = max(lines for lines, _ in fits.values())
    layouts = [
        Layout(separator, Header([str(i + 1) for i in range(width)]), quotes)
        for separator, (lines, width) in fits.items()
        if 2 * lines >= most
    ]
    return min(layouts, key=lambda layout: _lacking(layout.header, wanted))


def _lacking(header: Header, wanted: Wanted) -> int:
    names = header.to_read(wanted)
    return sum(not header.holds(name) for name in names) if names else 1


def named_layout(head: list[str], wanted: Wanted, quotes: bool | None) -> Layout:
    """The header is the first line that holds the wanted names. Titles may come above it."""
    closest: tuple[tuple[int, bool, int], list[str]] | None = None
    marked = itertools.product(range(len(head)), _SEPARATORS)
    for start, separator in [*marked, *((start, " ") for start in range(len(head)))]:
        cells, lines = next(rows_in(head[start:], separator, quotes))
        header, above, below = Header(cells), head[:start], head[start + lines :]
        if not (lacking := _lacking(header, wanted)):
            rows = _filled_rows([line.replace('\\"', "") for line in below], separator, quotes)
            if separator == " " and rows and len(rows[0]) - len(cells) not in (0, 1):
                continue  # A title that happens to mention the names.
            _check_is_header(header, wanted, _filled_rows(above, separator, quotes), rows, start)
            header = (
                Header(["", *cells]) if _have_row_names(rows, below, cells, separator) else header
            )
            return Layout(separator, header, quotes, start + lines, start + 1)
        words = sum(any(map(str.isalpha, cell)) for cell in cells)
        merit = -lacking, separator != " " and len(cells) > 1, words
        closest = closest if closest and closest[0] >= merit else (merit, cells)
    assert closest is not None
    header = Header(closest[1])
    name = next((n for n in header.to_read(wanted) if not header.holds(n)), wanted.names[0])
    error = MissingColumnError(name, header.names)
    if name.isdecimal() or any(map(_is_number, header.names)):
        raise ValueError(f"{error}. {_NO_HEADER}")
    raise error


_NO_HEADER = "If the file has no header, give --no-header and name the columns by number, from 1"


def _check_is_header(
    header: Header, wanted: Wanted, above: list[list[str]], below: list[list[str]], start: int
) -> None:
    """Names that are numbers can occur in any row, and a sort can move a header down."""
    cells, places = header.names, header.locate(wanted)
    if all(map(_is_number, places)) and any(
        _is_number(c) and not c.strip().isdecimal() for c in cells
    ):
        raise ValueError(f"line {start + 1} has the names asked for, but holds data. {_NO_HEADER}")

    def like_those_below(row: list[str], column: int) -> bool:
        others = [each[column] for each in below if len(each) == len(row)]
        return row[column] in others or (_is_number(row[column]) and any(map(_is_number, others)))

    whole = (row for row in above if len(row) == len(cells))
    if any(all(like_those_below(row, at) for at, _ in places.values()) for row in whole):
        raise ValueError(
            f"the names asked for are on line {start + 1}, below rows of data. Move the header to "
            f"the top. {_NO_HEADER}"
        )


def _have_row_names(
    rows: list[list[str]], lines: list[str], header: list[str], separator: str
) -> bool:
    """R's `write.table` gives each row a name, and that column none.

    An unquoted decimal comma also gives rows one cell more, so this needs firm signs.
    """
    longer = [row for row in rows if len(row) == len(header) + 1]
    if 2 * len(longer) <= len(rows) or not any(row[-1].strip() for row in longer):
        return False
    names = [row[0] for row in longer]
    counted = names == [str(i + 1) for i in range(len(names))]
    quoted = next(line for line in lines if line.strip()).startswith('"')
    if separator == ",":
        return counted and quoted
    return (counted and len(names) > 1) or (quoted and len(set(names)) == len(names))
