"""The files that a command is given."""

import glob
import os
from pathlib import Path

from streammetrics.tables.header import STDIN


def expand(patterns: list[str]) -> list[str]:
    """Expand globs that the shell left alone, and refuse a file that comes up twice."""
    paths = []
    for pattern in patterns:
        literal = pattern == STDIN or os.path.exists(pattern)
        matches = [pattern] if literal else sorted(glob.glob(pattern, recursive=True))
        if not matches:
            raise ValueError(f"{pattern}: no such file")
        paths += matches
    seen: dict[object, str] = {}
    for path in paths:
        identity = path if path == STDIN else _identity(path)
        if identity in seen:
            also = "" if seen[identity] == path else f" (also as {seen[identity]})"
            raise ValueError(f"{path} is given twice{also}, so its rows would count twice")
        seen[identity] = path
    return paths


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def check_outputs(outputs: list[Path | None], inputs: list[str]) -> None:
    """Fail before the work is done, since standard input cannot be read again."""
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"{paths[0]} is named for two outputs")
    for path in paths:
        if path.is_dir() or not os.access(path.parent, os.W_OK | os.X_OK):
            why = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
            raise ValueError(f"cannot write {path}: {why}")
        if path.exists() and _identity(path) in [_identity(p) for p in inputs if p != STDIN]:
            raise ValueError(f"cannot write {path}: it is one of the inputs")
