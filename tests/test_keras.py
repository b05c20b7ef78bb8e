"""KerasMetric in real models. A process has one back end, so each runs in its own."""

import pytest

from tests.support import python, shared

MODEL = """
    import os, sys, keras, numpy as np, streammetrics as sm
    from sklearn import metrics as sk
    from streammetrics.integrations.keras import KerasMetric
    jit = keras.backend.backend() == "jax"
"""
BACKENDS = pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])


@BACKENDS
def test_fit_evaluate_and_save(backend, tmp_path):
    code = """
    rng = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    x, w = rng.normal(size=(1000, 4)).astype("f4"), rng.random(1000).astype("f4")
    y = (x[:, 0] + rng.normal(size=1000) > 0).astype("f4")
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "sigmoid")])
    auc, template = KerasMetric(sm.BinaryMetrics()), sm.BinaryMetrics()
    weighted = [KerasMetric(template, "average_precision")]
    plain = [auc, KerasMetric(template, "count"), KerasMetric(template, "fpr@tpr=0.9")]
    how = {"jit_compile": jit, "steps_per_execution": 1 + (keras.backend.backend() != "torch")}
    model.compile("adam", "bce", metrics=plain, weighted_metrics=weighted, **how)
    logs = model.fit(x, y, epochs=2, validation_data=(x[:300], y[:300]), verbose=0).history
    assert (logs["count"], logs["val_count"]) == ([1000] * 2, [300] * 2), logs
    model.save(sys.argv[1])
    p = model.predict(x, verbose=0)[:, 0]
    for each in (model, keras.saving.load_model(sys.argv[1])):
        found = each.evaluate(x, y, sample_weight=w, return_dict=True, verbose=0)
        assert abs(found["roc_auc"] - sk.roc_auc_score(y, p)) < 1e-6, found
        precision = sk.average_precision_score(y, p, sample_weight=w)
        assert abs(found["average_precision"] - precision) < 1e-6
    assert (auc.local.count, auc.local.is_exact) == (1000, True)
    first = model

    tokens, labels = rng.normal(size=(50, 3, 4)).astype("f4"), rng.integers(3, size=(50, 3))
    model = keras.Sequential([keras.Input((3, 4)), keras.layers.Dense(3, "softmax")])
    mcc = KerasMetric(sm.MulticlassMetrics(3), "mcc")
    model.compile("adam", "sparse_categorical_crossentropy", metrics=[mcc], jit_compile=jit)
    predicted = model.predict(tokens, verbose=0).argmax(-1)
    expected = sk.matthews_corrcoef(labels.ravel(), predicted.ravel())
    assert abs(model.evaluate(tokens, labels, verbose=0)[1] - expected) < 1e-6

    stopping = keras.callbacks.EarlyStopping("val_fpr@tpr=0.9")
    saving = keras.callbacks.ModelCheckpoint(sys.argv[1], "val_roc_auc", save_best_only=True)
    both = [stopping, saving]
    logs = first.fit(x, y, epochs=3, validation_data=(x, y), callbacks=both, verbose=0)
    assert saving.best == max(logs.history["val_roc_auc"]) > min(logs.history["val_roc_auc"])
    assert stopping.best == min(logs.history["val_fpr@tpr=0.9"])

    words = rng.integers(3, size=(50, 3))
    layers = [keras.layers.Embedding(3, 4, mask_zero=True), keras.layers.Dense(3, "softmax")]
    model, both = keras.Sequential(layers), [KerasMetric(mcc.local, "count")]
    both.append(KerasMetric(mcc.local, "accuracy", name="ours"))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=both, jit_compile=jit)
    found = model.evaluate(words, labels, return_dict=True, verbose=0)
    right = model.predict(words, verbose=0).argmax(-1) == labels
    assert abs(found["ours"] - right[words > 0].mean()) < 1e-6, found
    print(found["count"] == np.count_nonzero(words))
    """
    assert (
        python(MODEL + code, tmp_path / "m.keras", KERAS_BACKEND=backend, timeout=300) == "True\n"
    )


@BACKENDS
def test_rare_clicks_where_keras_own_auc_is_far_off(backend):
    shared("score_shapes.py")
    code = """
    from tests.support import score_shapes
    y, s = score_shapes().draw("click_rate")
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    both = [KerasMetric(sm.BinaryMetrics()), keras.metrics.AUC()]
    model.compile(loss="bce", metrics=both, jit_compile=jit)
    found = model.evaluate(s[:, None], y[:, None].astype("f4"), batch_size=20_000, verbose=0)
    print(*(abs(value - sk.roc_auc_score(y, s)) for value in found[1:]))
    """
    ours, theirs = map(float, python(MODEL + code, KERAS_BACKEND=backend, timeout=300).split())
    assert ours < 1e-4 < 0.1 < theirs
