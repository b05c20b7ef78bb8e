import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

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


def users(rows=3000):
    y, s = draw(rows=rows)
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"y": y, "s": s.round(2), "w": rng.random(rows), "user": rng.integers(400, size=rows)}
    )


@cache
def aucs_of_users(weighted):
    rows = users() if weighted else users().assign(w=1.0)
    groups = [group for _, group in rows.groupby("user") if group.y.nunique() == 2]
    return groups, [roc_auc_score(u.y, u.s, sample_weight=u.w) for u in groups]


@pytest.mark.parametrize("weights", ["rows", "equal", "positives"])
@pytest.mark.parametrize("held", ["unsplit", "batches", "split", "loaded", "single rows", "binned"])
def test_the_mean_over_segments_equals_a_groupby(held, weights):
    rows = users()
    g = sm.Segments(sm.BinaryMetrics(exact=False if held == "binned" else None))
    if held == "single rows":
        for y, s, _, user in rows.itertuples(index=False):
            g.update(y, s, key=user)
    for i in range({"unsplit": 1, "single rows": 0}.get(held, 5)):
        some = rows[i :: 1 if held == "unsplit" else 5]
        g.update(some.y, some.s, key=some.user, sample_weight=some.w)
        g = {"split": g.copy, "loaded": lambda g=g: sm.from_bytes(g.to_bytes())}.get(
            held, lambda g=g: g
        )()
    groups, aucs = aucs_of_users(weighted=held != "single rows")
    sizes = [{"rows": u.w.sum(), "equal": 1, "positives": u.y @ u.w}[weights] for u in groups]
    with warnings.catch_warnings(action="ignore", category=sm.BinningWarning):
        for statistic in ("roc_auc", lambda m: m.roc_auc()):
            assert g.mean(statistic, weights) == pytest.approx(
                np.average(aucs, weights=sizes), abs=1e-12
            )
        assert g.mean("average_precision") == pytest.approx(g.mean(lambda m: m.average_precision()))


def test_the_mean_with_a_segment_too_large_to_be_exact_and_with_none():
    y, s = draw(rows=100_000)
    key = np.minimum(np.arange(100_000) // 5000, 3)
    g = filled(sm.Segments(sm.BinaryMetrics(lower_is_better=True), 5000), y, s, key=key)
    assert g.mean(weights="equal") == pytest.approx(np.mean([g[k].roc_auc() for k in g]), abs=1e-15)
    assert np.isnan(g.empty().mean())


def test_the_mean_refuses_overflow():
    rows = users()
    g = filled(sm.Segments(sm.BinaryMetrics(), 300), rows.y, rows.s, key=rows.user)
    with pytest.raises(ValueError, match="found no segment.*above 300"):
        g.mean()


def test_a_merge_touches_only_the_keys_that_it_adds(monkeypatch):
    from streammetrics.stores.segmented import Segmented

    shards = [
        filled(sm.Segments(sm.BinaryMetrics(), 5000), [0, 1], [0.1, 0.9], key=[i, -i])
        for i in range(500)
    ]
    monkeypatch.setattr(
        Segmented,
        "by_key",
        lambda parts: (
            pytest.fail("all keys") if parts.size > 2 else {**parts._older, **parts._newer}
        ),
    )
    assert (len(total := sm.merge(shards)), total.count) == (999, 1000)


def test_names_are_kept_and_keys_must_fit_them():
    y, s = draw(rows=6)
    country, device = ["de", "de", "fr", None, "fr", "de"], [1, 2, 1, 1, 1, 1]
    named = sm.Segments(sm.BinaryMetrics(), names=["country", "device"])
    expected = filled(named.empty(), y, s, key=list(zip(country, device, strict=True)))
    assert (expected["de", 1].count, expected[None, 1].count, len(expected)) == (2, 1, 4)
    columns = {"device": device, "other": y, "country": country}
    for key in (columns, pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)):
        assert filled(named.empty(), y, s, key=key) == expected
    assert filled(named.empty(), y, s, key={"country": "de", "device": device}).keys() == [
        ("de", 1),
        ("de", 2),
    ]
    for row in zip(y.tolist(), s.tolist(), country, device, strict=True):
        named.update(*row[:2], key=row[2:])
    assert named == expected
    assert sm.from_bytes(named.to_bytes()).names == ("country", "device")
    for key, cause in [
        ("de", "one part for each"),
        (("de", 1, 2), "one part for each"),
        ({"country": "de"}, "no column 'device'"),
        ({"country": ["de"], "device": [1, 2]}, "differ in shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            named.update(1, 0.5, key=key)
    assert named == expected
    one = filled(sm.Segments(sm.BinaryMetrics(), names="country"), y, s, key=columns)
    assert (one.names, one.keys()) == (("country",), ["de", "fr", None])


@pytest.mark.parametrize("names", [[], ["a", "a"], [1], [""], 5])
def test_bad_names(names):
    with pytest.raises(ValueError, match="names must be distinct text"):
        sm.Segments(sm.BinaryMetrics(), names=names)


def test_unnamed_segments_merge_with_named_ones_but_other_names_do_not():
    plain, country, region = (
        filled(sm.Segments(sm.BinaryMetrics(), names=names), *draw(), key="de")
        for names in (None, ["country"], ["region"])
    )
    assert plain + country == country + plain == country + country
    with pytest.raises(ValueError, match="differ in names"):
        country + region
    region.load_state_dict(plain.state_dict())
    assert region.names == ("region",)


@pytest.mark.parametrize("timed", [sm.Window, sm.Decay])
def test_keys_that_left_make_room(timed):
    y, s = draw(rows=1000)
    g = filled(sm.Segments(timed(sm.BinaryMetrics())), y, s, key=np.arange(1000), time=0)
    old = g.copy()
    g.update([0, 1], [0.1, 0.9], key=[7, "soon"], time=3000)
    assert "soon" not in g
    g.update([0, 1], [0.1, 0.9], key=[8, "new"], time=13_000)
    assert g.keys() == [*[7] * (timed is sm.Decay), 8, "new"]
    total = g.total()
    assert total.count + getattr(total, "expired", 0) == 1004
    recent = filled(g.empty(), [0, 1], [0.1, 0.9], key=["x", "y"], time=13_000)
    assert old + recent == recent + old
    assert (old + recent).keys() == ["x", "y"]


@pytest.mark.parametrize("timed", [sm.Window, sm.Decay])
def test_snapshots_leave_out_loaded_rows_of_a_key_that_left_and_came_back(timed, tmp_path):
    template = sm.Segments(timed(sm.BinaryMetrics(on_invalid="skip")), 2)
    rows = [0, 1, 1, 1], [0.1, 0.9, np.nan, 0.5]
    g = sm.from_bytes(filled(template, *rows, key=["a", "a", "a", "b"], time=0).to_bytes())
    with sm.Snapshots(g, tmp_path):
        g.update([1], [0.5], key="c", time=20_000)
        g.update([1], [0.5], key="a", time=20_000)
    written = sm.load_folder(tmp_path)
    assert (written.keys(), written.count, written.skipped) == (["a", "c"], 2, 0)
    assert getattr(written.total(), "expired", 0) == 0


@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_snapshots_keep_the_weight_of_a_key_that_is_back_with_as_many_rows(kind, returns, tmp_path):
    (y, s), live = draw(kind), sm.Segments(sm.Decay(blank(kind), 1), max_segments=1)
    with sm.Snapshots(live, tmp_path):
        live.update(y, s, key="a", time=1e9)
    with sm.Snapshots(live, tmp_path):
        live.update(y, s, key="b", time=1e9 + (30 if returns else 10))
        if returns:
            live.update(y, s, key="a", time=1e9 + 60)
    stored, direct = (each.total().view(1e9 + 60) for each in (sm.load_folder(tmp_path), live))
    assert stored.count == direct.count
    assert stored.positives == pytest.approx(direct.positives)
