"""The limits that a container or systemd sets on this process, under cgroup v2 or v1."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from app.engine.control import available_cores


def usable_cores() -> int:
    """Return the number of cores that this process may use, capped by its CPU quota rounded up."""
    return min([available_cores(), *map(math.ceil, cpu_quotas(Path("/")))])


def cpu_quotas(root: Path) -> list[float]:
    """Return the quota, in cores, of this process's cgroup and of each cgroup above it."""
    settings = (
        _read(group / "cpu.max").split()
        or [_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        for group in _groups(root, "cpu")
    )
    return [int(quota) / int(period) for quota, period in settings if quota.isdigit()]


def memory_limits(root: Path) -> list[int]:
    """Return the limit, in bytes, of this process's cgroup and of each cgroup above it."""
    limits = (
        _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        for group in _groups(root, "memory")
    )
    return [int(limit) for limit in limits if limit.isdigit()]


def _groups(root: Path, controller: str) -> Iterator[Path]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names none, and has one mount
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            own = PurePosixPath(group.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
