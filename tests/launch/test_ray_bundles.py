"""Sizing needs no Ray."""

import sys

import pytest

from swarm import InputError, Swarm
from swarm.launch.ray_bundles import Demand
from swarm.options import Options

GIB = 1 << 30
CPUS = [{"memory": 8 * GIB}, {"CPU": 4.5, "memory": 8 * GIB}, {"CPU": 16, "memory": 20 * GIB}]
GPUS = [*CPUS, {"CPU": 8, "GPU": 2, "memory": 8 * GIB}]
CARD = {"CPU": 1, "GPU": 1}


def cpus(*counts, **more):
    return [{"CPU": count, **more} for count in counts]


@pytest.mark.parametrize(
    ("nodes", "options", "bundles"),
    [
        (CPUS, {}, cpus(16, 4)),
        (CPUS, {"threads": 4}, cpus(4, 4)),
        (CPUS, {"threads": 5}, cpus(5)),
        (CPUS, {"memory": "10GiB"}, cpus(16, memory=10 * GIB)),
        (CPUS, {"ray_workers": 2}, cpus(8, 8)),
        (CPUS, {"ray_workers": 5}, cpus(4) * 5),
        (CPUS, {"ray_workers": 3, "memory": "8GiB"}, cpus(4, memory=8 * GIB) * 3),
        (CPUS, {"ray_workers": 4, "memory": "8GiB"}, []),
        (CPUS, {"ray_workers": 21}, []),
        (CPUS, {"ray_workers": 3, "threads": 8}, []),
        (CPUS, {"device": "cuda:0"}, []),
        (GPUS, {}, [CARD] * 2),
        (GPUS, {"ray_workers": 1, "memory": "40GiB"}, [CARD]),
        (GPUS, {"ray_workers": 3}, []),
        (GPUS, {"device": "cpu"}, cpus(16, 8, 4)),
        (GPUS, {"device": "cpu,cuda:0"}, [CARD] * 2 + cpus(16, 6, 4)),
        (cpus(*range(1, 101)), {}, cpus(*range(100, 36, -1))),
    ],
)
def test_workers_are_sized_by_the_nodes(nodes, options, bundles):
    assert Demand.of(Options(ray="auto", **options), nodes).bundles(nodes) == bundles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ray": True}, "ray cannot be True"),
        ({"ray": "auto", "local": 2}, "--ray-workers"),
        ({"ray": "auto", "workers": "pi"}, "excludes"),
        ({"ray_workers": 2}, "needs a cluster"),
        ({"ray": "auto", "ray_workers": 0}, "from 1 up"),
        ({"ray": "auto", "ray_workers": 65}, "limit is 64"),
        ({"ray": "auto", "ray_workers": 2, "device": "cpu,cuda:0"}, "one kind"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Demand.of(Options(**options), GPUS)


def test_without_ray_the_error_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "swarm.launch.ray_group", raising=False)
    with pytest.raises(InputError, match="extra `ray`"):
        Swarm(tmp_path, ray="auto")
