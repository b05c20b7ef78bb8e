"""Every read-out against scikit-learn, and the bounds against unbinned scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.readouts.confusion import point_at
from tests.support import bin_of, binary, draw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COARSE = sm.Bins.uniform(4)


@st.composite
def samples(draw):
    score = st.one_of(st.floats(-2, 2), st.integers(0, 10).map(lambda i: i / 10))
    rows = draw(st.lists(st.tuples(st.booleans(), score, st.floats(0.01, 50)), max_size=60))
    y, s, w = map(
        np.array, zip((False, draw(score), 1), (True, draw(score), 2), *rows, strict=True)
    )
    s = s.astype(draw(st.sampled_from([np.float32, np.float64])))
    return y, s, w * 1.0 if draw(st.booleans()) else None


LAYOUTS = st.sampled_from(
    [
        {"exact": False},
        {"bins": COARSE},
        {"exact": False, "thresholds": [0.7]},
        {"bins": sm.Bins.uniform(10), "thresholds": [0.7]},
    ]
)


@given(samples(), LAYOUTS, st.floats(0.01, 1))
def test_ranking_equals_scikit_learn_on_the_bin_indices(sample, layout, max_fpr):
    y, s, w = sample
    m = binary(y, s, w, **layout)
    index, weights = bin_of(m, s), {"sample_weight": w}
    assert m.roc_auc() == approx(sk.roc_auc_score(y, index, **weights))
    assert m.roc_auc(max_fpr) == approx(sk.roc_auc_score(y, index, max_fpr=max_fpr, **weights))
    if "bins" in layout:  # A bin that the user chose is a tie.
        assert m.average_precision() == approx(sk.average_precision_score(y, index, **weights))
    lower_edges = np.concatenate([[-np.inf], m.bins.edges, [np.inf]])
    for ours, theirs in [
        (m.roc_curve(), sk.roc_curve),
        (m.pr_curve(), sk.precision_recall_curve),
        (m.det_curve(), sk.det_curve),
    ]:
        x, z, cuts = theirs(y, index, drop_intermediate=False, **weights)
        np.testing.assert_allclose(ours[:2], (x, z), atol=1e-12)
        expected = lower_edges[np.minimum(cuts, len(m.bins)).astype(int)]
        np.testing.assert_allclose(ours.thresholds, expected, rtol=1e-15)


@given(samples(), LAYOUTS)
def test_bounds_hold_the_exact_values(sample, layout):
    y, s, w = sample
    m = binary(y, s, w, **layout)
    for (low, high), binned, exact in [
        (m.roc_auc_bounds(), m.roc_auc(), sk.roc_auc_score),
        (m.average_precision_bounds(), m.average_precision(), sk.average_precision_score),
    ]:
        assert low <= binned <= high
        # The two extreme orders within each bin, and the real one.
        order = bin_of(m, s) + np.arange(len(y)) * 1e-3
        for scores in (s.astype(float), bin_of(m, s) + 0.5 * y, order - 0.5 * y):
            assert low - 1e-15 <= exact(y, scores, sample_weight=w) <= high + 1e-15


def test_bounds_close_where_no_bin_is_shared():
    m = binary(draw()[0], np.arange(500), exact=False)
    assert np.ptp(m.roc_auc_bounds()) < 1e-11
    assert np.ptp(m.average_precision_bounds()) < 1e-11


@given(samples(), LAYOUTS, st.floats(-3, 3))
def test_confusion_counts_the_rows_at_its_threshold(sample, layout, threshold):
    y, s, w = sample
    m = binary(y, s, w, **layout)
    c = m.confusion(threshold)
    flagged = s.astype(float) >= c.threshold
    if c.threshold == 0.7:
        flagged |= s == np.float32(0.7)
    expected = sk.confusion_matrix(y, flagged, sample_weight=w).ravel()
    assert [c.tn, c.fp, c.fn, c.tp] == approx(expected)
    assert c.threshold <= threshold
    moved = flagged & (s.astype(float) < threshold) & (threshold != 0.7)
    assert np.sum(moved * (1 if w is None else w)) <= c.uncertain * (1 + 1e-12)
    assert m.confusion(c.threshold) == c


@given(samples(), LAYOUTS)
def test_every_point_of_the_sweep_comes_back(sample, layout):
    m = binary(*sample, **layout)
    points = m.sweep()
    for i, threshold in enumerate(points.threshold):
        c = m.confusion(threshold)
        assert (c, c.uncertain) == (point_at(points, i), 0)


@pytest.mark.parametrize("exact", [False, True])
def test_infinite_thresholds(exact):
    m = binary([0, 1], [-np.inf, np.inf], exact=exact)
    assert (m.confusion(np.inf).tp, m.confusion(-np.inf).fp) == (exact, 1)
    assert m.sweep().threshold[-1] == -np.inf


@pytest.mark.parametrize("weighted", [False, True])
def test_rates(weighted):
    y, s = draw()
    w = np.random.default_rng(0).random(len(y)) if weighted else None
    c = binary(y, s, w).confusion()
    for name, oracle in {
        "accuracy": sk.accuracy_score,
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "f1": sk.f1_score,
        "iou": sk.jaccard_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
        "kappa": sk.cohen_kappa_score,
    }.items():
        assert type(getattr(c, name)) is float
        assert getattr(c, name) == approx(oracle(y, s >= 0.5, sample_weight=w)), name
    assert c.fbeta(2) == approx(sk.fbeta_score(y, s >= 0.5, beta=2, sample_weight=w))
    assert c.npv == approx(sk.precision_score(y, s >= 0.5, pos_label=0, sample_weight=w))
    assert c.youden == approx(2 * c.balanced_accuracy - 1)


def test_ks_equal_error_rate_and_gain():
    y, s = draw()
    s = s.round(2)
    m = binary(y, s)
    assert m.ks() == approx(stats.ks_2samp(s[y == 1], s[y == 0]).statistic)
    fpr, tpr, _ = sk.roc_curve(y, s)
    crossing = optimize.brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), 0, 1)
    assert m.equal_error_rate() == approx(crossing)
    for flagged, recall, threshold in zip(*m.gain_curve(), strict=True):
        assert (flagged, recall) == approx(
            ((s >= threshold).mean(), (s[y == 1] >= threshold).mean())
        )


def test_best_threshold_equals_a_search_of_all_scores():
    y, s = draw()
    s = (s * 64).round() / 64
    m, cuts = binary(y, s), np.unique(s)[::-1]
    assert m.best_threshold().threshold == max(cuts, key=lambda t: sk.f1_score(y, s >= t))
    precise = [t for t in cuts if sk.precision_score(y, s >= t) >= 0.8]
    best = max(precise, key=lambda t: sk.recall_score(y, s >= t))
    assert m.best_threshold("recall", min_precision=0.8).threshold == best
    cheapest = min(cuts, key=lambda t: np.sum((s >= t) & (y == 0)) + 5 * np.sum((s < t) & (y == 1)))
    assert m.best_threshold(lambda c: -(c.fp + 5 * c.fn)).threshold == cheapest
    assert m.best_threshold(lambda c: -float(c.fp + 5 * c.fn)).threshold == cheapest
    assert m.best_threshold("recall", max_fpr=0.1).fpr <= 0.1
    assert m.best_threshold(min_precision=0.99, min_recall=0.99) is None
    with pytest.raises(ValueError, match="one of accuracy"):
        m.best_threshold("auc")


def test_the_highest_threshold_wins_a_tie():
    assert binary([0, 0, 1], [0.25, 0.5, 0.75]).best_threshold("recall").threshold == 0.75


def test_default_threshold():
    settings = [{}, {"from_logits": True}, {"thresholds": [0.9, 0.1]}]
    assert [sm.BinaryMetrics(**s).confusion().threshold for s in settings] == [0.5, 0, 0.9]


def test_compute_is_flat_and_plain():
    values = binary(*draw()).compute()
    bounded = [
        f"{n}{end}" for n in ("roc_auc", "average_precision") for end in ("", "_low", "_high")
    ]
    rates = ["accuracy", "precision", "recall", "f1", "threshold", "prevalence"]
    assert list(values) == ["count", *bounded, *rates]
    assert {type(value) for value in values.values()} == {int, float}


def test_summary_explains_wide_bounds():
    y, s = draw()
    assert "wide" not in binary(y, s).summary()
    assert "share a bin" in binary(y, s, bins=COARSE).summary()


def test_names_stay_text_in_a_summary():
    summary = sm.MulticlassMetrics(["<b>x</b>", "\x1b[2J"]).summary()
    assert "\x1b" not in summary
    assert "<b>" not in summary._repr_html_()
    assert "&lt;b&gt;x" in summary._repr_html_()
