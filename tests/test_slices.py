"""The slice finder, and what else needs a look."""

# ruff: noqa: F811
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import metrics as sk

import streammetrics as sm
from benchmarks.slices import COLUMNS, QUESTIONS, cries_wolf, names_the_fault, table
from streammetrics.tables import crosstab
from streammetrics.tables.formats import frames
from tests.command_line import (
    parsed,
    run,  # noqa: F401
    write,
)
from tests.logs import EMPLOYMENT, flags, weekly_employment
from tests.support import draw

CENSUS = "AGEP,SCHL,MAR,RELP,DIS,ESP,CIT,MIG,MIL,ANC,NATIVITY,DEAR,DEYE,DREM,SEX"
ROWS = table(0, 30_000)


def slices(rows, columns, **options):
    options = {"label": "y", "score": "new"} | options
    return sm.evaluate(rows, slices=columns, **options).to_dict()["slices"]


def spoiled(where, rows=ROWS):
    return rows.assign(new=rows.new.mask(where, 1 - rows.new))


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_planted_fault_comes_first_and_none_is_made_up(question):
    assert names_the_fault(0, question)
    trials = 20 if question == "weak" else 3
    assert sum(cries_wolf(seed, question, rows=20_000) for seed in range(trials)) <= trials // 20


def test_a_hidden_fall(run):
    rows = weekly_employment()
    hit, scores = (
        (rows.week == "2024-06-24") & (rows.CIT == "4"),
        rows.predicted_probability.to_numpy(copy=True),
    )
    scores[hit] = np.random.default_rng(0).permutation(scores[hit])
    write(rows.assign(predicted_probability=scores).to_parquet())
    command = "eval", "rows.csv", *flags(EMPLOYMENT), "--time=week", "--every=1w"
    first = parsed(run(*command, "--slices", CENSUS, "--json"))["slices"][0]
    assert [first[key] for key in ("column", "value", "verdict", "since", "count")] == [
        "CIT",
        "4",
        "fell",
        "2024-06-24T00:00:00Z",
        hit.sum(),
    ]
    assert first["roc_auc"] == approx(sk.roc_auc_score(rows.employed[hit], scores[hit]), abs=5e-3)
    line = run(*command, "--by=CIT").out.splitlines()[3]
    assert re.match(r"  Segment '4': ROC AUC fell to 0\.[45]\d+ in the week of 2024-06-24", line)


def test_one_odd_week_is_named(run):
    rows = weekly_employment()
    rows["predicted_probability"] *= np.where(rows.week == "2024-06-24", 5, 1)
    out = run("eval", write(rows.to_parquet()), *flags(EMPLOYMENT), "--time=week", "--every=1w").out
    assert "All rows: the scores drifted in the week of 2024-06-24" in out.splitlines()[3]


def test_a_fall_that_mended_has_its_start_and_end_and_is_told_once():
    week = (ROWS.week - ROWS.week.min()) // 604_800
    rows = spoiled(week.isin([4, 5]))
    found = sm.evaluate(rows, label="y", score="new", by="c2", time="week", every="1w").to_dict()
    (fall,) = [item for item in found["attention"] if item["verdict"] == "fell"]
    assert (fall["since"][:10], fall["until"][:10], fall["lasts"]) == (
        "2024-01-29",
        "2024-02-05",
        False,
    )


@pytest.mark.parametrize(
    "numbers",
    [
        ROWS.c10,
        ROWS.c12 * 1e-9,
        -ROWS.c13.astype(np.float32),
        (ROWS.c11 * 3000 + 1.7e9).astype(int),
        ROWS.c14,
    ],
    ids=["normal", "tiny", "negative", "far from zero", "heavy tails"],
)
def test_a_band_holds_the_rows_that_its_name_says_in_any_order(numbers, monkeypatch):
    low, high = numbers.quantile([0.3, 0.4])
    rows = spoiled(numbers.between(low, high)).assign(x=numbers)
    found = slices(rows, "x")
    edges = [float(edge) for edge in found[0]["value"].split(" to <")]
    mine = rows[numbers.between(*edges, inclusive="left")]
    assert 0.03 < len(mine) / len(rows) < 0.17
    assert found[0]["count"] == len(mine)
    assert found[0]["roc_auc"] == approx(sk.roc_auc_score(mine.y, mine.new), abs=2e-3)
    monkeypatch.setattr(frames, "_BLOCK_BYTES", 50_000)
    for order in ("x", "new"):
        assert slices(rows.sort_values(order), "x") == found


def test_the_keys_of_numbers_and_scores_keep_their_order():
    rng = np.random.default_rng(0)
    powers = np.array([float(f"1e{n}") for n in range(-280, 15)])
    numbers = np.concatenate(
        [powers, powers * 0.999_999_999_999_99, rng.lognormal(0, 8, 999).clip(max=1e14), [0]]
    )
    numbers = np.sort([float(f"{n:.14g}") for n in (*numbers, *-numbers)])
    assert list(map(crosstab.number_of, crosstab.number_keys(numbers).tolist())) == numbers.tolist()
    scores = np.sort([*numbers, *expit(rng.normal(0, 20, 999)), -np.inf, np.inf, 1 + 1e-15])
    keys = crosstab.score_keys(scores)
    assert (np.diff(keys) >= 0).all()
    assert keys.max() < crosstab.FIRST_TEXT


@pytest.mark.parametrize("value", ["unknown", "", "12345678901234567891"])
def test_text_among_numbers_is_a_slice_of_its_own_in_every_format(run, value):
    hit = ROWS.c0 == 0
    rows = spoiled(hit).assign(x=ROWS.c12.round(2).astype(str).mask(hit, value))[["y", "new", "x"]]
    (found,) = slices(rows, "x")
    assert (found["value"], found["count"]) == (value or "(missing)", hit.sum())
    german = rows.assign(x=rows.x.str.replace(".", ",")).to_csv(sep=";", decimal=",")
    for text in (rows.to_csv(), german):
        assert parsed(run("eval", write(text), "--label=y", "--score=new", "--slices=x", "--json"))[
            "slices"
        ] == [found]


def test_one_score_for_all_is_weak_but_scores_that_share_a_cell_are_not():
    hit = ROWS.c0 == 0
    assert slices(ROWS.assign(new=ROWS.new.mask(hit, 0.3)), "c0")[0]["roc_auc"] == 0.5
    narrow = ROWS.assign(new=ROWS.new.mask(hit, 0.3 + ROWS.new * 1e-6), old=ROWS.new)
    assert slices(narrow, "c0") == slices(narrow, "c0", score=["old", "new"]) == []


def test_low_scores_may_mean_positive():
    rows = spoiled(ROWS.c0 == 0)
    (found,) = slices(rows.assign(new=-rows.new), "c0", lower_is_better=True)
    assert found == slices(rows, "c0")[0]


def test_repeats_and_clusters_are_no_more_evidence_than_they_are():
    rows = ROWS[:1500].assign(user=range(1500), n=30)
    repeated, columns = rows.loc[rows.index.repeat(30)], COLUMNS[:10]
    assert slices(repeated, columns)  # As independent rows, they show much.
    assert slices(rows, columns, weight="n", frequency_weights=True) == slices(repeated, columns)
    assert slices(rows, columns, weight="n") == slices(repeated, columns, cluster="user") == []
    found = sm.evaluate(
        repeated, label="y", score="new", by="c4", time="week", cluster="user", slices=columns
    )
    assert [item for item in found.to_dict()["attention"] if item["verdict"] == "fell"] == []


@pytest.mark.parametrize("kind", ["multiclass", "multilabel", "predicted"])
def test_other_tasks(kind):
    y, s = draw("multilabel" if kind == "multilabel" else "multiclass", 4000)
    hit = np.arange(4000) % 8 == 3
    s[hit] = s[hit][::-1]
    rows = pd.DataFrame(
        {"y": list(y), "p": list(s), "guess": s.argmax(axis=1), "g": np.arange(4000) % 8}
    )
    options = {"predicted": "guess"} if kind == "predicted" else {"class_scores": "p"}
    (found,) = slices(rows, "g", score=None, **options)
    truth = (
        sk.roc_auc_score(y[hit], s[hit], average="micro")
        if kind == "multilabel"
        else (y == rows.guess)[hit].mean()
    )
    assert (found["value"], found["count"], found[found["metric"]]) == (
        "3",
        500,
        approx(truth, abs=1e-3),
    )


def test_slices_go_through_shards_and_longer_periods(run):
    rows = spoiled((ROWS.c0 == 0) & (ROWS.week >= pd.Timestamp("2024-03-01").timestamp()))
    options = "--label=y", "--score=new", "--slices=c0,c10", "--time=week"
    for name, some in (("a", rows[:9000]), ("b", rows[9000:])):
        assert run("eval", write(some.to_parquet()), *options, "--save", name).code == 0
    run("merge", "a", "b", "-o", "all")
    whole = parsed(run("eval", write(rows.to_parquet()), *options, "--every=1mo", "--json"))
    assert parsed(run("show", "all", "--every=1mo", "--json")) == whole
    assert whole["slices"][0]["since"] == "2024-03-01T00:00:00Z"
    run("eval", "rows.csv", *options[:2], "--time=week", "--save=plain")
    found = parsed(run("show", "a", "plain", "--json"))
    assert ("slices" in found, "slices are left out" in found["notes"][0]) == (False, True)
