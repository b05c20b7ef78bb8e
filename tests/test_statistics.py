"""Intervals, comparisons, calibration and drift."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

import streammetrics as sm
from streammetrics.readouts.intervals import student_t
from tests.support import bin_of, binary, blank, draw, filled

SMALL = sm.Bins.uniform(200, -4, 5)


def binormal_auc(separation):
    return stats.norm.cdf(separation / np.sqrt(2))


def test_delong_equals_the_pairwise_formula():
    y, s = draw()
    s = s.round(1)
    wins = (np.sign(s[y == 1, None] - s[y == 0]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    assert binary(y, s).roc_auc_interval(0.9, "delong") == approx(
        stats.norm.interval(0.9, wins.mean(), error)
    )


def test_coverage_of_both_intervals_of_the_auc():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        y = rng.random(400) < 0.3
        m = binary(y, rng.normal(y * 1.0), bins=SMALL)
        intervals = m.roc_auc_interval(method="delong"), m.interval("roc_auc")
        covered.append([low <= binormal_auc(1) <= high for low, high in intervals])
    delong, score = np.mean(covered, axis=0)
    assert delong == approx(0.95, abs=0.03)
    assert 0.93 <= score <= 0.99


def test_bootstrap_of_a_rate_matches_the_binomial_and_repeats_with_a_seed():
    m = binary(*draw(rows=4000), bins=SMALL)
    recall = m.confusion().recall
    expected = stats.norm.interval(0.95, recall, np.sqrt(recall * (1 - recall) / m.positives))
    assert m.bootstrap("recall", seed=1) == approx(expected, abs=0.004)
    first, again = (m.bootstrap(lambda m: m.confusion().recall, seed=1) for _ in range(2))
    assert first == again == approx(expected, abs=0.004)
    with pytest.raises(ValueError, match="one of count, roc_auc"):
        m.bootstrap("auroc")


def test_weighted_rows_are_worth_kishs_effective_number():
    y, s = draw()
    w = np.random.default_rng(0).lognormal(size=len(y))
    m, kept = binary(y, s, w), w[y == 1]
    rows, recall = kept.sum() ** 2 / (kept @ kept), m.confusion().recall
    hits, misses = recall * rows, (1 - recall) * rows
    expected = stats.beta.ppf(0.025, hits, misses + 1), stats.beta.ppf(0.975, hits + 1, misses)
    assert sm.from_bytes(m.to_bytes()).interval("recall") == approx(expected, abs=1e-5)


def test_rebalancing_and_fading_keep_the_number_of_rows():
    y, s = draw()
    repeats = filled(sm.BinaryMetrics(frequency_weights=True), y, s)
    faded = filled(sm.Decay(repeats, half_life=1), y, s, time=0)
    for m in (binary(y, s, 0.5), repeats.with_prevalence(0.1), faded.view(now=5)):
        assert m.interval("recall") == approx(repeats.interval("recall"))
        assert m.roc_auc_interval() == approx(repeats.roc_auc_interval(), abs=0.003)


@pytest.mark.parametrize("freedom", [1, 2, 5, 99, 10_000])
def test_student_t(freedom):
    for level in (0.5, 0.95, 0.999):
        assert student_t(level, freedom) == approx(stats.t.ppf((1 + level) / 2, freedom), rel=1e-5)


def buckets(y, s, n=20, template=None, **keywords):
    template = template or sm.BinaryMetrics(bins=SMALL)
    return filled(sm.Segments(template), y, s, key=np.arange(len(y)) % n, **keywords)


def test_compare_equals_a_jackknife_on_the_rows():
    y, a = draw(rows=600)
    b, w = a + np.random.default_rng(1).normal(0, 0.2, 600), np.linspace(1, 2, 600)
    first, second = buckets(y, a, sample_weight=w), buckets(y, b, sample_weight=w)

    def gap(rows):
        aucs = [
            sk.roc_auc_score(y[rows], bin_of(first, s[rows]), sample_weight=w[rows]) for s in (a, b)
        ]
        return aucs[0] - aucs[1]

    error = np.sqrt(19 * np.var([gap(np.arange(600) % 20 != k) for k in range(20)]))
    whole = gap(slice(None))
    assert sm.compare(first, second) == approx((whole, *stats.t.interval(0.95, 19, whole, error)))


def test_coverage_of_compare_on_correlated_models():
    rng, truth = np.random.default_rng(0), binormal_auc(1.1) - binormal_auc(1)
    results = []
    for _ in range(400):
        y = rng.random(2000) < 0.3
        noise = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 2000)
        results.append(sm.compare(buckets(y, 1.1 * y + noise[:, 0]), buckets(y, y + noise[:, 1])))
    coverage = np.mean([low <= truth <= high for _, low, high in results])
    assert coverage == approx(0.95, abs=0.03)
    assert np.mean([low > 0 for _, low, _ in results]) > 0.9  # Separate intervals would overlap.


def test_compare_many_classes_and_refuse_other_rows():
    y, s = draw("multiclass")
    a, b = (buckets(y, scores, template=blank("multiclass")) for scores in (s, s[::-1]))
    assert sm.compare(a, b, "accuracy").low > 0
    difference, low, high = sm.compare(a, a, "f1")
    assert -0.01 < low < difference == 0 < high < 0.01
    with pytest.raises(ValueError, match="differs in its rows"):
        sm.compare(a, buckets(y[::-1], s, template=blank("multiclass")))
    with pytest.raises(TypeError, match="Segments"):
        sm.compare(a.total(), b.total())


@pytest.mark.parametrize("from_logits", [False, True])
def test_calibration_equals_scikit_learn(from_logits):
    y, p = draw(rows=50_000)
    m = binary(y, np.log(p / (1 - p)) if from_logits else p, from_logits=from_logits)
    for strategy in ("uniform", "quantile"):
        expected = calibration_curve(y, p, n_bins=5, strategy=strategy)
        np.testing.assert_allclose(m.calibration_curve(5, strategy)[:2], expected, atol=3e-3)
    gaps = np.bincount((p * 10).astype(int), y - p)
    assert m.calibration_error() == approx(np.abs(gaps).sum() / len(y), abs=2e-4)
    assert m.calibration_ratio() == approx(p.mean() / y.mean(), rel=1e-4)
    assert m.brier() == approx(sk.brier_score_loss(y, p), rel=1e-4)
    assert m.log_loss() == approx(sk.log_loss(y, p), rel=1e-4)
    baseline = sk.log_loss(y, np.full(len(y), y.mean()))
    assert m.normalized_entropy() == approx(sk.log_loss(y, p) / baseline, rel=1e-4)


def test_calibration_at_and_beyond_the_ends():
    m = binary([1, 1, 0, 0], [1.0, 1.00001, 0.95, 0.0])
    assert m.calibration_curve().weight.tolist() == [1, 3]
    assert binary([0], [100.0], from_logits=True).log_loss() == approx(100, rel=2e-3)
    for scores in ([0.2, 1.5], [-0.3, 0.5]):
        with pytest.raises(ValueError, match="needs probabilities.*from_logits"):
            binary([0, 1], scores).brier()


def test_drift_equals_direct_computation():
    rng = np.random.default_rng(0)
    before, after = rng.beta(2, 5, 100_000), rng.beta(2.5, 4, 80_000)
    fences = [-np.inf, *np.quantile(before, np.arange(1, 10) / 10), np.inf]
    p, q = (np.histogram(scores, fences)[0] / len(scores) for scores in (before, after))
    reference = binary(rng.random(100_000) < before, before, thresholds=[0.3])
    found = sm.drift(reference, filled(sm.ScoreHistogram(), after))
    assert found.psi == approx(np.sum((q - p) * np.log(q / p)), rel=0.01)
    assert found.ks == approx(stats.ks_2samp(before, after).statistic, abs=1e-3)
    assert found.jensen_shannon == approx(jensenshannon(p, q, base=2), rel=0.01)
    assert sm.drift(reference, reference) == (0, 0, 0)
    assert np.isnan(sm.drift(reference, sm.ScoreHistogram())).all()


@pytest.mark.parametrize("moved_to", [0.1, 0.9])
def test_drift_from_a_constant_score_shows_in_both_directions(moved_to):
    found = sm.drift(*(filled(sm.ScoreHistogram(), [s] * 9) for s in (0.5, moved_to)))
    assert 5 < found.psi < np.inf
    assert found[1:] == (1, 1)


def test_drift_per_class():
    y, s = draw("multiclass")
    reference, current = (
        filled(blank("multiclass"), y, s),
        filled(sm.ScoreHistogram(3), s ** [1, 1, 2]),
    )
    assert sm.drift(reference, current).ks.tolist() == [0, 0, sm.drift(reference[2], current[2]).ks]
    with pytest.raises(ValueError, match="columns"):
        sm.drift(reference, current[0])


def test_estimate_equals_isotonic_regression_and_follows_the_mix():
    rng = np.random.default_rng(0)
    before, after = rng.normal(0, 2, 500_000), rng.normal(1, 0.7, 500_000)
    y_before, y_after = (rng.random(500_000) < expit(z) for z in (before, after))
    reference = binary(y_before, before)
    expected = sm.estimate(reference, filled(sm.ScoreHistogram(), after))
    fit = IsotonicRegression(out_of_bounds="clip").fit(bin_of(reference, before), y_before)
    assert expected.positives == approx(fit.predict(bin_of(reference, after)).sum())
    assert expected.roc_auc() == approx(sk.roc_auc_score(y_after, after), abs=0.01)
    assert reference.roc_auc() - expected.roc_auc() > 0.15


def test_estimate_for_multilabel():
    y, s = draw("multilabel")
    reference, current = filled(blank("multilabel"), y, s), filled(sm.ScoreHistogram(3), s[:200])
    assert sm.estimate(reference, current)[1] == sm.estimate(reference[1], current[1])
    with pytest.raises(ValueError, match="both positive and negative"):
        sm.estimate(reference.empty(), current)
