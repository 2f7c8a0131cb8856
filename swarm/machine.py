"""What this machine can give."""

import math
import os
import shutil
import socket
import uuid
from functools import cache
from pathlib import Path

import psutil

from swarm import cgroups
from swarm.plan.plan import Pool

OWNERS_MARGIN = 0.1  # of the free memory
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@cache
def identity() -> str:
    """The same in all of a machine's containers, and another on a clone of its disk."""
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else f"{socket.gethostname()}-{uuid.getnode():x}"


def affinity() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def hardware_threads() -> int:
    """Within the affinity mask and any cgroup quota."""
    return math.ceil(min(len(affinity()), cgroups.cpu_quota()))


def cores() -> int:
    allowed = hardware_threads()
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def pools() -> tuple[Pool, ...]:
    whole = Pool(identity(), int(psutil.virtual_memory().available * (1 - OWNERS_MARGIN)))
    return whole, *(Pool(f"{identity()}/{group.stat().st_ino}", free) for group, free in cgroups.free_memory())


def used_bytes() -> int:
    return psutil.Process().memory_info().rss


def held_bytes() -> int:
    """Without mapped files, which the pools count as free."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def free_disk_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in (folder, *folder.absolute().parents) if each.exists())).free
