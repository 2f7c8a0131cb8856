"""Linux's limits on this process and the groups above it, in version 1 and version 2 of cgroups."""

import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# The files of the limit and the usage, and the prefix of the keys in memory.stat that count subgroups too.
_MEMORY_FILES = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_NO_LIMIT_BYTES = 1 << 62


def cpu_quota() -> float:
    """In cores."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if words and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def free_memory() -> Iterator[tuple[Path, int]]:
    """The bytes left in each group that has a limit. Cached files count as free: Linux drops them at the limit."""
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = "".join(_words(group / limit_file))
            if limit.isdigit() and int(limit) < _NO_LIMIT_BYTES:
                words = _words(group / "memory.stat")
                counts = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                cached = counts[f"{prefix}active_file"] + counts[f"{prefix}inactive_file"]
                yield group, int(limit) - int(_words(group / usage_file)[0]) + cached


def _groups(controller: str) -> Iterator[Path]:
    """A container sees only the last of them, at the top."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (MOUNT / controllers / each for each in (group, *group.parents))


def _words(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []
