import hashlib
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics import kernels
from streammetrics.binning.bins import compact_bins, default_bins, edges_of
from streammetrics.kernels import plain

LAYOUTS = {
    "auto": sm.Bins.auto(),
    **{f"auto {r}": sm.Bins.auto(r) for r in (1, 2, 16, 4096)},
    **{f"{n} classes": default_bins(n) for n in (100, 500, 1000, 2000, 4000, 50_000)},
    "uniform": sm.Bins.uniform(1000),
    "one uniform bin": sm.Bins.uniform(1, -3, 7),
    "uniform, barely apart": sm.Bins.uniform(50, 1e9, 1e9 + 1e-4),
    "one edge": sm.Bins.from_edges([0.3]),
    "edges": sm.Bins.from_edges([-1e300, -2, -0.0, 1e-320, 0.1, 0.7, 5]),
    "a threshold": sm.BinaryMetrics(thresholds=[0.7]).bins,
    "many thresholds": sm.BinaryMetrics(thresholds=np.linspace(0, 1, 200)).bins,
    "uniform with thresholds": sm.BinaryMetrics(
        bins=sm.Bins.uniform(10), thresholds=[0.7, 0.123]
    ).bins,
}


def assert_binned_as_edges_say(bins, scores):
    expected = np.searchsorted(bins.edges, scores.astype(np.float64), side="right")
    plan, table = edges_of(bins).plan, edges_of(bins).table
    for loops in (kernels, plain):
        found = np.empty((len(scores), 1), np.uint32)
        loops.score_cells(np.zeros(found.shape, bool), scores[:, None].copy(), plan, table, found)
        np.testing.assert_array_equal(found[:, 0], expected)
    counts = np.zeros(2 * len(bins), np.int64)
    labels = np.zeros(len(scores), np.uint8)
    kernels.count_binary(labels, scores, None, None, None, plan, table, counts, None, counts[:0])
    np.testing.assert_array_equal(counts, np.bincount(expected, minlength=len(counts)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_edge_and_its_neighbours(layout, dtype):
    bins, info = LAYOUTS[layout], np.finfo(dtype)
    special = [0.0, -0.0, np.inf, -np.inf, info.max, info.min, info.smallest_subnormal, 2.0**25]
    with np.errstate(all="ignore"):
        at = np.concatenate([bins.edges, special]).astype(dtype)
        around = [np.nextafter(at, dtype(direction)) for direction in (-np.inf, np.inf)]
    assert (np.diff(bins.edges) > 0).all()
    assert_binned_as_edges_say(bins, np.concatenate([at, *around]))


@given(st.sampled_from(sorted(LAYOUTS)), st.sampled_from([32, 64]), st.data())
def test_any_score(layout, width, data):
    scores = data.draw(st.lists(st.floats(allow_nan=False, width=width), min_size=1, max_size=80))
    assert_binned_as_edges_say(LAYOUTS[layout], np.array(scores, f"float{width}"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_masked_nan_stays_inside_the_counts(layout):
    scores = np.tile(np.array([np.nan, -np.nan, 0.5], np.float32), 50)
    m = sm.BinaryMetrics(bins=LAYOUTS[layout])
    m.update(np.ones(150), scores, mask=scores == scores)
    assert (m.count, m.positives, m.negatives) == (50, 50, 0)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["auto", "1000 classes"])
def test_all_float32_bit_patterns(layout):
    for start in range(0, 2**32, 2**22):
        scores = np.arange(start, start + 2**22, dtype=np.uint32).view(np.float32)
        assert_binned_as_edges_say(LAYOUTS[layout], scores[~np.isnan(scores)])


def test_resolution_is_bins_per_doubling():
    edges = sm.Bins.auto(64).edges
    for low, high in [(2**-10, 2**-9), (1 - 2**-9, 1 - 2**-10), (0.5625, 0.625), (-8, -4)]:
        assert np.count_nonzero((edges >= low) & (edges < high)) == 64


def test_the_grids_of_format_1_never_change():
    digest = hashlib.sha256()
    for bins in [sm.Bins.auto(2**p) for p in range(13)] + [compact_bins(2**p) for p in range(2, 9)]:
        digest.update(bins.edges.astype("<f8").tobytes())
    assert digest.hexdigest()[:16] == "d2e5302b67d0a5eb"


def test_memory_limits():
    for classes in (1, 2, 64, 65, 128, 129, 256, 257, 512, 513, 1000):
        m, scores = sm.MultilabelMetrics(classes, exact=False), np.ones((8000, classes))
        m.update(scores, scores)
        assert 8 * classes * len(m.bins) <= m.nbytes <= min(classes, 64) * 1_000_000


def test_uniform_edges_are_the_decimals_that_people_type():
    assert {0.0, 0.3, 0.7, 0.999, 1.0} <= set(sm.Bins.uniform(1000).edges)


def test_bins_are_values():
    assert sm.Bins.uniform(4) == sm.Bins.from_edges([0, 0.25, 0.5, 0.75, 1]) != sm.Bins.uniform(5)
    assert all(pickle.loads(pickle.dumps(bins)) == bins for bins in LAYOUTS.values())
    with pytest.raises(ValueError, match="read-only"):
        sm.Bins.auto().edges[0] = 0


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: sm.Bins.auto(100), "power of two"),
        (lambda: sm.Bins.auto(2**40), "power of two"),
        (lambda: sm.Bins.uniform(0), "n_bins"),
        (lambda: sm.Bins.uniform(10**12), "n_bins"),
        (lambda: sm.Bins.uniform(5, 1, 1), "low < high"),
        (lambda: sm.Bins.from_edges([]), "flat list"),
        (lambda: sm.Bins.from_edges([1, 1]), "edge 1 is 1"),
        (lambda: sm.Bins.from_edges([0, np.nan]), "edge 1 is nan"),
        (lambda: sm.MulticlassMetrics(3, lower_is_better=True), "negate y_score"),
        (lambda: sm.MultilabelMetrics(3, curves=False), "for MulticlassMetrics"),
        (lambda: sm.BinaryMetrics(exact="yes"), "True, False or None"),
        (lambda: sm.BinaryMetrics(bins=200), "Bins.uniform"),
        (lambda: sm.BinaryMetrics(thresholds=[np.nan]), "finite"),
        (lambda: sm.BinaryMetrics(on_invalid="ignore"), "'raise' or 'skip'"),
        (lambda: sm.BinaryMetrics(pos_label=1, ignore_label=1), "both"),
        (lambda: sm.MulticlassMetrics(1), "from 2"),
        (lambda: sm.MulticlassMetrics(10**12), "500,000"),
        (lambda: sm.MulticlassMetrics(["a", "a"]), "distinct"),
        (lambda: sm.MulticlassMetrics({"a", "b"}), "order"),
        (lambda: sm.MultilabelMetrics(100_000, bins=sm.Bins.auto()), "fewer bins"),
        (lambda: sm.Segments(sm.BinaryMetrics(), 10**9), "1,000,000"),
    ],
)
def test_bad_settings(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize("slip", [100, [0.1, 0.5], (0, 1), "auto"])
def test_calling_bins_itself_names_the_builders(slip):
    with pytest.raises(TypeError, match=r"Bins\.uniform"):
        sm.Bins(slip)
