import json

import numpy as np
import pytest

from app.engine.bytes import spelled
from app.engine.jit import kernel
from app.engine.wording.pen import put, write
from app.engine.wording.phrases import put_number

WHOLE = [0, 9, 10, -1, -10, 99, 100, 10**15 - 1, 10**15, 2**53, -(2**53)]
OTHERS = [0.1, -2.2250738585072014e-308, 2.0**53 + 2, 1e300]


@kernel
def write_numbers(pen, numbers):
    for number in numbers:
        put_number(pen, number)
        put(pen, spelled("; "))


@pytest.mark.parametrize("room", [0, 3, 200, 10_000])
def test_numbers_are_written_in_their_places_however_little_the_room(room):
    numbers = [*OTHERS, *WHOLE, *OTHERS * 3]

    def spell(floats):
        return json.dumps(floats.tolist(), separators=(",", ":")).encode()

    written = write(write_numbers, (np.array(numbers),), room, spell)
    assert written.decode() == "".join(f"{number}; " for number in numbers)
