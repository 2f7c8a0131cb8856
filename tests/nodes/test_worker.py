import re
import signal
import socket

import pytest

from nodes.programs import read_until, refusal, root_json, worker


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_it_greets_logs_its_roots_and_stops_on_ctrl_c(model):
    with worker("--name", "attic") as daemon:
        assert re.fullmatch(
            r"attic is listening on 127\.0\.0\.1:\d+ \(threads: 1, instruction set: \S+\)\n", daemon.greeting
        )
        result = root_json("run", model, "Hi", "--max-tokens", 2, "--workers", daemon.address)
        log = read_until(daemon.stderr, b"Finished with")
        daemon.send_signal(signal.SIGINT)
        assert daemon.wait() == 0
    assert result["devices"][0]["name"] == "attic"
    assert b"--host" in log and b"SWARM_KEY" in log and b"Working for" in log


def test_it_states_its_memory_limit_and_stops_on_sigterm(model):
    with worker("--memory", "100MB") as daemon:
        assert "has 100 MB" in refusal("run", model, "Hi", "--workers", daemon.address)
        daemon.terminate()
        assert daemon.wait() == 0


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
def test_an_ipv6_host(model):
    with worker("--host", "::1") as daemon:
        result = root_json("run", model, "Hi", "--max-tokens", 2, "--workers", daemon.address)
    assert result["devices"][0]["address"].startswith("[::1]:")


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--port", taken.getsockname()[1], program="swarm-worker")


@pytest.mark.parametrize(
    ("option", "cause"), [("--threads=0", "threads cannot be 0"), ("--host=a..b", "cannot listen on a..b")]
)
def test_a_bad_option(option, cause):
    assert cause in refusal("--port", 0, option, program="swarm-worker")
