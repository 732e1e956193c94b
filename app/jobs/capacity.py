"""How much memory this process may use."""

import os
import resource
from pathlib import Path

from app.cgroups import memory_limits


def memory_capacity() -> int:
    """The least of the machine's memory, a container's limit and the process's own."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([physical, *memory_limits(Path("/")), *(limit for limit in own if limit > 0)])
