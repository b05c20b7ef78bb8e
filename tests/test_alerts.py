"""The shipped rules and dashboard, on series from simulated traffic."""

import copy
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.integrations.prometheus import grafana_dashboard
from streammetrics.snapshots.fleet import Fleet, Writer
from tests.prometheus import RULES, History, assert_fires, backfill, false_alarms, prometheus
from tests.servers import serving
from tests.support import ROOT, binary, blank, draw, eventually, filled, free_port, program, python
from tests.test_clocks import host  # noqa: F401
from tests.traffic import SEGMENTS, START, Model, Service

HEALTHY = Model(rows=3000)  # With 1% positives.
EVERYWHERE = ["ScoresDrifted", *(f"SegmentScoresDrifted/{name}" for name in SEGMENTS)]
LAG = 5


@cache
def healthy_hour(with_reference):
    rng = np.random.default_rng(0)
    options = {"reference": HEALTHY.reference(rng)} if with_reference else {}
    service = Service(rng, LAG).run(HEALTHY, 50)
    return service, History().follow(service, HEALTHY, 15, 3, **options), options


def then(fault, minutes, with_reference=False):
    service, history, options = copy.deepcopy(healthy_hour(with_reference))
    return history.follow(service, replace(HEALTHY, **fault), minutes, 3, **options)


def everywhere(alert):
    return [alert, *(f"Segment{alert}/{name}" for name in SEGMENTS)]


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize(
    ("fault", "minutes", "expected"),
    [
        ({}, 6, []),
        ({"score": 0.5}, 9, ["ScoresConstant", *everywhere("ScoresDrifted")]),
        ({"score": np.nan}, 6, ["ScoresInvalid"]),
        ({"blind": SEGMENTS}, 21, everywhere("QualityFell")),
        ({"shifted": SEGMENTS, "labelled": False}, 12, everywhere("ScoresDrifted")),
        ({"shifted": ("de",), "labelled": False}, 12, ["SegmentScoresDrifted/de"]),
        ({"labelled": False}, 21, ["LabelsStopped"]),
        ({"rows": 0}, 21, ["ScoresStopped"]),
    ],
    ids=["healthy", "constant", "NaN", "drop", "drift", "segment drift", "no labels", "no rows"],
)
def test_faults_of_a_model(fault, minutes, expected, with_reference, tmp_path):
    assert_fires(then(fault, minutes, with_reference), tmp_path, *expected)


@pytest.mark.parametrize("with_reference", [False, True])
def test_a_drop_in_one_small_segment(with_reference, tmp_path):
    rng, model = np.random.default_rng(0), replace(HEALTHY, rows=8000, segments=tuple("abcdefgh"))
    options = {"reference": model.reference(rng)} if with_reference else {}
    service, broken = Service(rng).run(model, 60), replace(model, blind=("b",))
    history = History().follow(service.run(broken, 9), broken, 9, 3, **options)
    assert_fires(history, tmp_path, "SegmentQualityFell/b")


def test_after_a_restart_a_drop_that_has_filled_the_window_is_below_yesterday(tmp_path):
    service, history, _ = copy.deepcopy(healthy_hour(False))
    history.follow(service, HEALTHY, 6, 3)
    service.now += 86400 - 60 * (21 + 70)
    broken = replace(HEALTHY, blind=SEGMENTS)
    history.monitors.clear()
    history.follow(service.run(broken, 70), broken, 21, 3)
    assert_fires(history, tmp_path, *everywhere("QualityBelowYesterday"))


def test_a_fall_and_a_drift_stay_for_longer_than_the_span_and_go_once_they_mend(tmp_path):
    rng, model = np.random.default_rng(0), Model(1500, 0.1)
    service, broken = Service(rng).run(model, 40), replace(model, blind=("de",), shifted=("us",))
    history = History().follow(service, model, 10, 5).follow(service, broken, 140, 5)
    own = ["SegmentQualityFell/de", "SegmentScoresDrifted/us"]
    assert_fires(history, tmp_path, *own, "QualityFell")
    # The segment has the positives to be surely back after 20, and Prometheus looks back 5.
    assert_fires(history.follow(service, model, 25, 5), tmp_path)
    assert_fires(history.follow(service, model, 70, 5), tmp_path)


def test_a_segment_that_was_at_chance_from_the_start(tmp_path):
    live = sm.Segments(sm.Window(sm.BinaryMetrics()))

    def work(rng, minute, now):
        y, s, key = Model(600, 0.2).draw(rng)
        live.update(y, np.where(key == "de", rng.permutation(s), s), key=key, time=now)

    assert_fires(minute_by_minute(live, work, 25), tmp_path, "SegmentNoBetterThanChance/de")


@pytest.mark.parametrize("replaced", [False, True])
def test_a_target_that_service_discovery_drops(replaced, tmp_path):
    history = steady(Fleet(scores=sm.Window(sm.ScoreHistogram())))
    for history.minute in range(7, 200):
        history.add("up", 1, job="another")
        if replaced:
            history.add("streammetrics_monitor_up", 1, instance="the next pod")
    assert_fires(history, tmp_path, *[] if replaced else ["MonitorDown"])


def test_a_restart_of_the_server_is_no_burst_of_rows(tmp_path):
    folder, port, rows = tmp_path / "live", free_port(), "streammetrics_rows_counted_total"
    live = filled(sm.Window(sm.BinaryMetrics()), *draw(rows=50_000))
    job = {"job_name": "m", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    with sm.Snapshots(live, folder, every=0.2), prometheus(tmp_path, config) as ask:

        def now(query):
            return [float(each["value"][1]) for each in ask("query", query=query)["result"]]

        for added in (170, 17):
            with serving(folder, port=port):
                eventually(lambda: now(rows) == [0])
                live.update(*draw(rows=added))
                eventually(lambda added=added: now(rows) == [added])
        assert now(f"max_over_time({rows}[1h])") == [170]
        assert 187 <= now(f"increase({rows}[1h])")[0] < 250


def minute_by_minute(source, work, minutes, **options):
    history, rng = History(), np.random.default_rng(0)
    for minute in range(minutes):
        now = START + 60 * minute
        work(rng, minute, now)
        history.scrape(Fleet(source, read_at=now), now, **options)
    return history


@pytest.mark.parametrize(
    ("score", "minutes", "expected"),
    [
        (0.5, 17, ["ScoresConstant", "NoBetterThanChance"]),
        (np.nan, 4, ["ScoresInvalid"]),
    ],
)
def test_a_model_that_was_dead_from_the_start_in_one_window(score, minutes, expected, tmp_path):
    window = sm.Window(sm.BinaryMetrics(on_invalid="skip"))

    def work(rng, minute, now):
        window.update(*Model(2000, 0.3, score=score).draw(rng)[:2], time=now)

    assert_fires(minute_by_minute(window, work, minutes), tmp_path, *expected)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda s: s, []),
        (lambda s: 0 * s + 0.5, ["ScoresConstant", "ScoresDrifted", "QualityFell"]),
        (lambda s: 1 - s, ["ScoresDrifted", "QualityFell", "NoBetterThanChance"]),
    ],
    ids=["healthy", "constant", "inverted"],
)
def test_faults_of_a_decay_with_few_distinct_scores(fault, expected, tmp_path):
    decay, model = sm.Decay(sm.BinaryMetrics(), 60), Model(1000, 0.2)
    y, s, _ = model.draw(np.random.default_rng(1), 20_000)

    def work(rng, minute, now):
        y, s, _ = model.draw(rng)
        decay.update(y, (s if minute < 3 else fault(s)).round(1), time=now)

    history = minute_by_minute(decay, work, 20, reference=binary(y, s.round(1)))
    assert_fires(history, tmp_path, *expected)


@pytest.mark.filterwarnings("ignore:.*(capacity|no label has matched)")
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, []),
        ("NaN", ["ScoresInvalid", "LabelsUnmatched"]),
        ("no labels", ["PositivesStopped"]),
        ("other ids", ["PositivesStopped", "LabelsUnmatched"]),
        ("full", ["PredictionsEvicted"]),
    ],
)
def test_faults_of_a_join_in_which_only_positives_get_labels(fault, expected, tmp_path):
    window = sm.Window(sm.BinaryMetrics(on_invalid="skip"), delay=120)
    join = sm.LabelJoin(window, 120, 5000 if fault == "full" else 10**6, default_label=0)

    def work(rng, minute, now):
        broken = fault if minute >= 15 else None
        y, s, _ = replace(HEALTHY, score=np.nan if broken == "NaN" else None).draw(rng)
        ids = minute * 10**6 + np.arange(len(y))
        join.predict(ids, s, time=now)
        if broken != "no labels":
            join.label(-ids[y] if broken == "other ids" else ids[y], 1)
        join.expire(now)

    assert_fires(minute_by_minute(join, work, 30), tmp_path, *expected)


def test_labels_that_come_too_late(tmp_path):
    window = sm.Window(sm.BinaryMetrics())

    def work(rng, minute, now):
        window.update(*draw(seed=minute), time=now - 7200 * (np.arange(500) > 450))

    assert_fires(minute_by_minute(window, work, 8), tmp_path, "LabelsTooLate")


@pytest.mark.parametrize(
    ("lag", "until", "expected"),
    [
        (1800, 20, ["RowsOutOfView"]),
        (0, 20, []),
        (300, 3, []),
    ],
    ids=["late", "early", "stopped"],
)
def test_rows_that_are_counted_but_never_in_view(lag, until, expected, tmp_path):
    window = sm.Window(sm.BinaryMetrics(), 120, 60, delay=300)

    def work(rng, minute, now):
        if minute < until:
            window.update(*draw(seed=minute), time=now - lag)

    assert_fires(minute_by_minute(window, work, 20), tmp_path, *expected)


@pytest.mark.parametrize(("rows", "expected"), [(40, ["SegmentStopped/small"]), (2, [])])
def test_a_small_segment_whose_scores_turn_invalid(rows, expected, tmp_path):
    live = sm.Segments(sm.Window(sm.ScoreHistogram(on_invalid="skip")))

    def work(rng, minute, now):
        live.update(rng.random(1000), key="large", time=now)
        live.update(rng.random(rows) * (1 if minute < 10 else np.nan), key="small", time=now)

    assert_fires(minute_by_minute(live, work, 27), tmp_path, *expected)


@pytest.mark.parametrize(
    ("minutes", "expected"), [(10, []), (35, ["SnapshotsStale", "WriterSilent"])]
)
def test_a_writer_that_writes_every_ten_minutes(minutes, expected, tmp_path):
    history = History()
    folder = {"folder": "live", "written_at": {"a": START}, "writers": (Writer("a", START, 600),)}
    for now in range(START, START + 60 * minutes, 60):
        history.scrape(Fleet(sm.BinaryMetrics(), read_at=now, **folder), now)
    assert_fires(history, tmp_path, *expected)


def steady(source, **options):
    history = History()
    for minute in range(7):
        history.scrape(source, START + 60 * minute, **options)
    return history


def test_an_empty_folder(tmp_path):
    assert_fires(steady(tmp_path), tmp_path, "SnapshotsStale")


@pytest.mark.parametrize("closed", [False, True])
def test_one_silent_writer_among_many(closed, tmp_path):
    folder = tmp_path / "live"
    code = """
        import os, sys, streammetrics as sm
        sm.Snapshots(sm.Window(sm.BinaryMetrics()), sys.argv[1])
        (sys.exit if sys.argv[2] == "True" else os._exit)(0)
    """
    python(code, folder, closed)
    (file,) = folder.glob("*.npz")
    os.utime(file, (time.time() - 300,) * 2)
    with ExitStack() as others:
        for _ in range(19):
            others.enter_context(
                sm.Snapshots(filled(sm.Window(sm.BinaryMetrics()), *draw()), folder)
            )
        history = steady(folder)
    assert history.series['streammetrics_writers{job="m",instance="i"}'][6] == "19.0"
    assert_fires(history, tmp_path, *[] if closed else ["WriterSilent"])


@pytest.mark.filterwarnings("ignore:some rows are ahead")
def test_one_fast_clock(host, tmp_path):  # noqa: F811
    sm.Snapshots(filled(sm.Window(sm.BinaryMetrics()), *draw()), tmp_path).close()
    host.stay_ahead(86400)
    sm.Snapshots(filled(sm.Window(sm.BinaryMetrics()), 1, 0.5), tmp_path).close()
    host.error = host.waited = 0
    history = steady(tmp_path)
    assert history.series['streammetrics_rows{job="m",instance="i"}'][6] == "500.0"
    assert_fires(history, tmp_path, "ClockAhead")


def test_a_damaged_snapshot_and_a_reference_of_another_model(tmp_path):
    sm.Snapshots(sm.Window(sm.BinaryMetrics()), tmp_path).close()
    (tmp_path / "worker-1-bad.npz").write_bytes(b"junk")
    history = steady(tmp_path, reference=filled(blank("multiclass"), *draw("multiclass")))
    assert_fires(history, tmp_path, "SnapshotDamaged", "ReferenceUnusable")


def test_unreadable_lines_and_a_monitor_that_stops(tmp_path):
    history = History()
    for minute in range(6):
        counters = {"scores": 100 * minute, "bad_lines": 20 * minute, "rows": minute}
        history.scrape(Fleet(counters=counters), START + 60 * minute)
    assert_fires(history, tmp_path, "LinesUnreadable")
    for history.minute in range(6, 20):
        history.add("up", 0)
    assert_fires(history, tmp_path, "MonitorDown")


@pytest.mark.parametrize(
    ("model", "hours"),
    [
        (Model(rows=20), 3),
        *(
            pytest.param(model, 100, marks=pytest.mark.slow)
            for model in (Model(20), Model(200, separation=2.8, noise=0.05))
        ),
    ],
)
@pytest.mark.parametrize("with_reference", [False, True])
def test_healthy_traffic_alarms_in_under_one_window_of_a_hundred(
    model, hours, with_reference, tmp_path
):
    found = false_alarms(model, hours, with_reference, tmp_path)
    assert len(found) < 0.01 * hours, found


def test_the_count_of_false_alarms_would_see_one(tmp_path):
    assert "ScoresConstant" in false_alarms(Model(rows=50, score=0.5), 1, False, tmp_path)[0]


def test_the_dashboard_lists_our_alerts_alone():
    assert {rule["labels"]["monitor"] for rule in RULES.values()} == {"streammetrics"}
    assert re.findall(r"ALERTS\{(?![^}]*monitor=\\\"streammetrics)", grafana_dashboard()) == []


def test_the_manual_lists_every_rule():
    manual = (ROOT / "docs/reference/prometheus.md").read_text()
    assert [name for name in RULES if f"`{name}`" not in manual] == []


def test_every_query_of_the_dashboard_finds_data(tmp_path):
    service, history, _ = copy.deepcopy(healthy_hour(False))
    broken = replace(HEALTHY, blind=("fr",), shifted=("us",))
    service.run(broken, 15)
    join, classes = sm.LabelJoin(sm.BinaryMetrics(), ttl=60), sm.Window(blank("multiclass"))
    classes.update(*draw("multiclass", seed=1), time=service.now - 600)
    for _ in range(5):
        now = service.run(broken).now
        classes.update(*draw("multiclass"), time=now)
        folder = {"folder": "live", "written_at": {"a": now}, "writers": (Writer("a", now),)}
        models = {
            "fraud": Fleet(service.rows, service.scores, read_at=now, **folder),
            "topic": Fleet(classes, read_at=now),
            "clicks": Fleet(join),
        }
        history.scrape(models, now)
        history.add(
            "ALERTS",
            1,
            alertname="QualityFell",
            alertstate="firing",
            model="fraud",
            monitor="streammetrics",
        )
    backfill(history.series, tmp_path)
    board, end = json.loads(grafana_dashboard()), START + 60 * history.minute

    def filled_in(query):
        return re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "4m"))

    with prometheus(tmp_path) as ask:
        queries = [
            target["expr"] for panel in board["panels"] for target in panel.get("targets", ())
        ]
        span = {"start": end - 180, "end": end, "step": 60}
        assert len(queries) > 30
        assert [
            q for q in queries if not ask("query_range", query=filled_in(q), **span)["result"]
        ] == []
        choices = {}
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            choices[label] = ask(f"label/{label}/values", **{"match[]": filled_in(series)})
    assert choices == {
        "instance": ["i"],
        "model": ["clicks", "fraud", "topic"],
        "segment": [*SEGMENTS],
    }


def test_prometheus_scrapes_the_auc_of_all_workers(tmp_path):
    (y, s), folder = draw(rows=3000), tmp_path / "live"
    for worker in range(3):
        sm.Snapshots(filled(sm.Window(blank("binary")), y[worker::3], s[worker::3]), folder).close()
    with serving(folder) as site:
        job = {"job_name": "m", "static_configs": [{"targets": [site.removeprefix("http://")]}]}
        with prometheus(
            tmp_path, {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        ) as ask:
            (result,) = eventually(lambda: ask("query", query="streammetrics_roc_auc")["result"])
            assert ask("query", query="streammetrics_reading_age_seconds < 120")["result"]
    assert float(result["value"][1]) == binary(y, s).roc_auc()


def test_the_commands_print_the_files_for_any_namespace():
    def printed(command):
        line = [sys.executable, "-m", "streammetrics", command, "--namespace", "fraud"]
        return subprocess.run(line, capture_output=True, check=True, text=True).stdout

    rules, board = printed("alerts"), printed("dashboard")
    subprocess.run(
        [program("promtool"), "check", "rules", "/dev/stdin"], input=rules, text=True, check=True
    )
    assert json.loads(board)["panels"]
    assert all("fraud_roc_auc" in text and "streammetrics_" not in text for text in (rules, board))


def the_manuals_example(path, *options):
    (command,) = re.findall(
        r"^python examples/.*", (ROOT / "docs/guide/monitoring.md").read_text(), re.M
    )
    line = [sys.executable, *command.split()[1:], *options]
    environment = os.environ | {"PATH": str(path)}
    return subprocess.run(
        line, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )


def test_the_example_is_caught_by_the_shipped_rules():
    done = the_manuals_example(Path(program("prometheus")).parent, "--seconds", "6")
    assert done.returncode == 0, done.stderr
    assert "Alerts firing: 0\n" in done.stdout
    assert re.findall(r"FIRING Segment(\w+): In (\w+)", done.stdout) == [("QualityFell", "south")]


def test_the_example_names_a_missing_program(tmp_path):
    done = the_manuals_example(tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: prometheus is not on the PATH")
