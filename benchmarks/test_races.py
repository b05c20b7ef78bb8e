"""In-process work beside its peers. Contenders take turns, so a slow spell hits them all."""

from functools import lru_cache, partial

import fast_histogram
import numba
import numpy as np
import pytest
import river.metrics
import torch
import torcheval.metrics
from sklearn.metrics import roc_auc_score
from torchmetrics import classification

import streammetrics as sm
from benchmarks.rows import binary_rows

TURNS = 3
OURS = "streammetrics"


@numba.njit
def bare_loop(cells, counts):
    for cell in cells:
        counts[cell] += 1


def update(*rows, threads=1, template=None, **keywords):
    metrics = template or sm.BinaryMetrics()

    def work():
        sm.set_max_threads(threads)
        metrics.update(*rows, **keywords)

    return work


def large_batch():
    y, s = binary_rows(10_000_000)
    bins, rng = sm.Bins.auto(), np.random.default_rng(1)
    cells = (np.searchsorted(bins.edges, s, "right") + y * np.int64(len(bins))).astype(np.uint32)
    one, two = sm.BinaryMetrics(), sm.BinaryMetrics()
    update(y, s, template=one)()
    update(y, s, template=two, threads=2)()
    assert one == two
    return {
        OURS: update(y, s),
        "bare loop over precomputed cells": partial(
            bare_loop, cells, np.zeros(2 * len(bins), np.int64)
        ),
        "fast_histogram.histogram2d, 1000 x 2": partial(
            fast_histogram.histogram2d, s, y, [1000, 2], [[0, 1], [0, 2]]
        ),
        "ours, two cores": update(y, s, threads=2),
        "ours, float64 scores": update(y, s.astype(np.float64)),
        "ours, float32 weights": update(y, s, sample_weight=rng.random(len(y), np.float32)),
        "ours, float64 weights": update(y, s, sample_weight=rng.random(len(y))),
        "ours, random mask": update(y, s, mask=rng.random(len(y)) < 0.7),
        "ours, constant scores": update(y, np.full_like(s, 0.3)),
        "ours, sorted scores": update(y, np.sort(s)),
        "ours, one exact threshold": update(y, s, template=sm.BinaryMetrics(thresholds=[0.7])),
        "ours, ignore_label": update(y, s, template=sm.BinaryMetrics(ignore_label=255)),
    }


def tensors(rows):
    y, s = binary_rows(rows)
    y, s = torch.tensor(y).long(), torch.tensor(s)
    return {
        OURS: partial(sm.BinaryMetrics().update, y, s),
        "torcheval BinaryBinnedAUPRC": partial(
            torcheval.metrics.BinaryBinnedAUPRC(threshold=200).update, s, y
        ),
        "torchmetrics BinaryAUROC": partial(
            classification.BinaryAUROC(thresholds=200).update, s, y
        ),
        "scikit-learn roc_auc_score": partial(roc_auc_score, y.numpy(), s.numpy()),
    }


def single_rows():
    y, s = binary_rows(1000)
    rows = list(zip(y.astype(bool).tolist(), s.tolist(), strict=True))

    def each(add):
        return lambda: [add(label, score) for label, score in rows]

    return {
        OURS: each(sm.BinaryMetrics().update),
        "river ROCAUC": each(river.metrics.ROCAUC().update),
        "ours, Window": each(sm.Window(sm.BinaryMetrics()).update),
        "ours, Decay": each(sm.Decay(sm.BinaryMetrics()).update),
    }


def class_rows(classes, rows, seed=0):
    torch.manual_seed(seed)
    y = torch.randint(classes, (rows,))
    return y, (3 * torch.randn(rows, classes) + 6 * torch.eye(classes)[y]).softmax(1)


def multiclass(classes, rows):
    y, s = class_rows(classes, rows)
    peer = torcheval.metrics.MulticlassBinnedAUPRC(
        num_classes=classes, threshold=200, optimization="memory"
    )
    return {
        OURS: partial(sm.MulticlassMetrics(classes).update, y, s),
        "torcheval MulticlassBinnedAUPRC": partial(peer.update, s, y),
    }


def read_auc():
    (y, s), metrics = binary_rows(10_000_000), sm.BinaryMetrics()
    metrics.update(y, s)
    full = sm.BinaryMetrics()
    full.update(np.arange(len(full.bins.edges)) % 2, full.bins.edges)
    return {
        "streammetrics, after 10,000,000 rows": metrics.roc_auc,
        "ours, every bin occupied": full.roc_auc,
        "scikit-learn on 100 rows": partial(roc_auc_score, y[:100], s[:100]),
    }


def compute_many_classes():
    ours = sm.MulticlassMetrics(1000)
    peers = [
        kind(1000, thresholds=200, compute_with_cache=False)
        for kind in (classification.MulticlassAUROC, classification.MulticlassAveragePrecision)
    ]
    for seed in range(10):
        y, s = class_rows(1000, 1024, seed)
        ours.update(y, s)
        for peer in peers:
            peer.update(s, y)
    return {
        OURS: ours.compute,
        "torchmetrics AUROC and AP": lambda: [peer.compute() for peer in peers],
    }


def read_window():
    y, s = binary_rows(6_000_000)
    window = sm.Window(sm.BinaryMetrics())
    window.update(y, s, time=np.linspace(0, 3599, len(y)))

    def add_and_read():
        window.update(1, 0.5, time=3599)
        return window.view(3599).roc_auc()

    return {
        OURS: add_and_read,
        "scikit-learn on 10,000 rows": partial(roc_auc_score, y[:10_000], s[:10_000]),
    }


RACES = {
    "10,000,000 float32 rows": (large_batch, 12),
    "1,000,000 rows as tensors": (partial(tensors, 1_000_000), 4),
    "256 rows as tensors": (partial(tensors, 256), 4),
    "1,000 single rows": (single_rows, 4),
    "10 classes, 16,384 rows": (partial(multiclass, 10, 16_384), 2),
    "100 classes, 4,096 rows": (partial(multiclass, 100, 4096), 2),
    "1,000 classes, 1,024 rows": (partial(multiclass, 1000, 1024), 2),
    "roc_auc()": (read_auc, 3),
    "compute() at 1,000 classes": (compute_many_classes, 2),
    "AUC of 60 steps of 100,000 rows": (read_window, 2),
}


@lru_cache(maxsize=1)
def contenders(race):
    build, size = RACES[race]
    built = list(build().items())
    assert len(built) == size
    return built


@pytest.mark.benchmark(max_time=0.4, min_rounds=2)
@pytest.mark.parametrize(
    ("race", "turn", "place"),
    [
        (race, turn, place)
        for race, (_, size) in RACES.items()
        for turn in range(TURNS)
        for place in range(size)
    ],
)
def test_race(timed, race, turn, place):
    torch.set_num_threads(1)
    sm.set_max_threads(1)
    timed(race, *contenders(race)[place])
