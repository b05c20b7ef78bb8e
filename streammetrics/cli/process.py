"""What a command may do to its process, and the library may not: it saves a fifth of a second."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)


@contextmanager
def lean_process() -> Iterator[None]:
    """PyArrow imports pandas wherever it is installed, and an exit collects all garbage first."""
    sys.meta_path.insert(0, finder := _NoPandas())
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
