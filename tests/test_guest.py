"""Importing the library, or finishing with it, leaves the process as it was."""

import json

import pandas as pd

from tests.support import python

SNAPSHOT = """
import _signal, csv, signal, sys, threading
import numpy

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
    hooks = sys.excepthook, threading.excepthook, signal.signal, _signal.signal, _signal.getsignal
    return handlers, hooks, csv.field_size_limit(), threading.active_count()

before = state()
import streammetrics as sm
"""


def test_the_import_loads_the_core_alone():
    loaded = python(SNAPSHOT + "assert state() == before; print(*sys.modules)").split()
    outer = "tables", "report", "snapshots", "cli", "integrations", "evaluation"
    assert not {f"streammetrics.{name}" for name in outer} & {*loaded}
    assert not {"numba", "pyarrow", "pandas", "scipy", "multiprocessing"} & {*loaded}


def test_snapshots_and_tables_leave_nothing_behind(tmp_path):
    (tmp_path / "rows.csv").write_text("y,p\n0,0.1\n1,0.9\n")
    program = """
m = sm.BinaryMetrics()
with sm.Snapshots(m, sys.argv[1] + "/live"):
    m.update(1, 0.5)
    assert state()[1] == before[1]
sm.evaluate(sys.argv[1] + "/rows.csv", label="y", score="p")
assert state() == before, (state(), before)
"""
    python(SNAPSHOT + program, tmp_path)


def test_a_pools_child_that_is_busy_in_c_ends_on_terminate(tmp_path):
    """Its sum would take years, and a handler cannot run until it is done."""
    program = """
import multiprocessing

def busy(_):
    started.set()
    return sum(range(10**18))

context = multiprocessing.get_context("fork")
m, started = sm.BinaryMetrics(), context.Event()
with sm.Snapshots(m, sys.argv[1]):
    m.update(1, 0.5)
    pool = context.Pool(1)
    (child,) = pool._pool
    pool.map_async(busy, [0])
    started.wait()
    threading.Timer(30, child.kill).start()
    pool.terminate()
    print(child.exitcode, flush=True)
    for thread in threading.enumerate():
        getattr(thread, "cancel", int)()
"""
    assert python(SNAPSHOT + program, tmp_path).split() == ["-15"]


def test_a_command_needs_no_pandas_for_its_types(tmp_path):
    waits = pd.to_timedelta([0, 0, 5, 5, 86_400 * 10**9, 86_400 * 10**9], "ns")
    rows = pd.DataFrame({"y": [0, 1] * 3, "p": [0.1, 0.9] * 3, "wait": waits})
    rows.assign(at=pd.Timestamp("2024-03-01") + waits).to_parquet(tmp_path / "rows")
    program = """
        import atexit, sys
        from streammetrics.cli import main
        atexit.register(lambda: print("pandas" in sys.modules))
        main()
    """
    options = "--label=y", "--score=p", "--by=wait", "--time=at", "--every=1d", "--json"
    found, imported = python(program, "eval", tmp_path / "rows", *options).rsplit(maxsplit=1)
    names = {segment["name"] for segment in json.loads(found)["segments"]}
    assert (names, imported) == ({"0:00:00", "0:00:00 and 5 ns", "1 day, 0:00:00"}, "False")
