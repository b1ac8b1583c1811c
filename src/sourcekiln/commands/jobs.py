"""How many compilers this machine can feed."""

import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_limits(name: str, old_name: str) -> list[list[str]]:
    """A setting of this process's cgroup and of each one above it, in both layouts."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    groups = {Path(line.split(":", 2)[2].lstrip("/")) for line in lines}
    folders = {folder for group in groups for folder in (group, *group.parents)}
    controller = old_name.partition(".")[0]
    paths = [path for f in folders for path in (_CGROUPS / f / name, _CGROUPS / controller / f / old_name)]
    return [words for path in paths if path.is_file() and (words := path.read_text().split())[0].isdigit()]


def available_memory() -> int:
    import psutil  # slow to import

    limits = [int(words[0]) for words in _cgroup_limits("memory.max", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().available, *limits])


def _old_period() -> int:
    return max((int(period) for (period,) in _cgroup_limits("cpu.cfs_period_us", "cpu.cfs_period_us")), default=100_000)


def default_jobs(gigabytes_per_job: float) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [-(-int(quota) // int(period)) for quota, period in _cgroup_limits("cpu.max", "cpu.max")]
    quotas += [-(-int(quota) // _old_period()) for (quota,) in _cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_quota_us")]
    return max(1, min(cores, *quotas, int(available_memory() / 10**9 / gigabytes_per_job)))
