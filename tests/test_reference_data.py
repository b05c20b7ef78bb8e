"""Accuracy with default settings, on synthetic shapes and on public model outputs."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import logsumexp, softmax
from sklearn import metrics as sk

import streammetrics as sm
from tests.support import binary, filled, score_shapes, shared


def data(name):
    path = shared(f"data/{name}")
    readers = {
        ".npy": np.load,
        ".pq": pd.read_parquet,
        ".csv": lambda path: pd.read_csv(path, float_precision="round_trip"),
        ".tsv": lambda path: pd.read_table(path, float_precision="round_trip"),
        ".jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    }
    return readers[path.suffix](path)


def assert_exact(m, truth, scores, published, sample_weight=None, **average):
    """`published` is the AUC and the average precision, to nine places."""
    assert m.is_exact
    oracles = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    for (name, oracle), figure in zip(oracles.items(), published, strict=True):
        value = getattr(m, name)(**average)
        assert value == approx(
            oracle(truth, scores, sample_weight=sample_weight, **average), abs=1e-12
        )
        assert round(value, 9) == figure
        assert getattr(m, f"{name}_bounds")(**average) == (value, value)


def assert_accurate(y, s):
    m = binary(y, s)
    for name, exact, tolerance in [
        ("roc_auc", sk.roc_auc_score(y, s), 2e-5),
        ("average_precision", sk.average_precision_score(y, s), 1e-4),
    ]:
        assert getattr(m, name)() == approx(exact, abs=tolerance)
        low, high = getattr(m, f"{name}_bounds")()
        assert low - 1e-15 * m.is_exact <= exact <= high + 1e-15 * m.is_exact
    assert m.nbytes <= 4e6


@pytest.mark.filterwarnings("ignore::streammetrics.BinningWarning")
@pytest.mark.parametrize("shape", range(17))
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 5))]
)
def test_score_shapes(shape, seed):
    shapes = score_shapes()
    assert_accurate(*shapes.draw(list(shapes.SHAPES)[shape], seed=seed))


@pytest.mark.parametrize(
    ("offset", "scale"),
    [
        (5e-200, 1e-205),
        (-0.3, 1e-7),
        (1, 1e-9),
        (-1024, 0.01),
        (37, 3),
        (-1e18, 1e9),
        (1e300, 1e295),
    ],
)
def test_any_offset_scale_and_sign(offset, scale):
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.1
    assert_accurate(y, offset + scale * rng.normal(1.3 * y))


@pytest.mark.parametrize("shape", ["balanced", "click_rate"])
def test_brier_and_log_loss_on_score_shapes(shape):
    y, s = score_shapes().draw(shape)
    assert binary(y, s).brier() == approx(sk.brier_score_loss(y, s), rel=1e-3)
    assert binary(y, s).log_loss() == approx(sk.log_loss(y, s), rel=1e-3)


def test_employment():
    rows = data("employment_MA_reference.pq")
    y, s = rows.employed, rows.predicted_probability
    assert_exact(binary(y, s, exact=True), y, s, (0.903360969, 0.881059920))
    assert_accurate(y, s)
    known = {"cost@fp=1@fn=10": 0.759802, "min_cost@fp=1@fn=10": 0.295660}
    known |= {"net_benefit@threshold=0.3": 0.397969}
    known |= {"miscalibration": 0.000433, "discrimination": 0.127523}
    assert sm.score(y, s, list(known)) == approx(known, abs=5e-7)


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
    assert_exact(m, y, s, (0.958049075, 0.954901312))
    assert m.calibration_curve().weight[-1] == (s > 0.9).sum()
    assert m.brier() == approx(sk.brier_score_loss(y, s.clip(0, 1)), abs=1e-12)


def test_taxi():
    rows = data("numenta_nyc_taxi.csv")
    y, s = rows.label, rows.anomaly_score
    assert_exact(binary(y, s), y, s, (0.562163741, 0.222639991))
    for settings in ({}, {"exact": False, "thresholds": [0.542187690735]}):
        c = binary(y[750:], s[750:], **settings).confusion(0.542187690735)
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
    for w, published in [
        (None, (0.939313857, 0.946557024)),
        (rows.weight, (0.932440522, 0.942203168)),
    ]:
        m = binary(rows.truth, rows.Class1, w, pos_label="Class1")
        assert_exact(m, rows.truth == "Class1", rows.Class1, published, w)


def test_hanley_and_mcneil():
    rows = data("hanley_mcneil_1982.csv")
    y, s = rows.disease.repeat(rows["count"]), rows.rating.repeat(rows["count"])
    counted = binary(rows.disease, rows.rating, rows["count"], frequency_weights=True)
    for m in (counted, binary(y, s)):
        assert_exact(m, y, s, (0.893171062, 0.857639934))
        assert m.roc_auc_interval(method="delong") == approx((0.83295, 0.95339), abs=1e-5)


def test_yardstick_hpc():
    rows, classes = data("yardstick_hpc_cv.tsv"), ["VF", "F", "M", "L"]
    m = filled(sm.MulticlassMetrics(classes), rows.obs, rows[classes])
    truth = pd.get_dummies(rows.obs)[classes], rows[classes]
    assert_exact(m, *truth, (0.869263628, 0.623566079), average="macro")
    assert_exact(m, *truth, (0.868317867, 0.738895737), average="weighted")
    assert_exact(m, *truth, (0.902839211, 0.767396670), average="micro")


def test_cifar():
    y, logits = data("cifar10_resnet20_targets.npy"), data("cifar10_resnet20_scores.npy")
    m, hot = filled(sm.MulticlassMetrics(10, from_logits=True), y, logits), np.eye(10)[y]
    assert_exact(m, hot, softmax(logits.astype(float), axis=1), (0.996062922, 0.975316116))
    assert_exact(
        filled(sm.MulticlassMetrics(10), y, logits), hot, logits, (0.993514656, 0.964246360)
    )
    assert 1 - m.accuracy() == approx(0.074)
    known = {"aurc": 0.009206, "fpr@tpr=0.95": 0.017533, "fpr@tpr=0.95@class=3": 0.054111}
    assert m.compute(metrics=list(known)) == approx(known, abs=5e-7)
    assert m.confidence().compute(metrics={"p": "precision@top=80%"}) == approx({"p": 0.986125})


def test_cifar_energies():
    y, logits = data("cifar10_resnet20_targets.npy"), data("cifar10_resnet20_scores.npy")
    right, energy = logits.argmax(1) == y, 1000 * logsumexp(logits / 1000, axis=1)
    m, exact = binary(right, energy), sk.roc_auc_score(right, energy)
    assert m.roc_auc() == approx(exact, abs=1e-12)
    assert (
        m.roc_auc_interval(method="delong").low < exact < m.roc_auc_interval(method="delong").high
    )
    with pytest.warns(sm.BinningWarning, match="between 0 and 1"):
        assert binary(right, energy, exact=False).roc_auc() == 0.5


def test_ecg():
    truth, cuts = data("ecg_gold_standard.csv"), [0.124, 0.07, 0.05, 0.278, 0.390, 0.174]
    scores = data("ecg_model_1.npy")
    m = filled(sm.MultilabelMetrics(truth.columns), truth, scores)
    assert_exact(m, truth, scores, (0.998188169, 0.944134469))
    assert_exact(m, truth, scores, (0.998473055, 0.953809417), average="micro")
    known = {"subset_accuracy": 0.975816, "f1@average=samples": 0.899782}
    by_label = dict(zip(truth.columns, cuts, strict=True))
    assert sm.score(truth, scores, list(known), thresholds=by_label) == approx(known, abs=5e-7)
    binned = filled(
        sm.MultilabelMetrics(truth.columns, exact=False, thresholds=cuts), truth, scores
    )
    for c in (m.confusion(cuts), binned.confusion(cuts)):
        assert np.transpose([c.tn, c.fp, c.fn, c.tp]).tolist() == [
            [795, 4, 2, 26],
            [789, 4, 0, 34],
            [797, 0, 0, 30],
            [808, 3, 1, 15],
            [814, 0, 3, 10],
            [788, 2, 1, 36],
        ]
