"""Accuracy with default settings, on synthetic shapes and on public model outputs."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import streammetrics as sm
from tests.support import binary, filled, score_shapes, shared


def data(name):
    path = shared(f"data/{name}")
    readers = {
        ".npy": np.load,
        ".pq": pd.read_parquet,
        ".csv": pd.read_csv,
        ".tsv": pd.read_table,
        ".jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    }
    return readers[path.suffix](path)


def assert_matches(m, auc, average_precision, tolerance=1e-4, slack=1e-9, **average):
    assert m.roc_auc(**average) == approx(auc, abs=tolerance)
    assert m.average_precision(**average) == approx(average_precision, abs=3e-3)
    for exact, (low, high) in [
        (auc, m.roc_auc_bounds(**average)),
        (average_precision, m.average_precision_bounds(**average)),
    ]:
        assert low - slack <= exact <= high + slack


@pytest.mark.parametrize("shape", range(13))
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 10))]
)
def test_score_shapes(shape, seed):
    shapes = score_shapes()
    y, s = shapes.draw(list(shapes.SHAPES)[shape], seed=seed)
    exact = sk.roc_auc_score(y, s), sk.average_precision_score(y, s)
    assert_matches(binary(y, s), *exact, tolerance=5e-5, slack=0)


@pytest.mark.parametrize("shape", ["balanced", "click_rate"])
def test_brier_and_log_loss_on_score_shapes(shape):
    y, s = score_shapes().draw(shape)
    assert binary(y, s).brier() == approx(sk.brier_score_loss(y, s), rel=1e-3)
    assert binary(y, s).log_loss() == approx(sk.log_loss(y, s), rel=1e-3)


def test_employment():
    rows = data("employment_MA_reference.pq")
    assert_matches(binary(rows.employed, rows.predicted_probability), 0.903360969, 0.881059920)


def test_estimate_follows_a_shifted_age_mix():
    rows = data("employment_MA_reference.pq").sample(frac=1, random_state=0)
    before, after = rows[:34_000], rows[34_000:]
    reference = binary(before.employed, before.predicted_probability)
    for ages in [(25, 55), (55, 100), (0, 25)]:
        shifted = after[after.AGEP.between(*ages) | (np.arange(len(after)) % 10 == 0)]
        actual = binary(shifted.employed, shifted.predicted_probability).roc_auc()
        traffic = filled(sm.ScoreHistogram(), shifted.predicted_probability)
        estimated = sm.estimate(reference, traffic).roc_auc()
        assert estimated == approx(actual, abs=0.015)


def test_imdb():
    y, s = data("imdb_test_set_original_labels.npy"), data("imdb_test_set_pyx.npy")[:, 1]
    m = binary(y, s)
    assert_matches(m, 0.958049075, 0.954901312)
    assert m.calibration_curve().weight[-1] == approx((s >= 0.9).sum(), abs=5)
    assert m.brier() == approx(sk.brier_score_loss(y, s.clip(0, 1)), rel=1e-3)


def test_taxi():
    rows = data("numenta_nyc_taxi.csv")
    assert_matches(binary(rows.label, rows.anomaly_score), 0.562163741, 0.222639991, 1e-3)
    c = binary(rows.label[750:], rows.anomaly_score[750:], thresholds=[0.542187690735]).confusion()
    assert (c.tp, c.fp, c.fn, c.tn) == (7, 1, 1028, 8534)


def test_taxi_windows_equal_direct_computation():
    rows = data("numenta_nyc_taxi.csv")
    times, day = pd.to_datetime(rows.timestamp), pd.Timedelta(days=1)
    window = sm.Window(sm.BinaryMetrics(), span=7 * day, step=day)
    for today, batch in rows.groupby(times.dt.floor("D")):
        window.update(batch.label, batch.anomaly_score, time=times[batch.index])
        week = rows[(times >= today - 6 * day) & (times < today + day)]
        assert window.view(now=today) == binary(week.label, week.anomaly_score)
    assert (window.dropped, window.count + window.expired) == (0, len(rows))


def test_yardstick_two_class():
    rows = data("yardstick_two_class.jsonl")
    assert_matches(binary(rows.truth, rows.Class1, pos_label="Class1"), 0.939313857, 0.946557024)
    weighted = binary(rows.truth, rows.Class1, rows.weight, pos_label="Class1")
    assert_matches(weighted, 0.932440522, 0.942203168)


def test_hanley_and_mcneil():
    rows = data("hanley_mcneil_1982.csv")
    counted = binary(rows.disease, rows.rating, rows["count"], frequency_weights=True)
    expanded = binary(rows.disease.repeat(rows["count"]), rows.rating.repeat(rows["count"]))
    for m in (counted, expanded):
        assert_matches(m, 0.893171062, 0.857639934, 1e-9)
        assert m.roc_auc_interval() == approx((0.83295, 0.95339), abs=1e-5)


def test_yardstick_hpc():
    rows, classes = data("yardstick_hpc_cv.tsv"), ["VF", "F", "M", "L"]
    m = filled(sm.MulticlassMetrics(classes), rows.obs, rows[classes])
    assert_matches(m, 0.869263628, 0.623566079, average="macro")
    assert_matches(m, 0.868317867, 0.738895737, average="weighted")
    assert_matches(m, 0.902839211, 0.767396670, average="micro")


def test_cifar():
    rows = data("cifar10_resnet20_targets.npy"), data("cifar10_resnet20_scores.npy")
    m = filled(sm.MulticlassMetrics(10, from_logits=True), *rows)
    assert_matches(m, 0.996062922, 0.975316116)
    assert_matches(filled(sm.MulticlassMetrics(10), *rows), 0.993514656, 0.964246360)
    assert 1 - m.accuracy() == approx(0.074)


def test_ecg():
    truth, cuts = data("ecg_gold_standard.csv"), [0.124, 0.07, 0.05, 0.278, 0.390, 0.174]
    m = filled(sm.MultilabelMetrics(truth.columns, thresholds=cuts), truth, data("ecg_model_1.npy"))
    assert_matches(m, 0.998188169, 0.944134469)
    assert_matches(m, 0.998473055, 0.953809417, average="micro")
    c = m.confusion(cuts)
    assert np.transpose([c.tn, c.fp, c.fn, c.tp]).tolist() == [
        [795, 4, 2, 26],
        [789, 4, 0, 34],
        [797, 0, 0, 30],
        [808, 3, 1, 15],
        [814, 0, 3, 10],
        [788, 2, 1, 36],
    ]
