"""From a column's cells to times, and from times to periods."""

import datetime
import math
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
from dateutil import parser

from streammetrics.aliases import Array
from streammetrics.inputs.arrays import if_any
from streammetrics.inputs.clock import epoch_seconds
from streammetrics.tables.cells import AmbiguousCellError, Parsed, as_text, by_distinct

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d{1,2})([/. -])(\d{1,2})\2(\d{4}|\d{2})\b(?!:)")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0\d|1[0-2])[0-3]\d(\d\d){0,3}")
# As seconds these would all fall in the early 1970s: serial days, years, months, 31012024.
_DOUBTFUL_NUMBER = re.compile(rf"(?!{_COMPACT_DATE.pattern}$)\d{{4,8}}([.,]\d+)?")
_SERIAL_DAY_OF_1970 = 25_569
_NO_DATE = datetime.datetime(1, 1, 1)
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MONTHS = {"mo": 1, "y": 12}
_FIRST_MONDAY = 4 * 86400
_YEARS_1000_TO_5000 = (-3e10, 1e11)


def _zone(name: str | None, offset: int | None) -> datetime.tzinfo:
    if name and offset is None:
        raise ValueError(f"{name} names several zones")
    return datetime.timezone(datetime.timedelta(seconds=offset or 0))


def _from_number(number: float) -> float:
    """Seconds, or the smaller unit that puts a later time before the year 5000."""
    while 1e11 <= abs(number) < math.inf:
        number /= 1000
    return number


class Times:
    """Reads the times of one file, which has one order of day and month."""

    def __init__(self, time_format: str | None) -> None:
        self._format = time_format
        self._started = False
        self._day_first: bool | None = None

    def __call__(self, column: pa.Array) -> Parsed:
        seconds = self._seconds(column)
        low, high = _YEARS_1000_TO_5000
        expected = (
            f"a time like {self._format}" if self._format else "a date or time (see --time-format)"
        )
        return Parsed(seconds, if_any(~((seconds > low) & (seconds < high))), expected)

    def _seconds(self, column: pa.Array) -> Array:
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return epoch_seconds(column, "time")
        text = as_text(column)
        if not self._format:
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):  # ISO 8601 throughout, at the speed of one cast.
                    return epoch_seconds(text.cast(pa.timestamp("us", zone)), "time")
            self._refuse_doubtful_numbers(text)
            self._settle_order(text)
        return by_distinct(text, lambda texts: [self._one(text) for text in texts])

    def _refuse_doubtful_numbers(self, column: pa.Array) -> None:
        texts = [text for text in column.unique().to_pylist() if text]
        if not self._started and texts and all(map(_DOUBTFUL_NUMBER.fullmatch, texts)):
            advice = "its unit is unclear; give --time-format spreadsheet, seconds or, say, %Y%m"
            raise AmbiguousCellError(column.index(texts[0]).as_py(), advice)
        self._started = True

    def _settle_order(self, column: pa.Array) -> None:
        doubtful = None
        for text in column.unique().to_pylist():
            if (date := _DAY_AND_MONTH.search(text)) and int(date[1]) != int(date[3]):
                first, second = int(date[1]), int(date[3])
                if date[2] == "-" and len(date[4]) == 2:
                    raise _ask_for_format(column, text, "its year could come first or last")
                if max(first, second) <= 12 and date[2] != ".":  # Dotted dates lead with the day.
                    doubtful = doubtful or text
                elif min(first, second) <= 12:
                    if self._day_first == (second > 12):
                        raise _ask_for_format(column, text, "earlier rows have the other order")
                    self._day_first = second <= 12
        if doubtful and self._day_first is None:
            raise _ask_for_format(column, doubtful, "its day and month could be either way round")

    def _one(self, text: str) -> float:
        try:
            if self._format in ("spreadsheet", "seconds"):
                number = float(text.replace(",", "."))
                days = number - _SERIAL_DAY_OF_1970
                return number if self._format == "seconds" else round(days * 86400)
            if self._format:
                moment = datetime.datetime.strptime(text, self._format)
            elif _COMPACT_DATE.fullmatch(text):
                moment = datetime.datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
            elif re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", text):
                return _from_number(float(text.replace(",", ".")))
            else:
                # dateutil reads GMT+2 as POSIX does, two hours behind; people mean ahead.
                text = re.sub(r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?", r"\1", text)
                day_first = bool(self._day_first and _DAY_AND_MONTH.search(text))
                moment = parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_zone)
            return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()
        except (ValueError, OverflowError):
            return math.nan


def _ask_for_format(column: pa.Array, text: str, cause: str) -> AmbiguousCellError:
    advice = f"{cause}; give the format, as in --time-format '%d/%m/%Y %H:%M'"
    return AmbiguousCellError(column.index(text).as_py(), advice)


class Period:
    """A length such as 15m, 1d or 1mo. Periods are in UTC, and weeks start on Monday."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"\s*([1-9]\d{0,3})?\s*([A-Za-z]+)\s*", text)
        self._unit = match[2].lower() if match and match[2] != "M" else ""
        if not match or self._unit not in _SECONDS | _MONTHS:
            raise ValueError(
                f"--every takes a number and s, m, h, d, w, mo or y, as in 1d; got {text!r}"
            )
        self._count = int(match[1] or 1)

    def starts(self, seconds: Array) -> Array:
        whole = np.floor(seconds).astype(np.int64)
        if self._unit in _MONTHS:
            months = whole.astype("M8[s]").astype("M8[M]").astype(np.int64)
            months -= months % (self._count * _MONTHS[self._unit])
            return months.astype("M8[M]").astype("M8[s]").astype(np.int64)
        origin = _FIRST_MONDAY if self._unit == "w" else 0
        return np.asarray(whole - (whole - origin) % (self._count * _SECONDS[self._unit]))
