"""The contenders for an update. Each builder returns its `update` and its way to read the AUC."""

import fast_histogram
import numpy as np
import torch
import torcheval.metrics
from torchmetrics import classification

import streammetrics as sm
from benchmarks.racing import OURS

THRESHOLDS = 200
PLAIN_BINS = 1000


def sorted_auc(y, s):
    positives, negatives = np.sort(s[y > 0]), np.sort(s[y == 0])
    below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return below / 2 / len(positives) / len(negatives)


def auc_of_counts(counts):
    """The mean AUC of counts shaped (..., bins, 2)."""
    negatives, positives = np.moveaxis(np.asarray(counts, float), -1, 0)
    won = (positives * (negatives.cumsum(-1) - negatives / 2)).sum(-1)
    return np.mean(won / positives.sum(-1) / negatives.sum(-1))


def ours(classes=None):
    metrics = sm.MulticlassMetrics(classes) if classes else sm.BinaryMetrics()
    return metrics.update, metrics.roc_auc


def with_torchmetrics():
    metric = classification.BinaryAUROC(thresholds=THRESHOLDS)
    return lambda y, s: metric.update(s, y), metric.compute


def with_torcheval(classes=None):
    """Its binned AUROC only stores the rows, so the AUC is read from the counts of its AUPRC."""
    metric = torcheval.metrics.BinaryBinnedAUPRC(threshold=THRESHOLDS)
    if classes:
        options = {"num_classes": classes, "threshold": THRESHOLDS, "optimization": "memory"}
        metric = torcheval.metrics.MulticlassBinnedAUPRC(**options)

    def auc():
        flagged = [side.T if classes else side for side in (metric.num_fp, metric.num_tp)]
        return auc_of_counts(-np.diff(np.stack(flagged, -1), axis=-2, append=0))

    return lambda y, s: metric.update(s, y), auc


def with_fast_histogram():
    counts = np.zeros((PLAIN_BINS, 2))

    def update(y, s):
        counts[:] += fast_histogram.histogram2d(s, y, [PLAIN_BINS, 2], [[0, 1], [0, 2]])

    return update, lambda: auc_of_counts(counts)


def with_numpy():
    counts = np.zeros(2 * PLAIN_BINS, np.int64)

    def update(y, s):
        counts[:] += np.bincount((s * (PLAIN_BINS - 1)).astype(np.intp) * 2 + y, None, len(counts))

    return update, lambda: auc_of_counts(counts.reshape(-1, 2))


def with_torch(classes=1):
    counts = torch.zeros(classes * 2 * PLAIN_BINS, dtype=torch.long)
    column = torch.arange(classes, dtype=torch.int32)

    def update(y, s):
        cells = (s * (PLAIN_BINS - 1)).int() * 2
        cells += y if classes == 1 else column * (2 * PLAIN_BINS) + (y[:, None] == column)
        counts.add_(torch.bincount(cells.view(-1), minlength=len(counts)))

    return update, lambda: auc_of_counts(counts.view(classes, -1, 2))


def class_rows(classes, rows, seed=0):
    torch.manual_seed(seed)
    y = torch.randint(classes, (rows,))
    return y, (3 * torch.randn(rows, classes) + 6 * torch.eye(classes)[y]).softmax(1)


OF_ARRAYS = {OURS: ours, "fast-histogram": with_fast_histogram, "`np.bincount`": with_numpy}
OF_TENSORS = {OURS: ours, "`torch.bincount`": with_torch, "torcheval": with_torcheval}
OF_SMALL_TENSORS = OF_TENSORS | {"torchmetrics": with_torchmetrics}
