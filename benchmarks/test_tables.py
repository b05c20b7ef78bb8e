"""Files and frames, on all cores. Those at ten times the size are marked slow."""

import inspect
import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import compute, csv, parquet
from sklearn import metrics

import streammetrics as sm
from benchmarks.peers import sorted_auc
from benchmarks.processes import COMMAND_LINE, job
from benchmarks.racing import Race, agreeing, of_processes, timed
from benchmarks.rows import binary_rows

MILLION = 1_000_000
POLARS = "Polars and NumPy's sort"
SCHEMA = {"label": pl.UInt8, "score": pl.Float32}
BY_POLARS = f"""
    import sys, numpy as np, polars as pl
    rows = pl.read_csv(sys.argv[1], schema={{"label": pl.UInt8, "score": pl.Float32}})
    exec({inspect.getsource(sorted_auc)!r})
    print(sorted_auc(rows["label"].to_numpy(), rows["score"].to_numpy()))
"""
BY_PANDAS = """
    import sys, pandas
    from sklearn.metrics import average_precision_score, roc_auc_score
    rows = pandas.read_parquet(sys.argv[1])
    print(roc_auc_score(rows.label, rows.score), average_precision_score(rows.label, rows.score))
"""


def million(seed, segments=0):
    rows = pa.table(binary_rows(MILLION, seed), names=list(SCHEMA))
    keys = np.random.default_rng([seed, 1]).integers(max(segments, 1), size=MILLION)
    return rows.append_column("key", [keys]) if segments else rows


def written(path, millions, segments=0):
    writer = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with writer(path, million(0, segments).schema) as file:
        for seed in range(millions):
            file.write_table(million(seed, segments))
    return path


def evaluated(path, **options):
    return sm.evaluate(path, label="label", score="score", **options).to_dict()["roc_auc"]


def auc_of(frame):
    return sorted_auc(frame["label"].to_numpy(), frame["score"].to_numpy())


def command(rows, *arguments):
    options = "--label", "label", "--score", "score", "--json"
    return job(
        COMMAND_LINE, "eval", *arguments, *options, check=lambda j: json.loads(j)["count"] == rows
    )


def csv_file(folder):
    path = written(folder / "rows.csv", 20)

    def auc_alone():
        return sm.evaluate(path, label="label", score="score", exact=True).metrics().roc_auc()

    ours = partial(evaluated, path), partial(evaluated, path, exact=True), auc_alone
    return agreeing(*ours, lambda: auc_of(pl.read_csv(path, schema=SCHEMA)), within=1e-5)


def json_lines(folder):
    path, (y, s) = folder / "rows.jsonl", binary_rows(2 * MILLION)
    pl.DataFrame({"id": np.arange(len(y)), "label": y, "score": s}).write_ndjson(path)

    def peer():
        return auc_of(pl.scan_ndjson(path).select(*SCHEMA).collect())

    return agreeing(partial(evaluated, path), peer, within=1e-5)


def to_join(folder, millions):
    """Return the globs of predictions and of their labels, which come in another order."""
    for seed in range(millions):
        ids = pa.array(np.arange(seed, millions * MILLION, millions)).cast(pa.string())
        rows = million(seed).append_column("id", compute.utf8_lpad(ids, 12, "r"))
        labels = rows.drop("score").take(np.random.default_rng(seed).permutation(MILLION))
        parquet.write_table(rows.drop("label"), folder / f"p{seed}")
        parquet.write_table(labels, folder / f"y{millions - seed}")
    return folder / "p*", folder / "y*"


def join(folder):
    scores, labels = to_join(folder, 3)

    def peer():
        return auc_of(pl.scan_parquet(scores).join(pl.scan_parquet(labels), on="id").collect())

    return agreeing(partial(evaluated, scores, labels=labels, id="id"), peer, within=1e-5)


def segments_of_a_frame(_):
    rows = pd.concat(million(seed, 1000).to_pandas() for seed in range(10))
    return (
        lambda: sm.evaluate(rows, label="label", score="score", by="key").to_frame(),
        lambda: rows.groupby("key").apply(lambda g: metrics.roc_auc_score(g.label, g.score)),
    )


def whole_file(name, millions, peer, folder):
    path = written(folder / name, millions)
    return [command(millions * MILLION, path), *([job(peer, path)] if peer else [])]


def in_segments(millions, folder):
    return [command(millions * MILLION, written(folder / "rows", millions, 1000), "--by", "key")]


def joined(millions, folder):
    scores, labels = to_join(folder, millions)
    return [command(millions * MILLION, scores, "--labels", labels, "--id", "id")]


def wide_lines(rows, folder):
    unused = json.dumps({"text": "word " * 400, "embedding": [0.123456] * 195})[1:]
    with open(path := folder / "rows.jsonl", "w") as file:
        for label, score in zip(*binary_rows(rows), strict=True):
            file.write(f'{{"label": {label}, "score": {score}, {unused}\n')
    return [command(rows, path)]


def alone(work, build, *sizes, slow=False):
    return of_processes(work, ["`eval`"], partial(build, *sizes), slow=slow)


test = timed(
    Race(
        "20,000,000 rows of CSV",
        ["`evaluate`", "with `exact=True`", "the same, AUC alone", POLARS],
        csv_file,
        8,
        threads=None,
        warm_up=False,
    ),
    Race("2,000,000 short lines of JSON", ["`evaluate`", POLARS], json_lines, 3, threads=None),
    Race(
        "3,000,000 rows joined by a text id",
        ["`evaluate`", POLARS],
        join,
        8,
        threads=None,
        warm_up=False,
    ),
    Race(
        "10,000,000 rows in 1,000 segments",
        ["`evaluate`", "pandas and scikit-learn, AUC alone"],
        segments_of_a_frame,
        2,
        threads=None,
        warm_up=False,
    ),
    of_processes(
        "That CSV file, as a process",
        ["`eval`", POLARS],
        partial(whole_file, "rows.csv", 20, BY_POLARS),
        8,
    ),
    of_processes(
        "20,000,000 rows of Parquet",
        ["`eval`", "pandas and scikit-learn"],
        partial(whole_file, "rows", 20, BY_PANDAS),
    ),
    alone("500,000,000 rows of Parquet", whole_file, "rows", 500, None),
    alone("100,000,000 rows in 1,000 segments", in_segments, 100),
    alone("30,000,000 rows joined by a text id", joined, 30),
    alone("232 MB of JSON Lines, 4 kB a row", wide_lines, 57_750),
    alone("200,000,000 rows of CSV", whole_file, "rows.csv", 200, None, slow=True),
    alone("200,000,000 rows joined by a text id", joined, 200, slow=True),
    alone("2,321 MB of JSON Lines, 4 kB a row", wide_lines, 577_500, slow=True),
)
