"""What options, ties, narrow scores and a second core do to an update."""

from functools import partial

import numba
import numpy as np
import torch

import streammetrics as sm
from benchmarks.peers import class_rows
from benchmarks.racing import Race, in_turn, timed
from benchmarks.rows import arrays

ROWS = 10_000_000
# Each makes scores of plain ones and of normal ones.
SCORES = {
    "plain": lambda s, z: s,
    "sorted scores": lambda s, z: np.sort(s),
    "float64 scores": lambda s, z: s.astype(float),
    "narrow: 0.80 ± 0.03": lambda s, z: (0.8 + 0.03 * z).astype(np.float32),
    "narrow: 0.1004 ± 0.0001": lambda s, z: (0.1004 + 1e-4 * z).astype(np.float32),
    "narrow: 1.7e9 ± 3,600, float64": lambda s, z: 1.7e9 + 3600 * z,
    "tied: one score": lambda s, z: np.full_like(s, 0.3),
    "tied: 101 scores, float64": lambda s, z: s.astype(float).round(2),
    "tied: float16 values": lambda s, z: s.astype(np.float16).astype(np.float32),
    "tied: 60,000 scores": lambda s, z: np.round(s * 60_000) / 60_000,
}
OPTIONS = ["weights", "a random mask", "a declared threshold", "bare increments"]


@numba.njit
def bare_loop(cells, counts):
    for cell in cells:
        counts[cell] += 1


def variations(_):
    batches, bins, rng = arrays(ROWS, 2), sm.Bins.auto(), np.random.default_rng(1)
    normal = [(y, s, rng.normal(1.3 * y)) for y, s in batches]
    for change in SCORES.values():
        yield in_turn(sm.BinaryMetrics().update, [(y, change(s, z)) for y, s, z in normal])
    for extra in ({"sample_weight": rng.random(ROWS)}, {"mask": rng.random(ROWS) < 0.7}):
        yield in_turn(partial(sm.BinaryMetrics().update, **extra), batches)
    yield in_turn(sm.BinaryMetrics(thresholds=[0.7]).update, batches)
    cells = [np.searchsorted(bins.edges, s, "right") + y * np.int64(len(bins)) for y, s in batches]
    counts = np.zeros(2 * len(bins), np.int64)
    yield in_turn(bare_loop, [(each.astype(np.uint32), counts) for each in cells])


def on_cores(template, make, _):
    def run(threads, metrics, batches):
        sm.set_max_threads(threads)
        in_turn(metrics.update, batches)()

    batches = make()
    return [partial(run, threads, template.empty(), batches) for threads in (2, 1)]


def of_classes(columns, rows, as_labels=False):
    batches = [class_rows(columns, rows, seed) for seed in (0, 1)]
    return [(y[:, None] == torch.arange(columns) if as_labels else y, s) for y, s in batches]


LARGE = {
    "10,000,000 binary rows": (sm.BinaryMetrics(), partial(arrays, ROWS, 2)),
    "10 classes, 4,000,000 rows": (sm.MulticlassMetrics(10), partial(of_classes, 10, 4_000_000)),
    "100 labels, 400,000 rows": (
        sm.MultilabelMetrics(100),
        partial(of_classes, 100, 400_000, as_labels=True),
    ),
}

test = timed(
    Race("10,000,000 rows", [*SCORES, *OPTIONS], variations, rounds=10, calls=2),
    *(
        Race(work, ["two cores", "one"], partial(on_cores, *how), rounds=5, calls=2)
        for work, how in LARGE.items()
    ),
)
