"""The form in which a model's file holds its arrays."""

import numpy as np
import pytest

from app.models.compact_arrays import ArrayReader, dump_array

RANDOM = np.random.default_rng(0)
LONG = 300_000  # several blocks
ARRAYS = {
    "empty": np.empty(0, np.int32),
    "no columns": np.empty((5, 0)),
    "limits of the narrow types": np.array([-128, 127, 128, -129, 32767, 32768, -(2**31)], np.int32),
    "bytes": np.array([0, 127, 128, 255], np.uint8),
    "long whole numbers": np.array([2**24 + 1, 2**62], np.int64),
    "a negative zero": np.array([0.0] * 9 + [-0.0]),
    "not finite": np.array([np.nan, np.inf, -np.inf, 1.0]),
    "beyond float32": np.array([1e300, 5e-324, 0.1]),
    "blocks of different types": np.concatenate([np.ones(LONG), np.zeros(LONG), RANDOM.random(LONG)]),
    "mostly zeros": RANDOM.random((LONG // 7, 7)) * (RANDOM.random((LONG // 7, 7)) < 0.1),
    "not contiguous": RANDOM.random((4, 6)).T[::2],
}


def dump(*arrays):
    return b"".join(part for array in arrays for part in dump_array(array))


def test_arrays_come_back_bit_for_bit():
    reader = ArrayReader(b"header" + dump(*ARRAYS.values()), len(b"header"), lambda n_bytes: None)
    for name, array in ARRAYS.items():
        found = reader.read()
        assert (found.dtype, found.shape) == (array.dtype, array.shape), name
        assert found.tobytes() == array.tobytes(), name


def test_whole_numbers_and_zeros_take_little_room():
    assert len(dump(np.arange(LONG) % 100 + 1.0)) < 1.01 * LONG
    assert len(dump(ARRAYS["mostly zeros"])) < 0.13 * ARRAYS["mostly zeros"].nbytes


def test_the_size_check_gets_the_total_bytes_once_loaded():
    sizes = []
    reader = ArrayReader(dump(np.zeros(LONG), np.zeros(3, np.int32)), 0, sizes.append)
    reader.read(), reader.read()
    assert sizes == [8 * LONG, 8 * LONG + 12]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: content.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
        lambda content: content.replace(b"(3,), } ", b"(-3,), }"),
        lambda content: content.replace(b"'<f8'", b"'|O8'"),
        lambda content: content.replace(b"\n\0\0", b"\n\7\0"),
    ],
)
def test_content_that_was_never_written_is_refused(damage):
    with pytest.raises(ValueError):
        ArrayReader(damage(dump(np.ones(3))), 0, lambda n_bytes: None).read()
