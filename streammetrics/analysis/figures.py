"""The figures of one part: values, bounds and 95% intervals, each worked out once."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from streammetrics.accumulators.base import tally_of
from streammetrics.analysis.breakdown import Part
from streammetrics.inputs.tasks import Task
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts import jackknife, naming
from streammetrics.readouts.calibration import NotProbabilitiesError
from streammetrics.readouts.catalog import CATALOG
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.confusion import is_open
from streammetrics.readouts.figure import LEVEL, Figure
from streammetrics.readouts.jackknife import Estimate
from streammetrics.readouts.reading import Reading
from streammetrics.readouts.variations import LeftOut
from streammetrics.readouts.weights import counts_rows
from streammetrics.runtime.aliases import Floats, Json
from streammetrics.runtime.caching import cached
from streammetrics.stores.tally import Tally

# With fewer, their spread says too little.
_LEAST_BUCKETS = 5
_FEW_DRAWS = 79  # For an interval that is not shown, and only puts a floor under a difference's.
_CELLS_AT_ONCE = 1 << 17

Range = tuple[float, float] | None


def has_interval(name: str) -> bool:
    base = name.partition("@")[0]
    return base in CATALOG and CATALOG[base].estimate and not naming.end_in(name)


def main_figure(task: Task) -> str:
    """The one by which a part is called weak, or is said to have fallen."""
    return "accuracy" if task.exclusive else "roc_auc"


def _figure(reading: Reading, name: str) -> Figure | None:
    """None for a read-out that does not apply, or that is not one number."""
    with suppress(ValueError):
        figure = naming.named(name, reading.settings.task.form).figure(reading)
        return None if np.ndim(figure.value) else figure
    return None


class Figures:
    """Rows that are not `independent` have only the intervals that the part's buckets give."""

    def __init__(self, part: Part, threshold: Threshold = None, independent: bool = True) -> None:
        self.part, self.independent = part, independent
        self.reading = reading_of(tally_of(part.rows), threshold)
        self.task = self.reading.settings.task
        self._figures: dict[str, Figure | None] = {}
        self._sampled: dict[str, tuple[float, float]] = {}
        self._estimates: dict[str, Estimate | None] = {}

    def figure(self, name: str) -> Figure | None:
        if name not in self._figures:
            self._figures[name] = _figure(self.reading, name)
        return self._figures[name]

    def value(self, name: str) -> float | list[float]:
        """NaN for a read-out that does not apply to these scores."""
        if (end := naming.end_in(name)) and self.figure(end[0]):
            return (self.interval(end[0]) or (math.nan, math.nan))[end[1]]
        if figure := self.figure(name):
            return figure.reported(warn=False)  # type: ignore[return-value]
        with suppress(NotProbabilitiesError):
            return np.asarray(naming.values(self.reading, [name], warn=False)[name]).tolist()  # type: ignore[no-any-return]
        return math.nan

    def values(self, names: Iterable[str]) -> Json:
        return {name: self.value(name) for name in names}

    def bounds(self, name: str) -> tuple[float, float]:
        return figure.bounds if (figure := self.figure(name)) else (math.nan, math.nan)

    def sampled(self, name: str, draws: int | None = None) -> tuple[float, float]:
        """The interval for independent rows, without the bounds."""
        if name not in self._sampled:
            figure = self.figure(name)
            self._sampled[name] = (
                figure.sampled(LEVEL, 0, draws) if figure else (math.nan, math.nan)
            )
        return self._sampled[name]

    @cached
    def enough_buckets(self) -> bool:
        """Whether enough buckets hold positives, and enough hold negatives."""
        sides = [bucket.totals().any(axis=1) for bucket in self.part.buckets.values()]
        return bool(sides) and bool(np.sum(sides, axis=0).min() >= _LEAST_BUCKETS)

    @property
    def classes_left_out(self) -> int:
        """Those that a mean ROC AUC goes without, for want of positives or negatives."""
        if not (self.task.columns and self.task.curves and self.task.labelled):
            return 0
        return int(np.count_nonzero(~self.reading.tally.totals().all(axis=0))) % self.task.width

    @property
    def _needs_buckets(self) -> bool:
        return not self.independent or self.task.by_entry or not counts_rows(self.reading.tally)

    def estimates(self, names: Sequence[str]) -> list[Estimate | None]:
        """By the jackknife. There is none from too few buckets, or from too coarse ones."""
        new = [name for name in names if name not in self._estimates]
        self._estimates |= dict.fromkeys(new)
        if (new := [name for name in new if self.figure(name)]) and self.enough_buckets:
            buckets = list(self.part.buckets.values())
            whole = reading_of(
                jackknife.sum_of(self.reading.tally, buckets), self.reading.threshold
            )
            coarse = whole.tally.store.level and whole.tally.layout != self.reading.tally.layout
            figures = {
                name: figure
                for name in new
                if (figure := _figure(whole, name))
                and not (coarse and is_open(figure.value, *figure.bounds))
            }
            for name, rest in zip(figures, _left_out(whole, figures, buckets), strict=True):
                value = cast(Figure, self._figures[name]).value
                self._estimates[name] = Estimate(value, self.sampled(name, _FEW_DRAWS), rest)
        return [self._estimates[name] for name in names]

    def intervals(self, names: Sequence[str]) -> dict[str, Range]:
        found, own = dict[str, Range].fromkeys(names), {name: self.sampled(name) for name in names}
        estimates = self.estimates(names) if self._needs_buckets else [None] * len(names)
        for name, estimate in zip(names, estimates, strict=True):
            ends: Range = estimate.interval(LEVEL) if estimate else None
            if ends is None or math.isnan(ends[0]):
                ends = own[name] if self.independent else None
            if ends and (figure := self.figure(name)):
                low, high = figure.interval(LEVEL, ends)
                found[name] = None if math.isnan(low) else (low, high)
        return found

    def interval(self, name: str) -> Range:
        return self.intervals([name])[name]

    def design_effect(self, name: str) -> float:
        """How many rows tell as much as one independent row does. Infinite if that is unknown."""
        (estimate,) = self.estimates([name]) if self._needs_buckets else [None]
        if estimate is None:
            return 1.0 if self.independent else math.inf
        widths = np.diff([estimate.interval(LEVEL), estimate.independent])[:, 0]
        return float(np.fmax((widths[0] / widths[1]) ** 2, 1)) if widths[1] > 0 else 1.0


def _left_out(whole: Reading, figures: dict[str, Figure], buckets: Sequence[Tally]) -> list[Floats]:
    """Each figure without each bucket in turn. A binary problem's are read many at a time."""

    def read(rest: Tally) -> Floats:
        reading = reading_of(rest, whole.threshold)
        return np.array([f.value if (f := _figure(reading, name)) else np.nan for name in figures])

    if not figures:
        return []
    if whole.settings.task.columns or not all(each.readout.varies for each in figures.values()):
        return list(np.transpose([read(whole.tally.less(bucket)) for bucket in buckets]))
    stores, at_once, found = [b.store for b in buckets], _CELLS_AT_ONCE // whole.store.size + 1, []
    for start in range(0, len(stores), at_once):
        variation = LeftOut(whole.store, stores[start : start + at_once])
        found.append([figure.under(variation) for figure in figures.values()])
    return list(np.hstack(found))
