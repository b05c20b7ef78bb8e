"""Every line of the catalog, with each of its arguments, in each task."""

import itertools

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, softmax

import streammetrics as sm
from streammetrics.readouts import catalog
from streammetrics.readouts.confusion import RATES
from tests.oracles import oracle
from tests.support import KINDS, blank, filled

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ARGUMENTS = {
    "threshold": [0.3, 0.62],
    "average": ["weighted", "micro", "none"],
    "max_fpr": [0.3],
    "top_k": [2],
    "beta": [2],
    "weights": ["quadratic"],
    "n_bins": [3],
    "fp": [0.5],
    "fn": [10],
    "prevalence": [0.01],
    "top": [3],
    "strategy": ["quantile", "logit"],
}
GOALS = [f"{a}@{b}={limit}" for a, b in itertools.permutations(RATES, 2) for limit in (0.3, 0.8)]
GRIDS = [sm.Bins.uniform(1), sm.Bins.uniform(3), sm.Bins.uniform(7), sm.Bins.auto(2)]


def names(kind):
    found = [f"{rate}@top=7" for rate in RATES] if kind == "binary" else []
    for name in catalog.names_for(kind):
        if (line := catalog.CATALOG[name]).estimate:
            arguments = catalog.arguments_of(line, kind)
            found += [name, *(f"{name}@{a}={v}" for a in arguments for v in ARGUMENTS[a])]
    return found


OF_ANY_CLASS = ["fpr@tpr=0.95", "ks", "normalized_entropy", "cost@fn=3", "f1@threshold=0.3", "tp"]
OF_ANY_CLASS += ["recall@top=5", "min_cost", "ndcg@top=3"]
WHICH = ["", "@class=1", "@average=weighted", "@average=micro", "@average=none"]
BY_CLASS = list(map("".join, itertools.product(OF_ANY_CLASS, WHICH)))
BY_ROW = [f"{rate}@average=samples" for rate in ("precision", "recall", "f1")]


def with_some_goals(kind, seed):
    if kind == "binary":
        return names(kind) + GOALS[seed % 12 :: 12]
    return names(kind) + BY_CLASS[seed % 12 :: 12] + BY_ROW * (kind == "multilabel")


def is_a_count(name):
    return name.partition("@")[0] in ("tp", "fp", "fn", "tn")


def sample(kind, seed):
    """Few rows or many, a good model or a reversed one, with and without ties and weights."""
    rng = np.random.default_rng(seed)
    rows, skill = rng.choice([9, 40, 300]), rng.choice([-1, 0.5, 3])
    if kind == "multiclass":
        y = np.append([0, 1, 2], rng.integers(3, size=rows - 3))
        s = softmax(rng.normal(skill * np.eye(3)[y]), axis=1)
    else:
        y = rng.random(rows if kind == "binary" else (rows, 3)) < rng.uniform(0.1, 0.7)
        y[0], y[1] = True, False
        s = expit(rng.normal(skill * (y - 0.5)).round(rng.choice([0, 9])) + 0.01)
    return y, s, rng.uniform(1, 4, rows) if seed % 2 else None


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_exact_values_equal_their_oracles(kind, seed):
    y, s, w = sample(kind, seed)
    m = filled(blank(kind), y, s, sample_weight=w)
    for name, value in m.compute(metrics=with_some_goals(kind, seed)).items():
        if (expected := oracle(name, y, s, w)) is not None:
            assert value == approx(expected, abs=1e-9, nan_ok=True), name
        np.testing.assert_array_equal(m.bounds(name), (value, value), name)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", KINDS)
def test_the_unbinned_value_is_inside_the_bounds(kind, seed):
    y, s, w = sample(kind, seed)
    wanted = with_some_goals(kind, seed)
    unbinned = filled(blank(kind), y, s, sample_weight=w).compute(metrics=wanted)
    for bins in GRIDS:
        m = filled(blank(kind, bins=bins), y, s, sample_weight=w)
        for name, value in m.compute(metrics=wanted).items():
            low, high = m.bounds(name)
            for inside in (unbinned[name], value):
                held = (low - 1e-12 <= inside) & (inside <= high + 1e-12)
                assert np.all(held | np.isnan(inside)), (name, bins, low, inside, high)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_an_interval_holds_the_bounds_has_width_and_names_its_ends(kind, seed):
    y, s, w = sample(kind, seed)
    m = filled(blank(kind, bins=GRIDS[2] if seed > 1 else None), y, s, sample_weight=w)
    for name in with_some_goals(kind, seed):
        (low, high), (least, most) = m.interval(name), m.bounds(name)
        inside = (low <= least) & (most <= high) & ((low < high) | (name in GOALS))
        assert np.all(inside | np.isnan(least)), (name, low, least, most, high)
        ends = m.compute(metrics=[f"{name}.low", f"{name}.high"])
        np.testing.assert_allclose([*ends.values()], (low, high), 1e-12, 1e-15, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_repeat_counts_are_rows_and_the_unit_of_other_weights_is_nothing(kind):
    y, s, _ = sample(kind, 2)
    repeats = np.arange(len(y)) % 3 + 1
    rows = filled(blank(kind), y.repeat(repeats, 0), s.repeat(repeats, 0))
    grouped = filled(blank(kind, frequency_weights=True), y, s, sample_weight=repeats)
    light, heavy = (filled(blank(kind), y, s, sample_weight=repeats * u) for u in (2**-20, 2**20))
    for name in names(kind):
        np.testing.assert_allclose(
            grouped.interval(name), rows.interval(name), 1e-9, 1e-12, err_msg=name
        )
        if "top=" not in name and "quantile" not in name:
            ends = np.multiply(light.interval(name), 2**40 if is_a_count(name) else 1)
            np.testing.assert_allclose(ends, heavy.interval(name), 1e-9, 1e-12, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_no_rows_give_nan(kind):
    for name in with_some_goals(kind, 0):
        np.testing.assert_array_equal(blank(kind).bounds(name), 0 if is_a_count(name) else np.nan)
        assert np.isnan(blank(kind).interval(name)).all(), name


def test_without_curves_the_figures_of_the_matrix_are_the_same():
    y, s, w = sample("multiclass", 1)
    whole, matrix = (
        filled(blank("multiclass", curves=curves), y, s, sample_weight=w)
        for curves in (True, False)
    )
    for name in names("matrix"):
        np.testing.assert_allclose(
            matrix.interval(name), whole.interval(name), 1e-9, 1e-12, err_msg=name
        )


@pytest.mark.parametrize("kind", KINDS)
def test_todays_lines_have_oracles(kind):
    rows = sample(kind, 0)
    assert [n for n in names(kind) if oracle(n, *rows) is None and "strategy" not in n] == []
