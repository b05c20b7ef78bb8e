"""Simulated traffic before the monitor: how soon each fault is found, and whether it stays.

Run it as ``python -m benchmarks.detector``.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from streammetrics.analysis.monitor import Monitor
from tests.traffic import Model, Service

HEALTHY = Model(1000, 0.1, segments=tuple(f"s{number}" for number in range(50)))
# Each is the model at some minute of the fault, what is to be found, and for how long it lasts.
FAULTS = {
    "AUC falls from 0.90 to 0.80": (lambda _: {"noise": 0.25}, (None, "fell"), 180),
    "The same, evenly over 6 hours": (
        lambda at: {"noise": min(at / 1440, 0.25)},
        (None, "fell"),
        480,
    ),
    "One segment's AUC falls to 0.62": (lambda _: {"blind": ("s25",)}, ("s25", "fell"), 180),
    "One segment gets no rows": (lambda _: {"dead": ("s25",)}, ("s25", "no scores"), 180),
    "The top 9% of scores become 0.99": (lambda _: {"saturated": 0.09}, (None, "drifted"), 180),
    "Traffic stops": (lambda _: {"rows": 0}, (None, "no scores"), 180),
}


class Watch:
    def __init__(self, seed):
        self.service, self.monitor = Service(np.random.default_rng(seed)), Monitor()

    def look(self, model, minutes):
        found = self.monitor.look(self.service.run(model, minutes).fleet()).attention
        return {(each["segment"], each["what"]) for each in found}


def healthy(seed, minutes):
    """The findings that open. An alert takes five minutes, so a look every five misses none."""
    watch, before, opened = Watch(seed), set(), 0
    for _ in range(minutes // 5):
        found = watch.look(HEALTHY, 5)
        before, opened = found, opened + len(found - before)
    return opened


def faulty(name, seed):
    """Minutes until it is found; the looks since without it; minutes from its end until it goes."""
    (fault, finding, length), watch = FAULTS[name], Watch(seed)
    for _ in range(12):
        watch.look(HEALTHY, 30)
    minute, found_at, lapses = 0, None, 0
    while minute < length:
        pace = 15 if found_at else 1 if minute < 10 else 5
        minute += pace
        if finding in watch.look(replace(HEALTHY, **fault(minute)), pace):
            found_at = found_at or minute
        else:
            lapses += found_at is not None
    mended_at = 0
    while mended_at < 120:
        mended_at += (pace := 1 if mended_at < 10 else 5)
        if finding not in watch.look(HEALTHY, pace):
            break
    return found_at or np.inf, lapses, mended_at


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        trials = {name: [pool.submit(faulty, name, seed) for seed in range(2)] for name in FAULTS}
        halves = [pool.submit(healthy, seed, 7 * 1440 // 2) for seed in range(2)]
        print("| Fault | Found after | Lapses | Gone after it ends |\n|---|---|---|---|")
        for name, each in trials.items():
            columns = np.transpose([trial.result() for trial in each])
            found, lapses, gone = ("; ".join(f"{n:g}" for n in column) for column in columns)
            print(f"| {name} | {found} min | {lapses} | {gone} min |", flush=True)
        print(f"\nFalse alarms in two healthy half weeks: {sum(h.result() for h in halves)}")
