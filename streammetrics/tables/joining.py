"""Labels from a second table. Both sides are parsed first, and then DuckDB joins them."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from streammetrics.inputs.arrays import count_distinct
from streammetrics.runtime.threads import usable_threads
from streammetrics.tables.evaluating import Evaluator, Table
from streammetrics.tables.join_side import PARTITIONS, Side

_MEMORY = "700MB"
_MOST_HASHES = 14_000_000
_MOST_THREADS = 4  # Each needs a share of that memory.


def count_joined(
    evaluator: Evaluator, predictions: Sequence[Table], labels: Sequence[Table]
) -> dict[str, int]:
    """Count each prediction with the label of its id, and return how the ids matched."""
    with tempfile.TemporaryDirectory(prefix="streammetrics-") as folder:
        threads = min(usable_threads(), _MOST_THREADS)
        settings = {"memory_limit": _MEMORY, "temp_directory": folder, "threads": threads}
        try:
            with duckdb.connect(config=settings) as engine:  # type: ignore[arg-type]
                engine.execute("SET enable_progress_bar = false")
                return _count_in(folder, engine, evaluator, predictions, labels)
        except (OSError, duckdb.Error) as error:  # Those of the inputs have become ValueErrors.
            raise OSError(f"cannot join in {folder} (TMPDIR chooses the place): {error}") from None


def _count_in(
    folder: str,
    engine: duckdb.DuckDBPyConnection,
    evaluator: Evaluator,
    predictions: Sequence[Table],
    labels: Sequence[Table],
) -> dict[str, int]:
    plan = evaluator.plan
    own_ids, label_ids = map(list, zip(*plan.ids, strict=True))
    left = Side(Path(folder, "predictions"), own_ids, evaluator, engine)
    left.fill(predictions, plan.wanted([*own_ids, *plan.scores], plan.details.values()), ["label"])
    # What the predictions do not say about a row, the labels must.
    lacking = [name for role, name in plan.details.items() if role not in left.roles]
    right = Side(Path(folder, "labels"), label_ids, evaluator, engine)
    right.fill(labels, plan.wanted([*label_ids, *plan.label, *lacking]), left.roles)
    # DuckDB spills a large join to disk, but at 200,000,000 rows it still runs out of memory.
    step = max(min(left.partitions_in_memory, right.partitions_in_memory), 1)
    found: Counter[str] = Counter()
    for first in range(0, PARTITIONS, step):
        for side in (left, right):
            side.show(range(PARTITIONS)[first : first + step])
        found.update(_joined(engine, evaluator, left, right))
    if not found.pop("in both"):
        own, theirs = (f"{side.first_id!r:.60}" for side in (left, right))
        raise ValueError(
            f"no id is in both tables: the predictions have such as {own}, and the labels {theirs}"
        )
    return dict(found)


def _default(evaluator: Evaluator, right: Side) -> int | None:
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
    return count_distinct(hashes) < len(hashes)


def _joined(
    engine: duckdb.DuckDBPyConnection, evaluator: Evaluator, left: Side, right: Side
) -> dict[str, int]:
    default = _default(evaluator, right)

    def number(query: str) -> int:
        return int(engine.execute(query).fetchall()[0][0])

    ids, repeats = {}, {}
    for side in ("predictions", "labels"):
        ids[side] = rows = number(f"SELECT count(id) FROM {side}")
        if rows > _MOST_HASHES or _may_repeat(engine, side):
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
