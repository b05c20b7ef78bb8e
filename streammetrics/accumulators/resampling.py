"""The bootstrap of any function of an accumulator, which must be given each draw in turn."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from streammetrics.accumulators.base import (
    Metrics,
    Statistic,
    figure_of,
    quiet,
    read,
    tally_of,
)
from streammetrics.binning.ordinals import to_ordinals
from streammetrics.readouts.class_readings import MulticlassReading, reading_of
from streammetrics.readouts.intervals import Interval, check_level
from streammetrics.readouts.margins import least_draws, percentiles
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.variations import Draws
from streammetrics.stores.cells import Cells, gathered, wide
from streammetrics.stores.store import Store
from streammetrics.stores.tally import Tally


def bootstrapped(
    metrics: Metrics, statistic: Statistic, level: float, seed: int | None, resamples: int
) -> Interval:
    check_level(level)
    if resamples < 2:
        raise ValueError(f"resamples must be at least 2; got {resamples!r}")
    sample = metrics.copy()
    value = read(sample, statistic)  # Wide bounds warn once.
    if not callable(statistic):
        figure = figure_of(sample, statistic)
        return figure.interval(level, figure.sampled(level, seed, resamples))
    reading = reading_of(tally_of(sample))
    if math.isnan(value) or not sample.count or np.isnan(reading.units).any():
        return Interval(math.nan, math.nan)
    draws, values = Draws(np.random.default_rng(seed), most_steps=None), []
    draws.count = 1
    for _ in range(max(resamples, least_draws(level))):
        if isinstance(reading, MulticlassReading):
            tallies = _matrices(reading, draws)
        else:
            tallies = _histograms(reading, draws)
        values.append([read(quiet(sample, tally), statistic) for tally in tallies])
    low, high, _ = percentiles(np.transpose(values), value, level, None)
    return Interval(float(min(low, value)), float(max(high, value)))


def _histograms(reading: Reading, draws: Draws) -> Iterator[Tally]:
    tally, store, drawn = reading.tally, reading.store, reading.varied(draws).histogram
    ends = store.layout.keys(
        to_ordinals(drawn.sign * drawn.lower[[0, -1]])[:: drawn.sign], store.level
    )
    keys = np.concatenate([ends[:1], store.cells.keys, ends[1:]])
    keys[[0, -1]] = keys.min(), keys.max()
    for sides in zip(drawn.negatives[:, 0], drawn.positives[:, 0], strict=True):
        cells = Cells(np.array([0, len(keys)]), keys, tuple(side[:: drawn.sign] for side in sides))
        cells = cells.rekeyed(keys)
        own = Store(store.layout, store.level, cells.holding(cells.counts))
        yield tally.holding(own, squares=tally.squares)


def _matrices(reading: MulticlassReading, draws: Draws) -> Iterator[Tally]:
    """Without curves, since counts do not say which scores were of one row."""
    tally, (true, predicted, drawn, width) = reading.tally, reading.varied(draws).pairs
    task = dataclasses.replace(tally.settings.task, curves=False)
    blank = Tally.empty(dataclasses.replace(tally.settings, task=task))
    blank.rows, outcomes = tally.rows, tally.outcomes
    lower = (outcomes.keys > 0) & (outcomes.keys < width)  # The ranks of the misses.
    keys = np.concatenate([[0, width - 1], outcomes.keys[lower], (true + 1) * width + predicted])
    for counts in drawn[:, 0]:
        hits, misses = counts[true == predicted].sum(), counts[true != predicted].sum()
        ranks = draws.shares(np.append(1, wide(outcomes.counts[0][lower]) / reading.units.mean()))
        by_rank = np.append(hits, misses * ranks) * tally.settings.task.curves
        found = gathered(1, None, keys, (np.append(by_rank, counts),))
        yield blank.holding(blank.store, found, tally.squares)
