import time

import numpy as np
import pytest

import streammetrics as sm
from tests.support import KINDS, binary, blank, draw, filled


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
    tables = join._pairing._tables
    assert all(len(table._by_time) <= 300 for table in tables)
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
    pd = pytest.importorskip("pandas")
    join = sm.LabelJoin(sm.MulticlassMetrics(["cat", "dog"]), ttl=60)
    with pytest.raises(ValueError, match="columns in the order"):
        join.predict([1], pd.DataFrame({"dog": [0.9], "cat": [0.1]}))
    join = sm.LabelJoin(sm.BinaryMetrics(), ttl=60)
    with pytest.raises(ValueError, match=r"sample_weight\[1\]"):
        join.predict([1, 2], [0.1, 0.2], sample_weight=np.ma.masked_invalid([1, np.nan]))
    join.predict(b"a\0", 0.5)
    join.predict(b"a", 0.5)
    join.label([b"a\0", b"a"], 1)
    assert join.target.positives == 2
