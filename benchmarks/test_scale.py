"""Many shards, many windows, and Spark."""

import os
import sys
from functools import partial

import pyarrow as pa
from pyarrow import parquet

import streammetrics as sm
from benchmarks.processes import job
from benchmarks.racing import OURS, Race, agreeing, of_processes, timed
from benchmarks.rows import binary_rows

MERGE = """
    import sys, streammetrics as sm
    print(sm.merge(sm.load(f"{sys.argv[1]}/{i}.npz") for i in range(int(sys.argv[2]))).count)
"""
WINDOWS = """
    import sys, numpy as np, streammetrics as sm
    from benchmarks.rows import binary_rows
    segments, minutes, rows = map(int, sys.argv[1:])
    live, rng = sm.Segments(sm.Window(sm.BinaryMetrics())), np.random.default_rng(0)
    for minute in range(minutes):
        y, s = binary_rows(rows, minute)
        live.update(y, s, key=rng.integers(segments, size=rows), time=60 * minute)
    print(live.count)
"""


def shards(folder):
    for number in range(10_000):
        metrics = sm.BinaryMetrics()
        metrics.update(*binary_rows(10_000, number))
        (folder / f"{number}.npz").write_bytes(metrics.to_bytes())
    for count in (1000, 10_000):
        yield job(MERGE, folder, count, check=f"{count * 10_000}\n".__eq__)


def windows(sizes, _):
    return [job(WINDOWS, *each) for each in sizes]


def on_spark(folder):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    from streammetrics.integrations.spark import accumulate

    y, s = binary_rows(2_000_000)
    table = pa.table({"label": y.astype(float), "score": s.astype(float)})
    parquet.write_table(table, folder / "rows.parquet", row_group_size=500_000)
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    spark = SparkSession.builder.master("local[2]").config("spark.driver.memory", "4g")
    frame = spark.getOrCreate().read.parquet(str(folder / "rows.parquet")).cache()
    return agreeing(
        lambda: accumulate(frame, sm.BinaryMetrics(), label="label", score="score").roc_auc(),
        partial(BinaryClassificationEvaluator(rawPredictionCol="score").evaluate, frame),
        within=1e-5,
    )


test = timed(
    of_processes("Load and merge shards of 10,000 rows", ["1,000 shards", "10,000"], shards),
    of_processes(
        "Fill 1,000 segments of 60 steps",
        ["5,000,000 rows"],
        partial(windows, [(1000, 60, 83_334)]),
    ),
    of_processes(
        "10 segments of 60 steps",
        ["for a simulated day", "for ten"],
        partial(windows, [(10, 1440, 1000), (10, 14_400, 1000)]),
    ),
    Race(
        "2,000,000 rows on Spark's `local[2]`",
        [OURS, "`BinaryClassificationEvaluator`"],
        on_spark,
        1,
        warm_up=False,
    ),
)
