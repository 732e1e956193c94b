"""Memory-map large arrays from temporary files, so that only the part in use takes memory.

The files have no name, so they disappear with their arrays, even if the process is killed.
"""

import mmap
import os
import weakref
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class GrowingArray:
    """This array grows at its end, and moves to a file if it will be longer than `max_in_memory`."""

    def __init__(self, like: Array, expected: int, max_in_memory: int) -> None:
        self._in_memory = like[:0].copy()
        self._expected, self._max_in_memory = expected, max_in_memory
        self._file: IO[bytes] | None = None
        self.length = 0

    def append(self, part: Array) -> None:
        """Copy `part` to the end of the array."""
        start, self.length = self.length, self.length + len(part)
        if self.length > len(self._in_memory) and not self._file:
            self._reserve(self._in_memory[:start])
        if self._file:
            self._file.write(np.ascontiguousarray(part).data)
        else:
            self._in_memory[start : self.length] = part

    def finish(self) -> Array:
        """Return the whole array. Nothing may be appended afterwards."""
        if not self._file:
            return self._in_memory[: self.length]
        with self._file as file:
            file.flush()
            return np.ndarray(
                (self.length, *self._in_memory.shape[1:]), self._in_memory.dtype, mmap.mmap(file.fileno(), 0)
            )

    def _reserve(self, written: Array) -> None:
        if max(self._expected, self.length) > self._max_in_memory and np.prod(written.shape[1:]):
            self._file, self._in_memory = TemporaryFile(), written[:0].copy()  # noqa: SIM115
            self._file.write(written.data)
        else:
            capacity = self._expected if self._expected >= self.length else 2 * self.length
            self._in_memory = np.empty((capacity, *written.shape[1:]), written.dtype)
            self._in_memory[: len(written)] = written


def release_pages(*arrays: Array) -> None:
    """Free the resident pages of those arrays that are memory-mapped. They are read back when needed."""
    for array in arrays:
        if isinstance(array.base, mmap.mmap):
            array.base.madvise(mmap.MADV_DONTNEED)


class MappedColumns(Sequence[Array]):
    """These columns are kept in one file. Each takes memory only while a caller holds it."""

    def __init__(self, columns: Iterable[Array]) -> None:
        self._locations = []
        with TemporaryFile() as file:
            for column in columns:
                self._locations.append((column.shape, column.dtype, file.tell()))
                file.write(np.ascontiguousarray(column).data)
                file.seek(-file.tell() % mmap.ALLOCATIONGRANULARITY, os.SEEK_CUR)
            file.flush()
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return len(self._locations)

    def __getitem__(self, position: int) -> Array:  # type: ignore[override]  # no slices
        (length,), dtype, start = self._locations[position]
        return np.ndarray(length, dtype, mmap.mmap(self._descriptor, length * dtype.itemsize, offset=start))
