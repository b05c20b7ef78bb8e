"""A monitor over time: it is never calm while something is wrong, and calm again once it mends."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import streammetrics as sm
from streammetrics.analysis import live_gate
from streammetrics.analysis.monitor import Monitor
from streammetrics.analysis.query import Query
from streammetrics.snapshots.fleet import Fleet, Writer
from streammetrics.snapshots.reader import FolderReader
from tests.support import KINDS, blank, draw, filled
from tests.traffic import START, Model, Service

HEALTHY = Model(1000, 0.1)


class Watched:
    def __init__(self, with_reference=False):
        rng = np.random.default_rng(0)
        self.monitor = Monitor(HEALTHY.reference(rng) if with_reference else None)
        self.service = Service(rng).run(HEALTHY, 60)
        assert self.through(HEALTHY, 10) == [set()] * 2

    def through(self, model, minutes, every=5):
        """What is found at each look."""
        found = []
        for _ in range(minutes // every):
            self.look = self.monitor.look(self.service.run(model, every).fleet())
            found.append({(each["segment"], each["what"]) for each in self.look.attention})
        return found


@pytest.mark.parametrize("with_reference", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ({"noise": 0.25}, (None, "fell")),
        ({"blind": ("fr",)}, ("fr", "fell")),
        ({"saturated": 0.09}, (None, "drifted")),
        ({"dead": ("de",)}, ("de", "no scores")),
        ({"rows": 0}, (None, "no scores")),
        ({"score": np.nan}, (None, "invalid")),
        ({"labelled": False}, (None, "no labels")),
    ],
)
def test_a_finding_outlasts_the_span_and_goes_once_it_mends(fault, finding, with_reference):
    watched = Watched(with_reference)
    began = watched.service.now
    broken = replace(HEALTHY, **fault)
    during = watched.through(broken, 10)[1:] + watched.through(broken, 140, every=10)
    assert [finding in each for each in during] == [True] * 15
    own = next(e for e in watched.look.attention if (e["segment"], e["what"]) == finding)
    assert own["since"] is None or own["since"] == approx(began, abs=180)
    assert watched.through(HEALTHY, 90, every=10)[1:] == [set()] * 8


def test_a_recovery_ends_a_finding_against_a_reference_too():
    watched, broken = Watched(with_reference=True), replace(HEALTHY, noise=0.3, saturated=0.09)
    assert watched.through(broken, 70, 35)[-1] >= {(None, "fell"), (None, "drifted")}
    assert watched.through(HEALTHY, 15, 15) == [set()]


def test_a_second_fall_soon_after_a_recovery_is_found():
    watched, broken = Watched(), replace(HEALTHY, noise=0.4)
    for model, minutes in [(broken, 20), (HEALTHY, 25), (broken, 5)]:
        assert ((None, "fell") in watched.through(model, minutes)[-1]) == (model is broken)


def test_a_decay_too_slow_to_show_within_one_window():
    watched = Watched()
    watched.through(HEALTHY, 240, every=30)
    found = [watched.through(replace(HEALTHY, noise=n / 40), 30, 30)[0] for n in range(1, 13)]
    assert [(None, "fell") in each for each in (found[0], *found[-2:])] == [False, True, True]


def attention(state, now=START, **more):
    return [each["what"] for each in Monitor().look(Fleet(state, read_at=now, **more)).attention]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_at_chance_needs_no_past(kind):
    y, s = draw(kind, 5000)
    assert attention(filled(blank(kind), y, s)) == []
    assert attention(filled(blank(kind), y[::-1], s)) == ["chance"]


def test_old_rows_are_no_fresh_ones_to_a_monitor_that_has_just_started():
    for timed in (sm.Window(sm.BinaryMetrics()), sm.Decay(sm.BinaryMetrics())):
        timed.update(*draw(), time=START)
        assert (attention(timed, START + 60), attention(timed, START + 2400)) == ([], ["no labels"])
        assert attention(timed, START + 1000, writers=(Writer("slow", START, 600),)) == []


def test_a_weighted_window_of_ten_scores_shows_a_fall():
    (y, s), times = draw(rows=6000), START + np.linspace(-3599, -1, 6000)
    y[5000:], weights = y[5000:][::-1], np.random.default_rng(0).uniform(0.5, 2, 6000)
    window = filled(sm.Window(sm.BinaryMetrics()), y, s.round(1), time=times, sample_weight=weights)
    assert attention(window, START - 1) == ["fell"]


def test_a_tail_that_moves_and_scores_that_do_not_overlap():
    scores = np.arange(10_000) / 1e5
    reference = filled(sm.ScoreHistogram(), scores)
    moved = filled(sm.ScoreHistogram(), np.where(scores >= 0.091, 0.99, scores))
    look = Monitor(reference).look(Fleet(moved))
    assert ([each["what"] for each in look.attention], sm.drift(reference, moved).psi) == (
        ["drifted"],
        0,
    )
    for shift in (-1, 1):
        assert (
            sm.drift(reference, filled(sm.ScoreHistogram(), scores + shift)).jensen_shannon > 0.99
        )


def test_a_process_that_writes_scores_and_labels_is_one_writer(tmp_path):
    assert not FolderReader(tmp_path / "typo").read().folder_exists
    objects = [kind() for kind in (sm.BinaryMetrics, sm.ScoreHistogram) * 2]
    writers = [sm.Snapshots(each, tmp_path) for each in objects]
    fleet = FolderReader(tmp_path).read()
    assert (len(fleet.writers), len(fleet.active), fleet.folder_exists) == (4, 2, True)
    for writer in writers:
        writer.close()


@pytest.mark.parametrize(
    ("test", "met"),
    [
        ("good:roc_auc>0.7", True),
        ("good:segments.roc_auc.low>0.6", True),
        ("classes:accuracy@top_k=2>0.5", True),
        ("roc_auc>0.7", False),
        ("aged:roc_auc>0", False),
        ("none:fp<10", False),
        ("aged:fp<10", False),
        ("scores:roc_auc>0", False),
        ("classes:segments.roc_auc>0", False),
        ("classes:difference.roc_auc>-1", False),
        ("good:accuracy@top_k=2>0", False),
    ],
)
def test_no_live_requirement_is_met_for_lack_of_evidence(test, met):
    (y, s), window = draw(), sm.Window(sm.BinaryMetrics())
    fleets = {
        "good": Fleet(filled(sm.Segments(window), y, s, key=np.arange(500) % 2)),
        "aged": Fleet(filled(window.empty(), y, s, time=START)),
        "none": Fleet(),
        "scores": Fleet(filled(sm.ScoreHistogram(), s)),
        "classes": Fleet(filled(blank("multiclass"), *draw("multiclass"))),
    }
    assert [each["met"] for each in live_gate.judged(fleets, Query(require=[test]))] == [met]


def by_minute(work, minutes):
    """The last look at two segments, of which `work` may change the rows of "b"."""
    rows, scores = (sm.Segments(sm.Window(k())) for k in (sm.BinaryMetrics, sm.ScoreHistogram))
    monitor = Monitor()
    for minute in range(0, minutes, 5):
        now, (y, s) = START + 60 * minute, draw(rows=1000, seed=minute)
        labels, at = work(minute, y)
        scores.update(np.tile(s, 2), key=np.repeat(["a", "b"], 1000), time=now)
        rows.update(y, s, key="a", time=now)
        rows.update(labels, s[: len(labels)], key="b", time=now + at)
        look = monitor.look(Fleet(rows, scores, read_at=now))
    return look


@pytest.mark.parametrize(
    ("work", "finding"),
    [
        (lambda minute, y: (y[:0], 0), ("b", "no labels")),
        (lambda minute, y: (y * (minute < 20), 0), ("b", "no positives")),
        (lambda minute, y: (y | (minute > 20), 0), ("b", "no negatives")),
        (
            lambda minute, y: (y if minute < 20 else y[::-1] if minute < 40 else y[:2], 0),
            ("b", "fell"),
        ),
        (lambda minute, y: (y, -9000 * (np.arange(1000) % 2)), (None, "late")),
    ],
)
def test_labels_that_fail_in_one_segment(work, finding):
    assert finding in [(each["segment"], each["what"]) for each in by_minute(work, 130).attention]


def test_a_segment_whose_scores_found_no_label_meets_no_requirement():
    (y, s), query = draw(), Query(require=["segments.roc_auc>0.7"], min_rows=100)
    rows = filled(sm.Segments(sm.Window(sm.BinaryMetrics())), y, s, key="old")
    scores = filled(sm.Segments(sm.Window(sm.ScoreHistogram())), s, key="old")
    assert live_gate.judged({"": Fleet(rows, scores)}, query)[0]["met"]
    scores.update(s, key="new")
    (miss,) = live_gate.judged({"": Fleet(rows, scores)}, query)[0]["misses"]
    assert miss["segment"] == "new"
