"""Changing the key, with the real programs in network namespaces."""

import pytest

from nodes.programs import finished, read_until, root, started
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
