"""What the monitor concludes, against direct computation and against simulated faults."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics.analysis.findings import finite
from streammetrics.analysis.status import status
from tests.stored import examples
from tests.support import KINDS, binary, blank, draw, filled
from tests.traffic import START, Model, Service

HEALTHY = Model(prevalence=0.1)


def status_of(service, reference=None, **keywords):
    return status(service.rows, service.scores, reference, now=service.now, **keywords)


def noticed(found):
    return [(each["segment"], each["what"]) for each in found["attention"]]


def test_figures_equal_direct_computation():
    rng = np.random.default_rng(2)
    (y, s), (old_y, old_s) = draw(rows=6000), draw(rows=2000, seed=1)
    t, key, labelled = (
        START + rng.uniform(0, 3600, 6000),
        rng.integers(2, size=6000),
        rng.random(6000) < 0.5,
    )
    rows = filled(
        sm.Segments(sm.Window(sm.BinaryMetrics(thresholds=[0.6]))),
        y,
        s,
        key=key,
        time=t,
        mask=labelled,
    )
    scores = filled(sm.Segments(sm.Window(sm.ScoreHistogram())), s, key=key, time=t)
    old_key = np.arange(2000) % 2
    reference = filled(sm.Segments(sm.BinaryMetrics(thresholds=[0.6])), old_y, old_s, key=old_key)
    found = status(rows, scores, reference, asked=["mcc"], now=START + 3599)
    assert found["spans"]["rows"] == {
        "window": [START, START + 3600],
        "latest": [START + 3300, START + 3600],
    }
    for figures, among, old, tests in [
        (found, True, True, 1),
        (found["segments"][1], key == 1, old_key == 1, 2),
    ]:
        for scope, since in (("window", 0), ("latest", 3300)):
            at, mine = among & (t >= START + since), figures[scope]
            direct, baseline = (
                binary(y, s, mask=at & labelled, thresholds=[0.6]),
                binary(old_y, old_s, mask=old, thresholds=[0.6]),
            )
            assert mine["metrics"]["roc_auc"] == approx(
                roc_auc_score(y[at & labelled], s[at & labelled])
            )
            assert (
                mine["metrics"]["roc_auc_score_low"] == direct.roc_auc_interval(method="score").low
            )
            assert mine["readouts"] == direct.compute(metrics=["mcc"])
            assert (mine["scores"], mine["distinct_scores"]) == (at.sum(), at.sum())
            assert mine["flagged"] == approx(np.mean(s[at] >= 0.6))
            test = stats.ks_2samp(old_s[old & (old_s == old_s)], s[at], method="asymp")
            assert mine["drift"]["ks"] == approx(test.statistic)
            assert mine["drift"]["p_value"] == approx(min(tests * test.pvalue, 1), abs=0.05)
            expected = sm.estimate(baseline, filled(sm.ScoreHistogram(), s[at]))
            assert mine["estimate"]["roc_auc"] == approx(expected.roc_auc())
    assert found["attention"] == []


@pytest.mark.parametrize("with_reference", [True, False])
def test_a_shift_in_the_last_five_minutes_of_an_hour(with_reference):
    rng = np.random.default_rng(0)
    service = (
        Service(rng, lag=10).run(HEALTHY, 55).run(replace(HEALTHY, shifted=HEALTHY.segments), 5)
    )
    found = status_of(service, HEALTHY.reference(rng) if with_reference else None)
    window, latest = found["window"]["drift"], found["latest"]["drift"]
    assert window["psi"] < 0.1 < 0.25 < latest["psi"]
    assert (window["drifted"], latest["drifted"], latest["since"]) == (False, True, START + 3300)
    assert (
        found["latest"]["estimate"]["prevalence"] > 1.5 * found["window"]["metrics"]["prevalence"]
    )
    assert sorted(noticed(found)[1:]) == [(name, "drifted") for name in HEALTHY.segments]


@pytest.mark.parametrize("with_reference", [True, False])
def test_a_segment_that_fell_for_the_last_twelve_minutes(with_reference):
    rng = np.random.default_rng(0)
    service = Service(rng).run(HEALTHY, 48).run(replace(HEALTHY, blind=("fr",)), 12)
    found = status_of(service, HEALTHY.reference(rng) if with_reference else None)
    fall = found["segments"][1]["fall"]
    assert found["segments"][1]["window"]["metrics"]["roc_auc"] > 0.82
    since = sm.merge(step for _, step in service.rows["fr"].history()[-12:])
    assert (fall["before"], fall["after"]) == approx((0.9, since.roc_auc()), abs=0.015)
    assert fall["since"] == START + 48 * 60
    assert [each for each in noticed(found) if each[0]] == [("fr", "fell")]


@pytest.mark.parametrize("step", [60, 2, 1])
@pytest.mark.parametrize("kind", ["binary", "multilabel"])
def test_a_fall_is_found_in_steps_of_one_row(kind, step):
    (y, s), t = draw(kind, 1800), np.linspace(0, 3599, 1800)
    healthy = filled(sm.Window(blank(kind), 3600, step), y, s, time=t)
    assert status(healthy, now=3599)["attention"] == []
    y[900:] = y[900:][::-1]
    fall = status(filled(healthy.empty(), y, s, time=t), now=3599)["fall"]
    assert fall["fell"]
    assert fall["since"] == approx(1800, abs=300)
    assert fall["after"] == approx(0.5, abs=0.06)


def test_a_reference_with_few_positives_or_no_labels_hides_no_fall():
    rng = np.random.default_rng(0)
    service = Service(rng).run(HEALTHY, 20).run(replace(HEALTHY, blind=HEALTHY.segments), 10)
    y, s, _ = HEALTHY.draw(rng, 20)
    for reference in (binary(y, s), filled(sm.ScoreHistogram(), s)):
        fall = status_of(service, reference)["fall"]
        assert (fall["fell"], fall["against"]) == (True, "earlier steps")


def test_segments_are_not_held_to_the_total_of_a_reference():
    rng, model = np.random.default_rng(0), replace(HEALTHY, shifted=("us",))
    found = status_of(Service(rng).run(model, 60), model.reference(rng).total())
    assert found["window"]["drift"]["against"] == found["fall"]["against"] == "the reference"
    assert {each["latest"]["drift"]["against"] for each in found["segments"]} == {"earlier steps"}
    assert found["attention"] == []


@pytest.mark.parametrize(
    "model",
    [Model(50, 0.01), Model(500, 0.01, 2.8, noise=0.05), Model(10, 0.5, 0.5), Model(100, 0.3, 4)],
)
@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize("trials", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_p_value_of_a_fall_is_not_too_small(model, with_reference, trials):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(trials):
        y, s, _ = model.draw(rng, 60 * model.rows)
        window = filled(sm.Window(sm.BinaryMetrics()), y, s, time=np.linspace(0, 3599, len(y)))
        reference = binary(*model.draw(rng, len(y) // 2)[:2]) if with_reference else None
        if fall := status(window, None, reference, now=3599)["fall"]:
            p_values.append(fall["p_value"])
    assert len(p_values) > trials / 2
    assert np.mean(np.less(p_values, 0.05)) <= 0.06
    assert min(p_values) > 0.01 / trials


@pytest.mark.parametrize("weight", [None, 1e-3])
@pytest.mark.parametrize("kind", [*KINDS, "matrix", "lower"])
def test_a_fall_in_every_kind_of_model(kind, weight):
    special = {
        "matrix": ("multiclass", {"curves": False}),
        "lower": ("binary", {"lower_is_better": True}),
    }
    form, settings = special.get(kind, (kind, {}))
    (y, s), t = draw(form, 12_000), np.linspace(0, 3599, 12_000)
    s, template = -s if kind == "lower" else s, sm.Window(blank(form, **settings))
    healthy = filled(template.empty(), y, s, time=t, sample_weight=weight)
    assert status(healthy, now=3599)["attention"] == []
    y[t >= 2400] = y[t >= 2400][::-1]
    broken = filled(template, y, s, time=t, sample_weight=weight)
    # A weighted confusion matrix is too few cells to vouch for the rows of a reference.
    for reference in (None,) if weight and kind == "matrix" else (None, healthy):
        fall = status(broken, None, reference, now=3599)["fall"]
        assert (fall["fell"], fall["since"]) == (True, 2400)
        assert fall["after"] == approx(1 / 3 if form == "multiclass" else 0.5, abs=0.04)


def test_drift_and_the_share_flagged_by_class():
    (y, s), t = draw("multilabel", 6000), np.linspace(0, 3599, 6000)
    reference = filled(blank("multilabel"), *draw("multilabel", 6000, seed=1))
    s[t >= 3300, 2] **= 3
    found = status(filled(sm.Window(blank("multilabel")), y, s, time=t), None, reference, now=3599)
    assert [row["drift"]["latest"]["drifted"] for row in found["classes"]] == [False, False, True]
    assert [row["flagged"] for row in found["classes"]] == approx((s >= 0.5).mean(axis=0))
    assert found["latest"]["drift"]["since"] == 3300


def test_unlabelled_scores_are_flagged_as_the_labelled_ones_are():
    s = draw()[1]
    rows = sm.BinaryMetrics(lower_is_better=True, thresholds=[0.2])
    found = status(rows, filled(sm.ScoreHistogram(), s))
    assert found["window"]["flagged"] == np.mean(s <= 0.2)


def test_constant_scores_but_not_hard_predictions():
    service = Service(np.random.default_rng(0)).run(HEALTHY, 10)
    for minutes in (5, 60):
        assert status_of(service.run(replace(HEALTHY, score=0.5), minutes))["constant"]
    hard = filled(
        sm.Window(sm.ScoreHistogram()), [1] * 9 + [0] * 900, time=np.linspace(0, 3599, 909)
    )
    assert not status(hard, now=3599)["constant"]


@pytest.mark.parametrize("idle", [0, 600])
def test_a_decay_takes_neither_weights_for_rows_nor_idleness_for_few(idle, tmp_path):
    (y, s), reference = draw(rows=200), binary(*draw(rows=2000, seed=1))
    decay, s = sm.Decay(sm.BinaryMetrics(), 60), 1 - s.round(1)
    direct = status(binary(y, s), None, reference)
    for weight in (None, 1000):
        filled(decay.empty(), y, s, time=START, sample_weight=weight).save(tmp_path / "a.npz")
        stored = sm.merge([decay, sm.load(tmp_path / "a.npz")])
        found = status(stored, None, reference, now=START + idle)
        assert found["window"]["drift"]["p_value"] == approx(
            direct["window"]["drift"]["p_value"], rel=1e-6, abs=0
        )
        assert found["fall"]["fell"]


def test_what_cannot_be_compared_gets_a_note():
    found = status(
        binary(*draw()), sm.ScoreHistogram(3), filled(blank("multiclass"), *draw("multiclass"))
    )
    assert [note.split(":")[0] for note in found["notes"]] == [
        "The unlabelled scores are left out",
        "The reference cannot be compared with these scores",
    ]
    assert (found["reference_rows"], found["window"]["scores"]) == (0, 500)


@pytest.mark.parametrize("name", examples())
def test_every_object_full_or_empty_gives_plain_data(name):
    obj = examples()[name]
    full = getattr(obj, "target", obj)
    now = 1_700_000_600
    for state, reference in [(obj, full), (full.empty(), full), (obj, full.empty()), (obj, None)]:
        found = json.loads(
            json.dumps(finite(status(state, None, reference, now=now)), allow_nan=False)
        )
        assert [each for each in found["attention"] if each["what"] != "chance"] == []
        assert found["notes"] == []
