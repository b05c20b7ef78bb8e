"""The cost of a read."""

import numpy as np
from torchmetrics import classification

import streammetrics as sm
from benchmarks.peers import class_rows
from benchmarks.racing import OURS, Race, timed
from benchmarks.rows import binary_rows


def read_auc(_):
    for rows in (10_000_000, 65_000):
        metrics = sm.BinaryMetrics()
        metrics.update(*binary_rows(rows))
        yield metrics.roc_auc


def compute_many_classes(_):
    ours = sm.MulticlassMetrics(1000)
    theirs = [
        kind(1000, thresholds=200, compute_with_cache=False)
        for kind in (classification.MulticlassAUROC, classification.MulticlassAveragePrecision)
    ]
    for seed in range(3):
        y, s = class_rows(1000, 1024, seed)
        ours.update(y, s)
        for peer in theirs:
            peer.update(s, y)
    return ours.compute, lambda: [peer.compute() for peer in theirs]


def read_window(_):
    def add_and_read(rows):
        window = sm.Window(sm.BinaryMetrics())
        window.update(*binary_rows(60 * rows), time=np.linspace(0, 3599, 60 * rows))
        return lambda: (window.update(1, 0.5, time=3599), window.view(3599).roc_auc())

    return map(add_and_read, (100_000, 4000))


test = timed(
    Race("`roc_auc()`", ["after 10,000,000 rows", "of 65,000 exact scores"], read_auc, 500),
    Race(
        "`compute()` at 1,000 classes", [OURS, "torchmetrics, AUC and AP"], compute_many_classes, 30
    ),
    Race("AUC of 60 steps", ["of 100,000 rows each", "of 4,000 exact scores"], read_window, 30),
)
