"""What this machine can give."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_OWNERS_MARGIN = 0.1  # of the free memory


def cores() -> int:
    """Physical cores, within the affinity mask and any cgroup quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (line.split() for line in _cgroup_values("cpu.max"))
    quota = min((math.ceil(int(time) / int(period)) for time, period in quotas if time != "max"), default=allowed)
    return min(allowed, quota, psutil.cpu_count(logical=False) or allowed)


def free_bytes() -> int:
    return int(psutil.virtual_memory().available * (1 - _OWNERS_MARGIN))


def limit_bytes(option: int | None) -> int | None:
    """The tightest bound on this process: its option, or a cgroup's."""
    limits = [int(value) for value in _cgroup_values("memory.max") if value != "max"]
    return min(filter(None, [option, *limits]), default=None)


def used_bytes() -> int:
    return psutil.Process().memory_info().rss


def _cgroup_values(name: str) -> Iterator[str]:
    """From this process's cgroup and each one above it."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        if line.startswith("0::"):
            group = Path(line.removeprefix("0::/"))
            files = ("/sys/fs/cgroup" / each / name for each in (group, *group.parents))
            yield from (file.read_text().strip() for file in files if file.exists())
