"""Count the brackets and commas that are JSON's own, and no part of a string, 64 bytes at a time."""

from typing import NamedTuple

import numpy as np

from app.engine.bytes import places_of
from app.engine.jit import Bytes, inline, kernel, unsigned
from app.engine.machine import count_bits

_QUOTE, _COMMA, _OPEN_ARRAY, _OPEN_OBJECT, _CLOSE_ARRAY, _CLOSE_OBJECT = b'",[{]}'
_LINE = 64


class Marks(NamedTuple):
    openings: int
    depth: int
    commas: int


def count_marks(text: bytes) -> Marks:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    last_line = text[len(text) // _LINE * _LINE :].ljust(_LINE)
    return Marks(*_count_marks(np.frombuffer(text, np.uint8), np.frombuffer(last_line, np.uint8)))


@kernel
def _count_marks(text: Bytes, last_line: Bytes) -> tuple[int, int, int]:
    n_openings = n_commas = depth = deepest = 0
    in_string = unsigned(0)
    for start in range(0, len(text) + 1, _LINE):
        line = text[start:] if start + _LINE <= len(text) else last_line
        in_string = _odd_so_far(places_of(line, _QUOTE) ^ in_string >> unsigned(_LINE - 1))
        n_commas += count_bits(places_of(line, _COMMA) & ~in_string)
        openings = (places_of(line, _OPEN_ARRAY) | places_of(line, _OPEN_OBJECT)) & ~in_string
        brackets = openings | (places_of(line, _CLOSE_ARRAY) | places_of(line, _CLOSE_OBJECT)) & ~in_string
        n_openings += count_bits(openings)
        while brackets:
            later = brackets & brackets - unsigned(1)
            depth += 1 if openings & (brackets ^ later) else -1
            deepest, brackets = max(deepest, depth), later
    return n_openings, deepest, n_commas


@inline
def _odd_so_far(bits: int) -> int:
    """Each bit says whether an odd number of those up to it are set."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << unsigned(shift)
    return bits
