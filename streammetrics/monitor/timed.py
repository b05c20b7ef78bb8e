"""What Window and Decay share: rows with times, and a view that is an ordinary accumulator."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Generic, TypeVar

from streammetrics.accumulators.base import Accumulator
from streammetrics.accumulators.mergeable import (
    Mergeable,
    add_batch,
    state_of,
    took_one,
)
from streammetrics.runtime.aliases import Labels, Numbers, Time, Times

Template = TypeVar("Template", bound=Accumulator)


def check_template(template: object, owner: str) -> None:
    if not isinstance(template, Accumulator):
        raise TypeError(
            f"template must be an accumulator such as BinaryMetrics(); got {template!r:.100}. "
            f"For segments, write Segments({owner}(...))"
        )


class Timed(Mergeable, Generic[Template]):
    def update(
        self,
        y_true: Labels,
        y_score: Numbers | None = None,
        *,
        time: Times | None = None,
        sample_weight: Numbers | None = None,
        mask: Numbers | None = None,
    ) -> None:
        """Count a batch. A bad one raises ValueError and changes nothing.

        Args:
            y_true: As for the template. For a `ScoreHistogram`, give the scores here.
            y_score: As for the template.
            time: One time, or one per row; by default, now. Epoch seconds, datetimes or
                datetime64s. One without a zone is UTC.
            sample_weight: As for the template.
            mask: As for the template.
        """
        if not (sample_weight is None and mask is None and took_one(self, y_true, y_score, time)):
            add_batch(self, y_true, y_score, sample_weight, mask, time)

    @property
    def newest(self) -> float | None:
        """The time of the newest row, in epoch seconds, or None: the `now` for a replayed log.

        >>> from streammetrics import BinaryMetrics, Window
        >>> w = Window(BinaryMetrics())
        >>> w.update([0, 1], [0.2, 0.9], time=[10, 20])
        >>> w.newest, w.ahead, w.view(now=w.newest).count
        (20.0, 0, 2)
        """
        newest = state_of(self).newest
        return newest if newest > -math.inf else None

    @property
    def ahead(self) -> int:
        """The number of rows from a fast clock, which are kept out of view until their time."""
        return state_of(self).ahead

    @abstractmethod
    def view(self, now: Time | None = None) -> Template:
        """Return an ordinary accumulator of the rows as they count at `now`."""
