"""Detection of special codes: values such as 99999999, -1 or 9999-12-31 that mean "unknown" or "none"."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.tabular.values.dates import to_days

CountArray = NDArray[np.intp]

_SAMPLE_ROWS = 4096
_MIN_REPEATS = 3
_NEIGHBOURS = 5
_ALL_NINES = np.sort(
    [
        float(f"{'9' * whole}.{'9' * decimals}")
        for whole in range(1, 16)
        for decimals in range(5)
        if whole + decimals >= 3
    ]
)
_USUAL_NUMBERS = np.unique(
    [
        *_ALL_NINES,
        *(77, 88, 95, 96, 97, 98, 99),
        *(10**digits - less for digits in range(3, 16) for less in range(2, 11)),
        *(int(digit * digits) for digit in "678" for digits in range(3, 16)),
        *(2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1),
    ]
)
# The first days of common databases, spreadsheets and clocks, and dates that mean "never".
_USUAL_DAYS = np.array(
    [
        *("0001-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"),
        *("1904-01-01", "1960-01-01", "1970-01-01", "2099-01-01", "2099-12-31", "2100-01-01"),
    ],
    "datetime64[D]",
).astype(np.float64)
_FAR_FUTURE = to_days(datetime(2200, 1, 1))


class _ValueCounts(NamedTuple):
    """A column's distinct values in ascending order, with the number of rows that have each."""

    values: FloatArray
    counts: CountArray
    is_suspect: BoolArray
    """Whether each value looks like a usual code."""
    is_typical: BoolArray
    """Whether each value is so typical of a code that one occurrence is enough."""

    def mirrored(self) -> "_ValueCounts":
        """Return the column negated, so that the search for high codes finds the low ones."""
        return _ValueCounts(
            -self.values[::-1], self.counts[::-1], self.is_suspect[::-1], self.is_typical[::-1]
        )


def find_special_codes(numbers: FloatArray, are_dates: bool = False) -> list[float]:
    """Return the sorted special codes among a column's numbers, or days since 1970. NaN is ignored.

    A code lies apart from the real values, and is either written as codes usually are or is both common
    and very far off. The end of a heavy tail, a cap that the other values run up to, and zero are no codes.
    """
    if len(numbers) > _SAMPLE_ROWS and not _may_hold_codes(numbers, are_dates):
        return []
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if are_dates:
        is_suspect = is_typical = _are_usual_days(values)
    else:
        is_typical = _are_among(np.abs(values), _ALL_NINES)
        is_suspect = _are_usual_numbers(values) & ~_are_ordinary(values, counts)
    if np.count_nonzero(~is_suspect) < 2:
        return []
    column = _ValueCounts(values, counts, is_suspect, is_typical)
    with np.errstate(over="ignore", invalid="ignore"):
        is_code = _find_high_codes(column) | _find_high_codes(column.mirrored())[::-1]
    if not are_dates:
        is_code = (is_code | _find_negative_codes(column)) & (values != 0)
    return list(values[is_code].tolist())


def _may_hold_codes(numbers: FloatArray, are_dates: bool) -> bool:
    """Return whether a long column is worth sorting, judged by its extremes and a sample."""
    ends = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    if (_are_usual_days if are_dates else _are_usual_numbers)(ends).any():
        return True
    return bool(find_special_codes(numbers[:: len(numbers) // _SAMPLE_ROWS + 1], are_dates))


def _are_among(values: FloatArray, ordered: FloatArray) -> BoolArray:
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def _are_usual_days(days: FloatArray) -> BoolArray:
    return _are_among(np.floor(days), _USUAL_DAYS) | (days >= _FAR_FUTURE)


def _are_usual_numbers(values: FloatArray) -> BoolArray:
    return _are_among(np.abs(values), _USUAL_NUMBERS) | _are_small_negatives(values)


def _are_small_negatives(values: FloatArray) -> BoolArray:
    return _are_among(values, np.arange(-9.0, 0))


def _are_ordinary(values: FloatArray, counts: CountArray) -> BoolArray:
    """Mark what only looks like a code: a price of 999 beside 199 and 499, or -1 on a scale from -2 to 8."""
    is_ordinary = np.zeros(len(values), np.bool_)
    others = values[~_are_usual_numbers(values)]
    if len(others) and np.mean(np.floor(others[-_NEIGHBOURS:]) % 10 == 9) > 0.7:
        is_ordinary = (values > 0) & (values / 5 < others[-1])
    for at in np.flatnonzero(_are_small_negatives(values))[::-1].tolist():
        if not _continues_scale(values, counts, at):
            break
        is_ordinary[at] = True
    return is_ordinary


def _continues_scale(values: FloatArray, counts: CountArray, at: int) -> bool:
    """Return whether a small negative value continues the two above it, in its step and its count."""
    if at + 2 >= len(values) or values[at:].tolist() == [-1, 0, 1]:
        return True
    value, above, next_above = values[at : at + 3].tolist()
    if at == 0 and above == 0 and counts.argmax() == 1 and values[-1] >= 5 * -value:
        return False  # a count or an amount that starts at zero
    if counts[at] <= _MIN_REPEATS:
        return bool(next_above - value <= 15 and above % 1 == next_above % 1 == 0)
    is_in_step = above - value in (1, next_above - above) and next_above % 1 == 0
    return bool(is_in_step and counts[at] <= 2 * counts[at + 1 : at + 3].max() + _MIN_REPEATS)


def _find_high_codes(column: _ValueCounts) -> BoolArray:
    """Mark the codes above the real values."""
    values, counts, is_suspect, is_typical = column
    real = np.flatnonzero(~is_suspect)
    is_code = _find_spikes(column)
    lowest, first = values[real[0]], real[-1]
    if len(real) > 10 and counts[first] >= max(10, counts.sum() / 200):
        below = values[real[-2]]
        is_code[first:] |= values[first] - below > 10 * (below - lowest)
    for at in range(first + 1, len(values)):
        below = values[max(at - 1 - _NEIGHBOURS, real[0]) : at]
        gap, span, spacing = values[at] - below[-1], below[-1] - lowest, np.diff(below).mean()
        is_likely = is_typical[at] or counts[at:].sum() >= _MIN_REPEATS
        if gap >= (min(span, max(10 * spacing, span / 10)) if is_likely else 5 * span):
            is_code[at:] = True
            break
    return is_code


def _find_spikes(column: _ValueCounts) -> BoolArray:
    """Mark the high suspects that have far more rows than the tail around them, which a cap would not."""
    values, counts, is_suspect, _ = column
    real_so_far = np.cumsum(counts * ~is_suspect)
    median = values[real_so_far.searchsorted(real_so_far[-1] / 2)]
    at = np.flatnonzero(is_suspect & (values > median) & (np.abs(values) > 9))
    halfway = values.searchsorted(median / 2 + values[at] / 2, side="right") - 1
    is_spike = np.zeros(len(values), np.bool_)
    is_spike[at] = counts[at] > 4 * (real_so_far[-1] - real_so_far[halfway] + 1)
    return is_spike


def _find_negative_codes(column: _ValueCounts) -> BoolArray:
    """Mark the negative suspects of a column whose real values are never, or hardly ever, negative."""
    is_negative = column.values < 0
    real_rows = column.counts[is_negative & ~column.is_suspect].sum()
    return is_negative & column.is_suspect & (column.counts > (4 * (real_rows + 1) if real_rows else 0))
