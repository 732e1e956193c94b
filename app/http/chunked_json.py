"""A long JSON array, cut out of its body and parsed a piece at a time.

A piece's objects stay in the processor's cache, and their memory is used again for the next. Where to cut is
only a guess, which the parsers prove: a piece that ends inside a value is not valid JSON. If anything is
amiss, the caller parses the body whole, and words the fault from that.
"""

import re
import secrets
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from app.engine.arrays import FloatArray
from app.tabular.values.labels import LARGEST_EXACT_INTEGER

JSON_CHUNK_BYTES = 1 << 16
PLACEHOLDER = secrets.token_hex()
"""Takes the place of what was cut out. No caller can send it, so where it turns up is where that was."""


def split_array(
    body: bytes, start: int, end: int, comma: re.Pattern[bytes], size: int = JSON_CHUNK_BYTES
) -> Iterator[bytes]:
    """The items in `body[start:end]`, as several arrays. A match of `comma` ends just after one."""
    view = memoryview(body)
    while found := comma.search(body, start + size, end):
        yield b"".join([b"[", view[start : found.end() - 1], b"]"])
        start = found.end()
    yield b"".join([b"[", view[start:end], b"]"])


def as_floats(numbers: Sequence[float | None]) -> FloatArray:
    """NaN for null. A ValueError if one may be an integer that no float holds."""
    try:
        floats = np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))  # twice as quick as numpy
    except struct.error:
        floats = np.fromiter(numbers, np.float64, len(numbers))
    if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any():
        raise ValueError("A number is too large")
    return floats
