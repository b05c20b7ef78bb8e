"""Files, frames and logs. Those at ten times the size are marked slow."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rapidstats
import scors
from pyarrow import csv, parquet
from sklearn import metrics

import streammetrics as sm
from benchmarks.peers import sorted_auc
from benchmarks.processes import COMMAND_LINE, process
from benchmarks.rows import binary_rows
from tests.servers import get, running
from tests.support import eventually, free_port

BINARY = ["--label", "label", "--score", "score", "--json"]


def sizes(usual):
    return pytest.mark.parametrize(
        "millions", [usual, pytest.param(10 * usual, marks=pytest.mark.slow)]
    )


def write_parquet(path, millions):
    with parquet.ParquetWriter(
        path, pa.schema({"label": pa.uint8(), "score": pa.float32()})
    ) as file:
        for seed in range(millions):
            file.write_table(pa.table(binary_rows(1_000_000, seed), names=["label", "score"]))


def test_parquet(figure, tmp_path):
    path = tmp_path / "rows.parquet"
    options = ["--label", "label", "--score", "score", "--json"]
    peer_code = """
        import sys, pandas
        from sklearn.metrics import average_precision_score, roc_auc_score
        rows = pandas.read_parquet(sys.argv[1])
        print(roc_auc_score(rows.label, rows.score))
        print(average_precision_score(rows.label, rows.score))
    """
    write_parquet(path, 50)
    ours, memory, printed = process(COMMAND_LINE, "eval", path, *options, runs=3)
    peer, peer_memory, exact = process(peer_code, path)
    assert json.loads(printed)["roc_auc"] == pytest.approx(float(exact.split()[0]), abs=5e-5)
    figure("eval, 50,000,000 rows of Parquet", f"{ours:.1f} s, {memory:.0f} MB")
    figure(
        "pandas and scikit-learn, the same file",
        f"{peer:.1f} s ({peer / ours:.0f}x), {peer_memory:,.0f} MB",
    )
    write_parquet(path, 500)
    ours, memory, printed = process(COMMAND_LINE, "eval", path, *options)
    assert json.loads(printed)["count"] == 500_000_000
    figure("eval, 500,000,000 rows of Parquet", f"{ours:.1f} s, {memory:.0f} MB")
    path.unlink()


@sizes(20)
def test_csv(figure, race, tmp_path, millions):
    path = tmp_path / "rows.csv"
    with csv.CSVWriter(path, pa.schema({"label": pa.uint8(), "score": pa.float32()})) as file:
        for seed in range(millions):
            file.write_table(pa.table(binary_rows(1_000_000, seed), names=["label", "score"]))
    seconds, memory, printed = process(COMMAND_LINE, "eval", path, *BINARY, runs=2)
    figure(f"eval, {millions},000,000 rows of CSV", f"{seconds:.1f} s, {memory:.0f} MB")
    if millions == 20:

        def with_polars(auc):
            rows = pl.read_csv(path, schema={"label": pl.UInt8, "score": pl.Float32})
            found = auc(rows["label"].to_numpy(), rows["score"].to_numpy())
            assert found == pytest.approx(json.loads(printed)["roc_auc"], abs=1e-5)

        contenders = {
            "evaluate": lambda: sm.evaluate(path, label="label", score="score").to_dict(),
            "evaluate, exact": lambda: sm.evaluate(
                path, label="label", score="score", exact=True
            ).to_dict(),
            "Polars, NumPy's sort": lambda: with_polars(sorted_auc),
            "Polars, scors": lambda: with_polars(scors.roc_auc),
            "Polars, rapidstats": lambda: with_polars(rapidstats.metrics.roc_auc),
        }
        race("20,000,000 rows of CSV, on two cores", contenders, turns=2)
        peer = f"""
            import sys, numpy as np, polars as pl
            rows = pl.read_csv(sys.argv[1], schema={{"label": pl.UInt8, "score": pl.Float32}})
            exec({inspect.getsource(sorted_auc)!r})
            print(sorted_auc(rows["label"].to_numpy(), rows["score"].to_numpy()))
        """
        seconds, memory, _ = process(peer, path, runs=2)
        figure("Polars and NumPy's sort, the same file", f"{seconds:.1f} s, {memory:.0f} MB")
    path.unlink()


def test_segments_of_a_frame(race):
    y, s = binary_rows(10_000_000)
    keys = np.random.default_rng(1).integers(1000, size=len(y))
    rows = pd.DataFrame({"y": y, "s": s.astype(float), "key": keys})

    def the_same_figures(part):
        flagged = part.s >= 0.5
        ranking = (
            metrics.roc_auc_score(part.y, part.s),
            metrics.average_precision_score(part.y, part.s),
        )
        rates = metrics.precision_recall_fscore_support(part.y, flagged, average="binary")[:3]
        return *ranking, *rates, (part.y == flagged).mean()

    contenders = {
        "evaluate": lambda: sm.evaluate(rows, label="y", score="s", by="key").to_frame(),
        "groupby and scikit-learn, the same figures less intervals": lambda: rows.groupby(
            "key"
        ).apply(the_same_figures),
        "The same, ROC AUC alone": lambda: rows.groupby("key").apply(
            lambda part: metrics.roc_auc_score(part.y, part.s)
        ),
    }
    race("A frame of 10,000,000 rows in 1,000 segments", contenders, turns=2)


@sizes(10)
def test_segments_of_a_file(figure, tmp_path, millions):
    path, rng = tmp_path / "rows.parquet", np.random.default_rng(1)
    with parquet.ParquetWriter(
        path, pa.schema({"label": pa.uint8(), "score": pa.float32(), "key": pa.int64()})
    ) as file:
        for seed in range(millions):
            file.write_table(
                pa.table(
                    [*binary_rows(10**6, seed), rng.integers(1000, size=10**6)], schema=file.schema
                )
            )
    seconds, memory, _ = process(COMMAND_LINE, "eval", path, *BINARY, "--by", "key", runs=2)
    figure(
        f"eval, {millions},000,000 rows of Parquet in 1,000 segments",
        f"{seconds:.1f} s, {memory:,.0f} MB",
    )
    path.unlink()


@sizes(20)
def test_a_label_join(figure, tmp_path, millions):
    for seed in range(millions):
        y, s = binary_rows(1_000_000, seed)
        ids = pa.array(np.arange(seed, millions * 1_000_000, millions)).cast(pa.string())
        ids, order = (
            pa.compute.utf8_lpad(ids, 12, "r"),
            np.random.default_rng(seed).permutation(len(y)),
        )
        parquet.write_table(pa.table({"id": ids, "score": s}), tmp_path / f"p{seed}")
        parquet.write_table(
            pa.table({"id": ids, "label": y}).take(order), tmp_path / f"y{millions - seed}"
        )
    seconds, memory, printed = process(
        COMMAND_LINE, "eval", tmp_path / "p*", "--labels", tmp_path / "y*", "--id", "id", *BINARY
    )
    assert json.loads(printed)["join"]["matched"] == millions * 1_000_000
    figure(
        f"eval, {millions},000,000 predictions joined by a text id",
        f"{seconds:.0f} s, {memory:,.0f} MB",
    )
    shutil.rmtree(tmp_path)


@sizes(231)
def test_wide_json_lines(figure, tmp_path, millions):
    path, (y, s) = tmp_path / "rows.jsonl", binary_rows(millions * 250)
    unused = json.dumps({"text": "word " * 400, "embedding": [0.123456] * 195})[1:]
    with open(path, "w") as file:
        file.writelines(
            f'{{"label": {a}, "score": {b}, {unused}\n' for a, b in zip(y, s, strict=True)
        )
    seconds, memory, _ = process(COMMAND_LINE, "eval", path, *BINARY)
    figure(
        f"eval, {path.stat().st_size / 1e6:,.0f} MB of JSON Lines, 4 kB a row",
        f"{seconds:.1f} s, {memory:.0f} MB",
    )
    path.unlink()


def log_text(form, first, lines, now):
    y, s = binary_rows(lines, first)
    rows = pl.DataFrame({"id": np.arange(first, first + lines), "p": s, "y": y}).with_columns(
        ts=now + pl.col("id") * 1e-4,
        country="c" + (pl.col("id") % 20).cast(str),
        id="r" + pl.col("id").cast(str),
    )
    if form == "JSON Lines, late labels":
        return rows[::2].drop("y").write_ndjson() + rows[::2].select("id", "y").write_ndjson()
    return rows.write_csv(include_header=not first) if form == "CSV" else rows.write_ndjson()


@pytest.mark.parametrize("form", ["JSON Lines", "JSON Lines, late labels", "CSV"])
def test_follow(figure, tmp_path, form):
    log, port, now, marks = tmp_path / "log", free_port(), time.time() - 3000, []
    options = ["--score", "p", "--label", "y", "--time", "ts", "--by", "country", "--port", port]
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])}

    def scraped():
        text = get(f"http://127.0.0.1:{port}/metrics")
        return float(re.search(r"(?m)^streammetrics_lines_total (.*)", text)[1])

    def add(first, lines, pause):
        """Return the lines a second from the start, and the seconds until /metrics has them all."""
        starts = range(first, first + lines, 50_000)
        data = "".join(log_text(form, at, min(lines, 50_000), now) for at in starts).encode()
        with open(log, "ab") as file:
            file.write(data)
        start, rates = time.perf_counter(), []
        while True:
            time.sleep(pause)
            seen, seconds = scraped() - first, time.perf_counter() - start
            rates.append(seen / seconds)
            if seen == lines:
                return max(rates[-2:]), seconds

    command = [
        sys.executable,
        "-m",
        "streammetrics",
        "follow",
        log,
        *options,
        *["--id", "id"] * ("late" in form),
    ]
    with running(*command, stderr=subprocess.DEVNULL, **one_core) as server:
        eventually(lambda: "streammetrics_rows " in get(f"http://127.0.0.1:{port}/metrics"))
        add(0, 500_000, pause=1)
        for first in (500_000, 3_500_000):
            rate, _ = add(first, 3_000_000, pause=4)
            status = Path(f"/proc/{server.pid}/status").read_text()
            peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
            marks.append(f"{rate:,.0f} lines a second, {peak:.0f} MB")
        delay = max(time.sleep(1.3) or add(6_500_000 + 2 * i, 2, pause=0.2)[1] for i in range(5))
    figure(
        f"follow, {form}: 3,000,000 lines; as many again; one line",
        f"{'; '.join(marks)}; {delay:.1f} s",
    )
    log.unlink()
