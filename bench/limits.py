"""Cgroups of either version. Each gives a command that runs another inside it. Needs root."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from swarm.cgroups import MOUNT

Prefix = tuple[object, ...]

_UNIFIED = (MOUNT / "cgroup.controllers").exists()


def half_a_core() -> AbstractContextManager[Prefix]:
    """1 ms in every 2."""
    files = {"cpu.max": "1000 2000"} if _UNIFIED else {"cpu.cfs_period_us": 2000, "cpu.cfs_quota_us": 1000}
    return _cgroup("cpu", files)


def memory_limit(size_bytes: int) -> AbstractContextManager[Prefix]:
    """With no swap to hide in."""
    if _UNIFIED:
        return _cgroup("memory", {"memory.max": size_bytes, "memory.swap.max": 0})
    return _cgroup("memory", {"memory.limit_in_bytes": size_bytes, "memory.swappiness": 0})


@contextmanager
def _cgroup(controller: str, files: Mapping[str, object]) -> Iterator[Prefix]:
    group = (MOUNT if _UNIFIED else MOUNT / controller) / f"swarm-{secrets.token_hex(4)}"
    group.mkdir()
    try:
        for name, value in files.items():
            (group / name).write_text(str(value))
        yield "sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"
    finally:
        group.rmdir()
