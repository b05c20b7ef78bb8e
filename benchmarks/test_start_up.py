"""A new process, with an empty cache of compiled loops and with a full one."""

import itertools
import json
import time

import pytest

from benchmarks.processes import job, process
from benchmarks.racing import of_processes, timed

ROWS = """
    import numpy as np
    from benchmarks.rows import binary_rows
    y, s = binary_rows(5_000_000)
"""
OURS = f"""{ROWS}
    import streammetrics as sm
    m = sm.BinaryMetrics()
    m.update(y, s)
    print(m.roc_auc())
"""
PEER = f"""{ROWS}
    from sklearn.metrics import roc_auc_score
    print(roc_auc_score(y, s))
"""
# A service at full load, until a while after the last compiled loop has come.
TRAFFIC = """
    import json, sys, time, numpy as np, streammetrics as sm
    from streammetrics.kernels import loading
    rng, kind, times, busy = np.random.default_rng(0), sys.argv[1], [], None
    m = sm.MulticlassMetrics(10) if kind == "10 classes" else sm.BinaryMetrics()
    join = sm.LabelJoin(sm.Window(m), ttl=1)
    while busy is None or time.monotonic() < busy + 1.5:
        y, s = rng.integers(2, size=512), rng.random(512)
        s = rng.dirichlet(np.ones(10), 512) if kind == "10 classes" else s
        ids = [f"r{len(times)}-{row}" for row in range(512)]
        calls = [(join.predict, ids, s), (join.label, ids, y)]
        for call, *arguments in calls if kind == "a join" else [(m.update, y, s)]:
            began = time.perf_counter()
            call(*arguments)
            times.append(time.perf_counter() - began)
        busy = time.monotonic() if loading.is_busy() else busy
    print(json.dumps([max(times), np.median(times[:100]), np.median(times[-100:])]))
"""


def first_auc(folder):
    caches = (str(folder / str(number)) for number in itertools.count())
    return lambda: job(OURS, NUMBA_CACHE_DIR=next(caches))(), job(PEER)


test = timed(
    of_processes("AUC of 5,000,000 rows", ["streammetrics", "scikit-learn"], first_auc, rounds=3)
)


@pytest.mark.parametrize("kind", ["binary", "10 classes", "a join"])
def test_traffic_while_the_loops_compile(figure, tmp_path, kind):
    slowest, early, late = json.loads(process(TRAFFIC, kind, NUMBA_CACHE_DIR=str(tmp_path))[1])
    figure(
        f"512 rows, {kind}: the slowest call; the median in NumPy; and compiled",
        f"{slowest * 1e3:.0f} ms; {early * 1e6:.0f} µs; {late * 1e6:.0f} µs",
    )


def test_warm_up(figure, tmp_path):
    def seconds():
        began = time.perf_counter()
        process("import streammetrics as sm; sm.warm_up()", NUMBA_CACHE_DIR=str(tmp_path))
        return f"{time.perf_counter() - began:.1f} s"

    figure("`warm_up()` with an empty cache; with a full one", f"{seconds()}; {seconds()}")
