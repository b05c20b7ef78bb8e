import numpy as np
import pytest
from pytest import approx
from scipy.special import softmax
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.readouts.confusion import point_at
from tests.support import bin_of, blank, draw, filled, grid_counts

AVERAGES = ["macro", "weighted", "micro", None]
RATES = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "iou": sk.jaccard_score,
}
WEIGHTS = [None, np.random.default_rng(1).random(500)]


@pytest.mark.parametrize("w", WEIGHTS)
@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_averages_equal_scikit_learn(kind, average, w):
    y, s = draw(kind)
    m = filled(blank(kind, bins=sm.Bins.uniform(50)), y, s, sample_weight=w)
    truth, predicted = (np.eye(3)[y], s.argmax(1)) if kind == "multiclass" else (y, s >= 0.5)
    how = {"average": average, "sample_weight": w}
    ranking = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
    for name, oracle in ranking.items():
        assert getattr(m, name)(average) == approx(oracle(truth, bin_of(m, s), **how))
        low, high = getattr(m, f"{name}_bounds")(average)
        assert np.all((low <= oracle(truth, s, **how)) & (oracle(truth, s, **how) <= high))
    for name, oracle in RATES.items():
        assert getattr(m, name)(average) == approx(oracle(y, predicted, **how))


@pytest.mark.parametrize("classes", [2, 7, 40, 1100])
@pytest.mark.parametrize(("weighted", "dtype"), [(False, "f4"), (False, "f8"), (True, "f8")])
def test_matrix_and_top_k_are_exact_with_ties_and_near_ties(classes, weighted, dtype):
    rng = np.random.default_rng(classes)
    y, shape = rng.integers(classes, size=300), (300, classes)
    s = rng.integers(4, size=shape) / 4 + rng.integers(2, size=shape) * 1e-12
    s = (s * rng.choice([-1, -1, -1, 1], shape)).astype(dtype)
    w = rng.random(300) if weighted else None
    m = filled(sm.MulticlassMetrics(classes), y, s, sample_weight=w)
    expected = sk.confusion_matrix(y, s.argmax(1), labels=range(classes), sample_weight=w)
    np.testing.assert_allclose(m.confusion_matrix(), expected)
    np.testing.assert_allclose((m + m).confusion_matrix(), 2 * expected)
    order = np.argsort(-s, axis=1, kind="stable")
    for k in (1, 2, 5):
        assert m.accuracy(k) == approx(np.average((order[:, :k] == y[:, None]).any(1), weights=w))


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_one_class_is_a_binary_accumulator(kind):
    y, s = draw(kind)
    m = filled(blank(kind, thresholds=[0.3]), y, s)
    truth = y == 1 if kind == "multiclass" else y[:, 1]
    assert m[1] == filled(sm.BinaryMetrics(thresholds=[0.3]), truth, s[:, 1])
    with pytest.raises(KeyError, match="not one of"):
        m["fox"]


def test_names_numbers_and_one_hot_rows_agree():
    y, s = draw("multiclass")
    for classes in (["b", "c", "a"], [30, 10, 20]):
        named = filled(sm.MulticlassMetrics(classes), np.array(classes)[y], s)
        assert named == filled(named.empty(), np.eye(3)[y], s)
        assert named.compute() == filled(blank("multiclass"), y, s).compute()


def test_logits_get_a_softmax():
    y, s = draw("multiclass")
    logits = (np.log(s) * 8 + 1000 * np.random.default_rng(0).random((500, 1))).astype(np.float32)
    m = filled(blank("multiclass", from_logits=True), y, logits)
    expected = filled(blank("multiclass"), y, softmax(logits.astype(float), axis=1))
    assert m.compute() == approx(expected.compute(), abs=1e-5)
    assert m[0].confusion().threshold == 0.5
    extreme = filled(m.empty(), [0, 1], [[np.inf, 0, 0], [-np.inf, 5, -np.inf]])
    assert extreme.accuracy() == extreme.roc_auc() == 1


def test_an_ignored_class_is_in_no_average_and_predicting_it_is_a_miss():
    y, s = draw("multiclass")
    m, kept = filled(blank("multiclass", ignore_label=0), y, s), y != 0
    assert m.accuracy() == approx(np.mean(s.argmax(1)[kept] == y[kept]))
    for average in AVERAGES[:3]:
        for name, oracle in RATES.items():
            expected = oracle(y[kept], s.argmax(1)[kept], labels=[1, 2], average=average)
            assert getattr(m, name)(average) == approx(expected)
        exact = sk.roc_auc_score(np.eye(3)[y][kept, 1:], s[kept, 1:], average=average)
        assert m.roc_auc(average) == approx(exact)


def test_undefined_rates_count_as_zero_in_an_average():
    m = filled(sm.MulticlassMetrics(3), [0, 1], [[0.9, 0.1, 0], [0.9, 0.1, 0]])
    np.testing.assert_array_equal(m.precision(None), [0.5, np.nan, np.nan])
    assert m.precision() == 0.25
    assert np.isnan([value for key, value in m.empty().compute().items() if key != "count"]).all()


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_images(kind):
    y, s = draw(kind, 2 * 400 * 300)
    w, shown = np.array([2.0, 3.0]), np.random.default_rng(0).random((2, 400, 300)) < 0.9

    def as_images(a):
        return (
            a.reshape(2, 400, 300) if a.ndim == 1 else np.moveaxis(a.reshape(2, 400, 300, 3), 3, 1)
        )

    m = filled(blank(kind), as_images(y), as_images(s).copy(), sample_weight=w, mask=shown)
    kept = shown.ravel()
    assert m == filled(blank(kind), y[kept], s[kept], sample_weight=w.repeat(120_000)[kept])


@pytest.mark.parametrize("w", [None, np.arange(1500.0).reshape(500, 3)])
def test_multilabel_leaves_out_single_entries(w):
    y, s = draw("multilabel")
    known = np.random.default_rng(0).random(y.shape) < 0.6
    m = filled(blank("multilabel", ignore_label=-1), np.where(known, y, -1), s, sample_weight=w)
    assert m == filled(m.empty(), y, np.where(known, s, np.nan), sample_weight=w, mask=known)
    assert m.count == known.any(axis=1).sum()
    for i, rows in enumerate(known.T):
        weights = None if w is None else w[rows, i]
        expected = filled(sm.BinaryMetrics(), y[rows, i], s[rows, i], sample_weight=weights)
        assert sm.from_bytes(m.to_bytes())[i] == expected


def test_multilabel_thresholds():
    y, s = draw("multilabel")
    cuts = [0.2, 0.55, 0.7]
    m = filled(blank("multilabel", thresholds=cuts), y, s)
    assert m.f1(threshold=cuts) == approx(sk.f1_score(y, s >= cuts, average="macro"))
    assert m.accuracy(0.7) == approx(1 - sk.hamming_loss(y, s >= 0.7))
    assert m.compute(0.2)["threshold"] == 0.2
    assert point_at(m.confusion(0.123), 1) == m[1].confusion(0.123)
    with pytest.raises(ValueError, match="each of the 3"):
        m.f1(threshold=[0.1, 0.2])


@pytest.mark.parametrize(("classes", "rows"), [(10, 16_384), (100, 4096), (1000, 1024)])
@pytest.mark.parametrize("seed", range(3))
def test_macro_auc_on_the_default_grids(classes, rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    logits = 3 * rng.normal(size=(rows, classes)) + 6 * np.eye(classes)[y]
    for s, tolerance in [(softmax(logits, axis=1).astype(np.float32), 1e-4), (logits * 1e9, 1)]:
        m = filled(sm.MulticlassMetrics(classes), y, s)
        pairs = (np.sign(s[y == c, c, None] - s[y != c, c]) for c in np.unique(y))
        exact = np.mean([(signs.mean(dtype=float) + 1) / 2 for signs in pairs])
        assert m.roc_auc() == approx(exact, abs=tolerance)
        assert m.roc_auc_bounds()[0] - 1e-15 <= exact <= m.roc_auc_bounds()[1] + 1e-15


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("columns", [33, 200, 256])
@pytest.mark.parametrize("kind", [sm.MulticlassMetrics, sm.MultilabelMetrics])
def test_every_count_of_many_columns(kind, columns, weighted):
    rng = np.random.default_rng(0)
    s, w = rng.random((200, columns)), rng.integers(5, size=200) if weighted else None
    hot = np.eye(columns, dtype=int)[rng.integers(columns, size=200)]
    m = filled(kind(columns, thresholds=[0.3, 0.7]), hot, s, sample_weight=w)
    expected = np.zeros((columns, 2, len(m.bins)))
    np.add.at(expected, (np.arange(columns), hot, bin_of(m, s)), w[:, None] if weighted else 1)
    np.testing.assert_array_equal(grid_counts(m), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [3, 40])
def test_the_pass_that_ranks_finds_each_bad_row(classes, dtype):
    rng, m = np.random.default_rng(0), sm.MulticlassMetrics(classes)
    y, s = rng.integers(classes, size=130), rng.random((130, classes)).astype(dtype)
    for row in (0, 64, 129):
        here = np.arange(130) == row
        for column in (0, classes - 1):
            with pytest.raises(ValueError, match=rf"y_score\[{row}, {column}\] is nan"):
                m.update(y, np.where(here[:, None] & (np.arange(classes) == column), np.nan, s))
        for label in (-1, classes):
            with pytest.raises(ValueError, match=rf"y_true\[{row}\] is {label}"):
                m.update(np.where(here, label, y), s)
    s[:, :2] = -np.inf, np.inf  # Their sum is NaN, and yet they are valid.
    m.update(y, s)
    assert (m.count, m.accuracy()) == (130, np.mean(y == 1))
