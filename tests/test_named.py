"""Read-outs by name, scores where lower is better, and rows that come grouped."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.readouts.catalog import names_for
from streammetrics.readouts.confusion import point_at
from tests.support import binary, blank, cells, draw, filled
from tests.test_readouts import samples

Y, S = draw()
M = binary(Y, S)


def one(m, name):
    return m.compute(metrics=[name])[name]


def test_one_rate_under_a_limit_on_another():
    fpr, tpr, _ = sk.roc_curve(Y, S, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(Y, S)
    expected = {
        "fpr@tpr=0.95": fpr[tpr >= 0.95].min(),
        "tpr@fpr=1%": tpr[fpr <= 0.01].max(),
        "recall@precision=0.9": recall[precision >= 0.9].max(),
        "precision@recall=0.8": precision[recall >= 0.8].max(),
        "specificity@fnr=0.1": 1 - fpr[1 - tpr <= 0.1].min(),
    }
    assert M.compute(metrics=list(expected)) == approx(expected, abs=1e-12)
    reversed_ = binary([1, 0], [0.1, 0.9])
    assert math.isnan(one(reversed_, "recall@precision=0.9"))
    assert one(reversed_, "tpr@fpr=0.1") == 0


def test_the_top_rows_share_a_tie_in_proportion():
    best = Y[np.argsort(-S)]
    assert one(M, "precision@top=100") == approx(best[:100].mean())
    assert one(M, "recall@top=2%") == approx(best[:10].sum() / Y.sum())
    assert one(M, "precision@top=9999") == approx(Y.sum() / 9999)
    assert one(binary([1, 1, 0, 0, 0], [9, 5, 5, 5, 5]), "precision@top=3") == approx(1.5 / 3)


def test_weights_neither_round_past_a_limit_nor_make_the_top_everything():
    y, s = [1, 0] * 20, -np.arange(40.0)
    assert [one(binary(y, s, w), "tpr@fpr=0.1") for w in (None, 0.3, 0.7)] == approx([0.15] * 3)
    assert math.isnan(one(binary(y, s, 0.01), "precision@top=10"))


def test_a_read_outs_own_arguments():
    area = sk.roc_auc_score(Y, S, max_fpr=0.1)
    expected = {
        "f1@threshold=0.3": sk.f1_score(Y, S >= 0.3),
        "f1": sk.f1_score(Y, S >= 0.5),
        "fbeta@beta=2@threshold=0.4": sk.fbeta_score(Y, S >= 0.4, beta=2),
        "roc_auc@max_fpr=0.1": area,
        "partial_auc@max_fpr=0.1": 0.005 + (2 * area - 1) * 0.095,
        "gini": 2 * sk.roc_auc_score(Y, S) - 1,
        "calibration_error@n_bins=5@strategy=quantile": M.calibration_error(5, "quantile"),
    }
    assert M.compute(metrics=list(expected)) == approx(expected, abs=1e-12)
    assert (M.gini(), M.roc_auc(0.1, standardized=False)) == approx(
        (expected["gini"], expected["partial_auc@max_fpr=0.1"])
    )
    y, s = draw("multiclass")
    expected = {
        "accuracy@top_k=2": sk.top_k_accuracy_score(y, s, k=2),
        "f1@average=micro": sk.f1_score(y, s.argmax(1), average="micro"),
        "roc_auc@average=weighted": sk.roc_auc_score(y, s, multi_class="ovr", average="weighted"),
        "kappa@weights=quadratic": sk.cohen_kappa_score(y, s.argmax(1), weights="quadratic"),
    }
    assert filled(blank("multiclass"), y, s).compute(metrics=list(expected)) == approx(expected)


def test_names_work_in_compare_and_bootstrap():
    a, b = (filled(sm.Segments(M), Y, s, key=np.arange(500) % 20) for s in (S, S[::-1]))
    name = "fpr@tpr=0.9"
    assert sm.compare(a, b, name).difference == one(M, name) - one(b.total(), name) < 0
    low, high = M.bootstrap(name, seed=0, resamples=100)
    assert low < one(M, name) < high


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("binary", "recal@precision=0.9", "is it recall"),
        ("binary", "recall@precison=0.9", "takes threshold, top, another rate"),
        ("binary", "AP", r"is it average_precision\?"),
        ("binary", "fpr@tpr=95", "out of range"),
        ("binary", "precision@top=0.01", "out of range"),
        ("binary", "f1@threshold", "missing"),
        ("binary", "f1@average=micro", "takes threshold"),
        ("binary", "ks@threshold=1", "takes nothing"),
        ("multiclass", "f1@top_k=2", "takes average"),
        ("multiclass", "f1@average=mean", "choose from macro"),
        ("multilabel", "accuracy@top_k=2", "takes threshold"),
    ],
)
def test_bad_names(kind, name, cause):
    with pytest.raises(ValueError, match=cause):
        one(blank(kind), name)


def test_lift_by_decile():
    deciles, table = Y[np.argsort(-S)].reshape(10, 50), M.lift_table()
    assert table.lift == approx(deciles.mean(1) / Y.mean())
    assert table.cumulative_recall == approx(deciles.sum(1).cumsum() / Y.sum())
    assert table.cumulative_lift[[0, -1]] == approx([table.lift[0], 1])
    assert table.threshold.tolist() == np.sort(S)[::-1][49::50].tolist()
    assert binary([1, 0, 0], [1, 1, 1]).lift_table(7).lift == approx([1] * 7)


def test_doing_nothing_can_be_best():
    m = binary([0, 0, 0, 1], [0.9, 0.8, 0.7, 0.1])
    for cost in (lambda c: -(10 * c.fp + c.fn), lambda c: -float(10 * c.fp + c.fn), "accuracy"):
        best = m.best_threshold(cost)
        assert (best.tp, best.fp, best) == (0, 0, m.confusion(best.threshold))
    assert m.best_threshold(lambda c: float(c.tp) / float(c.tp + c.fp)).threshold == 0.1
    assert m.best_threshold("recall", max_fpr=0.1) is None


@given(samples(), st.sampled_from([0.1, 0.3, 0.5, 0.7]))
def test_lower_is_better_mirrors_the_negated_scores(sample, threshold):
    y, s, w = sample
    m, mirror = binary(y, s, w, lower_is_better=True), binary(y, -s, w)
    names = [n for n in names_for("binary", "headline", None) if n != "threshold"]
    names = [n for n in names if n not in ("miscalibration", "net_benefit")]  # Of probabilities.
    assert m.compute(threshold, metrics=names) == approx(
        mirror.compute(-threshold, metrics=names), nan_ok=True
    )
    for curve in ("roc_curve", "pr_curve", "det_curve", "gain_curve"):
        ours, theirs = getattr(m, curve)(), getattr(mirror, curve)()
        np.testing.assert_array_equal(np.hstack(ours), np.hstack([*theirs[:2], -theirs.thresholds]))
    assert m.confusion(threshold).tp == approx(
        np.sum((y & (s <= threshold)) * (1 if w is None else w))
    )


@pytest.mark.parametrize("scale", [1e-4, 0.3])
def test_lower_is_better_past_the_exact_limit(scale):
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.3
    s = np.append(rng.normal(0.5 - scale * y[9:], scale), [0.5, 0.3, np.float32(0.3)] * 3)
    m = sm.from_bytes(binary(y, s, lower_is_better=True, thresholds=[0.3]).to_bytes())
    assert not m.is_exact
    assert m.roc_auc() == approx(sk.roc_auc_score(y, -s), abs=2e-5)
    assert m.average_precision() == approx(sk.average_precision_score(y, -s), abs=6e-4)
    for asked, highest in [(0.5, 0.5), (None, float(np.float32(0.3))), (0.49993, None)]:
        c = m.confusion(asked)
        assert c.tp + c.fp == np.sum(s <= (highest or c.threshold))
        assert (c.uncertain == 0) == bool(highest) or c.threshold >= asked
    points = m.sweep()
    for i in range(0, len(points.tp), 500):
        assert m.confusion(points.threshold[i]) == point_at(points, i)
        assert points.tp[i] == np.sum(y & (s <= points.threshold[i]))


def test_lower_is_better_elsewhere():
    m = binary(Y, 1 - S, lower_is_better=True)
    assert "Score <= 0.5" in m.summary()
    expected = sm.estimate(m, filled(sm.ScoreHistogram(), 1 - S[:99])).positives
    assert expected == approx(sm.estimate(M, filled(sm.ScoreHistogram(), S[:99])).positives)
    with pytest.raises(ValueError, match="count 1 - y_score"):
        m.brier()
    with pytest.raises(ValueError, match="differ in lower_is_better"):
        m + M


def test_from_counts():
    scores, group = np.unique(S.round(2), return_inverse=True)
    positives, negatives = np.bincount(group, Y), np.bincount(group, 1 - Y)
    m = sm.BinaryMetrics.from_counts(
        scores[::-1], positives[::-1], negatives[::-1], thresholds=[0.3]
    )
    rows = binary(Y, S.round(2), thresholds=[0.3])
    assert (cells(m), m.roc_auc_interval()) == (cells(rows), rows.roc_auc_interval())
    weighted = sm.BinaryMetrics.from_counts([1, 2, 2], [0.5, 1, 1], [1, 0, 0])
    assert (sm.from_bytes(weighted.to_bytes()).positives, weighted.count) == (2.5, 4)
    for arguments, cause in [
        (([1, np.nan], [1, 1], [1, 1]), r"scores\[1\]"),
        (([1, 2], [1, -1], [1, 1]), r"positives\[1\] is -1"),
        (([1, 2], [1, 1], [1]), "negatives has 1 entries"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sm.BinaryMetrics.from_counts(*arguments)


def test_the_score_interval_solves_newcombes_equation():
    m = binary([0] * 30 + [1] * 5, np.arange(35))

    def gap(a):
        variance = a * (1 - a) * (1 + 16.5 * ((1 - a) / (2 - a) + a / (1 + a))) / 150
        return 1 - a - stats.t.ppf(0.975, 5 + 3) * math.sqrt(variance)

    assert m.roc_auc_interval(method="delong") == (1, 1)
    assert m.roc_auc_interval() == approx((optimize.brentq(gap, 0.1, 0.9999), 1))


@pytest.mark.parametrize("auc", [0.7, 0.9, 0.99])
@pytest.mark.parametrize("positives", [5, 10, 30, 300])
def test_the_score_interval_covers_with_few_positives(positives, auc):
    rng, y = np.random.default_rng(0), np.arange(1000 + positives) < positives
    shift = math.sqrt(2) * stats.norm.ppf(auc)
    found = [binary(y, rng.normal(shift * y)).roc_auc_interval(method="score") for _ in range(1000)]
    assert np.mean([low <= auc <= high for low, high in found]) >= 0.93
