"""Give the memory that a job has freed back to the system."""

import ctypes
import platform

import pyarrow as pa


def release_memory() -> None:
    """glibc keeps freed memory for the thread that freed it, so an idle worker would hold every past peak."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
