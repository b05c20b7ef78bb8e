"""Print, as JSON, the best times of updates. Any release can run this."""

import itertools
import json
import timeit

import numpy as np
import torch

import streammetrics as sm
from benchmarks.rows import binary_rows

RNG = np.random.default_rng(0)


def each(make, batches, fresh=False):
    """Time a pass over (arguments, keywords), into a full accumulator unless `fresh`."""
    kept = make()

    def work():
        metrics = make() if fresh else kept
        for arguments, keywords in batches:
            metrics.update(*arguments, **keywords)
        return metrics.count

    return work, len(batches)


def split(size, count, *arrays, **keywords):
    cuts = (slice(start, start + size) for start in range(0, size * count, size))
    return [([a[c] for a in arrays], {k: v[c] for k, v in keywords.items()}) for c in cuts]


def of_classes(classes, size, count):
    scores = RNG.random((size * count, classes), np.float32)
    scores /= scores.sum(axis=1, keepdims=True)
    return split(size, count, RNG.integers(classes, size=len(scores)), scores)


def updates():
    y, s = binary_rows(10_000_000)
    w, keys = RNG.random(len(y)), RNG.integers(100, size=len(y))
    rows = [
        (row, {}) for row in zip(y[:20_000].astype(bool).tolist(), s[:20_000].tolist(), strict=True)
    ]
    binary, full = sm.BinaryMetrics, sm.BinaryMetrics()
    full.update(y, s)
    yield "10,000,000 rows", each(full.copy, split(len(y), 1, y, s))
    yield "The same, into a new accumulator", each(binary, split(len(y), 1, y, s), True)
    yield "The same, weighted", each(full.copy, split(len(y), 1, y, s, sample_weight=w))
    yield "256 rows", each(full.copy, split(256, 2000, y, s))
    yield "256 rows, weighted", each(full.copy, split(256, 2000, y, s, sample_weight=w))
    yield (
        "256 rows as tensors",
        each(full.copy, split(256, 1000, torch.tensor(y).long(), torch.tensor(s))),
    )
    yield "256 rows, while exact", each(binary, split(256, 200, y, s), True)
    yield "65,536 tied scores", each(binary, split(65_536, 50, y, s.round(3)))
    yield "One row", each(full.copy, rows)
    yield "One row, in a window", each(lambda: sm.Window(binary()), rows)
    keyed = [(row, {"key": key}) for (row, _), key in zip(rows, itertools.cycle("abcde"))]
    yield "One row, in a segment", each(lambda: sm.Segments(binary()), keyed)
    yield "256 rows, in a window", each(lambda: sm.Window(binary()), split(256, 500, y, s))
    yield (
        "65,536 rows, in 100 segments",
        each(lambda: sm.Segments(binary()), split(65_536, 10, y, s, key=keys)),
    )
    for classes, size, count in [(10, 256, 500), (10, 65_536, 10), (1000, 1024, 10)]:
        batches = of_classes(classes, size, count)
        yield (
            f"{size:,} rows of {classes:,} classes",
            each(lambda n=classes: sm.MulticlassMetrics(n), batches),
        )
    labels = split(4096, 20, y.reshape(-1, 20), s.reshape(-1, 20))
    yield "4,096 rows of 20 labels", each(lambda: sm.MultilabelMetrics(20), labels)

    def join():
        pairs = sm.LabelJoin(binary(), ttl=600)
        for ids in np.arange(200_000).reshape(20, -1):
            pairs.predict(ids, s[ids])
            pairs.label(ids, y[ids])

    yield "10,000 scores and their labels, in a join", (join, 20)


def main():
    best = {name: min(timeit.repeat(f, number=1, repeat=12)) / n for name, (f, n) in updates()}
    print(json.dumps(best))


if __name__ == "__main__":
    main()
