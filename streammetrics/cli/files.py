"""The files that a command writes."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streammetrics.tables.formats.paths import identity


def check_outputs(outputs: list[Path | None], inputs: list[str]) -> None:
    """Fail before the work is done, since standard input cannot be read again."""
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"{paths[0]} is named for two outputs")
    for path in paths:
        writable = (
            os.access(path.parent, os.W_OK | os.X_OK) or path.is_char_device() or path.is_fifo()
        )
        if path.is_dir() or not writable:
            why = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
            raise ValueError(f"cannot write {path}: {why}")
        if path.exists() and identity(path) in map(identity, inputs):
            raise ValueError(f"cannot write {path}: it is one of the inputs")


@contextmanager
def ending_cleanly() -> Iterator[None]:
    """Have a cancelled job unwind, as Ctrl-C does, so that its temporary files go."""
    came: list[int] = []

    def unwind(number: int, _: object) -> None:
        came.append(number)
        if len(came) == 1:  # A second must not cut the removal short.
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {n: signal.signal(n, unwind) for n in numbers if signal.getsignal(n) == signal.SIG_DFL}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if came:
            signal.raise_signal(came[0])
