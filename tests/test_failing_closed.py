"""No requirement is met for lack of evidence, and no mishap of a job leaves a trace."""

# ruff: noqa: F811
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from sklearn import metrics as sk

import streammetrics as sm
from tests.command_line import (
    run,  # noqa: F401
    write,
)
from tests.logs import LOG, flags
from tests.support import ROOT, draw, eventually

NEW = {"label": "y", "score": "new"}
DAY_2 = LOG.when.dt.day == 2


@pytest.mark.parametrize("scope", ["segments", "periods"])
@pytest.mark.parametrize("loss", ["score", "label", "ignored", "weight", "no label"])
def test_a_part_that_loses_all_its_rows_is_tested(run, scope, loss):
    rows = LOG.assign(day=LOG.when.dt.day, w=1.0)
    options = {"by": "day", "time": "when", "weight": "w", "min_rows": 700, "skip_invalid": True}
    options |= {"require": f"{scope}.roc_auc>0.8"}
    assert sm.evaluate(rows, **NEW, **options).missed == []
    if loss == "no label":
        options |= {"labels": rows[~DAY_2][["id", "y"]], "id": "id"}
    else:
        column = {"score": "new", "weight": "w"}.get(loss, "y")
        rows[column] = rows[column].mask(DAY_2)
        options |= {"ignore_label": "NA"} if loss == "ignored" else {}
    found = sm.evaluate(rows, **NEW, **options)
    (miss,) = found.missed
    assert ("'2'" if scope == "segments" else "2024-03-02") in miss
    assert "none of its 720 row(s)" in miss
    assert [item["verdict"] for item in found.to_dict()["attention"]] == ["uncounted"] * 2
    found.save("lost.npz")
    assert run("show", "lost.npz", "--require", f"{scope}.count>=0").code == 3


def test_a_part_that_one_shard_lost_is_tested_after_the_merge(run):
    options = ["--label", "y", "--score", "new", "--time", "when", "--skip-invalid", "--save"]
    rows = LOG.assign(new=LOG.new.mask(DAY_2))
    for name, some in (("a", rows[:1000]), ("b", rows[1000:])):
        assert run("eval", write(some.to_csv()), *options, name).code == 0
    assert run("merge", "a", "b", "-o", "all").code == 0
    shown = run("show", "all", "--require", "periods.roc_auc>0.8", "--min-rows", "720")
    assert (shown.code, "none of its 720" in shown.err) == (3, True)


@pytest.mark.parametrize("form", ["frequency weights", "groups", "skipped"])
def test_min_rows_counts_the_rows_that_lines_stand_for(form):
    bad = pd.DataFrame({"y": [0, 0, 1, 1], "new": [0.8, 0.9, 0.1, 0.2], "g": "bad", "n": 50_000})
    bad = bad.assign(new=np.nan) if form == "skipped" else bad
    rows = pd.concat([LOG[["y", "new"]].assign(g="good", n=1), bad])
    options = {"label": "y", "weight": "n", "frequency_weights": True, "skip_invalid": True}
    if form == "groups":
        rows, options = rows.assign(k=rows.y * rows.n), {"positives": "k", "total": "n"}
    test = {"require": "segments.roc_auc>0.7", "min_rows": 100}
    (miss,) = sm.evaluate(rows, score="new", by="g", **options, **test).missed
    assert "'bad'" in miss
    assert "200,000 row" in miss


def test_twelve_rows_give_no_certainty():
    rows = pd.DataFrame({"y": [0, 1] * 6, "old": [0.9, 0.1] * 6, "new": [0.1, 0.9] * 6, "g": "a"})
    tests = [f"{scope}difference.roc_auc.low>0.99" for scope in ("", "segments.")]
    assert (
        len(sm.evaluate(rows, label="y", score=["old", "new"], by="g", require=tests).missed) == 2
    )


def test_the_end_of_a_rate_is_jeffreys():
    rows = pd.DataFrame({"y": [1] * 400 + [0], "p": [0.9] * 168 + [0.1] * 233})
    found = sm.evaluate(rows, label="y", score="p", require="recall.low>0.38")
    assert found.to_dict()["intervals"]["recall"] == approx([0.3724, 0.4688], abs=5e-5)
    assert found.missed == ["missed recall.low>0.38: it is 0.3724"]


def test_rows_that_found_no_segment_miss(run):
    segments = sm.Segments(sm.BinaryMetrics(), max_segments=1)
    with pytest.warns(UserWarning, match="max_segments"):
        segments.update(LOG.y, LOG.new.mask(DAY_2, 1 - LOG.new), key=DAY_2)
    segments.save("s")
    for test in ("segments.roc_auc>0.8", "gap.roc_auc<0.1"):
        shown = run("show", "s", "--require", test)
        assert (shown.code, "(720 rows)" in shown.err, "no room" in shown.err) == (3, True, True)


def test_a_value_that_binning_leaves_open_is_no_evidence():
    rows = pd.DataFrame({"y": np.arange(2000) < 1000, "p": 1500 + np.linspace(0, 1, 2000)})
    options = {"label": "y", "score": "p", "require": "roc_auc>0.4"}
    (miss,) = sm.evaluate(rows, resolution=16, **options).missed  # In truth it is 0.
    assert "it is 0.5; binning leaves it anywhere from 0 to 1" in miss


def test_a_shard_whose_weights_are_lost_says_why_it_misses(run):
    shown = run("show", ROOT / "tests/format_2/weighted.npz", "--require", "roc_auc.low>0")
    assert (shown.code, "there is no interval" in shown.err) == (3, True)


def test_misses_come_worst_first_with_the_digits_that_matter():
    found = sm.evaluate(LOG, **NEW, by="age", require="segments.roc_auc>=0.95")
    values = [float(miss.rpartition(" ")[2]) for miss in found.missed]
    aucs = [sk.roc_auc_score(some.y, some.new) for _, some in LOG.groupby("age")]
    assert values == approx(sorted(auc for auc in aucs if auc < 0.95), abs=5e-5)
    auc = sk.roc_auc_score(LOG.y, LOG.new)
    (miss,) = sm.evaluate(LOG, **NEW, require=f"roc_auc>={auc + 1e-9}").missed
    assert float(miss.rpartition(" ")[2]) < auc + 1e-9


def test_an_absent_class_is_named():
    y, s = draw("multiclass")
    rows = pd.DataFrame(s, columns=["cat", "dog", "fox"]).assign(y=np.where(y, "dog", "cat"))
    notes = sm.evaluate(rows, label="y", class_scores=["cat", "dog", "fox"]).to_dict()["notes"]
    assert notes == ["The mean ROC AUC leaves out 'fox', for want of positives or negatives."]


@pytest.mark.parametrize("rate", ["fpr", "fnr"])
def test_the_best_error_rate_is_the_lowest(rate):
    assert sm.evaluate(LOG, **NEW, best=rate).to_dict()["best"][rate[:2]] == 0


def command(*arguments, **keywords):
    environment = os.environ | keywords.pop("environment")
    line = [sys.executable, "-m", "streammetrics", "eval", *map(str, arguments)]
    return subprocess.Popen(
        line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **keywords
    )


def test_a_console_that_is_not_utf_8(tmp_path):
    LOG.assign(country="日本").to_csv(tmp_path / "rows.csv")
    options = *flags(NEW), "--by", "country", "--require", "segments.roc_auc>0.8"
    done = command(tmp_path / "rows.csv", *options, environment={"PYTHONIOENCODING": "cp1252"})
    out, _ = done.communicate()
    assert (done.returncode, rb"\u65e5\u672c" in out) == (0, True)


@pytest.fixture(scope="module")
def too_large_to_hold(tmp_path_factory):
    path = tmp_path_factory.mktemp("join") / "rows.parquet"
    LOG.assign(id=LOG.id.astype(str) + "x" * 60_000).to_parquet(path)
    return path


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_cancelled_join_leaves_no_file(tmp_path, number, too_large_to_hold):
    os.mkfifo(tmp_path / "labels")  # Nobody writes to it, so the job stops half way.
    (scratch := tmp_path / "scratch").mkdir()
    options = *flags(NEW), "--labels", tmp_path / "labels", "--id", "id"
    job = command(
        too_large_to_hold,
        *options,
        environment={"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # As under nohup it is ignored.
    )
    eventually(lambda: list(scratch.glob("*/predictions-*")))
    job.send_signal(number)
    assert (job.communicate(), job.returncode) == ((b"", b""), -number)
    assert list(scratch.iterdir()) == []


def test_a_full_temporary_folder_is_named(tmp_path, too_large_to_hold):
    import resource

    def fill_up():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    path = too_large_to_hold
    (scratch := tmp_path / "scratch").mkdir()
    options = *flags(NEW), "--labels", path, "--id", "id"
    environment = {"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    error = (
        command(path, *options, environment=environment, preexec_fn=fill_up)
        .communicate()[1]
        .decode()
    )
    assert error.startswith(f"error: cannot join in {scratch}")
    assert (error.count("\n"), path.name in error, list(scratch.iterdir())) == (1, False, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "id"}, "more than 1,000 segments"),
        ({"by": ["a", "b"]}, "more than 1,000 segments"),
        ({"slices": "name"}, "leave it out of slices="),
    ],
)
def test_too_many_values_are_refused_at_the_first_batch(options, message, monkeypatch):
    from streammetrics.tables.formats import frames

    monkeypatch.setattr(frames, "_BLOCK_ROWS", 2000)
    rows = LOG.assign(a=LOG.id % 50, b=LOG.id // 50, name="x" + LOG.id.astype(str))
    monkeypatch.setattr(frames, "_BLOCK_BYTES", 2 * pa.table(rows).nbytes)
    batch, taken = pa.record_batch(rows), []
    batches = (taken.append(n) or batch for n in range(100))
    with pytest.raises(ValueError, match=message):
        sm.evaluate(pa.RecordBatchReader.from_batches(batch.schema, batches), **NEW, **options)
    assert len(taken) < 10


def test_binning_does_not_stretch_an_interval_to_the_limit():
    y, old = draw("binary", 3_000)[:2]
    rows = pd.DataFrame({"y": y, "old": old, "new": 0.3 - 1e-5 * old})
    lenient = ["difference.roc_auc.high>0", "new:roc_auc.high>0.5", "new:roc_auc.low<0.1"]
    found = sm.evaluate(rows, label="y", score=["old", "new"], resolution=4, require=lenient)
    assert ["binning leaves it" in miss for miss in found.missed] == [True] * 3


@pytest.mark.parametrize("thresholds", [("0.9", "0.8"), ("top=5", "top=2%"), ("0.9", "top=5")])
def test_shards_that_differ_in_their_threshold_are_not_tested_at_another(run, thresholds):
    for name, threshold in zip("abc", [*thresholds, "0.5"], strict=True):
        run("eval", write(LOG.to_csv()), *flags(NEW), "--threshold", threshold, "--save", name)
    assert "differ in --threshold" in run("merge", "a", "b", "-o", "all").err
    for shards in (["all"], ["all", "c"]):
        shown = run("show", *shards, "--require", "recall>0.1", "--require", "roc_auc>0.5")
        assert (shown.code, shown.err.count("choose one with --threshold")) == (3, 1)
    assert run("show", "all", "--require", "recall>0.1", "--threshold", "0.5").code == 0


def test_shards_that_differ_in_their_positive_label_say_so(run):
    for label in "01":
        run("eval", write(LOG.to_csv()), *flags(NEW), "--pos-label", label, "--save", label)
    assert "differ in --pos-label" in run("show", "0", "1").out


def eight_weeks():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": rng.integers(0, 2, 8_400), "day": np.arange(8_400) // 150})
    rows["when"] = pd.Timestamp("2024-03-04") + pd.to_timedelta(rows.day, "D")
    return rows.assign(new=2.0 * rows.y + rng.normal(size=8_400), g=rng.choice([*"abc"], 8_400))


def looks(rows, **options):
    found = sm.evaluate(rows, **NEW, time="when", every="1w", **options).to_dict()["attention"]
    return [(each["verdict"], each.get("segment"), each["since"][:10]) for each in found]


@pytest.mark.parametrize("options", [{"cluster": "day"}, {"cluster": "day", "by": "g"}])
def test_a_fall_is_not_taken_for_the_spread_of_clusters(options):
    rows = eight_weeks()
    assert looks(rows, **options) == []
    for first, since in [(49, "2024-04-22"), (42, "2024-04-15")]:
        reversed_ = rows.assign(new=rows.new.mask(rows.day >= first, 2 - rows.new))
        assert looks(reversed_, **options) == [("fell", None, since)]
    one = rows.assign(new=rows.new.mask((rows.day >= 49) & (rows.g == "c"), 2 - rows.new))
    assert ("fell", "c" if "by" in options else None, "2024-04-22") in looks(one, **options)


def test_a_week_without_positives_is_named_and_no_other_is_blamed():
    rows = eight_weeks()
    rows["y"] *= rows.day < 49
    assert looks(rows, by="g") == [("undefined", None, "2024-04-22")]
    text = str(sm.evaluate(rows, **NEW, time="when", every="1w", slices="g"))
    assert "All rows: no row is positive in the week of 2024-04-22 (1,050 rows)." in text


def test_a_segment_that_loses_its_rows_for_a_time_is_named(run):
    rows = eight_weeks()
    rows["new"] = rows.new.mask((rows.day >= 42) & (rows.g == "c"))
    assert looks(rows, by="g", skip_invalid=True) == [("uncounted", "c", "2024-04-15")]
    options = {"by": "g", "time": "when", "every": "1w", "skip_invalid": True}
    sm.evaluate(rows, **NEW, **options).save("saved.npz")
    shown = run("show", "saved.npz", "--report", "page.html").out
    assert "Segment 'c': no row was counted from 2024-04-15 to 2024-04-22 (" in shown


def test_calm_words_claim_only_what_was_tested():
    rows = eight_weeks()
    rows["new"] = rows.new.mask(rows.g == "c", 2 - rows.new)
    text = str(sm.evaluate(rows, **NEW, time="when", every="1w", slices="g"))
    assert "No period is shown to be worse than the rest. No slice is shown to have fallen." in text
    assert " is shown " not in str(sm.evaluate(rows, **NEW, slices="g", cluster="g"))


def test_a_segment_whose_mean_leaves_out_a_label_has_a_note():
    rows = eight_weeks().assign(other=lambda rows: rows.y * (rows.g != "c"), again=lambda r: r.new)
    found = sm.evaluate(rows, label=["y", "other"], class_scores=["new", "again"], by="g")
    assert any("In the segments 'c', the mean ROC AUC" in n for n in found.to_dict()["notes"])


@pytest.mark.parametrize("threshold", [{"old": {"a": 1}}, [[1]], {"old": True}, {"old": object()}])
def test_a_threshold_of_another_shape_is_refused(threshold):
    with pytest.raises(ValueError, match="threshold= (must|names)"):
        sm.evaluate(LOG, label="y", score=["old", "new"], threshold=threshold)


@pytest.mark.parametrize(
    "columns", [{"label": "y", "predicted": "y"}, {"label": ["y", "z"], "class_scores": ["a", "b"]}]
)
def test_rows_that_weigh_nothing_meet_no_requirement(columns):
    rows = pa.table({"y": [0, 1], "z": [1, 0], "a": [0.1, 0.9], "b": [0.3, 0.4], "w": [0, 0]})
    options = {"weight": "w", "frequency_weights": True, "exact": "predicted" not in columns}
    assert sm.evaluate(rows, **columns, **options, require="accuracy>=0").missed
