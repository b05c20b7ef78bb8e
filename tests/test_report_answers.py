"""The report says where a model is worse, and says nothing that the rows do not support."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from selenium.webdriver import Keys
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import report
from streammetrics.report import contents, page
from tests.browser import HOSTILE, PHONE, firefox_is_slow
from tests.support import binary, draw, filled, shared

WORSE = ["c29", "c33", "c37"]
_rng = np.random.default_rng(0)
_y, _noise = _rng.random(300_000) < 0.3, _rng.normal(size=300_000)
ROWS = pd.DataFrame(
    {
        "y": _y,
        "country": np.char.mod("c%02d", _rng.integers(40, size=len(_y))),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(90, size=len(_y)), "D"),
    }
)
BAD_DAY = (ROWS.country == "c07") & (ROWS.day == "2024-02-10")
ROWS["old"] = expit(np.where(BAD_DAY, 0, 2) * _y - 1 + _noise)
ROWS["new"] = expit(np.where(ROWS.country.isin(WORSE), 1.7, 2.2) * _y - 1 + _noise)


def value(cell):
    return float(cell.split("|")[0].replace(",", ""))


def shown(reader, folder, evaluation, *size):
    evaluation.write_report(folder / "report.html")
    reader.open(folder / "report.html", *size)


@firefox_is_slow
def test_segments_that_got_worse_lead_and_every_miss_is_there(reader, tmp_path):
    tests = ["segments.difference.roc_auc>0.05", "gap.recall<0.01"]
    found = sm.evaluate(ROWS, label="y", score=["old", "new"], by="country", require=tests)
    shown(reader, tmp_path, found)
    rows, column = reader.rows("#segment-table"), "new \N{MINUS SIGN} old: ROC AUC"
    assert sorted(row["Segment"] for row in rows[:3]) == WORSE
    assert [row[column].split("|")[-1] for row in rows[:4]] == ["worse"] * 3 + ["better"]
    some = ROWS[ROWS.country == rows[0]["Segment"]]
    aucs = [sk.roc_auc_score(some.y, some[model]) for model in ("old", "new")]
    assert value(rows[0][column]) == approx(aucs[1] - aucs[0], abs=5.1e-4)
    assert sorted(re.findall(r"c\d\d", reader.text("#looks"))) == WORSE
    reader.select("#compared", "Recall")
    assert "new \N{MINUS SIGN} old: Recall" in reader.rows("#segment-table")[0]

    assert len(found.missed) == 42
    assert reader.texts("#requirements li") == found.missed
    without_scripts = (tmp_path / "report.html").read_text().partition("</noscript>")[0]
    assert (
        list(map(html.unescape, re.findall("<li>(missed .*?)</li>", without_scripts)))
        == found.missed
    )

    recalls = (ROWS.old[ROWS.y] >= 0.5).groupby(ROWS.country).mean()
    gap = {row["Metric"]: row for row in reader.rows("#gap-table")}["Recall"]
    assert value(gap["Gap"]) == approx(np.ptp(recalls), abs=5.1e-4)
    assert gap["Smallest"].startswith(recalls.idxmin())
    reader.open(tmp_path / "report.html", PHONE)
    assert reader.clipped() == []


@firefox_is_slow
def test_the_segment_and_day_that_fell_are_named_and_a_link_keeps_them(reader, tmp_path):
    options = {"by": "country", "time": "day", "timezone": "Asia/Tokyo"}
    shown(reader, tmp_path, sm.evaluate(ROWS, label="y", score="old", **options))
    auc = sk.roc_auc_score(ROWS.y[BAD_DAY], ROWS.old[BAD_DAY])
    assert reader.texts("#looks li")[0].startswith(
        f"Segment 'c07': ROC AUC fell to {auc:.3f} on 2024-02-10"
    )
    tip = reader.hover("segments-by-periods", "2024-02-10T12:00:00", 0)
    assert (tip[""], tip["Period"], tip["ROC AUC"][:5]) == (
        "c07",
        "2024-02-10 Asia/Tokyo",
        f"{auc:.3f}",
    )
    reader.click("#looks a")
    address = reader.driver.current_url
    reader.driver.get("about:blank")
    reader.open(address)
    assert reader.text("#periods h2") == "Periods: c07"
    reader.type("#period-table .filter-text", "02-10")
    (row,) = reader.rows("#period-table")
    assert (row["Start (Asia/Tokyo)"], value(row["ROC AUC"])) == (
        "2024-02-10",
        approx(auc, abs=5.1e-4),
    )


@firefox_is_slow
def test_joined_periods_are_named_by_their_span(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_ROOM", contents.Room(100_000, 10))
    monkeypatch.setattr(contents, "_WEAKEST", 0)
    rows = ROWS[(ROWS.day < "2024-01-11") & (ROWS.country < "c02")]
    shown(reader, tmp_path, sm.evaluate(rows, label="y", score="old", by="country", time="day"))
    reader.select("#segment", "c01")
    assert reader.rows("#period-table")[0]["Start (UTC)"] == "2024-01-01 to 2024-01-02 UTC"


@firefox_is_slow
def test_slices_and_what_needs_a_look_stay_text(reader, tmp_path):
    rows = ROWS[:20_000].assign(g=np.resize(HOSTILE, 20_000))
    rows = rows.assign(old=rows.old.mask(rows.g == HOSTILE[1], 0.5), **{HOSTILE[0]: rows.g})
    options = {"by": "g", "slices": HOSTILE[0], "time": None, "require": "segments.roc_auc>0.6"}
    shown(reader, tmp_path, sm.evaluate(rows, label="y", score="old", **options))
    assert reader.text("#slices li").startswith(
        f"Slice {HOSTILE[0]} = {HOSTILE[1]}: ROC AUC is 0.500"
    )
    assert reader.run("return [window.hacked, document.images.length]") == [None, 0]
    assert "<img src=x" not in (tmp_path / "report.html").read_text()


def ecg(**options):
    y, s = (
        pd.read_csv(shared("data/ecg_gold_standard.csv")),
        np.load(shared("data/ecg_model_1.npy")),
    )
    return y, s, sm.evaluate(y.assign(p=list(s)), label=list(y), class_scores="p", **options)


@firefox_is_slow
def test_a_remark_goes_with_its_label(reader, tmp_path):
    shown(reader, tmp_path, ecg()[2])
    reader.select("#target-rate", "Best F1")
    reader.click("#aim")
    assert reader.text("#remark") == "This has the best f1."
    reader.click("#class-table tbody button:not([aria-current])")
    assert reader.text("#remark") == ""


@firefox_is_slow
def test_there_is_one_weakest_label(reader, tmp_path):
    y, s, found = ecg(best="f1")
    shown(reader, tmp_path, found)
    curves = (sk.precision_recall_curve(y[name], s[:, at]) for at, name in enumerate(y))
    best = [np.nanmax(2 * p * r / np.maximum(p + r, 1e-300)) for p, r, _ in curves]
    first, name = reader.rows("#class-table")[0], y.columns[np.argmin(best)]
    assert first["Label"] == reader.text(".weakest a") == name
    assert f"F1 {min(best):.3f} at {first['Threshold']}" in reader.text(".weakest li")
    assert reader.text("#curves h2") == f"Curves: {name}"


@firefox_is_slow
def test_names_that_start_alike_are_told_apart_and_an_absent_class_comes_last(reader, tmp_path):
    names = ["customer_account_opening", "customer_account_closure", "customer_card_opening"]
    y, s = draw("multiclass")
    report.write_report(
        filled(sm.MulticlassMetrics(names), np.array(names)[y % 2], s), tmp_path / "report.html"
    )
    reader.open(tmp_path / "report.html", PHONE)
    reader.plot("matrix")
    for axis in "xy":
        ticks = reader.texts(f"#matrix .{axis}tick text")
        assert [
            word in tick for word, tick in zip(("open", "clos", "card"), ticks, strict=True)
        ] == [True] * 3
    assert reader.rows("#class-table")[-1]["Class"] == names[2]


@firefox_is_slow
def test_six_rows_set_no_axis_and_head_no_table(reader, tmp_path):
    few = pd.DataFrame(
        {
            "y": [False, True] * 3,
            "old": [0.99, 0.98] * 3,
            "country": "tiny",
            "day": pd.Timestamp("2024-01-09"),
        }
    )
    rows = pd.concat([ROWS[ROWS.day < "2024-01-09"], few])
    shown(reader, tmp_path, sm.evaluate(rows, label="y", score="old", by="country", time="day"))
    assert reader.layout("metric-history", "yaxis.range")[0] > 0.85
    assert reader.layout("drift-history", "yaxis.range")[1] < 0.3
    assert reader.rows("#segment-table")[0]["Segment"] != "tiny"
    assert reader.text("#looks") == "No segment or period is shown to be worse than the rest."


@firefox_is_slow
@pytest.mark.parametrize("settings", [{}, {"lower_is_better": True}, {"from_logits": True}])
def test_the_ends_of_the_slider_draw_nothing_undefined(reader, tmp_path, settings):
    report.write_report(binary(*draw(), **settings), tmp_path / "report.html")
    reader.open(tmp_path / "report.html")
    undefined = """return [...document.querySelectorAll("svg *")]
        .filter(n => /NaN|Infinity/.test(n.getAttribute("d") + n.getAttribute("transform")))
        .length"""
    for key in (Keys.END, Keys.HOME):
        reader.find("#slider").send_keys(key)
        reader.draw_all()
        assert reader.run(undefined) == 0
