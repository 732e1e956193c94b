"""Parsing a long JSON array one chunk at a time.

A chunk's objects stay in the CPU cache, and their memory is reused for the next chunk. Each split position is
only a guess, which the parser then verifies: a chunk that ends inside a value is not valid JSON. After any
error, the caller parses the whole body instead, and reports the error from that.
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
"""This replaces an array that was cut out of a body. No caller can guess it, so it marks the place."""


def split_array(
    body: bytes, start: int, end: int, comma: re.Pattern[bytes], size: int = JSON_CHUNK_BYTES
) -> Iterator[bytes]:
    """Yield the items in `body[start:end]` as several JSON arrays of about `size` bytes.

    Each match of `comma` must end just after a comma between two items.
    """
    view = memoryview(body)
    while found := comma.search(body, start + size, end):
        yield b"".join([b"[", view[start : found.end() - 1], b"]"])
        start = found.end()
    yield b"".join([b"[", view[start:end], b"]"])


def as_floats(numbers: Sequence[float | None]) -> FloatArray:
    """Return the numbers as an array, with NaN for null.

    Raises a ValueError if one may be an integer too large for a float to hold exactly.
    """
    try:
        floats = np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))  # twice as fast as numpy
    except struct.error:
        floats = np.fromiter(numbers, np.float64, len(numbers))
    if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any():
        raise ValueError("A number is too large")
    return floats
