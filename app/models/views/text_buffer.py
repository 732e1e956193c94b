"""A buffer for the text that a kernel writes. A JSON library formats its floats afterwards, all at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.compiled.intrinsics import copy_bytes, lowest_set_bit, match_byte
from app.engine.compiled.jit import inline, kernel, unsigned

FormatFloats = Callable[[FloatArray], bytes]
"""A function that returns floats as a JSON array."""

_TEXT, _FLOATS = range(2)
_BYTES_PER_FLOAT = 32
_MINUS, _ZERO, _COMMA = b"-0,"
_PADDING = b"," * 64


class TextBuffer(NamedTuple):
    """This buffer collects text and floats. Once it is full, it only counts what more is needed."""

    text: UInt8Array
    floats: FloatArray
    offsets: NDArray[np.int64]  # per float: where in the text it belongs
    used: NDArray[np.int64]  # of the text, and of the floats


def write_text(
    writer: Callable[..., None],
    arguments: tuple[Any, ...],
    capacity: int,
    format_floats: FormatFloats,
    check_size: Callable[[int], None] | None = None,
) -> bytes:
    """Call a kernel with a buffer and the `arguments`, and return its text.

    A text longer than `capacity` takes two calls. `check_size` is told the text's length without its floats,
    and may raise before memory is taken for it.
    """
    max_floats = capacity // _BYTES_PER_FLOAT
    used = np.zeros(2, np.int64)
    out = TextBuffer(np.empty(capacity, np.uint8), np.empty(max_floats), np.empty(max_floats, np.int64), used)
    writer(out, *arguments)
    n_bytes, n_floats = used.tolist()
    if check_size:
        check_size(n_bytes)
    if n_bytes > capacity or n_floats > max_floats:
        return write_text(writer, arguments, max(n_bytes, n_floats * _BYTES_PER_FLOAT), format_floats)
    digits = np.frombuffer(format_floats(out.floats[:n_floats])[1:-1] + _PADDING, np.uint8)
    whole = np.empty(n_bytes + len(digits), np.uint8)
    return whole[: _insert_floats(out, digits, whole)].tobytes()


@kernel
def _insert_floats(out: TextBuffer, digits: UInt8Array, whole: UInt8Array) -> int:
    done = length = 0
    for offset in out.offsets[: out.used[_FLOATS]]:
        n_digits = np.int64(lowest_set_bit(match_byte(digits, _COMMA)))
        length = _append(whole, length, out.text[done:offset])
        length = _append(whole, length, digits[:n_digits])
        done, digits = offset, digits[n_digits + 1 :]
    return _append(whole, length, out.text[done : out.used[_TEXT]])


@inline
def _append(text: UInt8Array, length: int, more: UInt8Array) -> int:
    if length + len(more) <= len(text):
        copy_bytes(more, text[unsigned(length) :])
    return length + len(more)


@inline
def put(out: TextBuffer, text: UInt8Array) -> None:
    """Append bytes to the text."""
    out.used[_TEXT] = _append(out.text, out.used[_TEXT], text)


@inline
def put_float(out: TextBuffer, number: float) -> None:
    """Append a float, which is formatted when the kernel has finished."""
    count = out.used[_FLOATS]
    if count < len(out.floats):
        out.floats[count], out.offsets[count] = number, out.used[_TEXT]
    out.used[_FLOATS] += 1


@inline
def put_integer(out: TextBuffer, number: int) -> None:
    """Append an integer in decimal."""
    start, rest, ten = out.used[_TEXT], unsigned(abs(number)), unsigned(10)
    end, power = start + (number < 0) + 1, ten
    while power <= rest:
        end, power = end + 1, power * ten
    if end <= len(out.text):
        for offset in range(end - 1, start - 1, -1):
            out.text[unsigned(offset)], rest = _ZERO + np.int64(rest % ten), rest // ten
        if number < 0:
            out.text[unsigned(start)] = _MINUS
    out.used[_TEXT] = end
