"""Streams too long to be exact, beside the peers that bin."""

from functools import partial

import fast_histogram
import numba
import numpy as np
import pytest
import river.metrics
import torch
import torcheval.metrics
from torchmetrics import classification

import streammetrics as sm
from benchmarks.rows import binary_rows

BATCHES = 6
SINGLE_ROWS = 20_480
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


def full():
    metrics = sm.BinaryMetrics()
    metrics.update(*binary_rows(1_000_000, seed=1))
    return metrics


def in_turn(add, batches, scores_first=False):
    """A batch that is repeated finds its cells in the cache, so one run takes several."""
    batches = [batch[::-1] if scores_first else batch for batch in batches]
    return lambda: [add(*batch) for batch in batches]


def tensors(rows, batches):
    y, s = binary_rows(rows * batches)
    parts = list(zip(torch.tensor(y).long().split(rows), torch.tensor(s).split(rows), strict=True))
    peers = {
        "torcheval BinaryBinnedAUPRC": torcheval.metrics.BinaryBinnedAUPRC(threshold=200),
        "torchmetrics BinaryAUROC": classification.BinaryAUROC(thresholds=200),
    }
    return {OURS: in_turn(full().update, parts)} | {
        name: in_turn(peer.update, parts, scores_first=True) for name, peer in peers.items()
    }


def single_rows():
    y, s = binary_rows(SINGLE_ROWS)
    rows = list(zip(y.astype(bool).tolist(), s.tolist(), strict=True))
    return {
        OURS: in_turn(full().update, rows),
        "river ROCAUC": in_turn(river.metrics.ROCAUC().update, rows),
        "ours, Window": in_turn(sm.Window(sm.BinaryMetrics()).update, rows),
        "ours, Decay": in_turn(sm.Decay(sm.BinaryMetrics()).update, rows),
    }


def class_rows(classes, rows, seed=0):
    torch.manual_seed(seed)
    y = torch.randint(classes, (rows,))
    return y, (3 * torch.randn(rows, classes) + 6 * torch.eye(classes)[y]).softmax(1)


def multiclass(classes, rows):
    batches = [class_rows(classes, rows, seed) for seed in range(BATCHES)]
    peer = torcheval.metrics.MulticlassBinnedAUPRC(
        num_classes=classes, threshold=200, optimization="memory"
    )
    return {
        OURS: in_turn(sm.MulticlassMetrics(classes).update, batches),
        "torcheval MulticlassBinnedAUPRC": in_turn(peer.update, batches, scores_first=True),
    }


def read_auc():
    metrics, crowded, exact = sm.BinaryMetrics(), full(), sm.BinaryMetrics()
    metrics.update(*binary_rows(10_000_000))
    crowded.update(np.arange(len(crowded.bins.edges)) % 2, crowded.bins.edges)
    exact.update(*binary_rows(65_000))
    return {
        "after 10,000,000 rows": metrics.roc_auc,
        "with every bin occupied": crowded.roc_auc,
        "of 65,000 exact scores": exact.roc_auc,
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
    def add_and_read(rows):
        window = sm.Window(sm.BinaryMetrics())
        window.update(*binary_rows(60 * rows), time=np.linspace(0, 3599, 60 * rows))
        return lambda: (window.update(1, 0.5, time=3599), window.view(3599).roc_auc())

    return {f"of {rows:,} rows each": add_and_read(rows) for rows in (100_000, 4000, 1000)}


# How to build each race's contenders, their turns, and the calls in one run.
RACES = {
    "10,000,000 float32 rows": (large_batch, 20, 1),
    "1,000,000 rows as tensors": (partial(tensors, 1_000_000, 4), 4, 4),
    "256 rows as tensors": (partial(tensors, 256, 200), 15, 200),
    "One row": (single_rows, 15, SINGLE_ROWS),
    "10 classes, 16,384 rows": (partial(multiclass, 10, 16_384), 15, BATCHES),
    "100 classes, 4,096 rows": (partial(multiclass, 100, 4096), 15, BATCHES),
    "1,000 classes, 1,024 rows": (partial(multiclass, 1000, 1024), 15, BATCHES),
    "roc_auc()": (read_auc, 500, 1),
    "compute() at 1,000 classes": (compute_many_classes, 30, 1),
    "AUC of 60 steps": (read_window, 30, 1),
}


@pytest.mark.parametrize("name", RACES)
def test_race(race, name):
    torch.set_num_threads(1)
    sm.set_max_threads(1)
    build, turns, calls = RACES[name]
    race(name, build(), turns, calls)
