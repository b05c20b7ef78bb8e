"""Dask and Spark, each on its real engine, against the single-process result."""

import os
import signal
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from tests.logs import LOG, OPTIONS
from tests.support import assert_close, binary, blank, cells, draw, filled, program

(Y, S), (CLASS, PROBABILITIES), (TAGS, TAG_SCORES) = (
    draw(kind, 3000) for kind in ("binary", "multiclass", "multilabel")
)
ROWS = pd.DataFrame(
    {
        "label": Y,
        "s": S,
        "other.model": S[::-1],
        "holed": np.where(np.arange(3000) % 100, S, np.nan),
        "array": TAG_SCORES.tolist(),
        "w": np.linspace(0, 2, 3000),
        "row": np.arange(3000),
        "t": 1_700_000_000 + 2.0 * np.arange(3000),
        "bucket": np.arange(3000) % 20,
        "region": np.array(["a", "b", None], object)[np.arange(3000) % 3],
        "animal": np.array(list("xyz"))[CLASS],
        **dict(zip("xyz", PROBABILITIES.T, strict=True)),
        **dict(zip(["t0", "t1", "t2"], TAGS.T, strict=True)),
    }
)
ROWS["holed_array"] = [row if i % 100 else None for i, row in enumerate(ROWS["array"])]


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as local, Client(local) as client:
        yield client


@pytest.fixture(scope="module")
def spark():
    program("java")
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    # As local[2], but a task may fail once.
    session = (
        SparkSession.builder.master("local[2,2]").config("spark.ui.enabled", "false").getOrCreate()
    )
    yield session
    session.stop()


def dask_frame():
    import dask.dataframe

    with dask.config.set({"dataframe.convert-string": False}):  # It would turn lists into text.
        return dask.dataframe.from_pandas(ROWS, npartitions=20)


@pytest.fixture(scope="module", params=["dask", "spark"])
def engine(request):
    """Return `accumulate` and a frame of ROWS."""
    if request.param == "dask":
        from streammetrics.integrations.dask import accumulate

        request.getfixturevalue("cluster")
        return accumulate, dask_frame()
    import pyarrow as pa

    from streammetrics.integrations.spark import accumulate

    frame = request.getfixturevalue("spark").createDataFrame(pa.Table.from_pandas(ROWS))
    return accumulate, frame.repartitionByRange(4, "row").cache()


def test_binary_with_weights_and_empty_partitions(engine):
    accumulate, frame = engine
    template, columns = binary([1], [0.5]), {"label": "label", "score": "s"}
    assert accumulate(frame, template, **columns) == binary(Y, S)
    assert_close(accumulate(frame, template, **columns, weight="w"), binary(Y, S, ROWS.w))
    assert accumulate(frame[frame["row"] < 10], template, **columns) == binary(Y[:10], S[:10])
    assert accumulate(frame[frame["row"] < 0], template, **columns) == template.empty()


def test_partitions_merge_to_the_exact_cells(engine):
    accumulate, frame = engine
    for exact in (None, True):
        found = accumulate(frame, sm.BinaryMetrics(exact=exact), label="label", score="s")
        assert (found.is_exact, cells(found)) == (True, cells(binary(Y, S)))


def test_multiclass_and_multilabel(engine):
    accumulate, frame = engine
    animals = sm.MulticlassMetrics(list("xyz"))
    found = accumulate(frame, animals, label="animal", score=list("xyz"))
    assert accumulate(frame, animals, label="animal", score=list("zyx")) == found
    assert found == filled(animals, ROWS.animal, PROBABILITIES)
    template = blank("multilabel", on_invalid="skip")
    found = accumulate(
        frame, template, label=["t0", "t1", "t2"], score={1: "array", 2: "holed_array"}
    )
    assert found[1] == filled(template.empty(), TAGS, TAG_SCORES)
    assert (found[2].count, found[2].skipped) == (2970, 30)


def test_segments_and_several_models(engine):
    accumulate, frame = engine
    template = sm.BinaryMetrics()
    found = accumulate(frame, template, label="label", score="s", by="region")
    assert found == filled(sm.Segments(template), Y, S, key=ROWS.region)
    found = accumulate(frame, template, label="label", score="s", by=["region", "t0"])
    assert found[None, 1].count == (TAGS[2::3, 0] == 1).sum()
    models = accumulate(
        frame, template, label="label", score={"a": "s", "b": "other.model"}, by="bucket"
    )
    assert models["b"] == filled(sm.Segments(template), Y, S[::-1], key=ROWS.bucket)
    assert sm.compare(models["a"], models["b"]).low > 0
    with pytest.raises(ValueError, match="raise the limit with max_segments"):
        accumulate(frame, template, label="label", score="s", by="row")


def test_nulls_follow_on_invalid_and_missing_columns_are_named(engine):
    accumulate, frame = engine
    found = accumulate(frame, sm.BinaryMetrics(on_invalid="skip"), label="label", score="holed")
    assert found == binary(Y, ROWS.holed, on_invalid="skip")
    with pytest.raises(ValueError, match=r"y_score\[\d+\] is nan"):
        accumulate(frame, sm.BinaryMetrics(), label="label", score="holed")
    with pytest.raises(ValueError, match="no column 'truth'"):
        accumulate(frame, sm.BinaryMetrics(), label="truth", score="s")


def test_windows_and_scores_without_labels(engine):
    accumulate, frame = engine
    window, scores = sm.Window(sm.BinaryMetrics()), sm.ScoreHistogram()
    found = accumulate(frame, window, label="label", score="s", time="t")
    assert found == filled(window.empty(), Y, S, time=ROWS.t)
    assert accumulate(frame, scores, score="s") == filled(scores.empty(), S)
    found = accumulate(frame, sm.Decay(scores), score="array[1]", by="region", time="t")
    assert found["a"] == filled(sm.Decay(scores), TAG_SCORES[::3, 1], time=ROWS.t[::3])
    with pytest.raises(ValueError, match="time= goes with a Window"):
        accumulate(frame, window, label="label", score="s")


@pytest.mark.parametrize("name", ["cluster", "spark"])
def test_evaluate_gives_what_it_does_in_one_process(name, request):
    import dask.dataframe
    import pyarrow as pa

    started = request.getfixturevalue(name)
    rows = LOG.assign(when=LOG.when.dt.tz_localize("UTC"))  # Spark takes any time for an instant.
    if name == "spark":
        frame = started.createDataFrame(pa.table(rows)).repartition(3)
    else:
        frame = dask.dataframe.from_pandas(rows, npartitions=11)
    options = OPTIONS | {"cluster": "user"}
    assert sm.evaluate(frame, **options).to_dict() == sm.evaluate(rows, **options).to_dict()
    more = {
        "slices": ["age", "id"],
        "threshold": "top=20%",
        "timezone": "Asia/Tokyo",
        "delay": "9h",
    }
    classes = {"label": "age", "predicted": ["user", "age"], "by": "country", "cluster": "user"}
    for options in (OPTIONS | more | {"cluster": "user"}, classes):
        assert sm.evaluate(frame, **options).to_dict() == sm.evaluate(rows, **options).to_dict()
    with pytest.raises(
        ValueError, match=r"^partition \d+: row \d+, column 'age' is \d+.*pos_label="
    ):
        sm.evaluate(frame, label="age", score="new")
    with pytest.raises(ValueError, match="'7' never occurs"):
        sm.evaluate(frame, label="y", pos_label=7, score="new")
    with pytest.raises(ValueError, match="join the labels in the engine"):
        sm.evaluate(frame, labels=LOG, id="id", label="y", score="new")


def test_spark_decimals_and_its_own_output_folders(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    from streammetrics.integrations.spark import accumulate

    rows = [(Decimal(i), Decimal("0.8") * i, Decimal(10**17 + i)) for i in (0, 1)]
    frame = spark.createDataFrame(rows, "y decimal(20, 10), p decimal(38, 6), g decimal(38, 0)")
    found = accumulate(frame, sm.BinaryMetrics(thresholds=[0.8]), label="y", score="p", by="g")
    assert (found.keys(), found.total().confusion().tp) == ([10**17, 10**17 + 1], 1)
    rows = [
        (
            int(y),
            float(s),
            Vectors.sparse(2, {1: s}) if y else Vectors.dense(1 - s, s),
            'a "b", c\\',
            i % 2,
        )
        for i, (y, s) in enumerate(zip(Y[:200], S, strict=False))
    ]
    frame = spark.createDataFrame(rows, ["y", "s", "vector", "text", "half"])
    for kind, score in [("parquet", "vector[1]"), ("json", "vector[1]"), ("csv", "s")]:
        written = frame.drop(*["vector"] * (kind == "csv")).write.partitionBy("half")
        written.save(str(tmp_path / kind), kind, header=True)
        found = sm.evaluate(tmp_path / kind, label="y", score=score, by=["text", "half"]).metrics()
        assert found['a "b", c\\', "1"] == binary(Y[1:200:2], S[1:200:2])


def test_a_dask_worker_killed_mid_job(cluster, tmp_path):
    from streammetrics.integrations.dask import accumulate

    def die_once(rows, marker):
        if 1500 in rows.index and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = dask_frame().map_partitions(die_once, str(tmp_path / "killed"), meta=ROWS[:0])
    assert accumulate(frame, sm.BinaryMetrics(), label="label", score="s") == binary(Y, S)
    assert (tmp_path / "killed").exists()


def test_a_retried_spark_task_counts_once(spark):
    from pyspark import TaskContext

    from streammetrics.integrations.spark import accumulate

    def fail_after_the_rows(batches):
        yield from batches
        if TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("the first attempt fails")

    frame = spark.createDataFrame(ROWS[["label", "s"]]).repartition(2)
    frame = frame.mapInArrow(fail_after_the_rows, frame.schema)
    assert accumulate(frame, sm.BinaryMetrics(), label="label", score="s") == binary(Y, S)


def test_spark_ml_vectors(spark):
    from pyspark.ml.linalg import Vectors

    from streammetrics.integrations.spark import accumulate

    rows = [(float(y), Vectors.dense(1 - s, s)) for y, s in zip(Y, S, strict=True)]
    frame = spark.createDataFrame([*rows, (1.0, None)], ["label", "probability"])
    for template, scores in [
        (sm.BinaryMetrics(on_invalid="skip"), S),
        (sm.MulticlassMetrics(2, on_invalid="skip"), np.stack([1 - S, S], axis=1)),
    ]:
        found = accumulate(frame, template, label="label", score="probability")
        assert (found.compute(), found.skipped) == (filled(template, Y, scores).compute(), 1)
