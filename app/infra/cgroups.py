"""The limits that a container or systemd sets on this process, under cgroup v2 or v1."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from app.engine.control import available_cores


def usable_cores() -> int:
    """The cores that this process may run on, or its CPU quota rounded up if that is fewer."""
    return min([available_cores(), *map(math.ceil, cpu_quotas(Path("/")))])


def cpu_quotas(root: Path) -> list[float]:
    """The quota, in cores, of this process's group and of each group above it."""
    settings = (
        _read(group / "cpu.max").split()
        or [_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        for group in _groups(root, "cpu")
    )
    return [int(quota) / int(period) for quota, period in settings if quota.isdigit()]


def memory_limits(root: Path) -> list[int]:
    """The limit, in bytes, of this process's group and of each group above it."""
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
