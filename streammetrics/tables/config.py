"""Options from a TOML file, under the names of `evaluate`'s keywords."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path

from streammetrics.runtime.aliases import Json, PathLike

_KINDS = {bool: "true or false", int: "a whole number"}
# The command has these too. Python's result has methods in their place.
OUTPUTS = {"json": False, "save": None, "report": None, "markdown": None}


def read_config(path: PathLike, defaults: Mapping[str, object]) -> Json:
    """`defaults` has every key that may occur. A flag or a count shows its type there."""
    try:
        given = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is no TOML in UTF-8: {error}") from None
    known, found = {**defaults, **OUTPUTS}, {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in known or name in found:
            near = "".join(f" (is it {n}?)" for n in difflib.get_close_matches(name, known, 1))
            problem = "is given twice" if name in found else f"is no option{near}"
            raise ValueError(f"{path}: {key!r} {problem}")
        kind = type(known[name])
        if kind in _KINDS and type(value) is not kind:
            raise ValueError(f"{path}: {key} must be {_KINDS[kind]}; got {value!r:.60}")
        found[name] = value
    return found
