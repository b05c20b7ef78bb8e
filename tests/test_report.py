import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import streammetrics as sm
from streammetrics import report
from tests.support import binary, blank, draw, filled

PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    r"_$\x$",
]


def drawn(plot, metrics, **options):
    ax = Figure().subplots()
    assert plot(metrics, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


def hostile_classes():
    y, s = draw("multiclass")
    return filled(sm.MulticlassMetrics(HOSTILE), np.array(HOSTILE)[y], s)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", PLOTS)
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
        (report.plot_calibration, "y", "logit"),
    ]:
        scales = [getattr(drawn(plot, m), f"get_{axis}scale")() for m in (rare, plain)]
        assert scales == [scale, "linear"]


def open_report(page, path, metrics, **options):
    report.write_report(metrics, path, **options)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def assert_slider_agrees(page, metrics):
    c = metrics.confusion(float(page.inner_text("#threshold")))
    for name in ("tp", "fp", "fn", "tn"):
        assert page.inner_text(f"#{name}") == f"{getattr(c, name):,}"
    for name in ("precision", "recall", "fpr", "f1", "accuracy"):
        assert float(page.inner_text(f"#{name}")) == pytest.approx(getattr(c, name), abs=5.1e-5)
    return c.threshold


def test_the_slider_shows_the_librarys_figures(page, tmp_path):
    m = binary(*draw(rows=20_000), thresholds=[0.7])
    open_report(page, tmp_path / "report.html", m)
    assert f"{m.roc_auc():.4f}" in page.inner_text("body")
    assert "{:.4f} to {:.4f}".format(*m.roc_auc_interval(method="score")) in page.inner_text("body")
    seen = [assert_slider_agrees(page, m)]
    for key in ("ArrowRight", "Home", "PageUp", "PageUp", "End", "PageDown"):
        page.press("#slider", key)
        seen.append(assert_slider_agrees(page, m))
    assert (seen[0], len(set(seen))) == (0.7, 7)
    page.reload()
    assert assert_slider_agrees(page, m) == seen[-1]


def test_names_stay_text(page, tmp_path):
    y, s = draw("multiclass")
    labels = np.array(HOSTILE)[y]
    segments = filled(sm.Segments(sm.MulticlassMetrics(HOSTILE)), labels, s, key=labels[::-1])
    open_report(page, tmp_path / "report.html", segments, title=HOSTILE[1])
    assert page.evaluate("window.hacked") is None
    assert page.inner_text("h1") == HOSTILE[1]
    assert all(page.locator("tbody th").all_inner_texts().count(name) == 2 for name in HOSTILE)
    page.select_option("#series", index=1)
    assert_slider_agrees(page, segments.total()[HOSTILE[1]])
