"""A sliding window on event time."""

from __future__ import annotations

from time import time as clock
from typing import cast

from streammetrics.accumulators.mergeable import part_of, settings_of, state_of
from streammetrics.inputs.clock import moment
from streammetrics.monitor.timed import Template, Timed, check_template
from streammetrics.runtime.aliases import Duration, Time
from streammetrics.stores.steps import Steps, Timing


class Window(Timed[Template], stored_as="window"):
    """The rows of the last `span`, in steps aligned to `origin` so that workers' windows merge.

    Args:
        template: The accumulator whose settings to use.
        span: The length of a view, a whole number of steps. Durations are seconds or timedeltas.
        step: How finely time is kept. A row more than a step ahead of the clock is invalid.
        delay: The time that labels take; views end this long before the clock.
        keep: How long steps stay behind the newest row; by default ``span + delay``.
        origin: A time at which a step starts. The default, the epoch, is a Thursday's midnight in
            UTC; for weeks from Monday, give one such as ``date(2024, 1, 1)``.

    >>> from streammetrics import BinaryMetrics
    >>> w = Window(BinaryMetrics(), span=120, step=60)
    >>> w.update([1, 0, 0, 1], [0.1, 0.9, 0.2, 0.8], time=[0, 10, 130, 140])
    >>> w.view(now=140).roc_auc()
    1.0
    """

    def __init__(
        self,
        template: Template,
        span: Duration = 3600,
        step: Duration = 60,
        delay: Duration = 0,
        keep: Duration | None = None,
        *,
        origin: Time = 0,
    ) -> None:
        timing = Timing.checked(span, step, delay, keep, origin)
        check_template(template, "Window")
        super().__init__(Steps(settings_of(template), timing), template)

    @property
    def _steps(self) -> Steps:
        return cast(Steps, state_of(self))

    @property
    def span(self) -> float:
        """The length of a view, in seconds.

        >>> from streammetrics import BinaryMetrics
        >>> w = Window(BinaryMetrics(), span=600, delay=120)
        >>> w.span, w.step, w.delay, w.keep, w.origin
        (600.0, 60.0, 120.0, 720.0, 0.0)
        """
        return self._steps.timing.span

    @property
    def step(self) -> float:
        """The length of a step, in seconds."""
        return self._steps.timing.step

    @property
    def delay(self) -> float:
        """The seconds by which views end before the clock."""
        return self._steps.timing.delay

    @property
    def keep(self) -> float:
        """The seconds for which steps stay behind the newest row."""
        return self._steps.timing.keep

    @property
    def origin(self) -> float:
        """The first start of a step from the epoch on, in epoch seconds."""
        return self._steps.timing.origin

    @property
    def dropped(self) -> int:
        """The number of rows that came after their step had been let go.

        >>> from streammetrics import BinaryMetrics
        >>> w = Window(BinaryMetrics(), span=60)
        >>> for time in (0, 600, 5):
        ...     w.update([1], [0.9], time=time)
        >>> w.expired, w.dropped, w.history()
        (1, 1, [(600.0, <BinaryMetrics of 1 rows>)])
        """
        return self._steps.dropped

    @property
    def expired(self) -> int:
        """The number of rows that were counted and have since aged out."""
        return self._steps.expired

    def view(self, now: Time | None = None) -> Template:
        """Return an accumulator of the last `span`, as a copy.

        Its `skipped` is the window's, of all time, since a bad row may have no good time.

        Args:
            now: A time in the view's last step; by default, the clock less `delay`.
        """
        steps = self._steps
        timing = steps.timing
        last = timing.index(clock() - timing.delay if now is None else moment(now, "now"))
        total = steps.between(last - timing.steps_in_view + 1, last)
        total.skipped = steps.skipped
        return cast(Template, part_of(self, total))

    def history(self) -> list[tuple[float, Template]]:
        """(start in epoch seconds, accumulator) for each kept step that has rows, oldest first.

        Steps that are `ahead` are left out, unless there are no others.
        """
        steps = self._steps
        last = steps.timing.index(max(steps.newest, clock() + steps.tolerance))
        return [
            (steps.timing.start(index), part_of(self, tally.retuned(steps.settings)))
            for index, tally in sorted(steps.by_index.items())
            if index <= last
        ]
