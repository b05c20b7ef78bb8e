"""Metrics in which old rows fade."""

from __future__ import annotations

import math
from time import time as clock
from typing import cast

from streammetrics.accumulators.mergeable import part_of, settings_of, state_of
from streammetrics.inputs.clock import duration, moment
from streammetrics.monitor.timed import Template, Timed, check_template
from streammetrics.runtime.aliases import Duration, Time
from streammetrics.stores.decayed import Decayed
from streammetrics.stores.tally import Tally

_LONGEST_LOOK_BACK = 32


class Decay(Timed[Template], stored_as="decay"):
    """Each row weighs ``0.5 ** (age / half_life)``. `count` is every row ever added.

    A row more than a half-life ahead of the clock is invalid.

    Args:
        template: The accumulator whose settings to use.
        half_life: Seconds, or a timedelta.

    >>> from streammetrics import BinaryMetrics
    >>> d = Decay(BinaryMetrics(), half_life=600)
    >>> d.update([1, 1], [0.9, 0.8], time=[0, 600])
    >>> d.view(now=d.newest + d.half_life).positives
    0.75
    """

    def __init__(self, template: Template, half_life: Duration = 600) -> None:
        seconds = duration(half_life, "half_life")
        check_template(template, "Decay")
        super().__init__(Decayed(Tally.empty(settings_of(template)), seconds), template)

    @property
    def half_life(self) -> float:
        """The seconds in which a row's weight halves."""
        return cast(Decayed, state_of(self)).half_life

    def view(self, now: Time | None = None) -> Template:
        """Return an accumulator of the rows with their weights at `now` (default: the clock)."""
        seconds = clock() if now is None else moment(now, "now")
        whole = cast(Decayed, state_of(self))
        state = whole.split_at(max(seconds, clock()) + whole.tolerance)
        age = float(state.half_lives_into_era(seconds)) if state.newest > -math.inf else 0.0
        if age < -_LONGEST_LOOK_BACK:
            raise ValueError(f"now={seconds} is long before the newest row; a Decay keeps no past")
        tally = state.tally.scaled(0.5**age)
        tally.skipped = whole.skipped
        return cast(Template, part_of(self, tally))
