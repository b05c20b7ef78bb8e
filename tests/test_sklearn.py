"""The twins of scikit-learn's functions, by its own tests and beside it; and the scorer."""

import inspect
import itertools
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from pytest import approx
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    cross_val_score,
    cross_validate,
)
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from streammetrics.integrations import sklearn as ours
from streammetrics.integrations.sklearn import scorer
from tests.support import ROOT, draw

CURVES = ["roc_curve", "precision_recall_curve", "det_curve"]
TWINS = ["roc_auc_score", "average_precision_score", *CURVES]
PETS = np.array(["cat", "dog", "fox"])


def test_scikit_learns_own_tests_pass_with_ours_in_place(tmp_path):
    selected = "roc or auc or precision or det_curve or ranking_metric or score_scale or drop"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.sklearn_plugin", "-k", selected]
    command += ["-c", "/dev/null", "-p", "no:cacheprovider", "--rootdir", str(tmp_path)]
    command += ["--pyargs", "sklearn.metrics.tests.test_ranking"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 100


@pytest.mark.parametrize("name", TWINS)
def test_the_signatures_are_the_same(name):
    def shape(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    assert shape(ours) == shape(sk)


@pytest.fixture
def same(monkeypatch):
    """Compare with scikit-learn, which ours must not call."""

    def compare(name, *arguments, **keywords):
        expected = getattr(sk, name)(*arguments, **keywords)
        with monkeypatch.context() as patch:
            patch.delattr(sk, name)
            found = getattr(ours, name)(*arguments, **keywords)
        assert isinstance(expected, type(found))
        for a, b in zip(found, expected, strict=True) if name in CURVES else [(found, expected)]:
            assert np.asarray(a).dtype == np.asarray(b).dtype
            np.testing.assert_allclose(a, b, rtol=0, atol=1e-12, err_msg=str(keywords))

    return compare


SCORES = {
    "float64": lambda s: s,
    "float32": lambda s: s.astype("f4"),
    "tied": lambda s: s.round(1) - 0.5,
    "whole": lambda s: (s * 20).astype(int),
    "a strided Series": lambda s: pd.Series(s.repeat(2)[::2]),
}


@pytest.mark.parametrize("rows", [12, 400])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scores", SCORES)
def test_binary(same, scores, weighted, rows):
    y, s = draw(rows=rows)
    s, w = SCORES[scores](s), {"sample_weight": np.arange(rows) % 4 / 2 if weighted else None}
    for labels, positive in [
        (y, 1),
        (2 * y - 1, 1),
        (y == 1, 1),
        (PETS[y], "cat"),
        (pd.Series(PETS[y]), "dog"),
    ]:
        for max_fpr in (None, 0.3):
            same("roc_auc_score", labels, s, max_fpr=max_fpr, **w)
        same("average_precision_score", labels, s, pos_label=positive, **w)
        for name, drop in itertools.product(CURVES, (False, True)):
            same(name, labels, s, pos_label=positive, drop_intermediate=drop, **w)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])
@pytest.mark.parametrize("weighted", [False, True])
def test_multiclass_and_multilabel(same, weighted, average):
    (c, p), tags = draw("multiclass"), draw("multilabel")
    given = {"average": average, "sample_weight": np.arange(500) % 4 / 2 if weighted else None}
    for labels in (c, PETS[c], pd.Series(PETS[c])):
        same("roc_auc_score", labels, p, multi_class="ovr", **given)
        same("average_precision_score", labels, p, **given)
        if average in ("macro", "weighted") and not weighted:
            same("roc_auc_score", labels, p, multi_class="ovo", **given)
    for name in TWINS[:2]:
        same(name, *tags, **given)
        mixed = np.ptp(tags[0][:50], axis=1) > 0
        same(name, tags[0][:50][mixed], tags[1][:50][mixed], average="samples")


def test_many_rows(same):
    y, s = draw(rows=300_000)
    for name, scores in itertools.product(TWINS, (s, s.astype("f4"))):
        same(name, y, scores)


X, Y = make_classification(300, n_informative=5, n_classes=3, random_state=0)
LOGISTIC = LogisticRegression(max_iter=500)


@pytest.mark.parametrize(
    ("model", "labels", "names"),
    [
        (LOGISTIC, Y % 2, {"roc_auc": "roc_auc", "log_loss": "neg_log_loss", "f1": "f1"}),
        (LOGISTIC, PETS[Y % 2], {"roc_auc": "roc_auc", "accuracy": "accuracy"}),
        (
            LOGISTIC,
            PETS[Y],
            {"roc_auc": "roc_auc_ovr", "log_loss": "neg_log_loss", "f1": "f1_macro"},
        ),
        (FixedThresholdClassifier(LOGISTIC, threshold=0.8), Y % 2, {"recall": "recall"}),
        (KNeighborsClassifier(2), Y % 2, {"recall": "recall", "roc_auc": "roc_auc"}),
        (SVC(decision_function_shape="ovo"), Y, {"mcc": "matthews_corrcoef"}),
        (RidgeClassifier(), Y % 2, {"average_precision": "average_precision", "f1": "f1"}),
        (make_pipeline(StandardScaler(), RidgeClassifier()), Y + 5, {"accuracy": "accuracy"}),
        (
            MultiOutputClassifier(LOGISTIC),
            make_multilabel_classification(300, random_state=0)[1],
            {"roc_auc": "roc_auc", "subset_accuracy": "accuracy"},
        ),
    ],
)
def test_a_scorer_equals_scikit_learns(model, labels, names):
    found = cross_validate(model, X, labels, scoring=scorer(list(names)), cv=3, error_score="raise")
    expected = cross_validate(model, X, labels, scoring=names, cv=3)
    for name in names:
        assert found[f"test_{name}"] == approx(expected[f"test_{name}"]), name


def test_a_search_in_other_processes_with_routed_weights():
    w = np.arange(300) % 5 + 0.5
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression(max_iter=500).set_fit_request(sample_weight=True)

        def search(scoring, **more):
            scoring.set_score_request(sample_weight=True)
            grid = GridSearchCV(model, {"C": [1e-4, 1]}, scoring=scoring, cv=3, **more)
            return pickle.loads(pickle.dumps(grid.fit(X, Y % 2, sample_weight=w)))

        theirs = sk.make_scorer(
            sk.log_loss, greater_is_better=False, response_method="predict_proba"
        )
        found, expected = search(scorer("log_loss"), n_jobs=2), search(theirs)
        assert found.cv_results_["mean_test_score"] == approx(
            expected.cv_results_["mean_test_score"]
        )
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            cross_validate(model, X, Y, scoring=scorer(), params={"sample_weight": w})


def test_a_search_without_routing_weighs_as_scikit_learns_scorers_do():
    def mean(scoring):
        grid = GridSearchCV(LOGISTIC, {"C": [1]}, scoring=scoring, cv=3)
        return grid.fit(X, Y % 2, sample_weight=np.arange(300) % 5 + 0.5).best_score_

    assert mean(scorer()) == approx(mean("roc_auc"))


@pytest.mark.parametrize("model", [LOGISTIC, RidgeClassifier()])
def test_the_earlier_class_may_be_the_positive_one(model):
    theirs = sk.make_scorer(sk.recall_score, pos_label="cat")
    found, expected = (
        cross_val_score(model, X, PETS[Y % 2], scoring=each, cv=3)
        for each in (scorer("recall", pos_label="cat"), theirs)
    )
    assert found == approx(expected)


@pytest.mark.parametrize("name", ["roc_au", "f1@average=none"])
def test_a_name_that_cannot_serve_is_refused_before_any_fit(name):
    with pytest.raises(ValueError, match=name):
        scorer(name)


@pytest.mark.parametrize(
    ("model", "classes", "name", "cause"),
    [
        (LOGISTIC, 2, "accuracy", "2 is not one of the estimator's classes"),
        (SVC(decision_function_shape="ovo"), 3, "roc_auc", "decision_function_shape"),
        (SVC(), 3, "net_benefit@threshold=0.3", "needs predict_proba"),
    ],
)
def test_scores_that_mean_something_else_are_refused(model, classes, name, cause):
    with pytest.raises(ValueError, match=cause):
        scorer(name)(sklearn.clone(model).fit(X, Y % classes), X, Y)


def test_logits_come_from_the_decision_function():
    model, names = sklearn.clone(LOGISTIC).fit(X, Y % 2), ["f1", "log_loss"]
    assert scorer(names, from_logits=True)(model, X, Y % 2) == approx(
        scorer(names)(model, X, Y % 2)
    )
