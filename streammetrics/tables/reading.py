"""Read the wanted columns of CSV, TSV, JSON Lines or Parquet, in batches.

Text stays text here: no reader guesses a type, so none can retype or drop a row unseen.
"""

import gzip
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import IO

import pyarrow as pa

from streammetrics.tables.delimited import read_delimited
from streammetrics.tables.header import STDIN, Block, locate, normalised

_PARQUET_ROWS = 1 << 18
_JSON_ROWS = 1 << 16
_TITLE_LINES = 100


def read_blocks(
    path: str, wanted: list[str], encoding: str, on_ragged: Callable[[], None] | None
) -> Iterator[Block]:
    """`on_ragged` is told of each row that cannot be split into cells; without it, that fails."""
    if os.path.isdir(path):
        raise ValueError(
            f"it is a folder; name the files in it, as in '{path.rstrip('/')}/*.parquet'"
        )
    with sys.stdin.buffer if path == STDIN else open(path, "rb") as file:
        start = file.peek(4)[:4]  # type: ignore[union-attr]
        if start == b"PAR1":
            if not file.seekable():
                raise ValueError("Parquet cannot be read from a pipe; name the file")
            yield from _parquet(file if path == STDIN else path, wanted)
            return
        if start == b"PK\x03\x04":
            raise ValueError(
                "it is a zip archive, such as a workbook or a shard; save a table as CSV"
            )
        raw = gzip.open(file) if start[:2] == b"\x1f\x8b" else file  # noqa: SIM115
        text = io.TextIOWrapper(raw, encoding, newline="")
        try:
            head = list(itertools.islice(text, _TITLE_LINES))
            if not "".join(head).strip():
                raise ValueError("it is empty")
            if re.match(r"\s*\[\s*{", "".join(head)):
                raise ValueError("it is one JSON array; write it as JSON Lines, an object per line")
            if any(re.match(r'\s*{\s*("[^"]|$)', line) for line in head[:5]):
                yield from _json_lines(itertools.chain(head, text), wanted, on_ragged)
            else:
                yield from read_delimited(head, text, wanted, on_ragged)
        except UnicodeError:
            raise ValueError(
                f"it is not {encoding.removesuffix('-sig')} text; name its encoding, as in "
                "--encoding utf-16 or --encoding cp1252"
            ) from None


def _parquet(source: str | IO[bytes], wanted: list[str]) -> Iterator[Block]:
    from pyarrow import parquet

    with closing(parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)) as file:
        found = file.schema_arrow.names
        names = {name: found[place] for name, place in locate(wanted, found).items()}
        done = 0
        for batch in file.iter_batches(
            _PARQUET_ROWS, columns=list(set(names.values())), use_threads=False
        ):
            columns = {name: batch.column(own) for name, own in names.items()}
            yield Block(columns, range(done + 1, done + len(batch) + 1).__getitem__)
            done += len(batch)


def _json_lines(
    lines: Iterator[str], wanted: list[str], on_ragged: Callable[[], None] | None
) -> Iterator[Block]:
    """Arrow's JSON reader needs one type per field, and cannot say which line is at fault."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    numbered, is_first = ((n, line) for n, line in enumerate(lines, 1) if line.strip()), True
    while chunk := list(itertools.islice(numbered, _JSON_ROWS)):
        records: dict[int, dict[str, object]] = {}
        for number, line in chunk:
            try:
                records[number] = {**decode(line)}
            except (ValueError, TypeError, RecursionError):
                if not on_ragged:
                    raise ValueError(f"row {number} is not one JSON object: {line!r:.80}") from None
                on_ragged()
        if records:
            found = list(dict.fromkeys(key for record in records.values() for key in record))
            if is_first:
                locate(wanted, found)
                is_first = False
            columns = {
                name: _json_column(records.values(), _spellings(name, found)) for name in wanted
            }
            yield Block(columns, list(records).__getitem__)


def _spellings(name: str, found: list[str]) -> list[str]:
    """The exact one comes last, and so wins in a record that has several."""
    keys = [key for key in found if normalised(key) == normalised(name)]
    return sorted(keys, key=name.__eq__)


def _json_column(records: Iterable[dict[str, object]], keys: list[str]) -> pa.Array:
    values: list[object] = [None for _ in records]
    for key in keys:
        values = [row.get(key, value) for row, value in zip(records, values, strict=True)]
    texts = [v if v is None or type(v) is str else json.dumps(v) for v in values]
    return pa.array(texts, pa.string())
