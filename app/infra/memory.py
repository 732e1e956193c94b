"""Finds how much memory a process may use, and gives what it has freed back to the system."""

import ctypes
import os
import platform
import resource
from pathlib import Path

import pyarrow as pa

from app.infra.cgroups import memory_limits, usable_cores

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def release_large_arrays_at_once() -> None:
    """Have large blocks go back to the system as soon as they are freed.

    Left alone, glibc learns to keep freed blocks of up to 32 MiB, which adds a third to a job's peak.
    Arrow's own allocator keeps more still, and can't reuse what numpy frees.
    """
    if _IS_GLIBC:
        pa.set_memory_pool(pa.system_memory_pool())
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 6 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 24 * 2**20)


def share_heaps() -> None:
    """Call this before threads start, or each keeps a heap as large as the largest request that it served."""
    if _IS_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Give freed memory back. glibc keeps it for each thread, so an idle worker would hold its peak."""
    pa.default_memory_pool().release_unused()
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def memory_capacity() -> int:
    """Return the least of the machine's memory, a container's limit and the process's own."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([physical, *memory_limits(Path("/")), *(limit for limit in own if limit > 0)])


def limit_arrow_threads() -> None:
    """Keep Arrow's threads within a container's CPU quota. By itself it counts the machine's cores."""
    pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
