"""The Matplotlib plots."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, logit
from sklearn.metrics import roc_curve

import streammetrics as sm
from streammetrics import report
from streammetrics.accumulators.summary import number
from tests import oracles
from tests.browser import HOSTILE
from tests.support import binary, blank, draw, filled

PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]


def drawn(plot, metrics, **options):
    ax = Figure().subplots()
    assert plot(metrics, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


def hostile_classes():
    y, s = draw("multiclass")
    return filled(sm.MulticlassMetrics(HOSTILE), np.array(HOSTILE)[y], s)


@pytest.mark.filterwarnings(
    "error", "ignore:.* deprecated.* use"
)  # Old Matplotlib's, by pyparsing.
@pytest.mark.parametrize("plot", [plot for plot in PLOTS if plot is not report.plot_risk_coverage])
def test_every_plot_copes_with_odd_models(plot):
    for metrics in [
        sm.BinaryMetrics(),
        binary([1, 1], [0.2, 0.9]),
        binary([0, 1], [0.0, 1.0]),
        binary([0, 1], [0.5, 0.5]),
        binary([0, 1], [-np.inf, np.inf], from_logits=True),
        hostile_classes(),
        filled(blank("multilabel"), *draw("multilabel")),
    ]:
        assert drawn(plot, metrics, threshold=0.5).get_xlabel()


def test_curves_hold_the_librarys_points_the_chance_line_and_the_operating_point():
    models = {"a": binary(*draw()), "b": binary(*draw(seed=1))}
    ax = drawn(report.plot_roc, models, threshold=0.5)
    curve, point, _, _, chance = ax.lines
    np.testing.assert_array_equal(curve.get_data(), models["a"].roc_curve()[:2])
    assert point.get_xydata().tolist() == [
        [models["a"].confusion().fpr, models["a"].confusion().tpr]
    ]
    np.testing.assert_array_equal(*chance.get_data())
    assert [text.get_text()[:2] for text in ax.get_legend().texts] == ["a:", "b:"]
    assert len(drawn(report.plot_pr, hostile_classes()).get_legend().texts) == 3
    cells = [
        text.get_text() for text in drawn(report.plot_confusion_matrix, hostile_classes()).texts
    ]
    assert cells == list(map(str, hostile_classes().confusion_matrix().flat))


def test_axes_adapt_to_rare_positives_and_crowded_scores():
    rng = np.random.default_rng(0)
    y = rng.random(500_000) < 0.0002
    rare, plain = binary(y, expit(rng.normal(4 * y - 12, 2))), binary(*draw())
    for plot, axis, scale in [
        (report.plot_roc, "x", "log"),
        (report.plot_pr, "y", "log"),
        (report.plot_scores, "x", "logit"),
        (report.plot_thresholds, "x", "logit"),
        (report.plot_thresholds, "y", "log"),
        (report.plot_calibration, "y", "logit"),
    ]:
        scales = [getattr(drawn(plot, m), f"get_{axis}scale")() for m in (rare, plain)]
        assert scales == [scale, "linear"]


def test_calibration_keeps_groups_of_one_label_and_names_the_librarys_error():
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.002
    m = binary(y, expit(rng.normal(14 * y - 9, 1.5)))
    observed = m.calibration_curve(10, "logit").prob_true
    ax = drawn(report.plot_calibration, m)
    shown, (low, high) = ax.lines[0].get_ydata(), ax.get_ylim()
    assert {0, 1} <= set(observed)
    np.testing.assert_array_equal(shown, np.clip(observed, low, high))
    assert ax.get_legend().texts[0].get_text() == f"ECE {number(m.calibration_error())}"


def test_a_matrix_of_many_classes_keeps_the_commonest_mistake_and_every_row_of_its_classes():
    y = np.tile(np.arange(300), 10)
    predicted = np.where(y == 250, 170, np.where(np.arange(3000) < 300, (y + 31) % 300, y))
    ax = drawn(
        report.plot_confusion_matrix, filled(sm.MulticlassMetrics(300), y, np.eye(300)[predicted])
    )
    names, shares = [label.get_text() for label in ax.get_xticklabels()], ax.images[0].get_array()
    assert (names[:2], names[-1], shares[0, 1]) == (["250", "170"], "280 others", 1)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_scores_where_lower_is_better_are_drawn_in_their_own_units():
    y, s = draw()
    ax = drawn(report.plot_scores, binary(y, 100 - 10 * s, lower_is_better=True))
    assert 89 < ax.get_xlim()[0] < ax.get_xlim()[1] < 101


def test_a_cost_curve_is_the_least_cost_in_each_condition():
    y, s = draw()
    curve, line, _ = drawn(report.plot_cost, binary(y, s), threshold=0.3).lines
    fpr, tpr, _ = roc_curve(y, s)
    x = curve.get_xdata()[:, None]
    np.testing.assert_allclose(curve.get_ydata(), np.min((1 - x) * fpr + x * (1 - tpr), axis=1))
    np.testing.assert_allclose(
        line.get_ydata(), [(s[y == 0] >= 0.3).mean(), (s[y == 1] < 0.3).mean()]
    )


def test_a_decision_curve_is_the_net_benefit_beside_acting_on_all():
    y, s = draw()
    for m in (binary(y, s), binary(y, logit(s), from_logits=True)):
        curve, on_all, _ = drawn(report.plot_decision, m).lines
        for line, scores in ((curve, s), (on_all, s * 0 + 1)):
            expected = [oracles.net_benefit(y, scores, None, at) for at in line.get_xdata()]
            np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_risk_against_coverage():
    y, s = draw("multiclass")
    models = {HOSTILE[0]: filled(blank("multiclass"), y, s), "empty": blank("multiclass")}
    x, risk = drawn(report.plot_risk_coverage, models, threshold=0.6).lines[0].get_data()
    wrong, rows = (y != s.argmax(1))[np.argsort(-s.max(1))], np.arange(1, 501)
    np.testing.assert_allclose([x, risk], [rows / 500, wrong.cumsum() / rows], atol=1e-12)
    with pytest.raises(TypeError, match="expected MulticlassMetrics"):
        report.plot_risk_coverage(binary(*draw()))


def test_distances_from_near_zero_to_over_one_get_no_probability_axis():
    y, s = draw()
    ax = drawn(report.plot_scores, binary(y, np.where(y, s / 100, 30 * s), lower_is_better=True))
    assert ax.get_xscale() == "linear"
    assert ax.get_xlim()[1] > 10
