"""The example service under real servers, stopped by SIGTERM. No timed write comes to its aid."""

import http.client
import itertools
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics.snapshots.reader import FolderReader
from tests.object_store import s3, s3_server  # noqa: F401
from tests.servers import running
from tests.support import ROOT, eventually, free_port, python

UWSGI = "uwsgi --http-socket 127.0.0.1:{port} --module service:app --processes 2"
GRACEFUL = "--hook-master-start=unix_signal:15 gracefully_kill_them_all"
SERVERS = {
    "gunicorn": "gunicorn --bind 127.0.0.1:{port} --workers 2 --preload service:app",
    "uvicorn": "uvicorn --host 127.0.0.1 --port {port} service:asgi",
    "uwsgi": f"{UWSGI} --master --die-on-term",
    "uwsgi, graceful": f"{UWSGI} --master --threads 2 GRACEFUL",
    "gunicorn, recycling": "gunicorn --bind 127.0.0.1:{port} --max-requests 25 service:app",
    "uvicorn, workers": "uvicorn --host 127.0.0.1 --port {port} --workers 2 service:asgi",
    "uwsgi, lazy": f"{UWSGI} --master --lazy-apps GRACEFUL",
    "uwsgi, recycling": f"{UWSGI} --master --max-requests 10 --min-worker-lifetime 1 GRACEFUL",
}
USUAL = list(SERVERS)[:4]


def post(port, path, rows):
    url = f"http://127.0.0.1:{port}{path}"
    with urllib.request.urlopen(url, json.dumps(rows).encode(), timeout=60) as response:
        return json.load(response)


def serve(name, port, folder, code=ROOT / "examples", **options):
    program, *arguments = SERVERS[name].format(port=port).split()
    arguments = [GRACEFUL if argument == "GRACEFUL" else argument for argument in arguments]
    arguments += ["--virtualenv", sys.prefix] * (program == "uwsgi")
    settings = {"MONITOR_FOLDER": str(folder), "MONITOR_EVERY": "3600"}
    environment = os.environ | settings | {"PYTHONPATH": f"{ROOT}{os.pathsep}{code}"}
    return running(Path(sys.executable).with_name(program), *arguments, env=environment, **options)


@pytest.mark.parametrize(
    "name", [n if n in USUAL else pytest.param(n, marks=pytest.mark.slow) for n in SERVERS]
)
def test_no_answered_row_is_lost_or_repeated(name, tmp_path, capfd):
    port, numbers, sent, answered = free_port(), itertools.count(), [], []

    def client():
        for number in numbers:
            ids = [f"{number}-{i}" for i in range(5)]
            try:
                post(port, "/predict", [{"id": i, "feature": 0.1, "region": number} for i in ids])
                sent.append(number)
                post(port, "/label", [{"id": i, "outcome": number % 2} for i in ids])
            except (OSError, http.client.HTTPException):
                return
            answered.append(number)
            if len(answered) >= 60 and name == "uwsgi":  # It gives a busy worker no last word.
                return

    with ThreadPoolExecutor(4) as pool, serve(name, port, tmp_path) as server:
        eventually(lambda: post(port, "/label", []) == [])
        clients = [pool.submit(client) for _ in range(4)]
        eventually(lambda: len(answered) >= 60)
        if name == "uwsgi":
            [client.result() for client in clients]
            time.sleep(0.5)
        server.send_signal(signal.SIGTERM)
        server.wait(60)
    fleet = FolderReader(tmp_path).read()
    counted = {number: part.count for number, part in fleet.state.items()}
    assert set(answered) <= set(counted) <= set(sent)
    assert set(counted.values()) == {5}
    assert all(fleet.scores[number].count == 5 for number in sent)
    assert (fleet.warnings(), [w.name for w in fleet.writers if not w.closed]) == ([], [])
    assert ("To lose no row" in capfd.readouterr().err) == (name == "uwsgi")


PRELOADED = """
import json, os, streammetrics as sm
live = sm.BinaryMetrics()
sm.Snapshots(live, os.environ["MONITOR_FOLDER"], every=0.2)
live.update([0, 0, 0], [0.1, 0.2, 0.3])
def app(request, respond):
    live.update(1, 0.5)
    respond("200 OK", [("Content-Length", "2")])
    return [b"[]"]
"""


@pytest.mark.parametrize("store", [False, True])
def test_uwsgi_workers_write_in_the_background_and_their_masters_rows_once(
    store, tmp_path, request
):
    folder = request.getfixturevalue("s3").url if store else tmp_path / "live"
    (tmp_path / "service.py").write_text(PRELOADED)
    port, reader = free_port(), FolderReader(folder)
    with serve("uwsgi, graceful", port, folder, code=tmp_path) as server:
        eventually(lambda: sum(not writer.closed for writer in reader.read().writers) == 2)
        for _ in range(20):
            post(port, "/", [])
        eventually(lambda: reader.read().state.positives == 20)
        post(port, "/", [])
        server.send_signal(signal.SIGTERM)
        server.wait(60)
    total = sm.load_folder(folder)
    assert (total.positives, total.negatives) == (21, 3)


def test_a_fork_that_runs_no_hook_at_all(tmp_path):
    python(
        """
        import ctypes, os, sys, time, streammetrics as sm
        live = sm.BinaryMetrics()
        sm.Snapshots(live, sys.argv[1], every=3600)
        live.update([0, 0, 0], [0.1, 0.2, 0.3])
        time.sleep(0.5)  # No other thread may be awake at such a fork.
        for update in (lambda: live.update(1, 0.5), lambda: live.update([1], [0.5]), lambda: 0):
            if ctypes.PyDLL(None).fork() == 0:
                update()
                sys.exit()
            assert os.wait()[1] == 0
        """,
        tmp_path,
    )
    total = sm.load_folder(tmp_path)
    assert (total.positives, total.negatives) == (2, 3)


SCRIPT = """
import signal, sys, time, streammetrics as sm
{before}
live = sm.BinaryMetrics()
writer = sm.Snapshots(live, sys.argv[1], every=3600)
live.update([0, 1], [0.1, 0.9])
{after}
print(flush=True)
time.sleep(60)
"""
OWN_HANDLER = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))"
CHAINS = "old = install(15, lambda *a: old(*a) if callable(old) else sys.exit(7))"
GOES_ON = "old = install(15, lambda *a: (callable(old) and old(*a), sys.exit(7)))"
PUTS_BACK = "install(15, install(15, print))"
IMPORT = "from signal import signal as install"


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("", "", -signal.SIGTERM),
        (OWN_HANDLER, "", 7),
        ("", OWN_HANDLER, 7),
        (IMPORT, GOES_ON, 7),
        (IMPORT, PUTS_BACK, -signal.SIGTERM),
    ],
)
def test_sigterm_ends_a_program_as_it_would_without_snapshots(before, after, status, tmp_path):
    script = SCRIPT.format(before=before, after=after)
    with running(sys.executable, "-c", script, tmp_path, stdout=subprocess.PIPE, cwd=ROOT) as run:
        run.stdout.readline()
        run.terminate()
        assert run.wait(30) == status
    assert sm.load_folder(tmp_path).count == 2


def test_a_handler_that_chains_to_ours_gets_the_rows_written_and_the_last_word(tmp_path):
    script = SCRIPT.format(before=IMPORT, after=CHAINS)
    with running(sys.executable, "-c", script, tmp_path, stdout=subprocess.PIPE, cwd=ROOT) as run:
        run.stdout.readline()
        run.terminate()
        eventually(lambda: sm.load_folder(tmp_path).count == 2)
        assert run.poll() is None
        run.kill()


def test_the_last_close_gives_sigterm_back(tmp_path):
    python(
        """
        from _signal import getsignal
        import signal, sys, streammetrics as sm
        sm.Snapshots(sm.BinaryMetrics(), sys.argv[1]).close()
        assert getsignal(signal.SIGTERM) == signal.SIG_DFL
        """,
        tmp_path,
    )
