"""What default settings must get right, or refuse. Each test stands for a kind of fault."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy.stats import norm
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.accumulators.base import figure_of
from streammetrics.integrations.torch import TorchMetric
from streammetrics.readouts.catalog import CATALOG, names_for
from streammetrics.readouts.variations import Draws
from tests.populations import Binormal, Classes, Labels, coverage
from tests.support import binary, blank, draw, filled
from tests.test_reference_data import data

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def one(m, name):
    return m.compute(metrics=[name])[name]


def test_six_perfect_rows_prove_little():
    m = binary([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9])
    found = [m.roc_auc_interval(), m.bootstrap("recall"), m.bootstrap(lambda m: m.ks())]
    found += [m.interval(name) for name in ("average_precision", "f1", "mcc", "tpr@fpr=0.1")]
    assert all(low < 0.7 and high == 1 for low, high in found), found


def test_twelve_rows_do_not_show_a_difference_of_one():
    y = np.arange(12) % 2
    a, b = (filled(sm.Segments(blank("binary")), y, s, key=np.arange(12) // 2) for s in (y, 1 - y))
    assert sm.compare(a, b).low < 0.9


def test_too_few_rows_for_the_question():
    rng, y = np.random.default_rng(0), np.arange(11_000) >= 1000
    shift = norm.isf(1e-6) + norm.ppf(0.858)
    for _ in range(20):
        low, high = binary(y, rng.normal(shift * y)).interval("tpr@fpr=1e-6")
        assert low < 0.858 < high


def test_a_goal_that_the_rows_miss_still_has_an_interval():
    m = binary([1, 0, 1, 0, 0], [0.1, 0.2, 0.3, 0.4, 0.5])
    low, high = m.interval("recall@precision=0.9")
    assert math.isnan(one(m, "recall@precision=0.9"))
    assert low == 0 < high


@pytest.fixture(scope="module")
def crowd():
    rng = np.random.default_rng(0)
    s = np.where(rng.random(1_000_000) < 0.3, 0.2999, rng.random(1_000_000))
    return rng.random(len(s)) < s, s


def test_a_threshold_in_a_crowded_cell(crowd):
    y, s = crowd
    m, name, truth = binary(y, s), "recall@threshold=0.3", sk.recall_score(y, s >= 0.3)
    for read in (
        lambda: one(m, name),
        lambda: m.confusion(0.3).recall,
        lambda: m.compute(0.3, metrics=["f1"])["f1"],
    ):
        with pytest.warns(sm.BinningWarning, match=r"between 0\.\d+ and 0\.\d+.*thresholds="):
            assert math.isnan(read())
    low, high = m.bounds(name)
    assert low <= truth <= high
    assert one(binary(y, s, thresholds=[0.3]), name) == truth


def test_whatever_knows_a_threshold_declares_it(crowd):
    y, s = crowd
    name, truth = "recall@threshold=0.3", sk.recall_score(y, s >= 0.3)
    metric = filled(TorchMetric(sm.BinaryMetrics(), name), torch.tensor(s), torch.tensor(y))
    assert (metric.compute().item(), one(metric.local, "threshold")) == (truth, 0.5)
    rows = pd.DataFrame({"y": y, "p": s})
    assert sm.evaluate(rows, label="y", score="p", metric=name).to_dict()[name] == truth
    assert sm.evaluate(rows, label="y", score="p", require=f"{name}>{truth + 0.01}").missed
    assert not sm.evaluate(rows, label="y", score="p", require=f"{name}>{truth - 0.01}").missed


def test_a_point_that_binning_hides():
    rng = np.random.default_rng(0)
    y, s = rng.random(300_000) < 0.2, rng.random(300_000)
    y[:2000], s[:2000] = np.arange(2000) > 300, 5 + np.arange(2000) * 1e-9
    m, name = binary(y, s), "recall@precision=0.999"
    with pytest.warns(sm.BinningWarning, match="only known to lie between 0 and 0.02"):
        assert math.isnan(one(m, name))
    low, high = m.bounds(name)
    assert low <= one(binary(y, s, exact=True), name) <= high


@pytest.fixture
def ecg():
    truth = data("ecg_gold_standard.csv")
    cuts = dict(zip(truth, [0.124, 0.07, 0.05, 0.278, 0.390, 0.174], strict=True))
    return truth, pd.DataFrame(data("ecg_model_1.npy"), columns=truth.columns), cuts


def test_thresholds_for_each_label(ecg):
    truth, scores, cuts = ecg
    for exact in (None, False):
        m = filled(sm.MultilabelMetrics(list(cuts), thresholds=cuts, exact=exact), truth, scores)
        for same in (m, sm.from_bytes(m.to_bytes()), m + m):
            assert round(same.f1(), 6) == round(same.compute()["f1"], 6) == 0.925486
        assert m["AF"].compute()["threshold"] == cuts["AF"]
    listed = filled(sm.MultilabelMetrics(list(cuts), thresholds=[*cuts.values()]), truth, scores)
    for m in (listed, sm.from_bytes(listed.to_bytes())):
        with pytest.raises(ValueError, match=r"thresholds=\{label"):
            m.f1()


@pytest.mark.parametrize("form", [dict, lambda cuts: pd.Series(cuts).sort_index()])
def test_thresholds_pair_by_name(ecg, form):
    truth, scores, cuts = ecg
    m, given = filled(sm.MultilabelMetrics(list(cuts)), truth, scores), form(cuts)
    rows = pd.concat([truth, scores.add_prefix("p_")], axis=1)
    found = sm.evaluate(
        rows, label=list(cuts), class_scores=[f"p_{c}" for c in cuts], threshold=given
    )
    values = m.f1(threshold=given), m.compute(threshold=given)["f1"], found.to_dict()["f1"]
    assert np.round(values, 6).tolist() == [0.925486] * 3
    for kept in (found.metrics(), sm.from_bytes(found.metrics().to_bytes())):
        assert round(kept.f1(), 6) == 0.925486
    with pytest.raises(ValueError, match="must name each of the labels"):
        m.f1(threshold=form({"other": 0.1} | dict([*cuts.items()][1:])))


@pytest.mark.parametrize("exact", [None, False])
@pytest.mark.parametrize(
    "spoiled",
    [
        np.ones_like,
        lambda s: s / s.max(axis=1, keepdims=True),
        lambda s: s * np.where(np.arange(len(s)) % 2, 0.9, 1.1).clip(0, 1 / s.max(1))[:, None],
    ],
)
def test_scores_that_are_not_probabilities(spoiled, exact):
    y, s = draw("multiclass")
    m = filled(blank("multiclass", exact=exact), y, spoiled(s))
    for read in (m.log_loss, m.brier, sm.from_bytes(m.to_bytes()).log_loss):
        with pytest.raises(ValueError, match="add up to 1"):
            read()
    rows = pd.DataFrame({"y": y, "p": list(spoiled(s))})
    found = sm.evaluate(rows, label="y", class_scores="p").to_dict()
    assert "log_loss" not in found
    assert any("do not add up to 1" in note for note in found["notes"])
    assert sm.evaluate(rows, label="y", class_scores="p", require="log_loss<9").missed


@pytest.mark.parametrize(("weights", "expected"), [([1, 1, 1, 1, 0, 0], 0.5), ([9, 9, 1, 1], 0.9)])
def test_a_mean_over_segments_keeps_the_weights(weights, expected):
    rows = slice(len(weights))
    y, s, key = [0, 1, 0, 1, 0, 0], [0.1, 0.9, 0.9, 0.1, 0.5, 0.5], list("aabbbb")
    segments = sm.Segments(sm.BinaryMetrics(frequency_weights=expected == 0.9))
    segments.update(y[rows], s[rows], key=key[rows], sample_weight=weights)
    assert segments.mean("roc_auc") == approx(expected)


def test_fewer_rows_than_the_top():
    m = binary([1, 0, 0], [0.9, 0.5, 0.1])
    assert (one(m, "precision@top=5"), one(m, "recall@top=5")) == (0.2, 1)


@pytest.mark.parametrize("at_once", [20_000, 100, 1])
def test_the_first_overflow_warns_at_once_and_once(at_once):
    segments, keys = sm.Segments(sm.BinaryMetrics()), np.arange(20_000)
    batches = [(keys[0] % 2, 0.5, key) for key in range(1002)]
    if at_once > 1:
        batches = [(part % 2, part / 2e4, part) for part in keys.reshape(-1, at_once)]
    first = 1000 // at_once
    for place, (y, s, key) in enumerate(batches):
        if place == first:
            with pytest.warns(UserWarning, match="raise max_segments"):
                segments.update(y, s, key=key)
        else:
            segments.update(y, s, key=key)


def test_no_value_leaves_its_range():
    m = binary([0, 0, 0, 1, 1, 1], range(6), [0.6, 0.5, 0.3, 0.2, 0.7, 0.7])
    assert m.confusion(3).mcc == m.compute(3, metrics=["mcc"])["mcc"] == 1
    rng = np.random.default_rng(0)
    for kind, y in {"binary": np.arange(6) // 3, "multiclass": np.arange(6) // 2}.items():
        for s in [y, 1 - y] * 20 if kind == "binary" else [np.eye(3)[y]] * 40:
            m = filled(blank(kind), y, s, sample_weight=rng.random(6))
            for name, value in m.compute(metrics=names_for(kind)).items():
                assert not value < CATALOG[name].limits[0], name
                assert not value > CATALOG[name].limits[1], name


@pytest.mark.parametrize("key", ["x" * 2_000_000, ["a", "x" * 1001], ("a", "x" * 1001)], ids=len)
def test_a_key_without_end(key):
    segments = sm.Segments(sm.BinaryMetrics(), names=["a", "b"] if type(key) is tuple else None)
    for rows in ([[0, 1], [0.1, 0.9]], [1, 0.5])[: 1 if type(key) is list else 2]:
        with pytest.raises(ValueError, match="1,000") as error:
            segments.update(*rows, key=key)
        assert len(str(error.value)) < 400
    assert segments.count == 0


def test_a_peers_word():
    for kind in ("binary", "multiclass", "multilabel"):
        with pytest.raises(TypeError, match="ignore_index.*ignore_label"):
            blank(kind, ignore_index=-100)
    with pytest.raises(ValueError, match="not a read-out") as error:
        one(blank("multiclass"), "subset_accuracy")
    assert "is it" not in str(error.value)


@pytest.mark.parametrize("offset", [0, -0.7, 2])
def test_average_precision_of_normal_scores_near_zero(offset):
    rng = np.random.default_rng(1)
    y = rng.random(1_000_000) < 0.1
    s = 1e-5 * rng.normal(offset + 1.3 * y)
    assert binary(y, s).average_precision() == approx(sk.average_precision_score(y, s), abs=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("population", "names"),
    [
        (Binormal(5, 200, 0.9), ["roc_auc", "average_precision", "recall", "ks", "log_loss"]),
        (Binormal(10, 200, 0.8, fixed=True), ["f1", "fpr@tpr=0.9", "recall@precision=0.5", "ks"]),
        (Classes(5, 4, 1.5), ["roc_auc", "f1"]),
        (Labels(5, 3, 1.5), ["average_precision"]),
    ],
)
def test_intervals_hold_their_level_with_few_positives(population, names, weighted):
    assert min(coverage(population, names, 150, weighted).values()) >= 0.93


@pytest.mark.parametrize("share", [0.3, 0.05])
def test_rows_that_were_sampled_by_their_scores(share):
    rng, held = np.random.default_rng(0), []
    for _ in range(1000):
        s = rng.normal(1.5, 1, 2000)
        kept = s[(s >= 0.5) | (rng.random(2000) < share)]
        m = binary(np.ones(len(kept)), kept, np.where(kept >= 0.5, 1, 1 / share))
        low, high = m.interval("recall")
        held.append(low <= norm.cdf(1) <= high)
    assert np.mean(held) >= 0.93


def test_a_table_shows_that_labels_repeat_each_other():
    y, s = draw(rows=1000)
    rows = pd.DataFrame({f"{k}{i}": v for i in range(10) for k, v in (("y", y), ("p", s))})
    found = sm.evaluate(rows, label=list(rows)[::2], class_scores=list(rows)[1::2]).to_dict()
    alone = np.diff(binary(y, s).interval("recall"))
    assert np.diff(found["intervals"]["recall"]) == approx(alone, rel=0.2)


def test_an_end_that_is_shown_is_the_one_that_is_tested():
    y, s = (np.repeat(column, 50) for column in draw(rows=30))
    rows = pd.DataFrame({"y": y, "p": s, "user": np.arange(1500) // 50})
    found = sm.evaluate(rows, label="y", score="p", cluster="user", metric="recall.low").to_dict()
    assert (
        found["recall.low"]
        == found["intervals"]["recall"][0]
        < one(binary(y, s), "recall.low") - 0.1
    )


def test_levels_near_one_and_ends_of_ends():
    m = binary(*draw(rows=100))
    lows = [m.interval("f1", level).low for level in (0.99, 0.999, 0.9999)]
    assert lows[0] > lows[1] > lows[2]
    for name, level, cause in [
        ("f1", 0.999999, "at most 0.9999"),
        ("f1.low", 0.95, "no ends itself"),
        ("f1.low.low", 0.95, "no ends itself"),
    ]:
        with pytest.raises(ValueError, match=cause):
            m.interval(name, level)
    with pytest.raises(ValueError, match=r"write f1@threshold=0\.3\.low"):
        one(m, "f1.low@threshold=0.3")


def test_a_label_that_starts_like_the_positive_one_is_a_negative():
    assert binary(["E11", "I10"], [0.1, 0.2], pos_label="E11.9").negatives == 2


def test_a_merge_of_other_thresholds_by_label_has_no_default():
    a, b = (blank("multilabel", thresholds=dict(enumerate(t))) for t in ([1, 2, 3], [3, 2, 1]))
    with pytest.warns(UserWarning, match="has no default threshold"):
        total = filled(a, *draw("multilabel")) + b
    with pytest.raises(ValueError, match="merged parts differed"):
        total.f1()


def test_thinning_keeps_what_an_unseen_row_would_cost():
    """That is most of a nearly perfect model's interval. One negative above all of P positives
    lowers the k-th one's precision by about 1 / k."""
    positives, unseen = 1_000_000, 0.25
    y = np.arange(2 * positives) % 2
    scores = np.random.default_rng(0).normal(20 * y)
    figure = figure_of(binary(y, scores, exact=True), "average_precision")
    draws = Draws(np.random.default_rng(0), figure.readout.most_steps, unseen)
    as_it_is, at_worst, _ = figure.under(draws)[:, 0]
    lost = np.mean(unseen / (np.arange(1, positives + 1) + unseen)) + unseen / positives / 2
    assert as_it_is - at_worst == pytest.approx(lost, rel=0.05)
