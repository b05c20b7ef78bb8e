"""Options from a TOML file, under the names of `evaluate`'s keywords."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import UnionType

from streammetrics.runtime.aliases import Json, PathLike

_TEXT, _NUMBER = ("text", str), ("a number", int | float)
_NAMES = ("text, or a list of it", str | int | list)
_NAMED = ("text, a list or a table", str | list | dict)
# What a key takes, unless it is a flag or names columns.
_KINDS: dict[str, tuple[str, type | UnionType]] = {
    **dict.fromkeys(("best", "every", "time_format", "timezone", "delay", "encoding"), _TEXT),
    **dict.fromkeys(("decimal", "save", "report", "markdown"), _TEXT),
    **dict.fromkeys(("min_precision", "min_recall"), _NUMBER),
    **dict.fromkeys(("min_rows", "max_segments", "resolution"), ("a whole number", int)),
    **dict.fromkeys(("score", "class_scores", "predicted", "bands"), _NAMED),
    "threshold": ("a number, a target or a table", float | int | str | list | dict),
}
_LABELS = ("pos_label", "ignore_label", "default_label")
# The command has these too. Python's result has methods in their place.
OUTPUTS = {"json": False, "save": None, "report": None, "markdown": None}


def read_config(path: PathLike, defaults: Mapping[str, object]) -> Json:
    """`defaults` has every key that may occur."""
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
        flag = known[name] is False or name == "quotes"
        expected, kind = ("true or false", bool) if flag else _KINDS.get(name, _NAMES)
        if name not in _LABELS and (not isinstance(value, kind) or isinstance(value, bool) != flag):
            raise ValueError(f"{path}: {key} must be {expected}; got {value!r:.60}")
        found[name] = value
    return found
