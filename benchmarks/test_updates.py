"""Streams too long to be exact, beside the peers that bin."""

from functools import partial

import numpy as np
import river.metrics
import torch

import streammetrics as sm
from benchmarks import peers
from benchmarks.racing import OURS, Race, in_turn, timed
from benchmarks.rows import arrays, binary_rows

SINGLE_ROWS = 20_480


def tensors(rows, batches):
    return [(torch.tensor(y).long(), torch.tensor(s)) for y, s in arrays(rows, batches)]


def classes(count, rows, batches):
    return [peers.class_rows(count, rows, seed) for seed in range(batches)]


def updates(make, builders, _):
    batches = make()
    y, s = map(np.concatenate, zip(*batches, strict=True))
    columns = [(y == c, s[:, c]) for c in range(s.shape[1])] if s.ndim > 1 else [(y, s)]
    exact = np.mean([peers.sorted_auc(*column) for column in columns])
    for name, build in builders.items():
        add, auc = build(*s.shape[1:])
        in_turn(add, batches)()
        yield in_turn(add, batches, f"AUC off by {abs(float(auc()) - exact):.0e}")
        if name == OURS and s.ndim > 1:  # Repeated batches have few top scores, which stay exact.
            for seed in range(100, 100 + 90_000 // len(batches[0][0])):
                add(*peers.class_rows(s.shape[1], len(batches[0][0]), seed))


def update(work, builders, rounds, make, *sizes):
    build = partial(updates, partial(make, *sizes), builders)
    return Race(work, list(builders), build, rounds, calls=sizes[-1])


def single_rows(_):
    y, s = binary_rows(SINGLE_ROWS)
    rows = list(zip(y.astype(bool).tolist(), s.tolist(), strict=True))
    full, segments = sm.BinaryMetrics(), sm.Segments(sm.Window(sm.BinaryMetrics()))
    full.update(*binary_rows(1_000_000, seed=1))
    for each in (full, river.metrics.ROCAUC(), sm.Window(sm.BinaryMetrics())):
        yield in_turn(each.update, rows)
    keyed = [(*row, f"key {i % 10}") for i, row in enumerate(rows)]
    yield in_turn(lambda y, s, key: segments.update(y, s, key=key), keyed)


test = timed(
    update("10,000,000 float32 scores", peers.OF_ARRAYS, 8, arrays, 10_000_000, 2),
    update("1,000,000 rows as tensors", peers.OF_TENSORS, 8, tensors, 1_000_000, 6),
    update("256 rows as tensors", peers.OF_SMALL_TENSORS, 20, tensors, 256, 400),
    update("10 classes, 16,384 rows", peers.OF_TENSORS, 20, classes, 10, 16_384, 6),
    update("100 classes, 4,096 rows", peers.OF_TENSORS, 20, classes, 100, 4096, 6),
    update("1,000 classes, 1,024 rows", peers.OF_TENSORS, 8, classes, 1000, 1024, 12),
    Race(
        "One row of Python scalars",
        [OURS, "river", "ours, `Window`", "ours, `Segments` of a `Window`"],
        single_rows,
        rounds=10,
        calls=SINGLE_ROWS,
    ),
)
