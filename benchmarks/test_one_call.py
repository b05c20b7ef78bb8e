"""One exact AUC in one call, beside the exact peers, on one core."""

from functools import partial

import numpy as np
import pytest
import rapidstats
import scors
from sklearn import metrics

import streammetrics as sm
from benchmarks.rows import binary_rows
from streammetrics.integrations import sklearn as ours


@pytest.fixture(autouse=True)
def one_core():
    sm.set_max_threads(1)


def on_each(function, batches):
    return [function(y, s) for y, s in batches]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1_000, 10_000, 100_000, 1_000_000])
def test_roc_auc_score(race, rows, dtype):
    calls = max(200_000 // rows, 2)
    y, s = binary_rows(rows * calls)
    s = s if dtype == "float32" else s + np.random.default_rng(0).random(len(s)) * 1e-9
    batches = list(zip(np.split(y, calls), np.split(s, calls), strict=True))
    functions = {
        "streammetrics roc_auc_score": ours.roc_auc_score,
        "sm.score": sm.score,
        "scors roc_auc": scors.roc_auc,
        "rapidstats roc_auc": rapidstats.metrics.roc_auc,
        "scikit-learn roc_auc_score": metrics.roc_auc_score,
    }
    contenders = {name: partial(on_each, each, batches) for name, each in functions.items()}
    found = [work() for work in contenders.values()]
    np.testing.assert_allclose(found, [found[-1]] * len(found), atol=1e-9)
    race(f"AUC of {rows:,} {dtype} scores", contenders, turns=5, calls=calls)


@pytest.mark.parametrize(
    "name", ["average_precision_score", "roc_curve", "precision_recall_curve", "det_curve"]
)
def test_the_other_four(race, name):
    batches = list(zip(*(np.split(each, 2) for each in binary_rows(2_000_000)), strict=True))
    modules = {"streammetrics": ours, "scikit-learn": metrics}
    contenders = {k: partial(on_each, getattr(v, name), batches) for k, v in modules.items()}
    race(f"{name} of 1,000,000 float32 scores", contenders, turns=3, calls=2)
