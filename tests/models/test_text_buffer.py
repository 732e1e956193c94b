"""Tests of writing numbers into a text buffer of any size."""

import json

import numpy as np
import pytest

from app.engine.compiled.intrinsics import literal_bytes
from app.engine.compiled.jit import kernel
from app.models.views.condition_kernels import put_number
from app.models.views.text_buffer import put, write_text

WHOLE = [0, 9, 10, -1, -10, 99, 100, 10**15 - 1, 10**15, 2**53, -(2**53)]
OTHERS = [0.1, -2.2250738585072014e-308, 2.0**53 + 2, 1e300]


@kernel
def write_numbers(buffer, numbers):
    for number in numbers:
        put_number(buffer, number)
        put(buffer, literal_bytes("; "))


@pytest.mark.parametrize("capacity", [0, 3, 200, 10_000])
def test_numbers_are_written_in_their_places_however_small_the_buffer(capacity):
    numbers = [*OTHERS, *WHOLE, *OTHERS * 3]

    def format_floats(floats):
        return json.dumps(floats.tolist(), separators=(",", ":")).encode()

    written = write_text(write_numbers, (np.array(numbers),), capacity, format_floats)
    assert written.decode() == "".join(f"{number}; " for number in numbers)
