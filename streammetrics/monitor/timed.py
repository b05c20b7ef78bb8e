"""What Window and Decay share: rows with times, and a view that is an ordinary accumulator."""

import math
from abc import abstractmethod
from time import time as clock
from typing import Any, Generic, Self, TypeVar

from streammetrics.accumulators.base import Accumulator, single_cell
from streammetrics.accumulators.mergeable import Mergeable, build
from streammetrics.inputs.batch import Batch
from streammetrics.inputs.clock import epoch_seconds, moment
from streammetrics.inputs.settings import Settings

Template = TypeVar("Template", bound=Accumulator)


class Timed(Mergeable, Generic[Template]):
    # How far ahead of the clock a row may be, for machines whose clocks disagree.
    _tolerance: float
    _newest: float

    def __init__(self, template: Template) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"template must be an accumulator such as BinaryMetrics(); got {template!r:.100}. "
                f"For segments, write Segments({type(self).__name__}(...))"
            )
        self._view_type = type(template)
        self._start(template._settings)
        self._publish()

    def update(
        self,
        y_true: Any,
        y_score: Any = None,
        *,
        time: Any = None,
        sample_weight: Any = None,
        mask: Any = None,
    ) -> None:
        """Count a batch at one time, or a time per row; by default, now.

        Times are epoch seconds, datetimes or datetime64s. One without a zone is UTC.
        """
        if sample_weight is None and mask is None:
            with self._lock:
                cell = single_cell(self._settings, y_true, y_score)
                if cell is not None and self._receive_one(cell, time):
                    return
        self._add_batch(self._line_up(y_true, y_score, sample_weight, mask, time))

    @property
    def newest(self) -> float | None:
        """The time of the newest row, in epoch seconds: the `now` for a replayed log."""
        return self._newest if self._newest > -math.inf else None

    def _newest_time(self) -> float:
        return self._newest

    def _restore_newest(self, structure: Any) -> None:
        if structure["newest"] is not None:
            self._advance(moment(structure["newest"], "newest"))

    @abstractmethod
    def _receive_one(self, cell: int, time: Any) -> bool:
        """Count one plain row, or return False to have it take the general path."""

    @abstractmethod
    def view(self, now: Any = None) -> Template:
        """Return an ordinary accumulator of the rows as they count at `now`."""

    def _place(self, batch: Batch, time: Any, key: Any) -> None:
        now = clock()
        batch.times = batch.per_row(epoch_seconds(now if time is None else time, "time"), "time")
        batch.latest_time = now + self._tolerance

    @classmethod
    def _build(cls, settings: Settings, parameters: dict[str, Any]) -> Self:
        arguments = {name: value for name, value in parameters.items() if name != "type"}
        return cls(build(settings, {"type": settings.kind}), **arguments)
