"""A race is a group of pytest-benchmark: some work, and a test for each contender."""

import timeit
from collections.abc import Callable
from typing import NamedTuple

import pytest

OURS = "streammetrics"
LEAST_SECONDS = 2  # Or all rounds of a quick contender could fall into one busy spell of the host.


class Race(NamedTuple):
    """`build` gets a scratch folder, and returns a run for each contender, in their order.

    A run does the work `calls` times. If it returns text, that is shown beside its time.
    """

    work: str
    contenders: list[str]
    build: Callable
    rounds: int = 5
    calls: int = 1
    threads: int | None = 1
    warm_up: bool = True
    slow: bool = False


def of_processes(work, contenders, build, rounds=1, slow=False):
    return Race(work, contenders, build, rounds, threads=None, warm_up=False, slow=slow)


def timed(*races):
    """Return the test of these races."""
    entries = [
        pytest.param(race, at, id=f"{race.work}: {name}", marks=[pytest.mark.slow] * race.slow)
        for race in races
        for at, name in enumerate(race.contenders)
    ]

    @pytest.mark.parametrize(("prepared", "place"), entries, indirect=["prepared"], scope="module")
    def test(benchmark, prepared, place):
        race, runs = prepared
        benchmark.group = race.work
        rounds = race.rounds
        if race.warm_up:
            rounds = max(
                rounds, int(LEAST_SECONDS / min(timeit.repeat(runs[place], number=1, repeat=2)))
            )
        note = benchmark.pedantic(runs[place], rounds=rounds)
        benchmark.extra_info.update(contender=race.contenders[place], calls=race.calls)
        benchmark.extra_info["note"] = note if isinstance(note, str) else ""

    return test


def in_turn(add, batches, note=None):
    """A batch that is repeated finds its cells in the cache, so one run takes several."""

    def run():
        for batch in batches:
            add(*batch)
        return note

    return run


def agreeing(*runs, within=1e-9):
    """Return the runs, if they all give the first one's result."""
    first, *others = (run() for run in runs)
    assert others == [pytest.approx(first, abs=within)] * len(others)
    return runs
