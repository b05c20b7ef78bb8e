"""JSON Lines, of which a field may have any type, and any line may be bad."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

import pyarrow as pa

from streammetrics.runtime.threads import ahead, usable_threads
from streammetrics.tables.formats.columns import Block, Header, MissingColumnError, Wanted, readings
from streammetrics.tables.formats.nested import decode_json, field, json_column, walked
from streammetrics.tables.formats.typed_json import TypedJson

_BLOCK_BYTES = 1 << 22

Record = Mapping[str, object]


def looks_like_json_lines(head: Sequence[str]) -> bool:
    """The first line may be cut short, as by `tail -c`. JSON in a CSV cell has doubled quotes."""
    first = next((line for line in head if line.strip()), "")
    return first.strip() == "{" or any(re.match(r'\s*{\s*"[^"]', line) for line in head[:5])


def read_json_lines(head: list[str], rest: IO[str], wanted: Wanted) -> Iterator[Block]:
    reader, done, (records, _, _) = JsonLines(wanted), 0, decoded_lines(head, 0)
    keys = keys_of(records)
    if all(_occurs(records, keys, name) for name in wanted.names):
        reader.decoded(head, 0)  # Then Arrow can have the first block too.
    texts = iter(lambda: rest.read(_BLOCK_BYTES) + rest.readline(), "")
    texts = itertools.chain(["".join(head) + next(texts, "")], texts)
    for text, typed in ahead(lambda text: (text, reader.typed(text)), texts, usable_threads()):
        lines = [] if typed else io.StringIO(text, newline="").readlines()
        yield (block := numbered(typed, done) if typed else reader.decoded(lines, done))
        done += len(lines) or block.length


class JsonLines:
    """Arrow reads a block that is like the earlier ones. Any other goes through Python's decoder,
    which can say what is wrong with each line."""

    def __init__(self, wanted: Wanted, is_log: bool = False) -> None:
        """In a log, a field may first occur at any time."""
        self._wanted, self._is_log = wanted, is_log
        self._names: list[str] | None = None
        self._typed = TypedJson(wanted)

    def typed(self, text: str) -> dict[str, pa.Array] | None:
        """Return the columns if Arrow can read each line. Any thread may call it."""
        return self._typed.columns(text, self._names) if self._names else None

    def decoded(self, lines: list[str], done: int) -> Block:
        records, numbers, unreadable = decoded_lines(lines, done)
        keys = keys_of(records)
        if self._is_log:
            self._names = keys.to_read(self._wanted._replace(optional=()))
        elif self._names is None and records:
            self._names = _checked_names(records, keys, self._wanted)
        self._typed.learn(records, lambda index: lines[numbers[index] - done - 1])
        columns = {name: json_column(values_of(records, keys, name)) for name in self._names or ()}
        return Block(columns, numbers.__getitem__, unreadable=unreadable)


def numbered(columns: dict[str, pa.Array], done: int) -> Block:
    return Block(columns, lambda index: done + index + 1)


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


def _occurs(records: list[Record], keys: Header, name: str) -> bool:
    return bool(keys.spellings(name)) or any(v is not None for v in values_of(records, keys, name))


def _checked_names(records: list[Record], keys: Header, wanted: Wanted) -> list[str]:
    """A field that the first block lacks is taken for a slip, and not for one that comes later."""
    names = keys.to_read(wanted)
    for name in names:
        if not _occurs(records, keys, name):
            raise MissingColumnError(name, list(dict.fromkeys([*keys.names, *_paths(records[0])])))
    return names


def _paths(record: Record, above: str = "") -> Iterator[str]:
    for key, value in record.items():
        yield from _paths(value, f"{above}{key}.") if isinstance(value, dict) else [above + key]
