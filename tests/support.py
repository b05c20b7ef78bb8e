import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.accumulators.base import tally_of
from streammetrics.accumulators.mergeable import state_of
from streammetrics.stores.dense import DenseStore

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
KINDS = ("binary", "multiclass", "multilabel")


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"no ../shared/{name} beside the project")
    return SHARED / name


def score_shapes():
    spec = importlib.util.spec_from_file_location("score_shapes", shared("score_shapes.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def filled(metrics, *rows, **keywords):
    metrics.update(*rows, **keywords)
    return metrics


def binary(y, s, sample_weight=None, mask=None, **settings):
    return filled(sm.BinaryMetrics(**settings), y, s, sample_weight=sample_weight, mask=mask)


def blank(kind, **settings):
    if kind == "binary":
        return sm.BinaryMetrics(**settings)
    return (sm.MulticlassMetrics if kind == "multiclass" else sm.MultilabelMetrics)(3, **settings)


def draw(kind="binary", rows=500, seed=0):
    """Labels and informative probabilities for `blank(kind)`."""
    rng = np.random.default_rng(seed)
    if kind == "multiclass":
        y = rng.integers(3, size=rows)
        odds = np.exp(rng.normal(size=(rows, 3)) + 1.5 * np.eye(3)[y])
        return y, odds / odds.sum(axis=1, keepdims=True)
    y = (rng.random(rows if kind == "binary" else (rows, 3)) < 0.4).astype(np.int64)
    return y, 1 / (1 + np.exp(-rng.normal(1.5 * y - 1)))


def bin_of(metrics, scores):
    return np.searchsorted(metrics.bins.edges, np.asarray(scores, np.float64), side="right")


def grid_counts(metrics):
    """Counts shaped (columns, 2, bins)."""
    tally = tally_of(metrics)
    return DenseStore.copy_of(tally.store, tally.weighted).counts


def cells(obj):
    """Each tally's level and cells, as plain values. `==` sees only the grid."""
    stores = [tally.store for tally in state_of(obj).tallies()]
    return [
        (
            store.level,
            *(a.tolist() for a in (store.cells.starts, store.cells.keys, *store.cells.counts)),
        )
        for store in stores
    ]


def assert_close(a, b):
    """Equal to rounding, as weighted counts are."""
    assert a.count == b.count
    assert a.compute() == pytest.approx(b.compute(), rel=1e-9, nan_ok=True)
    np.testing.assert_allclose(a.positives, b.positives, rtol=1e-9)


def python(code, *arguments, timeout=120, **environment):
    """Run code in a new interpreter, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=ROOT,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(attempt, seconds=90):
    """Poll until `attempt` returns something true."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := attempt():
                return result
        except (OSError, ValueError):
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
