import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammetrics as sm
from tests.stored import Named
from tests.support import KINDS, assert_close, binary, blank, draw, filled


@given(st.sampled_from(KINDS), st.lists(st.integers(0, 60), min_size=2, max_size=2), st.booleans())
def test_merge_laws(kind, cuts, through_bytes):
    y, s = draw(kind, 60)
    parts = zip(np.split(y, sorted(cuts)), np.split(s, sorted(cuts)), strict=True)
    a, b, c = (filled(blank(kind), *part) for part in parts)
    if through_bytes:
        a, c = sm.from_bytes(a.to_bytes()), sm.from_bytes(c.to_bytes())
    whole, before = filled(blank(kind), y, s), a.copy()
    assert (a + b) + c == a + (b + c) == c + a + b == sm.merge(iter([b, c, a])) == whole
    assert sum([a, b, c]) == whole
    assert a + a.empty() == a.empty() + a == a == before


@pytest.mark.parametrize("kind", KINDS)
def test_weighted_and_unweighted_mix(kind):
    y, s = draw(kind)
    w = np.append(np.ones(200), np.linspace(0, 3, 300))
    a = filled(blank(kind), y[:200], s[:200])
    b = filled(blank(kind), y[200:], s[200:], sample_weight=w[200:])
    whole = filled(blank(kind), y, s, sample_weight=w)
    for mixed in (a + b, b + a, filled(b.copy(), y[:200], s[:200])):
        assert_close(mixed, whole)


@pytest.mark.parametrize("kind", KINDS)
def test_a_deploy_can_move_its_threshold(kind):
    y, s = draw(kind, 5000)
    a = filled(blank(kind, thresholds=[0.3, 0.7]), y[:2000], s[:2000])
    b = filled(blank(kind, thresholds=[0.7, 0.61], on_invalid="skip"), y[2000:], s[2000:])
    assert a + b == b + a == filled(blank(kind, thresholds=[0.7]), y, s)
    assert filled(a + b, y, s).count == 10_000
    assert (a.thresholds, (a + b).thresholds) == ((0.3, 0.7), (0.7,))


@pytest.mark.parametrize(
    ("a", "b", "named"),
    [
        (blank("binary"), blank("binary", bins=sm.Bins.auto(128)), "bins"),
        (blank("binary"), blank("binary", from_logits=True), "from_logits"),
        (blank("binary"), blank("binary", pos_label="x"), "pos_label"),
        (blank("binary"), blank("binary", ignore_label=9), "ignore_label"),
        (blank("binary"), blank("binary", frequency_weights=True), "frequency_weights"),
        (blank("multiclass"), blank("multilabel"), "kind"),
        (sm.MulticlassMetrics(["a", "b"]), sm.MulticlassMetrics(["b", "a"]), "classes"),
        (sm.Window(blank("binary")), sm.Window(blank("binary"), step=30), "step"),
        (sm.Decay(blank("binary"), 5), sm.Decay(blank("binary"), 6), "half_life"),
        (sm.Segments(blank("binary")), sm.Segments(sm.Window(blank("binary"))), "kind"),
    ],
)
def test_other_differences_are_named(a, b, named):
    assert a != b
    with pytest.raises(ValueError, match=f"differ in {named}"):
        a += b


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: sm.merge([m])],
)
def test_copies_are_independent(duplicate):
    m = binary(*draw())
    twin = duplicate(m)
    assert twin == m
    twin.update(1, 0.5)
    twin += twin
    assert (m.count, twin.count) == (500, 1002)
    twin.reset()
    assert twin == m.empty()
    assert twin.nbytes == 0


def test_counts_cannot_wrap():
    power, full = binary([1], [0.5]), sm.BinaryMetrics()
    for bit in range(63):
        full += power
        power = power + power if bit < 62 else power
    assert full.positives == full.count == 2**63 - 1
    for overflow in (
        lambda: full + power,
        lambda: full.update(1, 0.5),
        lambda: full.update([1], [0.5]),
    ):
        with pytest.raises(ValueError, match="overflow"):
            overflow()
    assert sm.from_bytes(full.to_bytes()).positives == 2**63 - 1


def test_merging_nothing_says_so():
    with pytest.raises(ValueError, match="nothing to merge"):
        sm.merge([])


def test_a_subclass_keeps_its_attributes():
    m = filled(Named("fraud"), *draw())
    twins = [m.copy(), m + m.empty(), sum([m]), copy.deepcopy(m), pickle.loads(pickle.dumps(m))]
    twins += [filled(sm.Segments(m), *draw(), key=1)[1], filled(sm.Window(m), *draw()).view()]
    assert [(type(twin), twin.name, twin) for twin in twins] == [(Named, "fraud", m)] * 7
    assert copy.deepcopy(m).notes is not m.notes
    assert type(sm.from_bytes(m.to_bytes())) is sm.BinaryMetrics


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_many_exact_scores_join_a_binned_total(kind, weighted):
    y, s = draw(kind, rows=100_000)
    weights = np.arange(len(y)) % 3 + 1 if weighted else None
    binned, exact = (
        filled(blank(kind), y[part], s[part], sample_weight=weights[part] if weighted else None)
        for part in (slice(90_000), slice(90_000, None))
    )
    assert (binned.is_exact, exact.is_exact) == (False, True)
    assert binned + exact == exact + binned == filled(blank(kind), y, s, sample_weight=weights)
