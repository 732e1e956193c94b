"""The lossless form in which a model's file holds its arrays.

An array is its .npy header, and then its entries in blocks. A block starts with two bytes: the narrowest type
that holds its entries, and whether it leaves out zeros. If it does, a bit for each entry says which follow.

Unlike the output of a compression library, these bytes can't change with a release, so neither can a model's
checksum. They are also quicker to write and to read than the plain arrays, of which all must be hashed.
"""

import io
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.format import (
    header_data_from_array_1_0,
    read_array_header_1_0,
    read_magic,
    write_array_header_1_0,
)

from app.engine.tree.memory_map import Array, release_pages

_BLOCK_ENTRIES = 1 << 17
_NARROW_TYPES: tuple[np.dtype[Any], ...] = np.dtype("i1"), np.dtype("<i2"), np.dtype("<f4")
# Any more would take longer to put back in their places than the zeros take to read.
_MAX_SHARE_NOT_ZERO = 0.25


def dump_array(array: Array) -> Iterator[bytes | memoryview]:
    """Yield the array's stored form in parts, so that a memory-mapped array is never loaded whole."""
    header, whole = io.BytesIO(), np.ascontiguousarray(array)
    write_array_header_1_0(header, header_data_from_array_1_0(whole))
    yield header.getvalue()
    for block in _blocks(whole):
        is_kept = _bits(block) != 0
        is_sparse = bool(np.count_nonzero(is_kept) <= _MAX_SHARE_NOT_ZERO * len(block))
        type_code, entries = _narrowest(block.compress(is_kept) if is_sparse else block)
        yield bytes([type_code, is_sparse])
        if is_sparse:
            yield np.packbits(is_kept).data
        yield entries.view(np.uint8).data
        release_pages(array)


class ArrayReader:
    """This reads the arrays that follow each other in `content`, from the position `start`.

    Before an array takes memory, `check_size` gets the total bytes so far, and may raise an error. Content
    that `dump_array` can't have written raises a `ValueError`.
    """

    def __init__(self, content: bytes, start: int, check_size: Callable[[int], None]) -> None:
        self._content, self._file, self._check_size = content, io.BytesIO(content), check_size
        self._file.seek(start)
        self._n_bytes = 0

    def read(self) -> Array:
        """Return the next array."""
        read_magic(self._file)
        shape, _, dtype = read_array_header_1_0(self._file)
        n_entries = math.prod(shape)
        if dtype.kind not in "iuf" or n_entries > 8 * (len(self._content) - self._file.tell()):
            raise ValueError("An array has an impossible type or size.")
        self._n_bytes += n_entries * dtype.itemsize
        self._check_size(self._n_bytes)
        array, types = np.zeros(shape, dtype), (*_NARROW_TYPES, dtype)
        for block in _blocks(array):
            type_code, is_sparse = self._take(2).tolist()
            if type_code >= len(types):
                raise ValueError("A block of an array has an unknown type.")
            if is_sparse:
                is_kept = np.unpackbits(self._take(math.ceil(len(block) / 8)), count=len(block))
                positions = np.flatnonzero(is_kept.view(np.bool_))
                block[positions] = self._take(len(positions), types[type_code])
            else:
                block[:] = self._take(len(block), types[type_code])
        return array

    def _take(self, count: int, dtype: Any = np.uint8) -> Array:
        entries = np.frombuffer(self._content, dtype, count, self._file.tell())
        self._file.seek(entries.nbytes, io.SEEK_CUR)
        return entries


def _blocks(array: Array) -> Iterator[Array]:
    entries = array.ravel()
    return (entries[start : start + _BLOCK_ENTRIES] for start in range(0, len(entries), _BLOCK_ENTRIES))


def _bits(entries: Array) -> Array:
    """Return the entries as whole numbers, among which -0.0 is not 0.0, and a NaN equals itself."""
    return entries.view(f"u{entries.itemsize}")


def _narrowest(entries: Array) -> tuple[int, Array]:
    """Return the code of the narrowest type that changes no bit of the entries, and them in that type."""
    with np.errstate(all="ignore"):
        for code, dtype in enumerate(_NARROW_TYPES):
            if dtype.itemsize < entries.itemsize:
                narrow = entries.astype(dtype)
                if np.array_equal(_bits(narrow.astype(entries.dtype)), _bits(entries)):
                    return code, narrow
    return len(_NARROW_TYPES), entries
