"""One reading of a model's rows from all its writers, and what is amiss with them."""

import time
from collections import defaultdict
from collections.abc import Iterable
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
    labelled: bool = True

    @property
    def patience(self) -> float:
        """The seconds after which its next snapshot is overdue."""
        return max(_MISSED_WRITES * (self.every or 0), _LEAST_PATIENCE)

    def age(self, now: float) -> float:
        return max(now - self.written_at, 0.0)

    def overdue(self, now: float) -> bool:
        return self.age(now) > self.patience

    def active(self, now: float) -> bool:
        """Whether it writes on time."""
        return not (self.closed or self.overdue(now))

    def silent(self, now: float) -> bool:
        """Whether it should have written by now."""
        return not self.closed and self.overdue(now)


def processes(writers: Iterable[Writer]) -> list[Writer]:
    """One for each process, which may write its labelled rows and its scores side by side."""
    kinds = defaultdict[tuple[str, str], tuple[list[Writer], list[Writer]]](lambda: ([], []))
    for writer in writers:
        kinds[writer.name.partition("-")[0], writer.name.partition("@")[2]][writer.labelled].append(
            writer
        )
    return [writer for both in kinds.values() for writer in max(both[::-1], key=len)]


class Log(NamedTuple):
    """How far `follow` has come."""

    since: float | None  # The time of the oldest row.
    read: int  # Bytes.
    unread: int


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
    # The `counters` of what was there before the reader began. None while that is being read.
    backlog: dict[str, int] | None = field(default_factory=dict)
    folder_exists: bool = True
    log: Log | None = None

    @property
    def active(self) -> list[Writer]:
        return processes(writer for writer in self.writers if writer.active(self.read_at))

    @property
    def silent(self) -> list[Writer]:
        return processes(writer for writer in self.writers if writer.silent(self.read_at))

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
