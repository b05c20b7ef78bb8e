"""Textbook answers, and faults that users have reported in other libraries."""

import gc
import math
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from pytest import approx

import streammetrics as sm
from streammetrics.accumulators.base import read
from streammetrics.readouts.catalog import names_for
from tests.support import binary, draw, filled, python

Y = [0, 0, 1, 1]


def test_rates_of_a_screening_test():
    c = sm.Confusion(tp=80, fp=1520, fn=20, tn=13680)
    assert (c.recall, c.precision, c.fpr, c.fnr, c.specificity) == (0.8, 0.05, 0.1, 0.2, 0.9)
    assert (c.tpr, c.tnr, c.fbeta(1)) == (c.recall, c.specificity, c.f1)
    assert c.lift == approx(0.05 / (100 / 15300))


@pytest.mark.parametrize(("flagged", "precision"), [(100, 0.9), (1000, 0.09)])
def test_precision_tells_apart_what_fpr_barely_does(flagged, precision):
    y, s = np.zeros(2_000_000, bool), np.zeros(2_000_000)
    y[:100], s[10 : 10 + flagged] = True, 1
    c = binary(y, s).confusion()
    assert (c.recall, c.precision, c.fpr) == (0.9, precision, (flagged - 90) / 1_999_900)


def test_accuracy_hides_a_missed_minority():
    c = binary([1] * 99 + [0], [1.0] * 100).confusion()
    assert (c.accuracy, c.specificity) == (0.99, 0)


def test_repeated_negatives():
    y, s = draw()
    repeats = np.where(y, 1, 10)
    once, tenfold = binary(y, s), binary(y.repeat(repeats), s.repeat(repeats))
    np.testing.assert_allclose(once.roc_curve(), tenfold.roc_curve())
    assert tenfold.average_precision() < once.average_precision()
    rebalanced = once.with_prevalence(tenfold.positives / tenfold.count)
    np.testing.assert_allclose(rebalanced.pr_curve()[:2], tenfold.pr_curve()[:2])


@pytest.mark.parametrize(
    ("labels", "scores", "auc"),
    [
        (Y, [0.1, 0.2, 0.8, 0.9], 1),
        (Y, [0.3] * 4, 0.5),
        (Y, [0.9, 0.8, 0.2, 0.1], 0),
        (Y, [40, 45, 50, 55], 1),
        (Y, [1e-5, 2e-5, 3e-4, 4e-4], 1),
        (Y, [-np.inf, 0, 1, np.inf], 1),
        ([1, 1, 0, 0], [1, 1, 1, 0.25], 0.75),
    ],
)
@pytest.mark.parametrize("from_logits", [False, True])
def test_known_aucs(labels, scores, auc, from_logits):
    m = binary(labels, scores, from_logits=from_logits)
    assert m.roc_auc() == auc
    assert (m.roc_curve().fpr[0], m.roc_curve().tpr[0]) == (0, 0)


def test_auc_is_the_chance_of_outranking():
    y, s = draw()
    s = s.round(1)
    pairs = np.sign(s[y == 1, None] - s[y == 0])
    assert binary(y, s).roc_auc() == approx((pairs.mean() + 1) / 2)


def test_break_even_is_the_precision_of_the_top_rows():
    y, _ = draw()
    assert binary(y, -np.arange(500)).break_even() == approx(y[: y.sum()].mean())


def test_nothing_is_guessed_per_batch():
    assert filled(binary([0, 0], [0.8, 0.9]), [1, 1], [1.1, 1.3]).roc_auc() == 1


def test_curve_and_point_agree_at_the_threshold():
    m = binary(Y, [0.25, 0.5, 0.5, 0.75])
    precision, recall, thresholds = m.pr_curve()
    at = list(thresholds).index(0.5)
    point = m.confusion(0.5)
    assert (precision[at], recall[at]) == (point.precision, point.recall) == (2 / 3, 1)


def test_counts_do_not_take_the_scores_dtype():
    assert binary(np.ones(3000), np.full(3000, 0.75, np.float16)).confusion().tp == 3000


@pytest.mark.parametrize("score", [np.float32(0.7), 0.7])
def test_a_score_at_the_threshold_is_flagged(score):
    c = binary([1, 1], np.array([score, 0.6999], type(score)), thresholds=[0.7]).confusion()
    assert (c.tp, c.fn, c.threshold, c.uncertain) == (1, 1, 0.7, 0)


def test_a_threshold_below_float32_does_not_flag_zero():
    assert binary([0, 1], [0.0, 1e-60], thresholds=[1e-60]).confusion().accuracy == 1


def test_billions_of_rows_read_as_few_do():
    small = binary([0] * 5 + [1] * 5, [0.1, 0.3, 0.3, 0.6, 0.8, 0.3, 0.4, 0.6, 0.9, 0.9])
    large = small
    for _ in range(9):
        large = sm.merge([large] * 10)
    assert (large.positives, large.negatives) == (5_000_000_000, 5_000_000_000)
    for name in set(names_for("binary")) - {
        "count",
        "average_precision_low",
        "roc_auc_score_low",
        "roc_auc_score_high",
        *("ndcg", "mrr"),  # Ranks are of rows.
    }:
        scale = 10**9 if name in ("tp", "fp", "fn", "tn") else 1
        assert read(large, name) == approx(scale * read(small, name)), name
    assert large.roc_auc(0.3) == approx(small.roc_auc(0.3))
    assert large.best_threshold("mcc").threshold == small.best_threshold("mcc").threshold


@pytest.mark.parametrize("labels", [[], [1, 1], [0, 0]])
def test_undefined_values_are_nan(labels):
    m = binary(labels, [0.2, 0.8][: len(labels)])
    values = [m.roc_auc(), m.roc_auc(0.5), m.ks(), m.equal_error_rate(), m.confusion().mcc]
    values += [*m.roc_auc_bounds(), *m.roc_auc_interval(), m.normalized_entropy()]
    values += [m.with_prevalence(0.5).average_precision(), *m.bootstrap("roc_auc", resamples=5)]
    if 1 not in labels:
        values += [m.average_precision(), m.break_even(), *m.average_precision_bounds()]
    assert all(type(value) is float and math.isnan(value) for value in values)
    assert len(m.det_curve().fpr) == len(m.gain_curve().recall) == len(labels) + 1
    assert "undefined" in m.summary()


def test_a_class_not_yet_seen():
    m = filled(sm.MulticlassMetrics(3), [0, 1], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])
    np.testing.assert_array_equal(m.roc_auc(average=None), [1, 1, np.nan])
    assert m.roc_auc() == m.f1() == 1


def test_a_fully_ignored_batch():
    m = binary([-100, -100], [np.nan, 0.5], [1.0, -1.0], ignore_label=-100)
    assert m == m.empty()
    assert m.roc_auc_interval() == approx((math.nan, math.nan), nan_ok=True)


def test_pr_area_is_not_a_trapezoid():
    assert binary([1, 0, 0, 0, 0], [0.5] * 5).average_precision() == 0.2


def test_weights():
    m = binary([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8], [1, 3, 2, 1])
    assert (m.roc_auc(), m.average_precision(), m.count) == (0.5, 0.75, 4)


@pytest.mark.parametrize("scale", [1e-300, 1e240])
def test_the_scale_of_weights_does_not_matter(scale):
    y, s = draw()
    m = binary(y, s, np.full(len(y), scale))
    assert m.roc_auc() == approx(binary(y, s).roc_auc())
    assert m.confusion().mcc == approx(binary(y, s).confusion().mcc)


def test_padding_is_masked():
    assert binary([1, 0, 1, 1], [0.2, 0.5, 0.8, 0.2], mask=[1, 1, 1, 0]).roc_auc() == 0.5


@pytest.mark.parametrize("kind", ["plain", "ignored", "float16", "per image", "multiclass"])
def test_a_large_batch_is_not_copied(kind, monkeypatch):
    # The fixed scratch memory depends on the threads, which an earlier test may have capped.
    monkeypatch.setenv("STREAMMETRICS_THREADS", "2")
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(4, 1000, 1000), dtype=np.uint8)
    m = sm.BinaryMetrics(ignore_label=255 if kind == "ignored" else None)
    s = rng.random(y.shape, np.float32).astype(np.float16 if kind == "float16" else np.float32)
    if kind == "multiclass":
        m, s = sm.MulticlassMetrics(3), rng.random((4, 3, 1000, 1000), np.float32)
    weights = np.ones(4) if kind == "per image" else None
    m.update(y, s, sample_weight=weights)
    tracemalloc.start()
    m.update(y, s, sample_weight=weights)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert m.count == 8_000_000
    assert peak < (y.nbytes + s.nbytes) / 4


def test_fifty_thousand_classes():
    printed = python("""
        import numpy as np, streammetrics as sm
        m, scores = sm.MulticlassMetrics(50_000), np.zeros((2, 50_000), np.float32)
        scores[0, 7] = scores[1, 9] = 1
        m.update([7, 8], scores)
        m = sm.from_bytes(m.to_bytes())
        assert m.most_confused() == [(8, 9, 1)]
        peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
        print(m.compute()["accuracy"], peak)
    """).split()
    assert float(printed[0]) == 0.5
    assert int(printed[1]) * 1024 < 2e9


def test_the_autograd_graph_is_not_kept():
    scores = torch.tensor([0.1, 0.2, 0.8, 0.9], requires_grad=True) * 1
    m, alive = binary(torch.tensor(Y), scores), weakref.ref(scores)
    del scores
    gc.collect()
    assert alive() is None
    assert m.roc_auc() == 1
