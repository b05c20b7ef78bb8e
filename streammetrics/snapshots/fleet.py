"""One reading of a model's rows from all its writers, and what is amiss with them."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from streammetrics.accumulators.mergeable import Mergeable
from streammetrics.monitor.join.label_join import LabelJoin

_LEAST_PATIENCE = 60.0
_MISSED_WRITES = 3


class Writer(NamedTuple):
    """A process that writes snapshots, or did."""

    name: str
    written_at: float  # By the clock of the folder or store.
    every: float | None = None  # Format 1 does not say.
    closed: bool = False  # It ended in good order, so its silence is no fault.
    ahead: float = 0.0  # How far its newest row is past our clock, if beyond the tolerance.
    late: bool = False  # Its latest rows were out of view before they came.

    def age(self, now: float) -> float:
        return max(now - self.written_at, 0.0)

    def overdue(self, now: float) -> bool:
        return self.age(now) > max(_MISSED_WRITES * (self.every or 0), _LEAST_PATIENCE)

    def active(self, now: float) -> bool:
        """Whether it writes on time."""
        return not (self.closed or self.overdue(now))

    def silent(self, now: float) -> bool:
        """Whether it should have written by now."""
        return not self.closed and self.overdue(now)


@dataclass(frozen=True)
class Fleet:
    """What a folder of snapshots, or a source in memory, held at `read_at`."""

    state: Mergeable | LabelJoin[Mergeable] | None = None  # None until there is a file.
    scores: Mergeable | None = None  # All scores, labelled or not, if they are written too.
    problems: dict[str, str] = field(default_factory=dict)  # By the name of what was left out.
    written_at: dict[str, float] = field(default_factory=dict)  # By the name of each merged file.
    writers: tuple[Writer, ...] = ()
    strays: tuple[str, ...] = ()  # Other shards among the snapshots.
    counters: dict[str, int] = field(default_factory=dict)  # They never fall between readings.
    folder: str | None = None  # None for a source in memory.
    read_at: float = field(default_factory=time.time)

    def cautions(self) -> list[str]:
        """A sentence for each good file whose rows are left out."""
        clocks = [
            f"the clock of writer {writer.name} is ahead of this one, so its latest rows are "
            "not in view"
            for writer in self.writers
            if writer.ahead
        ]
        clocks += [
            f"the latest rows of writer {writer.name} are too old for the window: its clock is "
            "slow, or its labels need a longer delay"
            for writer in self.writers
            if writer.late
        ]
        return clocks + [f"{name} is not a snapshot, so it is left out" for name in self.strays]

    def warnings(self) -> list[str]:
        """A sentence for everything that is left out."""
        return [*self.problems.values(), *self.cautions()]
