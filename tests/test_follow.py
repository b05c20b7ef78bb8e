"""`follow`: a growing log, as it is really written, on /metrics."""

# ruff: noqa: F811
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx
from sklearn.metrics import roc_auc_score

from streammetrics.analysis.status import status
from streammetrics.tables.logs.following import Follower, Shape
from streammetrics.tables.logs.tailing import Piece, Tail
from streammetrics.tables.plan import Plan
from tests.command_line import (
    refusal,
    run,  # noqa: F401
)
from tests.servers import get, running
from tests.support import binary, blank, draw, eventually, filled, free_port

Y, S = draw(rows=600)


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def append(path, text):
    with open(path, "ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def followed(*texts, span=3600, delay=0, **options):
    """The reading after each text has come as a piece; a pair also gives its file's number."""
    options = {"score": "p", "label": "y", "decimal": "."} | options
    request = Plan.of(options | {"labels": "-" if "id" in options else None})
    follower = Follower("-", request, Shape(span, 60, delay, 10**6))
    for text in texts:
        follower.take(Piece(*text) if isinstance(text, tuple) else Piece(1, text))
    return follower.reading()


def drained(pieces):
    return "".join(piece.text for piece in iter(pieces.__next__, None))


def test_each_whole_line_comes_once_through_rotation_and_truncation(tmp_path):
    log, tail = tmp_path / "log", Tail(str(tmp_path / "log"), "utf-8")
    pieces = tail.pieces()
    assert (drained(pieces), "does not exist yet" in tail.trouble) == ("", True)
    append(log, "a\nhalf é".encode()[:-1])
    assert (drained(pieces), tail.trouble) == ("a\n", None)
    append(log, "é\n".encode()[1:])
    assert drained(pieces) == "half é\n"
    append(log, "b\n")
    log.rename(tmp_path / "log.1")
    assert (drained(pieces), "No such file" in tail.trouble) == ("b\n", True)
    append(log, "new\n")
    append(tmp_path / "log.1", "straggler\n")
    assert drained(pieces) == "straggler\nnew\n"
    log.write_text("truncated, and longer than before\n")
    assert drained(pieces) == "truncated, and longer than before\n"
    log.write_bytes(b"\0" * 500 + b"after a hole\n")
    assert drained(pieces) == "after a hole\n"
    append(log, "x\n")
    assert drained(pieces) == "x\n"
    (tmp_path / "copy").write_bytes(log.read_bytes() + b"synced\n")
    (tmp_path / "copy").rename(log)
    assert drained(pieces) == "synced\n"


def test_a_named_pipe_with_one_writer_after_another(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pieces, got = Tail(str(tmp_path / "pipe"), "utf-8").pieces(), []
    next(pieces)
    for text in ("a\nb", "c\n"):
        append(tmp_path / "pipe", text)
        eventually(lambda text=text: got.append(drained(pieces)) or text[-1] in got[-1])
    assert "".join(got) == "a\nb\nc\n"


def test_nested_fields_segments_and_scores_without_labels():
    rows = [
        {"out": {"p": [1 - s, s]}, "c": "ab"[i % 2], "age": i % 50}
        | ({"y": int(y)} if i % 3 else {})
        for i, (y, s) in enumerate(zip(Y, S, strict=True))
    ]
    fleet = followed(jsonl(*rows[:1]), jsonl(*rows[1:]), score="out.p[1]", by="c", bands="age=30")
    row = np.arange(600)
    assert (fleet.scores.count, fleet.counters, fleet.problems) == (
        600,
        {"lines": 600, "bad_lines": 0},
        {},
    )
    chosen = (row % 3 > 0) & (row % 2 == 0) & (row % 50 >= 30)
    assert fleet.state["a", ">=30"].view().roc_auc() == approx(roc_auc_score(Y[chosen], S[chosen]))


@pytest.mark.parametrize("lines_per_piece", [7, 10_000])
@pytest.mark.parametrize("default", [None, "0"])
def test_a_backlog_pairs_late_labels_however_it_is_cut(lines_per_piece, default):
    times = time.time() - 3400 + 5 * np.arange(600)
    events = [
        (t, {"id": i, "p": s, "ts": t}) for i, (t, s) in enumerate(zip(times, S, strict=True))
    ]
    events += [
        (t + 100, {"id": str(i), "y": int(y)})
        for i, (t, y) in enumerate(zip(times, Y, strict=True))
        if y or not default
    ]
    events += [(times[-1] + 300, {"id": "last", "p": 0.5, "ts": times[-1] + 300})]
    lines = [event for _, event in sorted(events, key=lambda pair: pair[0])]
    pieces = [
        jsonl(*lines[at : at + lines_per_piece]) for at in range(0, len(lines), lines_per_piece)
    ]
    fleet = followed(*pieces, id="id", time="ts", delay=200, default_label=default)
    assert fleet.state.target.view().compute() == binary(Y, S).compute()
    assert (fleet.scores.count, fleet.state.unmatched, fleet.counters["bad_lines"]) == (601, 0, 0)


BAD_JSON = [
    "Traceback (most recent call last):",
    '{"p": 0.5, "y": 1, "ts": "now',
    "[1, 2]",
    '{"message": "healthy"}',
    '{"p": "high", "ts": NOW}',
    '{"p": NaN, "ts": NOW}',
    '{"p": [0.1, 0.9], "ts": NOW}',
    '{"p": {"a": 1}, "ts": NOW}',
    '{"p": "\\ud800", "ts": NOW}',
    '{"p": 0.5, "ts": "01/02/03"}',
    '{"p": 0.5, "ts": 4000000000}',
    '{"p": 0.5}',
    '{"p": 0.5, "ts": "1:' + "9" * 40 + '"}',
    '{"p": 0.5, "y": "maybe", "ts": NOW}',
    '{"y": 1}',
    "{" * 100_000,
]


@pytest.mark.parametrize("apart", [True, False])
def test_a_bad_line_is_counted_and_shown_and_stops_nothing(apart):
    now = time.time()
    good = [jsonl({"p": s, "y": int(y), "ts": now}) for y, s in zip(Y, S, strict=True)]
    bad = [line.replace("NOW", str(now)) + "\n" for line in BAD_JSON]
    texts = [*bad, "".join(good[:300]), *bad, "\n", "".join(good[300:])]
    fleet = followed(*(texts if apart else ["".join(texts)]), time="ts")
    assert fleet.counters == {"lines": 600 + 2 * len(bad), "bad_lines": 2 * len(bad)}
    assert fleet.state.view().roc_auc() == approx(roc_auc_score(Y, S))
    assert fleet.scores.skipped >= 4
    assert "some lines are bad" in fleet.problems["lines"]


def test_csv_keeps_its_header_over_rotation_and_a_quote_takes_one_line():
    rows = [f'"t, {i}";{y};{s}\r\n' for i, (y, s) in enumerate(zip(Y, S, strict=True))]
    swapped = [f"{s},{y}\n" for y, s in zip(Y, S, strict=True)]
    fleet = followed(
        "starting up\n",
        "text;y;p\r\n",
        "".join(
            [
                '"open;1;0.5\r\n',
                *rows[:200],
                "text;y;p\r\n",
                "1;2\r\n",
                "x;;0.3\r\n",
                *rows[200:300],
            ]
        ),
        (2, "".join(rows[300:400])),
        (3, "".join(["p,y\n", *swapped[400:]])),
    )
    assert (fleet.counters["bad_lines"], fleet.scores.count) == (3, 601)
    assert fleet.state.view().compute() == binary(Y, S).compute()
    assert (
        followed("a 1 0.9\nb 0 0.1\n", no_header=True, label="2", score="3").state.view().roc_auc()
        == 1
    )


def test_classes_from_a_list_of_logits():
    y, s = draw("multiclass")
    predictions = jsonl(*({"id": i, "p": row.tolist()} for i, row in enumerate(np.log(s))))
    labels = jsonl(*({"id": i, "y": int(label)} for i, label in enumerate(y)))
    fleet = followed(predictions, labels, score=None, class_scores="p", id="id", from_logits=True)
    assert fleet.state.target.view().compute() == approx(
        filled(blank("multiclass"), y, s).compute()
    )
    assert fleet.scores.view()[0].counts @ np.append(fleet.scores.bins.edges > 0, True) == 500


@pytest.mark.parametrize(
    "first",
    [{"p": []}, {"p": [1]}, {"p": [0.5, 0.5]}, {"ts": 20240101}, {"y": [1]}, {"y": [0, 0, 1]}],
)
def test_an_odd_first_line_spoils_no_other(first):
    y, s = draw("multiclass")
    rows = [
        {"p": p, "y": label, "ts": time.time()}
        for label, p in zip(y.tolist(), s.tolist(), strict=True)
    ]
    fleet = followed(jsonl(rows[0] | first), jsonl(*rows), score=None, class_scores="p", time="ts")
    assert fleet.state.view().compute() == filled(blank("multiclass"), y, s).compute()


def test_csv_with_a_banner_and_a_cell_that_is_no_list():
    fleet = followed(
        '{"msg": "starting"}\ny,p\n1,"[0.1,0.9]"\n', "0,timeout\n", '0,"[0.8,0.2]"\n', score="p[1]"
    )
    assert (fleet.state.view().roc_auc(), fleet.counters["bad_lines"]) == (1, 2)


def test_an_ignored_label_is_not_replaced_by_the_default():
    now = time.time()
    lines = [{"id": i, "p": 0.9, "ts": now - 300} for i in range(3)] + [
        {"id": 0, "y": -1},
        {"id": 1, "y": 1},
    ]
    options = {"id": "id", "time": "ts", "delay": 60, "default_label": "0", "ignore_label": "-1"}
    view = followed(
        jsonl(*lines), jsonl({"id": 9, "p": 0.1, "ts": now}), **options
    ).state.target.view()
    assert (view.positives, view.negatives) == (1, 1)


def test_a_positive_label_that_never_comes_is_shown():
    fleet = followed(jsonl({"p": 0.5, "y": "Fraud!"}) * 1001, pos_label="fraud")
    assert "the labels seen are 'Fraud!'" in fleet.problems["labels"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--span 1mo", "--span takes seconds"),
        ("--span 100 --step 30", "whole number of steps"),
        ("--id id", "need --label"),
        ("--label y --id id --default-label 0", "needs --delay"),
        ("--label y --id id --default-label x --delay 1m", "not one of the labels"),
        ("--score q", "one --score"),
    ],
)
def test_options_that_cannot_work_are_refused(run, options, message):
    assert message in refusal(run("follow", "log", "--score", "p", *options.split()))


@contextmanager
def following(log, **options):
    port = free_port()
    command = [sys.executable, "-m", "streammetrics", "follow", log, "--port", port]
    options_of_follow = [
        "--score",
        "p",
        "--label",
        "y",
        "--id",
        "id",
        "--by",
        "country",
        "--span",
        "10m",
    ]

    def scraped():
        families = text_string_to_metric_families(get(f"http://127.0.0.1:{port}/metrics"))
        samples = (sample for family in families for sample in family.samples)
        return {
            (s.name.removeprefix("streammetrics_") + s.labels.get("country", "")): s.value
            for s in samples
        }

    with running(*command, *options_of_follow, **options) as process:
        eventually(scraped)
        yield process, scraped, f"http://127.0.0.1:{port}"


TRAFFIC = jsonl(*({"id": i, "p": s, "country": "_de"} for i, s in enumerate(S))) + "<b>oops\n"
LABELS = jsonl(*({"id": i, "y": int(y)} for i, y in enumerate(Y)))


def test_the_command_on_a_file_and_after_a_restart(tmp_path):
    log = Path(tmp_path, "log.jsonl")
    with following(log) as (_, scraped, url):
        append(log, TRAFFIC)
        eventually(lambda: scraped()["join_pending"] == 600)
        append(log, LABELS)
        eventually(lambda: scraped()["rows"] == 600)
        found = scraped()
        assert (found["segment_roc_auc_de"], found["bad_lines_total"]) == (
            approx(roc_auc_score(Y, S)),
            1,
        )
        assert "row 601 is not one JSON object" in get(f"{url}/data.json")
    with following(log) as (_, scraped, _):
        eventually(lambda: scraped()["lines_total"] == 1201 and scraped()["rows"] == 600)


def test_the_command_on_a_pipe_goes_on_serving_after_its_end():
    with following("-", stdin=subprocess.PIPE) as (process, scraped, url):
        process.stdin.write((TRAFFIC + LABELS).rstrip().encode())
        process.stdin.close()
        eventually(lambda: scraped()["rows"] == 600)
        eventually(lambda: "standard input has ended" in get(f"{url}/data.json"))


@pytest.mark.parametrize(
    ("option", "flagged"), [("from_logits", 3 / 4), ("lower_is_better", 3 / 4), ("exact", 2 / 4)]
)
def test_scores_without_labels_are_flagged_as_the_options_say(option, flagged):
    log = jsonl(*({"p": p} for p in (-1, 0.2, 0.5, 0.9)))
    fleet = followed(log, label=None, **{option: True})
    assert status(fleet.state, fleet.scores)["window"]["flagged"] == flagged


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_binned_logits_without_labels_are_flagged_at_zero(lower_is_better):
    logits = np.append(np.random.default_rng(0).normal(0.5, size=20_000), np.zeros(100))
    log = jsonl(*({"p": p} for p in logits.tolist()))
    fleet = followed(log, label=None, from_logits=True, lower_is_better=lower_is_better)
    assert not fleet.scores.is_exact
    expected = np.mean(logits <= 0 if lower_is_better else logits >= 0)
    assert status(fleet.state, fleet.scores)["window"]["flagged"] == pytest.approx(expected)
