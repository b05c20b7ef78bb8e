"""Read the wanted columns of a pandas or Polars frame, or of any Arrow stream, in blocks."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from streammetrics.inputs.arrays import Foreign
from streammetrics.tables.formats.columns import Block, Header, Place, Wanted
from streammetrics.tables.formats.nested import picked

_BLOCK_BYTES = 1 << 26
_BLOCK_ROWS = 1 << 21


def is_frame(source: object) -> bool:
    """Not a single column, nor a frame that lies on other machines."""
    kind = type(source)
    if hasattr(kind, "npartitions") or (hasattr(kind, "dtype") and not hasattr(kind, "columns")):
        return False
    return any(hasattr(kind, name) for name in ("__arrow_c_stream__", "iloc", "collect_schema"))


def frame_blocks(frame: Foreign, wanted: Wanted) -> Iterator[Block]:
    """Frames convert only the wanted columns: the others may be large, or of no Arrow type."""
    if hasattr(type(frame), "iloc"):
        frame = with_index(frame)
        places = Header(list(map(str, frame.columns))).locate(wanted)
        parts = (frame.iloc[at : at + _BLOCK_ROWS] for at in range(0, len(frame), _BLOCK_ROWS))
        batches = (
            pa.table({str(at): _from_pandas(part.iloc[:, at]) for at in roots(places)})
            for part in parts
        )
    elif hasattr(type(frame), "collect_schema"):
        names = frame.collect_schema().names()
        places = Header(names).locate(wanted)
        chosen = frame.lazy().select(_nth(roots(places)))
        streams = hasattr(type(chosen), "collect_batches")  # From Polars 1.34 on.
        batches = (
            part.to_arrow()
            for part in (chosen.collect_batches() if streams else [chosen.collect()])
        )
    else:
        reader = pa.RecordBatchReader.from_stream(frame)
        places = Header(reader.schema.names).locate(wanted)
        batches = (batch.select(roots(places)) for batch in reader)
    return batch_blocks(batches, places)


def _nth(columns: list[int]) -> Foreign:
    """By position, since Polars takes a name such as ``^p$`` for a pattern."""
    import polars

    return polars.nth(columns)


def with_index(frame: Foreign) -> Foreign:
    """Let a named index, such as a time, serve as a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _from_pandas(column: Foreign) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):  # Objects of mixed types, as from a spreadsheet.
        return pa.array(column.astype(object).map(str, na_action="ignore"), pa.string())


def roots(places: dict[str, Place]) -> list[int]:
    """The columns to select, in the order in which `batch_blocks` expects them."""
    return sorted({place.column for place in places.values()})


def batch_blocks(
    batches: Iterable["pa.RecordBatch | pa.Table"], places: dict[str, Place]
) -> Iterator[Block]:
    done = 0
    for table in _gathered(batches):
        rows = min(_BLOCK_ROWS, 1 + _BLOCK_BYTES * len(table) // max(table.nbytes, 1))
        for start in range(0, len(table), rows):
            part = table.slice(start, rows)
            columns = picked(dict(zip(roots(places), part.columns, strict=True)), places)
            yield Block(columns, range(done + 1, done + len(part) + 1).__getitem__)
            done += len(part)


def _gathered(batches: Iterable["pa.RecordBatch | pa.Table"]) -> Iterator[pa.Table]:
    """Join small batches, since each block costs some time per segment."""
    held, size = list[pa.Table](), 0
    for table in map(pa.table, batches):
        if held and (size + table.nbytes > _BLOCK_BYTES // 4 or table.schema != held[0].schema):
            yield pa.concat_tables(held)
            held, size = [], 0
        held.append(table)
        size += table.nbytes
    if held:
        yield pa.concat_tables(held)
