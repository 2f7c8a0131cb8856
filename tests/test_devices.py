"""Choosing among a machine's devices. Nothing here needs a card, or the extra `cuda`."""

import socket

import pytest

from nodes.programs import refusal
from support.tiny import write_llama
from swarm import Swarm
from swarm.errors import InputError, WorkerError
from swarm.options import Options
from swarm.stored import Stored
from swarm_nodes.cards import share_out

HOST = socket.gethostname()


@pytest.fixture(autouse=True)
def missing_card(monkeypatch):
    monkeypatch.setattr("swarm.devices.usable_cards", lambda: [99])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {HOST: "cpu", f"{HOST}-cuda99": "cuda:99"}),
        ({"device": "cuda:6, cpu,cuda:6"}, {f"{HOST}-cuda6": "cuda:6", HOST: "cpu"}),
        ({"device": ["cuda:7"], "workers": "local"}, {f"{HOST}-cuda7": "cuda:7"}),
        ({"local": 1}, {HOST: "cpu"}),
        ({"local": 3, "device": "cpu,cuda:1"}, {"local-1": "cpu", "local-2-cuda1": "cuda:1", "local-3": "cpu"}),
    ],
)
def test_the_workers_that_a_root_starts(options, expected):
    assert {each.name: each.device for each in Options(**options).members()} == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"device": each}, "device cannot be") for each in ("gpu", "cuda", "cuda:-1", "cpu,", "", [], 0, [0])),
        ({"device": "cpu,cuda:0", "local": 1}, "raise local"),
        ({"device": "cuda:0", "workers": "127.0.0.1"}, "add `local`"),
    ],
)
def test_bad_devices(options, cause):
    with pytest.raises(InputError, match=cause):
        Options(**options).members()


def test_a_daemons_devices_take_consecutive_ports():
    shares = [(each.name, each.port, each.device) for each in share_out(Stored(name="den"))]
    assert shares == [("den", 7470, "cpu"), ("den-cuda99", 7471, "cuda:99")]
    assert share_out(alone := Stored(name="den", port=9, device="cuda:3")) == [alone]


def test_a_card_that_refuses_is_left_out_unless_it_was_named(tmp_path):
    model = write_llama(tmp_path)
    with Swarm(model) as llm:
        assert [each.name for each in llm.plan.devices] == [HOST]
    with pytest.raises(WorkerError, match="cannot use cuda:99"):
        Swarm(model, device="cuda:99")
    assert "cannot use cuda:99" in refusal("--port", 0, "--device", "cuda:99", program="swarm-worker")
