"""What a command may do to its process, and the library may not, to start and end sooner."""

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
    """PyArrow imports pandas wherever it is installed, and both imports and an exit would look
    through every object for garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000)
    sys.meta_path.insert(0, finder := _NoPandas())
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        gc.set_threshold(*usual)
