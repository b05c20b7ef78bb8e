"""The cost of pairing late labels and of a scrape, and how often the shipped rules cry wolf."""

import time
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics.integrations.prometheus import MetricsCollector
from tests.prometheus import false_alarms
from tests.support import draw
from tests.traffic import START, Model, Service

ROWS, BATCH, LAG = 1_000_000, 10_000, 30
IDS = {
    "integers": lambda numbers: numbers,
    "a list of text": lambda numbers: [f"{n:016x}" for n in numbers.tolist()],
    "NumPy text": lambda numbers: np.array(IDS["a list of text"](numbers)),
    "Arrow text": lambda numbers: pa.array(IDS["a list of text"](numbers)),
}
TARGETS = {
    "BinaryMetrics": sm.BinaryMetrics,
    "20 segments of windows": lambda: sm.Segments(sm.Window(sm.BinaryMetrics())),
}


def batches(ids, target):
    """Ten thousand rows a second. Their labels come shuffled."""
    rng, (y, s) = np.random.default_rng(0), draw(rows=ROWS)
    numbers = rng.integers(2**62, size=ROWS)
    for first in range(0, ROWS, BATCH):
        rows, late = np.arange(first, first + BATCH), first + rng.permutation(BATCH)
        extras = {"time": START + rows / BATCH} | (
            {"key": rows % 20} if "segments" in target else {}
        )
        yield (IDS[ids](numbers[rows]), s[rows]), extras, (IDS[ids](numbers[late]), y[late])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("ids", IDS)
def test_a_join_of_batches(figure, ids, target):
    work, best = list(batches(ids, target)), np.inf
    for _ in range(2):
        join, start = sm.LabelJoin(TARGETS[target](), ttl=60), time.perf_counter()
        for place in range(len(work) + LAG):
            if place < len(work):
                join.predict(*work[place][0], **work[place][1])
            if place >= LAG:
                join.label(*work[place - LAG][2])
        assert join.target.count == ROWS
        best = min(best, time.perf_counter() - start)
    figure(
        f"LabelJoin into {target}, ids as {ids}: predict and label",
        f"{best / ROWS * 1e6:.2f} µs a row",
    )


@pytest.mark.parametrize("ids", ["integers", "Arrow text"])
def test_the_memory_of_a_join(figure, ids):
    work, target = list(batches(ids, "20 segments of windows")), TARGETS["20 segments of windows"]
    sm.LabelJoin(target(), ttl=600).predict(*work[0][0])  # Compiling allocates too.
    join, sizes = sm.LabelJoin(target(), ttl=600), []
    tracemalloc.start()
    for rows, extras, _ in work:
        join.predict(*rows, **extras)
        sizes.append(tracemalloc.get_traced_memory()[0] / join.pending)
    peak = tracemalloc.get_traced_memory()[1] / ROWS
    for *_, labels in work:
        join.label(*labels)
    paired = (tracemalloc.get_traced_memory()[0] - join.target.nbytes) / ROWS
    tracemalloc.stop()
    found = f"{min(sizes):.0f} to {max(sizes):.0f} bytes a row pending ({peak:.0f} while it grows)"
    figure(f"LabelJoin's memory, ids as {ids}", f"{found}, {paired:.0f} once paired")


def test_a_join_of_single_rows(figure):
    times, keys = [], [f"c{row % 20}" for row in range(50_000)]
    for _ in range(3):
        join = sm.LabelJoin(TARGETS["20 segments of windows"](), ttl=600)
        start = time.perf_counter()
        for row, key in enumerate(keys):
            join.predict(f"id{row}", row / len(keys), key=key)
            join.label(f"id{row - 100}", row % 2)
        assert join.target.count == len(keys) - 100
        times.append((time.perf_counter() - start) / len(keys))
    figure("LabelJoin, a row at a time: predict and label", f"{min(times) * 1e6:.1f} µs")


@pytest.mark.parametrize("segments", [50, 300])
def test_working_out_the_series(figure, segments):
    rng, model = (
        np.random.default_rng(0),
        Model(50 * segments, 0.1, segments=tuple(map(str, range(segments)))),
    )
    service = Service(rng, start=time.time() - 3600).run(model, 60)
    reference = model.reference(rng, 2000 * segments)
    collector = MetricsCollector(service.rows, scores=service.scores, reference=reference)
    for _ in range(2):
        start = time.perf_counter()
        count = sum(len(family.samples) for family in collector.collect())
    name = f"All series of {segments} segments of 60 steps of 50 rows, with scores and a reference"
    figure(name, f"{time.perf_counter() - start:.2f} s for {count:,} series")


def test_false_alarms(figure, tmp_path):
    """`make slow` checks 400 hours, of several models."""
    hours, model = 40, Model(rows=100)
    found = false_alarms(model, hours, True, tmp_path)
    name = "Hours of healthy traffic with an alert, at 100 rows a minute and 1% positives"
    figure(name, f"{len(found)} of {hours}")
