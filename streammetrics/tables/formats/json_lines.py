"""JSON Lines. Arrow's reader needs one type per field, and cannot say which line is at fault."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

from streammetrics.tables.formats.columns import Block, Header, MissingColumnError, Wanted, readings
from streammetrics.tables.formats.nested import decode_json, field, json_column, walked

_BLOCK_BYTES = 1 << 22

Record = Mapping[str, object]


def looks_like_json_lines(head: Sequence[str]) -> bool:
    """The first line may be cut short, as by `tail -c`. JSON in a CSV cell has doubled quotes."""
    first = next((line for line in head if line.strip()), "")
    return first.strip() == "{" or any(re.match(r'\s*{\s*"[^"]', line) for line in head[:5])


def read_json_lines(head: list[str], rest: IO[str], wanted: Wanted) -> Iterator[Block]:
    chunks = itertools.chain(
        [head + rest.readlines(_BLOCK_BYTES)], iter(lambda: rest.readlines(_BLOCK_BYTES), [])
    )
    names, done = None, 0
    for lines in chunks:
        records, numbers, unreadable = decoded_lines(lines, done)
        keys, done = keys_of(records), done + len(lines)
        if names is None and records:
            names = _checked_names(records, keys, wanted)
        columns = {name: json_column(values_of(records, keys, name)) for name in names or ()}
        yield Block(columns, numbers.__getitem__, unreadable=unreadable)


def decoded_lines(
    lines: list[str], done: int
) -> tuple[list[Record], Sequence[int], dict[int, str]]:
    """Return the objects, their line numbers, and what is wrong with each other line."""
    with suppress(ValueError, RecursionError):  # One call for all is twice as fast.
        together = decode_json(f"[{','.join(lines)}]")
        if len(together) == len(lines) and set(map(type, together)) == {dict}:
            return together, range(done + 1, done + len(lines) + 1), {}
    records, numbers, unreadable = list[Record](), [], {}
    for number, line in enumerate(lines, done + 1):
        try:
            records.append({**decode_json(line)})
            numbers.append(number)
        except (ValueError, TypeError, RecursionError):
            if line.strip():
                unreadable[number] = f"row {number} is not one JSON object: {line!r:.80}"
    return records, numbers, unreadable


def keys_of(records: list[Record]) -> Header:
    return Header(list(dict.fromkeys(itertools.chain.from_iterable(records))))


def values_of(records: list[Record], keys: Header, name: str) -> list[object]:
    for root, steps in readings(name):
        if keys.spellings(root):
            return walked(field(records, keys, root), steps)
    return [None] * len(records)


def _checked_names(records: list[Record], keys: Header, wanted: Wanted) -> list[str]:
    """A field that the first block lacks is taken for a slip, and not for one that comes later."""
    names = keys.to_read(wanted)
    for name in names:
        if not keys.spellings(name) and all(v is None for v in values_of(records, keys, name)):
            raise MissingColumnError(name, list(dict.fromkeys([*keys.names, *_paths(records[0])])))
    return names


def _paths(record: Record, above: str = "") -> Iterator[str]:
    for key, value in record.items():
        yield from _paths(value, f"{above}{key}.") if isinstance(value, dict) else [above + key]
