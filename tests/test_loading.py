"""Nobody waits for the compiler. Each test is a process with a cache of its own."""

import numpy as np
import pytest

from tests.support import draw, eventually, python

TRAFFIC = """
import os, subprocess, sys, threading, time, numpy as np, streammetrics as sm
from streammetrics.kernels import loading, plain

loading._PATIENCE = 0
in_numpy, compilers, Popen = [], [], subprocess.Popen
plain.sift_binary = lambda *_: bool(in_numpy.append(1))
subprocess.Popen = lambda *a, **k: compilers.append(Popen(*a, **k)) or compilers[-1]
m, y, s = sm.BinaryMetrics(), np.arange(512) % 2, np.arange(512) % 8 / 8
interval = sys.getswitchinterval()

def traffic(until):
    while not until():
        before = m.count
        m.update(y, s)
        assert (m.count, m.roc_auc()) == (before + 512, 0.625)

def is_compiled():
    in_numpy.clear()
    m.update(y, s)
    return not (in_numpy or loading.is_busy())
"""


def test_another_process_compiles_while_numpy_counts_and_the_next_finds_the_cache(tmp_path):
    program = f"""{TRAFFIC}
traffic(lambda: compilers or is_compiled())
rows = m.count
traffic(is_compiled)
print(bool(compilers), m.count > rows + 512 or not compilers, sys.getswitchinterval() == interval)
"""
    for compiles in ("True", "False"):
        assert python(program, NUMBA_CACHE_DIR=str(tmp_path)).split() == [compiles, "True", "True"]


def test_a_fork_and_an_exit_do_not_wait_for_the_compiler(tmp_path):
    """The compiler is stopped, so whatever waited for it would hang."""
    program = f"""{TRAFFIC}
import signal
traffic(lambda: compilers)
compilers[0].send_signal(signal.SIGSTOP)
if (child := os.fork()) == 0:
    rows = m.count
    traffic(lambda: m.count > rows + 5000)
    os._exit(0)
print(os.waitpid(child, 0)[1], compilers[0].pid)
"""
    status, compiler = map(int, python(program, NUMBA_CACHE_DIR=str(tmp_path)).split())
    python(f"import os, signal; os.kill({compiler}, signal.SIGCONT)")
    assert status == 0
    eventually(lambda: list(tmp_path.rglob("*.nbc")))


@pytest.mark.parametrize("seconds", [0.1, 1])
def test_a_fork_and_an_exit_while_numba_is_imported(seconds):
    program = f"""{TRAFFIC}
traffic(loading.is_busy)
until = time.monotonic() + {seconds}
traffic(lambda: time.monotonic() > until)
if (child := os.fork()) == 0:
    import numba
    assert sys.getswitchinterval() == interval
    traffic(is_compiled)
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert python(program) == "0\n"


@pytest.mark.parametrize(
    ("begun", "own"),
    [
        ("numba", "from numba.typed import List"),
        ("scipy.linalg", "from scipy.linalg.blas import dgemm"),
    ],
)
def test_the_programs_own_import_gets_no_half_built_package(begun, own):
    program = f"""{TRAFFIC}
import builtins
usual = builtins.__import__
traffic(loading.is_busy)
while {begun!r} not in sys.modules:
    time.sleep(0.001)
{own}
traffic(is_compiled)
print(builtins.__import__ is usual)
"""
    assert python(program) == "True\n"


def test_an_embedded_interpreter_compiles_on_a_thread(tmp_path):
    program = f"{TRAFFIC}\nsys.executable = '/bin/uwsgi'\ntraffic(is_compiled)\nprint(compilers)"
    assert python(program, NUMBA_CACHE_DIR=str(tmp_path)) == "[]\n"


def test_after_a_warm_up_the_usual_input_finds_its_loops():
    program = """
        import numpy as np, streammetrics as sm
        from streammetrics.kernels import loading
        from tests.support import KINDS, blank, draw
        sm.warm_up()
        loading._in_the_background = lambda work, kernel, types: print(kernel.name, types)
        for kind in KINDS:
            m = blank(kind)
            for rows in (256, 256, 256, 100_000, 256):
                m.update(*draw(kind, rows))
                m.compute()
        join, (y, s) = sm.LabelJoin(sm.BinaryMetrics(), ttl=60), draw()
        join.predict(np.arange(500), s)
        join.label(list(map(str, range(500))), y)
        print(join.target.count)
    """
    assert python(program, timeout=600) == "500\n"


def test_small_jobs_never_import_numba(tmp_path):
    y, s = draw(rows=3000)
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.c_[y, s, s**2 + y / 9], "%g", ",", header="y,old,new", comments="")
    program = """
        import sys, time, streammetrics as sm
        time.perf_counter = float  # So that a slow machine does not decide.
        print(sm.evaluate(sys.argv[1], label="y", score=["old", "new"]))
        join = sm.LabelJoin(sm.BinaryMetrics(), ttl=60)
        join.predict(["a", "b"], [0.2, 0.7])
        join.label(["a", "b"], [0, 1])
        print(join.target.roc_auc(), "numba" in sys.modules, sm.kernels.loading.is_busy())
    """
    assert python(program, path).split()[-3:] == ["1.0", "False", "False"]
