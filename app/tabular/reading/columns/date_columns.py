"""Reading a column of dates."""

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

from app.tabular.reading.columns.cells import Cells, Mask, Typed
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
from app.tabular.values.numbers import parse_number

Moments = NDArray[np.datetime64]

_ISO_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ISO_FORMS = {
    f"^{_ISO_DAY}(?:{_ISO_TIME})?$": pa.timestamp("us"),
    f"^{_ISO_DAY}{_ISO_TIME}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)$": pa.timestamp("us", "UTC"),
}
_DAY_AND_TIME = r"(?is)^(?P<day>.*?)(?P<time>(?:t|,? |:)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[^:].*)?|)$"
_ANY_DAY = "2000-01-01"
_NEVER = np.datetime64("9999-01-01")
_LONGEST_GAP_IN_A_RUN = 25  # years
_COMPACT_DATES = (19_000_101, 20_991_231)
_LIKELY_SERIALS = (36_526, 51_136)  # 2000 to 2039
_POSSIBLE_SERIALS = (7_306, 73_051)  # 1920 to 2099
_BIRTH_NAME = re.compile(
    r"birth|(?<![a-z])(?:dob|born)(?![a-z])|geb(?:urt|oorte)|naissance|nacimiento|nasci", re.IGNORECASE
)
_DATE_NAME = re.compile(r"date|datum|fecha|dob|birth|(?:^|[\W_])(?:dt|on|at|day)$", re.IGNORECASE)


def read_dates(cells: Cells, assumed_day_first: bool) -> Typed | None:
    """None if the column is better read as words. The assumption serves where no cell shows the order."""
    last = _choose_last_year(cells)
    by_day, by_month = _read_both_ways(cells, last)
    only_by_day, only_by_month = (
        np.isnat(by_month) & ~np.isnat(by_day),
        np.isnat(by_day) & ~np.isnat(by_month),
    )
    depends = _differ(by_day, by_month)
    shown = cells.options.day_first
    if shown is None and (only_by_day.any() or only_by_month.any()):
        shown = bool(cells.counts[only_by_day].sum() >= cells.counts[only_by_month].sum())
    elif shown is None and depends.any() and is_dotted(cells.first(depends)[1]):
        shown = True
    day_first = assumed_day_first if shown is None else shown
    if (reversed_dates := only_by_month if day_first else only_by_day).any():
        problem = f"can't have the {'day' if day_first else 'month'} first, as the column's dates do"
        raise cells.refusal(reversed_dates, problem, "Write them alike, or set `day_first` or `types`.")
    moments = by_day if day_first else by_month
    spelling: dict[str, object] = {} if shown is None else {"day_first": shown}
    if _are_month_starts(moments):
        if not _fill_months(cells, moments, last):
            return None
        spelling["months_only"] = True
    if cells.wanted and _fill_serials(cells, moments):
        spelling |= {"serial_dates": True, "months_only": False}
    if not cells.accepts_misfits(cells.present & np.isnat(moments), "date"):
        return None
    if any(short_year(text) is not None for text in cells.sample()):
        spelling["last_year"] = last
        cells.notice(
            "short_years", f"Two-digit years were read as {last - 99} to {last}. `last_year` moves that."
        )
    typed = Typed(
        _date_column(moments).take(cells.codes), spelling, None, cells.report_missing(~cells.present)
    )
    if shown is None and depends.any():
        typed.open_question = "day_first"
    return typed


def last_year(name: str, options: ReadOptions) -> int:
    """The latest year that two digits can mean in the column of this name. Nobody is born in the future."""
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
    if widest <= at_limit or at_limit > _LONGEST_GAP_IN_A_RUN:
        return usual
    margin = min(widest // 3, 10)
    most_are_early = 2 * sum(rows[year] for year in years if year <= early) >= rows.total()
    return late - 1 - margin if most_are_early else early + 100 + margin


def _are_month_starts(moments: Moments) -> bool:
    known = moments[~np.isnat(moments)]
    known = known[known < _NEVER]
    return all((part == part.astype("datetime64[M]")).all() for part in (known[:100], known))


def _fill_months(cells: Cells, moments: Moments, latest_year: int) -> bool:
    """Read the texts such as Mar-19. Returns False if their digits could as well be days of the month."""
    unread = np.flatnonzero(cells.present & np.isnat(moments))
    parsed = zip(unread.tolist(), map(parse_month_year, cells.texts.take(unread).to_pylist()), strict=True)
    months = {at: month for at, month in parsed if month}
    if months and not cells.options.last_year and _could_be_days(months.values()):
        doubtful = np.isin(np.arange(len(moments)), list(months))
        problem, remedy = (
            "could be a month with its year or with a day",
            "If these are years, set `last_year`",
        )
        if cells.wanted:
            raise cells.refusal(doubtful, problem, f"{remedy}. If they are days, write the year too.")
        message = f"{cells.example(doubtful)} {problem}, so the column was read as words. {remedy}."
        cells.notice("ambiguous_values", message)
        return False
    moments[list(months)] = _as_moments([month.start(latest_year) for month in months.values()])
    return True


def _could_be_days(months: Collection[MonthYear]) -> bool:
    """Tell whether all the digits fit days, and are written as days are or run through a whole month."""
    numbers = [int(month.digits) for month in months]
    if min(numbers) == 0 or max(numbers) > 31:
        return False
    lengths = {len(month.digits) for month in months if month.name_first}
    return lengths != {2} or (min(numbers) <= 5 and max(numbers) >= 29)


def find_ambiguous(cells: Cells) -> Mask:
    """The texts such as 01/02/2024."""
    return _differ(*_read_both_ways(cells, DEFAULT_LAST_YEAR))


def are_compact_dates(cells: Cells, numbers: pa.Array) -> bool:
    """Whether every number is a date such as 20240131."""
    if not _within(numbers, _COMPACT_DATES):
        return False
    return all(any(date_readings(text)) for text in cells.texts.filter(cells.present).to_pylist())


def notice_serials(cells: Cells, numbers: pa.Array) -> None:
    """Nothing in a file tells a spreadsheet's day numbers from amounts, so they stay numbers."""
    is_named_so = _DATE_NAME.search(cells.name) and _within(numbers, _POSSIBLE_SERIALS)
    if is_named_so or (len(numbers) >= 10 and _within(numbers, _LIKELY_SERIALS)):
        first = from_serial(pc.min(numbers).as_py())
        cells.notice(
            "serial_dates",
            f"Read as numbers, but they could be spreadsheet serial dates from {first:%Y-%m-%d} on. "
            'If so, make the column "date" in `types`.',
        )


def _within(numbers: pa.Array, bounds: tuple[int, int]) -> bool:
    first = numbers[0].as_py()
    if first is not None and not bounds[0] <= first <= bounds[1]:
        return False
    low, high = pc.min_max(numbers).as_py().values()
    return low is not None and bounds[0] <= low <= high <= bounds[1]


def _differ(by_day: Moments, by_month: Moments) -> Mask:
    return np.asarray(~np.isnat(by_day) & ~np.isnat(by_month) & (by_day != by_month))


def _read_both_ways(cells: Cells, latest_year: int) -> tuple[Moments, Moments]:
    """Each text's moment with the day first, and with the month first. NaT where there is none."""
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


def read_in_parts(texts: pa.Array, latest_year: int) -> tuple[Moments, Moments]:
    """`date_readings` of each text. A million moments have few days and few times, so each is read once."""
    parts = pc.extract_regex(texts, _DAY_AND_TIME)
    days, times = parts.field("day").dictionary_encode(), parts.field("time").dictionary_encode()
    clock = _as_moments([date_readings(_ANY_DAY + text)[0] for text in times.dictionary.to_pylist()])
    since_midnight = (clock - np.datetime64(_ANY_DAY))[np.asarray(times.indices)]
    readings = [date_readings(text, latest_year) for text in days.dictionary.to_pylist()]
    both = np.array([_as_moments(each) for each in zip(*readings, strict=True)])
    moments = both[:, np.asarray(days.indices)] + since_midnight
    moments[(moments < np.datetime64(datetime.min)) | (moments > np.datetime64(datetime.max))] = (
        np.datetime64("NaT")
    )
    return moments[0], moments[1]


def _as_moments(moments: Sequence[datetime | None]) -> Moments:
    return np.asarray(pa.array(moments, pa.timestamp("ms")))


def _fill_serials(cells: Cells, moments: Moments) -> bool:
    unread = cells.present & np.isnat(moments)
    texts = cells.texts.filter(unread).to_pylist()
    serials = (parse_number(text, ".") or parse_number(text, ",") for text in texts)
    moments[unread] = _as_moments([from_serial(serial.value) if serial else None for serial in serials])
    return bool(unread.any())


def _date_column(moments: Moments) -> pa.Array:
    has_times = (moments[~np.isnat(moments)].astype(np.int64) % MILLISECONDS_PER_DAY).any()
    return pa.array(moments if has_times else moments.astype("datetime64[D]"), mask=np.isnat(moments))
