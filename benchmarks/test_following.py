"""`follow`: its speed, its memory once the window is full, and its CPU while the log is still."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.rows import binary_rows
from tests.servers import get, running
from tests.support import eventually, free_port


def append(log, first, rows, segments, ago=0.0):
    """Each prediction, and then each one's label."""
    y, s = binary_rows(rows, first)
    ids = np.arange(first, first + rows)
    table = pl.DataFrame({"id": ids, "p": s, "y": y, "country": ids % segments})
    table = table.with_columns(ts=time.time() - np.linspace(ago, 0, rows))
    with open(log, "a") as file:
        file.write(table.drop("y").write_ndjson() + table.select("id", "y").write_ndjson())


@contextmanager
def following(log, *more):
    port = free_port()
    options = ["--score", "p", "--label", "y", "--id", "id", "--time", "ts", "--by", "country"]
    command = [sys.executable, "-m", "streammetrics", "follow", log, *options, "--port", port]
    with running(*command, *more, stderr=subprocess.DEVNULL) as server:
        yield Path(f"/proc/{server.pid}"), lambda: get(f"http://127.0.0.1:{port}/metrics")


def test_memory(figure, tmp_path):
    """With a window of 10 s, 100,000 lines a second, and a rotation after each 3,000,000."""
    log, sizes = tmp_path / "log", []
    with following(log, "--span", "10", "--step", "1") as (process, scraped):
        eventually(scraped)
        began = time.monotonic()
        for second in range(150):
            append(log, second * 50_000, 50_000, 20)
            time.sleep(max(began + second + 1 - time.monotonic(), 0))
            if second % 30 == 29:
                eventually(lambda: "_log_unread_bytes 0.0" in scraped())
                log.unlink()
                sizes.append(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])
    peaks = ", ".join(f"{int(size) * 1024 / 1e6:.0f}" for size in sizes)
    figure("Peak memory after each 3,000,000 lines", f"{peaks} MB")


def test_a_still_log(figure, tmp_path):
    append(log := tmp_path / "log", 0, 600_000, 1000, ago=3000)
    with following(log) as (process, scraped):

        def cpu():
            return sum(map(int, (process / "stat").read_text().split()[13:15]))

        eventually(lambda: "\nstreammetrics_rows 600000" in scraped(), 300)
        before, began = cpu(), time.monotonic()
        for _ in range(6):
            time.sleep(15)
            scraped()
        share = (cpu() - before) / os.sysconf("SC_CLK_TCK") / (time.monotonic() - began)
    figure("1,000 segments, scraped every 15 s: a core, while no line comes", f"{share:.1%}")


def log_text(form, first, lines, now):
    y, s = binary_rows(lines, first)
    rows = pl.DataFrame({"id": np.arange(first, first + lines), "p": s, "y": y}).with_columns(
        ts=now + pl.col("id") * 1e-4,
        country="c" + (pl.col("id") % 20).cast(str),
        id="r" + pl.col("id").cast(str),
    )
    if form == "JSON Lines, late labels":
        return rows[::2].drop("y").write_ndjson() + rows[::2].select("id", "y").write_ndjson()
    return rows.write_csv(include_header=not first) if form == "CSV" else rows.write_ndjson()


@pytest.mark.parametrize("form", ["JSON Lines", "JSON Lines, late labels", "CSV"])
def test_follow(figure, tmp_path, form):
    log, port, now = tmp_path / "log", free_port(), time.time() - 3000
    options = ["--score", "p", "--label", "y", "--time", "ts", "--by", "country", "--port", port]
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])}

    def scraped():
        text = get(f"http://127.0.0.1:{port}/metrics")
        return float(re.search(r"(?m)^streammetrics_lines_total (.*)", text)[1])

    def add(first, lines, pause):
        """Return the lines a second from the start, and the seconds until /metrics has them all."""
        starts = range(first, first + lines, 50_000)
        data = "".join(log_text(form, at, min(lines, 50_000), now) for at in starts).encode()
        with open(log, "ab") as file:
            file.write(data)
        start, rates = time.perf_counter(), []
        while True:
            time.sleep(pause)
            seen, seconds = scraped() - first, time.perf_counter() - start
            rates.append(seen / seconds)
            if seen == lines:
                return max(rates[-2:]), seconds

    command = [
        sys.executable,
        "-m",
        "streammetrics",
        "follow",
        log,
        *options,
        *["--id", "id"] * ("late" in form),
    ]
    with running(*command, stderr=subprocess.DEVNULL, **one_core):
        eventually(lambda: "streammetrics_rows " in get(f"http://127.0.0.1:{port}/metrics"))
        add(0, 500_000, pause=1)
        rate, _ = add(500_000, 3_000_000, pause=2)
        delay = max(time.sleep(1.3) or add(3_500_000 + 2 * i, 2, pause=0.2)[1] for i in range(3))
    figure(
        f"{form}, on one core", f"{round(rate, -3):,.0f} lines a second; a delay of {delay:.1f} s"
    )
    log.unlink()
