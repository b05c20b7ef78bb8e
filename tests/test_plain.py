"""Small work runs in NumPy, so that it need not wait for the compiler, and gives the same."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import streammetrics as sm
from streammetrics import kernels
from streammetrics.kernels import plain
from tests.support import KINDS, blank, cells, draw, filled, python

TIES = st.sampled_from([-np.inf, -1, -0.0, 0.0, 0.5, 1, np.inf])
TABLES = st.sampled_from([32, 64]).flatmap(
    lambda width: arrays(
        f"float{width}",
        st.tuples(st.integers(1, 70), st.sampled_from([2, 3, 31, 32, 40])),
        elements=TIES | st.floats(allow_nan=False, width=width),
    )
)


@given(TABLES, st.integers(0, 99))
def test_outcomes_and_softmax(scores, seed):
    labels = np.random.default_rng(seed).integers(scores.shape[1], size=len(scores))
    np.testing.assert_array_equal(plain.softmax(scores), kernels.softmax(scores))
    found = (loops.outcome_cells(labels, scores, scores) for loops in (plain, kernels))
    np.testing.assert_equal(*found)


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
def test_the_switch_changes_nothing(monkeypatch, kind, settings, weighted):
    def counted(in_numpy):
        m = blank(kind, **settings)
        for seed in range(12):
            monkeypatch.setattr(kernels, "_PATIENCE", math.inf if seed < in_numpy else 0)
            y, s = draw(kind, 9000, seed)
            m.update(y, s, sample_weight=np.arange(9000) % 3 / 4 if weighted else None)
        return cells(m), m.to_bytes(), m.compute(), m.roc_auc_bounds()

    assert counted(0) == counted(5) == counted(12)


@pytest.mark.parametrize("kind", KINDS)
def test_numba_is_imported_once_the_work_adds_up(kind):
    printed = python(
        """
        import sys
        from tests.support import blank, draw
        m, rows = blank(sys.argv[1], from_logits=True), draw(sys.argv[1], 20_000)
        for updates in (2, 110):
            for _ in range(updates):
                m.update(*rows)
            print("numba" in sys.modules, m.compute()["roc_auc"], "numba" in sys.modules)
        """,
        kind,
    )
    early, late = (line.split() for line in printed.splitlines())
    assert (early[::2], late[::2]) == (["False"] * 2, ["True"] * 2)
    expected = filled(blank(kind, from_logits=True), *draw(kind, 20_000)).roc_auc()
    assert [float(early[1]), float(late[1])] == pytest.approx([expected] * 2, abs=1e-12)


@pytest.mark.parametrize("batches", [1, 15])
def test_binary_rows_add_up_only_once(batches):
    printed = python(
        """
        import sys, numpy as np, streammetrics as sm
        rng, m, batches = np.random.default_rng(0), sm.BinaryMetrics(), int(sys.argv[1])
        for scores in rng.random((batches, 1_800_000 // batches), np.float32):
            m.update(rng.integers(2, size=len(scores)), scores)
        print(m.compute()["count"], "numba" in sys.modules)
        """,
        batches,
    )
    assert printed.split() == ["1800000", "False"]


def test_a_small_file_is_evaluated_without_numba(tmp_path):
    y, s = draw(rows=3000)
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.c_[y, s, s**2 + y / 9], "%g", ",", header="y,old,new", comments="")
    printed = python(
        """
        import sys, streammetrics as sm
        print(sm.evaluate(sys.argv[1], label="y", score=["old", "new"]))
        print("numba" in sys.modules)
        """,
        path,
    )
    assert printed.split()[-1] == "False"
