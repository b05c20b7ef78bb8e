"""What every kind of counted state can do. A state never changes; each method returns another.

So a copy is free, a reader needs no lock, and an update is one assignment: all or nothing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ClassVar, Self

from streammetrics.binning.levels import Layout
from streammetrics.inputs.rows import Rows
from streammetrics.inputs.settings import Settings, mismatch
from streammetrics.runtime.aliases import Json

if TYPE_CHECKING:
    from streammetrics.stores.tally import Tally

NextTally = Callable[[Settings, Layout], "Tally"]


class State(ABC):
    """Subclasses name the types under which shards store them: ``kinds=(...)``."""

    __slots__ = ()
    _kinds: ClassVar[dict[str, type["State"]]] = {}
    _own_kinds: ClassVar[tuple[str, ...]]

    settings: Settings
    rows: int
    skipped: int
    newest: float = -math.inf  # The time of the newest row that is not ahead of the clock.
    key_parts: tuple[str, ...] | None = None  # What each part of a row's key is called.

    def __init_subclass__(cls, kinds: tuple[str, ...] = ()) -> None:
        super().__init_subclass__()
        # A dataclass with slots is made a second time, without the keyword.
        cls._own_kinds = kinds or vars(cls).get("_own_kinds", ())
        State._kinds.update(dict.fromkeys(cls._own_kinds, cls))

    @staticmethod
    def described(settings: Settings, parameters: Json) -> "State":
        """Return the empty state that has these `parameters`."""
        return State._kinds[parameters["type"]].built(settings, parameters)

    @classmethod
    @abstractmethod
    def built(cls, settings: Settings, parameters: Json) -> Self: ...

    @abstractmethod
    def parameters(self) -> Json:
        """The stored type, and whatever else beyond the settings must agree for a merge."""

    @abstractmethod
    def blank(self) -> Self: ...

    @abstractmethod
    def plus(self, rows: Rows, alone: bool = False) -> Self:
        """`alone` says that this is not one of many, and so may keep more rows unsorted."""

    @abstractmethod
    def merged(self, *others: Self) -> Self:
        """Add states that have the same settings."""

    @abstractmethod
    def less(self, earlier: Self) -> Self:
        """Take out some of the same rows, under the same settings."""

    @abstractmethod
    def retuned(self, settings: Settings) -> Self:
        """Move to settings of the same shape, whose edges may lack some cuts."""

    @abstractmethod
    def tallies(self) -> Iterator["Tally"]:
        """Yield the tallies in the order of the shard."""

    def structure(self) -> Json | None:
        """What is not in tallies."""
        return None

    @abstractmethod
    def restored(self, structure: Json, next_tally: NextTally) -> Self:
        """Fill this blank state from its `structure` and its tallies."""

    @property
    def tolerance(self) -> float | None:
        """How far ahead of the clock a row may be. None if rows have no times."""
        return None

    def advanced(self, time: float) -> Self:
        """Let go of whatever a row at this time would make too old."""
        return self

    @property
    def ahead(self) -> int:
        """The rows that are over `tolerance` ahead of the clock. They age no other row."""
        return 0

    def idle_at(self, time: float) -> bool:
        """Whether no row would still matter at this time."""
        return False

    def includes(self, earlier: Self) -> bool:
        """False if the counts show that this state has not grown out of the earlier one."""
        return True

    def lent(self) -> Self:
        """As `LiveTally.lent`."""
        return self

    def frozen(self) -> Self:
        """Return this state, with a copy of any array that was only lent."""
        return self

    def shared_settings(self, other: "State") -> Settings:
        """Return the settings of a merge, or name what rules it out."""
        _check_parameters(self.parameters(), other.parameters())
        return self.settings.shared_with(other.settings)

    def __add__(self, other: Self) -> Self:
        settings = self.shared_settings(other)
        return self.retuned(settings).merged(other.retuned(settings))

    def alike(self, other: "State") -> bool:
        """Stricter than merging, which would lose the thresholds that the two do not share."""
        return self.parameters() == other.parameters() and self.settings.equivalent(other.settings)


def _check_parameters(mine: Json, theirs: Json) -> None:
    for name, value in mine.items():
        if isinstance(value, dict):
            _check_parameters(value, theirs[name])
        elif value != theirs[name]:
            raise mismatch("kind" if name == "type" else name, value, theirs[name])


def require(condition: object, problem: str) -> None:
    """Check something that is read from a shard."""
    if not condition:
        raise ValueError(f"it is damaged: {problem}")


def whole(value: object, what: str, least: int = 0) -> int:
    if type(value) is not int or not least <= value < 2**63:
        raise ValueError(f"it is damaged: {what} is {value!r:.40}")
    return value
