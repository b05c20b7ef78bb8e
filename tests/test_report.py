"""The report, as a reader uses it in Chromium and in Firefox. The oracle is the raw rows."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, softmax
from scipy.stats import beta, binomtest
from selenium.webdriver import ActionChains, Keys
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import report
from streammetrics.cli import main
from streammetrics.readouts.confusion import RATES
from streammetrics.report import contents, page
from tests.browser import DESKTOP, HOSTILE, PHONE, counts, firefox_is_slow
from tests.support import ROOT, binary, draw, eventually, filled

DASH = "\N{EN DASH}"
DAY, START = 86400, 1735689600  # 2025-01-01
LONG = "a_name_that_is_very_long_and_has_no_storage_at_which_a_line_would_break_" * 2
NAMES = np.array(["9", "10", "-2.5", LONG, "weak", *(f"shop {n}" for n in range(15))])

rng = np.random.default_rng(0)
Y, KEY = rng.random(6000) < 0.3, rng.choice(NAMES, 6000)
DAYS = rng.choice([0, 1, 2, 5, 6, 7], 6000)
OLD = expit(rng.normal(np.where(KEY == "weak", 0, 1.6) * Y - 1.5 + 1.5 * (DAYS == 7)))
NEW = (rng.normal(2.2 * Y, 1) * 10 + 50).astype(np.float32)


def value(cell):
    return float(cell.split("|")[0].replace(",", "").replace(DASH, "nan"))


def ends(text):
    return [float(end) for end in text.split(DASH)]


def opened(reader, path, metrics, **options):
    report.write_report(metrics, path / "report.html", **options)
    reader.open(path / "report.html")


def evaluated(path, rows, *options):
    pd.DataFrame(rows).to_parquet(path / "rows.parquet")
    with pytest.MonkeyPatch.context() as patch:
        arguments = path / "rows.parquet", "--label", "y", "--report", path / "report.html"
        patch.setattr(sys, "argv", ["streammetrics", "eval", *map(str, arguments), *options])
        with pytest.raises(SystemExit, match="0"):
            main()
    return path / "report.html"


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    rows = {"y": Y, "old": OLD, "new": NEW, "shop": KEY, "when": START + DAYS * DAY}
    options = "--score", "old,new", "--by", "shop", "--time", "when", "--min-precision", "0.8"
    options += "--require", "segments.roc_auc>0.3"
    return evaluated(tmp_path_factory.mktemp("two"), rows, *options)


def assert_all_follows(reader, scores):
    """The counts, the marks and the segments are those of the threshold that is shown."""
    threshold = reader.threshold()
    tp, fn, fp, tn = counts(Y, flagged := scores >= threshold)
    assert reader.counts() == [tp, fn, fp, tn]
    marks = [(mark["x"][0], mark["y"][0]) for mark in reader.traces("roc", "mark")]
    assert approx((fp / (fp + tn), tp / (tp + fn))) in marks
    for row in reader.rows("#segment-table"):
        mine = row["Segment"] == KEY
        assert value(row["Recall"]) == approx(flagged[mine & Y].mean(), abs=5.1e-4)
        assert value(row["FPR"]) == approx(flagged[mine & ~Y].mean(), abs=5.1e-4)
    return threshold


def best_recall(scores, precision):
    precisions, recalls, _ = sk.precision_recall_curve(Y, scores)
    return recalls[precisions >= precision].max()


@firefox_is_slow
def test_the_answer_comes_first_and_needs_no_network(reader, two_models):
    reader.open(two_models)
    assert reader.text(".sentence") == "new is better than old in ROC AUC and average precision."
    difference, low, high = map(float, re.findall(r"[+-][\d.]+", reader.texts(".difference")[0]))
    aucs = [sk.roc_auc_score(Y, scores) for scores in (OLD, NEW)]
    assert 0 < low < difference == approx(aucs[1] - aucs[0], abs=5e-4)
    assert difference < high
    assert reader.texts("[data-key=roc_auc] .value") == [f"{auc:.4f}" for auc in aucs]
    interval = binary(Y, OLD).roc_auc_interval(method="score")
    assert ends(reader.texts("[data-key=roc_auc] .interval")[0]) == approx(interval, abs=5.1e-5)
    tp, fn, _, _ = reader.counts()
    jeffreys = beta.ppf([0.025, 0.975], tp + 0.5, fn + 0.5)
    assert ends(reader.text("#rate-recall .interval")) == approx(jeffreys, abs=5.1e-5)
    assert reader.text("#requirements") == "PASSED: 1 of 1 requirement met. segments.roc_auc>0.3"
    assert (reader.text("#exactness"), reader.text(".weakest a")) == ("Exact", "weak")
    assert (
        reader.run("return document.getElementById('answer').getBoundingClientRect().bottom") < 700
    )
    assert (
        reader.run(
            "return performance.getEntriesByType('resource').filter(r => /^http/.test(r.name))"
        )
        == []
    )


def test_every_way_to_choose_a_threshold(reader, two_models):
    reader.open(two_models)
    opening = assert_all_follows(reader, OLD)
    assert Y[opening <= OLD].sum() / Y.sum() == approx(best_recall(OLD, 0.8))
    seen = [opening]
    for key in (Keys.ARROW_LEFT, Keys.HOME, Keys.PAGE_UP, Keys.END):
        reader.find("#slider").send_keys(key)
        seen.append(assert_all_follows(reader, OLD))
    assert seen[2] < seen[3] < seen[1] < seen[0] < seen[4]
    ActionChains(reader.driver).click_and_hold(reader.find("#slider")).move_by_offset(
        -30, 0
    ).release().perform()
    assert seen[3] < assert_all_follows(reader, OLD) < seen[1]
    reader.type("#threshold", "0.3217")
    assert assert_all_follows(reader, OLD) == 0.3217
    for chart in ("scores", "by-threshold", "calibration"):
        assert reader.layout(chart, "shapes[0].x0") == 0.3217
    assert reader.traces("pr", "mark")[0]["y"] == approx([Y[OLD >= 0.3217].mean()])
    reader.type("#threshold", "high")
    assert (reader.threshold(), reader.text("#remark")) == (0.3217, "“high” is not a number.")

    reader.click(".tab", "new")  # Its own threshold, on its own scale, in float32.
    assert Y[assert_all_follows(reader, NEW) <= NEW].sum() / Y.sum() == approx(
        best_recall(NEW, 0.8)
    )
    reader.type("#target", "0.9")
    assert Y[assert_all_follows(reader, NEW) <= NEW].sum() / Y.sum() == approx(
        best_recall(NEW, 0.9)
    )
    reader.select("#target-rate", "FPR ≤")
    reader.type("#target", "5%")
    assert 0.045 < (assert_all_follows(reader, NEW) <= NEW[~Y]).mean() <= 0.05

    reader.click(".tab", "old")
    assert reader.threshold() == 0.3217
    reader.click("#reset")
    assert reader.threshold() == opening


def test_curves_tell_their_counts_take_a_click_zoom_and_hide(reader, two_models):
    reader.open(two_models)
    fpr, tpr, _ = sk.roc_curve(Y, NEW)
    spot = 0.2, float(np.interp(0.2, fpr, tpr))
    tip = reader.hover("roc", *spot)
    assert tip[""] == "new"
    shown = [value(tip[name]) for name in ("TP", "FN", "FP", "TN")]
    assert shown == counts(Y, float(tip["Threshold"]) <= NEW)
    reader.pointer("roc", spot).click().perform()
    eventually(lambda: reader.counts() == shown, 5)
    assert assert_all_follows(reader, NEW) == float(tip["Threshold"])

    reader.pointer("pr", (0.1, 0.95), (0.6, 0.5)).perform()
    eventually(lambda: reader.layout("pr", "xaxis.range") == approx([0.1, 0.6], abs=0.01), 5)
    reader.click("#roc button.key", "old")
    assert [len(reader.traces(chart, "mark")) for chart in ("roc", "pr", "det")] == [1, 1, 1]
    assert reader.layout("pr", "xaxis.range") == approx([0.1, 0.6], abs=0.01)
    reader.pointer("pr", (0.15, 0.55)).double_click().perform()
    eventually(lambda: reader.layout("pr", "xaxis.range")[1] > 1, 5)


@firefox_is_slow
def test_tables_sort_and_filter(reader, two_models):
    reader.open(two_models)
    reader.run(
        "[...document.querySelectorAll('#segment-table .sort')]"
        ".find(n => n.textContent == 'ROC AUC').click()"
    )
    weakest = reader.rows("#segment-table")[0]
    mine = KEY == "weak"
    assert (weakest["Segment"], value(weakest["Positives"])) == ("weak", Y[mine].sum())
    auc, interval = weakest["ROC AUC"].split("|")
    assert float(auc) == approx(sk.roc_auc_score(Y[mine], OLD[mine]), abs=5.1e-4)
    assert ends(interval)[0] < 0.5 < ends(interval)[1]
    reader.click("#segment-table .more")
    reader.click("#segment-table .sort", "Segment")
    names = [row["Segment"] for row in reader.rows("#segment-table")]
    assert names == ["-2.5", "9", "10", LONG, *NAMES[5:], "weak"]
    for _ in range(2):
        reader.click("#segment-table .sort", "Positives")
    positives = [value(row["Positives"]) for row in reader.rows("#segment-table")]
    assert positives == sorted((Y[name == KEY].sum() for name in NAMES), reverse=True)
    assert positives[0] >= 100 > positives[-1]
    reader.type("#segment-table .filter-text", "SHOP 1")
    reader.type("#segment-table .filter-least", "300")
    wanted = {name for name in NAMES if "shop 1" in name and (name == KEY).sum() >= 300}
    assert {row["Segment"] for row in reader.rows("#segment-table")} == wanted != set()
    reader.click("#period-table .sort", "Start")
    assert reader.rows("#period-table")[0]["Start (UTC)"] == "2025-01-08"


@firefox_is_slow
def test_a_metric_volume_and_drift_over_time_with_a_gap(reader, two_models):
    reader.open(two_models)

    def by_day(figure, rows=True):
        found = [figure(rows & (day == DAYS)) for day in (0, 1, 2, 5, 6, 7)]
        return approx([*found[:3], None, *found[3:], None])

    old, _ = reader.traces("metric-history", "course")
    assert old["y"] == by_day(lambda at: sk.roc_auc_score(Y[at], OLD[at]))
    assert len(reader.texts("#metric-history .js-line")) == 4  # Two pieces for each model.
    assert [mark["x"] for mark in reader.traces("drift-history", "drifted")] == [
        ["2025-01-08T12:00:00.000"]
    ]
    reader.select("#segment", "shop 3")
    reader.select("#metric", "Recall")
    reader.type("#threshold", "0.4")
    old, _ = reader.traces("metric-history", "course")
    assert old["y"] == by_day(lambda at: (OLD[at & Y] >= 0.4).mean(), KEY == "shop 3")
    (volume,) = reader.traces("volume-history")
    assert volume["y"] == np.unique(DAYS[KEY == "shop 3"], return_counts=True)[1].tolist()
    tip = reader.hover("metric-history", old["x"][1], old["y"][1])
    assert tip["Period"] == "2025-01-02 UTC"


@firefox_is_slow
def test_a_phone_and_paper_clip_nothing(reader, two_models):
    reader.open(two_models)
    assert reader.clipped() == []
    text = "".join(reader.printed().split())
    assert all(name.replace(" ", "") in text for name in NAMES if name != LONG)
    assert all(title in text for title in ("Falsenegativerate", "Predictedprobability", "Jan5"))
    reader.resize(PHONE)
    reader.wait_for("#segment-table .stacked")
    for chart in ("roc", "scores", "metric-history"):
        assert 280 < reader.layout(chart, "width") < PHONE[0]
    reader.type("#segment-table .filter-text", "long")
    assert reader.find("#segment-table tbody th").text == LONG
    reader.open(two_models, PHONE)
    assert reader.clipped() == []


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_dark_mode_reaches_the_charts_but_not_paper(reader, two_models):
    def lightness():
        background = reader.run("return getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", background)[0]), int(
            reader.layout("roc", "font.color")[1:3], 16
        )

    def emulate(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        reader.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    reader.open(two_models)
    light = lightness()
    try:
        emulate("dark")
        eventually(lambda: lightness()[0] < 50 < 128 < lightness()[1], 5)
        reader.run("dispatchEvent(new Event('beforeprint'))")
        assert lightness() == light
    finally:
        emulate("")


@pytest.mark.parametrize(
    "kind",
    [
        "binned",
        "lower is better",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("float16", "infinite", "weighted")
        ),
    ],
)
@firefox_is_slow
def test_the_threshold_shown_gives_the_counts_shown(reader, tmp_path, monkeypatch, kind):
    weights, scores, settings = np.ones(len(Y)), OLD, {}
    if kind == "binned":  # And too large for the page to hold every threshold.
        settings = {"exact": False}
        monkeypatch.setattr(page, "_ROOM", contents.Room(5000, 100))
    elif kind == "lower is better":
        scores, settings = 1e9 - OLD, {"lower_is_better": True}
    elif kind == "float16":
        scores = OLD.astype(np.float16)
    elif kind == "infinite":
        scores = np.select([OLD > 0.9, OLD < 0.02], [np.inf, -np.inf], OLD)
    else:
        weights = DAYS / 4 + 0.25
    segments = sm.Segments(sm.BinaryMetrics(**settings))
    given = weights if kind == "weighted" else None
    opened(reader, tmp_path, filled(segments, Y, scores, key=Y & (DAYS > 1), sample_weight=given))
    typed = {"lower is better": 1e9 - 0.3217, "float16": 0.1}.get(kind, 0.3217)
    for key in (Keys.HOME, Keys.PAGE_UP * 3, Keys.ARROW_RIGHT, Keys.END, None):
        reader.find("#slider").send_keys(key) if key else reader.type("#threshold", repr(typed))
        threshold = reader.threshold()
        flagged = scores <= threshold if "at most" in reader.text("#rule") else scores >= threshold
        cells = [Y & flagged, Y & ~flagged, ~Y & flagged, ~Y & ~flagged]
        assert reader.counts() == [weights[cell].sum() for cell in cells]
        row = {row["Segment"]: row for row in reader.rows("#segment-table")}["True"]
        mine = Y & (DAYS > 1)
        assert value(row["Recall"]) == approx(
            np.average(flagged[mine], weights=weights[mine]), abs=5.1e-4
        )
    assert threshold == approx(typed, abs=0.01)
    assert ("not held at" in reader.text("#remark")) == (threshold != typed)
    assert ("at most" in reader.text("#rule")) == (kind == "lower is better")
    assert bool(reader.texts("#rate-recall .interval")) == (kind != "weighted")
    said = "".join(reader.texts("#weighting"))
    assert ("sums of weights" in said) == ("frequency_weights" in said) == (kind == "weighted")


@firefox_is_slow
@pytest.mark.parametrize("exact", [None, pytest.param(False, marks=pytest.mark.slow)])
def test_periods_before_the_view_follow_the_threshold_too(reader, tmp_path, exact):
    scores = np.where(DAYS == 7, 0.875, OLD).astype(np.float32)  # The model died on the last day.
    scores[np.flatnonzero(Y & (DAYS == 0))[:20]] = 0.7
    template = sm.BinaryMetrics(thresholds=[0.7], exact=exact)
    window = sm.Window(template, span=DAY, step=DAY, keep=9 * DAY)
    opened(reader, tmp_path, filled(window, Y, scores, time=START + DAYS * DAY))
    for typed in ("0.7", "0.25", "0.3217"):
        reader.type("#threshold", typed)
        flagged = scores >= reader.threshold()
        assert reader.counts() == counts(Y[DAYS == 7], flagged[DAYS == 7])
        recalls = [value(row["Recall"]) for row in reader.rows("#period-table")]
        expected = [flagged[Y & (day == DAYS)].mean() for day in np.unique(DAYS)]
        assert recalls == approx(expected, abs=5.1e-4)


@firefox_is_slow
def test_every_rate_that_is_asked_for_follows_the_threshold(reader, tmp_path):
    names = [*RATES, "fbeta@beta=2", "f1@threshold=0.6"]
    rows = pd.DataFrame({"y": Y, "p": OLD})
    sm.evaluate(rows, label="y", score="p", metric=names).write_report(tmp_path / "report.html")
    reader.open(tmp_path / "report.html")
    reader.type("#threshold", "0.3")
    shown = {name: float(reader.text(f"[data-key='{name}'] .value")) for name in names}
    assert shown == approx(binary(Y, OLD).compute(0.3, metrics=names), abs=5.1e-5)


@firefox_is_slow
def test_a_segment_whose_scores_share_bins_shows_its_bounds(reader, tmp_path):
    scores = np.where(KEY == "9", 0.7 + OLD / 2000, OLD)
    opened(reader, tmp_path, filled(sm.Segments(sm.BinaryMetrics(exact=False)), Y, scores, key=KEY))
    cells = {row["Segment"]: row["ROC AUC"] for row in reader.rows("#segment-table")}
    low, high = ends(cells.pop("9").split("|bounds ")[1])
    assert low <= sk.roc_auc_score(Y[KEY == "9"], scores[KEY == "9"]) <= high
    assert not any("bounds" in cell for cell in cells.values())
    assert "wide bounds" in "".join(reader.texts(".notice"))
    assert reader.text("#exactness") == "Binned, with bounds"


@firefox_is_slow
def test_rare_positives_an_empty_first_model_and_one_period(reader, tmp_path):
    rng = np.random.default_rng(1)
    y = rng.random(200_000) < 0.0002
    scores, window = (
        expit(rng.normal(14 * y - 11, 2)),
        sm.Window(sm.BinaryMetrics(thresholds=[0.01])),
    )
    opened(
        reader,
        tmp_path,
        {"none": sm.BinaryMetrics(), "rare": filled(window, y, scores, time=START)},
    )
    assert (reader.threshold(), reader.counts()) == (0.01, counts(y, scores >= 0.01))
    assert reader.layout("by-threshold", "yaxis.title.text") == "Rate (log scale)"
    precision = reader.traces("by-threshold")[0]["y"]
    assert (min(precision), max(precision)) == approx((np.log10(y.mean()), 0))
    observed = window.view(START).calibration_curve(10, "logit").prob_true
    groups = reader.traces("calibration")[1]
    assert (len(groups["y"]), observed[0], observed[-1]) == (len(observed), 0, 1)
    assert reader.hover("calibration", groups["x"][1], groups["y"][1] + 0.2)["Observed"] == "0.0000"
    (listed,) = (row for row in reader.rows("#figures") if row[""] == "Calibration error")
    error = float(reader.text("#calibration .detail").removeprefix("error "))
    assert (
        error == approx(float(listed["rare"]), rel=0.05) == window.view(START).calibration_error()
    )
    assert "misses what is off near 0 or 1" in reader.text("#calibration > p")
    assert reader.layout("metric-history", "xaxis.range") == [
        "2025-01-01T00:00:00.000",
        "2025-01-01T00:01:00.000",
    ]
    reader.click("#log")
    assert reader.layout("by-threshold", "yaxis.title.text") == "Rate"


@firefox_is_slow
def test_the_worst_of_300_classes_and_what_it_is_taken_for(reader, tmp_path):
    rng = np.random.default_rng(2)
    y = rng.integers(300, size=6000)
    logits = rng.normal(size=(6000, 300)) + 4.5 * np.eye(300)[y]
    logits[y == 250, 170] += 7
    opened(reader, tmp_path, filled(sm.MulticlassMetrics(300, from_logits=True), y, logits))
    matrix, worst = sk.confusion_matrix(y, logits.argmax(axis=1)), reader.rows("#class-table")[0]
    assert (worst["Class"], worst["Most often taken for"].split("|")[0]) == ("250", "170")
    assert reader.texts("#mistakes li span")[0].split()[0] == str(matrix[250, 170])
    assert "20 of 300 classes" in reader.text("#matrix > p")
    tip = reader.hover("matrix", 1, 0)
    assert (tip["True"], tip["Predicted"], tip["Rows"].split()[0]) == (
        "250",
        "170",
        str(matrix[250, 170]),
    )
    reader.click("#class-table .more")
    reader.click("#class-table tbody button")
    top, bottom = reader.run(
        "const {top, bottom} = mistakes.getBoundingClientRect(); return [top, bottom]"
    )
    assert 0 <= top < bottom <= DESKTOP[1] + 1
    reader.type("#class-table .filter-text", "123")
    reader.click("#class-table tbody button")
    assert "probability" in reader.text("#rule")
    assert "softmax" in reader.text("#caveats")
    reader.find("#slider").send_keys(Keys.HOME, Keys.PAGE_UP * 7)
    assert reader.counts() == counts(
        y == 123, softmax(logits, axis=1)[:, 123] >= reader.threshold() * (1 - 1e-9)
    )


@firefox_is_slow
def test_each_label_has_its_own_threshold(reader, tmp_path):
    y, s = draw("multilabel")
    key = np.arange(500) % 2
    opened(
        reader, tmp_path, filled(sm.Segments(sm.MultilabelMetrics(["a", "b", "c"])), y, s, key=key)
    )
    assert reader.text("[data-key=accuracy] h3") == "Accuracy, macro, at 0.5"
    assert value(reader.text("[data-key=accuracy] .value")) == approx(
        1 - sk.hamming_loss(y, s >= 0.5), abs=5.1e-5
    )
    f1 = sk.f1_score(y, s >= 0.5, average=None)
    assert reader.texts(".weakest li")[-1].endswith(
        f"F1 {f1.min():.3f} at 0.5, from {y[:, f1.argmin()].sum()} positives."
    )
    reader.select("#column", "b")
    reader.type("#threshold", "0.2")
    recalls = {row["Label"]: value(row["Recall"]) for row in reader.rows("#class-table")}
    expected = sk.recall_score(y, s >= [0.5, 0.2, 0.5], average=None)
    assert [recalls[name] for name in "abc"] == approx(expected, abs=5.1e-4)
    for row in reader.rows("#segment-table"):
        some = key == int(row["Segment"])
        macro = sk.f1_score(y[some], s[some] >= 0.5, average="macro")
        assert value(row["F1, macro, at 0.5"]) == approx(macro, abs=5.1e-4)
        mine = (key == int(row["Segment"])) & (y[:, 1] == 1)
        assert value(row["Recall: b, at 0.2"]) == approx((s[mine, 1] >= 0.2).mean(), abs=5.1e-4)


def test_names_stay_text_in_tables_legends_and_tooltips(reader, tmp_path):
    y, s = draw("multiclass")
    labels = np.array(HOSTILE)[y]
    segments = filled(sm.Segments(sm.MulticlassMetrics(HOSTILE)), labels, s, key=labels[::-1])
    opened(reader, tmp_path, dict.fromkeys(HOSTILE, segments), title=HOSTILE[0])
    assert reader.text("h1") == HOSTILE[0]
    assert reader.texts("#roc .name") == reader.texts("#column option") == HOSTILE
    for table in ("#class-table", "#segment-table"):
        assert sorted(reader.texts(f"{table} tbody th")) == sorted(HOSTILE)
    tip = reader.hover("matrix", 0, 1)
    assert [tip["Predicted"], tip["True"]] == HOSTILE[:2]
    assert [text[:17] for text in reader.texts("#matrix .ytick text")] == [n[:17] for n in HOSTILE]
    mark = reader.traces("roc", "mark")[0]
    assert reader.hover("roc", *mark["x"], *mark["y"])[""].startswith(tuple(HOSTILE))
    assert reader.run("return [window.hacked, document.images.length]") == [None, 0]
    assert reader.clipped() == []


@firefox_is_slow
def test_every_kind_of_state_draws(reader, tmp_path):
    y, s = draw("multiclass")
    models = {
        "empty classes": sm.MulticlassMetrics(3),
        "matrix": filled(
            sm.Segments(sm.Window(sm.MulticlassMetrics(3, curves=False))), y, s, key=y
        ),
        "scores": filled(sm.Segments(sm.Window(sm.ScoreHistogram())), OLD, key=Y),
        "columns": filled(sm.ScoreHistogram(3), s),
        "one class": binary([1, 1], [0.2, 0.9]),
        "constant": binary([0, 1], [0.5, 0.5]),
        "decay": filled(
            sm.Decay(sm.BinaryMetrics(from_logits=True), half_life=9), Y, NEW, time=DAYS
        ),
    }
    opened(reader, tmp_path, models)
    charts = {}
    for name in models:
        reader.click(".tab", name)
        reader.draw_all()
        charts[name] = reader.run(
            "return [...document.querySelectorAll('figure:has(svg)')].map(f => f.id)"
        )
        assert not re.search(r"NaN|null|\[object", reader.text("#page"))
    assert "matrix" in charts["matrix"]
    assert all("scores" in charts[name] for name in list(models)[2:])


@firefox_is_slow
def test_a_small_difference_keeps_its_digits_and_a_verdict(reader, tmp_path):
    better = OLD + 2e-5 * Y
    reader.open(evaluated(tmp_path, {"y": Y, "a": better, "b": OLD}, "--score", "a,b"))
    assert reader.text(".sentence").startswith("b is not shown to differ from a")
    expected = sk.roc_auc_score(Y, OLD) - sk.roc_auc_score(Y, better)
    assert -5e-5 < expected == approx(float(reader.texts(".difference b")[0]), rel=0.05)


@pytest.mark.parametrize(
    ("second", "sentence"),
    [(NEW, "b is better than a in ROC AUC"), (OLD + 1e-3 * Y, "b is not shown to differ from a.")],
    ids=["better", "alike"],
)
def test_accumulators_get_a_verdict_too_which_reads_without_a_script(second, sentence):
    html = report.render_report({"a": binary(Y, OLD), "b": binary(Y, second)})
    assert sentence in html
    assert f"ROC AUC</th><td>{sk.roc_auc_score(Y, OLD):.4f}" in html


def test_weighted_accumulators_get_a_verdict_unless_their_squares_are_lost():
    models = {
        name: filled(sm.BinaryMetrics(), Y, scores, sample_weight=DAYS + 0.5)
        for name, scores in (("a", OLD), ("b", NEW))
    }
    assert "b is better than a in ROC AUC" in report.render_report(models)
    old = sm.load(ROOT / "tests/format_2/weighted.npz")
    assert "no interval by which to judge b against a." in report.render_report(
        {"a": old, "b": old}
    )


@firefox_is_slow
def test_rates_are_uncertain_where_nothing_is_flagged_and_f1_is_too(reader, tmp_path):
    y, scores = Y[:60], OLD[:60] / 4
    opened(reader, tmp_path, binary(y, scores))
    low, high = ends(reader.text("[data-key=recall] .interval"))
    assert (low, high) == approx(binomtest(0, y.sum()).proportion_ci(), abs=1e-4)
    opened(reader, tmp_path, binary(y, scores, thresholds=[0.01]))
    for typed in ("0.5", "0.1"):
        reader.type("#threshold", typed)
        tp, fn, fp, _ = counts(y, scores >= float(typed))
        recall, share = (binomtest(tp, tp + n).proportion_ci() for n in (fn, fn + fp))
        assert ends(reader.text("[data-key=recall] .interval")) == approx(recall, abs=5.1e-5)
        f1 = [2 * end / (1 + end) for end in share]
        assert ends(reader.text("#rate-f1 .interval")) == approx(f1, abs=5.1e-5)


@firefox_is_slow
def test_the_area_under_precision_of_tied_scores_is_their_average_precision(reader, tmp_path):
    ratings = np.digitize(OLD, [0.2, 0.4])
    opened(reader, tmp_path, binary(Y, ratings))
    _, curve, _ = reader.traces("pr")
    area = np.diff(curve["x"]) @ curve["y"][1:]
    assert area == approx(sk.average_precision_score(Y, ratings))


def test_the_example_writes_its_report(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/report.py"], cwd=tmp_path, check=True)
    assert "candidate is better than current" in (tmp_path / "report.html").read_text()
