"""NumPy counts until the compiled loops are ready, and gives the same."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import streammetrics as sm
from streammetrics import kernels
from streammetrics.inputs.ids import fingerprints
from streammetrics.inputs.predictions import softmax
from streammetrics.kernels import compiled, plain
from streammetrics.stores.sorting import sorted_cells
from tests.support import KINDS, blank, cells, draw, filled

TIES = st.sampled_from([-np.inf, -1, -0.0, 0.0, 0.5, 1, np.inf])
TABLES = st.sampled_from([32, 64]).flatmap(
    lambda width: arrays(
        f"float{width}",
        st.tuples(st.integers(1, 70), st.sampled_from([2, 3, 31, 32, 40])),
        elements=TIES | st.floats(allow_nan=False, width=width),
    )
)


def use(loops, names=plain.__all__):
    vars(kernels).update({name: getattr(loops, name) for name in names})


def both_ways(work):
    try:
        return [use(loops) or work() for loops in (plain, compiled)]
    finally:
        use(compiled)


def test_each_kernel_has_a_numpy_function():
    assert plain.__all__ == compiled.__all__


@given(TABLES, st.integers(0, 99))
def test_outcomes_and_softmax(scores, seed):
    labels = np.random.default_rng(seed).integers(scores.shape[1], size=len(scores))

    def work():
        found = np.empty((len(scores), 2), int), scores[:, :1].copy(), scores[:, :1] > 0
        return kernels.outcome_cells(labels, scores, scores, *found), found, softmax(scores)

    np.testing.assert_equal(*both_ways(work))


@given(TABLES, st.integers(0, 99))
def test_sorted_cells(scores, seed):
    sides = np.random.default_rng(seed).random(scores.size) < 0.5
    found = both_ways(lambda: sorted_cells(sides, scores.ravel()))
    np.testing.assert_equal(*((each.keys, each.counts) for each in found))


@given(st.lists(st.binary(max_size=300)), st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_fingerprints(texts, numbers):
    every = texts, np.array(numbers, np.int64), np.array(numbers, np.int64).view(np.uint64)
    np.testing.assert_equal(*both_ways(lambda: list(map(fingerprints, every))))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("default_label", [None, 0])
@pytest.mark.parametrize("capacity", [90, 10_000])
def test_a_join_may_change_sides_at_any_call(capacity, default_label):
    """Ids repeat within batches and across them, and some come too late."""

    def joined(turns):
        join = sm.LabelJoin(sm.BinaryMetrics(), 5, capacity, default_label)
        rng, states = np.random.default_rng(0), []
        for step, loops in zip(range(60), itertools.cycle(turns)):
            use(loops)
            ids, times = rng.integers(900, size=(2, 150)), step + rng.integers(-7, 3, 150)
            join.predict(ids[0], rng.random(150), time=times + 10)
            join.label(ids[1], rng.integers(2, size=150))
            states.append(join.to_bytes())
        assert min(join.matched, join.duplicates, join.unmatched) > 100
        return states

    assert joined([plain]) == joined([plain, compiled]) == joined([compiled])


@given(TABLES, st.booleans())
def test_top_columns(scores, with_nan):
    scores[0, -1] = np.nan if with_nan else scores[0, -1]
    tops = np.empty((4, len(scores)), np.int32)
    for i, loops in enumerate([plain, kernels]):
        loops.top_of_rows(scores, tops[i])
        loops.top_of_planes(scores.T.copy(), tops[i + 2])
    assert (tops == tops[0]).all()


@given(st.integers(0, 200), st.sampled_from([0.02, 0.5, 1]), st.booleans(), st.integers(0, 99))
def test_sums(length, share, weighted, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(9, size=(2, length)) * (rng.random((2, length)) < [[0.7], [share]])
    counts = counts * rng.random(counts.shape) if weighted else counts
    columns = np.array([0, length // 3]), np.array([length // 3, length])
    counts[:, seed % 50 : seed % 50 + 1] *= 99  # A true tie.
    for places in (np.arange(0), np.cumsum(rng.integers(1, 3, length))):
        for units in (np.zeros((2, 2)), np.ones((2, 2))):
            arguments = *counts, *columns, 1.0, True, True, places, units
            found = (loops.ranking_sums(*arguments) for loops in (plain, kernels))
            np.testing.assert_allclose(*found, rtol=1e-12)
    found = (loops.placement_sums(*counts, 0.7, 50.0, 20.0) for loops in (plain, kernels))
    np.testing.assert_allclose(*found, rtol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "settings", [{}, {"exact": False}, {"from_logits": True}, {"bins": sm.Bins.uniform(10)}]
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_switch_changes_nothing(kind, settings, weighted):
    def counted(each_time):
        m, order = blank(kind, **settings), np.random.default_rng(0).permutation(plain.__all__)
        use(plain)
        for seed in range(12):
            use(compiled, order[: each_time * (seed + 1)])
            y, s = draw(kind, 9000, seed)
            m.update(y, s, sample_weight=np.arange(9000) % 3 / 4 if weighted else None)
        return cells(m), m.to_bytes(), m.compute(), m.roc_auc_bounds()

    assert counted(0) == counted(2) == counted(99)


@pytest.mark.parametrize("change", [np.round, lambda s: 700 + s / 99, lambda s: s - 50])
def test_tied_narrow_and_signed_scores_in_segments(change):
    y, s = draw(rows=300_000)

    def counted():
        m, keys = sm.Segments(sm.BinaryMetrics()), np.arange(len(y)) % 2
        return [cells(filled(m, y, change(s * 100 + turn), key=keys)) for turn in range(2)]

    first, second = both_ways(counted)
    assert first == second
