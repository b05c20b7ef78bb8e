"""Times and durations as seconds. A datetime without a zone is UTC, as a datetime64 is."""

import datetime
import math
from numbers import Real
from time import monotonic
from time import time as clock

import numpy as np

from streammetrics.inputs.arrays import as_array
from streammetrics.inputs.names import is_missing
from streammetrics.runtime.aliases import Duration, Floats, Time, Times
from streammetrics.runtime.warn import warn_caller

EARLIEST_TIME = -1e11

_SECOND = np.timedelta64(1, "s")
_SHORTEST = 1e-3
_LEAST_JUMP = 5.0
_PROBATION = 60.0


class SteadyClock:
    """The wall clock, except that a jump forward is believed only once it has lasted a minute.

    Whatever lets old rows go reads this one, since that cannot be undone when the clock returns.
    """

    def __init__(self) -> None:
        self._offset, self._jumped_at = clock() - monotonic(), math.inf

    def __call__(self) -> float:
        wall, ticks = clock(), monotonic()
        if wall - ticks > self._offset + _LEAST_JUMP:
            self._jumped_at = min(self._jumped_at, ticks)
            if ticks < self._jumped_at + _PROBATION:
                return ticks + self._offset
        self._offset, self._jumped_at = wall - ticks, math.inf
        return wall


steady_clock = SteadyClock()


def warn_of_fast_clock() -> None:
    warn_caller(
        "some rows are ahead of this machine's clock, so they are kept out of view until their "
        "time; `ahead` counts them. Check the clocks of the writers and of this machine",
        UserWarning,
    )


def duration(value: Duration, argument: str, least: float = _SHORTEST) -> float:
    seconds: object = value
    if isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, np.timedelta64):
        seconds = value / _SECOND
    if not isinstance(seconds, Real) or not least <= float(seconds) < math.inf:
        raise ValueError(
            f"{argument} must be finite seconds or a timedelta, at least {least:g}; got {value!r}"
        )
    return float(seconds)


def _one(value: object, argument: str) -> float:
    if is_missing(value):
        return math.nan
    if isinstance(value, datetime.datetime):
        return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).timestamp()
    if isinstance(value, datetime.date | np.datetime64):
        return float(epoch_seconds(np.datetime64(value), argument))
    if isinstance(value, Real):
        return float(value)
    raise ValueError(
        f"{argument} must be epoch seconds, a datetime or a datetime64; got "
        f"{type(value).__name__} {value!r:.60}"
    )


def epoch_seconds(value: Times, argument: str) -> Floats:
    """Return float64 seconds in the value's shape. A missing time is NaN."""
    if getattr(getattr(value, "dtype", None), "tz", None):
        value = np.asarray(value, "M8[us]")  # pandas would otherwise make an object per row.
    array = as_array(value, argument)
    if isinstance(array, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(array), np.nan, epoch_seconds(array.data, argument))
    if array.dtype.kind == "M":
        micros = array.astype("M8[us]")
        return np.where(np.isnat(micros), np.nan, micros.view(np.int64) / 1e6)
    if array.dtype.kind in "iuf":
        return array.astype(np.float64, copy=False)
    return np.array([_one(item, argument) for item in array.flat], np.float64).reshape(array.shape)


def moment(value: Time, argument: str) -> float:
    seconds = epoch_seconds(value, argument)
    if seconds.ndim or not np.isfinite(seconds):
        raise ValueError(f"{argument} must be one finite time; got {value!r:.60}")
    return float(seconds)


def plain_time(time: object, tolerance: float) -> float | None:
    """Return one row's time, or None where it needs a batch's conversion or error."""
    now = clock()
    if time is None:
        return now
    plain = type(time) is float or type(time) is int
    return time if plain and EARLIEST_TIME <= time <= now + tolerance else None  # type: ignore[operator, return-value]
