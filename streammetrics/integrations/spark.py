"""Evaluate a Spark DataFrame in Arrow batches, where its partitions lie."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.runtime.extras import needs_extra
from streammetrics.tables.counts import Counts, total_of
from streammetrics.tables.formats.columns import Header, Place, Wanted
from streammetrics.tables.options import Names

with needs_extra("spark"):
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.errors import PythonException
    from pyspark.sql import Column, DataFrame, functions

    from streammetrics.tables.accumulating import Result, accumulated
    from streammetrics.tables.evaluating import Table
    from streammetrics.tables.formats.frames import batch_blocks, roots

__all__ = ["accumulate"]

_Count = Callable[[Table], Counts | None]
_PARTIALS = "branch int, counts binary"
_BRANCHES = 64


def accumulate(
    frame: DataFrame,
    template: Mergeable,
    *,
    label: Names = None,
    score: Names | Mapping[str, Names],
    weight: str | None = None,
    by: Names = None,
    max_segments: int = 1000,
    time: str | None = None,
) -> Result:
    """Return an object like `template` that holds all the frame's rows.

    Each partition is counted where it lies, so the workers need streammetrics installed.

    Args:
        frame: The rows.
        template: An accumulator, ScoreHistogram, Window or Decay, whose settings are used.
        label: A column, a list of columns, or a column of arrays. None for a ScoreHistogram.
        score: The same, a column of ML vectors, or ``{model: columns}`` for several models.
        weight: The column of weights.
        by: Columns to segment by.
        max_segments: More than this many raise ValueError.
        time: The column of times, for a Window or a Decay.

    Returns:
        That object, or Segments of it with `by`. For several models, a dict of those.

    ```python
    from pyspark.sql import SparkSession

    from streammetrics import BinaryMetrics
    from streammetrics.integrations.spark import accumulate

    spark = SparkSession.builder.getOrCreate()
    frame = spark.createDataFrame([(0, 0.1), (0, 0.4), (1, 0.35), (1, 0.8)], ["y", "p"])
    assert accumulate(frame, BinaryMetrics(), label="y", score="p").roc_auc() == 0.75
    ```
    """
    engine = partial(count_frame, frame)
    return accumulated(engine, template, label, score, weight, by, max_segments, time)


def count_frame(frame: DataFrame, wanted: Wanted, count: _Count) -> Counts | None:
    """Have each partition counted where it lies, and add the counts up."""
    places = Header(frame.columns).locate(wanted)
    rows = frame.select(
        [_readable(frame, frame.columns[at]).alias(f"c{at}") for at in roots(places)]
    )
    # Counts are rows of ordinary stages, so Spark counts a retried task's output once.
    partials = rows.mapInArrow(partial(_count, count, places), _PARTIALS)
    branches = partials.repartition("branch").mapInArrow(_merge, _PARTIALS)
    try:
        root = branches.repartition(1).mapInArrow(_merge, _PARTIALS).collect()
    except PythonException as error:
        if refusals := re.findall(r"^ValueError: (.*)$", str(error), re.MULTILINE):
            raise ValueError(refusals[-1]) from error
        raise
    return pickle.loads(root[0].counts) if root else None


def _readable(frame: DataFrame, name: str) -> Column:
    column = functions.col(f"`{name.replace('`', '``')}`")
    if type(frame.schema[name].dataType).__name__ != "VectorUDT":
        return column
    from pyspark.ml.functions import vector_to_array

    # That function fails on a null, which is a bad row like any other.
    return functions.when(column.isNotNull(), vector_to_array(column))


def _as_row(counts: Counts | None) -> Iterator[pa.RecordBatch]:
    if counts:
        branch = pa.array([TaskContext.get().partitionId() % _BRANCHES], pa.int32())
        yield pa.record_batch(
            [branch, pa.array([pickle.dumps(counts)])], names=["branch", "counts"]
        )


def _count(
    count: _Count, places: dict[str, Place], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    name = f"partition {TaskContext.get().partitionId()}"
    return _as_row(count(Table(name, lambda _: batch_blocks(batches, places))))


def _merge(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _as_row(
        total_of(pickle.loads(row.as_py()) for batch in batches for row in batch["counts"])
    )
