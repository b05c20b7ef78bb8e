"""How many threads one large batch may use."""

import os

import numpy as np

# Beyond this, memory bandwidth is the limit.
_MOST_BY_DEFAULT = 8
_cap: int | None = None


def set_max_threads(count: int | None) -> None:
    """Cap the threads that one large batch uses in this process.

    `None` restores the default: ``STREAMMETRICS_THREADS``, else ``OMP_NUM_THREADS``, else 8. The
    process's CPU affinity always caps it too.
    """
    global _cap
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise ValueError(f"count must be a whole number of at least 1, or None; got {count!r}")
    _cap = count


def usable_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cap or _cap_from_environment())


def _cap_from_environment() -> int:
    own = os.environ.get("STREAMMETRICS_THREADS", "")
    if own and not (own.isdecimal() and int(own)):
        raise ValueError(f"STREAMMETRICS_THREADS must be a whole number of at least 1; got {own!r}")
    chosen = own or os.environ.get("OMP_NUM_THREADS", "")
    return max(int(chosen), 1) if chosen.isdecimal() else _MOST_BY_DEFAULT
