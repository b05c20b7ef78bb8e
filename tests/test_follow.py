"""`follow`: a growing log, as it is really written, on /metrics."""

# ruff: noqa: F811
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics.analysis.status import status
from streammetrics.tables.logs.counting import Shape
from streammetrics.tables.logs.following import Follower
from streammetrics.tables.logs.pieces import Piece
from streammetrics.tables.logs.tailing import Tail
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
    follower = Follower(["-"], request, Shape(span, 60, delay, 10**6))
    for text in texts:
        follower.take(Piece(*text) if isinstance(text, tuple) else Piece(1, text))
    fleets = {model: follower.reading(model) for model in request.models}
    return fleets if len(fleets) > 1 else next(iter(fleets.values()))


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
        ("--label y,z", "--class-scores"),
        ("-", "either a pipe or files"),
        ("--require roc_auc>0.5", "--require needs --label"),
        ("--label y --require roc_au>0.5", "is it roc_auc"),
        ("--label y --require segments.roc_auc>0.5", "needs --by"),
        ("--label y --require periods.roc_auc>0.5", "is for eval"),
    ],
)
def test_options_that_cannot_work_are_refused(run, options, message):
    assert message in refusal(run("follow", "log", "--score", "p", *options.split()))


@contextmanager
def following(log, *more, **options):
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

    with running(*command, *options_of_follow, *more, **options) as process:
        eventually(scraped)
        yield process, scraped, f"http://127.0.0.1:{port}"


TRAFFIC = jsonl(*({"id": i, "p": s, "country": "_de"} for i, s in enumerate(S))) + "<b>oops\n"
LABELS = jsonl(*({"id": i, "y": int(y)} for i, y in enumerate(Y)))


def test_the_command_on_a_file_and_after_a_restart(tmp_path):
    log = Path(tmp_path, "log.jsonl")
    with following(log) as (_, scraped, url):
        eventually(lambda: "rows" in scraped())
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
        eventually(lambda: scraped().get("rows") == 600)
        assert [scraped()[f"{name}_total"] for name in ("lines", "join_matched")] == [0, 0]


def test_the_command_on_a_pipe_goes_on_serving_after_its_end():
    with following("-", stdin=subprocess.PIPE) as (process, scraped, url):
        process.stdin.write((TRAFFIC + LABELS).rstrip().encode())
        process.stdin.close()
        eventually(lambda: scraped().get("rows") == 600)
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


@pytest.mark.parametrize("pieces", [1, 2])
@pytest.mark.parametrize("gap", [7200, 100_000])
@pytest.mark.parametrize("label_first", [False, True])
def test_labels_after_a_quiet_spell_are_paired(gap, pieces, label_first):
    now, texts = time.time(), []
    for y, at in enumerate([now - gap, now]):
        score, label = {"id": y, "t": at, "p": y / 2}, {"id": y, "y": y}
        texts.append(jsonl(label, score) if label_first else jsonl(score | label))
    join = followed(*(texts if pieces == 2 else ["".join(texts)]), id="id", time="t").state
    assert (join.matched, join.unmatched, join.pending) == (2, 0, 0)


def test_a_perfect_model_in_two_bursts_stays_perfect():
    now = time.time()
    lines = [
        {"id": f"{ago} {n}", "t": now - ago, "p": n % 2} | ({"y": 1} if n % 2 else {})
        for ago in (2000, 800, 0)
        for n in range(10)
    ]
    fleet = followed(jsonl(*lines), id="id", time="t", delay=600, default_label="0")
    view = fleet.state.target.view()
    assert (view.count, view.roc_auc(), view.compute()["prevalence"]) == (20, 1, 0.5)


def test_binary_junk_is_a_bad_line():
    fleet = followed("PAR1\x15\rx\x00\n" + jsonl({"p": 0.5}))
    assert (fleet.counters["bad_lines"], fleet.scores.count) == (1, 1)


def test_the_latest_bad_lines_are_the_ones_shown():
    fleet = followed(jsonl(*({"p": f"bad {n}"} for n in range(37)), {"p": 0.5}))
    assert re.findall(r"'bad (\d+)'", fleet.problems["lines"]) == ["36", "35", "34"]


@pytest.mark.parametrize(
    ("zone", "offset"), [("America/Regina", "UTC-06:00"), ("Asia/Kolkata", "UTC+05:30")]
)
def test_local_times_are_right_with_their_zone_and_else_named(zone, offset):
    local = datetime.now(ZoneInfo(zone)).replace(tzinfo=None).isoformat()
    piece = 1, jsonl({"p": 0.5, "t": local}), "", time.time()
    assert f"those of {offset}" in followed(piece, time="t").problems["times"]
    right = followed(piece, time="t", timezone=zone)
    assert (right.problems, right.scores.view().count) == ({}, 1)


def test_a_challenger_whose_scores_are_bad_leaves_the_champion_whole():
    rows = ({"y": int(y), "a": s, "b": s if y else "oops"} for y, s in zip(Y, S, strict=True))
    fleets = followed(jsonl(*rows), score=["a", "b"])
    assert fleets["a"].state.view().compute() == binary(Y, S).compute()
    assert [each.counters["bad_lines"] for each in fleets.values()] == [0, np.sum(Y == 0)]


@pytest.mark.parametrize("default", [None, "0"])
def test_labels_and_predictions_in_the_logs_of_several_pods(tmp_path, default):
    times = time.time() - 3400 + 5 * np.arange(600)
    for row in np.arange(600).tolist():
        append(tmp_path / f"pod{row % 3}", jsonl({"id": row, "p": S[row], "t": times[row]}))
        if Y[row] or not default:
            append(tmp_path / f"pod{row % 4}", jsonl({"id": row, "y": int(Y[row])}))
    options = {"score": "p", "label": "y", "id": "id", "time": "t", "default_label": default}
    append(tmp_path / "pod0", jsonl({"id": "last", "p": 0.5, "t": time.time()}))
    patterns = [str(tmp_path / "pod*")]
    follower = Follower(patterns, Plan.of(options | {"labels": "-"}), Shape(3600, 60, 120, 10**6))
    for piece in iter(Tail(patterns, "utf-8").pieces().__next__, None):
        follower.take(piece)
        assert follower.reading("p").backlog is None
    follower.take(None)
    fleet = follower.reading("p")
    assert fleet.state.target.view().compute() == binary(Y, S).compute()
    assert (fleet.log.since, fleet.backlog["scores"]) == (times[0], 601)


def test_a_champion_and_a_challenger_with_a_requirement(tmp_path):
    y, s = draw(rows=6000)
    worse, times = s + np.random.default_rng(0).normal(0, 0.05, 6000), np.linspace(-550, -20, 6000)
    rows = pd.DataFrame({"id": range(6000), "y": y, "p": s, "q": worse, "t": time.time() + times})
    rows.assign(country="_de").to_json(
        tmp_path / "log", orient="records", lines=True, double_precision=15
    )
    tests = "--require", "difference.roc_auc.high>0", "--require", "p:segments.roc_auc>0.7"
    with following(tmp_path / "log", "--score", "q", "--time", "t", *tests) as (_, _, url):
        text = eventually(lambda: "streammetrics_rows{" in (got := get(f"{url}/metrics")) and got)
        page = json.loads(get(f"{url}/data.json"))
    found = dict(line.rpartition(" ")[::2] for line in text.splitlines())
    difference, low, high = (
        float(found[f'streammetrics_difference{end}{{baseline="p",model="q",name="roc_auc"}}'])
        for end in ("", "_low", "_high")
    )
    assert difference == approx(roc_auc_score(y, worse) - roc_auc_score(y, s))
    table = sm.evaluate(rows, label="y", score=["p", "q"]).to_dict()["differences"][0]
    assert high - low == approx(table["high"] - table["low"], rel=0.5)
    met = re.findall(r'requirement_met\{requirement="(.*)"\} (\d)', text)
    assert met == [("difference.roc_auc.high>0", "0"), ("p:segments.roc_auc>0.7", "1")]
    assert page["verdicts"][0]["sentence"].startswith("q is worse than p in ROC AUC")
    assert [(each["model"], each["what"]) for each in page["attention"]] == [(None, "missed")]
