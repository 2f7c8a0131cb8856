"""Changing the key, with the real programs in network namespaces."""

import json

import pytest

from nodes.programs import finished, read_until, refusal, root, started
from support.network import network

pytestmark = pytest.mark.root


def test_a_running_worker_takes_a_new_key_and_refuses_the_old(tmp_path, model):
    with network(tmp_path) as lan:
        laptop, pi = lan.host(), lan.host()
        old = root("invite", on=laptop).stdout.split()[-1]
        with started("swarm-worker", "join", old, "--name", "pi", "--threads", 1, on=pi) as worker:
            read_until(worker.stdout, b"pi is listening")
            new = root("invite", "--new-key", on=laptop).stdout.split()[-1]
            assert new != old and root("invite", on=laptop).stdout.split()[-1] == new
            with started("swarm-worker", "join", new, on=pi) as joining:
                assert joining.wait() == 0
            read_until(worker.stdout, b"pi is listening")
            assert "pi" in root("nodes", "--workers", pi.address, on=laptop).stdout
            late = finished(
                "swarm-root", "run", model, "Hi", "--workers", pi.address, on=laptop, env={"SWARM_KEY": old}
            )
            assert late.returncode and "another swarm key" in late.stderr


def test_joining_again_checks_and_stores_options_and_names_those_that_go(tmp_path):
    key, other_key = "1f" * 32, "2e" * 32
    with network(tmp_path) as lan:
        pi = lan.host()
        with started("swarm-worker", "join", key, "--name", "pi", "--memory", "2GB", on=pi) as worker:
            read_until(worker.stdout, b"pi is listening")
            for slip in ["--threads", 0], ["--host", "10.77.0.99"], ["--device", "toaster"]:
                refusal("join", other_key, *slip, program="swarm-worker", on=pi)
            assert "Restart it" in finished("swarm-worker", "join", key, "--name", "attic", on=pi).stderr
            assert worker.poll() is None and (pi.home / "key").read_text().strip() == key
        stored = json.loads((pi.home / "settings.json").read_text())
        assert stored == {"format": 1, "paired": True, "name": "attic", "memory": "2GB"}
        with started("swarm-worker", "join", key, "--name", "loft", on=pi) as worker:
            assert b"no longer apply: --memory 2GB\n" in read_until(worker.stderr, b"Joined")
