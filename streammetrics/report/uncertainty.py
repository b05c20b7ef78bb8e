"""95% intervals for the read-outs of a total, a segment or a period."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from streammetrics.accumulators.comparing import left_out
from streammetrics.accumulators.multiclass import resampled_matrices
from streammetrics.readouts import intervals, naming, resampling
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.reading import Reading
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.tally import Tally

LEVEL = 0.95
# With fewer, their spread says too little.
_LEAST_BUCKETS = 5
_DISTANCES = {"ks", "calibration_error"}  # Noise makes these larger.

Range = tuple[float, float] | None


def has_interval(name: str) -> bool:
    base = name.partition("@")[0]
    return (
        base in CATALOG
        and base not in ("count", "threshold")
        and not base.endswith(("_low", "_high"))
    )


def figures(reading: Reading, names: Sequence[str]) -> Floats:
    """NaN for a read-out that does not apply, or that is not one number."""
    values = np.full(len(names), np.nan)
    for i, name in enumerate(names):
        with suppress(ValueError):
            values[i] = naming.named(name, reading.settings.task.form).of(reading, warn=False)
    return values


def enough(buckets: Sequence[Tally]) -> bool:
    """Whether enough buckets hold positives, and enough hold negatives."""
    sides = [[reading_of(bucket).totals(side).any() for side in (0, 1)] for bucket in buckets]
    return bool(sides) and bool(np.sum(sides, axis=0).min() >= _LEAST_BUCKETS)


def of_independent_rows(reading: Reading, names: Sequence[str], draws: int) -> dict[str, Range]:
    """A function of the counts alone, so every source of the same rows gives the same."""
    found: dict[str, Range] = dict.fromkeys(names)
    if reading.why_not_a_sample() or not reading.tally.rows:
        return found
    form, tally = reading.settings.task.form, reading.tally
    if form == "binary" and {"roc_auc", "gini"} & {*names}:
        low, high = intervals.score(reading.auc_sample, LEVEL)
        known = {"roc_auc": (low, high), "gini": (2 * low - 1, 2 * high - 1)}
    else:
        known = {}
    if form in ("multiclass", "multilabel") and "roc_auc" in names:
        known["roc_auc"] = _mean_of_classes(reading)
    if reading.settings.task.exclusive:
        hits = reading.confusion.tp.sum()
        known["accuracy"] = intervals.wilson(hits, hits + reading.confusion.fn.sum(), LEVEL)
    if (others := [name for name in names if name not in known]) and form != "multilabel":
        generator = np.random.default_rng(0)
        if form == "binary":
            asked = (t for t in map(naming.threshold_in, others) if t is not None)
            thresholds = [float(reading.threshold), *asked]  # type: ignore[arg-type]
            centre = resampling.thinned(tally, thresholds)
            finite = [t for t in thresholds if math.isfinite(t)] or [0.5]
            samples = resampling.plausible(centre, finite, generator, draws)
        else:
            centre, samples = resampled_matrices(tally, generator)
        known |= _percentiles(reading, centre, islice(samples, draws), others)
    return found | {
        name: known[name] for name in names if name in known and not math.isnan(known[name][0])
    }


def _mean_of_classes(reading: Reading) -> tuple[float, float]:
    """The classes' errors are correlated in ways that counts do not show, so assume the worst."""
    defined = np.flatnonzero(~np.isnan(reading.ranking.roc_auc.value))
    columns = map(reading.tally.column, defined.tolist())
    ends = [intervals.score(Reading(column).auc_sample, LEVEL) for column in columns]
    low, high = np.mean(ends, axis=0).tolist() if ends else (math.nan, math.nan)
    return low, high


def _percentiles(
    reading: Reading, centre: Tally, samples: Iterator[Tally], names: list[str]
) -> dict[str, tuple[float, float]]:
    def read(tally: Tally) -> Floats:
        return figures(reading_of(tally, reading.threshold), names)

    values = figures(reading, names)
    shifts, found = values - read(centre), {}
    if np.isnan(shifts).all():
        return {}
    for name, value, drawn in zip(
        names, values, (np.array(list(map(read, samples))) + shifts).T, strict=True
    ):
        if 2 * len(defined := drawn[np.isfinite(drawn)]) > len(drawn):
            # This method keeps the level, on average, however few the draws.
            low, high = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="weibull")
            if name.partition("@")[0] in _DISTANCES:  # Once for the draws, and once for the sample.
                low -= 2 * max(float(np.median(defined)) - value, 0)
            found[name] = _possible(name, min(low, value), max(high, value))
    return found


def of_clusters(
    reading: Reading, buckets: Sequence[Tally], independent: dict[str, Range]
) -> dict[str, Range]:
    """A jackknife over the buckets of clusters. It is never narrower than for independent rows."""
    names, found = list(independent), dict[str, Range].fromkeys(independent)
    if enough(buckets):
        rest = [
            figures(reading_of(tally, reading.threshold), names)
            for tally in left_out(reading.tally, buckets)
        ]
        for name, value, others in zip(
            names, figures(reading, names), np.transpose(rest), strict=True
        ):
            low, high = intervals.jackknife(value, others, LEVEL)
            if not math.isnan(low):
                least = independent[name] or (low, high)
                found[name] = _possible(name, min(low, least[0]), max(high, least[1]))
    return found


def _possible(name: str, low: float, high: float) -> tuple[float, float]:
    if not CATALOG[name.partition("@")[0]].share:
        return float(low), float(high)
    return max(float(low), 0.0), min(float(high), 1.0)
