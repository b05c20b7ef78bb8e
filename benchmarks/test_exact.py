"""Exact results, beside the exact peers."""

from functools import partial

import numpy as np
import rapidstats
import scors
import torch
import torcheval.metrics
from sklearn import metrics
from torchmetrics.classification import BinaryAUROC

import streammetrics as sm
from benchmarks.racing import OURS, Race, agreeing, timed
from benchmarks.rows import binary_rows
from streammetrics.integrations import sklearn as ours

IN_ONE_CALL = {
    OURS: ours.roc_auc_score,
    "scors": scors.roc_auc,
    "rapidstats": rapidstats.metrics.roc_auc,
    "scikit-learn": metrics.roc_auc_score,
}


def in_batches(_):
    y, s = binary_rows(50_000)
    batches = list(zip(torch.tensor(y).long().split(256), torch.tensor(s).split(256), strict=True))

    def own():
        metric = sm.BinaryMetrics()
        for labels, scores in batches:
            metric.update(labels, scores)
        return metric.roc_auc()

    def peer(kind):
        metric = kind()
        for labels, scores in batches:
            metric.update(scores, labels)
        return metric.compute().item()

    peers = (partial(peer, kind) for kind in (torcheval.metrics.BinaryAUROC, BinaryAUROC))
    return agreeing(own, *peers, within=1e-6)


def on_each(function, batches):
    return [function(y, s) for y, s in batches]


def one_call(functions, rows, calls, dtype, _):
    y, s = binary_rows(rows * calls)
    s = s if dtype == "float32" else s + np.random.default_rng(0).random(len(s)) * 1e-9
    batches = list(zip(np.split(y, calls), np.split(s, calls), strict=True))
    return agreeing(*(partial(on_each, function, batches) for function in functions))


def auc(rows, dtype="float32"):
    calls = max(200_000 // rows, 2)
    build = partial(one_call, IN_ONE_CALL.values(), rows, calls, dtype)
    return Race(f"`roc_auc_score`, {rows:,} {dtype}", list(IN_ONE_CALL), build, 5, calls)


PRECISIONS = [ours.average_precision_score, metrics.average_precision_score]

test = timed(
    Race(
        "50,000 rows in batches of 256, and a read",
        [OURS, "torcheval", "torchmetrics"],
        in_batches,
        100,
    ),
    auc(1000),
    auc(10_000),
    auc(1_000_000),
    auc(1_000_000, "float64"),
    Race(
        "`average_precision_score`, 1,000,000 float32",
        [OURS, "scikit-learn"],
        partial(one_call, PRECISIONS, 1_000_000, 2, "float32"),
        rounds=3,
        calls=2,
    ),
)
