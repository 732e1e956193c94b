"""How much memory this process may use."""

import os
import resource
from pathlib import Path, PurePosixPath

# By controller, as /proc/self/cgroup names it: where its groups are, and the file with a group's limit.
_CGROUPS = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}


def memory_capacity() -> int:
    """The least of the machine's memory, a container's limit and the process's own."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([physical, *cgroup_limits(Path("/")), *(limit for limit in own if limit > 0)])


def cgroup_limits(root: Path) -> list[int]:
    """Those of this process's group and of each group above it, under cgroup v2 or v1."""
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _CGROUPS:
            mount, name = _CGROUPS[controller]
            own = PurePosixPath(group.lstrip("/"))
            limits += [_read(root / mount / folder / name) for folder in (own, *own.parents)]
    return [int(limit) for limit in limits if limit.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
