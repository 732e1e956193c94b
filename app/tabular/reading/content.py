"""A file's bytes, mapped into memory so that each stage reads them without a copy."""

import io
import mmap
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO
from weakref import WeakSet

import psutil
import pyarrow as pa

_MAX_RESIDENT_BYTES = 2**26
_POLL_SECONDS = 0.01

_mappings: WeakSet[mmap.mmap] = WeakSet()
_mappings_lock = threading.Lock()


def map_file(file: IO[bytes]) -> memoryview:
    """Map a file into memory. The view outlives the file, and is unmapped with its last reference."""
    if not file.seek(0, io.SEEK_END):
        return memoryview(b"")
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _mappings_lock:
        _mappings.add(mapping)
    return memoryview(mapping)


def map_blocks(blocks: Iterable[bytes]) -> memoryview:
    """Write the blocks to a temporary file, and map that into memory."""
    with TemporaryFile() as file:
        file.writelines(blocks)
        return map_file(file)


@contextmanager
def releasing_pages() -> Iterator[None]:
    """Give the pages of mapped files back whenever many are resident. They return when they are next read."""
    process, has_ended = psutil.Process(), threading.Event()

    def resident() -> int:
        return getattr(process.memory_info(), "shared", 0)  # only Linux counts them apart

    def watch(limit: int) -> None:
        while not has_ended.wait(_POLL_SECONDS):
            if resident() > limit:
                _release_pages()

    watcher = threading.Thread(target=watch, args=[resident() + _MAX_RESIDENT_BYTES])
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


def _release_pages() -> None:
    with _mappings_lock:
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def open_bytes(content: memoryview) -> IO[bytes]:
    file: IO[bytes] = pa.BufferReader(content)
    return file


def open_text(content: memoryview, encoding: str = "utf-8-sig") -> IO[str]:
    return io.TextIOWrapper(open_bytes(content), encoding, newline="")
