"""Predicted classes, several positive labels, labels by position, time zones and late labels."""

# ruff: noqa: F811
import datetime
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.tables.formats import frames
from tests.command_line import (
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.logs import LOG, flags
from tests.support import binary, filled

NEW = {"label": "y", "score": "new"}
_rng = np.random.default_rng(0)
_truth = _rng.choice(["A>B", "B>A", "tie"], 900)
VERDICTS = pd.DataFrame(
    {
        "truth": _truth,
        "old": np.where(
            _rng.random(900) < 0.6, _truth, _rng.choice(["A>B", "B>A", "refused"], 900)
        ),
        "new": np.where(
            _rng.random(900) < 0.9, _truth, _rng.choice(["tie", "", "I cannot say"], 900)
        ),
        "g": np.arange(900) % 2,
        "w": _rng.random(900),
    }
)


@pytest.mark.parametrize("weight", [None, "w"])
def test_verdicts_as_text(weight):
    found = sm.evaluate(VERDICTS, label="truth", predicted=["old", "new"], by="g", weight=weight)
    weights, classes = VERDICTS.w if weight else None, ["A>B", "B>A", "tie"]
    for model, own in found.to_dict()["models"].items():
        pair = VERDICTS.truth, VERDICTS[model]
        assert own["accuracy"] == approx(sk.accuracy_score(*pair, sample_weight=weights))
        assert own["f1"] == approx(
            sk.f1_score(*pair, labels=classes, average="macro", sample_weight=weights)
        )
        assert own["f1"] == approx(found.metrics(model).total().f1())
        assert [row["name"] for row in own["classes"]] == [*classes, "(other)"]
        assert not {"roc_auc", "log_loss", "average_precision"} & {*own, *own["segments"][0]}
        assert "are no label's class, and so are misses" in own["notes"][0]
    assert repr(found).startswith("new is better than old in accuracy and F1.")


def test_shards_of_predictions_may_know_different_classes(run):
    rows = VERDICTS.sort_values("truth").assign(new=lambda rows: " " + rows.new.str.lower())
    options = "--label=truth", "--predicted=new", "--by=g"
    for name, some in rows.groupby("truth"):
        assert run("eval", write(some.to_csv()), *options, "--save", name).code == 0
    run("merge", "tie", "A>B", "B>A", "-o", "all")
    whole = parsed(run("eval", write(VERDICTS.to_csv()), *options, "--json"))
    assert parsed(run("show", "all", "--json", "--report=page.html")) == whole
    assert sm.load("all").to_dict() == whole


def test_predictions_that_are_joined_skipped_or_no_classes_at_all(run):
    rows = VERDICTS.reset_index()
    labels = rows[["index", "truth"]].assign(truth=rows.truth.mask(rows.index == 0))
    options = {"label": "truth", "predicted": "new", "id": "index", "skip_invalid": True}
    found = sm.evaluate(rows.drop(columns="truth"), labels=labels[::-1], **options).to_dict()
    assert (found["skipped"], found["accuracy"]) == (1, approx((rows.truth == rows.new)[1:].mean()))
    command = "eval", write(LOG.to_csv()), "--label=y", "--predicted=new"
    assert "no prediction of 'new' is a class of the labels" in refusal(run(*command))
    assert "does not apply" in refusal(run(*command, "--threshold=0.3"))
    assert "is not a read-out" in refusal(run(*command, "--require=roc_auc>0.5"))


def test_several_positive_labels(run):
    grades = np.where(LOG.y, 2 + LOG.id % 2, LOG.id % 2)
    command = "eval", write(LOG.assign(y=grades).to_csv()), *flags(NEW), "--pos-label=2"
    found = parsed(run(*command, "--pos-label=3", "--json"))
    assert found["roc_auc"] == approx(sk.roc_auc_score(LOG.y, LOG.new))
    assert sm.evaluate(LOG.assign(y=grades), **NEW, pos_label=[2, 3]).to_dict() == found
    assert "'4' never occurs" in refusal(run(*command, "--pos-label=4"))


def test_labels_by_position(run, monkeypatch):
    options = {"by": "country", "time": "when", "score": ["old", "new"], "label": "y"}
    expected = sm.evaluate(LOG, **options).to_dict()
    write(LOG[["old", "new", "when"]].to_csv(sep=";", decimal=",", index=False))
    write(LOG[["y", "country"]][:700].to_csv(), "y1.csv")
    write(LOG[["y", "country"]][700:].to_parquet(), "y2.pq")
    command = "eval", "rows.csv", *flags(options), "--json", "--labels=y1.csv"
    assert parsed(run(*command, "--labels=y2.pq")) == expected
    assert "2,000 predictions and 700 labels" in refusal(run(*command))
    monkeypatch.setattr(frames, "_BLOCK_BYTES", 999)
    assert sm.evaluate(LOG.drop(columns="y"), labels=LOG[["y"]], **options).to_dict() == expected
    with pytest.raises(ValueError, match="10 predictions and 2,000 labels"):
        sm.evaluate(LOG[:10], labels=LOG, **NEW)
    with pytest.raises(ValueError, match="same ids in another order"):
        sm.evaluate(LOG, labels=LOG[::-1], **NEW)


def test_a_lost_line_never_shifts_the_labels(run):
    lines = [f'{{"new": {score}}}' for score in LOG.new[:20]]
    write("\n".join([*lines[:5], "{broken", *lines[6:], lines[0]]), "p.jsonl")
    write(LOG[["y"]][:20].to_csv())
    assert "no sure place" in refusal(
        run("eval", "p.jsonl", *flags(NEW), "--labels=rows.csv", "--skip-invalid")
    )


def periods(times, **options):
    rows = pd.DataFrame({"y": np.arange(len(times)) % 2, "new": 0.5, "t": times})
    found = sm.evaluate(rows, **NEW, time="t", **options).to_dict()["periods"]
    return {row["start"]: row["count"] for row in found}


@pytest.mark.parametrize(
    "zone",
    ["Asia/Tokyo", "Europe/Berlin", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe"],
)
@pytest.mark.parametrize(("every", "code"), [("1d", "D"), ("1w", "W"), ("1mo", "M")])
def test_periods_go_by_the_local_calendar(zone, every, code):
    times = pd.date_range("2024-03-01", "2024-11-10", freq="47min", tz="UTC")
    local = times.tz_convert(zone).tz_localize(None)
    expected = local.to_period(code).start_time.value_counts().sort_index()
    found = periods(times, timezone=zone, every=every)
    assert {start[:10]: rows for start, rows in found.items()} == {
        str(day.date()): rows for day, rows in expected.items()
    }
    assert list(periods(local, timezone=zone, every=every).values()) == list(found.values())


def test_an_hour_that_comes_twice_is_two_periods():
    times = pd.date_range("2024-10-26 23:00", periods=6, freq="30min", tz="UTC")
    starts = ["01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00"]
    assert periods(times, timezone="Europe/Berlin", every="1h") == {
        f"2024-10-27T{start}": 2 for start in starts
    }


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("2024-03-01 23:30", None),
        ("Mar 1, 2024 11:30 PM", None),
        ("202403012330", None),
        ("45352.9791667", "spreadsheet"),
        ("01/03/2024 23:30", "%d/%m/%Y %H:%M"),
        ("2024-03-01 23:30 EST", None),
        ("2024-03-01 23:30 EST", "%Y-%m-%d %H:%M %Z"),
        ("2024-03-02 04:30 UTC", "%Y-%m-%d %H:%M %Z"),
        ("2024-03-02 04:30 GMT", None),
        ("2024-03-02T13:30+09:00", None),
        ("1709353800", None),
    ],
)
def test_a_time_is_local_unless_it_says_otherwise(text, form):
    found = periods([text] * 2, time_format=form, timezone="America/New_York", every="1m")
    assert found == {"2024-03-01T23:30:00-05:00": 2}


@pytest.mark.parametrize("form", [None, "%Y-%m-%d %H:%M %Z"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_the_machines_zone_settles_nothing(form, zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        with pytest.raises(
            ValueError, match="EST can mean several zones; say which with timezone="
        ):
            periods(
                ["2024-03-01 23:30 EST"] * 2, time_format=form, timezone=zone, skip_invalid=True
            )
    time.tzset()


def test_a_zone_is_saved_and_must_exist(run):
    command = "eval", write(LOG.to_csv()), *flags(NEW), "--time=when"
    whole = parsed(run(*command, "--timezone=Asia/Tokyo", "--json"))
    run(*command, "--timezone=Asia/Tokyo", "--every=6h", "--save=tokyo")
    run(*command, "--every=6h", "--save=utc")
    assert parsed(run("show", "tokyo", "--every=1d", "--json")) == whole
    assert "Start (Asia/Tokyo)" in run("show", "tokyo").out
    assert "periods" not in parsed(run("show", "tokyo", "utc", "--json"))
    assert "do not add up to periods of 9h" in refusal(run("show", "utc", "--every=9h"))
    for zone in ("Berlin", "../etc", "Europe", ""):
        assert "such as Europe/Berlin" in refusal(run(*command, f"--timezone={zone}"))


def late_labels():
    """Half a year, in which only positives get a label, and up to 60 days later."""
    rng, day = np.random.default_rng(0), np.arange(2000) * 180 // 2000
    rows = LOG.assign(when=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"))
    return rows, (LOG.y == 1) & (day + rng.integers(61, size=2000) <= 179), day <= 119


@pytest.mark.parametrize("form", ["joined", "empty cells", "zeros"])
def test_rows_whose_labels_are_not_in_yet_are_left_out(run, form):
    rows, arrived, due = late_labels()
    options = {"time": "when", "every": "1mo", "delay": "60d", "require": "periods.precision>0.5"}
    given = rows.assign(y=rows.y.where(due) if form == "empty cells" else arrived)
    if form == "joined":
        options |= {
            "labels": write(rows[arrived][["id", "y"]].to_csv(), "y.csv"),
            "id": "id",
            "default_label": 0,
        }
    found = parsed(run("eval", write(given.to_csv()), *flags(NEW | options), "--json", "--save=s"))
    assert (found["count"], found["too_recent"]) == (due.sum(), (~due).sum())
    assert found["roc_auc"] == approx(sk.roc_auc_score(rows.y[due], rows.new[due]))
    shares = rows[due].groupby(rows.when.dt.month).y.mean() if form == "joined" else [1] * 4
    assert [row["labelled"] for row in found["periods"]] == approx(list(shares))
    assert parsed(run("show", "s", "--json"))["too_recent"] == found["too_recent"]
    assert ("Labelled" in run("show", "s").out) == (form == "joined")


def test_a_delay_that_cannot_work_is_refused():
    options = NEW | {"time": "when"}
    found = sm.evaluate(LOG, **options, delay=datetime.timedelta(hours=1)).to_dict()
    assert found["too_recent"] == 30
    for source, delay, message in [
        (LOG, "30d", "all are within delay= of the newest, 2024-03-03T18:38"),
        (LOG, 30, "as in 30d"),
        (pa.table(LOG).to_reader(), "1h", "reads the rows twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            sm.evaluate(source, **options, delay=delay)


def test_drift_by_period_with_an_estimate(run):
    write(LOG.to_csv(), "reference.csv")
    current = LOG.drop(columns="y").assign(new=LOG.new.mask(LOG.when.dt.day == 3, LOG.new / 2))
    command = "drift", "reference.csv", write(current.to_csv()), "--score=new", "--time=when"
    found = parsed(run(*command, "--label=y", "--json"))["periods"]
    assert [row["verdict"] == "drifted" for row in found] == [False, False, True]
    for row, (_, day) in zip(found, current.groupby(LOG.when.dt.day), strict=True):
        assert row["ks"] == approx(stats.ks_2samp(LOG.new, day.new).statistic)
        expected = sm.estimate(binary(LOG.y, LOG.new), filled(sm.ScoreHistogram(), day.new))
        assert row["estimate"]["roc_auc"] == approx(expected.roc_auc())
    missed = run(*command, "--require=periods.psi<0.2")
    assert (missed.code, "2024-03-03" in missed.err, "Estimated" in missed.out) == (3, True, False)
    assert "Rows on 2024-03-03: drifted" in missed.out
