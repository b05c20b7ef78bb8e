"""Large batches take paths of their own: threads, slots, and counts that must not overflow."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import confusion_matrix, roc_auc_score

import streammetrics as sm
from streammetrics.accumulators import holder
from streammetrics.accumulators.mergeable import holder_of
from streammetrics.inputs import binary_arrays
from streammetrics.runtime import threads
from streammetrics.stores import dense, live, sorting
from tests.support import bin_of, binary, blank, cells, draw, filled, grid_counts

ROWS = 60_000


@pytest.fixture
def cores(monkeypatch):
    """Make small batches count as large, and return a function that sets the number of cores."""
    for module, name, value in [
        (live, "_ROWS_PER_THREAD", 1000),
        (dense, "_ROWS_FOR_SLOTS", 1000),
        (binary_arrays, "_FIRST_CHUNK", 42),
        (binary_arrays, "_ROWS_PER_CHUNK", 75),
        (live, "_SCORES_PER_THREAD", 1000),
        (holder, "_ROWS_PER_CHUNK", 1000),
        (sorting, "_SCORES_PER_THREAD", 2000),
    ]:
        monkeypatch.setattr(module, name, value)
    return lambda count: monkeypatch.setattr(threads, "usable_threads", lambda: count)


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bins", [sm.Bins.uniform(4), sm.Bins.auto(2), sm.Bins.auto()])
def test_each_binary_row_is_counted_once(cores, bins, dtype, count):
    cores(count)
    rng = np.random.default_rng(0)
    anything = rng.integers(2**32, size=ROWS, dtype=np.uint32).view("f4")
    with np.errstate(all="ignore"):
        special = [0, -0.0, np.inf, -np.inf, 1e-45, -1e-45]
        s = np.concatenate([special, bins.edges, anything, rng.random(ROWS)]).astype(dtype)
    y, shown = rng.integers(-1, 2, len(s)), ~np.isnan(s)
    m = binary(y, s, mask=shown, bins=bins, exact=False, ignore_label=-1)
    kept = shown & (y >= 0)
    expected = np.bincount((bin_of(m, s) + len(m.bins) * y)[kept], minlength=2 * len(m.bins))
    assert (m.count, grid_counts(m).ravel().tolist()) == (kept.sum(), expected.tolist())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", [{"bins": sm.Bins.uniform(20)}, {"bins": sm.Bins.auto(2)}])
@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_threads_count_what_one_does(cores, kind, settings, weighted):
    y, s = draw(kind, ROWS)
    s[::97, 1], shown = np.nan, np.random.default_rng(1).random(y.shape) < 0.9
    w = np.arange(ROWS) % 5 / 4 if weighted else None

    def counted(count):
        cores(count)
        m = blank(kind, exact=False, on_invalid="skip", **settings)
        for _ in range(2):
            m.update(y, s, sample_weight=w, mask=shown)
        return m

    one, several = counted(1), counted(5)
    assert (one.to_bytes(), one.compute()) == (several.to_bytes(), several.compute())
    if kind == "multiclass":
        kept = shown & ~np.isnan(s[:, 1])
        weights = w[kept] if weighted else None
        expected = confusion_matrix(y[kept], s[kept].argmax(1), sample_weight=weights)
        np.testing.assert_array_equal(several.confusion_matrix(), 2 * expected)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_threads_name_the_first_bad_row_and_count_nothing(cores, kind):
    cores(4)
    y, s = draw(kind, ROWS)
    m = filled(blank(kind, bins=sm.Bins.auto(2), exact=False), y, s := s.astype("f4"))
    before = m.to_bytes()
    s[[29_000, 31_000, 59_000]] = np.nan
    with pytest.raises(ValueError, match="29,?000"):
        m.update(y, s)
    assert m.to_bytes() == before


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [np.positive, np.negative, np.round, np.sort, lambda s: s - 0.4])
def test_exact_scores_sorted_on_threads(cores, shape, dtype):
    y, s = draw(rows=200_000)
    s = shape(s.round(5)).astype(dtype)
    cores(1)
    expected = cells(binary(y, s, exact=True))
    cores(7)
    m = binary(y, s, exact=True)
    assert m.roc_auc() == approx(roc_auc_score(y, s), abs=1e-12)
    assert cells(m) == expected


@pytest.mark.parametrize("start", [2**29, 2**30, 2**31 - 50, 2**33])
@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_counts_pass_32_bits(kind, start):
    y, s = (np.repeat(a[:1], 100, axis=0) for a in draw(kind))
    one = filled(blank(kind, bins=sm.Bins.uniform(4)), y[:1], s[:1])
    m, doubled = one.empty(), one
    for bit in reversed(f"{start:b}"):
        m, doubled = m + doubled if bit == "1" else m, doubled + doubled
    for _ in range(20):
        m.update(y, s)
    np.testing.assert_array_equal(grid_counts(m), grid_counts(one).astype(int) * (start + 2000))
    assert m.accuracy() == one.accuracy()


def test_narrow_counts_widen_when_their_room_is_used_up(monkeypatch):
    monkeypatch.setattr("streammetrics.stores.cells._MOST_INT32", 1000)
    for module in ("dense", "live"):
        monkeypatch.setattr(f"streammetrics.stores.{module}.ROOM", 500)
    y, s = (np.repeat(a[:1], 100, axis=0) for a in draw("multiclass"))
    m, sizes = blank("multiclass", bins=sm.Bins.uniform(4)), []
    for _ in range(12):
        m.update(y, s)
        sizes.append(holder_of(m).contents.dense.flat.itemsize)
    assert (sizes[0], sizes[10:]) == (4, [8, 8])
    assert (m.count, m.confusion_matrix().max(), grid_counts(m).max()) == (1200, 1200, 1200)


def test_counts_that_are_handed_out_are_wide():
    scores = filled(sm.ScoreHistogram(2, bins=sm.Bins.from_edges([0.5])), np.ones((ROWS, 2)))
    assert (scores.counts**2).sum() == 2 * ROWS**2


def test_what_was_read_or_copied_stays_as_it_was():
    y, s = draw("multiclass", 70_000)
    m = filled(filled(blank("multiclass"), y, s), y[:3000], s[:3000] ** 2)
    copies, matrix, stored = [m.copy(), m + m.empty()], m.confusion_matrix(), m.to_bytes()
    for _ in range(10):
        m.update(y[:3000], s[:3000] ** 3)
    assert [copy.to_bytes() for copy in copies] == [stored] * 2
    assert matrix.sum() == 73_000
