"""Name the extra to install when an optional import fails."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is missing: install streammetrics with its '{extra}' extra "
            f"(streammetrics[{extra}]; in a clone, pip install '.[{extra}]')",
            name=error.name,
        ) from error
