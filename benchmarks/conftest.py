"""Prepares races, and adds the figures that are no races to pytest-benchmark's JSON."""

import shutil

import pytest
import torch

import streammetrics as sm
from streammetrics.kernels import loading

FIGURES = []


@pytest.fixture(scope="session", autouse=True)
def compiled_loops():
    """Races are of a process that is under way. `test_start_up` times a new one."""
    loading.wait_from_now_on()


@pytest.fixture(scope="module")
def prepared(request, tmp_path_factory):
    race, folder = request.param, tmp_path_factory.mktemp("race")
    torch.set_num_threads(1)
    sm.set_max_threads(race.threads)
    runs = list(race.build(folder))
    assert len(runs) == len(race.contenders)
    yield race, runs
    sm.set_max_threads(None)
    shutil.rmtree(folder)


@pytest.fixture
def figure(request):
    """Record a measurement, by its name and as text."""
    file = request.path.stem
    return lambda name, value: FIGURES.append({"file": file, "name": name, "value": value})


def pytest_benchmark_update_json(output_json):
    output_json["figures"] = FIGURES


def pytest_terminal_summary(terminalreporter):
    for each in FIGURES:
        terminalreporter.write_line(f"{each['name']}: {each['value']}")
