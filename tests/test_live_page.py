"""The live page, as a reader uses it in Chromium and in Firefox, on servers on loopback."""

import json
import re
import threading
import time
import urllib.error
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit
from selenium.webdriver import ActionChains
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics.cli.serving import Site
from streammetrics.report import contents, live
from streammetrics.snapshots.fleet import Fleet, Log, Writer
from tests.browser import HOSTILE, PHONE, counts, firefox_is_slow
from tests.servers import get, serving
from tests.support import binary, draw, eventually, filled, free_port

SEGMENTS = np.array(["fell", "low", "moved", HOSTILE[0], *(f"s{n}" for n in range(10))])


class Threaded(ThreadingMixIn, WSGIServer):
    daemon_threads = True


@contextmanager
def served(sources, port=None, **options):
    site = Site(sources, refresh=1, **options)
    with make_server("127.0.0.1", port or free_port(), site, Threaded) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def traffic(end, rows, seed=0, faults=True):
    """An hour in which one segment falls from 0.92 to 0.58, and another's scores move."""
    rng = np.random.default_rng(seed)
    ago, y = rng.random(rows) * 3300, rng.random(rows) < 0.3
    key = rng.choice(SEGMENTS, rows, p=[0.25] * 3 + [0.25 / 11] * 11)
    apart = np.select([faults & (key == "fell") & (ago < 720), key == "low"], [0.29, 1.3], 2)
    shift = 1.5 * (faults & (key == "moved") & (ago < 1200))
    return y, expit(rng.normal(apart * y - 1.5 + shift)), key, end - ago


def window_of(y, scores, key, when, step=240):
    return filled(
        sm.Segments(sm.Window(sm.BinaryMetrics(), step=step)), y, scores, key=key, time=when
    )


@firefox_is_slow
def test_it_leads_with_what_fell_and_drifted_and_since_when(reader):
    now = time.time() // 240 * 240
    y, scores, key, when = traffic(now, 40_000)
    usual = traffic(now, 20_000, seed=1, faults=False)
    reference = filled(sm.Segments(sm.BinaryMetrics()), *usual[:2], key=usual[2])
    writers = Writer("busy", time.time() + 600, 10), Writer(HOSTILE[1], time.time() - 1500, 10)
    fleet = Fleet(window_of(y, scores, key, when), writers=writers, folder="live")
    with served({"": lambda: fleet}, references={"": reference}) as site:
        reader.open(site)
        reader.wait_for(".trouble")
        reader.click("#pause")
    assert (
        f"1 of 2 writers is silent, so recent rows may be missing: {HOSTILE[1]} (25 minutes)"
        in reader.text(".warnings")
    )
    items = reader.texts(".trouble li")
    for start, ago in (("fellfell: ROC AUC fell to 0.5", 720), ("driftedmoved: ", 1200)):
        (item,) = (item for item in items if item.startswith(start))
        assert time.strftime("%H:%M UTC", time.gmtime(now - ago)) in item
    assert not any("low:" in item for item in items)
    first = reader.rows("#segment-table")[0]
    assert (first["Segment"], first["Status"][:4]) == ("fell", "fell")
    assert float(first["Latest ROC AUC"][:5]) < 0.7 < 0.82 < float(first["ROC AUC"][:5])
    assert all(re.search(r"\d\d:\d\d to .*UTC", span) for span in reader.texts(".covered"))
    assert len(reader.texts(".covered")) == 6

    reader.click("#segment-table tbody button", "fell")
    steps = [(key == "fell") & (when // 240 == step) for step in np.unique(when // 240)]
    (course,) = reader.traces("metric-history", "course")
    assert course["y"][:-1] == approx([roc_auc_score(y[at], scores[at]) for at in steps], abs=1e-3)
    reader.select("#segment", "moved")
    assert len(reader.traces("drift-history", "drifted")[0]["x"]) == 1200 / 240
    assert reader.texts("#distributions .key")[0] == "Reference"
    means = [np.average(trace["x"], weights=trace["y"]) for trace in reader.traces("distributions")]
    latest = (key == "moved") & (when >= now - 480)
    groups = usual[1][usual[2] == "moved"], scores[key == "moved"], scores[latest]
    assert means == approx([group.mean() for group in groups], abs=0.01)
    assert reader.run("return window.hacked") is None
    assert reader.clipped() == []
    reader.resize(PHONE)
    reader.wait_for("#segment-table .stacked")
    reader.printed()
    eventually(lambda: reader.run("return document.documentElement.scrollWidth") <= PHONE[0], 5)


@firefox_is_slow
def test_a_large_psi_of_few_rows_is_marked_as_such(reader):
    fleet = Fleet(window_of(*traffic(time.time() // 240 * 240, 6000)))
    with served({"": lambda: fleet}) as site:
        reader.open(site)
        reader.wait_for(".trouble")
        reader.click("#pause")
    psis = {row["Segment"]: row["Latest PSI"] for row in reader.rows("#segment-table")}
    large = {name: "few rows" in psi for name, psi in psis.items() if float(psi[:5]) > 0.2}
    assert not large["moved"]
    assert {marked for name, marked in large.items() if name in SEGMENTS[3:]} == {True}
    assert "may be chance" in reader.text("#segments .lead")
    assert reader.clipped() == []


@firefox_is_slow
def test_a_refresh_leaves_the_reader_alone(reader, monkeypatch):
    monkeypatch.setattr(live, "_ROOM", contents.Room(2000, 30))  # So the stops keep changing.
    batches = [traffic(time.time(), 1500, faults=False)]
    state = window_of(*batches[0], step=1200)

    def add():
        batches.append((*traffic(0, 300, len(batches), False)[:3], np.full(300, time.time())))
        state.update(*batches[-1][:2], key=batches[-1][2], time=batches[-1][3])
        return [np.concatenate(column) for column in zip(*batches, strict=True)]

    def await_counts(y, scores, _, when):
        kept = when >= (time.time() // 1200 - 2) * 1200
        expected = counts(y[kept], scores[kept] >= reader.threshold())
        eventually(lambda: reader.counts() == expected, 30)

    with served({"": lambda: Fleet(state)}) as site:
        reader.open(site)
        reader.wait_for("#slider")
        reader.click("#segment-table .sort", "Segment")
        reader.click("#segment-table .more")
        slider, drag = reader.find("#slider"), ActionChains(reader.driver)
        rows = add()
        drag.click_and_hold(slider).pause(1.5).move_by_offset(-70, 0).release().perform()
        chosen, place = reader.threshold(), int(slider.get_attribute("value"))
        assert place < 0.35 * int(slider.get_attribute("max"))
        await_counts(*rows)

        reader.find("#target").send_keys("5")
        reader.run("""const last = document.querySelector('#segment-table tbody tr:last-child th');
            last.scrollIntoView(); window.last = last""")
        where = """const {id, value} = document.activeElement;
            return [id, value, Math.round(last.getBoundingClientRect().top)]"""
        was = reader.run(where)
        await_counts(*add())
        assert (reader.threshold(), reader.run(where)) == (chosen, was)
        assert [row["Segment"] for row in reader.rows("#segment-table")] == sorted(SEGMENTS)
        reader.run("getSelection().selectAllChildren(last)")
        await_counts(*add())
        assert reader.run("return String(getSelection())") == "s9"

        reader.click("#pause")
        held, rows = reader.counts(), add()
        time.sleep(1.5)
        assert (reader.text("#state"), reader.counts()) == ("Paused", held)
        reader.click("#pause")
        await_counts(*rows)


def test_each_outage_is_a_warning_over_the_last_good_data_and_passes(reader):
    port, good = free_port(), Fleet(binary(*draw()))
    answers = [good]

    def source():
        if isinstance(answers[-1], Exception):
            raise answers[-1]
        return answers[-1]

    def assert_warns(where, text):
        reader.wait_for(where, text)
        assert reader.text("[data-key=roc_auc] .value") == f"{roc_auc_score(*draw()):.4f}"

    with served({"": source}, port) as site:
        reader.open(site)
        assert_warns("#state", "Live")
        answers.append(OSError("the <b>disk</b> is gone"))
        assert_warns("#failure", "The server answered 503: the <b>disk</b> is gone")
        answers.append(Fleet())
        assert_warns(".warnings", "The server has no rows now")
    assert_warns("#failure", "The server does not answer")
    answers.append(Fleet(binary([0, 1], [0.1, 0.9])))
    with served({"": source}, port):
        reader.wait_for("[data-key=roc_auc] .value", "1.0000")
        assert (reader.text("#state"), reader.texts(".notice")) == ("Live", [])


@firefox_is_slow
def test_stopped_writers_and_other_models_beside_them(reader):
    then, (y, s), many = time.time() - 259_202, draw(), draw("multiclass")
    old = filled(sm.Window(sm.BinaryMetrics(), delay=600), y, s, time=then)
    fleets = {
        "old": Fleet(old, writers=(Writer("w", then, 10),), folder="old"),
        "classes": Fleet(filled(sm.Segments(sm.Window(sm.MulticlassMetrics(3))), *many, key=y)),
        "early": Fleet(old.empty(), scores=filled(sm.Window(sm.ScoreHistogram()), s)),
        "decay": Fleet(filled(sm.Decay(sm.BinaryMetrics(), half_life=600), y, s)),
        "blank": Fleet(old.empty()),
        "none": Fleet(),
    }
    with served({name: lambda fleet=fleet: fleet for name, fleet in fleets.items()}) as site:
        reader.open(site)
        reader.wait_for(
            ".warnings", "old: No writer is running. The last snapshot was written 3 days ago"
        )
        reader.click("#pause")
    warnings = reader.text(".warnings")
    assert "old: No labelled rows for 3 days" in warnings
    assert "early: No labelled rows are in the window yet" in warnings
    assert reader.texts("#window [data-key=roc_auc] .value")[0] == f"{roc_auc_score(y, s):.4f}"
    assert reader.texts("#latest .value")[0] == f"{roc_auc_score(y, s):.4f}"
    start, end = map(np.datetime64, reader.layout("metric-history", "xaxis.range"))
    assert end - start <= np.timedelta64(1, "h")
    for name in list(fleets)[:-1]:
        reader.click(".tab", name)
        reader.draw_all()
        assert not re.search(r"NaN|null|\[object", reader.text("#page"))
    assert reader.text(".hint h2") == "none: No rows yet"


@firefox_is_slow
def test_an_empty_folder_says_what_to_write_and_then_shows_it(reader, tmp_path):
    with serving(tmp_path / "live", "--refresh", "1") as site:
        reader.open(site)
        reader.wait_for(".hint pre")
        assert reader.text(".hint h2") == "No such folder"
        names = dict(zip(("labels", "scores"), draw(), strict=True))
        exec(reader.text(".hint pre"), names)
        names["snapshots"].close()
        reader.wait_for("[data-key=roc_auc] .value", f"{roc_auc_score(*draw()):.4f}")
        assert reader.texts(".hint") == []


def test_a_segment_keeps_every_step_when_asked_for_and_a_bad_query_is_refused(monkeypatch):
    monkeypatch.setattr(live, "_ROOM", contents.Room(10_000, 30))
    y, scores, key, when = traffic(time.time(), 20_000, faults=False)
    kept = abs(when - when.mean()) > 400
    fleet = Fleet(window_of(y[kept], scores[kept], key[kept], when[kept]))
    with served({"": lambda: fleet}) as site:
        (model,) = json.loads(get(f"{site}data.json?segment=fell"))["models"]
        with pytest.raises(urllib.error.HTTPError, match="400"):
            get(f"{site}data.json?at=nan")
    histories = dict(model["histories"])
    assert len(histories["fell"]) == len(np.unique(when[kept] // 240))
    assert len(histories) < len(SEGMENTS)
    for name, periods in histories.items():
        for period in periods:
            inside = kept & (when >= period["at"]) & (when < period["end"])
            assert period["count"] == np.sum(inside & (key == name))
            assert len(np.unique(when[inside] // 240)) == (period["end"] - period["at"]) / 240


def hour_of(separations, step=60, span=3600, end=None):
    """Twelve segments, whose separation in the last ten minutes is the second."""
    rng, end = np.random.default_rng(0), end or time.time()
    ago, y = rng.random(24_000) * (span - step), rng.random(24_000) < 0.3
    scores = expit(rng.normal((y - 0.3) * np.where(ago < 600, *separations[::-1])))
    live = sm.Segments(sm.Window(sm.BinaryMetrics(), span, step))
    return filled(live, y, scores, key=np.arange(24_000) % 12, time=end - ago)


def test_green_needs_a_server_that_answers(reader):
    fleet = Fleet(hour_of([1.8, 1.8]))
    with served({"": lambda: fleet}) as site:
        reader.open(site)
        reader.wait_for(".notice.better", "Nothing needs attention")
    reader.wait_for("#failure", "The server does not answer")
    assert reader.texts(".notice.better") == reader.texts("#state.better") == []


@firefox_is_slow
def test_several_models_open_on_one_table_and_a_reload_keeps_the_chosen_one(reader):
    states = {
        "short": hour_of([1.8, 1.8], 10, 600),
        "champion": hour_of([1.8, 1.15]),
        "stopped": hour_of([1.8, 1.8], end=time.time() - 3 * 3600),
        "challenger": hour_of([1.8, 0.15]),
    }
    slow = (Writer("w", time.time(), 600),)  # So that no rows fall silent while the test runs.
    with served({n: lambda s=state: Fleet(s, writers=slow) for n, state in states.items()}) as site:
        reader.open(site)
        reader.wait_for(".trouble")
        rows = {row["Model"]: row for row in reader.rows("#overview")}
        assert list(rows) == ["challenger", "champion", "stopped", "short"]
        assert reader.texts(".trouble li")[0].startswith(
            "fellchallenger: All rows: ROC AUC fell to 0.5"
        )
        assert rows["challenger"]["Latest quality"].startswith("0.5")
        assert (rows["short"]["Status"], rows["short"]["Window"]) == ("well", "10 minutes")
        assert (rows["stopped"]["Status"], rows["stopped"]["Newest row"]) == (
            "no labels",
            "3 hours ago",
        )
        assert reader.clipped() == []
        for name, heading in [
            ("short", "10 minutes"),
            ("stopped", "1 hour, which ended 3 hours ago"),
        ]:
            reader.click("#overview button", name)
            reader.driver.refresh()
            reader.wait_for("#window h2", f"Window of {heading}: {name}")
            assert reader.texts("#window [data-key=roc_auc] .model") == [name]


@firefox_is_slow
def test_a_log_says_that_it_is_catching_up_and_then_what_it_has_left_out(reader):
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics()), ttl=600)
    join.predict(range(686), np.linspace(0, 1, 686))
    facts = {"counters": {"lines": 723, "bad_lines": 37}, "log": Log(1_700_000_000, 100, 300)}
    fleets = [Fleet(join, backlog=None, **facts)]
    with served({"": lambda: fleets[-1]}) as site:
        reader.open(site)
        reader.wait_for(".warnings", "Catching up. 723 lines read, which is 25% of the log")
        assert reader.texts(".tile") == reader.texts(".hint") == []
        fleets.append(Fleet(join, **facts))
        reader.wait_for(".warnings", "No rows are in the window yet")
    assert reader.text(".log") == (
        "Rows since 2023-11-14 22:13:20 UTC · 723 lines · 37 bad lines · "
        "686 predictions without a label yet"
    )


@firefox_is_slow
def test_a_segment_of_a_large_model_is_fetched_once_it_is_chosen(reader):
    fleet = Fleet(hour_of([1.8, 1.8]))
    with served({"": lambda: fleet}) as site:
        reader.open(site)
        reader.wait_for("#segment-table")
        reader.click("#segment-table tbody button", "7")
        reader.wait_for("#period-table .shown", "periods")
        eventually(lambda: "Periods: 7" in reader.text("#periods"))
