"""Class names, segment keys and ids: one plain form each, which a shard can store."""

import datetime
import math
from collections.abc import Callable, Hashable
from enum import Enum
from uuid import UUID

import numpy as np


def is_missing(value: object) -> bool:
    """None, NaN, NaT or pandas.NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def plain(value: object, what: str) -> Hashable:
    """Return the built-in value that equals `value`; None for a missing one."""
    if type(value) in (str, int):
        return value
    if isinstance(value, np.datetime64):
        value = value.astype(np.result_type(value.dtype, "M8[D]"))
        value = value.item() if value.dtype == "M8[D]" else value.astype("M8[us]").item()
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Enum):
        value = value.value
    if isinstance(value, tuple):
        return tuple(plain(part, what) for part in value)
    if isinstance(value, float) and value.is_integer():
        return int(value)  # One null turns a column of integers into floats.
    if isinstance(value, str | int | float | bytes | UUID | datetime.date):
        return None if is_missing(value) else value
    if not hasattr(value, "__len__") and is_missing(value):
        return None
    raise ValueError(
        f"{what} must be text, a number, bytes, a date, a UUID or a tuple of these; got "
        f"{type(value).__name__} {value!r:.60}. Convert it first, as with .astype(str)"
    )


def to_json(name: object) -> object:
    if isinstance(name, tuple):
        return [to_json(part) for part in name]
    if isinstance(name, bytes):
        return {"bytes": name.hex()}
    if isinstance(name, UUID):
        return {"uuid": str(name)}
    if isinstance(name, datetime.date):
        return {"datetime" if isinstance(name, datetime.datetime) else "date": name.isoformat()}
    if isinstance(name, float) and math.isinf(name):
        return {"float": repr(name)}
    return name


_TAGGED: dict[str, Callable[[str], Hashable]] = {
    "bytes": bytes.fromhex,
    "uuid": UUID,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "float": float,
}


def from_json(stored: object) -> Hashable:
    if isinstance(stored, list):
        return tuple(from_json(part) for part in stored)
    if isinstance(stored, dict):
        ((tag, text),) = stored.items()
        return _TAGGED[tag](text)
    return stored


def sort_key(name: Hashable) -> tuple[int, float | tuple[str, ...]]:
    """Numbers, then everything else by its text, then None."""
    if isinstance(name, int | float):
        return 0, name
    return (2, ()) if name is None else (1, (str(name), type(name).__name__))


def printable(name: object) -> str:
    """Spell out control characters, so that a name cannot steer a terminal or break a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:140]} ... {text[-50:]}"
