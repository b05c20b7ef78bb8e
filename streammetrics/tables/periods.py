"""From times to the periods that they lie in, in UTC or in a time zone."""

import datetime
import re
import zoneinfo
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from streammetrics.inputs.arrays import factorize
from streammetrics.runtime.aliases import Array, Ints

_HOUR, _DAY, _WEEK = 3600, 86400, 7 * 86400
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": _HOUR, "d": _DAY, "w": _WEEK}
_MONTHS = {"mo": 1, "y": 12}
_FIRST_MONDAY = 4 * _DAY
_EPOCH = datetime.datetime(1970, 1, 1)


def zone_named(name: str | None) -> datetime.tzinfo:
    if name is None:
        return datetime.UTC
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"--timezone takes a name such as Europe/Berlin or UTC; got {name!r:.80}"
        ) from None


def moment_at(seconds: float, zone: datetime.tzinfo) -> datetime.datetime:
    utc = _EPOCH.replace(tzinfo=datetime.UTC) + datetime.timedelta(seconds=seconds)
    return utc.astimezone(zone)


def offsets(seconds: Array, zone: datetime.tzinfo, local: bool = False) -> Ints:
    """How far the zone's clocks are ahead at these times, or at these `local` readings of them.

    A reading that the clocks show twice is the earlier one.
    """

    def offset(at: int) -> int:
        reading = (_EPOCH + datetime.timedelta(seconds=at)).replace(tzinfo=zone)
        ahead = (reading if local else moment_at(at, zone)).utcoffset()
        return int(ahead.total_seconds()) if ahead else 0

    def by_steps(times: Array, step: int, shift: int = 0) -> Ints:
        steps, places = factorize((times // step).astype(np.int64))
        return np.array([offset(step * n + shift) for n in steps], np.int64)[places]  # type: ignore[operator]

    found = by_steps(seconds, _DAY)
    changing = found != by_steps(seconds, _DAY, _DAY)  # Only then is there need to look closer.
    found[changing] = by_steps(seconds[changing], 60)
    return found


class Period(NamedTuple):
    """A length such as 15m, 1d or 1mo. Weeks start on Monday."""

    seconds: float = 0  # Months and years vary in length, so they have none.
    months: int = 0
    origin: float = 0
    timezone: str | None = None

    @classmethod
    def of(cls, text: str, timezone: str | None = None) -> Self:
        match = re.fullmatch(r"\s*([1-9]\d{0,5})?\s*([A-Za-z]+)\s*", str(text))
        unit = match[2].lower() if match and match[2] != "M" else ""
        if not match or unit not in _SECONDS | _MONTHS:
            raise ValueError(
                f"--every takes a number and s, m, h, d, w, mo or y, as in 1d; got {text!r}"
            )
        zone_named(timezone)
        seconds, months = (int(match[1] or 1) * of.get(unit, 0) for of in (_SECONDS, _MONTHS))
        zone = None if timezone == "UTC" else timezone
        return cls(seconds, months, _FIRST_MONDAY * (unit == "w"), zone)

    def __str__(self) -> str:
        """One spelling for equal lengths."""
        if self.months:
            return f"{self.months}mo"
        units = "w" if self.origin == _FIRST_MONDAY else "dhms"
        unit = next((u for u in units if not self.seconds % _SECONDS[u]), "s")
        return f"{self.seconds / _SECONDS[unit]:.15g}{unit}"

    @property
    def zone(self) -> datetime.tzinfo:
        return zone_named(self.timezone)

    def starts(self, seconds: Array, later: int = 0) -> Ints:
        """Of the periods that these times lie in, or of those that come so many `later`."""
        times = np.floor(seconds).astype(np.int64)
        ahead = offsets(times, self.zone) if self.timezone else 0
        local = times + ahead
        if self.months:
            months = local.astype("M8[s]").astype("M8[M]").astype(np.int64)
            months += later * self.months - months % self.months
            starts = months.astype("M8[M]").astype("M8[s]").astype(np.int64)
        else:
            length = int(self.seconds)
            starts = local - (local - int(self.origin)) % length + later * length
        # An hour that the clocks show twice is two periods, and a day of 25 hours is one.
        if self.timezone and not 0 < self.seconds <= _HOUR:
            ahead = offsets(starts, self.zone, local=True)
        return np.asarray(starts - ahead)

    def end_of(self, start: float) -> float:
        if self.months or self.timezone:
            return float(self.starts(np.array([start]), later=1)[0])
        return start + self.seconds

    def text_of(self, seconds: float) -> str:
        """A time in ISO 8601, with the zone's offset."""
        return moment_at(seconds, self.zone).isoformat().replace("+00:00", "Z")


def seconds_in(length: object, option: str) -> float:
    if isinstance(length, datetime.timedelta) and length.total_seconds() >= 0:
        return length.total_seconds()
    with suppress(ValueError):
        if seconds := Period.of(str(length)).seconds:
            return seconds
    raise ValueError(f"{option} takes a number and s, m, h, d or w, as in 30d; got {length!r}")
