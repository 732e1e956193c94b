"""The spool, which moves the columns of a large file from memory to temporary files."""

import os
import shutil
import threading
from tempfile import TemporaryFile, gettempdir
from typing import IO

import pyarrow as pa

from app.tabular.reading.content import map_file
from app.tabular.table import Column, as_array

_LARGE_FILE_BYTES = 2**28
_FILE_BYTES = 2**28  # each mapping holds a descriptor, so many columns share a file
_ALIGNMENT = 64


class Spool:
    """Temporary files that hold columns. Each file is deleted with the last column in it.

    The columns of a small file stay in memory. So do those for which the disk has no room to spare.
    """

    def __init__(self, content_size: int = 0, min_free_disk: int = 0) -> None:
        self.is_needed = content_size > _LARGE_FILE_BYTES
        self._reserved_bytes = min_free_disk + 3 * content_size  # storing the file and its table comes first
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._unused = memoryview(b"")

    def keep_joined(self, column: pa.ChunkedArray) -> Column:
        """Keep a column of many short chunks, which are joined if they are to be written."""
        return self.keep(as_array(column)) if self.is_needed else column

    def keep(self, column: Column) -> Column:
        """Return an equal column, which is mapped from disk if it needs to be."""
        if not self.is_needed or shutil.disk_usage(gettempdir()).free < self._reserved_bytes + column.nbytes:
            return column
        if isinstance(column, pa.ChunkedArray):
            return pa.chunked_array(map(self.keep, column.chunks), column.type)
        if pa.types.is_dictionary(column.type):
            return pa.DictionaryArray.from_arrays(self.keep(column.indices), column.dictionary, safe=False)
        buffers = [self._write(buffer) if buffer else buffer for buffer in column.buffers()]
        return pa.Array.from_buffers(column.type, len(column), buffers, column.null_count, column.offset)

    def close(self) -> None:
        """Close the last file. The columns stay valid."""
        if self._file:
            self._file.close()

    def _write(self, buffer: pa.Buffer) -> pa.Buffer:
        size = buffer.size + -buffer.size % _ALIGNMENT
        with self._lock:
            if self._file is None or len(self._unused) < size:
                self.close()
                self._file = TemporaryFile()  # noqa: SIM115
                self._file.truncate(max(size, _FILE_BYTES))  # takes no room until it is written
                self._unused = map_file(self._file)
            self._file.seek(-len(self._unused), os.SEEK_END)
            self._file.write(buffer)
            self._file.flush()
            written, self._unused = self._unused[: buffer.size], self._unused[size:]
        return pa.py_buffer(written)
