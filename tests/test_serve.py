"""`streammetrics serve` and the site behind it, on loopback."""

import gzip
import json
import os
import re
import socket
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.cli.serve import references_of
from streammetrics.cli.serving import Site
from streammetrics.report import live as live_page
from streammetrics.snapshots.fleet import Fleet
from tests.logs import LOG
from tests.servers import get, serving
from tests.support import ROOT, binary, draw, eventually, filled


def test_a_damaged_snapshot_is_logged_counted_and_shown(tmp_path):
    folder = tmp_path / "live"
    folder.mkdir()
    with open(tmp_path / "log", "w") as log, serving(folder, stderr=log) as site:
        assert '"models":[]' in get(f"{site}/data.json")
        binary(*draw()).save(folder / "good.npz")
        (folder / "<b>bad.npz").write_bytes(b"junk")
        before = {path: path.stat().st_mtime for path in folder.iterdir()}
        eventually(lambda: "\nstreammetrics_snapshots_damaged 1.0\n" in get(f"{site}/metrics"))
        assert "\nstreammetrics_rows 500.0\n" in get(f"{site}/metrics")
        eventually(lambda: "<b>bad.npz: it is damaged" in get(f"{site}/data.json"))
        for path, data, status in [("/", b"x", "405"), ("/good.npz", None, "404")]:
            with pytest.raises(urllib.error.HTTPError, match=status):
                urllib.request.urlopen(site + path, data)
        assert {path: path.stat().st_mtime for path in folder.iterdir()} == before
    assert "bad.npz" in (tmp_path / "log").read_text()
    assert f"Serving on {site}" in (tmp_path / "log").read_text()


def series(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("streammetrics_"): float(value) for name, _, value in lines}


def test_several_models_whose_folders_come_later(tmp_path):
    (y, s), fraud, spam = draw(), tmp_path / "day=1", tmp_path / "spam"
    fraud.mkdir()
    binary(y, s).save(fraud / "reference.npz")
    arguments = [f"fraud={fraud}", f"spam={spam}", "--reference", f"fraud={fraud}/reference.npz"]
    with open(tmp_path / "log", "w") as log, serving(*arguments, stderr=log) as site:
        empty = series(get(f"{site}/metrics"))
        ages = [empty[f'snapshot_age_seconds{{model="{name}"}}'] for name in ("fraud", "spam")]
        assert ages == [float("inf")] * 2  # So the stale alert fires.
        sm.Snapshots(binary(y, s), fraud).close()
        sm.Snapshots(binary(y[:100], -s[:100]), spam).close()
        eventually(lambda: 'rows{model="spam"}' in series(get(f"{site}/metrics")))
        found, page = series(get(f"{site}/metrics")), json.loads(get(f"{site}/data.json"))
    assert found['roc_auc{model="fraud"}'] == binary(y, s).roc_auc()
    assert found['roc_auc{model="spam"}'] == binary(y[:100], -s[:100]).roc_auc()
    assert (found['drift_ks{model="fraud"}'], found['snapshots_stray{model="fraud"}']) == (0, 0)
    assert 'drift_ks{model="spam"}' not in found
    assert [model["name"] for model in page["models"]] == ["fraud", "spam"]
    assert f"{spam} does not exist yet" in " ".join((tmp_path / "log").read_text().split())


def test_head_has_the_headers_of_get_and_no_body(tmp_path):
    sm.Snapshots(binary(*draw()), tmp_path / "day=1").close()
    with serving("day=1", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}) as site:
        for path, status in [("/metrics", 200), ("/", 200), ("/data.json", 200), ("/x", 404)]:
            with socket.create_connection(("127.0.0.1", int(site.split(":")[2]))) as connection:
                connection.sendall(f"HEAD {path} HTTP/1.0\r\n\r\n".encode())
                head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
            assert (int(head.split()[1]), body) == (status, b"")
            assert re.search(rb"Content-Length: [1-9]", head)
        asking = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}
        with urllib.request.urlopen(urllib.request.Request(f"{site}/metrics", None, asking)) as got:
            text = gzip.decompress(got.read()).decode()
        assert (series(text)["rows"], text[-6:]) == (500, "# EOF\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a b", "name each one's model: NAME=b"),
        ("a m=b", "name each one's model"),
        ("m=a m=b", "the model m is given more than one folder"),
        ("m=", "names no folder"),
        ("m=a --reference n=file", "no model has that name"),
        ("file", "file: not a folder"),
        ("a --reference file", "cannot load file"),
        ("s4://bucket/live", "not known: s4"),
        ("a --metric mc", "is it mcc"),
        ("a --require mc>0", "is it mcc"),
        ("a --require b:mcc>0", "names no model"),
    ],
)
def test_bad_arguments_are_refused_at_the_start(arguments, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["streammetrics", "serve", *arguments.split(), "--port", "0"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert message in capsys.readouterr().err


def ask(site, path):
    request, statuses = {"REQUEST_METHOD": "GET", "PATH_INFO": path}, []
    body = b"".join(site(request, lambda status, _: statuses.append(int(status[:3]))))
    return statuses[0], body.decode()


def test_a_source_in_memory_and_one_that_fails_for_a_while():
    live, faults = filled(sm.Window(sm.BinaryMetrics()), *draw()), []

    def source():
        if faults:
            raise faults[0]
        return Fleet(live, counters={"bad_lines": 3}, problems={"7": "line 7 is not JSON"})

    site = Site({"": source})
    found = series(eventually(lambda: (got := ask(site, "/metrics"))[0] == 200 and got[1]))
    assert (found["rows"], found["bad_lines_total"], "snapshots" in found) == (500, 3, False)
    assert "line 7 is not JSON" in ask(site, "/data.json")[1]
    faults.append(OSError("the log is gone"))
    eventually(lambda: ask(site, "/metrics") == (503, "the log is gone\n"))
    assert (ask(site, "/data.json")[0], ask(site, "/")[0]) == (503, 200)
    faults.clear()
    live.update(1, 0.5)
    eventually(lambda: "\nstreammetrics_rows 501.0\n" in ask(site, "/metrics")[1])


def test_requests_share_the_last_reading_while_the_next_one_hangs():
    calls, free = [], threading.Event()

    def source():
        calls.append(None)
        assert len(calls) == 1 or free.wait(60)
        return Fleet(binary(*draw()))

    site = Site({"": source})
    try:
        eventually(lambda: ask(site, "/metrics")[0] == 200)
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(ask, [site] * 8, ["/metrics", "/data.json"] * 4))
        assert ([status for status, _ in answers], len(calls)) == ([200] * 8, 2)
        eventually(lambda: series(ask(site, "/metrics")[1])["reading_age_seconds"] > 1.5)
    finally:
        free.set()


def test_pages_that_wait_for_data_leave_threads_for_scrapes(monkeypatch):
    free, site = threading.Event(), Site({"": Fleet})
    monkeypatch.setattr(live_page, "data", lambda *_: free.wait(60) and "{}")
    with ThreadPoolExecutor(16) as pool:
        pages = [pool.submit(ask, site, "/data.json") for _ in range(16)]
        try:
            eventually(lambda: sum(page.done() for page in pages) == 4)
            assert pool.submit(ask, site, "/metrics").result(30)[0] == 200
        finally:
            free.set()
    assert sorted(page.result()[0] for page in pages) == [200] * 12 + [503] * 4


def test_a_saved_evaluation_of_one_model_is_a_reference(tmp_path):
    sm.evaluate(LOG, label="y", score="new").save(tmp_path / "one")
    sm.evaluate(LOG, label="y", score=["old", "new"]).save(tmp_path / "two")
    assert references_of([str(tmp_path / "one")], [""]) == {"": binary(LOG.y, LOG.new)}
    both = {name: binary(LOG.y, LOG[name]) for name in ("old", "new")}
    assert references_of([str(tmp_path / "two")], both) == both
    with pytest.raises(ValueError, match="holds the models old, new"):
        references_of([str(tmp_path / "two")], [""])
