"""An accumulator: one tally, and reading it."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from streammetrics.accumulators.mergeable import Mergeable, holder_of, like, settings_of
from streammetrics.accumulators.summary import Summary
from streammetrics.aliases import Labels, Numbers
from streammetrics.inputs.settings import Settings
from streammetrics.readouts import catalog
from streammetrics.readouts.reading import reading_of
from streammetrics.stores.tally import Tally

_Accumulator = TypeVar("_Accumulator", bound="Accumulator")
_Result = TypeVar("_Result")

# A read-out's name, or a function of the accumulator, whichever kind that is.
Statistic = str | Callable[[Any], float]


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
    def compute(self, *, metrics: Iterable[str] | None = None) -> dict[str, float]:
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
    accumulator: Accumulator, at: Callable[[Any], _Result], threshold: ArrayLike | None = None
) -> _Result:
    """Apply a function to the task's kind of `Reading`, which it must not keep."""
    holder = holder_of(accumulator)
    with holder.lock:
        return at(reading_of(holder.lent(), threshold))


def computed(
    accumulator: Accumulator, names: Iterable[str] | None, threshold: float | None = None
) -> dict[str, float]:
    if names is None:
        names = catalog.names_for(settings_of(accumulator).task.name, "headline")
    wanted = [names] if isinstance(names, str) else list(names)
    chosen = None if threshold is None else float(threshold)
    return look(accumulator, lambda reading: catalog.values(reading, wanted), chosen)


def read(accumulator: Accumulator, statistic: Statistic) -> float:
    """Evaluate a function of an accumulator, or a read-out by name."""
    if callable(statistic):
        return float(statistic(accumulator))
    readout = catalog.named(statistic, holder_of(accumulator).task.name)
    return float(look(accumulator, readout.of))


def quiet(model: _Accumulator, tally: Tally | None = None) -> _Accumulator:
    """Return a copy that gives no `BinningWarning`, for a caller that reports the bounds itself."""
    tally = tally or tally_of(model)
    return like(model, tally.retuned(dataclasses.replace(tally.settings, bins_chosen=True)))
