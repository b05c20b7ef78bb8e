"""Runs races with pytest-benchmark, and prints every figure as a Markdown table at the end."""

from collections import defaultdict

import pytest

BEST = defaultdict(dict)
FIGURES = []


@pytest.fixture
def figure():
    """Record a measurement that is not a race."""
    return lambda name, value: FIGURES.append((name, value))


@pytest.fixture
def timed(benchmark):
    def timed(race, contender, work):
        work()
        benchmark.group = race
        benchmark(work)
        BEST[race][contender] = min(benchmark.stats["min"], BEST[race].get(contender, float("inf")))

    return timed


def _duration(seconds):
    unit, size = next(
        u for u in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("µs", 0)] if seconds >= u[1]
    )
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("\n| Work | Contender | Best time | Against the first |\n|---|---|---|---|")
    for race, times in BEST.items():
        first = next(iter(times.values()))
        for i, (contender, seconds) in enumerate(times.items()):
            ratio = f"{seconds / first:.3g}x" if i else ""
            write(f"| {'' if i else race} | {contender} | {_duration(seconds)} | {ratio} |")
    write("\n| Measurement | Result |\n|---|---|")
    for name, value in FIGURES:
        write(f"| {name} | {value} |")
