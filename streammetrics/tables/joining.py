"""Labels from a second table. Both sides are parsed first, and then DuckDB joins them."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streammetrics.runtime.aliases import Array
from streammetrics.runtime.threads import ahead, usable_threads
from streammetrics.tables.evaluating import Evaluator, Table
from streammetrics.tables.formats.columns import Block, Wanted
from streammetrics.tables.parse.keys import joined_ids
from streammetrics.tables.parse.parser import Fields

_MEMORY = "700MB"
_ROWS_PER_PART = 7_000_000
_MOST_HELD_BYTES = 100_000_000
_MOST_THREADS = 4  # Each needs a share of that memory.


class _Side:
    """One table's parsed rows under names of our own: in memory while few, and then in a file."""

    def __init__(self, path: Path, ids: Sequence[str], evaluator: Evaluator) -> None:
        self.path, self._ids, self._evaluator = path, ids, evaluator
        self.roles: dict[str, tuple[int, ...]] = {}  # With the shape of one row's value.
        self.columns: list[str] = []
        self.rows, self.first_id = 0, ""
        self.held: list[pa.Table] = []
        self._bytes = 0
        self._schema: pa.Schema | None = None
        self._writer: parquet.ParquetWriter | None = None

    def fill(self, tables: Sequence[Table], wanted: Wanted, roles_had: Collection[str]) -> None:
        evaluator = self._evaluator
        parsed = ((*each, evaluator.where) for each in evaluator.read(tables, wanted, roles_had))
        try:
            for each in ahead(self._with_ids, parsed, usable_threads()):
                self._take(*each)
        finally:
            if self._writer:
                self._writer.close()
        if not self.rows:
            raise ValueError(f"there are no rows of {self.path.stem} below the header")

    def _with_ids(self, parsed: tuple[Block, Fields, str]) -> tuple[Block, Fields, str, pa.Array]:
        return *parsed, joined_ids([parsed[0].columns[name] for name in self._ids])

    def _take(self, block: Block, fields: Fields, where: str, ids: pa.Array) -> None:
        bad = fields.pop("bad", False) | np.asarray(ids.is_null())
        if ids.null_count:
            row = block.row_number(int(np.asarray(ids.is_null()).argmax()))
            names = ", ".join(map(repr, self._ids))
            self._evaluator.note_fault(f"{where}row {row} has no id in {names}")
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
        self.held.append(table.cast(self._schema))
        self._bytes += table.nbytes
        if self._bytes > _MOST_HELD_BYTES:
            self._writer = self._writer or parquet.ParquetWriter(
                self.path, self._schema, use_dictionary=False, write_statistics=False
            )
            while self.held:
                self._writer.write_table(self.held.pop(0))

    def relation(self, engine: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        if self.held:
            return engine.from_arrow(pa.concat_tables(self.held))
        return engine.read_parquet(str(self.path), hive_partitioning=False)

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


def count_joined(
    evaluator: Evaluator, predictions: Sequence[Table], labels: Sequence[Table]
) -> dict[str, int]:
    """Count each prediction with the label of its id, and return how the ids matched."""
    with tempfile.TemporaryDirectory(prefix="streammetrics-") as folder:
        try:
            return _count_in(folder, evaluator, predictions, labels)
        except (OSError, duckdb.Error) as error:  # Those of the inputs have become ValueErrors.
            raise OSError(f"cannot join in {folder} (TMPDIR chooses the place): {error}") from None


def _count_in(
    folder: str, evaluator: Evaluator, predictions: Sequence[Table], labels: Sequence[Table]
) -> dict[str, int]:
    plan = evaluator.plan
    own_ids, label_ids = map(list, zip(*plan.ids, strict=True))
    left = _Side(Path(folder, "predictions"), own_ids, evaluator)
    left.fill(predictions, plan.wanted([*own_ids, *plan.scores], plan.details.values()), ["label"])
    # What the predictions do not say about a row, the labels must.
    lacking = [name for role, name in plan.details.items() if role not in left.roles]
    right = _Side(Path(folder, "labels"), label_ids, evaluator)
    right.fill(labels, plan.wanted([*label_ids, *plan.label, *lacking]), left.roles)
    settings = {
        "memory_limit": _MEMORY,
        "temp_directory": folder,
        "threads": min(usable_threads(), _MOST_THREADS),
        "preserve_insertion_order": False,
    }
    with duckdb.connect(config=settings) as engine:  # type: ignore[arg-type]
        engine.execute("SET enable_progress_bar = false")
        found: Counter[str] = Counter()
        for _ in _each_part(engine, left, right):
            found.update(_joined(engine, evaluator, left, right))
    if not found.pop("in both"):
        own, theirs = (f"{side.first_id!r:.60}" for side in (left, right))
        raise ValueError(
            f"no id is in both tables: the predictions have such as {own}, and the labels {theirs}"
        )
    return dict(found)


def _each_part(engine: duckdb.DuckDBPyConnection, *sides: _Side) -> Iterator[None]:
    """Point each side's view at one share of the ids after another.

    DuckDB spills a large join to disk, but at 200,000,000 rows it still runs out of memory.
    """
    parts = -(-max(side.rows for side in sides) // _ROWS_PER_PART)
    tables = [side.relation(engine) for side in sides]
    for at, side in enumerate(sides if parts > 1 else ()):
        split = tables[at].project(f"*, hash(id) % {parts} AS part")
        split.to_parquet(f"{side.path}-parts", partition_by=["part"])
        side.path.unlink(missing_ok=True)
        side.held.clear()
        tables[at] = engine.read_parquet(f"{side.path}-parts/*/*", hive_partitioning=True)
    for part in range(parts):
        for table, side in zip(tables, sides, strict=True):
            (table.filter(f"part = {part}") if parts > 1 else table).create_view(side.path.stem)
        yield


def _default(evaluator: Evaluator, right: _Side) -> int | None:
    if evaluator.plan.default_label is None:
        return None
    if others := [
        role.removeprefix("by ").removeprefix("slice ") for role in right.roles if role != "label"
    ]:
        raise ValueError(
            f"with --default-label, the column for {others[0]!r} must be among the predictions, "
            "since some rows have no row of labels"
        )
    return evaluator.parser.default_code()


def _may_repeat(engine: duckdb.DuckDBPyConnection, side: str) -> bool:
    """Sorting the ids' hashes takes a fraction of the time that counting distinct ones does."""
    (hashes,) = engine.sql(f"SELECT hash(id) FROM {side} WHERE id NOT NULL").fetchnumpy().values()
    ordered = np.sort(hashes)
    return bool((ordered[1:] == ordered[:-1]).any())


def _joined(
    engine: duckdb.DuckDBPyConnection, evaluator: Evaluator, left: _Side, right: _Side
) -> dict[str, int]:
    default = _default(evaluator, right)

    def number(query: str) -> int:
        return int(engine.execute(query).fetchall()[0][0])

    ids, repeats = {}, {}
    for side in ("predictions", "labels"):
        ids[side] = rows = number(f"SELECT count(id) FROM {side}")
        if rows > 2 * _ROWS_PER_PART or _may_repeat(engine, side):
            ids[side] = number(f"SELECT count(id) FROM (SELECT DISTINCT id FROM {side})")
        repeats[f"repeated_{side}"] = rows - ids[side]
    table = "(SELECT *, false AS differs FROM labels)"
    if repeats["repeated_labels"]:
        kept = ", ".join(f"min({c}) AS {c}" for c in right.columns)
        differs = " OR ".join(f"min({c}) <> max({c})" for c in right.columns)
        one_each = f"id, bool_or(bad) AS bad, {kept}, {differs} AS differs"
        table = f"(SELECT {one_each} FROM labels GROUP BY id)"
    values = ", ".join([*left.columns, *right.columns])
    query = f"""
        SELECT {values}, l.id IS NOT NULL AS matched, CASE WHEN differs THEN l.id END AS differing,
            p.bad OR coalesce(l.bad OR differs, false) AS bad
        FROM predictions p LEFT JOIN {table} l ON p.id = l.id
    """
    in_both = matched = unmatched = 0
    for batch in pa.RecordBatchReader.from_stream(engine.sql(query)):
        fields = left.fields(batch) | right.fields(batch)
        has_label, bad = np.asarray(batch["matched"]), np.asarray(batch["bad"])
        for id in batch["differing"].drop_null()[:1].to_pylist():
            evaluator.note_fault(f"the id {id!r:.80} has several rows of labels, which differ")
        due = ~(fields["time"] > evaluator.plan.until) if "time" in fields else True
        in_both += int(np.count_nonzero(has_label))
        matched += int(np.count_nonzero(has_label & due))
        unmatched += int(np.count_nonzero(~has_label & ~bad & due))
        if default is not None:
            fields["label"][~has_label] = default
        marks = {"bad": bad, "unlabelled" if default is None else "defaulted": ~has_label}
        evaluator.counter.count(fields | marks)
    distinct = "SELECT count(DISTINCT id) FROM predictions SEMI JOIN labels USING (id)"
    used = number(distinct) if repeats["repeated_predictions"] else in_both
    unlabelled = "unmatched_predictions" if default is None else "defaulted"
    return {
        "in both": in_both,
        "matched": matched,
        unlabelled: unmatched,
        "unmatched_labels": ids["labels"] - used,
    } | repeats
