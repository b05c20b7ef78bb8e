"""One small object of every stored kind. `tests/format_N/` holds each as that format wrote it."""

import datetime

import numpy as np

import streammetrics as sm
from streammetrics.bins import compact_bins
from tests.support import filled

ROW = np.arange(40)
Y = (ROW * 7 % 5 < 2).astype(int)
S = (ROW * 13 % 29 + 6 * Y) / 35
MATRIX = np.stack([S, 1 - S, ROW / 40], axis=1)
TIME = 1_700_000_000 + 15 * ROW
KEYS = ["de", 7, None, datetime.date(2024, 2, 29), ("a", 1)] * 8


def _join():
    join = sm.LabelJoin(sm.Segments(sm.Window(sm.BinaryMetrics())), ttl=900, default_label=0)
    join.predict(ROW, S, time=TIME, key=KEYS)
    join.label([*range(10), "early"], [*Y[:10], 1])
    return join


def examples():
    return {
        "binary": filled(sm.BinaryMetrics(thresholds=[0.7]), Y, S),
        "weighted": filled(
            sm.BinaryMetrics(bins=sm.Bins.uniform(10), pos_label=1, on_invalid="skip"),
            Y,
            np.where(ROW, S, np.nan),
            sample_weight=ROW / 4,
        ),
        "multiclass": filled(
            sm.MulticlassMetrics(["a", "b", "c"]), ["a", "b", "c", "a"] * 10, MATRIX
        ),
        "many_classes": filled(
            sm.MulticlassMetrics(99, bins=compact_bins(256)), ROW, np.tile(MATRIX, 33)
        ),
        "multilabel": filled(
            sm.MultilabelMetrics(3, bins=sm.Bins.from_edges([0.2, 0.5]), ignore_label=-1),
            np.stack([Y, 1 - Y, ROW % 3 - 1], axis=1),
            MATRIX,
        ),
        "scores": filled(sm.ScoreHistogram(), S),
        "segments": filled(sm.Segments(sm.BinaryMetrics(), max_segments=4), Y, S, key=KEYS),
        "window": filled(sm.Window(sm.BinaryMetrics(), span=300), Y, S, time=TIME),
        "decay": filled(sm.Decay(sm.BinaryMetrics(), half_life=5), Y, S, time=TIME),
        "join": _join(),
    }
