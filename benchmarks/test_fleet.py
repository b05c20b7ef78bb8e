"""A fleet of 200 writers, each with 50 segments of 60 steps, that write every 10 s.

Two cores cannot run 200 such writers beside the server. So four real objects stand for them, and
each writer's file is one of those with all its scores moved, so that no two writers share a score.
"""

import itertools
import re
import threading
import time
from pathlib import Path

import numpy as np

import streammetrics as sm
from streammetrics.accumulators.mergeable import state_of
from streammetrics.shards import container, encoder
from streammetrics.snapshots.reader import FolderReader
from tests.servers import get, serving
from tests.support import eventually

WRITERS, SEGMENTS, EVERY, OBJECTS = 200, 50, 10, 4
RATE = 50  # Rows a second for each writer, where only the cost is measured.


class Writers:
    def __init__(self, folder, rate):
        self.folder, self.rate, self.rng = folder, rate, np.random.default_rng(0)
        self.objects = [sm.Segments(sm.Window(sm.BinaryMetrics())) for _ in range(OBJECTS)]
        self.rows, self.log = [0] * WRITERS, []  # The log has the time and the total of each write.

    def _add(self, live, seconds):
        rows, now = self.rate * seconds, time.time()
        y = self.rng.random(rows) < 0.1
        s = 1 / (1 + np.exp(-self.rng.normal(2 * y - 2)))
        times = self.rng.uniform(now - seconds, now, rows)
        live.update(y, s, key=self.rng.integers(SEGMENTS, size=rows), time=times)

    def writes(self, seconds):
        """Yield before each writer's turn to write with this many more seconds of rows."""
        for first, live in enumerate(self.objects):
            self._add(live, seconds)
            header, arrays = encoder.to_shard(state_of(live))
            starts = np.append(0, np.cumsum(arrays["lengths"], dtype=np.int64))
            for writer in range(first, WRITERS, OBJECTS):
                yield
                keys = arrays["keys"].copy()
                keys[np.unique(starts)[:-1]] -= writer << 38  # Under 1%, and below 1 still.
                draft = self.folder / ".draft"
                draft.write_bytes(container.pack(header, arrays | {"keys": keys}))
                draft.replace(self.folder / f"worker-{writer}.npz")
                self.rows[writer] += self.rate * seconds
                self.log.append((time.monotonic(), sum(self.rows)))

    def go_on(self, stop):
        began, turns = time.monotonic(), itertools.count()
        while True:
            for _ in self.writes(EVERY):
                if stop.wait(began + next(turns) * EVERY / WRITERS - time.monotonic()):
                    return


def value(text, name):
    return float(re.search(rf"^streammetrics_{name} (\S+)$", text, re.MULTILINE)[1])


def test_scrapes_while_all_write_and_a_page_is_open(tmp_path, figure):
    writers, stop, scrapes, pages = Writers(tmp_path, rate=10), threading.Event(), [], []
    list(writers.writes(3540))

    def view(site):
        while not stop.wait(5):
            began = time.monotonic()
            get(f"{site}/data.json")
            pages.append(time.monotonic() - began)

    with serving(tmp_path) as site:
        eventually(lambda: value(get(f"{site}/metrics"), "snapshots") == WRITERS)
        time.sleep(10)  # The first readings, and the compiler.
        threads = [
            threading.Thread(target=writers.go_on, args=[stop]),
            threading.Thread(target=view, args=[site]),
        ]
        backlog = sum(writers.rows)
        first_write, until = len(writers.log), time.monotonic() + 40
        try:
            for thread in threads:
                thread.start()
            while (began := time.monotonic()) < until:
                text = get(f"{site}/metrics")
                took, age = time.monotonic() - began, value(text, "reading_age_seconds")
                due = max(rows for at, rows in writers.log if at < began - age)
                assert backlog + value(text, "rows_counted_total") >= due  # So that age is true.
                scrapes.append((took, age + EVERY))
                time.sleep(0.3)
        finally:
            stop.set()
            for thread in threads:
                thread.join()
    took, ages = np.transpose(scrapes)
    name = "At 10 rows a second each"
    figure(f"{name}: files written a second", f"{(len(writers.log) - first_write) / 40:.0f}")
    figure(f"{name}: a scrape, median and slowest", f"{np.median(took):.2f} s, {took.max():.2f} s")
    figure(f"{name}: the longest that a row may have waited to be scraped", f"{ages.max():.0f} s")
    figure(f"{name}: the page's data, slowest", f"{max(pages):.1f} s")
    assert took.max() < 1
    assert ages.max() < 60


def resident_bytes():
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def test_the_cost_of_reading_and_writing(tmp_path, figure):
    def timed(work):
        began = time.process_time()
        work()
        return f"{time.process_time() - began:.2g} s"

    writers, reader = Writers(tmp_path, rate=RATE), FolderReader(tmp_path)
    list(writers.writes(3540))
    name, before = f"At {RATE}", resident_bytes()
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    figure(f"{name}: CPU for the first reading of {size / 1e6:.0f} MB", timed(reader.read))
    list(writers.writes(EVERY))
    time.sleep(2)  # Or the youngest files would be read once more.
    figure(f"{name}: CPU for a reading after all have written", timed(reader.read))
    figure(f"{name}: CPU for a reading after none has", timed(reader.read))
    figure(f"{name}: the reader's memory", f"{(resident_bytes() - before) / 1e6:.0f} MB")
    with sm.Snapshots(writers.objects[0], tmp_path / "one", every=3600) as writer:
        figure(f"{name}: CPU for one writer's snapshot", timed(writer.flush))
    assert reader.read().counters["rows"] == sum(writers.rows)
