"""From times to the periods that they lie in."""

import re

import numpy as np

from streammetrics.runtime.aliases import Array

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MONTHS = {"mo": 1, "y": 12}
_FIRST_MONDAY = 4 * 86400


class Period:
    """A length such as 15m, 1d or 1mo. Periods are in UTC, and weeks start on Monday."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"\s*([1-9]\d{0,5})?\s*([A-Za-z]+)\s*", text)
        self._unit = match[2].lower() if match and match[2] != "M" else ""
        if not match or self._unit not in _SECONDS | _MONTHS:
            raise ValueError(
                f"--every takes a number and s, m, h, d, w, mo or y, as in 1d; got {text!r}"
            )
        count = int(match[1] or 1)
        # Months and years vary in length, so they have no seconds.
        self.seconds = count * _SECONDS[self._unit] if self._unit in _SECONDS else None
        self.months = count * _MONTHS.get(self._unit, 0)

    def __str__(self) -> str:
        """One spelling for equal periods."""
        if (seconds := self.seconds) is None:
            return f"{self.months}mo"
        units = "w" if self._unit == "w" else "dhms"
        return next(f"{seconds // _SECONDS[u]}{u}" for u in units if not seconds % _SECONDS[u])

    def starts(self, seconds: Array) -> Array:
        whole = np.floor(seconds).astype(np.int64)
        if self.seconds is None:
            months = whole.astype("M8[s]").astype("M8[M]").astype(np.int64)
            months -= months % self.months
            return months.astype("M8[M]").astype("M8[s]").astype(np.int64)
        origin = _FIRST_MONDAY if self._unit == "w" else 0
        return np.asarray(whole - (whole - origin) % self.seconds)
