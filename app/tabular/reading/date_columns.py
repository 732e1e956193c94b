"""Reading a column of dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.dates import DEFAULT_LAST_YEAR, date_readings, from_serial, has_short_year, is_dotted
from app.tabular.numbers import parse_number
from app.tabular.reading.cells import Cells, Mask, Typed
from app.tabular.reading.options import ReadOptions
from app.tabular.table import MILLISECONDS_A_DAY

Moments = NDArray[np.datetime64]

_ISO_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ISO_FORMS = {
    f"^{_ISO_DAY}(?:{_ISO_TIME})?$": pa.timestamp("us"),
    f"^{_ISO_DAY}{_ISO_TIME}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)$": pa.timestamp("us", "UTC"),
}
_DAY_AND_TIME = r"(?is)^(?P<day>.*?)(?P<time>(?:t|,? |:)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[^:].*)?|)$"
_ANY_DAY = "2000-01-01"
_COMPACT_DATES = (19_000_101, 20_991_231)
_LIKELY_SERIALS = (36_526, 51_136)  # 2000 to 2039
_POSSIBLE_SERIALS = (7_306, 73_051)  # 1920 to 2099
_BIRTH_NAME = re.compile(
    r"birth|(?<![a-z])(?:dob|born)(?![a-z])|geb(?:urt|oorte)|naissance|nacimiento|nasci", re.IGNORECASE
)
_DATE_NAME = re.compile(r"date|datum|fecha|dob|birth|(?:^|[\W_])(?:dt|on|at|day)$", re.IGNORECASE)


def read_dates(cells: Cells, assumed_day_first: bool) -> Typed | None:
    """None if the column is better read as words. The assumption serves where no cell shows the order."""
    by_day, by_month = _read_both_ways(cells)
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
    if cells.wanted and _fill_serials(cells, moments):
        spelling["serial_dates"] = True
    if not cells.accepts_misfits(cells.present & np.isnat(moments), "date"):
        return None
    if any(map(has_short_year, cells.sample())):
        last = last_year(cells.name, cells.options)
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


def find_ambiguous(cells: Cells) -> Mask:
    """The texts such as 01/02/2024."""
    return _differ(*_read_both_ways(cells))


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


def _read_both_ways(cells: Cells) -> tuple[Moments, Moments]:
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
        by_day[others], by_month[others] = read_in_parts(
            cells.texts.filter(others), last_year(cells.name, cells.options)
        )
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
    has_times = (moments[~np.isnat(moments)].astype(np.int64) % MILLISECONDS_A_DAY).any()
    return pa.array(moments if has_times else moments.astype("datetime64[D]"), mask=np.isnat(moments))
