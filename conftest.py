"""For the tests, and for the examples in docstrings, which lie outside `tests/`."""

import os

import pytest

os.environ.setdefault("KERAS_BACKEND", "jax")
# Idle threads that spin, and Java's optimiser, would take cores from the other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


@pytest.fixture(autouse=True)
def examples_write_to_a_scratch_folder(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
