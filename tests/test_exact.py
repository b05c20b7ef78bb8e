"""While the scores fit, every read-out is scikit-learn's. Beyond that, wide bounds warn."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

import streammetrics as sm
from streammetrics.accumulators.base import tally_of
from streammetrics.analysis.breakdown import Breakdown
from streammetrics.analysis.query import Query
from streammetrics.analysis.results import Results
from streammetrics.integrations.torch import TorchMetric
from streammetrics.readouts import calibration
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.confusion import point_at
from streammetrics.readouts.histogram import CELLS_PER_PIECE
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.variations import MOST_STEPS
from tests.support import binary, blank, cells, draw, filled
from tests.test_readouts import samples

pytestmark = pytest.mark.filterwarnings("error::streammetrics.BinningWarning")
Y = [0, 0, 1, 1]


def same(value):
    return approx(value, abs=1e-12, rel=0)


@given(samples(), st.sampled_from([(0, 1), (700, 1e-6), (-1e9, 1e-3)]), st.floats(0.01, 1))
def test_ranking_and_curves(sample, spread, max_fpr):
    y, s, w = sample
    s = spread[0] + spread[1] * s
    m, weights = binary(y, s, w), {"sample_weight": w}
    assert m.roc_auc() == same(sk.roc_auc_score(y, s, **weights))
    assert m.roc_auc(max_fpr) == same(sk.roc_auc_score(y, s, max_fpr=max_fpr, **weights))
    assert m.average_precision() == same(sk.average_precision_score(y, s, **weights))
    assert m.roc_auc_bounds() == (m.roc_auc(),) * 2
    assert m.average_precision_bounds() == (m.average_precision(),) * 2
    for ours, theirs in [
        (m.roc_curve(), sk.roc_curve),
        (m.pr_curve(), sk.precision_recall_curve),
        (m.det_curve(), sk.det_curve),
    ]:
        *rates, thresholds = theirs(y, s, drop_intermediate=False, **weights)
        np.testing.assert_allclose(ours[:2], rates, atol=1e-12)
        np.testing.assert_array_equal(ours.thresholds, thresholds)


@given(samples(), st.one_of(st.floats(-3, 3), st.sampled_from([0.1, 0.3, 0.7, 0.9])))
def test_any_threshold(sample, threshold):
    y, s, w = sample
    c = binary(y, s, w).confusion(threshold)
    printed = np.array([float(str(score)) for score in s])  # A float32 0.7 means 0.7.
    flagged = (s.astype(float) >= threshold) | (printed == threshold)
    assert [c.tn, c.fp, c.fn, c.tp] == approx(
        sk.confusion_matrix(y, flagged, sample_weight=w).ravel()
    )
    assert (c.threshold, c.uncertain) == (threshold, 0)


@pytest.mark.parametrize("thresholds", [(), (0.7,)])
@pytest.mark.parametrize("rows", [100, 100_000])
def test_every_point_of_the_sweep_comes_back(rows, thresholds):
    rng = np.random.default_rng(0)
    odd = [0.7, float(np.float32(0.7)), 0.69999999, np.inf, -np.inf, 0.0]
    s = np.append(rng.normal(0.7, 1e-5, rows), odd)
    m = binary(rng.random(len(s)) < 0.5, s, rng.random(len(s)), thresholds=thresholds)
    points = m.sweep()
    near = np.argsort(abs(points.threshold - 0.7))
    for i in [*near[:120], *near[-5:]]:
        c = m.confusion(points.threshold[i])
        assert (c, c.uncertain) == (point_at(points, i), 0)


def test_a_threshold_between_cells_is_rounded_down_and_says_so():
    s = np.random.default_rng(0).normal(-5000, 10, 200_000)
    c = binary(s > -5000, s).confusion(-4999.123456)
    assert c.tp == np.sum(s >= c.threshold)
    assert 0 < c.tp - np.sum(s >= -4999.123456) <= c.uncertain < 100


@pytest.mark.parametrize("decimals", [1, 2, 17])
@pytest.mark.parametrize("n_bins", [1, 5, 10, 37])
def test_calibration(decimals, n_bins):
    y, p = draw(rows=1001)
    p = p.round(decimals)
    m = binary(y, p)
    for strategy in ("uniform", "quantile"):
        expected = calibration_curve(y, p, n_bins=n_bins, strategy=strategy)
        np.testing.assert_allclose(m.calibration_curve(n_bins, strategy)[:2], expected, atol=1e-12)
    assert (m.brier(), m.log_loss()) == same((sk.brier_score_loss(y, p), sk.log_loss(y, p)))
    assert m.calibration_ratio() == same(p.mean() / y.mean())


def test_calibration_of_bfloat16_and_of_infinite_logits():
    y, p = draw()
    p = torch.tensor(p).bfloat16()
    m, values = binary(y, p), p.double().numpy()
    assert (m.brier(), m.log_loss()) == same(
        (sk.brier_score_loss(y, values), sk.log_loss(y, values))
    )
    sure = binary(Y, [-np.inf, 0, 0, np.inf], from_logits=True)
    assert (sure.brier(), sure.log_loss()) == same((0.125, np.log(2) / 2))


def test_ks_and_delong():
    y, s = draw()
    m, wins = binary(y, s), s[y == 1, None] > s[y == 0]
    assert m.ks() == same(stats.ks_2samp(s[y == 1], s[y == 0]).statistic)
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    assert m.roc_auc_interval(method="delong") == same(
        stats.norm.interval(0.95, wins.mean(), error)
    )
    assert m.bootstrap("roc_auc", seed=0) == approx(m.roc_auc_interval(), abs=0.006)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])
@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_averages(kind, average):
    y, s = draw(kind, 3000)
    s, w = 40 + s * 1e-7, np.linspace(0, 2, 3000)
    m, truth = filled(blank(kind), y, s, sample_weight=w), np.eye(3)[y] if y.ndim == 1 else y
    how = {"average": average, "sample_weight": w}
    assert m.roc_auc(average) == same(sk.roc_auc_score(truth, s, **how))
    assert m.average_precision(average) == same(sk.average_precision_score(truth, s, **how))
    assert m[1].is_exact
    if kind == "multilabel":
        assert m.f1(average, s[0]) == same(sk.f1_score(y, s >= s[0], **how))


@pytest.mark.parametrize(
    "scores",
    [
        [700.0, 700.5, 701.0, 705.0],
        np.array([700.0, 700.5, 701.0, 705.0]) + 1e9,
        1 + np.arange(1, 5) * 2.0**-52,
        np.arange(1, 5) * 5e-324,
    ],
)
def test_a_narrow_range(scores):
    m = binary(Y, scores)
    assert (m.roc_auc(), m.is_exact) == (1, True)


def test_true_ties_and_both_zeros():
    assert binary(Y, [1, 2, 2, 3]).roc_auc_bounds() == (0.875, 0.875)
    zeros = binary(Y, [0.0, -0.0, 0.0, -0.0])
    assert (zeros.roc_auc(), cells(zeros)) == (0.5, [(0, [0, 1], [0], [2], [2])])


def test_undeclared_thresholds():
    c = binary(Y, [0.1, 0.30001, 0.30002, 0.8]).confusion(0.300015)
    assert (c.tp, c.fp, c.uncertain) == (2, 0, 0)
    assert binary([1], np.float32([0.7])).confusion(0.7).tp == 1
    assert binary([1], [0.69999999]).confusion(0.7).tp == 0
    assert binary([1], [0.5]).confusion(np.nextafter(0.5, 1)).tp == 0


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_drift_in_a_narrow_range(rows):
    before, after = np.linspace(2302.60, 2302.61, 1000), np.linspace(2302.62, 2302.63, rows)
    assert sm.drift(*(filled(sm.ScoreHistogram(), s) for s in (before, after))).ks == 1


def test_drift_that_shared_bins_hide_warns_and_is_noted():
    before = filled(sm.ScoreHistogram(exact=False), np.linspace(2302.60, 2302.61, 1000))
    after = filled(sm.ScoreHistogram(), np.linspace(2302.62, 2302.63, 1000))
    with pytest.warns(sm.BinningWarning, match="KS is only known to lie between 0 and 1"):
        sm.drift(before, after)
    window = sm.Window(before)
    window.update(np.linspace(2302.60, 2302.63, 2000), time=np.repeat([0, 60], 1000))
    assert (
        "may be up to 1.000" in Results({"": Breakdown.of(window)}, Query()).found[""]["notes"][0]
    )


def test_the_same_ties_in_float32_have_not_drifted():
    votes = np.random.default_rng(0).integers(8, size=5000) / 7
    double, single = (filled(sm.ScoreHistogram(), s) for s in (votes, votes.astype("f4")))
    assert sm.drift(double, single) == sm.drift(single, double) == (0, 0, 0)
    assert (
        sm.drift(
            filled(sm.ScoreHistogram(), 1 + 1e-9 * (1 + votes)), filled(double.empty(), 1.0)
        ).ks
        == 1
    )


def test_an_estimate_between_subnormal_scores_is_finite():
    found = sm.estimate(
        binary([0, 1, 1], [0, 1e-310, 0.9]), filled(sm.ScoreHistogram(), [5e-311, 0.5])
    )
    assert sm.from_bytes(found.to_bytes()).positives == approx(1.5)


def test_drift_and_estimate_use_the_scores():
    rng = np.random.default_rng(0)
    before, after = rng.normal(0, 2, 3000), rng.normal(1, 1, 2000)
    y = rng.random(3000) < expit(before)
    reference, current = binary(y, before + 1e6), filled(sm.ScoreHistogram(), after + 1e6)
    assert sm.drift(reference, current).ks == same(stats.ks_2samp(before, after).statistic)
    fit = IsotonicRegression(out_of_bounds="clip").fit(before, y)
    assert sm.estimate(reference, current).positives == approx(fit.predict(after).sum())
    binned = filled(sm.ScoreHistogram(exact=False), after + 1e6)
    expected = sm.estimate(binary(y, before + 1e6, exact=True), binned)
    assert sm.from_bytes(expected.to_bytes()).count == 2000


def test_containers_are_exact_too():
    y, s = draw(rows=3000)
    s, exact, time = 2302.6 + s * 1e-3, sk.roc_auc_score(y, s), np.arange(3000)
    template = sm.BinaryMetrics()
    for m in (
        filled(sm.Segments(template), y, s, key=time % 7).total(),
        filled(sm.Window(template), y, s, time=time).view(3000),
        filled(sm.Decay(template), y, s, time=0).view(600),
        filled(TorchMetric(template), torch.tensor(s), torch.tensor(y)).reduced(),
    ):
        assert (m.roc_auc(), m.is_exact) == (same(exact), True)


def test_a_step_is_exact_up_to_4096_scores():
    window = filled(sm.Window(sm.ScoreHistogram()), np.arange(4096), time=0)
    assert window.is_exact
    assert not filled(window, 0.5, time=0).is_exact


def lost():
    """Half the rows are within 1e-9 of 5,000, and the others hold the store to the grid."""
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.5
    crowd = 5000 + 1e-10 * rng.normal(y[:200_000])
    return y, np.append(crowd, 10 ** rng.uniform(-6, 6, 200_000))


@pytest.mark.parametrize(
    "read",
    [
        *(
            f"m.{name}()"
            for name in (
                *("roc_auc", "average_precision", "compute", "roc_auc_interval", "best_threshold"),
                *("roc_curve", "pr_curve", "det_curve", "gain_curve"),
                *("ks", "break_even", "equal_error_rate"),
            )
        ),
        "m.roc_auc(0.5)",
        "m.bootstrap(lambda m: m.roc_auc(), resamples=3)",
        "sm.from_bytes(m.to_bytes()).roc_auc()",
    ],
)
def test_lost_information_warns_at_the_callers_line(read):
    with pytest.warns(sm.BinningWarning, match=r"between 0\.\d+ and 0\.\d+.*exact=True") as caught:
        eval(read, {"m": binary(*lost()), "sm": sm})
    assert {warning.filename for warning in caught} == {"<string>"}
    assert len(caught) == (2 if "compute" in read else 1)


def test_the_warnings_remedies_work_and_chosen_bins_do_not_warn():
    y, s = lost()
    exact = sk.roc_auc_score(y, s)
    assert binary(y, s, exact=True).roc_auc() == same(exact)
    assert binary(y, s, bins=sm.Bins.auto()).roc_auc() != approx(exact, abs=0.01)
    m = binary(y, s)
    assert m.roc_auc_bounds()[0] < exact < m.roc_auc_bounds()[1]
    assert "The bounds are wide" in m.summary()


def test_a_partial_area_warns_on_its_own_bounds():
    y, s = draw(rows=20_000)
    top = np.argsort(s)[-300:]
    s[top] = 5000 + s[top] * 1e-9
    m = binary(y, s, exact=False)
    m.roc_auc()
    with pytest.warns(sm.BinningWarning, match="Partial AUC"):
        m.roc_auc(0.001)


def test_classes_and_comparisons_warn():
    y, s = draw("multilabel")
    m = filled(blank("multilabel", exact=False), y, s * [1, 1e-6, 1] + [0, 700, 0])
    for average, title in [("macro", "ROC AUC is"), (None, "ROC AUC of column 1 is")]:
        with pytest.warns(sm.BinningWarning, match=title):
            m.roc_auc(average)
    a = filled(sm.Segments(m), y, s + 700, key=np.arange(500) % 10)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sm.compare(a, a)
    assert [warning.category for warning in caught] == [sm.BinningWarning] * 2


@pytest.mark.parametrize("weighted", [False, True])
def test_sums_over_more_scores_than_one_piece_holds(weighted, monkeypatch):
    monkeypatch.setattr(calibration, "_CELLS_PER_THREAD", CELLS_PER_PIECE)
    y, s = draw(rows=10 * (rows := CELLS_PER_PIECE // 4))
    w = np.random.default_rng(1).random(len(y)) if weighted else np.ones(len(y))
    m, weights = binary(y, s, w if weighted else None, exact=True), {"sample_weight": w}
    fpr, tpr, _ = sk.roc_curve(y, s, **weights)
    groups = np.ceil(s * 10).astype(int)
    expected = {
        "ks": abs(tpr - fpr).max(),
        "brier": sk.brier_score_loss(y, s, **weights),
        "log_loss": sk.log_loss(y, s, **weights),
        "calibration_ratio": w @ s / (w @ y),
        "calibration_error": abs(np.bincount(groups, w * (y - s))).sum() / w.sum(),
    }
    assert m.compute(metrics=list(expected)) == same(expected)
    if not weighted:  # The fourth and the eighth group end just where a piece does.
        best_first, table = np.argsort(-s).reshape(10, rows), m.lift_table()
        assert table.positives.tolist() == y[best_first].sum(axis=1).tolist()
        assert table.threshold.tolist() == s[best_first[:, -1]].tolist()


@pytest.mark.parametrize("prevalence", [0.0003, 0.4])
def test_average_precision_needs_few_cells_to_draw_from(prevalence):
    rng = np.random.default_rng(0)
    y = rng.random(300_000) < prevalence
    reading, line = Reading(tally_of(binary(y, rng.normal(3.0 * y)))), CATALOG["average_precision"]
    found, (low, high) = (
        each.figure(reading).sampled(0.95, draws=2000)
        for each in (line, line._replace(most_steps=MOST_STEPS))
    )
    assert found == approx((low, high), abs=(high - low) / 16)


def test_rounding_of_weights_loses_no_piece_and_spoils_no_perfect_score():
    s = np.arange(CELLS_PER_PIECE + 100) / 2**17
    heavy_top = binary(s < s[10], s, np.where(s < s[-1], 1, 1e30), exact=True)
    assert heavy_top.lift_table(2).positives.tolist() == [0, 10]
    assert binary(s > 0.2, s, np.random.default_rng(2).random(len(s)), exact=True).ks() == 1
