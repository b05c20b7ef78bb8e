import io
import json
import math
import time
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.analysis.breakdown import Breakdown
from streammetrics.analysis.status import status
from streammetrics.monitor.join import pairing, waiting
from tests.support import KINDS, binary, blank, draw, filled

pytestmark = pytest.mark.filterwarnings(
    "ignore:this LabelJoin is past", "ignore:labels are being", "ignore:with default_label"
)


@pytest.mark.parametrize("kind", KINDS)
def test_pairs_are_filed_under_their_prediction_in_any_order(kind):
    y, s = draw(kind, 300)
    ids, t, key, w = np.arange(300), np.arange(300) * 10.0, np.arange(300) % 4, np.arange(300) % 3
    target = sm.Segments(sm.Window(blank(kind)))
    join = sm.LabelJoin(target, ttl=3600)
    late = np.random.default_rng(0).permutation(300)
    join.label(late[:100], y[late[:100]])
    join.predict(ids[:-1], s[:-1], time=t[:-1], key=key[:-1], sample_weight=w[:-1])
    join.predict(299, s[-1], time=t[-1], key=key[-1], sample_weight=w[-1])
    join = sm.from_bytes(join.to_bytes())
    assert join.pending == 200
    join.label(late[50:], y[late[50:]])
    join.label(7, y[7])
    assert join.target == filled(target.empty(), y, s, time=t, key=key, sample_weight=w)
    assert (join.matched, join.duplicates, join.pending, join.pending_labels) == (300, 51, 0, 0)


def test_ttl_expires_both_sides():
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=100)
    join.predict(["a", "b"], [0.1, 0.2], time=[50, 0])
    join.label("stray", 1)
    join.predict("c", 0.3, time=120)
    join.label(["a", "b"], [1, 1])
    assert (join.expired, join.matched, join.pending, join.pending_labels) == (1, 1, 1, 2)
    join.expire(now=1000)
    assert (join.expired, join.unmatched, join.pending, join.pending_labels) == (2, 2, 0, 0)


def test_live_predictions_expire_by_the_clock():
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=0.05)
    join.predict("a", 0.5)
    time.sleep(0.1)
    join.label("a", 1)
    assert (join.expired, join.target.count) == (1, 0)


def test_default_label_files_the_rest_but_not_the_evicted():
    window = sm.Window(sm.BinaryMetrics(), span=120, step=60)
    join = sm.LabelJoin(window, ttl=120, capacity=3, default_label=0)
    join.predict([1, 2, 3, 4], [0.1, 0.2, 0.9, 0.3], time=[0, 1, 2, 3])
    join.label(3, 1)
    join.predict(5, 0.5, time=500)
    assert window.view(now=60) == binary([0, 1, 0], [0.2, 0.9, 0.3])
    assert (join.evicted, join.expired, join.pending, window.dropped) == (1, 2, 1, 0)


def test_memory_is_bounded_by_capacity():
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=1e6, capacity=100)
    for start in range(0, 20_000, 50):
        ids = np.arange(start, start + 50)
        join.predict(ids, np.full(50, 0.5), time=0)
        join.label([*ids[:40], *-ids[:10] - 1], np.ones(50))
    assert all(len(waiting._table.left) <= 300 for waiting in join._pairing.tables)
    assert join.matched + join.evicted + join.pending == 20_000
    assert join.unmatched + join.pending_labels == 4000


def test_bad_input_is_refused_on_arrival():
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics()), ttl=60)
    join.predict("a", 0.5)
    before = join.to_bytes()
    for call, cause in [
        (lambda: join.predict(["b", "c"], [0.1, np.nan]), r"scores\[1\] is nan"),
        (lambda: join.predict(["b", "c"], [0.1]), "shape"),
        (lambda: join.predict(["b", None], [0.1, 0.2]), r"ids\[1\] is missing"),
        (lambda: join.predict("b", 0.1, time=time.time() * 1000), "time"),
        (lambda: join.label(["a", "b"], [1, 5]), r"\[1\] is 5"),
        (lambda: sm.LabelJoin(join.target, ttl=7200), "keep=7200"),
        (lambda: sm.LabelJoin(sm.Segments(join.target), ttl=7200), "keep=7200"),
        (lambda: sm.LabelJoin(join.target, ttl=60, default_label="no"), "default_label"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert join.to_bytes() == before


def test_a_skipped_label_leaves_the_prediction_waiting():
    join = sm.LabelJoin(sm.BinaryMetrics(on_invalid="skip"), ttl=60)
    join.predict(["a", "b"], [0.5, np.nan])
    join.label(["a", "a"], [None, 1])
    assert (join.skipped, join.matched, join.target.positives) == (2, 1, 1)


def test_input_is_read_as_update_reads_it():
    join = sm.LabelJoin(sm.MulticlassMetrics(["cat", "dog"]), ttl=60)
    join.predict([1], pd.DataFrame({"dog": [0.9], "cat": [0.1]}))
    join.label([1], ["dog"])
    assert join.target.accuracy() == 1
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=60)
    with pytest.raises(ValueError, match=r"sample_weight\[1\]"):
        join.predict([1, 2], [0.1, 0.2], sample_weight=np.ma.masked_invalid([1, np.nan]))
    join.predict(b"a\0", 0.5)
    join.predict(b"a", 0.5)
    join.label([b"a\0", b"a"], 1)
    assert join.target.positives == 2


class PlainJoin:
    """The written rules, a row at a time. Each dict has an id's time first."""

    def __init__(self, ttl, capacity, default):
        self.ttl, self.capacity, self.default, self.now = ttl, capacity, default, -math.inf
        self.predictions, self.labels, self.finished = {}, {}, {}
        self.counts, self.held, self.filed = Counter(), [], []

    def expire(self, now):
        if self.now == -math.inf:
            self.labels = {id: (now, label) for id, (_, label) in self.labels.items()}
        self.now = max(self.now, now)
        for name, table in self.tables("expired"):
            for id in [id for id, entry in table.items() if entry[0] < self.now - self.ttl]:
                entry = table.pop(id)
                self.counts[name] += 1
                if name == "expired" and self.default is not None:
                    self.filed.append((*entry, self.default))

    def tables(self, first):
        return (first, self.predictions), ("unmatched", self.labels), ("", self.finished)

    def arrive(self, id, entry, own, other):
        if id in own or id in self.finished:
            self.counts["duplicates"] += 1
        elif id in other:
            own[id], self.finished[id] = entry, (self.now,)
            self.counts["matched"] += 1
            self.held.append((*self.predictions.pop(id), self.labels.pop(id)[1]))
        else:
            own[id] = entry

    def predict(self, ids, scores, time):
        for id, score, when in zip(ids, scores, time, strict=True):
            self.expire(when)
            self.arrive(id, (when, score), self.predictions, self.labels)
            self.expire(when)

    def label(self, ids, labels):
        for id, label in zip(ids, labels, strict=True):
            self.arrive(id, (self.now, label), self.labels, self.predictions)

    def settle(self):
        for name, table in self.tables("evicted"):
            for id in sorted(table, key=lambda id: table[id][0])[: -self.capacity]:
                self.counts[name] += 1
                del table[id]
        oldest = min((when for when, _ in self.predictions.values()), default=math.inf)
        self.held.sort(key=lambda pair: pair[0])
        while self.held and (
            self.default is None or self.held[0][0] < oldest or len(self.held) > self.capacity
        ):
            self.filed.append(self.held.pop(0))


@settings(max_examples=120)
@given(
    seed=st.integers(0, 999),
    capacity=st.sampled_from([1, 7, 40, 10**6]),
    default=st.sampled_from([None, 0]),
    ids=st.sampled_from([5, 60, 1000]),
    ttl=st.sampled_from([3, 30, 300]),
)
def test_any_history_follows_the_written_rules(seed, capacity, default, ids, ttl):
    rng, plain, now = np.random.default_rng(seed), PlainJoin(ttl, capacity, default), 0
    with pytest.MonkeyPatch.context() as patch:  # So that tables grow and shrink within a change.
        patch.setattr(pairing, "_ROWS_AT_ONCE", 25)
        patch.setattr(waiting, "_LEAST_SIZE", 1)
        patch.setattr(waiting, "_IDLE_ROOM", 4)
        join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), 10**5, 100), ttl, capacity, default)
        for call in rng.choice(["predict", "label", "expire", "save"], 25, p=[0.4, 0.4, 0.1, 0.1]):
            rows = rng.choice([0, 1, 10, 70])
            some, times = rng.integers(ids, size=rows), now + np.arange(rows) // 4
            now += rows // 4 + rng.integers(4)
            if call == "save":
                join = sm.from_bytes(join.to_bytes())
                continue
            arguments = {
                "predict": (some, rng.random(rows), times - rng.choice([0, 2, 40], rows)),
                "label": (some, rng.integers(2, size=rows)),
                "expire": (now,),
            }[call]
            for each in (join, plain):
                getattr(each, call)(*arguments)
            plain.settle()
            assert [getattr(join, name) for name in pairing.COUNTERS] == [
                plain.counts[name] for name in pairing.COUNTERS
            ]
            sizes = join.pending, join.pending_labels, join.pending_pairs
            assert sizes == tuple(map(len, (plain.predictions, plain.labels, plain.held)))
    times, scores, labels = np.array(plain.filed).reshape(-1, 3).T
    assert join.target == filled(join.target.empty(), labels, scores, time=times)


@pytest.mark.parametrize(
    "target",
    [
        sm.Window(sm.BinaryMetrics(), span=600),
        sm.Segments(sm.Window(sm.BinaryMetrics(), span=600, delay=300)),
        sm.Decay(sm.BinaryMetrics()),
        sm.BinaryMetrics(),
    ],
    ids=lambda target: type(target).__name__,
)
@pytest.mark.parametrize("idle", [0, 200])
def test_positives_that_arrive_first_do_not_raise_the_prevalence(target, idle):
    join, ids = sm.LabelJoin(target.empty(), ttl=300, default_label=0), np.arange(500)
    for second in np.arange(-1200, 0, 10) + time.time() - idle:
        ids = ids + 500
        join.predict(ids, draw()[1], time=second)
        join.label(ids[::50], 1)
    saved = sm.from_bytes(join.to_bytes())
    assert saved.pending_pairs == join.pending_pairs == join.pending // 49 > 0
    for parts in (Breakdown.of(join, live=True), Breakdown.of(saved), Breakdown.of(saved.target)):
        assert parts.total.rows.compute()["prevalence"] == pytest.approx(0.02)
    saved.expire(now=time.time() + 301)
    assert (saved.pending_pairs, saved.matched + saved.expired) == (0, 60_000)


def test_a_window_whose_view_would_miss_every_default_label():
    with pytest.warns(UserWarning, match="Give it delay=600"):
        sm.LabelJoin(sm.Window(sm.BinaryMetrics(), span=600), ttl=600, default_label=0)


@pytest.mark.filterwarnings("error")
def test_eviction_warns_once():
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=300, capacity=10, default_label=0)
    join.predict(range(10), draw(rows=10)[1])
    with pytest.warns(UserWarning, match="past its capacity of 10.*lean towards"):
        join.predict(10, 0.5)
    join.predict(11, 0.5)
    assert join.evicted == 2
    assert "past its capacity" in status(join)["notes"][0]


@pytest.mark.filterwarnings("error")
def test_ids_that_never_match_warn_once():
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=10)
    join.predict(7, 0.5, time=0)
    join.label("007", 1)
    with pytest.warns(UserWarning, match="no label has matched"):
        join.expire(11)
    join.label("008", 1)
    join.expire(22)
    assert join.unmatched == 2


def test_a_pending_prediction_takes_under_100_bytes():
    join = sm.LabelJoin(sm.Segments(sm.Window(sm.BinaryMetrics())), ttl=600)
    join.predict(range(-300, 0), np.zeros(300))
    tracemalloc.start()
    for batch in range(20):
        join.predict(
            [f"request-{batch}-{i}" for i in range(2000)], np.zeros(2000), key=["de", "fr"] * 1000
        )
        assert batch < 3 or tracemalloc.get_traced_memory()[0] < 100 * join.pending
    tracemalloc.stop()


def test_keys_are_checked_against_their_names_on_arrival():
    join = sm.LabelJoin(sm.Segments(sm.BinaryMetrics(), names=["country", "device"]), ttl=60)
    with pytest.raises(ValueError, match="one part for each"):
        join.predict(1, 0.5, key="de")
    join.predict([1, 2], [0.1, 0.9], key={"country": "de", "device": ["ios", "web"]})
    join.predict(3, 0.5, key=("fr", "ios"))
    join.label([1, 2, 3], 1)
    assert join.target.keys() == [("de", "ios"), ("de", "web"), ("fr", "ios")]


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_default_labels_of_many_classes_survive_saving(kind):
    y, s = draw(kind, 20)
    join = sm.LabelJoin(blank(kind), ttl=10, default_label=0)
    join.predict(range(20), s, time=0)
    join.label(range(10), y[:10])
    join = sm.from_bytes(join.to_bytes())
    join.expire(11)
    y[10:] = 0
    assert join.target == filled(blank(kind), y, s)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("times", lambda a: a * np.nan),
        ("times", lambda a: np.append(a, 0)),
        ("ids", lambda a: a[1:]),
        ("ids", lambda a: a * 1.0),
        ("scores", lambda a: a * np.nan),
        ("row_weights", lambda a: -a),
        ("places", lambda a: a + 9),
        ("places", lambda a: a - 1),
        ("places", lambda a: a * 0),
    ],
)
def test_damaged_pending_rows_are_refused(name, damage):
    join = sm.LabelJoin(sm.Segments(sm.BinaryMetrics()), ttl=60)
    join.predict([1, 2], [0.1, 0.9], key="de", sample_weight=2)
    join.label([2, 3], 1)
    arrays, file = dict(np.load(io.BytesIO(join.to_bytes()))), io.BytesIO()
    assert json.loads(arrays["header"].tobytes())["state"]["waiting"] == [1, 1, 1, 0]
    np.savez(file, **arrays | {name: damage(arrays[name])})
    with pytest.raises(ValueError, match="cannot load"):
        sm.from_bytes(file.getvalue())


@pytest.mark.parametrize("default", [None, 0])
@pytest.mark.parametrize("seed", range(6))
def test_single_rows_that_wait_for_others_give_what_they_would_at_once(seed, default):
    rng, window = np.random.default_rng(seed), sm.Window(sm.BinaryMetrics(), 600, 60, delay=100)
    waiting, at_once = (sm.LabelJoin(sm.Segments(window), 100, 10**5, default) for _ in "ab")
    for row in range(1500):
        late = row - int(rng.choice([-3, 0, 2, 150, 199, 201, 260]))
        score, time, label = (
            rng.random(),
            1000 + row / 2 - rng.choice([0, 0, 0, 5, 150]),
            int(row % 2),
        )
        waiting.predict(row, score, time, key=row % 3)
        at_once.predict([row], [score], time, key=row % 3)
        waiting.label(late, label)
        at_once.label([late], [label])
        if rng.random() < 0.01:
            assert waiting.target.count == at_once.target.count
    assert waiting.target == at_once.target
    for name in ("pending", "pending_pairs", "matched", "expired"):
        assert getattr(waiting, name) == getattr(at_once, name), name


def test_single_rows_reach_a_target_that_outlives_its_join_and_its_snapshots(tmp_path):
    with sm.Snapshots(target := sm.BinaryMetrics(), tmp_path):
        join = sm.LabelJoin(target, ttl=600)
        for row in range(50):
            join.predict(f"id {row}", row / 50)
            join.label(f"id {row}", row % 2)
        assert sm.from_bytes(join.to_bytes()).matched == 50
        join.predict("last", 0.5)
        join.label("last", True)
        del join
    assert sm.load_folder(tmp_path).count == target.count == 51
