"""A file's bytes, mapped into memory so that each stage reads them without a copy."""

import io
import mmap
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa


def map_file(file: IO[bytes]) -> memoryview:
    """Map a file into memory. The view outlives the file, and is unmapped with its last reference."""
    if not file.seek(0, io.SEEK_END):
        return memoryview(b"")
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def map_blocks(blocks: Iterable[bytes]) -> memoryview:
    """Write the blocks to a temporary file, and map that into memory."""
    with TemporaryFile() as file:
        file.writelines(blocks)
        return map_file(file)


def open_bytes(content: memoryview) -> IO[bytes]:
    file: IO[bytes] = pa.BufferReader(content)
    return file


def open_text(content: memoryview, encoding: str = "utf-8-sig") -> IO[str]:
    return io.TextIOWrapper(open_bytes(content), encoding, newline="")
