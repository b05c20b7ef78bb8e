"""An accumulator: one tally, and reading it."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from streammetrics.accumulators.mergeable import Mergeable, holder_of, like, settings_of, state_of
from streammetrics.accumulators.summary import Summary
from streammetrics.inputs.settings import Settings
from streammetrics.inputs.thresholds import Threshold
from streammetrics.readouts import catalog, naming
from streammetrics.readouts.class_readings import reading_of
from streammetrics.readouts.confusion import Amount, Confusion
from streammetrics.readouts.figure import Figure
from streammetrics.readouts.intervals import Interval
from streammetrics.readouts.reading import Average, PerClass, Reading
from streammetrics.runtime.aliases import Labels, Numbers
from streammetrics.stores.tally import Tally

_Accumulator = TypeVar("_Accumulator", bound="Accumulator")
_Mergeable = TypeVar("_Mergeable", bound=Mergeable)
_Result = TypeVar("_Result")
_MAIN_RATES = ("recall", "precision", "fpr")

# A read-out's name, or a function of the accumulator, whichever kind that is.
Statistic = str | Callable[[Any], PerClass]
# Read-outs, or a dict from keys of one's own to them.
Names = Iterable[str] | Mapping[str, str]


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
    def compute(self, *, metrics: Names | None = None) -> dict[str, Amount]:
        """Return the headline metrics, or the named ones, as a flat dict of plain numbers."""

    @abstractmethod
    def summary(self) -> Summary:
        """Return a readable table. Notebooks show it as HTML."""

    def bounds(self, name: str) -> tuple[PerClass, PerClass]:
        """(low, high), which contain the read-out `name` of the unbinned scores.

        They have no width while `is_exact`. With ``@average=none``, each is an array.

        >>> from streammetrics import BinaryMetrics, Bins
        >>> m = BinaryMetrics(bins=Bins.uniform(2))
        >>> m.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> [round(end, 2) for end in m.bounds("recall@threshold=0.3")]
        [0.5, 1.0]
        """
        readout = naming.with_uncertainty(name, settings_of(self).task.form)
        return look(self, lambda reading: readout.figure(reading).bounds)

    def interval(self, name: str, level: float = 0.95) -> Interval:
        """(low, high): a confidence interval for a read-out of independent rows.

        It reaches beyond the `bounds`, and the same counts always give the same one.

        Args:
            name: Any read-out. With ``@average=none``, each end is an array.
            level: The share of such intervals that should hold the true value.

        >>> from streammetrics import BinaryMetrics
        >>> m = BinaryMetrics.from_counts([0.1, 0.9], positives=[232, 168], negatives=[500, 100])
        >>> [round(end, 3) for end in m.interval("recall")]
        [0.372, 0.469]
        """
        return figure_of(self, name).interval(level)

    def _repr_html_(self) -> str | None:
        has_default_threshold = settings_of(self).column_thresholds != ()
        return self.summary()._repr_html_() if has_default_threshold else None


def tally_of(accumulator: Accumulator) -> Tally:
    tally: Tally = holder_of(accumulator).frozen()
    return tally


def look(
    accumulator: Accumulator,
    at: Callable[[Any], _Result],
    threshold: Threshold = None,
    average: Average = "macro",
) -> _Result:
    """Apply a function to the task's kind of `Reading`, which it must not keep."""
    holder = holder_of(accumulator)
    with holder.lock:
        return at(reading_of(holder.lent(), threshold, average))


def figure_of(accumulator: Accumulator, name: str) -> Figure:
    """It is of a copy, so updates need not wait for its draws."""
    tally = tally_of(accumulator)
    return naming.with_uncertainty(name, tally.settings.task.form).figure(reading_of(tally))


def computed(
    accumulator: Accumulator, names: Names | None, threshold: Threshold = None
) -> dict[str, Amount]:
    if names is None:
        names = catalog.names_for(settings_of(accumulator).task.form, "headline")
    wanted = (
        [names]
        if isinstance(names, str)
        else list(names.values() if isinstance(names, Mapping) else names)
    )
    found = look(accumulator, lambda reading: naming.values(reading, wanted), threshold)
    if not isinstance(names, Mapping):
        return found
    flat: dict[str, Amount] = {}  # For loggers, which take one number under each key.
    for key, name in names.items():
        if isinstance(value := found[name], np.ndarray):
            keys = (f"{key}/{column}" for column in settings_of(accumulator).task.columns or ())
            flat.update(zip(keys, value.tolist(), strict=True))
        else:
            flat[key] = value
    return flat


def evaluated(accumulator: Accumulator, statistic: Statistic, **given: object) -> PerClass:
    """Evaluate a function of an accumulator, or a read-out by name with these arguments."""
    if callable(statistic):
        return statistic(accumulator)
    readout = naming.named(statistic, holder_of(accumulator).task.form)
    return look(accumulator, (readout._replace(given=given) if given else readout).of)


def read(accumulator: Accumulator, statistic: Statistic, **given: object) -> float:
    """As `evaluated`, where one number is needed."""
    value = evaluated(accumulator, statistic, **given)
    if getattr(value, "size", 1) != 1 and isinstance(value, np.ndarray):
        raise ValueError(f"{statistic!r} gives a value per class, and one number is needed here")
    return float(value)


def confusion_of(reading: Reading) -> Confusion:
    """The counts to hand out: a rate that binning leaves open is NaN there too, with a warning."""
    point = reading.confusion
    if not np.any(point.uncertain):
        return point
    figures = [Figure(catalog.CATALOG[name], reading.but(average=None)) for name in _MAIN_RATES]
    max(figures, key=lambda each: np.nan_to_num(each.bounds[1] - each.bounds[0]).max()).reported()
    return dataclasses.replace(point, uncertain_positives=reading.uncertain_positives)


def quiet(model: _Accumulator, tally: Tally | None = None) -> _Accumulator:
    """Return a copy that gives no `BinningWarning`, for a caller that reports the bounds itself."""
    tally = tally or tally_of(model)
    return like(model, tally.retuned(dataclasses.replace(tally.settings, quiet=True), tally.layout))


def declaring(template: _Mergeable, statistic: Statistic) -> _Mergeable:
    """Return an empty object on which any threshold that a read-out names stays exact."""
    settings = settings_of(template)
    if not callable(statistic):
        naming.named(statistic, settings.task.form)
        settings = settings.declaring(naming.thresholds_in([statistic]))
    return like(template, state_of(template.empty()).retuned(settings))
