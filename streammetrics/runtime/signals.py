"""Keeping Ctrl-C and other signal handlers out of work that must not be torn.

Python runs a handler only on the main thread, and only between two bytecodes.
"""

import operator
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")

# A call that runs no Python code, such as a `partial` of `setattr` or of a compiled kernel.
Step = Callable[[], object]


def in_one_step(*steps: Step) -> None:
    """Make all the calls from C, where no handler comes between them. Only the first may fail."""
    deque(map(operator.call, steps), maxlen=0)


def off_main_thread(work: Callable[[], _Result]) -> _Result:
    """Wait for work that a handler must neither stop halfway nor enter a second time."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    helper = threading.Thread(target=run, name="streammetrics-compiler")
    try:
        helper.start()
    except RuntimeError:  # No new thread is allowed, as at exit.
        return work()
    helper.join()
    return outcome.result()
