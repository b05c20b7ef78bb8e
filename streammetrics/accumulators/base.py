"""An accumulator: one tally, and reading it."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streammetrics.accumulators.mergeable import Mergeable, holder_of, like, settings_of
from streammetrics.accumulators.summary import Summary
from streammetrics.inputs.settings import Settings
from streammetrics.readouts import catalog, intervals, naming
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.confusion import Amount
from streammetrics.readouts.reading import Average, PerClass, Reading
from streammetrics.runtime.aliases import Labels, Numbers
from streammetrics.stores.tally import Tally

_Accumulator = TypeVar("_Accumulator", bound="Accumulator")
_Result = TypeVar("_Result")

# A read-out's name, or a function of the accumulator, whichever kind that is.
Statistic = str | Callable[[Any], PerClass]


class Accumulator(Mergeable):
    def __init__(self, settings: Settings) -> None:
        super().__init__(Tally.empty(settings))


class Metrics(Accumulator):
    """An accumulator of labelled rows."""

    @abstractmethod
    def update(
        self,
        y_true: Labels,
        y_score: Numbers,
        *,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> None:
        """Count a batch. A bad one raises ValueError and changes nothing."""

    @abstractmethod
    def compute(self, *, metrics: Iterable[str] | None = None) -> dict[str, Amount]:
        """Return the headline metrics, or the named ones, as a flat dict of plain numbers."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return a readable table. Notebooks show it as HTML."""

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def tally_of(accumulator: Accumulator) -> Tally:
    tally: Tally = holder_of(accumulator).frozen()
    return tally


def look(
    accumulator: Accumulator,
    at: Callable[[Any], _Result],
    threshold: ArrayLike | None = None,
    average: Average = "macro",
) -> _Result:
    """Apply a function to the task's kind of `Reading`, which it must not keep."""
    holder = holder_of(accumulator)
    with holder.lock:
        return at(reading_of(holder.lent(), threshold, average))


def computed(
    accumulator: Accumulator, names: Iterable[str] | None, threshold: float | None = None
) -> dict[str, Amount]:
    if names is None:
        names = catalog.names_for(settings_of(accumulator).task.form, "headline")
    wanted = [names] if isinstance(names, str) else list(names)
    chosen = None if threshold is None else float(threshold)
    return look(accumulator, lambda reading: naming.values(reading, wanted), chosen)


def evaluated(accumulator: Accumulator, statistic: Statistic) -> PerClass:
    """Evaluate a function of an accumulator, or a read-out by name."""
    if callable(statistic):
        return statistic(accumulator)
    return look(accumulator, naming.named(statistic, holder_of(accumulator).task.form).of)


def read(accumulator: Accumulator, statistic: Statistic) -> float:
    """As `evaluated`, where one number is needed."""
    value = evaluated(accumulator, statistic)
    if getattr(value, "size", 1) != 1 and isinstance(value, np.ndarray):
        raise ValueError(f"{statistic!r} gives a value per class, and one number is needed here")
    return float(value)


def sample_of(accumulator: _Accumulator, level: float) -> _Accumulator:
    """Return a copy to take an interval of, or say why there can be none."""
    intervals.check_level(level)
    sample = accumulator.copy()
    if reason := look(sample, Reading.why_not_a_sample):
        raise ValueError(f"intervals need counts of independent rows, but {reason}")
    return sample


def bootstrapped(
    sample: Accumulator, draws: Iterable[Tally], statistic: Statistic, level: float, resamples: int
) -> intervals.Interval:
    if resamples < 2:
        raise ValueError(f"resamples must be at least 2; got {resamples!r}")
    read(sample, statistic)  # An unknown name fails even with no rows; wide bounds warn once.
    values = [read(quiet(sample, tally), statistic) for tally in islice(draws, resamples)]
    return intervals.percentiles(np.array(values), level)


def quiet(model: _Accumulator, tally: Tally | None = None) -> _Accumulator:
    """Return a copy that gives no `BinningWarning`, for a caller that reports the bounds itself."""
    tally = tally or tally_of(model)
    return like(model, tally.retuned(dataclasses.replace(tally.settings, bins_chosen=True)))
