"""Read the wanted columns of a CSV, TSV, JSON Lines or Parquet file, in blocks.

No reader guesses a type, so none can retype or drop a row unseen.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import IO, NamedTuple

import pyarrow as pa

from streammetrics.shards.remote import is_url
from streammetrics.tables.formats.columns import Block, Header, Wanted, normalised
from streammetrics.tables.formats.delimited import Delimited, layout_of
from streammetrics.tables.formats.json_lines import looks_like_json_lines, read_json_lines
from streammetrics.tables.formats.nested import picked
from streammetrics.tables.formats.paths import STDIN, File

_PARQUET_ROWS = 1 << 18
_PARQUET_BYTES = 1 << 25
_HEAD_LINES = 100
_HEAD_BYTES = 1 << 20
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], object]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


class Dialect(NamedTuple):
    """What a user may have to say about text files."""

    encoding: str = "utf-8"
    header: bool = True
    quotes: bool | None = None

    @property
    def codec(self) -> str:
        name = codecs.lookup(self.encoding).name
        return "utf-8-sig" if name == "utf-8" else name


def read_blocks(file: File, wanted: Wanted, dialect: Dialect) -> Iterator[Block]:
    """A column that the file lacks may come from the names of its folders."""
    partitions = {normalised(key): value for key, value in file.partitions.items()}
    folders = Header(list(partitions))
    from_folders = folders.to_read(wanted._replace(optional=wanted.names))
    wanted = wanted._replace(optional={*wanted.optional, *from_folders})
    for block in _own_blocks(file, wanted, dialect):
        for name in from_folders:
            value = pa.scalar(partitions.get(normalised(name)), pa.string())
            if name not in block.columns:
                block.columns[name] = pa.repeat(value, block.length)
        yield block


def _own_blocks(file: File, wanted: Wanted, dialect: Dialect) -> Iterator[Block]:
    with file.open() as raw:
        start = raw.peek(8)[:8]  # type: ignore[attr-defined]
        if start.startswith(b"PAR1"):
            if not raw.seekable():
                raise ValueError("Parquet cannot be read from a pipe; name the file")
            local = file.path != STDIN and not is_url(file.path)
            yield from _parquet(file.path if local else raw, wanted)
            return
        if start.startswith(b"PK\x03\x04"):
            raise ValueError(
                "it is a zip archive, such as a workbook or a shard; save a table as CSV"
            )
        unpack = next((f for magic, f in _UNPACKERS.items() if re.match(magic, start)), None)
        text = io.TextIOWrapper(unpack(raw) if unpack else raw, dialect.codec, newline="")  # type: ignore[type-var]
        try:
            yield from _text_blocks(text, wanted, dialect, file.may_be_empty)
        except UnicodeError:
            raise ValueError(
                f"it is not {dialect.encoding} text; name its encoding, as in "
                "--encoding utf-16 or --encoding cp1252"
            ) from None


def _text_blocks(
    text: IO[str], wanted: Wanted, dialect: Dialect, may_be_empty: bool
) -> Iterator[Block]:
    head, size = [], 0
    for line in text:
        head.append(line)
        size += len(line)
        if len(head) == _HEAD_LINES or (size > _HEAD_BYTES and len(head) > 3):
            break
    if not "".join(head).strip() and not text.read(_HEAD_BYTES).strip():
        if not may_be_empty:
            raise ValueError("it is empty")
    elif re.match(r"\s*\[\s*{", "".join(head)):
        raise ValueError("it is one JSON array; write it as JSON Lines, an object per line")
    elif looks_like_json_lines(head):
        yield from read_json_lines(head, text, wanted)
    else:
        layout = layout_of(head, wanted, dialect.header, dialect.quotes)
        yield from Delimited(layout, wanted).blocks("".join(head[layout.lines :]), text)


def _parquet(source: str | IO[bytes], wanted: Wanted) -> Iterator[Block]:
    from pyarrow import parquet

    # In nanoseconds, Spark's INT96 times after the year 2262 would wrap around.
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "coerce_int96_timestamp_unit": "us"}
    with closing(parquet.ParquetFile(source, **options)) as file:
        names = file.schema_arrow.names
        places = Header(names).locate(wanted)
        roots, done = {place.column: names[place.column] for place in places.values()}, 0
        for field in map(file.schema_arrow.field, roots):
            if (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas."):
                raise ValueError(
                    f"column {field.name!r} has a type of pandas' own; save it as text or times"
                )
        rows = _rows_per_batch(file.metadata, list(roots.values()))
        for batch in file.iter_batches(rows, columns=list(roots.values()), use_threads=False):
            columns = picked({at: batch.column(name) for at, name in roots.items()}, places)
            yield Block(columns, range(done + 1, done + len(batch) + 1).__getitem__)
            done += len(batch)


def _rows_per_batch(metadata: "pa.parquet.FileMetaData", roots: list[str]) -> int:
    """Fewer where rows are wide, as with a list of a thousand scores."""
    if not metadata.num_row_groups:
        return _PARQUET_ROWS
    group, prefixes = metadata.row_group(0), tuple(f"{root}." for root in roots)
    size = sum(
        max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        for chunk in map(group.column, range(group.num_columns))
        if f"{chunk.path_in_schema}.".startswith(prefixes)
    )
    return int(min(_PARQUET_ROWS, 1 + _PARQUET_BYTES * max(group.num_rows, 1) // max(size, 1)))
