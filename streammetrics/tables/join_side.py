"""One table of a join, parsed: in memory while its rows are few, and then in files by id."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import dataset

from streammetrics.inputs.arrays import stable_order
from streammetrics.runtime.aliases import Array
from streammetrics.runtime.threads import ahead, usable_threads
from streammetrics.tables.evaluating import Evaluator, Table
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.parse.keys import joined_ids
from streammetrics.tables.parse.parser import Fields

PARTITIONS = 64
_ID = "\0id"  # No column of a user's is named so.
_MOST_HELD_BYTES = 100_000_000


class Side:
    """Its columns have names of our own. Equal ids of both sides are in the same partition."""

    def __init__(
        self,
        path: Path,
        ids: Sequence[str],
        evaluator: Evaluator,
        engine: duckdb.DuckDBPyConnection,
    ) -> None:
        self.path, self._ids, self._evaluator, self._engine = path, ids, evaluator, engine
        self.roles: dict[str, tuple[int, ...]] = {}  # With the shape of one row's value.
        self.columns: list[str] = []
        self.rows, self.first_id = 0, ""
        self._held: list[pa.Table] = []
        self._bytes = self._held_bytes = 0
        self._schema: pa.Schema | None = None
        self._writers: list[pa.RecordBatchFileWriter] = []
        self._open = ExitStack()

    def fill(self, tables: Sequence[Table], wanted: Wanted, roles_had: Collection[str]) -> None:
        tables = [each._replace(blocks=partial(self._blocks, each)) for each in tables]
        with self._open:
            for block, fields in self._evaluator.read(tables, wanted, roles_had):
                self._take(block, fields)
            if self._writers:  # So that all rows are in memory, or all in files.
                self._spill()
        if not self.rows:
            raise ValueError(f"there are no rows of {self.path.stem} below the header")

    def _blocks(self, table: Table, wanted: Wanted) -> Iterator[Block]:
        """Each has its ids as one more column of text, which other threads make."""

        def with_ids(block: Block) -> Block:
            if block.length:
                block.columns[_ID] = joined_ids([block.columns[name] for name in self._ids])
            return block

        return ahead(with_ids, table.blocks(wanted), usable_threads())

    def _take(self, block: Block, fields: Fields) -> None:
        ids = block.columns[_ID]
        bad = fields.pop("bad", False) | np.asarray(ids.is_null())
        if ids.null_count:
            row = block.row_number(int(np.asarray(ids.is_null()).argmax()))
            names = ", ".join(map(repr, self._ids))
            self._evaluator.note_fault(f"{self._evaluator.where}row {row} has no id in {names}")
        roles = {role: values.shape[1:] for role, values in fields.items()}
        if self.rows and roles != self.roles:
            odd = ", ".join(sorted(roles.keys() ^ self.roles.keys()))
            raise ValueError(f"the files of {self.path.stem} differ in their columns ({odd})")
        if not self._evaluator.plan.predicts_classes:  # One block may have integers, the next not.
            fields |= {k: v.astype(np.float64) for k, v in fields.items() if k.startswith("score ")}
        columns = [
            column for values in fields.values() for column in values.reshape(len(ids), -1).T
        ]
        self.roles, self.columns = roles, [f"{self.path.stem}{i}" for i in range(len(columns))]
        self.rows, self.first_id = self.rows + len(ids), self.first_id or ids[0].as_py()
        table = pa.table([ids, bad, *columns], ["id", "bad", *self.columns])
        self._schema = self._schema or table.schema
        self._held.append(table.cast(self._schema))
        self._bytes, self._held_bytes = self._bytes + table.nbytes, self._held_bytes + table.nbytes
        if self._held_bytes > _MOST_HELD_BYTES:
            self._spill()

    def _spill(self) -> None:
        if not self._writers:
            for path in map(self._file, range(PARTITIONS)):
                file = self._open.enter_context(pa.OSFile(path, "wb"))
                writer = pa.ipc.new_file(file, self._schema)
                self._writers.append(self._open.enter_context(writer))
        for pieces in ahead(self._partitioned, self._held, usable_threads()):
            for writer, piece in zip(self._writers, pieces, strict=True):
                writer.write_table(piece)
        self._held, self._held_bytes = [], 0

    def _partitioned(self, table: pa.Table) -> list[pa.Table]:
        with self._engine.cursor() as cursor:
            query = cursor.from_arrow(table.select(["id"])).project(f"hash(id) % {PARTITIONS}")
            (numbers,) = query.fetchnumpy().values()
        order = stable_order(numbers)
        table, starts = table.take(order), numbers[order].searchsorted(np.arange(PARTITIONS + 1))
        return [table[start:stop] for start, stop in pairwise(starts.tolist())]

    def _file(self, partition: int) -> str:
        return f"{self.path}-{partition}"

    @property
    def partitions_in_memory(self) -> int:
        """How many would fit there at once."""
        return min(PARTITIONS * _MOST_HELD_BYTES // self._bytes, PARTITIONS)

    def show(self, partitions: range) -> None:
        """Make these partitions the engine's view of this side's name."""
        self._engine.execute(f"DROP VIEW IF EXISTS {self.path.stem}")  # It holds the last ones.
        if self._held and len(partitions) < PARTITIONS:  # Only the other side is too large.
            with self._open:
                self._spill()
        if self._held:
            rows = pa.concat_tables(self._held)
        else:
            rows = dataset.dataset(list(map(self._file, partitions)), format="ipc")
            if self.partitions_in_memory:
                rows = rows.to_table()  # Several queries read it.
        self._engine.from_arrow(rows).create_view(self.path.stem)

    def fields(self, batch: pa.RecordBatch) -> Fields:
        names, fields = iter(self.columns), {}
        for role, shape in self.roles.items():
            columns = [_filled(batch[next(names)], role) for _ in range(max(shape, default=1))]
            fields[role] = np.column_stack(columns) if shape else columns[0].copy()
        return fields


def _filled(column: pa.Array, role: str) -> Array:
    """A prediction without a row of labels has no known segment, time or weight from there."""
    unknown = np.nan if pa.types.is_floating(column.type) else -1 if role.startswith("by ") else 0
    return np.asarray(column.fill_null(unknown))
