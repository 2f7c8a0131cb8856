"""Both versions' files, as Linux lays them out."""

import math
import sys

import pytest

from bench.lab import run
from bench.limits import half_a_core, memory_limit
from swarm import cgroups

LAYOUTS = {
    "version 2": {
        "membership": "0::/box/job\n",
        "box/cpu.max": "150000 100000\n",
        "box/job/cpu.max": "max 100000\n",
        "box/job/memory.max": "max\n",
        "box/memory.max": "1000\n",
        "box/memory.current": "700\n",
        "box/memory.stat": "anon 400\nactive_file 100\ninactive_file 150\n",
    },
    "version 1, in a container": {
        "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "3000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "2000\n",
        "memory/memory.limit_in_bytes": "1000\n",
        "memory/memory.usage_in_bytes": "700\n",
        "memory/memory.stat": "active_file 0\ninactive_file 0\ntotal_active_file 100\ntotal_inactive_file 150\n",
    },
    "version 1, unlimited": {
        "membership": "4:memory:/\n2:cpu:/\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "memory/memory.limit_in_bytes": "9223372036854771712\n",
    },
    "not Linux": {},
}


@pytest.mark.parametrize(
    ("layout", "expected"), list(zip(LAYOUTS, [(1.5, [550])] * 2 + [(math.inf, [])] * 2, strict=True))
)
def test_quota_and_free_memory(tmp_path, monkeypatch, layout, expected):
    for name, text in LAYOUTS[layout].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    assert (cgroups.cpu_quota(), [free for _, free in cgroups.free_memory()]) == expected


@pytest.mark.root
def test_this_kernels_own_cgroups():
    program = "from swarm import cgroups as c; print(c.cpu_quota(), min(free for _, free in c.free_memory()))"
    with half_a_core() as throttled, memory_limit(500_000_000) as limited:
        quota, free = run(*throttled, *limited, sys.executable, "-c", program).stdout.split()
    assert quota == "0.5" and 450e6 < int(free) < 500e6
