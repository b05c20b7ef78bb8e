"""One evaluator: every source, a second table of labels, and saved counts give the same results."""

# ruff: noqa: F811
import base64
import gzip
import inspect
import json
import pickle
import re

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import streammetrics as sm
from streammetrics.cli.eval import evaluate as eval_command
from streammetrics.tables import counting, join_side, joining
from streammetrics.tables.formats import frames
from tests.command_line import (
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.logs import LOG, OPTIONS, flags
from tests.object_store import s3, s3_server  # noqa: F401
from tests.stored import evaluation
from tests.support import ROOT, binary

SOURCES = {
    "pandas": lambda: LOG.assign(junk=[object()] * len(LOG)),
    "pandas with an index and categories": lambda: LOG.astype({"country": "category"}).set_index(
        "when"
    ),
    "pandas of objects": lambda: LOG.astype(object).assign(
        old=[str(s) if i % 2 else s for i, s in enumerate(LOG.old)]
    ),
    "polars": lambda: pl.from_pandas(LOG).with_columns(pl.col("country").cast(pl.Categorical)),
    "lazy polars": lambda: pl.scan_parquet(write(LOG.to_parquet(), "log.parquet")),
    "arrow": lambda: pa.table(LOG),
    "arrow stream": lambda: pa.table(LOG).to_reader(7),
    "duckdb": lambda: duckdb.from_df(LOG).filter("id >= 0"),
    "parquet": lambda: write(LOG.to_parquet(), "log.parquet"),
    "json lines": lambda: write(
        LOG.to_json(orient="records", lines=True, date_format="iso"), "log.jsonl"
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_what_eval_prints(run, source, monkeypatch):
    monkeypatch.setattr(frames, "_BLOCK_ROWS", 700)
    printed = parsed(run("eval", write(LOG.to_csv()), *flags(OPTIONS), "--json"))
    assert sm.evaluate(SOURCES[source](), **OPTIONS).to_dict() == printed


def test_the_keywords_are_the_options():
    keywords, options = (set(inspect.signature(f).parameters) for f in (sm.evaluate, eval_command))
    assert (keywords - options, options - keywords) == (
        {"source"},
        {"context", "paths", "as_json", "save", "report", "markdown"},
    )


def test_the_frame_has_a_row_per_model_segment_and_period():
    frame = sm.evaluate(LOG, **OPTIONS | {"by": "country", "bands": None}).to_frame()
    assert len(frame) == 2 * (1 + 3) * (1 + 3)
    assert not frame.duplicated(["model", "segment", "period"]).any()
    for row in frame.to_dict("records"):
        rows = (
            LOG
            if pd.isna(row["segment"])
            else LOG[LOG.country.fillna("(missing)") == row["segment"]]
        )
        rows = rows if pd.isna(row["period"]) else rows[rows.when.dt.day == row["period"].day]
        y, s = rows.y, rows[row["model"]]
        assert [row["count"], row["positives"], row["roc_auc"], row["average_precision"]] == approx(
            [len(y), y.sum(), roc_auc_score(y, s), average_precision_score(y, s)]
        )
        for name in ("roc_auc", "mcc", "fpr@tpr=0.9"):
            assert row[f"{name}.low"] <= row[name] <= row[f"{name}.high"]


def test_frames_of_each_library_keep_the_users_columns_apart():
    found = sm.evaluate(
        LOG.assign(count=LOG.user % 2), label="y", score="new", by=["country", "count"]
    )
    frame = found.to_frame("polars")
    assert frame.row(1)[:4] == ("new", "de, 0", "de", "0")
    assert frame["count"][0] == len(LOG)
    assert found.to_frame("pyarrow").column_names == frame.columns
    assert found.metrics()["de", "0"] == binary(
        LOG.y, LOG.new, mask=(LOG.country == "de") & (LOG.user % 2 == 0)
    )


def test_lift_gini_and_ks_are_in_the_json():
    found = sm.evaluate(LOG.assign(p=LOG.new + LOG.id * 1e-9), label="y", score="p").to_dict()
    s, y = (LOG.new + LOG.id * 1e-9).to_numpy(), LOG.y.to_numpy()
    deciles = y[np.argsort(-s)].reshape(10, -1).mean(axis=1) / y.mean()
    assert [row["lift"] for row in found["lift_table"]] == approx(deciles)
    assert [found["gini"], found["ks"]] == approx(
        [2 * roc_auc_score(y, s) - 1, stats.ks_2samp(s[y == 1], s[y == 0]).statistic]
    )


def test_errors_name_the_row_and_speak_of_keywords():
    rows = pd.DataFrame({"y": ["--pos-label", "b"], "p": [0.1, 0.2]})
    with pytest.raises(
        ValueError, match=r"row 1, column 'y' is '--pos-label'.* with pos_label=.*skip_invalid="
    ):
        sm.evaluate(rows, label="y", score="p")
    with pytest.raises(TypeError, match="got dict"):
        sm.evaluate({"y": [1]}, label="y", score="p")
    with pytest.raises(ValueError, match="no rows"):
        sm.evaluate(rows[:0], label="y", score="p")


def test_a_report_a_shard_and_a_pickle(run):
    found = sm.evaluate(LOG, **OPTIONS, require="difference.roc_auc.low>0.5")
    found.write_report("page.html", title="Ship it?")
    found.save("e.npz")
    with open("page.html") as page:
        assert "Ship it?" in page.read()
    for again in (sm.load("e.npz", expect=sm.Evaluation), pickle.loads(pickle.dumps(found))):
        assert (again.to_dict(), again.missed) == (found.to_dict(), found.missed)
    assert "new is better than old in ROC AUC" in repr(found)
    assert (
        parsed(run("show", "e.npz", "--json"))["differences"] == found.to_dict()["differences"][:2]
    )


@pytest.mark.parametrize(
    "changes", [{}, {"cluster": "user"}, {"score": "new"}, {"score": "new", "cluster": "user"}]
)
def test_merge_and_show_give_what_one_eval_gives(run, changes):
    options, parts = OPTIONS | changes | {"ignore_label": "2"}, ["a.csv", "b.csv", "c.csv"]
    rows = LOG.assign(y=np.where(LOG.id % 50, LOG.y, 2))
    for name, part in zip(parts, (rows[:701], rows[701:1333], rows[1333:]), strict=True):
        assert (
            run("eval", write(part.to_csv(), name), *flags(options), "--save", f"{name}.npz").code
            == 0
        )
    whole, metrics = (
        parsed(run("eval", *parts, *flags(options), "--json")),
        flags({"metric": options["metric"]}),
    )
    assert parsed(run("show", ".", *metrics, "--json")) == whole
    assert run("merge", "c.csv.npz", "[ab].csv.npz", "-o", "all").code == 0
    assert parsed(run("show", "all", *metrics, "--json")) == whole
    assert isinstance(sm.load("all"), sm.Segments if "score" in changes else sm.Evaluation)


@pytest.mark.parametrize("version", [2, 3])
def test_stored_evaluations(run, version):
    folder, one = ROOT / f"tests/format_{version}", evaluation("new").to_dict()
    assert sm.load(folder / "evaluation.shard").to_dict() == evaluation(["old", "new"]).to_dict()
    assert pickle.loads((folder / "evaluation.pickle").read_bytes()).to_dict() == one
    assert parsed(run("show", folder / "eval.shard", "--require", "roc_auc>0.6", "--json")) == one
    assert sm.load(folder / "eval.shard") == evaluation("new").metrics()


def test_shards_that_were_counted_differently(run):
    write(LOG.to_csv())
    for name, options in {
        "days": "new --time when",
        "hours": "new --time when --every 6h",
        "users": "new --cluster user",
        "two": "old,new",
    }.items():
        run("eval", "rows.csv", "--label", "y", "--score", *options.split(), "--save", name)
    found = parsed(run("show", "days", "hours", "--json"))
    assert (found["count"], "periods" in found, "--every" in found["notes"][0]) == (
        4000,
        False,
        True,
    )
    run("eval", "rows.csv", "--label", "y", "--score", "old", "--save", "other")
    assert "differ in --score" in run("merge", "days", "other", "-o", "sum").err
    assert "differ in their --cluster" in refusal(run("show", "days", "users"))
    assert "differ in their models" in refusal(run("show", "days", "two"))


@pytest.mark.parametrize("options", [["--time", "when"], ["--cluster", "user"]])
def test_shards_with_more_segments_between_them_than_there_is_room_for(run, options):
    rows = LOG.assign(user=LOG.user.factorize()[0] % 8)
    for name, segments in {"a": ["a", "b"], "b": ["c", "d"]}.items():
        write(rows.assign(g=np.resize(segments, len(rows))).to_csv())
        by = ["--by", "g", "--max-segments", 3, *options]
        run("eval", "rows.csv", "--label", "y", "--score", "new", *by, "--save", name)
    found = parsed(run("show", "a", "b", "--json"))
    assert ([row["name"] for row in found["segments"]], found["overflow"]) == (list("abc"), 1000)


def test_shards_with_more_periods_between_them_than_there_is_room_for(run, monkeypatch):
    monkeypatch.setattr(counting, "_MOST_PERIODS", 4)
    for day in range(5):
        write(LOG.assign(when=f"2024-01-0{day + 1}", g=LOG.id % 2).to_csv())
        by = ["--by", "g", "--time", "when"]
        run("eval", "rows.csv", "--label", "y", "--score", "new", *by, "--save", f"{day}.npz")
    (note,) = parsed(run("show", "[0-2].npz", "--json"))["notes"]
    assert "too many segments and periods" in note
    assert "2,000 row(s) of the latest" in parsed(run("show", ".", "--json"))["notes"][1]


def test_tables_in_an_object_store(s3):
    for country, rows in LOG.dropna().groupby("country"):
        s3.fs.pipe(
            f"{s3.url}/country={country}/part.parquet", rows.drop(columns="country").to_parquet()
        )
    s3.fs.pipe({f"{s3.url}/_SUCCESS": b"", f"{s3.url}.csv": LOG.dropna().to_csv().encode()})
    options = {"label": "y", "score": "new", "by": "country"}
    expected = sm.evaluate(LOG.dropna(), **options).to_dict()
    for url in (s3.url, f"{s3.url}/", f"{s3.url}/*/*.parquet", f"{s3.url}.csv"):
        assert sm.evaluate(url, **options).to_dict() == expected
    with pytest.raises(ValueError, match="no such file"):
        sm.evaluate(f"{s3.url}/absent", **options)


PREDICTIONS = LOG.drop(columns=["y", "age", "user"])
LABELS = LOG[["id", "y", "age", "user"]].sample(frac=1, random_state=0)


@pytest.mark.parametrize("changes", [{}, {"cluster": "user"}])
def test_labels_and_other_columns_from_a_second_table(run, changes):
    (
        write(PREDICTIONS.to_parquet()),
        write(LABELS.astype({"id": float}).rename(columns={"id": "key"}).to_csv(), "y.csv"),
    )
    found = parsed(
        run(
            "eval",
            "rows.csv",
            "--labels",
            "y.csv",
            "--id",
            "id=key",
            *flags(OPTIONS | changes),
            "--json",
        )
    )
    joins = [model.pop("join") for model in found["models"].values()]
    assert found == sm.evaluate(LOG, **OPTIONS | changes).to_dict()
    assert {key: count for key, count in joins[0].items() if count} == {"matched": 2000}


@pytest.mark.parametrize("held", [0, 10_000, 35_000, 10**8])
@pytest.mark.parametrize("hashes", [0, 10**6])
def test_unmatched_and_repeated_ids_are_counted_and_shown(monkeypatch, hashes, held):
    monkeypatch.setattr(join_side, "_MOST_HELD_BYTES", held)
    monkeypatch.setattr(joining, "_MOST_HASHES", hashes)
    predictions, labels = (
        pd.concat([PREDICTIONS[100:], PREDICTIONS[-7:]]),
        pd.concat([LOG[:-50], LOG[500:503]]),
    )
    found = sm.evaluate(predictions, labels=labels, id="id", label="y", score="new").to_dict()
    assert found["join"] == {
        "matched": 1850,
        "unmatched_predictions": 57,
        "unmatched_labels": 100,
        "repeated_predictions": 7,
        "repeated_labels": 3,
    }
    assert (found["roc_auc"], len(found["notes"])) == (
        approx(roc_auc_score(LOG.y[100:-50], LOG.new[100:-50])),
        4,
    )


def test_only_positives_have_a_row_and_ids_have_two_parts():
    rows = LOG.assign(a=LOG.id // 11, b=LOG.id % 11)
    found = sm.evaluate(
        rows.drop(columns="y"),
        labels=rows[rows.y == 1],
        id=["a", "b"],
        label="y",
        score="new",
        default_label=0,
    )
    assert (found.metrics(), found.to_dict()["join"]["defaulted"]) == (
        binary(LOG.y, LOG.new),
        (LOG.y == 0).sum(),
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("id,y\n1,0\n1,1\n2,1\n", "", "the id '1' has several rows of labels, which differ"),
        ("id,y\n001,0\n", "", "the predictions have such as '1', and the labels '001'"),
        ("id,y\n1,0\nNA,1\n", "", "y.csv: row 3 has no id"),
        ("id,y\n1,maybe\n", "", "y.csv: row 2, column 'y' is 'maybe'"),
        ("id,y\n1,0\n", "--by g", "y.csv: no column 'g'"),
        ("id,y,g\n1,0,a\n", "--by g --default-label 0", "must be among the predictions"),
        ("id,y\n1,0\n", "--default-label x", "not one of the labels"),
        ("id,y\n", "", "no rows of labels"),
    ],
)
def test_a_join_that_cannot_be_trusted_is_refused(run, labels, options, message):
    command = [
        "eval",
        write("id,p\n1,0.2\n2,0.9\n"),
        "--labels",
        write(labels, "y.csv"),
        "--id",
        "id",
        "--label",
        "y",
        "--score",
        "p",
    ]
    assert message in refusal(run(*command, *options.split()))
    if "differ" in message:
        found = parsed(run(*command, "--skip-invalid", "--json"))
        assert (found["count"], found["skipped"]) == (1, 1)


def test_pandas_periods_and_intervals_are_what_they_print_as(run):
    rows = LOG.assign(day=LOG.when.dt.to_period("D"), band=pd.cut(LOG.age, [0, 30, 99]))
    found = sm.evaluate(rows, label="y", score="new", time="day", by="band").to_dict()
    assert [row["start"][:10] for row in found["periods"]] == [
        "2024-03-01",
        "2024-03-02",
        "2024-03-03",
    ]
    assert [row["name"] for row in found["segments"]] == ["(0, 30]", "(30, 99]"]
    with pytest.raises(TypeError, match="got Series"):
        sm.evaluate(LOG.y, label="y", score="y")


@pytest.mark.parametrize(("every", "months"), [("1mo", 1), ("3mo", 3), ("1y", 12)])
def test_periods_of_months_reach_to_the_next_on_the_page(every, months, tmp_path):
    rows = LOG.assign(when=pd.date_range("2020-01-01", "2022-12-31", len(LOG)))
    found = sm.evaluate(rows, label="y", score="new", time="when", every=every)
    found.write_report(tmp_path / "page")
    packed = re.search(r'id="data"[^>]*>([^<]*)', (tmp_path / "page").read_text())[1]
    (model,) = json.loads(gzip.decompress(base64.b64decode(packed)))["models"]
    ends = pd.date_range("2020-01-01", "2023-01-01", freq=f"{months}MS")[1:]
    assert [period["end"] for period in model["periods"]] == [end.timestamp() for end in ends]


def test_a_join_names_its_first_bad_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"f": "id,s\n,0.5\na,0.2\nb,0.7", "g": "id,s\nc,oops", "y": "id,y\na,0\nb,1\nc,1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = sm.evaluate(["f", "g"], labels="y", id="id", label="y", score="s", skip_invalid=True)
    assert "f: row 2 has no id" in str(found.to_dict()["notes"])
