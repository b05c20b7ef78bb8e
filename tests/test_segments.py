import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from tests.support import KINDS, assert_close, binary, blank, draw, filled


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_segment_equals_its_own_accumulator(kind, weighted):
    y, s = draw(kind, 60_000)
    rng = np.random.default_rng(0)
    key, shown = rng.geometric(0.4, len(y)), rng.random(len(y)) < 0.9
    w = rng.integers(1, 4, len(y)) if weighted else None
    g = sm.Segments(blank(kind))
    for rows in np.array_split(np.arange(len(y)), 7):
        weights = w[rows] if weighted else None
        g.update(y[rows], s[rows], key=key[rows], mask=shown[rows], sample_weight=weights)
    assert g.keys() == sorted(set(key[shown]))
    for name, segment in g.items():
        assert segment == filled(blank(kind), y, s, sample_weight=w, mask=shown & (key == name))
    assert g.total() == filled(blank(kind), y, s, sample_weight=w, mask=shown)


def test_null_keys_are_one_segment():
    g = sm.Segments(sm.BinaryMetrics())
    for key in ([None, "a"], [np.nan, 1.0], pd.array([None, 1]), pd.Series([pd.NaT, pd.NaT])):
        g.update([0, 1], [0.1, 0.9], key=key)
    g.update(1, 0.5, key=None)
    g.update(1, 0.5, key="a")
    assert {key: g[key].count for key in g} == {1: 2, "a": 2, None: 6}
    assert None in g


def test_later_keys_overflow_and_the_total_stays_exact():
    y, s = draw(rows=8)
    g = filled(sm.Segments(sm.BinaryMetrics(), 2), y, s, key=[9, 9, 5, 1, 5, 2, 9, 1])
    assert (g.keys(), g.overflow.count, g.total()) == ([5, 9], 3, binary(y, s))
    both = g + filled(g.empty(), y, s, key=7)
    assert both == filled(g.empty(), y, s, key=7) + g
    assert (len(both), both.total()) == (2, binary(y, s) + binary(y, s))


def test_segments_merge_in_any_order_and_across_thresholds():
    y, s = draw()
    key = np.arange(500) // 100

    def part(rows, thresholds):
        g = sm.Segments(sm.BinaryMetrics(thresholds=thresholds))
        return filled(g, y[rows], s[rows], key=key[rows])

    a, b = part(slice(250), [0.3, 0.6]), part(slice(250, None), [0.6])
    assert a + b == b + a == part(slice(None), [0.6])


def test_a_bad_batch_changes_nothing_and_skips_stay_with_their_segment():
    g = sm.Segments(sm.BinaryMetrics())
    for arguments, cause in [
        ({"key": ["a", "b"]}, "y_score"),
        ({"key": ["a"] * 3}, "key has shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            g.update([0, 1], [0.1, np.nan], **arguments)
    with pytest.raises(ValueError, match="key must be text"):
        g.update([0], [0.1], key=[object()])
    with pytest.raises(TypeError, match="needs a Window"):
        g.update([0], [0.1], key="a", time=5)
    assert g == g.empty()
    g = filled(
        sm.Segments(sm.BinaryMetrics(on_invalid="skip")), [0, 1], [0.1, np.nan], key=["a", "b"]
    )
    assert (g["a"].skipped, g["b"].skipped, g.skipped, g.count) == (0, 1, 1, 1)


def test_small_segments_are_sparse_and_large_ones_bounded():
    y, s = draw(rows=100_000)
    assert filled(sm.Segments(sm.BinaryMetrics()), y, s, key=np.arange(100_000) % 1000).nbytes < 2e6
    g, spread = sm.Segments(sm.BinaryMetrics()), np.random.default_rng(0).lognormal(0, 9, 100_000)
    for _ in range(20):
        g.update(y, spread * (1 - 2 * (s > 0.5)), key="one")
    assert g.nbytes <= 1e6


@pytest.mark.parametrize("timed", [sm.Window, sm.Decay])
@pytest.mark.parametrize("kind", KINDS)
def test_segments_of_windows_and_decays(kind, timed):
    y, s = draw(kind)
    key, time = np.arange(500) % 3, np.linspace(0, 3000, 500)
    g = filled(sm.Segments(timed(blank(kind))), y, s, key=key, time=time)
    g = sm.from_bytes(g.to_bytes())
    assert_close(g.total().view(3000), filled(timed(blank(kind)), y, s, time=time).view(3000))
    assert_close(
        g[1].view(3000), filled(timed(blank(kind)), y, s, time=time, mask=key == 1).view(3000)
    )
