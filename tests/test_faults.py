"""Threads, forks and caches. Each runs in its own process, so a hang is a failure."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.runtime.threads import usable_threads
from tests.support import ROOT, draw, grid_counts, python

FIRST_USE = """
    import sys, numpy as np, streammetrics as sm
    from streammetrics.kernels import loading; loading.wait_from_now_on()
    m = sm.BinaryMetrics()
    m.update(np.array([0, 1] * 50, np.uint8), np.array([0.2, 0.7] * 50, sys.argv[1]))
    print(m.roc_auc(), sm.__file__)
"""


@pytest.fixture
def quick_compiler(monkeypatch):
    """For tests of the cache, to which it is all the same how fast the loops are."""
    monkeypatch.setenv("NUMBA_OPT", "0")


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_eight_threads_update_read_and_merge_both_ways(kind):
    printed = python(
        """
        import sys, numpy as np, streammetrics as sm
        from concurrent.futures import ThreadPoolExecutor
        from tests.support import blank, draw, filled
        sys.setswitchinterval(1e-5)
        kind, settings = sys.argv[1], {"bins": sm.Bins.uniform(50)}
        y, s = draw(kind, 1000)
        one = filled(blank(kind, **settings), y, s)
        pair, tangled = [one.empty(), one.empty()], [one.empty(), one.empty()]
        def work(thread):
            mine, other = pair[thread % 2], pair[1 - thread % 2]
            for _ in range(100):
                mine.update(y, s)
                mine += one
                seen, both = mine.compute(), mine + other
                assert seen["count"] % 1000 == 0 and abs(seen["roc_auc"] - one.roc_auc()) < 1e-12
                assert np.all(both.positives == both.count // 1000 * one.positives)
                tangled[thread % 2] += tangled[1 - thread % 2]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
        print(pair == [sm.merge([one] * 800)] * 2)
        """,
        kind,
    )
    assert printed == "True\n"


def test_forks_while_another_thread_compiles_and_updates(tmp_path):
    printed = python(
        """
        import os, threading, time, streammetrics as sm
        from tests.support import draw
        m, (y, s), stop = sm.BinaryMetrics(), draw(rows=2_200_000), threading.Event()
        def work():
            while not stop.is_set():
                m.update(y, s)
                time.sleep(0.001)
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(10):
            if os.fork() == 0:
                m.update(y, s)
                os._exit(int(m.positives != m.count // len(y) * y.sum() or m.count % len(y) > 0))
            print(os.wait()[1])
        stop.set()
        """,
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert printed.split() == ["0"] * 10


@pytest.mark.usefixtures("quick_compiler")
def test_no_writable_cache(tmp_path):
    install = tmp_path / "site" / "streammetrics"
    shutil.copytree(ROOT / "streammetrics", install, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in each folder's place stops root too, which permissions would not.
    blocked = install / "kernels" / "compiled" / "__pycache__"
    blocked.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "x"))
    printed = python(FIRST_USE, "f4", PYTHONSAFEPATH="1", PYTHONPATH=str(install.parent), **nowhere)
    assert printed.split() == ["1.0", str(install / "__init__.py")]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.usefixtures("quick_compiler")
def test_processes_that_compile_at_once_and_a_crossed_cache(tmp_path):
    def first_use(dtype):
        return python(FIRST_USE, dtype, NUMBA_CACHE_DIR=str(tmp_path)).split()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_use, ["f4", "f8"] * 2)) == ["1.0"] * 4
    assert [first_use("f4"), first_use("f8")] == ["1.0"] * 2
    # What a lost race leaves: the index points at code for another dtype.
    one, other = sorted(tmp_path.rglob("binary.sift_binary*.nbc"))[:2]
    other.write_bytes(one.read_bytes())
    assert [first_use("f4"), first_use("f8")] == ["1.0"] * 2


EVERY_KERNEL = """
    import sys, numpy as np, streammetrics as sm
    from streammetrics.kernels import loading; loading.wait_from_now_on()
    from tests.support import binary, blank, draw, filled
    y, s = draw(rows=200_000)
    models = [binary(y, scores) for scores in (s, s.round(2), s + 700)]
    models.append(filled(blank("multiclass", from_logits=True), *draw("multiclass")))
    print([m.compute() for m in models])
"""


def test_numba_with_its_compiler_turned_off(tmp_path):
    environment = {"NUMBA_DISABLE_JIT": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert python(EVERY_KERNEL, timeout=300, **environment) == python(EVERY_KERNEL, timeout=300)


@pytest.mark.usefixtures("quick_compiler")
def test_a_truncated_cache_is_rebuilt(tmp_path):
    for damaged in ("nothing", "*.nbi", "*.nbc"):
        for path in tmp_path.rglob(damaged):
            path.write_bytes(path.read_bytes()[:60])
        assert python(FIRST_USE, "f4", NUMBA_CACHE_DIR=str(tmp_path)).split()[0] == "1.0"
        assert min(path.stat().st_size for path in tmp_path.rglob("*.nb?")) > 60


@pytest.mark.usefixtures("quick_compiler")
def test_a_cache_of_another_version_is_not_used(tmp_path):
    """Numba's own check looks at the file of the kernel, which here stays as it is."""
    install = tmp_path / "site" / "streammetrics"
    shutil.copytree(ROOT / "streammetrics", install, ignore=shutil.ignore_patterns("__pycache__"))
    code = """
        import numpy as np, streammetrics as sm
        from streammetrics.kernels import loading; loading.wait_from_now_on()
        m = sm.BinaryMetrics(on_invalid="skip")
        m.update(np.ones(2), np.ones(2), sample_weight=np.array([1.0, 5.0]))
        print(m.count)
    """
    source, there = (install / "runtime/limits.py").read_text(), {"PYTHONPATH": str(install.parent)}
    for most, counted in [("1e250", "2"), ("2.0", "1")]:
        (install / "runtime/limits.py").write_text(source.replace("1e250", most))
        assert python(code, PYTHONSAFEPATH="1", **there).strip() == counted


@pytest.mark.parametrize("first", ["pass", "sm.kernels.loading.wait_from_now_on()"])
def test_flush_to_zero_changes_no_cell_and_no_threshold(first):
    code = """
        import sys, numpy as np, torch
        s = np.append(np.linspace(-1, 2, 90_000), [0.1, 0.1001, 0.0, -0.0, 1e-300, -1e-300])
        torch.set_flush_denormal(sys.argv[1] == "on")
        import streammetrics as sm
        from tests.support import binary, cells
        exec(sys.argv[2])
        for scores in (s, s[-50:], s.astype("f4"), 0.1 + s * 1e-4):
            for exact in (None, False):
                m = binary(np.ones(len(scores)), scores, exact=exact, thresholds=[0.1001, 0])
                print(hash(str(cells(m))), m.confusion(), m.confusion(0), m.confusion(0.1))
    """
    on, off = (python(code, mode, first, PYTHONHASHSEED="0") for mode in ("on", "off"))
    assert on == off


def test_threads_follow_affinity_and_caps(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert usable_threads() == 1
    monkeypatch.setenv("STREAMMETRICS_THREADS", "999")
    cores = os.sched_getaffinity(0)
    assert usable_threads() == len(cores)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert usable_threads() == 1
    finally:
        os.sched_setaffinity(0, cores)
    with pytest.raises(ValueError, match="at least 1"):
        sm.set_max_threads(0)


@pytest.mark.slow
def test_ten_billion_rows_in_flat_memory():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    y, s = draw(rows=10_000_000)
    m, sizes = sm.BinaryMetrics(), []
    for _ in range(1000):
        m.update(y, s)
        sizes.append(resident())
    cells = np.searchsorted(m.bins.edges, s, side="right") + y * len(m.bins)
    np.testing.assert_array_equal(
        grid_counts(m).ravel(), 1000 * np.bincount(cells, None, 2 * len(m.bins))
    )
    assert m.count == 10**10
    assert max(sizes) - sizes[10] < 10e6
