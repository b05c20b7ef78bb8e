"""An update is all or nothing, wherever an exception or a signal handler comes in."""

import copy
import itertools
import sys
import threading

import numpy as np
import pytest
import torch

import streammetrics as sm
from streammetrics.integrations.torch import TorchMetric
from streammetrics.runtime import forks
from tests.support import ROOT, blank, draw, filled, python
from tests.test_levels import small  # noqa: F401

PACKAGE = str(ROOT / "streammetrics")
GRID = {"bins": sm.Bins.uniform(20)}
ROW = np.arange(120)
TIMED, KEYED = {"time": 1000.0 + ROW}, {"key": ROW % 3}


def at_line(number, action, work):
    """Run `work`, with `action` before the library's line of this number. Count its lines."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == number:
            action()
        return trace

    sys.settrace(lambda frame, *_: trace if frame.f_code.co_filename.startswith(PACKAGE) else None)
    try:
        work()
    except (KeyboardInterrupt, MemoryError):
        pass
    finally:
        sys.settrace(None)
        for lock in forks._POOL:  # A tracer, unlike a signal, can raise just outside a `with`.
            while lock._is_owned():
                lock.release()
    return next(lines)


def updating(template, kind="binary", convert=np.asarray, **keywords):
    first, second = draw(kind, 120), [convert(a) for a in draw(kind, 120, seed=1)]
    if isinstance(template, sm.ScoreHistogram):
        first, second = first[1:], second[1:]
    later = {k: v + 100 if k == "time" else v for k, v in keywords.items()}
    return lambda: filled(template.empty(), *first, **keywords), lambda m: m.update(
        *second, **later
    )


def singles():
    def build():
        m = sm.Segments(sm.Window(sm.BinaryMetrics()))
        for i in range(7):
            m.update(i % 2, i / 7, key=i % 3, time=i)
        return m

    return build, lambda m: m.update(1, 0.5, key=9, time=70)


def small_batches():
    y, s = draw(rows=20)
    return lambda: filled(filled(sm.BinaryMetrics(), y, s), y, s), lambda m: m.update(y, s / 2)


def joining(work):
    def build():
        join = sm.LabelJoin(sm.Window(sm.BinaryMetrics()), ttl=10, capacity=6, default_label=0)
        join.predict(range(5), ROW[:5] / 5, time=ROW[:5])
        join.label([1, 7], 1)
        return join

    return build, work


def on_device():
    y, s = map(torch.tensor, draw("multiclass", 30))

    def update(metric):
        metric.stream.update_on_device(y, s, None, None)
        return metric

    return lambda: update(TorchMetric(blank("multiclass", **GRID))), update


OTHER = filled(sm.BinaryMetrics(), *draw(rows=20, seed=2))
CASES = {
    "exact": lambda: updating(sm.BinaryMetrics(exact=True)),
    "levels": lambda: updating(
        sm.BinaryMetrics(), convert=lambda a: a if a.dtype == int else a + 700
    ),
    "grid": lambda: updating(sm.BinaryMetrics(**GRID)),
    "grid, converted": lambda: updating(sm.BinaryMetrics(**GRID), convert=np.float16),
    "grid, weighted": lambda: (
        updating(sm.BinaryMetrics(**GRID))[0],
        updating(OTHER, sample_weight=ROW / 4)[1],
    ),
    "multiclass": lambda: updating(blank("multiclass"), "multiclass"),
    "multiclass, in place": lambda: updating(
        blank("multiclass", bins=sm.Bins.uniform(40)), "multiclass"
    ),
    "multilabel": lambda: updating(
        blank("multilabel", **GRID), "multilabel", mask=draw("multilabel", 120)[0]
    ),
    "scores": lambda: updating(sm.ScoreHistogram()),
    "segments": lambda: updating(sm.Segments(sm.BinaryMetrics(), 2), **KEYED),
    "window": lambda: updating(sm.Window(sm.BinaryMetrics(), span=120), **TIMED),
    "decay": lambda: updating(sm.Decay(sm.BinaryMetrics(), half_life=5), **TIMED),
    "single rows": singles,
    "small batches": small_batches,
    "merge": lambda: (updating(sm.BinaryMetrics(thresholds=[0.7]))[0], lambda m: m.__iadd__(OTHER)),
    "load_state_dict": lambda: (
        updating(OTHER)[0],
        lambda m: m.load_state_dict(OTHER.state_dict()),
    ),
    "predict": lambda: joining(lambda j: j.predict(range(4, 12), ROW[:8] / 8, time=ROW[6:14])),
    "label": lambda: joining(lambda j: j.label(range(12), ROW[:12] % 2)),
    "device": on_device,
}


def stored(obj):
    obj = copy.deepcopy(obj).local if isinstance(obj, TorchMetric) else obj
    return sm.from_bytes(obj.to_bytes()).to_bytes()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_an_exception_or_a_read_at_any_line(small, case, stride):  # noqa: F811
    build, work = CASES[case]()
    obj, outcomes = build(), set()
    before = stored(build())
    work(obj)
    after = stored(obj)
    obj = build()
    lines = at_line(-1, None, lambda: work(obj))

    def fail():
        raise (KeyboardInterrupt, MemoryError)[line % 2]

    def read():
        assert stored(obj) in (before, after)

    # The last lines, where the state is replaced, are all tried.
    for line in sorted({*range(0, lines, stride), *range(max(lines - 60, 0), lines + 1)}):
        obj = build()
        at_line(line, fail, lambda: work(obj))  # noqa: B023
        if isinstance(obj, sm.LabelJoin):
            obj._pairing._changing = threading.Lock()  # See `at_line`.
        outcomes.add(found := stored(obj))
        if found == before:
            work(obj)
        assert stored(obj) == after
        if case != "device":  # Reading that takes the counts off the device.
            obj = build()
            at_line(line, read, lambda: work(obj))  # noqa: B023
            assert stored(obj) == after
    assert outcomes == {before, after}


@pytest.mark.parametrize(
    "build", ["sm.BinaryMetrics()", "sm.Segments(sm.Window(sm.BinaryMetrics()))"]
)
def test_real_signals_during_large_and_small_batches(build):
    printed = python(f"""
        import signal, numpy as np, streammetrics as sm
        from tests.support import draw
        m, stopped, (y, s) = {build}, 0, draw(rows=2_200_000)
        keys = {{"key": 1}} if isinstance(m, sm.Segments) else {{}}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for trial in range(60):
            rows, before = [2_200_000, 1000][trial % 2], m.count
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005 * (trial + 1))
                while True:
                    m.update(y[:rows], s[:rows], **keys)
            except KeyboardInterrupt:
                stopped += (sm.from_bytes(m.to_bytes()).count - before) % rows == 0
        print(stopped)
    """)
    assert printed == "60\n"


@pytest.mark.parametrize("kind", ["multiclass", "multilabel"])
def test_ctrl_c_comes_out_of_an_update_as_itself(kind):
    printed = python(f"""
        import signal
        from tests.support import blank, draw, filled
        from streammetrics.kernels import loading; loading.wait_from_now_on()
        m, rows = filled(blank({kind!r}), *draw({kind!r}, 100_000)), draw({kind!r}, 50)
        for _ in range(12):
            m.update(*rows)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for trial in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 5e-5 + 5e-7 * trial)
                while True:
                    m.update(*rows)
            except KeyboardInterrupt:
                pass
        print(m.count % 50)
    """)
    assert printed == "0\n"


def test_a_handler_that_closes_snapshots_in_mid_update(tmp_path):
    printed = python(
        """
        import signal, sys, streammetrics as sm
        from tests.support import draw
        m, (y, s), batches = sm.BinaryMetrics(), draw(rows=50_000), 0
        for trial in range(40):
            writer, closed = sm.Snapshots(m, sys.argv[1], every=0.001), []
            signal.signal(signal.SIGALRM, lambda *_: closed.append((m.roc_auc(), writer.close())))
            signal.setitimer(signal.ITIMER_REAL, 0.001 * (trial + 1))
            while not closed:
                m.update(y, s + trial)
                batches += 1
        sm.Snapshots(m, sys.argv[1]).close()
        print(m.count == 50_000 * batches, sm.load_folder(sys.argv[1]) == m)
        """,
        tmp_path / "live",
        NUMBA_CACHE_DIR=str(tmp_path),  # So the first signals come while Numba loads and compiles.
    )
    assert printed == "True True\n"


@pytest.mark.parametrize("case", ["grid", "multiclass, in place", "segments", "small batches"])
def test_a_handler_that_updates_or_merges_loses_nothing(small, case):  # noqa: F811
    build, work = CASES[case]()
    expected, obj = build(), build()
    work(expected)
    work(expected)
    expected += build()
    lines = at_line(-1, None, lambda: work(obj))

    def handler():
        work(obj)
        obj.__iadd__(build())

    for line in {*range(0, lines, 7), *range(max(lines - 60, 0), lines)}:
        obj = build()
        at_line(line, handler, lambda: work(obj))  # noqa: B023
        assert sm.from_bytes(obj.to_bytes()) == expected


def test_first_use_imports_nothing(tmp_path):
    """A fork in the middle of another thread's import leaves that module's lock held for good."""
    printed = python(
        """
        import sys, numpy as np, streammetrics as sm
        y, s, known = np.arange(500) % 2, np.linspace(0, 1, 500), set(sys.modules)
        for m, rows, key in [
            (sm.BinaryMetrics(), (y, s), {}),
            (sm.MulticlassMetrics(2), (y, np.c_[1 - s, s]), {}),
            (sm.MultilabelMetrics(2), (np.c_[y, y], np.c_[s, s]), {}),
            (sm.Segments(sm.Window(sm.BinaryMetrics())), (y, s), {"key": y}),
            (sm.Decay(sm.BinaryMetrics()), (y, s), {}),
        ]:
            m.update(*rows, **key)
            m.save(sys.argv[1])
            total = sm.merge([sm.load(sys.argv[1]), sm.from_bytes(m.to_bytes())])
            if hasattr(total, "compute"):
                total.compute(), total.summary()
        print(sorted(set(sys.modules) - known))
        """,
        tmp_path / "shard.npz",
    )
    assert printed.strip() == "[]"


def test_forks_during_load_state_dict():
    printed = python("""
        import os, sys, threading, streammetrics as sm
        from tests.support import binary, draw
        sys.setswitchinterval(1e-5)
        state, stop = binary(*draw()).state_dict(), threading.Event()
        def work():
            while not stop.is_set():
                sm.BinaryMetrics().load_state_dict(state)
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(150):
            if os.fork() == 0:
                os._exit(sm.from_bytes(state["shard"]).count != 500)
            print(os.wait()[1])
        stop.set()
    """)
    assert printed.split() == ["0"] * 150
