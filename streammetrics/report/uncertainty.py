"""95% intervals for the read-outs of a total, a segment or a period."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from streammetrics.readouts import jackknife, naming
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.figure import LEVEL, Figure
from streammetrics.readouts.jackknife import Estimate
from streammetrics.readouts.reading import Reading
from streammetrics.runtime.aliases import Floats
from streammetrics.stores.tally import Tally

# With fewer, their spread says too little.
_LEAST_BUCKETS = 5

Range = tuple[float, float] | None


def has_interval(name: str) -> bool:
    base = name.partition("@")[0]
    return base in CATALOG and CATALOG[base].estimate and not naming.end_in(name)


def figures_of(reading: Reading, names: Sequence[str]) -> dict[str, Figure]:
    """Less the read-outs that do not apply, or that are not one number."""
    found: dict[str, Figure] = {}
    for name in names:
        with suppress(ValueError):
            figure = Figure(naming.named(name, reading.settings.task.form), reading)
            found |= {} if np.ndim(figure.value) else {name: figure}
    return found


def enough(buckets: Sequence[Tally]) -> bool:
    """Whether enough buckets hold positives, and enough hold negatives."""
    sides = [bucket.totals().any(axis=1) for bucket in buckets]
    return bool(sides) and bool(np.sum(sides, axis=0).min() >= _LEAST_BUCKETS)


def estimates(
    reading: Reading, figures: dict[str, Figure], buckets: Sequence[Tally]
) -> dict[str, Estimate]:
    """Of some figures of `reading`, by the jackknife. There are none without `enough` buckets."""

    def read(tally: Tally) -> Floats:
        found = figures_of(reading_of(tally, reading.threshold), list(figures))
        return np.array([found[name].value if name in found else np.nan for name in figures])

    if not (figures and enough(buckets)):
        return {}
    rest = jackknife.left_out(reading.tally, buckets, read)
    return {
        name: Estimate(figure.value, figure.sampled(LEVEL), values)
        for (name, figure), values in zip(figures.items(), rest.T, strict=True)
    }


def intervals(
    reading: Reading, names: Sequence[str], buckets: Sequence[Tally], independent: bool
) -> dict[str, Range]:
    """Rows that are not `independent` have only the intervals that their `buckets` give."""
    figures, found = figures_of(reading, names), dict[str, Range].fromkeys(names)
    by_jackknife = estimates(reading, figures, buckets)
    for name, figure in figures.items():
        sampled = by_jackknife[name].interval(LEVEL) if name in by_jackknife else None
        if sampled and math.isnan(sampled.low):
            sampled = None
        if sampled or independent:
            low, high = figure.interval(LEVEL, sampled)
            found[name] = None if math.isnan(low) else (low, high)
    return found
