"""May the new model ship? Verdicts, requirements, their intervals, and `drift`."""

# ruff: noqa: F811
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import streammetrics as sm
from benchmarks.intervals import clustered_trial, intervals_cover
from tests.command_line import (
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.logs import LOG
from tests.support import binary, draw, filled

TWO = ["eval", "rows.csv", "--label", "y", "--score", "old,new"]


def test_every_comparison_ends_in_a_verdict(run):
    write(LOG.assign(bad=LOG.old[::-1].to_numpy(), same=LOG.old + 1e-4 * (LOG.id % 2)).to_csv())
    options = [*TWO, "--score", "bad,same", "--metric", "log_loss"]
    verdicts = [row["verdict"] for row in parsed(run(*options, "--json"))["differences"]]
    assert verdicts[:7] == ["better"] * 3 + ["worse"] * 3 + ["not shown to differ"]
    first = run(*options).out.splitlines()
    assert first[0] == "new is better than old in ROC AUC, average precision and log loss."
    assert first[1].startswith("bad is worse than old in ROC AUC")
    assert first[2].startswith("same is") and "ROC AUC" not in first[2]  # noqa: PT018


def test_a_handful_of_rows_shows_nothing(run):
    write("y,old,new\n" + "0,1,0\n1,0,1\n" * 3)
    result = run(*TWO, "--json", "--require", "difference.roc_auc.low>0")
    assert (result.code, json.loads(result.out)["differences"][0]["verdict"]) == (
        3,
        "not shown to differ",
    )


def test_binning_cannot_pass_the_gate(run):
    write(LOG.assign(old=1500 + 3 * LOG.new).to_csv())
    result = run(*TWO, "--resolution", "256", "--json", "--require", "difference.roc_auc.low>0")
    row = json.loads(result.out)["differences"][0]
    assert (row["low"] > 0, row["verdict"], result.code) == (True, "not shown to differ", 3)


@pytest.mark.parametrize(
    ("test", "misses"),
    [
        ("difference.roc_auc.low>0", []),
        ("difference.fpr@tpr=0.9.high<0", []),
        ("difference.roc_auc>0.5", ["difference.roc_auc>0.5 for new against old: it is 0.1"]),
        ("new:roc_auc.low>0.85", []),
        ("roc_auc.low>0.85", ["roc_auc.low>0.85 for old: it is 0.7"]),
        ("new:segments.roc_auc>=0.7", ["for new in segment 'tiny' (3 rows): it is undefined"]),
        ("new:segments.recall@threshold=0.3.low>=0.7 --min-rows 4", []),
        ("segments.count>0 --min-rows 9999", ["nothing with enough rows"]),
        (
            "new:periods.count>=720",
            ["in the period from 2024-03-03T00:00:00Z (560 rows): it is 560"],
        ),
        ("ignored==0", []),
    ],
)
def test_a_miss_names_its_place(run, test, misses):
    tiny = LOG.index.isin(LOG.index[LOG.y == 0][:3])
    write(LOG.assign(country=LOG.country.mask(tiny, "tiny")).to_csv())
    result = run(*TWO, "--by", "country", "--time", "when", "--json", "--require", *test.split())
    lines = result.err.splitlines()
    assert [miss in line for miss, line in zip(misses, lines, strict=True)] == [True] * len(misses)
    assert (result.code, json.loads(result.out)["requirements"][0]["met"]) == (
        (3, False) if misses else (0, True)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--require difference.roc_auc>0", "needs several --score"),
        ("--require segments.roc_auc>0", "needs --by"),
        ("--require periods.roc_auc>0", "needs --time"),
        ("--require other:roc_auc>0", "names no model"),
        ("--require count.low>0", "knows no 'count' there"),
        ("--by g --require segments.auc>0", "is it roc_auc"),
        ("--min-rows 5", "needs a --require"),
    ],
)
def test_a_requirement_that_cannot_apply_is_refused_before_reading(run, options, message):
    assert message in refusal(
        run("eval", "absent.csv", "--label", "y", "--score", "p", *options.split())
    )


def test_clusters_keep_equal_models_from_being_called_different():
    naive = np.mean([clustered_trial(seed, None) for seed in range(24)], axis=0)
    sound = np.mean([clustered_trial(seed, "user") for seed in range(72)], axis=0)
    assert naive[0] > 0.25
    assert sound[0] <= 0.125
    assert naive[1:].max() < 0.8 < 0.85 <= sound[1:].min()  # The total's and a segment's coverage.


def test_too_few_clusters_give_no_interval():
    found = sm.evaluate(
        LOG, label="y", score="new", cluster="age", by="age", require="segments.roc_auc.low>0"
    )
    assert (len(found.missed), found.to_dict()["roc_auc_interval"]) == (50, None)
    found = sm.evaluate(LOG.dropna(), label="y", score="new", cluster="country").to_dict()
    assert (found["roc_auc_score_low"], "too few clusters" in found["notes"][0]) == (None, True)


@pytest.mark.parametrize(("positives", "negatives"), [(12, 100), (3000, 6000)])
def test_the_interval_of_any_read_out_covers(positives, negatives):
    assert min(intervals_cover(positives, negatives, trials=60).values()) >= 0.85


def test_intervals_of_rates_agree_with_the_textbook_ones():
    found = sm.evaluate(LOG, label="y", score="new").to_dict()
    tp, fn = found["confusion"]["tp"], found["confusion"]["fn"]
    assert found["intervals"]["recall"] == approx(
        stats.beta.ppf([0.025, 0.975], tp + 0.5, fn + 0.5), abs=0.01
    )
    y, s = draw("multiclass")
    found = sm.evaluate(pd.DataFrame({"y": y, "p": list(s)}), label="y", class_scores="p").to_dict()
    hits = (s.argmax(axis=1) == y).sum()
    jeffreys = stats.beta.ppf([0.025, 0.975], hits + 0.5, len(y) - hits + 0.5)
    assert found["intervals"]["accuracy"] == approx(jeffreys)
    assert found["classes"][1]["intervals"]["roc_auc"] == approx(
        binary(y == 1, s[:, 1]).roc_auc_interval(method="score")
    )
    by_class = [row["intervals"]["roc_auc"] for row in found["classes"]]
    (low, high), (least, most) = found["intervals"]["roc_auc"], np.mean(by_class, axis=0)
    assert least < low < found["roc_auc"] < high < most
    assert found["intervals"]["f1"][0] < found["f1"] < found["intervals"]["f1"][1]


def test_drift_between_tables_by_segment(run):
    before, after = LOG[:1000].drop(columns="y"), LOG[1000:].drop(columns="y")
    after = after.assign(
        new=after.new.mask(after.country == "fr", after.new / 2), country=after.country.fillna("it")
    )
    command = [
        "drift",
        write(before.to_csv(), "a.csv"),
        write(after.to_parquet(), "b.pq"),
        "--score",
        "new",
        "--by",
        "country",
    ]
    found = parsed(run(*command, "--json"))
    test = stats.ks_2samp(before.new, after.new)
    assert (found["ks"], found["p_value"]) == (approx(test.statistic), approx(test.pvalue, rel=0.2))
    assert [(row["name"], row["verdict"]) for row in found["segments"]] == [
        ("de", "not shown to differ"),
        ("fr", "drifted"),
        ("it", "new"),
        ("(missing)", "gone"),
    ]
    missed = run(*command, "--require", "segments.psi<0.2", "--min-rows", "1")
    assert (missed.code, "segment 'fr'" in missed.err, "segment 'de'" in missed.err) == (
        3,
        True,
        False,
    )
    assert "All rows: " in missed.out
    assert "drift knows psi" in refusal(run(*command, "--require", "roc_auc>0"))


def test_drift_from_a_shard_and_by_class(run):
    write(LOG.to_csv())
    for bins in (None, sm.Bins.uniform(1000)):
        binary(LOG.y, LOG.old, bins=bins).save("old")
        found = parsed(run("drift", "old", "rows.csv", "--score", "new", "--json"))
        assert found["ks"] == approx(stats.ks_2samp(LOG.old, LOG.new).statistic, abs=2e-3)
    assert parsed(run("drift", "old", "old", "--json"))["psi"] == 0
    y, s = draw("multiclass")
    filled(sm.MulticlassMetrics(list("abc")), np.array(list("abc"))[y], s).save("classes")
    write(pd.DataFrame(s * [1, 0.2, 1], columns=list("abc")).to_csv())
    found = parsed(run("drift", "classes", "rows.csv", "--class-scores", "a,b,c", "--json"))
    assert [row["verdict"] == "drifted" for row in found["classes"]] == [False, True, False]


def test_neither_a_sort_nor_a_rhythm_changes_the_width_of_a_difference():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 100 == 0
    rows = pd.DataFrame({"y": y, "old": rng.normal(y), "new": rng.normal(y)})

    def width(rows, **options):
        found = sm.evaluate(rows, label="y", score=["old", "new"], **options).to_dict()
        return found["differences"][0]["high"] - found["differences"][0]["low"]

    a, b = (np.diff(binary(y, rows[model]).roc_auc_interval()).item() for model in ("old", "new"))
    by_gap = rows.assign(gap=rows.new - rows.old).sort_values(["y", "gap"])
    counted = rows.round().value_counts().reset_index()
    widths = [width(rows), width(by_gap), width(counted, weight="count", frequency_weights=True)]
    assert widths == approx([np.hypot(a, b)] * 3, rel=0.25)  # The models' errors are independent.


def test_a_segment_that_lost_its_rows_does_not_pass_unseen():
    options = {"label": "y", "score": "new", "by": "country", "require": "segments.roc_auc>=0.7"}
    broken = LOG.assign(new=LOG.new.mask(LOG.country == "fr"))
    assert (
        "segment 'fr' (0 rows)"
        in sm.evaluate(broken, skip_invalid=True, min_rows=200, **options).missed[0]
    )
    found = sm.evaluate(LOG, labels=LOG[LOG.country != "fr"], id="id", **options)
    assert "segment 'fr' (0 rows)" in found.missed[0]


@pytest.mark.parametrize("options", [{}, {"resolution": 256}, {"lower_is_better": True}])
@pytest.mark.parametrize("threshold", [0.05, 0.5])
def test_a_threshold_beyond_every_score_still_leaves_doubt(options, threshold):
    rows = pd.DataFrame({"y": np.arange(100) < 20, "p": np.linspace(0.4, 0.1, 100)})
    found = sm.evaluate(rows, label="y", score="p", threshold=threshold, **options).to_dict()
    low, high = found["intervals"]["recall"]
    assert found["recall"] in (0, 1)
    assert high - low == approx(stats.binomtest(0, 20).proportion_ci().high, abs=1e-4)


@pytest.mark.parametrize("name", ["gini", "ks", "recall@fpr=0.1", "roc_auc@max_fpr=0.2"])
def test_the_end_of_any_interval_allows_for_the_bins(name):
    # The order is wrong within the one bin that holds every score.
    rows = pd.DataFrame({"y": np.arange(20_000) < 10_000, "p": 1500 + np.linspace(0, 1, 20_000)})
    for y, test in [(rows.y, "{}.low>{}"), (~rows.y, "{}.high<{}")]:
        truth = binary(y, rows.p).compute(metrics=[name])[name]
        options = {"label": "y", "score": "p", "require": test.format(name, truth)}
        assert sm.evaluate(rows.assign(y=y), resolution=16, **options).missed


def test_clusters_get_no_interval_that_is_for_independent_rows():
    name = "roc_auc_score_low@level=0.99"
    found = [
        sm.evaluate(LOG, label="y", score="new", metric=name, cluster=cluster).to_dict()[name]
        for cluster in (None, "user")
    ]
    assert found == [binary(LOG.y, LOG.new).roc_auc_interval(0.99, method="score").low, None]


def test_a_label_without_rows_hides_no_drift_of_the_others(run):
    y, s = draw("multilabel")
    for name, scores in [("before", s), ("after", s / 3)]:
        shown = np.broadcast_to([True, True, False], s.shape)
        filled(sm.MultilabelMetrics(3), y, scores, mask=shown).save(name)
    found = parsed(run("drift", "before", "after", "--json"))
    assert found["verdict"] == "drifted"
    assert found["psi"] == max(row["psi"] for row in found["classes"][:2])


def test_every_read_out_that_is_asked_for_is_printed_by_name(run):
    write(LOG.to_csv())
    out = run(*TWO, "--by", "country", "--metric", "roc_auc_score_low").out
    assert out.count("roc_auc_score_low") == 3  # In the totals, and in each model's segments.
