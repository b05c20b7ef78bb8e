"""A block of rows, and finding its columns by the names that users type."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

# Field names and list positions, from a column down to a value in it.
Steps = tuple[str | int, ...]

_STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,9})\]")
_MOST_LISTED = 50


class Wanted(NamedTuple):
    """The columns to read."""

    names: Sequence[str]
    optional: Collection[str] = ()  # Those of `names` that a table may lack.
    numbers: Collection[str] = ()  # Those that a reader of text may hand over as floats.
    flags: Collection[str] = ()  # Those whose 0 and 1 it may hand over as booleans.
    decimal_point: bool = True  # False if a point is known to mark thousands.
    # Names like cat=p0, and the columns that they mean unless the table has all those names.
    paired: Mapping[str, str] = MappingProxyType({})
    times: Collection[str] = ()  # Those whose numbers it may hand over as floats.


class Block(NamedTuple):
    """Some rows, as Arrow columns under the names that were asked for."""

    columns: dict[str, "pa.Array"]
    row_number: Callable[[int], int]  # As a spreadsheet or an editor shows it.
    separator: str = ""
    # By row number, what is wrong with each row that has no cells to give.
    unreadable: Mapping[int, str] = MappingProxyType({})

    @property
    def length(self) -> int:
        return max(map(len, self.columns.values()), default=0)


class Place(NamedTuple):
    column: int
    steps: Steps = ()


class MissingColumnError(ValueError):
    def __init__(self, name: str, found: Sequence[str], where: str = "the columns found") -> None:
        listed = ", ".join(map(repr, found[:_MOST_LISTED])) + ", ..." * (len(found) > _MOST_LISTED)
        message = f"no column {name!r}; {where} are {listed or 'none':.2000}"
        negated = re.fullmatch(r"\s*1?\s*[-\N{MINUS SIGN}](.+)", name)
        if negated and normalised(negated[1]) in map(normalised, found):
            message += f". If low scores mean positive, name {negated[1]!r} with --lower-is-better"
        super().__init__(message)

    def __reduce__(self) -> tuple[object, ...]:
        return ValueError, self.args  # Dask sends it from a worker.


def normalised(text: str) -> str:
    """Without letter case and spacing. A hyphen at either end is a minus sign, and stays."""
    text = unicodedata.normalize("NFC", text).replace("\ufeff", " ").strip()
    return re.sub(r"(?:[\s_]|(?<=.)-(?=.))+", " ", text).strip().casefold()


def readings(name: str) -> Iterator[tuple[str, Steps]]:
    """Each way to take a name such as ``a.b[1]`` as a column and steps, longest column first."""
    steps: Steps = ()
    yield name, steps
    for step in reversed(list(_STEP.finditer(name, 1))):
        if step.end() < len(name):
            return
        name, steps = name[: step.start()], (step[1] or int(step[2]), *steps)
        yield name, steps


class Header:
    """The names of a table's columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._loose: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            self._loose.setdefault(normalised(name), []).append(i)

    def spellings(self, name: str) -> list[int]:
        """The columns that have this name, whatever its letter case and spacing."""
        return self._loose.get(normalised(name), [])

    def holds(self, name: str) -> bool:
        return any(self.spellings(root) for root, _ in readings(name))

    def place(self, name: str) -> Place:
        for root, steps in readings(name):
            loose = self.spellings(root)
            first, *others = [i for i in loose if self.names[i] == root] or loose or [-1]
            if others:
                raise ValueError(f"columns {first + 1} and {others[0] + 1} are both {root!r}")
            if loose:
                return Place(first, steps)
        raise MissingColumnError(name, self.names)

    def to_read(self, wanted: Wanted) -> list[str]:
        """The columns that the wanted names mean, less the optional ones that are not here."""
        paired = {} if all(map(self.spellings, wanted.paired)) else wanted.paired
        meant = ((paired.get(name, name), name in wanted.optional) for name in wanted.names)
        found = (name for name, optional in meant if not optional or self.holds(name))
        return list(dict.fromkeys(found))

    def locate(self, wanted: Wanted) -> dict[str, Place]:
        return {name: self.place(name) for name in self.to_read(wanted)}
