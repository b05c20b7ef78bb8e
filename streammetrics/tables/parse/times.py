"""From a column's cells to times."""

import datetime
import math
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
from dateutil import parser

from streammetrics.inputs.arrays import if_any
from streammetrics.inputs.clock import epoch_seconds
from streammetrics.runtime.aliases import Array
from streammetrics.tables.parse.cells import (
    AmbiguousCellError,
    Parsed,
    as_text,
    by_distinct,
    is_number,
)
from streammetrics.tables.periods import offsets, zone_named

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d{1,2})([/. -])(\d{1,2})\2(\d{4}|\d{2})\b(?!:)")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0\d|1[0-2])[0-3]\d(\d\d){0,3}")
# As seconds these would all fall in the early 1970s: serial days, years, months, 31012024.
_DOUBTFUL_NUMBER = re.compile(rf"(?!{_COMPACT_DATE.pattern}$)\d{{4,8}}([.,]\d+)?")
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]\+?\d+)?")
_LOOKED_AT, _TRIED_FIRST = 10_000, 100
_SERIAL_DAY_0 = datetime.datetime(1899, 12, 30)
_NO_DATE = datetime.datetime(1, 1, 1)
_YEARS_1000_TO_5000 = (-3e10, 1e11)


def _from_numbers(numbers: Array) -> Array:
    """Seconds, or the smaller unit that puts a later time before the year 5000."""
    thousands = np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers), side="right")
    return np.asarray(numbers / np.array([1, 1e3, 1e6, 1e9])[thousands])


def _compact(text: str, zone: datetime.tzinfo = datetime.UTC) -> float:
    with suppress(ValueError):
        if _COMPACT_DATE.fullmatch(text):
            moment = datetime.datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
            return moment.replace(tzinfo=zone).timestamp()
    return math.nan


class Times:
    """Reads the times of one file, which has one order of day and month, and one kind of number."""

    def __init__(self, time_format: str | None, timezone: str | None) -> None:
        """A time that does not say its zone is in `timezone`, or else in UTC."""
        self._format, self._zone = time_format, zone_named(timezone)
        self._compact: bool | None = None  # Whether numbers are dates such as 20240131.
        self._day_first: bool | None = None

    def __call__(self, column: pa.Array) -> Parsed:
        seconds = self._seconds(column)
        low, high = _YEARS_1000_TO_5000
        expected = (
            f"a time like {self._format}" if self._format else "a date or time (see --time-format)"
        )
        bad = if_any(~((seconds > low) & (seconds < high)))
        return Parsed(seconds if bad is None else np.where(bad, np.nan, seconds), bad, expected)

    def _of_arrow(self, column: pa.Array) -> Array:
        seconds = epoch_seconds(column, "time")
        if self._zone is datetime.UTC or getattr(column.type, "tz", None):
            return seconds
        known = np.clip(np.nan_to_num(seconds), *_YEARS_1000_TO_5000)
        return np.asarray(seconds - offsets(known, self._zone, local=True))

    def _seconds(self, column: pa.Array) -> Array:
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return self._of_arrow(column)
        if self._compact is False or self._format == "seconds":
            with suppress(pa.ArrowInvalid):  # Numbers throughout, at the speed of one cast.
                given = column if is_number(column) else as_text(column)
                numbers = np.asarray(given.cast(pa.float64(), safe=False))
                return numbers if self._format else _from_numbers(numbers)
        text = as_text(column)
        if not self._format:
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):  # The same for ISO 8601.
                    text[:_TRIED_FIRST].cast(pa.timestamp("us", zone))  # Failing is slow.
                    return self._of_arrow(text.cast(pa.timestamp("us", zone)))
            if self._compact is None and self._settled_on_epoch(text):
                return self._seconds(column)
            self._settle_order(text)
        return by_distinct(text, lambda texts: [self._one(one, text) for one in texts])

    def _settled_on_epoch(self, column: pa.Array) -> bool:
        """2001011200 is a date if most numbers are, and else a second of the year 2033."""
        distinct = column.unique()
        texts = [t for t in distinct[:: 1 + len(distinct) // _LOOKED_AT].to_pylist() if t]
        if texts and all(map(_DOUBTFUL_NUMBER.fullmatch, texts)):
            advice = "its unit is unclear; give --time-format spreadsheet, seconds or, say, %Y%m"
            raise AmbiguousCellError(column.index(texts[0]).as_py(), advice)
        if numbers := list(filter(_PLAIN_NUMBER.fullmatch, texts)):
            dates = [text for text in numbers if not math.isnan(_compact(text))]
            short = 2 * sum(len(text) <= 8 for text in numbers) >= len(numbers)
            self._compact = 2 * len(dates) > len(numbers) or bool(dates and short)
        return self._compact is False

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

    def _one(self, text: str, column: pa.Array) -> float:
        given = text
        try:
            if self._format == "seconds":
                return float(text.replace(",", "."))
            if self._format == "spreadsheet":
                seconds = round(float(text.replace(",", ".")) * 86400)
                moment, name = _SERIAL_DAY_0 + datetime.timedelta(seconds=seconds), None
            elif self._format:
                moment, name = _by_format(text, self._format)
            elif _PLAIN_NUMBER.fullmatch(text):
                if not self._compact:
                    return float(_from_numbers(np.array(float(text.replace(",", ".")))))
                if math.isnan(compact := _compact(text, self._zone)) and len(text) > 8:
                    advice = (
                        "other rows read as dates; give --time-format seconds or, say, %Y%m%d%H"
                    )
                    raise AmbiguousCellError(column.index(text).as_py(), advice)
                return compact
            else:
                # dateutil reads GMT+2 as POSIX does, two hours behind; people mean ahead.
                text = re.sub(r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?", r"\1", text)
                day_first = bool(self._day_first and _DAY_AND_MONTH.search(text))
                moment, name = _by_guess(text, day_first)
            return (moment if moment.tzinfo else self._placed(moment, name)).timestamp()
        except LookupError as error:
            advice = f"{error.args[0]} can mean several zones; say which with --timezone"
            raise AmbiguousCellError(column.index(given).as_py(), advice) from None
        except (ValueError, ArithmeticError):
            return math.nan

    def _placed(self, moment: datetime.datetime, name: str | None) -> datetime.datetime:
        """A `name` such as EST must be what the given zone is called at that time."""
        if name and name.upper() in ("UTC", "GMT", "Z"):
            return moment.replace(tzinfo=datetime.UTC)
        for fold in (0, 1):
            local = moment.replace(tzinfo=self._zone, fold=fold)
            if name is None or local.tzname() == name.upper():
                return local
        raise LookupError(name)


def _by_format(text: str, form: str) -> tuple[datetime.datetime, str | None]:
    """Python's own %Z knows only the machine's zone, and then forgets it."""
    if "%Z" not in form:
        return datetime.datetime.strptime(text, form), None
    for name in re.findall(r"[A-Za-z]+", text):
        with suppress(ValueError):
            return datetime.datetime.strptime(text, form.replace("%Z", name)), name
    raise ValueError(text)


def _by_guess(text: str, day_first: bool) -> tuple[datetime.datetime, str | None]:
    names: list[str | None] = [None]

    def zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
        names.append(name)
        return None if offset is None else datetime.timezone(datetime.timedelta(seconds=offset))

    return parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=zone), names[-1]


def _ask_for_format(column: pa.Array, text: str, cause: str) -> AmbiguousCellError:
    advice = f"{cause}; give the format, as in --time-format '%d/%m/%Y %H:%M'"
    return AmbiguousCellError(column.index(text).as_py(), advice)
