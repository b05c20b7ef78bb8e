"""How many threads one large batch may use, and running work on them."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Beyond this, memory bandwidth is the limit.
_MOST_BY_DEFAULT = 8
_MOST_AHEAD = 4
_cap: int | None = None


def set_max_threads(count: int | None) -> None:
    """Cap the threads that one large batch or file uses in this process.

    The process's CPU affinity and its container's CPU quota always cap them too.

    Args:
        count: At least 1. None restores the default: ``STREAMMETRICS_THREADS``, else
            ``OMP_NUM_THREADS``, else 8.

    >>> set_max_threads(1)
    >>> set_max_threads(None)
    """
    global _cap
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise ValueError(f"count must be a whole number of at least 1, or None; got {count!r}")
    _cap = count


def usable_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _own_quota(), _cap or _cap_from_environment())


def on_threads(jobs: Sequence[Callable[[], _Result]], threads: int) -> list[_Result]:
    """Do the jobs on this thread and others, and raise the error of the earliest that has one.

    They must write to nothing that outlives an error, since the others may then still be running.
    """
    if threads == 1:
        return [job() for job in jobs]
    outcomes: list[Future[_Result]] = [Future() for _ in jobs]
    waiting = deque(zip(jobs, outcomes, strict=True))  # It hands out each once, even with no GIL.

    def work(kept: type[BaseException]) -> None:
        with suppress(IndexError):
            while True:
                job, outcome = waiting.popleft()
                try:
                    outcome.set_result(job())
                except kept as error:
                    outcome.set_exception(error)

    try:
        with suppress(RuntimeError):  # No new thread is allowed, as at exit.
            for _ in range(threads - 1):
                threading.Thread(target=work, args=[BaseException]).start()
        work(Exception)  # Ctrl-C waits for no one.
        return [outcome.result() for outcome in outcomes]
    finally:
        waiting.clear()


def ahead(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """As `map`, on a few threads that keep a step ahead. An error of `items` comes in its turn."""
    threads, fault = min(threads, _MOST_AHEAD), None
    with ThreadPoolExecutor(threads, "streammetrics-reader") as pool:
        items, running = iter(items), deque[Future[_Result]]()
        while True:
            try:
                running.append(pool.submit(function, next(items)))
            except StopIteration:
                break
            except Exception as error:
                fault = error
                break
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    if fault:
        raise fault


def threads_for(work: int, least: int) -> int:
    """As many as may be used and have at least so much work each."""
    return min(usable_threads(), work // least) if work >= 2 * least else 1


def _cap_from_environment() -> int:
    own = os.environ.get("STREAMMETRICS_THREADS", "")
    if own and not (own.isdecimal() and int(own)):
        raise ValueError(f"STREAMMETRICS_THREADS must be a whole number of at least 1; got {own!r}")
    chosen = own or os.environ.get("OMP_NUM_THREADS", "")
    return max(int(chosen), 1) if chosen.isdecimal() else _MOST_BY_DEFAULT


@functools.cache
def _own_quota() -> int:
    return cpu_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def cpu_quota(membership: Path, mount: Path) -> int:
    """The whole cores that Linux lets this process's control groups use. More threads than that
    would use the quota up early, and then all wait."""
    cores = [sys.maxsize]
    with suppress(OSError, ValueError):
        for _, controllers, own in (
            line.split(":", 2) for line in membership.read_text().splitlines()
        ):
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            for group in (Path(own), *Path(own).parents):
                folder = mount / controllers / group.relative_to("/")
                with suppress(OSError, ValueError):  # There is no such group, or it says "max".
                    quota, period = map(
                        int, " ".join((folder / n).read_text() for n in names).split()
                    )
                    cores += [max(quota // period, 1)] * (quota > 0)
    return min(cores)
