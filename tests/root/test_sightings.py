import time

import pytest

from swarm.root.discovery import Found
from swarm.root.sightings import note_sightings
from swarm.wire.address import Address
from swarm.wire.beacon import Beacon


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path))


def pi(*hosts):
    return Found(Beacon(1, 1, 7470, "pi", "linux", ""), tuple(Address(host, 7470) for host in hosts), is_here=False)


def test_one_of_two_clones_is_missed_for_a_week(monkeypatch):
    note_sightings([pi("a"), pi("b")])
    for _ in range(2):
        assert note_sightings([pi("a")]) == {Address("b", 7470): "pi"}
    later = time.time() + 8 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert note_sightings([pi("a")]) == {}


@pytest.mark.parametrize("hosts", [["b"], ["b", "a"]], ids=["new address", "new cable"])
def test_a_device_that_has_moved_is_not_missed(hosts):
    note_sightings([pi("a")])
    assert note_sightings([pi(*hosts)]) == {}
