"""Evaluate a Spark DataFrame in Arrow batches, where its partitions lie."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from streammetrics.accumulators.base import Metrics
from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.accumulators.stored import from_bytes
from streammetrics.aliases import Array
from streammetrics.extras import needs_extra
from streammetrics.tables.job import Columns, Job, Result, merge_partials

with needs_extra("spark"):
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.errors import PythonException
    from pyspark.sql import Column, DataFrame, functions, types

__all__ = ["accumulate"]

_SHARDS = "branch int, shards array<binary>"
_BRANCHES = 64


def accumulate(
    frame: DataFrame,
    template: Metrics,
    *,
    label: Columns,
    score: Columns | Mapping[str, Columns],
    weight: str | None = None,
    by: Columns | None = None,
    max_segments: int = 1000,
) -> Result:
    """Return an accumulator, with `template`'s settings, of all the frame's rows.

    `label` and `score` each name a column, a list of columns, or one column of arrays or ML
    vectors. With `by` the result is Segments. With ``score={name: column}`` it is a dict of
    results, from one pass. The executors need streammetrics installed.
    """
    job = Job(template, label, score, weight, by, max_segments)
    names = job.columns(frame.columns)
    rows = frame.select([_readable(frame, name).alias(f"c{i}") for i, name in enumerate(names)])
    # Shards are rows of ordinary stages, so Spark counts a retried task's output once.
    shards = rows.mapInArrow(partial(_accumulate_partition, job, names), _SHARDS)
    branches = shards.repartition("branch").mapInArrow(_merge, _SHARDS)
    try:
        root = branches.repartition(1).mapInArrow(_merge, _SHARDS).collect()
    except PythonException as error:
        if refusal := re.search(r"^ValueError: (.*)$", str(error), re.MULTILINE):
            raise ValueError(refusal[1]) from error
        raise
    return job.result([from_bytes(shard) for shard in root[0].shards] if root else None)


def _readable(frame: DataFrame, name: str) -> Column:
    column, kind = functions.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType
    if type(kind).__name__ == "VectorUDT":
        from pyspark.ml.functions import vector_to_array

        # That function fails on a null, which must follow on_invalid.
        return functions.when(column.isNotNull(), vector_to_array(column))
    return column.cast("double") if isinstance(kind, types.DecimalType) else column


def _column(batch: pa.RecordBatch, names: list[str], name: str) -> "pa.Array | Array":
    column = batch.column(names.index(name))
    if pa.types.is_list(column.type) and not column.null_count:
        lengths = np.asarray(column.value_lengths())
        if (lengths == lengths[0]).all():  # Spares an object per row.
            return np.asarray(column.flatten()).reshape(len(column), -1)
    return column


def _as_row(models: list[Mergeable] | None) -> Iterator[pa.RecordBatch]:
    if models:
        branch = pa.array([TaskContext.get().partitionId() % _BRANCHES], pa.int32())
        shards = pa.array([[model.to_bytes() for model in models]], pa.list_(pa.binary()))
        yield pa.record_batch([branch, shards], names=["branch", "shards"])


def _accumulate_partition(
    job: Job, names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return _as_row(
        job.accumulate(partial(_column, batch, names) for batch in batches if len(batch))
    )


def _merge(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = (row.as_py() for batch in batches for row in batch.column("shards"))
    return _as_row(merge_partials([from_bytes(shard) for shard in shards] for shards in rows))
