"""A block of rows, and finding its columns by name whatever their letter case and spacing."""

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

STDIN = "-"


class Block(NamedTuple):
    """Some rows of a file, as Arrow columns under the names that were asked for."""

    columns: dict[str, "pa.Array"]
    row_number: Callable[[int], int]  # As a spreadsheet or an editor shows it.
    separator: str = ""


def normalised(text: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", " ", unicodedata.normalize("NFC", text)).strip().casefold()


def _matches(name: str, found: list[str]) -> list[int]:
    exact = [i for i, other in enumerate(found) if other == name]
    return exact or [i for i, other in enumerate(found) if normalised(other) == normalised(name)]


def locate(wanted: list[str], found: list[str]) -> dict[str, int]:
    places = {}
    for name in wanted:
        matches = _matches(name, found)
        if not matches:
            listed = ", ".join(map(repr, found[:50])) + (", ..." if found[50:] else "")
            raise ValueError(f"no column {name!r}; the columns found are {listed:.2000}")
        if len(matches) > 1:
            raise ValueError(f"columns {matches[0] + 1} and {matches[1] + 1} are both {name!r}")
        places[name] = matches[0]
    return places
