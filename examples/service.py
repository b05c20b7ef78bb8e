"""A scoring service whose workers monitor themselves, under any of three servers:

    gunicorn --preload --workers 2 --pythonpath examples service:app
    uvicorn --workers 2 --app-dir examples service:asgi
    uwsgi --http-socket 127.0.0.1:8000 --master --processes 2 --wsgi-file examples/service.py \\
        --callable app --hook-master-start "unix_signal:15 gracefully_kill_them_all"

Then `streammetrics serve build/live` shows what is posted to it:

    curl -d '[{"id": 1, "feature": 0.8, "region": "north"}]' 127.0.0.1:8000/predict
    curl -d '[{"id": 1, "outcome": 1}]' 127.0.0.1:8000/label
"""

import json
import math
import os
import sqlite3
import time
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

import streammetrics as sm

FOLDER = Path(os.environ.get("MONITOR_FOLDER", "build/live"))
EVERY = float(os.environ.get("MONITOR_EVERY", 1))

live = sm.Segments(sm.Window(sm.BinaryMetrics(), span=300, step=2))
scores = sm.Segments(sm.Window(sm.ScoreHistogram(), span=300, step=2))  # They show drift at once.
sm.Snapshots(live, FOLDER, EVERY)
sm.Snapshots(scores, FOLDER, EVERY)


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
    scores.update(score, key=region)
    return {"score": score}


def label(id, outcome):
    with database() as db:
        found = db.execute("delete from waiting where id = ? returning *", (id,)).fetchall()
    for _, score, region, predicted_at in found:
        live.update(outcome, score, key=region, time=predicted_at)
    return {"counted": len(found)}


def answer(path, body):
    """Return the status and the JSON for a list of rows."""
    handler = {"/predict": predict, "/label": label}.get(path)
    if not handler:
        return HTTPStatus.NOT_FOUND, b"null"
    return HTTPStatus.OK, json.dumps([handler(**row) for row in json.loads(body)]).encode()


def app(request, respond):
    body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
    status, text = answer(request["PATH_INFO"], body)
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(text)))]
    respond(f"{status.value} {status.phrase}", headers)
    return [text]


async def asgi(scope, receive, send):
    if scope["type"] != "http":
        return
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    status, text = answer(scope["path"], b"".join(part.get("body", b"") for part in parts))
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": status.value, "headers": headers})
    await send({"type": "http.response.body", "body": text})
