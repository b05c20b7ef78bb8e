"""Multiclass in full, the confusion matrix alone, and classes on another axis."""

import math
import tracemalloc

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import sparse
from scipy.special import softmax
from sklearn import metrics as sk
from torchmetrics.functional.classification import multiclass_calibration_error

import streammetrics as sm
from streammetrics import report
from tests.support import ROOT, blank, draw, filled

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")


def logits(classes, rows=2000):
    rng = np.random.default_rng(classes)
    y = rng.integers(classes, size=rows)
    return y, rng.normal(size=(rows, classes)) + 2 * np.eye(classes)[y]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5, 100])
def test_read_outs_equal_scikit_learn(classes, weighted):
    (y, z), w = logits(classes), np.linspace(0, 2, 2000) if weighted else None
    m = filled(sm.MulticlassMetrics(classes, from_logits=True), y, z, sample_weight=w)
    p, top, how = softmax(z, axis=1), z.argmax(1), {"sample_weight": w}
    found = [m.mcc(), m.balanced_accuracy(), m.log_loss(), m.brier()]
    expected = [sk.matthews_corrcoef(y, top, **how), sk.balanced_accuracy_score(y, top, **how)]
    expected += [sk.log_loss(y, p, **how), sk.brier_score_loss(y, p, **how)]
    for weights in (None, "linear", "quadratic"):
        found.append(m.kappa(weights))
        expected.append(sk.cohen_kappa_score(y, top, weights=weights, **how))
    assert found == approx(expected, abs=1e-12)


def top_label_error(y, p, n_bins, w=1.0):
    gaps = ((p.argmax(1) == y) - p.max(1)) * w
    return np.abs(np.bincount((p.max(1) * n_bins).astype(int), gaps)).sum() / np.sum(
        w * np.ones(len(y))
    )


def test_top_label_calibration_through_every_container():
    y, z = logits(5)
    p, template, time = softmax(z, axis=1), sm.MulticlassMetrics(5), np.arange(2000)
    exact = top_label_error(y, p, 15)
    assert exact == approx(
        multiclass_calibration_error(torch.tensor(p), torch.tensor(y), 5).item(), abs=1e-6
    )
    for m in (
        sm.merge(
            sm.from_bytes(filled(template.empty(), y[i::3], p[i::3]).to_bytes()) for i in range(3)
        ),
        filled(sm.Segments(template), y, p, key=time % 7).total(),
        sm.from_bytes(filled(sm.Window(template), y, p, time=time).to_bytes()).view(2000),
    ):
        assert m.calibration_error(15) == approx(exact, abs=1e-12)
    decayed = filled(sm.Decay(template, half_life=50), y, p, time=time).view(2000)
    assert decayed.calibration_error(15) == approx(top_label_error(y, p, 15, 2 ** (time / 50)))
    binned = sm.MulticlassMetrics(5, exact=False)
    for rows in np.split(time, 20):
        binned.update(y[rows], p[rows])
    assert binned.calibration_error(15) == approx(exact, abs=1e-3)


def test_a_shard_without_top_scores_gives_nan_even_after_a_merge():
    old = sm.load(ROOT / "tests" / "format_1" / "multiclass.npz")
    new = filled(old.empty(), ["a"], [[0.8, 0.1, 0.1]])
    assert new.calibration_error() == approx(0.2)
    assert all(math.isnan(m.calibration_error()) for m in (old, old + new, new + old))


def test_undefined_agreement_is_nan():
    same = filled(sm.MulticlassMetrics(3), [1, 1], [[0, 1, 0]] * 2)
    assert np.isnan([same.mcc(), same.kappa(), same.kappa("linear"), same.kappa("quadratic")]).all()
    assert np.isnan(
        [same.empty().mcc(), same.empty().balanced_accuracy(), same.empty().log_loss()]
    ).all()


def test_bootstrap_matches_one_of_the_rows():
    y, z = logits(4, 600)
    m, rng = filled(sm.MulticlassMetrics(4), y, z), np.random.default_rng(0)
    draws = rng.integers(600, size=(300, 600))
    for name, oracle in {
        "f1": lambda rows: sk.f1_score(y[rows], z[rows].argmax(1), average="macro"),
        "accuracy@top_k=2": lambda rows: sk.top_k_accuracy_score(y[rows], z[rows], k=2),
    }.items():
        expected = np.quantile(list(map(oracle, draws)), [0.025, 0.975])
        assert m.bootstrap(name, seed=0) == approx(expected, abs=0.008)
    assert m.bootstrap(lambda m: m.mcc(), seed=1) == approx(m.bootstrap("mcc", seed=1), abs=0.005)
    assert m.bootstrap("roc_auc") == m.interval("roc_auc")
    with pytest.raises(ValueError, match="curves=False"):
        m.bootstrap(lambda m: m.roc_auc())


@pytest.mark.parametrize("curves", [True, False])
def test_the_summary_has_the_rows_of_a_classification_report(curves):
    y, s = draw("multiclass")
    lines = [
        line.split()
        for line in filled(blank("multiclass", curves=curves), y, s).summary().splitlines()
    ]
    for theirs in map(str.split, sk.classification_report(y, s.argmax(1), digits=4).splitlines()):
        assert len(theirs) < 5 or theirs in [ours[: len(theirs)] for ours in lines]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(50,), (3, 40, 50), (30, 2), (2, 7, 7)])
def test_the_matrix_alone_from_scores_or_classes(shape, dtype):
    rng = np.random.default_rng(0)
    y, z = (
        rng.choice([*range(7), 255], shape),
        rng.integers(4, size=(shape[0], 7, *shape[1:])).astype(dtype),
    )
    template = sm.MulticlassMetrics(7, curves=False, ignore_label=255, class_axis=1)
    last = sm.MulticlassMetrics(7, curves=False, ignore_label=255, class_axis=-1)
    expected = sk.confusion_matrix(y.ravel(), z.argmax(1).ravel(), labels=range(7))
    for m in (
        filled(template.empty(), y, z),
        filled(template.empty(), y, z.argmax(1)),
        filled(last.empty(), y, np.moveaxis(z, 1, -1).copy()),
        filled(sm.Segments(template), y, z, key=np.arange(shape[0])).total(),
        filled(sm.Window(template), y, z).view(),
    ):
        np.testing.assert_array_equal(sm.from_bytes(m.to_bytes()).confusion_matrix(), expected)
    assert m.compute() == approx(
        {
            k: v
            for k, v in filled(sm.MulticlassMetrics(7, ignore_label=255, class_axis=1), y, z)
            .compute()
            .items()
            if k in m.compute()
        }
    )


def test_the_matrix_alone_takes_names_and_refuses_what_it_cannot_give():
    m = sm.MulticlassMetrics(["cat", "dog"], curves=False)
    m.update(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    m.update("dog", "dog")
    m.update([[1, 0]], [[0.2, 0.8]])
    assert (m.confusion_matrix().tolist(), m.positives.tolist()) == ([[1, 1], [1, 2]], [2, 3])
    assert "Accuracy</th><td>0.6000" in report.render_report(m)
    for bad in (["cat", "fox"], [[0.1, 0.2], [np.nan, 0.3]]):
        with pytest.raises(ValueError, match=r"y_score\[1\]"):
            m.update(["cat", "dog"], bad)
    for read in (
        m.roc_auc,
        m.log_loss,
        lambda: m.accuracy(2),
        lambda: m["cat"],
        lambda: sm.drift(m, m),
    ):
        with pytest.raises(ValueError, match="curves=False|of multiclass"):
            read()
    images = np.zeros((2, 3, 20, 20), np.float32)
    images[1, 1, 3, 4] = np.nan
    lenient = filled(
        blank("multiclass", curves=False, on_invalid="skip"), np.zeros((2, 20, 20), int), images
    )
    assert (lenient.count, lenient.skipped) == (799, 1)


def test_the_matrix_alone_in_a_join_a_mean_and_a_comparison():
    y, s = draw("multiclass")
    template, names = sm.MulticlassMetrics(list("abc"), curves=False), np.array(list("abc"))
    join = sm.LabelJoin(template.empty(), ttl=100)
    join.predict(range(200), names[s[:200].argmax(1)])
    join.predict(range(200, 500), s[200:])
    join = sm.from_bytes(join.to_bytes())
    join.label(range(500), names[y])
    assert join.target == filled(template.empty(), names[y], s)
    a, b = (
        filled(sm.Segments(template), names[y], p, key=np.arange(500) % 10) for p in (s, s[::-1])
    )
    assert a.mean("accuracy", "positives") == approx(join.target.accuracy())
    assert sm.compare(a, b, "mcc").low > 0


def test_a_vocabulary_takes_little_memory():
    y, z = (
        np.arange(64).reshape(2, 32),
        np.random.default_rng(0).random((2, 32, 50_257), np.float32),
    )
    sm.MulticlassMetrics(50_257, curves=False, class_axis=-1).update(y, z)  # Compiles.
    tracemalloc.start()
    m = filled(sm.MulticlassMetrics(50_257, curves=False, class_axis=-1), y, z)
    assert m.compute()["count"] == 64
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < peak < 10e6


def test_a_square_input_is_refused_until_the_axis_is_known():
    y = np.random.default_rng(0).integers(6, size=(4, 6))
    scores, m = np.eye(6)[y], sm.MulticlassMetrics(6)
    with pytest.raises(ValueError, match="class_axis=-1"):
        m.update(y, scores)
    first = scores.swapaxes(1, 2)
    shown = filled(filled(m.empty(), y[:, :5], first[..., :5]), y, first)
    assert (m.count, shown.count, shown.accuracy()) == (0, 44, 1)
    assert filled(sm.MulticlassMetrics(6, class_axis=-1), y, scores).accuracy() == 1
    with pytest.raises(ValueError, match="set class_axis=-1"):
        m.update(y[:, :5], scores[:, :5])


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_the_last_axis_with_masks_and_weights(kind):
    y, s = draw(kind, 12)
    shown, w = np.arange(12) % 5 > 0, np.arange(y.size).reshape(y.shape)

    def sequences(a):
        return a.reshape(4, 3, *a.shape[1:])

    m = filled(
        blank(kind, class_axis=-1),
        *map(sequences, (y, s)),
        sample_weight=sequences(w),
        mask=sequences(shown),
    )
    assert m == filled(blank(kind), y, s, sample_weight=w, mask=shown)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_sparse_labels(form):
    y, s = draw("multilabel")
    assert filled(blank("multilabel"), form(y), s) == filled(blank("multilabel"), y, s)


def test_rates_are_read_between_batches_and_a_full_matrix_fits():
    (y, z), m = logits(5), sm.MulticlassMetrics(5)
    for stop in range(100, 2001, 100):
        m.update(y[stop - 100 : stop], z[stop - 100 : stop])
        m = m + m.empty() if stop % 300 == 0 else m
        assert m.accuracy() == np.mean(z[:stop].argmax(1) == y[:stop])
    assert sm.from_bytes(m.to_bytes()) == filled(m.empty(), y, z)
    true, predicted = np.divmod(np.arange(1_000_000), 1000)
    full = filled(sm.MulticlassMetrics(1000, curves=False), true, predicted)
    assert (full.accuracy(), full.nbytes) == (0.001, 8_000_000)
