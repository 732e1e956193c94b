"""Parsing of a column of dates."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.reading.columns.cells import Cells, Mask, TypedColumn
from app.tabular.reading.options import ReadOptions
from app.tabular.table import MILLISECONDS_PER_DAY
from app.tabular.values.dates import (
    DEFAULT_LAST_YEAR,
    MonthYear,
    date_readings,
    from_serial,
    full_year,
    is_dotted,
    parse_month_year,
    short_year,
)
from app.tabular.values.numbers import parse_with_either_mark

DatetimeArray = NDArray[np.datetime64]

_ISO_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ISO_FORMS = {
    f"^{_ISO_DAY}(?:{_ISO_TIME})?$": pa.timestamp("us"),
    f"^{_ISO_DAY}{_ISO_TIME}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)$": pa.timestamp("us", "UTC"),
}
_DAY_AND_TIME = r"(?is)^(?P<day>.*?)(?P<time>(?:t|,? |:)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[^:].*)?|)$"
_ANY_DAY = "2000-01-01"
_NEVER = np.datetime64("9999-01-01")
_MAX_YEARS_BETWEEN_DATES = 25
_COMPACT_DATES = (19_000_101, 20_991_231)
_LIKELY_SERIALS = (36_526, 51_136)  # 2000 to 2039
_POSSIBLE_SERIALS = (7_306, 73_051)  # 1920 to 2099
_BIRTH_NAME = re.compile(
    r"birth|(?<![a-z])(?:dob|born)(?![a-z])|geb(?:urt|oorte)|naissance|nacimiento|nasci", re.IGNORECASE
)
_DATE_NAME = re.compile(r"date|datum|fecha|dob|birth|(?:^|[\W_])(?:dt|on|at|day)$", re.IGNORECASE)


def read_dates(cells: Cells, assumed_day_first: bool) -> TypedColumn | None:
    """Parse the cells as dates, or return None if they are better read as categories or text.

    `assumed_day_first` applies if neither an option nor a cell shows the order of day and month.
    """
    last = _choose_last_year(cells)
    by_day, by_month = _read_both_ways(cells, last)
    only_by_day = np.isnat(by_month) & ~np.isnat(by_day)
    only_by_month = np.isnat(by_day) & ~np.isnat(by_month)
    is_ambiguous = _differ(by_day, by_month)
    known_day_first = cells.options.day_first
    if known_day_first is None and (only_by_day.any() or only_by_month.any()):
        known_day_first = bool(cells.counts[only_by_day].sum() >= cells.counts[only_by_month].sum())
    elif known_day_first is None and is_ambiguous.any() and is_dotted(cells.first(is_ambiguous)[1]):
        known_day_first = True
    day_first = assumed_day_first if known_day_first is None else known_day_first
    if (reversed_dates := only_by_month if day_first else only_by_day).any():
        problem = f"can't have the {'day' if day_first else 'month'} first, as the column's dates do"
        raise cells.refusal(reversed_dates, problem, "Write them alike, or set `day_first` or `types`.")
    moments = by_day if day_first else by_month
    column_format: dict[str, object] = {} if known_day_first is None else {"day_first": known_day_first}
    if _are_month_starts(moments):
        if not _fill_months(cells, moments, last):
            return None
        column_format["months_only"] = True
    if cells.requested_type and _fill_serials(cells, moments):
        column_format |= {"serial_dates": True, "months_only": False}
    if not cells.check_misfits(cells.present & np.isnat(moments), "date"):
        return None
    if any(short_year(text) is not None for text in cells.sample()):
        column_format["last_year"] = last
        cells.notice(
            "short_years", f"Two-digit years were read as {last - 99} to {last}. `last_year` moves that."
        )
    typed = TypedColumn(
        _date_column(moments).take(cells.codes), column_format, None, cells.report_missing(~cells.present)
    )
    if known_day_first is None and is_ambiguous.any():
        typed.open_question = "day_first"
    return typed


def last_year(name: str, options: ReadOptions) -> int:
    """Return the latest year that two digits can mean in this column. A birth is never in the future."""
    return options.last_year or (date.today().year if _BIRTH_NAME.search(name) else DEFAULT_LAST_YEAR)


def _choose_last_year(cells: Cells) -> int:
    """Return `last_year`, moved where it would cut a run of years in two: 44 beside 55 and 65 is 1944."""
    usual = last_year(cells.name, cells.options)
    if cells.options.last_year or usual != DEFAULT_LAST_YEAR:
        return usual
    if all(short_year(text) is None for text in cells.sample()):
        return usual
    days = pc.extract_regex(cells.texts, _DAY_AND_TIME).field("day").dictionary_encode()
    rows = Counter[int]()
    day_rows = np.bincount(np.asarray(days.indices), cells.counts * cells.present)
    for text, count in zip(days.dictionary.to_pylist(), day_rows.tolist(), strict=True):
        if count and (year := short_year(text)) is not None:
            rows[full_year(year, usual)] += count
    years = sorted(rows)
    at_limit = years[0] + 100 - years[-1]
    widest, early, late = max(((b - a, a, b) for a, b in pairwise(years)), default=(0, 0, 0))
    if widest <= at_limit or at_limit > _MAX_YEARS_BETWEEN_DATES:
        return usual
    margin = min(widest // 3, 10)
    is_mostly_early = 2 * sum(rows[year] for year in years if year <= early) >= rows.total()
    return late - 1 - margin if is_mostly_early else early + 100 + margin


def _are_month_starts(moments: DatetimeArray) -> bool:
    known = moments[~np.isnat(moments)]
    known = known[known < _NEVER]
    return all((part == part.astype("datetime64[M]")).all() for part in (known[:100], known))


def _fill_months(cells: Cells, moments: DatetimeArray, latest_year: int) -> bool:
    """Parse the texts such as Mar-19 into `moments`. Return False if their digits could as well be days."""
    unread = np.flatnonzero(cells.present & np.isnat(moments))
    parsed = zip(unread.tolist(), map(parse_month_year, cells.texts.take(unread).to_pylist()), strict=True)
    months = {at: month for at, month in parsed if month}
    if months and not cells.options.last_year and _could_be_days(months.values()):
        doubtful = np.isin(np.arange(len(moments)), list(months))
        problem = "could be a month with its year or with a day"
        remedy = "If these are years, set `last_year`"
        if cells.requested_type:
            raise cells.refusal(doubtful, problem, f"{remedy}. If they are days, write the year too.")
        message = f"{cells.example(doubtful)} {problem}, so the column was read as words. {remedy}."
        cells.notice("ambiguous_values", message)
        return False
    moments[list(months)] = _as_datetimes([month.start(latest_year) for month in months.values()])
    return True


def _could_be_days(months: Collection[MonthYear]) -> bool:
    """Return whether all the digits fit days, and are written as days are or span a whole month."""
    numbers = [int(month.digits) for month in months]
    if min(numbers) == 0 or max(numbers) > 31:
        return False
    lengths = {len(month.digits) for month in months if month.name_first}
    return lengths != {2} or (min(numbers) <= 5 and max(numbers) >= 29)


def find_ambiguous(cells: Cells) -> Mask:
    """Return a mask of the texts such as 01/02/2024, which can be read in two ways."""
    return _differ(*_read_both_ways(cells, DEFAULT_LAST_YEAR))


def are_compact_dates(cells: Cells, numbers: pa.Array) -> bool:
    """Return whether every number is a date such as 20240131."""
    if not _within(numbers, _COMPACT_DATES):
        return False
    return all(any(date_readings(text)) for text in cells.texts.filter(cells.present).to_pylist())


def notice_serials(cells: Cells, numbers: pa.Array) -> None:
    """Add a notice if the numbers could be serial dates. They stay numbers, as amounts look the same."""
    has_date_name = _DATE_NAME.search(cells.name) and _within(numbers, _POSSIBLE_SERIALS)
    if has_date_name or (len(numbers) >= 10 and _within(numbers, _LIKELY_SERIALS)):
        first = from_serial(pc.min(numbers).as_py())
        cells.notice(
            "serial_dates",
            f"Read as numbers, but they could be spreadsheet serial dates from {first:%Y-%m-%d} on. "
            'If so, make the column "date" in `types`.',
        )


def _within(numbers: pa.Array, bounds: tuple[int, int]) -> bool:
    if any(first is not None and not bounds[0] <= first <= bounds[1] for first in numbers[:8].to_pylist()):
        return False
    low, high = pc.min_max(numbers).as_py().values()
    return low is not None and bounds[0] <= low <= high <= bounds[1]


def _differ(by_day: DatetimeArray, by_month: DatetimeArray) -> Mask:
    return np.asarray(~np.isnat(by_day) & ~np.isnat(by_month) & (by_day != by_month))


def _read_both_ways(cells: Cells, latest_year: int) -> tuple[DatetimeArray, DatetimeArray]:
    """Parse each text with the day first and with the month first. An impossible reading is NaT."""
    by_day = np.full(len(cells.texts), np.datetime64("NaT"), dtype="datetime64[ms]")
    others = cells.present.copy()
    for pattern, kind in _ISO_FORMS.items():
        if others.any():
            is_iso = others & np.asarray(pc.match_substring_regex(cells.texts, pattern))
            with suppress(pa.ArrowInvalid):  # such as 30 February, which the rule below finds
                by_day[is_iso] = np.asarray(cells.texts.filter(is_iso).cast(kind))
                others &= ~is_iso
    by_month = by_day.copy()
    if others.any():
        by_day[others], by_month[others] = read_in_parts(cells.texts.filter(others), latest_year)
    return by_day, by_month


def read_in_parts(texts: pa.Array, latest_year: int) -> tuple[DatetimeArray, DatetimeArray]:
    """Return the `date_readings` of each text, parsing each distinct day and time of day only once."""
    parts = pc.extract_regex(texts, _DAY_AND_TIME)
    days, times = parts.field("day").dictionary_encode(), parts.field("time").dictionary_encode()
    clock = _as_datetimes([date_readings(_ANY_DAY + text)[0] for text in times.dictionary.to_pylist()])
    since_midnight = (clock - np.datetime64(_ANY_DAY))[np.asarray(times.indices)]
    readings = [date_readings(text, latest_year) for text in days.dictionary.to_pylist()]
    both = np.array([_as_datetimes(each) for each in zip(*readings, strict=True)])
    moments = both[:, np.asarray(days.indices)] + since_midnight
    is_out_of_range = (moments < np.datetime64(datetime.min)) | (moments > np.datetime64(datetime.max))
    moments[is_out_of_range] = np.datetime64("NaT")
    return moments[0], moments[1]


def _as_datetimes(moments: Sequence[datetime | None]) -> DatetimeArray:
    return np.asarray(pa.array(moments, pa.timestamp("ms")))


def _fill_serials(cells: Cells, moments: DatetimeArray) -> bool:
    """Parse the remaining texts into `moments` as serial dates, and return whether there were any."""
    unread = cells.present & np.isnat(moments)
    texts = cells.texts.filter(unread).to_pylist()
    serials = map(parse_with_either_mark, texts)
    moments[unread] = _as_datetimes([from_serial(serial.value) if serial else None for serial in serials])
    return bool(unread.any())


def _date_column(moments: DatetimeArray) -> pa.Array:
    """Return the values as an Arrow array of dates, or of timestamps if any has a time of day."""
    has_times = (moments[~np.isnat(moments)].astype(np.int64) % MILLISECONDS_PER_DAY).any()
    return pa.array(moments if has_times else moments.astype("datetime64[D]"), mask=np.isnat(moments))
