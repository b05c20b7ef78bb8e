"""The cost of pairing late labels and of a scrape."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa

import streammetrics as sm
from benchmarks.racing import Race, timed
from streammetrics.integrations.prometheus import MetricsCollector
from tests.support import draw
from tests.traffic import START, Model, Service

ROWS, BATCH, LAG, SINGLE_ROWS = 1_000_000, 10_000, 30, 50_000
IDS = {
    "integers": lambda numbers: numbers,
    "a list of text": lambda numbers: [f"{n:016x}" for n in numbers.tolist()],
    "Arrow text": lambda numbers: pa.array(IDS["a list of text"](numbers)),
}


def target():
    return sm.Segments(sm.Window(sm.BinaryMetrics()))


def batches(ids):
    """Ten thousand rows a second. Their labels come shuffled."""
    rng, (y, s) = np.random.default_rng(0), draw(rows=ROWS)
    numbers = rng.integers(2**62, size=ROWS)
    for first in range(0, ROWS, BATCH):
        rows, late = np.arange(first, first + BATCH), first + rng.permutation(BATCH)
        extras = {"time": START + rows / BATCH, "key": rows % 20}
        yield (IDS[ids](numbers[rows]), s[rows]), extras, (IDS[ids](numbers[late]), y[late])


def of_batches(_):
    def run(work):
        join = sm.LabelJoin(target(), ttl=60)
        for place in range(len(work) + LAG):
            if place < len(work):
                join.predict(*work[place][0], **work[place][1])
            if place >= LAG:
                join.label(*work[place - LAG][2])
        assert join.target.count == ROWS

    return [partial(run, list(batches(ids))) for ids in IDS]


def of_single_rows(_):
    def run(keys):
        join = sm.LabelJoin(target(), ttl=600)
        for row, key in enumerate(keys):
            join.predict(f"id{row}", row / len(keys), key=key)
            join.label(f"id{row - 100}", row % 2)
        assert join.target.count == len(keys) - 100

    return [partial(run, [f"c{row % 20}" for row in range(SINGLE_ROWS)])]


def series(_):
    for segments in (50, 300):
        rng = np.random.default_rng(0)
        model = Model(50 * segments, 0.1, segments=tuple(map(str, range(segments))))
        service = Service(rng, start=time.time() - 3600).run(model, 60)
        reference = model.reference(rng, 2000 * segments)
        collector = MetricsCollector(service.rows, scores=service.scores, reference=reference)
        yield lambda each=collector: f"{sum(len(f.samples) for f in each.collect()):,} series"


test = timed(
    Race("`LabelJoin`, each row of batches of 10,000", list(IDS), of_batches, 2, calls=ROWS),
    Race("`LabelJoin`, one row at a time", ["text"], of_single_rows, 3, calls=SINGLE_ROWS),
    Race("Prometheus' series, with a reference", ["50 segments", "300"], series, 1),
)


def test_the_memory_of_a_join(figure):
    work = list(batches("Arrow text"))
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
    figure("`LabelJoin`'s memory", f"{found}, {paired:.0f} once paired")
