"""Finding a container's limits on memory and CPU."""

import pytest

from app.infra import cgroups
from app.settings import Settings


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"memory.max": "max"}, []),
        ("0::/pod/app", {"pod/app/memory.max": "max", "pod/memory.max": "4096"}, [4096]),
        ("5:cpu:/app\n4:memory:/unmounted", {"memory/memory.limit_in_bytes": "8192"}, [8192]),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, membership, files, limits):
    write_cgroups(tmp_path, membership, files)
    assert cgroups.memory_limits(tmp_path) == limits


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/pod/app", {"pod/app/cpu.max": "800000 100000", "pod/cpu.max": "125000 50000"}, 3),
        ("3:cpu,cpuacct:/unmounted", {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_threads_default_to_a_containers_cpu_quota(tmp_path, monkeypatch, membership, files, cores):
    write_cgroups(tmp_path, membership, files)
    quotas = cgroups.cpu_quotas(tmp_path)
    monkeypatch.setattr(cgroups, "cpu_quotas", lambda root: quotas)
    monkeypatch.setattr(cgroups, "available_cores", lambda: 64)
    assert Settings().threads == cores


def write_cgroups(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
