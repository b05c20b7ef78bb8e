"""A scoring service whose workers monitor themselves. `live_traffic.py` runs and feeds it.

gunicorn --preload --workers 2 --chdir examples service:app
"""

import json
import math
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import streammetrics as sm

FOLDER = Path(os.environ.get("MONITOR_FOLDER", "build/live"))

live = sm.Segments(sm.Window(sm.BinaryMetrics(), span=300, step=2))
sm.Snapshots(live, FOLDER, every=1)
live.empty().update([1], [0.5], key="")  # Load the kernels now, not in the first request.


def database():
    """A label may reach any worker, so predictions wait where all of them can look."""
    connection = sqlite3.connect(FOLDER / "predictions.sqlite", isolation_level=None, timeout=30)
    connection.execute("pragma synchronous = off")
    return closing(connection)


with database() as db:
    db.execute("create table if not exists waiting (id primary key, score, region, time)")


def predict(id, feature, region):
    score = 1 / (1 + math.exp(-feature))
    with database() as db:
        db.execute(
            "insert or ignore into waiting values (?, ?, ?, ?)", (id, score, region, time.time())
        )
    return {"score": score}


def label(id, outcome):
    with database() as db:
        found = db.execute("delete from waiting where id = ? returning *", (id,)).fetchall()
    for _, score, region, predicted_at in found:
        live.update(outcome, score, key=region, time=predicted_at)
    return {"counted": len(found)}


def app(request, respond):
    handler = {"/predict": predict, "/label": label}.get(request["PATH_INFO"])
    if not handler:
        respond("404 Not Found", [])
        return []
    answers = [handler(**row) for row in json.load(request["wsgi.input"])]
    respond("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answers).encode()]
