"""Each model at its own threshold, differences in every part, and gaps between segments."""

# ruff: noqa: F811
import json
import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from pytest import approx
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics as sk

import streammetrics as sm
from tests.command_line import (
    parsed,
    refusal,
    run,  # noqa: F401
    write,
)
from tests.logs import EMPLOYMENT, LOG, employment, flags
from tests.support import draw

TWO = {"label": "y", "score": ["old", "new"]}
LOWER = LOG.assign(new=LOG.new / 3)  # The better model, with every score under 0.5.


def recall(rows, model, threshold):
    return sk.recall_score(rows.y, rows[model] >= threshold)


def test_a_threshold_for_each_model_lasts_through_shards(run):
    options = (
        *flags(TWO),
        "--by=country",
        "--threshold=old:0.6",
        "--threshold=new:0.2",
        "--resolution=2",
    )
    found = parsed(run("eval", write(LOWER.to_csv()), *options, "--json"))
    for model, threshold in (("old", 0.6), ("new", 0.2)):
        own = found["models"][model]
        assert (own["threshold"], own["recall"]) == (
            threshold,
            approx(recall(LOG.assign(new=LOWER.new), model, threshold)),
        )
        assert own["segments"][0]["recall"] == approx(
            recall(LOWER[LOG.country == "de"], model, threshold)
        )
    keywords = {"by": "country", "threshold": {"old": 0.6, "new": 0.2}, "resolution": 2}
    assert sm.evaluate(LOWER, **TWO, **keywords).to_dict() == found
    for name, some in (("a", LOWER[:900]), ("b", LOWER[900:])):
        run("eval", write(some.to_csv()), *options, "--save", name)
    shown = parsed(run("show", "a", "b", "--json"))["models"]
    assert [shown[m]["confusion"] for m in shown] == [
        found["models"][m]["confusion"] for m in shown
    ]


@pytest.mark.parametrize("binned", [{}, {"resolution": 256}])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "target", ["top=20%", "top=150", "fpr=0.01", "precision=0.9", "recall=0.8"]
)
def test_a_target_is_met_on_all_rows_and_every_part_is_read_there(target, sign, binned):
    rows, options = LOG.assign(p=sign * LOG.new), {"by": "country", "time": "when"} | binned
    found = sm.evaluate(
        rows, label="y", score="p", threshold=target, lower_is_better=sign < 0, **options
    ).to_dict()
    name, limit = target.split("=")
    cuts = np.unique(LOG.new)[::-1]
    tp, fp = ((LOG.new[LOG.y == side].to_numpy() >= cuts[:, None]).sum(axis=1) for side in (1, 0))
    allowed = {
        "top": lambda: tp + fp <= (400 if "%" in limit else 150),
        "fpr": lambda: fp / fp[-1] <= 0.01,
        "precision": lambda: tp / (tp + fp) >= 0.9,
        "recall": lambda: tp / tp[-1] >= 0.8,
    }[name]()
    flagged = sign * rows.p >= sign * found["threshold"]
    assert allowed[np.flatnonzero(tp + fp == flagged.sum())[0]]
    best = (np.min if name == "recall" else np.max)(tp[allowed]) / tp[-1]
    assert found["recall"] == approx(best, abs=0.01 if binned else 1e-12)
    parts = [LOG.country == "de", LOG.when.dt.day == 1]
    for row, mine in zip((found["segments"][0], found["periods"][0]), parts, strict=True):
        assert row["recall"] == approx(flagged[mine & (LOG.y == 1)].mean())


def test_models_on_different_scales_are_compared_at_one_budget(run):
    command = "eval", write(LOWER.to_csv()), *flags(TWO), "--require=difference.recall.low>0"
    assert run(*command).code == 3
    assert run(*command, "--threshold=top=20%", "--save=s").code == 0
    found = parsed(run("show", "s", "--json"))  # The shard remembers the target.
    assert {row["metric"]: row["verdict"] for row in found["differences"]}["recall"] == "better"
    assert found["models"]["new"]["target"] == {
        "of": "top=20%",
        "met": True,
        "flagged": approx(0.2, abs=1e-3),
    }
    assert parsed(run("show", "s", "--threshold=0.5", "--json"))["models"]["new"]["recall"] == 0


def test_one_budget_for_young_and_old():
    options = {"bands": "AGEP=25", "threshold": "top=20%", "metric": "recall@top=20%"}
    found = sm.evaluate(employment(), **EMPLOYMENT, **options).to_dict()
    young = found["segments"][0]
    assert [young["recall"], young["recall@top=20%"]] == approx([0.079, 0.628], abs=5e-4)
    assert "threshold of its own in each segment" in found["notes"][0]


def test_a_target_that_no_threshold_meets_passes_nothing():
    rows = LOG.assign(p=1 - LOG.new)
    found = sm.evaluate(rows, label="y", score="p", threshold="precision=0.9", require="fpr<0.01")
    assert found.missed == ["missed fpr<0.01: it is undefined; no threshold meets precision=0.9"]
    assert "No threshold meets precision=0.9" in repr(found)


def test_each_label_gets_its_own_threshold_from_a_target():
    y, s = draw("multilabel")
    rows = pd.DataFrame(np.hstack([y, s * [1, 0.1, 0.5]]), columns=list("abcxyz"))
    found = sm.evaluate(rows, label=list("abc"), class_scores=list("xyz"), threshold="top=10%")
    assert found.to_dict()["thresholds"] == np.sort(rows[list("xyz")], axis=0)[-50].tolist()


@pytest.mark.parametrize(
    ("threshold", "message"),
    [
        ("other:0.3", "names 'other'; the models are old, new"),
        ("other:top=3", "names 'other'"),
        ("top=0.2", "a target such as top=20%"),
        ("fpr=5", "a target such as"),
        ("high", "takes a number"),
    ],
)
def test_a_bad_threshold_is_refused_before_reading(run, threshold, message):
    assert message in refusal(run("eval", "absent", *flags(TWO), "--threshold", threshold))


def paired_delong(y, a, b):
    """The standard error of the difference of two AUCs."""
    won = [(s[y][:, None] > s[~y]) + (s[y][:, None] == s[~y]) / 2 for s in (a, b)]
    return np.sqrt(
        sum(
            np.var((won[1] - won[0]).mean(axis), ddof=1) / won[0].shape[1 - axis] for axis in (0, 1)
        )
    )


def test_differences_in_each_segment_and_period(run):
    rows = LOG.assign(new=LOG.new.mask(LOG.country == "fr", 1 - LOG.old))
    options = *flags(TWO), "--by=country", "--time=when", "--save=s", "--json"
    done = run(
        "eval", write(rows.to_csv()), *options, "--require=segments.difference.roc_auc.high>0"
    )
    found = json.loads(done.out)
    assert (done.code, done.err.count("\n"), "in segment 'fr'" in done.err) == (3, 1, True)
    auc, precision = found["differences"]
    assert [row["verdict"] for row in auc["segments"]] == ["better", "worse", "better"]
    assert (found["attention"][0]["segment"], found["attention"][0]["verdict"]) == ("fr", "worse")
    for key, groups in (("segments", rows.country.fillna("z")), ("periods", rows.when.dt.day)):
        for row, its, (_, some) in zip(auc[key], precision[key], rows.groupby(groups), strict=True):
            for own, score in ((row, sk.roc_auc_score), (its, sk.average_precision_score)):
                assert own["difference"] == approx(
                    score(some.y, some.new) - score(some.y, some.old)
                )
            error = paired_delong(some.y.to_numpy(bool), some.old.to_numpy(), some.new.to_numpy())
            assert 0.8 < (row["high"] - row["low"]) / (3.92 * error) < 1.6
    assert parsed(run("show", "s", "--json"))["differences"] == found["differences"]


@pytest.mark.parametrize("scale", ["probabilities", "narrow"])
def test_equal_models_are_seldom_called_different_in_a_segment(scale):
    rng = np.random.default_rng(3)
    y, shared_noise = rng.random(100 * 1500) < 0.2, rng.normal(size=100 * 1500)
    old, new = (1.5 * y + 0.9 * shared_noise + 0.44 * rng.normal(size=len(y)) for _ in range(2))
    old, new = (expit(s) if scale == "probabilities" else 1500 + s / 100 for s in (old, new))
    rows = pd.DataFrame({"y": y, "old": old, "new": new, "g": np.arange(len(y)) % 100})
    found = sm.evaluate(rows, **TWO, by="g").to_dict()
    for overall in found["differences"]:
        assert sum(row["verdict"] != "not shown to differ" for row in overall["segments"]) <= 9
        assert all(row["paired"] for row in overall["segments"])
    assert found["attention"] == []


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_two_models_of_several_classes(run, kind):
    (y, new), names = draw(kind, 1500), ["a", "b", "c"]
    old = softmax(np.log(new) + np.random.default_rng(1).normal(0, 1.5, new.shape), axis=1)
    columns = [f"{model}_{name}" for model in ("old", "new") for name in names]
    rows = pd.DataFrame(np.hstack([old, new]), columns=columns).assign(g=np.arange(1500) % 2)
    label = ["y"] if kind == "multiclass" else names
    rows[label] = np.array(names)[y][:, None] if kind == "multiclass" else y
    models = (
        "--class-scores=old:a=old_a,b=old_b,c=old_c",
        "--class-scores=new:c=new_c,a=new_a,b=new_b",
    )
    command = "eval", write(rows.to_csv()), "--label", ",".join(label), "--by=g", "--json"
    found = parsed(run(*command, *models))
    differences = {row["metric"]: row for row in found["differences"]}
    aucs = [sk.roc_auc_score(y[::2], s[::2], multi_class="ovr") for s in (old, new)]
    first = differences["roc_auc"]["segments"][0]
    assert (first["difference"], first["verdict"]) == (approx(aucs[1] - aucs[0]), "better")
    assert {(row["verdict"], row["paired"]) for row in differences.values()} == {("better", True)}
    assert ("accuracy" in differences) == (kind == "multiclass")
    keywords = {"old": dict(zip(names, columns, strict=False)), "new": columns[3:]}
    assert sm.evaluate(rows, label=label, class_scores=keywords, by="g").to_dict() == found
    assert "same order" in refusal(run(*command, models[0], "--class-scores=new_b,new_a,new_c"))
    assert "same classes" in refusal(run(*command, models[0], "--class-scores=new_a,new_b"))


def test_two_columns_of_lists_are_two_models(run):
    y, s = draw("multiclass")
    write(pd.DataFrame({"y": y, "p": list(s), "q": list(s[::-1])}).to_parquet())
    out = run("eval", "rows.csv", "--label=y", "--class-scores=p", "--class-scores=q").out
    assert out.startswith("q is worse than p in accuracy")


def test_the_gaps_between_the_sexes():
    gaps = sm.evaluate(employment(), **EMPLOYMENT, by="SEX").to_dict()["gaps"]
    found = [gaps["recall"]["gap"], gaps["fpr"]["gap"], gaps["flagged"]["ratio"]]
    assert found == approx([0.011558, 0.056096, 0.996823], abs=5e-7)


@pytest.mark.parametrize("weighted", [False, True])
def test_gaps_and_ratios_are_fairlearns(weighted):
    rows, group = LOG.assign(w=1.0 + weighted * (LOG.id % 3)), (LOG.age // 10).astype(str)
    options = {
        "label": "y",
        "score": "new",
        "by": "group",
        "metric": "accuracy",
        "weight": "w" if weighted else None,
    }
    gaps = sm.evaluate(rows.assign(group=group), **options).to_dict()["gaps"]
    functions = {
        "recall": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "flagged": fairlearn.selection_rate,
        "precision": sk.precision_score,
        "accuracy": sk.accuracy_score,
    }
    frame = fairlearn.MetricFrame(
        metrics=functions,
        y_true=rows.y,
        y_pred=(rows.new >= 0.5).astype(int),
        sensitive_features=group,
        sample_params={name: {"sample_weight": rows.w} for name in functions},
    )
    for name in functions:
        gap, own = gaps[name], frame.by_group[name]
        assert [gap["gap"], gap["ratio"]] == approx([frame.difference()[name], frame.ratio()[name]])
        assert [gap["largest"]["name"], gap["smallest"]["name"]] == [own.idxmax(), own.idxmin()]


@pytest.mark.parametrize(
    "recalls", [[0.7, 0.7], [0.7, 0.5], [0.7] * 12, [0.7] * 11 + [0.5], [0.02, 0.1]], ids=str
)
def test_the_intervals_of_a_gap_and_a_ratio_cover(recalls):
    from streammetrics.analysis.gaps import Measured, gap

    rng, held = np.random.default_rng(0), []
    truth = {"gap": np.ptp(recalls), "ratio": min(recalls) / max(recalls)}
    for hits in rng.binomial(80, recalls, (300, len(recalls))):
        ends = stats.beta.ppf([[0.025], [0.975]], [hits, hits + 1], [81 - hits, 80 - hits])
        ends = np.where(np.isnan(ends), [[0], [1]], ends).T
        segments = {n: Measured(k / 80, tuple(ends[n]), (k / 80,) * 2) for n, k in enumerate(hits)}
        found = gap(segments, (0, 1))["intervals"]
        held.append([found[key][0] <= value <= found[key][1] for key, value in truth.items()])
    assert np.mean(held, axis=0).min() >= 0.94


def test_a_gap_needs_every_segment_that_is_large_enough():
    rows = LOG.assign(country=LOG.country.mask(LOG.index.isin(LOG.index[LOG.y == 0][:3]), "tiny"))

    def missed(test, **options):
        return sm.evaluate(
            rows, label="y", score="new", by="country", require=test, **options
        ).missed

    assert "recall is undefined in segment 'tiny'" in missed("gap.recall<0.5")[0]
    assert missed(["gap.recall.high<0.5", "ratio.flagged.low>0.5"], min_rows=4) == []
    assert re.search(
        "between segment '.+' and segment '.+': it is 0.0",
        missed("gap.recall<0.001", min_rows=4)[0],
    )
    assert "needs two segments" in missed("gap.recall<0.5", min_rows=9999)[0]
    with pytest.raises(ValueError, match="needs by="):
        sm.evaluate(rows, label="y", score="new", require="gap.recall<0.5")
