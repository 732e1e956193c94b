"""Keep large arrays in temporary files, so that only the part in use takes memory.

The files have no name, so they go when their arrays do, even if the process is killed.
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


class Spool:
    """An array that grows at its end, and moves to a file if it will be longer than `most_in_memory`."""

    def __init__(self, like: Array, expected: int, most_in_memory: int) -> None:
        self._held = like[:0].copy()
        self._expected, self._most_in_memory = expected, most_in_memory
        self._file: IO[bytes] | None = None
        self.length = 0

    def append(self, part: Array) -> None:
        start, self.length = self.length, self.length + len(part)
        if self.length > len(self._held) and not self._file:
            self._make_room(self._held[:start])
        if self._file:
            self._file.write(np.ascontiguousarray(part).data)
        else:
            self._held[start : self.length] = part

    def finish(self) -> Array:
        if not self._file:
            return self._held[: self.length]
        with self._file as file:
            file.flush()
            return np.ndarray(
                (self.length, *self._held.shape[1:]), self._held.dtype, mmap.mmap(file.fileno(), 0)
            )

    def _make_room(self, written: Array) -> None:
        if max(self._expected, self.length) > self._most_in_memory and np.prod(written.shape[1:]):
            self._file, self._held = TemporaryFile(), written[:0].copy()  # noqa: SIM115
            self._file.write(written.data)
        else:
            room = self._expected if self._expected >= self.length else 2 * self.length
            self._held = np.empty((room, *written.shape[1:]), written.dtype)
            self._held[: len(written)] = written


def release(*arrays: Array) -> None:
    """Give back the memory of those that are in a file. What is read again is fetched again."""
    for array in arrays:
        if isinstance(array.base, mmap.mmap):
            array.base.madvise(mmap.MADV_DONTNEED)


class SpilledColumns(Sequence[Array]):
    """Columns in one file. Each takes memory only for as long as it is held."""

    def __init__(self, columns: Iterable[Array]) -> None:
        self._places = []
        with TemporaryFile() as file:
            for column in columns:
                self._places.append((column.shape, column.dtype, file.tell()))
                file.write(np.ascontiguousarray(column).data)
                file.seek(-file.tell() % mmap.ALLOCATIONGRANULARITY, os.SEEK_CUR)
            file.flush()
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, position: int) -> Array:  # type: ignore[override]  # no slices
        (length,), dtype, start = self._places[position]
        return np.ndarray(length, dtype, mmap.mmap(self._descriptor, length * dtype.itemsize, offset=start))
