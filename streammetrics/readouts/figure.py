"""A read-out of some rows: its value, its bounds and its interval."""

import math
from collections.abc import Callable, Mapping
from itertools import compress
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from streammetrics.readouts.confusion import Amount, is_open, ratio
from streammetrics.readouts.intervals import Interval, check_level
from streammetrics.readouts.margins import (
    BIAS_PER_SHOWN,
    Sampled,
    least_draws,
    margins_of_mean,
    percentiles,
)
from streammetrics.readouts.ranking import SLACK
from streammetrics.readouts.reading import Columns, PerClass, Reading
from streammetrics.readouts.variations import MOST_STEPS, Draws, Extremes, Variation
from streammetrics.readouts.warning import warn_of_bounds
from streammetrics.readouts.weights import effective_rows
from streammetrics.runtime.aliases import Floats
from streammetrics.runtime.caching import cached

LEVEL = 0.95
MOST_DRAWS = 999
_LEAST_DRAWS = 199
_LEAST_DRAWS_OF_A_COLUMN = 79  # The noise of a mean's columns averages out.
_CELLS_TO_DRAW = 1 << 18

# Headlines are what `compute()` returns. Details join them in JSON, reports and Prometheus.
Shown = Literal["headline", "detail"] | None
Ends = tuple[Amount, Amount]


class Readout(NamedTuple):
    """`function` takes a `Reading` and its `arguments`, but for the threshold and the average,
    which are the reading's. That is enough to give it bounds and an interval.

    `bounds` and `interval` are for one that knows better. They take the same arguments, the second
    a `level` too, and may return None where they do not apply.
    """

    name: str
    title: str
    function: Callable[..., Amount]
    tasks: tuple[str, ...] = ("binary",)
    higher_is_better: bool | None = True
    shown: Shown = None
    arguments: tuple[str, ...] = ()
    limits: tuple[float, float] = (-math.inf, math.inf)  # Of the values that it can take.
    bounds: Callable[..., Ends | None] | None = None
    interval: Callable[..., Ends | None] | None = None
    estimate: bool = True  # False for a plain fact, such as the number of rows.
    unseen: float = 1.0  # How much of a row its draws add at the worst scores, and at the best.
    most_steps: int = MOST_STEPS  # Few will do for one that is a mean over the rows' ranks.
    has_goal: bool = False  # It is NaN where the rows miss the goal, which other rows may reach.
    varies: bool = True  # False if its function takes no counts with leading axes.
    of_rows: bool = False  # It reads whole rows of several labels, which no bin blurs.
    given: Mapping[str, object] = MappingProxyType({})  # The values of its arguments.
    figure_type: "Callable[[Readout, Reading], Figure] | None" = None

    def figure(self, reading: Reading) -> "Figure":
        return (self.figure_type or Figure)(self, reading)

    def of(self, reading: Reading, warn: bool = True) -> PerClass:
        return self.figure(reading).reported(warn)


class Figure:
    """Where the read-out gives a value per class, each of these is an array."""

    def __init__(self, readout: Readout, reading: Reading) -> None:
        self.readout, self._arguments = readout, dict(readout.given)
        shared = {k: self._arguments.pop(k) for k in ("threshold", "average") if k in readout.given}
        self.reading = reading.but(**shared) if shared else reading
        self._is_rate = "threshold" in readout.arguments

    def _of(self, reading: Reading) -> Amount:
        return self.readout.function(reading, **self._arguments)

    def under(self, variation: Variation) -> Amount:
        return self._of(self.reading.varied(variation))

    def _possible(self, value: Amount) -> Amount:
        low, high = self.readout.limits
        if isinstance(value, np.ndarray) and value.ndim:
            return value.clip(low, high)
        return value if type(value) is int else max(min(float(value), high), low)

    @cached
    def value(self) -> Amount:
        """Of the cells as they are, however wide the bounds."""
        return self._possible(self._of(self.reading))

    @cached
    def _is_exact(self) -> bool:
        if not self.readout.estimate or self.readout.of_rows:
            return True
        if self._is_rate:
            uncertain = self.reading.confusion.uncertain
            return not (uncertain.any() if isinstance(uncertain, np.ndarray) else uncertain)
        return self.reading.is_exact

    @cached
    def bounds(self) -> Ends:
        """What binning leaves open. The value of the unbinned scores is always inside."""
        value, own = self.value, self.readout.bounds
        if self._is_exact:
            return value, value
        if own and (found := own(self.reading, **self._arguments)):
            return self._possible(found[0]), self._possible(found[1])
        others = np.asarray(self.under(Extremes()), np.float64)
        values = np.concatenate([np.broadcast_to(others, (4, *np.shape(value))), [value]])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        # Between an order that reaches a goal and one that does not lie those that barely do.
        unreached = np.isnan(values).any(axis=0) & ~np.isnan(low)
        if self.readout.higher_is_better:
            low = np.where(unreached, -np.inf, low)
        elif self.readout.higher_is_better is not None:
            high = np.where(unreached, np.inf, high)
        slack = np.where(low < high, SLACK * np.fmax(np.nan_to_num(np.abs(value), posinf=0), 1), 0)
        return self._possible(low - slack), self._possible(high + slack)

    def reported(self, warn: bool = True) -> PerClass:
        """The value to show: NaN for a rate that binning leaves open. Wide bounds warn."""
        value, settings = self.value, self.reading.settings
        warn = warn and not settings.quiet
        if not (self._is_rate or (warn and not settings.bins_chosen)) or self._is_exact:
            return value  # type: ignore[no-any-return]
        refused = self._is_rate and is_open(value, *self.bounds)
        if warn and (np.any(refused) or not settings.bins_chosen):
            warn_of_bounds(self.readout.title, value, *self.bounds, rate=self._is_rate)
        return self._possible(np.where(refused, np.nan, value)) if np.any(refused) else value  # type: ignore[no-any-return]

    def interval(self, level: float = LEVEL, sampled: Ends | None = None) -> Interval:
        """The bounds, each moved out by as much as the `sampled` interval is from the value."""
        check_level(level)
        (low, high), (least, most) = sampled or self.sampled(level), self.bounds
        with np.errstate(invalid="ignore"):
            low = low - np.fmax(self.value - least, 0)
            high = high + np.fmax(most - self.value, 0)
        low, high = np.where(least < low, least, low), np.where(most > high, most, high)
        return Interval(self._possible(low), self._possible(high))

    def sampled(self, level: float, seed: int | None = 0, draws: int | None = None) -> Ends:
        """What sampling alone leaves open. NaN if the number of independent rows is not known."""
        return self._sampled(level, seed, draws)[:2]

    def _sampled(self, level: float, seed: int | None, draws: int | None) -> Sampled:
        readout, reading = self.readout, self.reading
        if not readout.estimate:
            return Sampled(self.value, self.value)
        if np.isnan(self.bounds[0]).all() and not readout.has_goal:
            return Sampled(*self.bounds)
        averaged = "average" in readout.arguments
        if not readout.of_rows and (columns := reading.columns(averaged, self._is_rate)):
            alone = readout._replace(given=self._arguments)
            return self._of_columns(alone, columns, level, seed, draws)
        enough = reading.sides.all() if readout.has_goal else reading.sides.any()
        if not enough or (np.isnan(reading.units).any() and not readout.of_rows):
            return Sampled(math.nan, math.nan)
        own = readout.interval and readout.interval(reading, level, **self._arguments)
        low, high, bias = Sampled(*own) if own else self._of_draws(level, seed, draws)
        return Sampled(
            self._possible(min(low, self.value)), self._possible(max(high, self.value)), bias
        )

    def _of_draws(self, level: float, seed: int | None, draws: int | None) -> Sampled:
        variation = Draws(np.random.default_rng(seed), self.readout.most_steps, self.readout.unseen)

        def drawn(count: int) -> Floats:
            variation.count = count
            values = self.under(variation)
            return np.broadcast_to(values, (3, max(count, 1))).astype(np.float64)

        centre = drawn(0)[0, 0]
        at_once = max(_CELLS_TO_DRAW // variation.cells, 1)
        draws = draws or min(max(at_once, _LEAST_DRAWS), MOST_DRAWS)
        draws = max(draws, least_draws(level))
        values = np.hstack([drawn(min(at_once, left)) for left in range(draws, 0, -at_once)])
        low, high, bias = percentiles(values, centre, level, self.readout.higher_is_better)
        shift = float(np.nan_to_num(self.value - centre))  # What thinning the cells has changed.
        return Sampled(low + shift, high + shift, bias)

    def _of_columns(
        self, alone: Readout, columns: Columns, level: float, seed: int | None, draws: int | None
    ) -> Sampled:
        readings, weights, design_effect = columns
        if weights is not None and len(weights) > 1:
            # Large classes share the unseen rows. Draws from small ones vary too little without.
            rows = effective_rows(self.reading.tally)[1]
            sharing = min(len(weights), rows[rows > 0].min(initial=np.inf))
            alone = alone._replace(unseen=alone.unseen / max(sharing, 1))
            draws = max((draws or MOST_DRAWS) // len(weights), _LEAST_DRAWS_OF_A_COLUMN)
        found = np.empty((4, len(readings)))
        for place, reading in enumerate(readings):
            figure, its_seed = Figure(alone, reading), None if seed is None else seed + place
            found[:, place] = figure.value, *figure._sampled(level, its_seed, draws)
        if weights is None:
            return Sampled(*np.where(np.isnan(self.value), np.nan, found[1:3]))
        if self._is_rate and np.isnan(found[0]).any():  # It counts as 0, and could be anything.
            least, most = self.readout.limits
            found[:, np.isnan(found[0])] = np.c_[[0, least, most, -most / BIAS_PER_SHOWN]]
        kept = ~np.isnan(found[0])
        (values, *each), shares = found[:, kept], weights[kept] / weights[kept].sum()
        between = 0.0
        if self.reading.average == "weighted" and len(values) > 1:  # The weights vary too.
            units = np.array([reading.units[1] for reading in readings])[kept]
            between = shares * units / weights[kept].sum() @ (values - self.value) ** 2
        down, up = margins_of_mean(values, Sampled(*each), shares, design_effect, between, level)
        return Sampled(self._possible(self.value - down), self._possible(self.value + up))


class ClassMean(Figure):
    """A binary read-out of each class against the rest: of one class, or their average.

    The average leaves out a class whose value is undefined for want of positives or negatives.
    """

    def __init__(self, binary: Readout, readout: Readout, reading: Reading) -> None:
        average = readout.given.get("average", reading.average)
        self.readout, self.reading = readout, reading.but(average=average)
        self._binary, self._is_rate = binary, "threshold" in binary.arguments
        self._columns = self.reading.against_the_rest(readout.given.get("class"))

    @cached
    def _figures(self) -> list[Figure]:
        return [Figure(self._binary, reading) for reading in self._columns.readings]

    @cached
    def _weights(self) -> Floats | None:
        readings, weights, _ = self._columns
        lacking = [
            math.isnan(figure.value) and not reading.sides.all()
            for figure, reading in zip(self._figures, readings, strict=True)
        ]
        return None if weights is None else np.where(lacking, 0, weights)

    def _mean(self, values: list[Amount]) -> Amount:
        if (weights := self._weights) is None:
            return np.array(values, np.float64)
        return ratio(np.array(values)[weights > 0] @ weights[weights > 0], weights.sum())

    @cached
    def value(self) -> Amount:
        return self._possible(self._mean([figure.value for figure in self._figures]))

    @cached
    def _is_exact(self) -> bool:
        return all(figure._is_exact for figure in self._figures)

    @cached
    def bounds(self) -> Ends:
        low, high = (self._mean([figure.bounds[end] for figure in self._figures]) for end in (0, 1))
        return self._possible(low), self._possible(high)

    def _sampled(self, level: float, seed: int | None, draws: int | None) -> Sampled:
        readings, weights = self._columns.readings, self._weights
        if weights is not None:
            if math.isnan(self.value) or not self.readout.estimate:
                return Sampled(self.value, self.value)
            readings, weights = list(compress(readings, weights)), weights[weights > 0]
        columns = self._columns._replace(readings=readings, weights=weights)
        return self._of_columns(self._binary, columns, level, seed, draws)
