"""The cells depend on the rows alone, and are those that the docs describe."""

import bisect
import struct
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.accumulators import holder
from streammetrics.binning import levels
from streammetrics.inputs import binary_arrays
from streammetrics.runtime import limits
from streammetrics.stores import buffer, counting, store, tally
from tests.support import KINDS, binary, blank, cells, draw, filled

BUDGET, SHARED, ENOUGH = 32, 16, 6


@pytest.fixture
def small(monkeypatch):
    """Shrink every limit, so that a few hundred rows cross all levels and take all paths."""
    for module, name, value in [
        (levels, "_EXACT_CELLS", BUDGET),
        (levels, "_LEAST_USEFUL_CELLS", 1),
        (levels, "_SHARED_CELLS", SHARED),
        (levels, "_ENOUGH_BINS", ENOUGH),
        (counting, "_MANY_ROWS", 8),
        (tally, "_LEAST_BACKLOG", 64),
        (tally, "PART_OVERHEAD", 1),
        (store, "_CELLS_PER_GROUP", 20),
        (buffer, "MOST_SCALARS", 7 * buffer.FIELDS),
        (holder, "_ROWS_PER_CHUNK", 50),
        (holder, "_BATCHES_BEFORE_LIVE", 2),
        (buffer, "ROWS", 80),
        (binary_arrays, "_FIRST_CHUNK", 42),
        (binary_arrays, "_ROWS_PER_CHUNK", 64),
    ]:
        monkeypatch.setattr(module, name, value)


def ordinal(score):
    (bits,) = struct.unpack("<q", struct.pack("<d", abs(score)))
    return -bits if score < 0 else bits


@cache
def edge_list(bins):
    return bins.edges.tolist()


def by_the_book(bins, sides, scores, weights, budget=BUDGET, shared=SHARED, enough=ENOUGH):
    """Try each level in turn, in plain Python. Arrays are shaped (rows, columns)."""
    edges, columns = edge_list(bins), []
    for column in zip(sides.T.tolist(), scores.T.tolist(), weights.T.tolist(), strict=True):
        entries = zip(*column, strict=True)
        columns.append(
            [(y, ordinal(s), bisect.bisect_right(edges, s), w) for y, s, w in entries if w]
        )
    spread = sum(len({b for _, _, b, _ in column}) for column in columns) > enough * len(columns)
    for level in range(65):
        if level == 64 or not (level and spread):
            held = [{(b, o >> level) for _, o, b, _ in column} for column in columns]
            if level == 64 or max(map(len, held)) <= (min(shared, budget) if level else budget):
                break
    starts, rows = [0], []
    for column in columns:
        counts = defaultdict(lambda: [0, 0])
        for y, o, b, w in column:
            lowest = ordinal(edges[b - 1] if b else -np.inf)
            counts[b if level == 64 else max(o >> level << level, lowest)][y] += w
        rows += [(key, *counts[key]) for key in sorted(counts)]
        starts.append(len(rows))
    return level, starts, *([row[i] for row in rows] for i in range(3))


@st.composite
def streams(draw, columns=1):
    rng, rows = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 400))
    offset = draw(st.sampled_from([0, 0.5, 0.7, 1, -3, 2302.6, -1e9, 1e-30]))
    scale = draw(st.sampled_from([1e-15, 1e-9, 1e-5, 1e-3, 1e-2, 1])) * (abs(offset) or 1)
    values = offset + scale * rng.normal(size=draw(st.sampled_from([3, 32, 33, 60, 2000])))
    if draw(st.booleans()):
        values[:3] = draw(st.permutations([np.inf, -np.inf, -0.0, 0.0, 0.7]))[:3]
    scores = rng.choice(values, (rows, columns)).astype(draw(st.sampled_from(["f4", "f8"])))
    return rng, rng.random(scores.shape) < 0.4, scores


def any_way(data, rng, template, length, update):
    """Shuffle rows into workers and batches, look now and then, and merge in any tree."""
    cuts = sorted(data.draw(st.lists(st.integers(0, length), max_size=12)))
    workers = [template.empty() for _ in range(data.draw(st.integers(1, 4)))]
    for batch in np.split(rng.permutation(length), cuts):
        worker = workers[rng.integers(len(workers))]
        for rows in batch.tolist() if rng.random() < 0.2 else [batch]:
            update(worker, rows)
        if rng.random() < 0.3:
            assert worker.is_exact in (True, False)
    while len(workers) > 1:
        a, b = (workers.pop(rng.integers(len(workers))) for _ in range(2))
        workers.append(a + (sm.from_bytes(b.to_bytes()) if rng.random() < 0.5 else b))
    return workers[0]


@settings(max_examples=400)
@given(streams(), st.booleans(), st.sampled_from([(), (0.7,)]), st.data())
def test_binary_cells_follow_the_rule_in_any_order(small, stream, weighted, thresholds, data):
    rng, y, s = stream
    w = rng.integers(3, size=s.shape) / 2 if weighted else np.ones(s.shape, int)

    def update(m, rows):
        if isinstance(rows, int) and not weighted:
            return m.update(y[rows].item(), s[rows].item())
        return m.update(y[rows, 0], s[rows, 0], sample_weight=w[rows, 0] if weighted else None)

    m = any_way(data, rng, sm.BinaryMetrics(thresholds=thresholds), len(s), update)
    assert cells(m) == cells(sm.from_bytes(m.to_bytes())) == [by_the_book(m.bins, y, s, w)]
    assert m == binary(y, s, w, exact=False, thresholds=thresholds)


@settings(max_examples=200)
@given(
    streams(3), st.sampled_from(["multiclass", "multilabel", "scores"]), st.booleans(), st.data()
)
def test_cells_of_columns_follow_the_rule_in_any_order(small, stream, kind, weighted, data):
    rng, y, s = stream
    w, shown = rng.integers(1, 3, size=len(s)) if weighted else None, np.ones(s.shape, bool)
    if kind == "multilabel":
        shown = rng.random(s.shape) < 0.8
    else:
        y = np.eye(3, dtype=bool)[rng.integers(3, size=len(s))] & (kind == "multiclass")

    def update(m, rows):
        rows = np.atleast_1d(rows)
        given = (s[rows],) if kind == "scores" else (y[rows], s[rows])
        mask = shown[rows] if kind == "multilabel" else None
        m.update(*given, sample_weight=w[rows] if weighted else None, mask=mask)

    m = any_way(
        data, rng, sm.ScoreHistogram(3) if kind == "scores" else blank(kind), len(s), update
    )
    assert cells(m) == [by_the_book(m.bins, y, s, shown * (w[:, None] if weighted else 1))]


@settings(max_examples=150)
@given(streams(), st.data())
def test_segments_of_windows_follow_the_rule_in_any_order(small, stream, data):
    rng, y, s = stream
    key, time = rng.integers(2, size=len(s)), rng.integers(2, size=len(s)) * 60

    def update(g, rows):
        given = [a[rows].item() if isinstance(rows, int) else a[rows] for a in (y, s, key, time)]
        g.update(*given[:2], key=given[2], time=given[3])

    g = any_way(data, rng, sm.Segments(sm.Window(sm.BinaryMetrics())), len(s), update)
    whole = filled(g.empty(), y, s, key=key, time=time)
    assert cells(g) == cells(whole)
    assert cells(g.total().view(60)) == cells(whole.total().view(60))
    steps = [time == start for start, _ in g.total().history()]
    assert cells(g.total()) == [
        by_the_book(g.bins, y[rows], s[rows], np.ones((rows.sum(), 1)), BUDGET // 16)
        for rows in steps
    ]


@given(streams(), st.data())
def test_a_decay_follows_the_rule_in_any_order(small, stream, data):
    rng, y, s = stream
    time = rng.integers(20, size=len(s))  # Whole half-lives, so that every sum is exact.

    def update(d, rows):
        d.update(y[rows], s[rows], time=time[rows])

    d = any_way(data, rng, sm.Decay(sm.BinaryMetrics(), half_life=1), len(s), update)
    assert cells(d.view(20)) == [by_the_book(d.bins, y, s, 0.5 ** (20 - time[:, None]))]


@given(streams(), st.data())
def test_exact_true_keeps_every_score_in_any_order(small, stream, data):
    rng, y, s = stream
    m = any_way(data, rng, sm.BinaryMetrics(exact=True), len(s), lambda m, i: m.update(y[i], s[i]))
    assert cells(m) == [by_the_book(m.bins, y, s, np.ones(s.shape, int), budget=np.inf)]


@pytest.mark.parametrize(
    ("scores", "levels"),
    [
        (lambda rng: rng.integers(65_536, size=700_000) / 7, [0]),
        (lambda rng: rng.normal(-5000, 10, 700_000), range(1, 64)),
        (lambda rng: rng.normal(0.1004, 1e-4, 700_000).astype("f4"), range(1, 64)),
        (lambda rng: np.minimum(rng.normal(0.9, 0.03, 700_000), 1), range(1, 64)),
        (lambda rng: rng.random(700_000), [64]),
    ],
)
def test_the_real_limits(scores, levels):
    rng = np.random.default_rng(0)
    s = scores(rng)
    y, sizes = rng.random(len(s)) < 0.3, []
    whole, batched = binary(y, s), sm.BinaryMetrics()
    for rows in np.array_split(np.argsort(s), 300):
        batched.update(y[rows], s[rows], sample_weight=np.ones(len(rows)))
        sizes.append(batched.nbytes)
    parts = sm.merge(binary(y[i::7], s[i::7]) for i in range(7))
    assert cells(whole) == cells(batched) == cells(parts)
    ((level, _, keys, *_),) = cells(whole)
    assert level in levels
    assert level in (0, 64) or 16_384 < len(keys) <= 32_768
    assert max(sizes) <= 4e6


def test_one_score_more_than_fits():
    scores = 1e9 + np.arange(65_537)
    m = binary(scores[:-1] % 2, scores[:-1])
    assert m.is_exact
    m.update(1, scores[-1])
    assert not m.is_exact


@pytest.mark.parametrize("classes", [10, 64, 100, 1000])
def test_many_classes_stay_within_their_memory(classes):
    rng, m, sizes = np.random.default_rng(0), sm.MultilabelMetrics(classes), []
    ties, rows = rng.random(min(2**16, 2**20 // classes)), 300_000 // classes
    for batch in range(24):
        s = rng.choice(ties, (rows, classes)) if batch < 18 else rng.random((rows, classes))
        m.update(s > 0.5, s, sample_weight=rng.random(s.shape))
        sizes.append(m.nbytes)
        assert batch != 17 or m.is_exact
    assert max(sizes) <= 64e6


@pytest.mark.parametrize("kind", KINDS)
def test_which_kinds_of_exactness_merge(kind):
    rows = draw(kind)
    fits, binned, always = (filled(blank(kind, exact=e), *rows) for e in (None, False, True))
    assert fits == binned == always
    assert [m.is_exact for m in (fits, binned, always)] == [True, False, True]
    assert cells(fits + binned) == cells(binned + fits) == cells(binned + binned)
    assert (always + always).is_exact
    assert not filled(blank(kind, bins=sm.Bins.auto()), *rows).is_exact
    assert filled(blank(kind, bins=sm.Bins.uniform(2), exact=True), *rows).is_exact
    for other in (fits, binned):
        with pytest.raises(ValueError, match="differ in exact"):
            always + other
        with pytest.raises(ValueError, match="differ in exact"):
            always.load_state_dict(other.state_dict())
    fits.load_state_dict(binned.state_dict())
    fits.reset()
    assert filled(fits, *rows).is_exact


def test_dropping_a_threshold_joins_the_cells_that_it_split():
    s = np.random.default_rng(0).normal(0.7, 1e-4, 200_000)
    moved = binary(s > 0.7, s, thresholds=[0.70001]) + sm.BinaryMetrics()
    assert cells(moved) == cells(binary(s > 0.7, s))


def test_exact_true_refuses_before_it_allocates(monkeypatch):
    m = binary(*draw(), exact=True)
    with pytest.raises(ValueError, match="up to 134,217,728 distinct"):
        m.update(np.broadcast_to(1, 10**11), np.broadcast_to(0.5, 10**11))
    for module in (limits, tally, holder):
        monkeypatch.setattr(module, "MAX_EXACT_SCORES", 1200)
    for _ in range(5):
        m.update(*draw())  # Ties take no room.
    m.update(*draw(seed=1))
    for grow in (lambda: m.update(*draw(seed=2)), lambda: m + m):
        with pytest.raises(ValueError, match="up to 1,200 distinct"):
            grow()
    assert m.count == 3500


def test_exact_true_takes_at_most_16_bytes_a_row_once_read():
    m = binary(*draw(rows=300_000), exact=True)
    assert m.is_exact
    assert m.nbytes <= 16 * m.count
