"""The causes that belong to other platforms, from the signs that those give."""

import errno
import subprocess

import pytest

from swarm.wire.address import Address
from swarm.wire.beacon import Beacon
from swarm_tools import causes
from swarm_tools.wsl import behind_wsl_nat

ADDRESS, NO_ROUTE = Address("pc", 7470), OSError(errno.EHOSTUNREACH, "No route to host")


@pytest.mark.parametrize(
    ("error", "beacon", "platform", "cause"),
    [
        (TimeoutError(), Beacon(1, 1, 7470, "pc", "win32", ""), "linux", "Windows Firewall blocks TCP port 7470"),
        (ConnectionRefusedError(), Beacon(1, 1, 7000, "pc", "linux", ""), "linux", "on port 7000"),
        (NO_ROUTE, None, "darwin", "Local Network"),
        (NO_ROUTE, None, "linux", "check the address"),
    ],
)
def test_an_unreachable_device(error, beacon, platform, cause):
    assert cause in causes.unreachable(ADDRESS, error, beacon, platform)


def test_a_broadcast_that_cannot_be_sent():
    assert "Local Network" in causes.unsent("host", NO_ROUTE, "darwin")
    assert "firewall" in causes.unsent("host", OSError(errno.EPERM, "Operation not permitted"), "linux")


@pytest.mark.parametrize(
    ("release", "mode", "expected"),
    [
        ("6.6.87.2-microsoft-standard-WSL2", b"nat\n", True),
        ("6.6.87.2-microsoft-standard-WSL2", b"mirrored\n", False),
        ("6.1.0-28-amd64", b"", False),
    ],
)
def test_wsls_nat_is_recognised(monkeypatch, release, mode, expected):
    monkeypatch.setattr("platform.release", lambda: release)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, mode))
    assert behind_wsl_nat() is expected
