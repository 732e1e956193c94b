"""Text that a kernel writes. Its floats are spelled afterwards, all at once, by a JSON library."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.bytes import copy_bytes, places_of
from app.engine.jit import Bytes, Floats, inline, kernel, unsigned
from app.engine.machine import lowest_set_bit

Spell = Callable[[Floats], bytes]
"""Gives a JSON array."""

_TEXT, _FLOATS = range(2)
_BYTES_A_FLOAT = 32
_MINUS, _ZERO, _COMMA = b"-0,"
_PADDING = b"," * 64


class Pen(NamedTuple):
    """It goes on counting when its room is used up."""

    text: Bytes
    floats: Floats
    places: NDArray[np.int64]  # per float: where in the text it belongs
    used: NDArray[np.int64]  # of the text, and of the floats


def write(
    writer: Callable[..., None],
    arguments: tuple[Any, ...],
    room: int,
    spell: Spell,
    check_size: Callable[[int], None] | None = None,
) -> bytes:
    """Call a kernel with a pen and the `arguments`. A text longer than `room` takes two calls.

    `check_size` is told the text's length without its floats, and may raise before memory is taken for it.
    """
    most_floats = room // _BYTES_A_FLOAT
    used = np.zeros(2, np.int64)
    pen = Pen(np.empty(room, np.uint8), np.empty(most_floats), np.empty(most_floats, np.int64), used)
    writer(pen, *arguments)
    n_bytes, n_floats = used.tolist()
    if check_size:
        check_size(n_bytes)
    if n_bytes > room or n_floats > most_floats:
        return write(writer, arguments, max(n_bytes, n_floats * _BYTES_A_FLOAT), spell)
    digits = np.frombuffer(spell(pen.floats[:n_floats])[1:-1] + _PADDING, np.uint8)
    whole = np.empty(n_bytes + len(digits), np.uint8)
    return whole[: _insert_floats(pen, digits, whole)].tobytes()


@kernel
def _insert_floats(pen: Pen, digits: Bytes, whole: Bytes) -> int:
    done = length = 0
    for place in pen.places[: pen.used[_FLOATS]]:
        n_digits = np.int64(lowest_set_bit(places_of(digits, _COMMA)))
        length = _append(whole, length, pen.text[done:place])
        length = _append(whole, length, digits[:n_digits])
        done, digits = place, digits[n_digits + 1 :]
    return _append(whole, length, pen.text[done : pen.used[_TEXT]])


@inline
def _append(text: Bytes, length: int, more: Bytes) -> int:
    if length + len(more) <= len(text):
        copy_bytes(more, text[unsigned(length) :])
    return length + len(more)


@inline
def put(pen: Pen, text: Bytes) -> None:
    pen.used[_TEXT] = _append(pen.text, pen.used[_TEXT], text)


@inline
def put_float(pen: Pen, number: float) -> None:
    count = pen.used[_FLOATS]
    if count < len(pen.floats):
        pen.floats[count], pen.places[count] = number, pen.used[_TEXT]
    pen.used[_FLOATS] += 1


@inline
def put_integer(pen: Pen, number: int) -> None:
    start, rest, ten = pen.used[_TEXT], unsigned(abs(number)), unsigned(10)
    end, power = start + (number < 0) + 1, ten
    while power <= rest:
        end, power = end + 1, power * ten
    if end <= len(pen.text):
        for place in range(end - 1, start - 1, -1):
            pen.text[unsigned(place)], rest = _ZERO + np.int64(rest % ten), rest // ten
        if number < 0:
            pen.text[unsigned(start)] = _MINUS
    pen.used[_TEXT] = end
