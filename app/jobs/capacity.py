"""How much memory and how many cores this process may use."""

import os
import resource
from pathlib import Path

import pyarrow as pa

from app.infra.cgroups import memory_limits, usable_cores


def memory_capacity() -> int:
    """The least of the machine's memory, a container's limit and the process's own."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([physical, *memory_limits(Path("/")), *(limit for limit in own if limit > 0)])


def limit_arrow_threads() -> None:
    """Arrow sizes its pool by the machine's cores, whatever a container's CPU quota is."""
    pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
