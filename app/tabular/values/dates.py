"""Parsing of one date as people write it, and conversion between dates and days since 1970."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

EPOCH = datetime(1970, 1, 1)
FIRST_DAY, LAST_DAY = float((datetime.min - EPOCH).days), float((datetime.max - EPOCH).days)
DEFAULT_LAST_YEAR = 2049
"""The latest year that two digits can mean, unless a column or an option sets another."""

_DAY = timedelta(days=1)
_SERIAL_EPOCH = datetime(1899, 12, 30)
_SERIAL_RANGE = (61, 2_958_465)  # spreadsheets miscount the days before March 1900
_MAX_DATE_LENGTH = 60

_MONTH_NAMES = (
    "january jan januar janvier janv enero ene januari gennaio janeiro",
    "february feb februar février févr febrero februari febbraio fevereiro fev",
    "march mar märz mär mrz mars marzo maart mrt março",
    "april apr avril avr abril abr aprile",
    "may mai mayo mei maggio maio",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet juil julio luglio julho",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre settembre setembro",
    "october oct oktober okt octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_FRAGMENTS = {
    "weekday": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
    "day": r"(?P<day>[0-9]{1,2})",
    "nth": r"(?:st|nd|rd|th|\.)?",
    "month": r"(?P<month>[0-9]{1,2})",
    "name": r"(?P<name>[^\W\d_]{3,10})\.?",
    "yyyy": r"(?P<year>[12][0-9]{3}|9999|0001)",
    "year": r"(?P<year>[12][0-9]{3}|9999|[0-9]{2})",
}
_TIME = (
    r"(?:(?:t|,? |:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<offset>[-+][0-9]{2})(?::?(?P<offset_minutes>[0-9]{2}))?)?)?"
)
_LAYOUTS = [
    re.compile(layout.format(**_FRAGMENTS) + _TIME)
    for layout in (
        r"{yyyy}(?P<mark>[-/.]){month}(?P=mark){day}",
        r"(?P<first>[0-9][0-9]?)(?P<mark>[-/])(?P<next>[0-9][0-9]?)(?P=mark){year}",
        r"(?P<first>[0-9][0-9]?)(?P<mark>\.) ?(?P<next>[0-9][0-9]?)\. ?{yyyy}",
        r"(?P<first>[0-9][0-9])(?P<mark>\.)(?P<next>[0-9][0-9])\.{year}",  # not a version such as 1.2.10
        r"{weekday}{day}{nth}[-/ ]?{name}[-/, ]? ?{year}",
        r"{weekday}{name}[-/ ]{day}{nth}(?:, ?|[-/ ]){year}",
        r"{yyyy}[-/ ]{name}[-/ ]{day}",
        r"{yyyy}年{month}月{day}日",
        r"(?P<year>(?:19|20)[0-9][0-9])(?P<month>[01][0-9])(?P<day>[0-3][0-9])",
        r"{name}[-/ ]?{yyyy}",
        r"(?P<month>[01][0-9])/(?P<year>(?:19|20)[0-9][0-9])",
        r"(?P<year>(?:19|20)[0-9][0-9])-(?P<month>[01][0-9])",
    )
]
_MONTH_YEARS = [
    re.compile(layout.format(**_FRAGMENTS))
    for layout in (r"{name}(?:[-/ ]| ?')?(?P<year>[0-9]{{1,2}})", r"(?P<year>[0-9]{{1,2}})-{name}")
]


class MonthYear(NamedTuple):
    """A month's name beside one or two digits: Mar-19, or 19-Mar if a spreadsheet took it for a day."""

    month: int
    digits: str
    name_first: bool

    def start(self, last_year: int) -> datetime:
        """Return the first day of the month, taking the digits for a year no later than `last_year`."""
        return datetime(full_year(int(self.digits), last_year), self.month, 1)


def parse_month_year(text: str) -> MonthYear | None:
    """Parse tidy text such as Mar-19, or return None. Only its column shows if the digits are a year."""
    for layout in _MONTH_YEARS:
        if (found := layout.fullmatch(text.lower())) and found["name"] in _MONTHS:
            return MonthYear(_MONTHS[found["name"]], found["year"], found.start("name") == 0)
    return None


def full_year(short: int, last_year: int) -> int:
    """Return the latest year up to `last_year` that ends in these two digits."""
    return last_year - (last_year - short) % 100


def date_readings(text: str, last_year: int = DEFAULT_LAST_YEAR) -> tuple[datetime | None, datetime | None]:
    """Parse tidy `text` with the day first and with the month first. An impossible reading is None.

    A time with an offset is converted to UTC. A month without a day becomes its first day.
    """
    parts = _match_layout(text)
    if parts is None:
        return None, None
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = full_year(year, last_year)
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        return _build_datetime(year, second, first, parts), _build_datetime(year, first, second, parts)
    month = _MONTHS.get(parts["name"], 0) if "name" in parts else int(parts["month"])
    moment = _build_datetime(year, month, int(parts.get("day", 1)), parts)
    return moment, moment


def short_year(text: str) -> int | None:
    """Return the year of a date that gives it without its century, and None for any other text."""
    if parts := _match_layout(text):
        return int(parts["year"]) if len(parts["year"]) == 2 else None
    return int(month.digits) if (month := parse_month_year(text)) else None


def is_dotted(text: str) -> bool:
    """Return whether the date is written like 01.02.2024, a form that always has the day first."""
    parts = _match_layout(text)
    return parts is not None and "first" in parts and parts["mark"] == "."


def from_serial(serial: float) -> datetime | None:
    """Return the datetime that a spreadsheet stores as this serial number, or None if out of range."""
    if not _SERIAL_RANGE[0] <= serial <= _SERIAL_RANGE[1]:
        return None
    return _SERIAL_EPOCH + timedelta(seconds=round(serial * 86_400))


def to_days(moment: datetime) -> float:
    """Return the number of days since 1970, with the time of day as a fraction."""
    return (moment - EPOCH) / _DAY


def iso_date(days: float) -> str:
    """Return ISO text for a number of days since 1970."""
    return iso_text(EPOCH + timedelta(milliseconds=round(days * 86_400_000)))


def iso_text(moment: datetime) -> str:
    """Return the ISO date, followed by the time of day unless that is midnight."""
    return moment.isoformat().removesuffix("T00:00:00")


def _match_layout(text: str) -> dict[str, str] | None:
    """Return the named parts of the first layout that matches the text, or None."""
    if len(text) <= _MAX_DATE_LENGTH:
        text = text.lower()
        for layout in _LAYOUTS:
            if found := layout.fullmatch(text):
                return {name: part for name, part in found.groupdict().items() if part is not None}
    return None


def _build_datetime(year: int, month: int, day: int, parts: dict[str, str]) -> datetime | None:
    try:
        return datetime(year, month, day) + _time_of_day(parts)
    except (ValueError, OverflowError):
        return None


def _time_of_day(parts: dict[str, str]) -> timedelta:
    if "hour" not in parts:
        return timedelta()
    hour, minute, second = int(parts["hour"]), int(parts["minute"]), float(parts.get("second", "0")[:6])
    if hour > (12 if "half" in parts else 24) or minute > 59 or second >= 61:
        raise ValueError("no such time of day")
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    offset = parts.get("offset", "+0")
    hour -= int(offset)
    minute -= int(offset[0] + parts.get("offset_minutes", "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second)
