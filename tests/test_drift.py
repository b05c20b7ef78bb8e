"""Drift's p-value, against SciPy and against simulation."""

import copy
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import streammetrics as sm
from streammetrics.readouts.drift import SIGNIFICANT, least
from tests.support import ROOT, blank, draw, filled


def scores(values, **keywords):
    return filled(sm.ScoreHistogram(), values, **keywords)


@pytest.mark.parametrize("shift", [0, 0.02, 0.1, 0.3])
def test_the_p_value_is_that_of_the_two_sample_test(shift):
    rng = np.random.default_rng(0)
    before, after = rng.normal(size=3000), rng.normal(shift, size=2000)
    found, exact = sm.drift(scores(before), scores(after)), stats.ks_2samp(before, after)
    assert found.p_value == approx(stats.kstwobign.sf(exact.statistic * 1200**0.5), rel=1e-9)
    assert np.log(found.p_value) == approx(np.log(exact.pvalue), rel=0.03, abs=0.02)


def test_few_rows_give_a_large_psi_but_no_small_p_value():
    rng = np.random.default_rng(0)
    found = [sm.drift(scores(rng.random(30)), scores(rng.random(30))) for _ in range(400)]
    assert np.mean([each.psi > 0.25 for each in found]) > 0.9
    assert np.mean([each.p_value < 0.05 for each in found]) < 0.06
    assert min(each.p_value for each in found) > SIGNIFICANT


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_weights_are_not_taken_for_rows(scale):
    rng = np.random.default_rng(0)

    def p_value(shift):
        weighted = scores(
            rng.normal(shift, size=500), sample_weight=scale * rng.lognormal(size=500)
        )
        return sm.drift(scores(rng.normal(size=500)), weighted).p_value

    assert np.mean([p_value(0) < 0.05 for _ in range(200)]) < 0.08
    assert p_value(1) < 1e-6


def test_a_p_value_for_each_class_and_one_for_all():
    y, s = draw("multiclass")
    reference, current = (
        filled(blank("multiclass"), y, s),
        filled(sm.ScoreHistogram(3), s ** [1, 1, 2]),
    )
    found, moved = sm.drift(reference, current), sm.drift(reference[2], current[2]).p_value
    assert found.p_value.tolist() == [1, 1, moved]
    assert least(found.p_value) == 3 * moved < 1e-9
    assert np.isnan(least(sm.drift(reference, current.empty()).p_value))


def test_drift_is_still_a_tuple_of_three():
    found = sm.drift(scores([0.1, 0.2, 0.3, 0.4]), scores([0.3, 0.4, 0.5, 0.6]))
    psi, ks, distance = found
    assert found._asdict() == {"psi": psi, "ks": ks, "jensen_shannon": distance}
    assert repr(found).startswith("Drift(psi=")
    for twin in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found)):
        assert (twin, twin.p_value) == (found, found.p_value)
    released = pickle.loads((ROOT / "tests/format_1/results.pickle").read_bytes())["tuples"][-1]
    assert np.isnan(released.p_value)
