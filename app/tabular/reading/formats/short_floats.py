"""Recovery of the decimals behind numbers that a file stores in under 8 bytes.

As a float32, 0.35 is 0.3499999940395355, which would fall on the wrong side of a threshold of 0.35.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.engine.arrays import FloatArray

_BLOCK_SIZE = 2**14  # small enough for the processor's cache
_MAX_EXACT_POWER = 22
_POWERS = np.array([float(10**power) for power in range(_MAX_EXACT_POWER + 1)])


def widen_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return each float16 or float32 as the shortest decimal that rounds to it."""
    narrow = column.to_numpy()
    if narrow.dtype == np.float16:
        wide = _float16_decimals()[narrow.view(np.uint16)]
    else:
        wide = np.empty(len(narrow))
        for start in range(0, len(narrow), _BLOCK_SIZE):
            wide[start : start + _BLOCK_SIZE] = _widen_float32(narrow[start : start + _BLOCK_SIZE])
    return pa.chunked_array([pa.array(wide, from_pandas=bool(column.null_count))])


def restore_truncated(numbers: FloatArray, fraction_bits: int, exponent_step: int) -> FloatArray:
    """Return the shortest decimal that gives each number when its last bits are cut off, as SAS does.

    `exponent_step` is 1 for binary floating point, and 4 for the hexadecimal kind of transport files.
    """
    exponents = -(-np.frexp(numbers)[1] // exponent_step) * exponent_step
    lows, spacings = np.abs(numbers), np.ldexp(1.0, exponents - fraction_bits)
    restored = lows.copy()
    _shorten(
        restored,
        np.flatnonzero((lows > 1e-7) & (lows != np.floor(lows))),
        lows + spacings / 2,
        range(1, 16),
        lambda at, decimals: (lows[at] <= decimals) & (decimals < lows[at] + spacings[at]),
    )
    return np.copysign(restored, numbers)


@cache
def _float16_decimals() -> FloatArray:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float64)


def _widen_float32(narrow: NDArray[np.float32]) -> FloatArray:
    """Return what printing and parsing each number would give, in a fraction of the time."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        wide = narrow.astype(np.float64)
    sizes = np.abs(wide)
    is_ordinary = (sizes > 1e-13) & (sizes < 1e6)
    _shorten(
        wide,
        np.flatnonzero(is_ordinary),
        wide,
        range(6, 10),  # rounding to six digits also finds any shorter decimal
        lambda at, decimals: decimals.astype(np.float32) == narrow[at],
    )
    if len(others := np.flatnonzero(~is_ordinary & (sizes > 0))):
        wide[others] = pa.array(narrow[others]).cast(pa.string()).cast(pa.float64())
    return wide


def _shorten(
    result: FloatArray,
    pending: NDArray[np.intp],
    numbers: FloatArray,
    digit_counts: range,
    fits: Callable[[NDArray[np.intp], FloatArray], NDArray[np.bool_]],
) -> None:
    """Write the `pending` numbers to `result`, each rounded to the fewest significant digits that fit."""
    values = numbers[pending]
    whole_digits = np.floor(np.log10(np.abs(values))).astype(np.intp) + 1
    for digits in digit_counts:
        scales = _POWERS.take(digits - whole_digits, mode="clip")
        decimals = np.rint(values * scales) / scales
        is_found = fits(pending, decimals)
        found, left = np.flatnonzero(is_found), np.flatnonzero(~is_found)
        result[pending[found]] = decimals[found]
        if not len(left):
            return
        pending, values, whole_digits = pending[left], values[left], whole_digits[left]
