"""Pairing, discovery and the doctor, with the real programs on hosts in network namespaces."""

import json
import shutil
import sys
from contextlib import ExitStack
from subprocess import PIPE

import psutil
import pytest

from nodes.programs import finished, read_until, refusal, root, root_json, started
from support.network import network

pytestmark = pytest.mark.root

KEY, OTHER_KEY = "1f" * 32, "2e" * 32
ASK = "Hi", "--max-tokens", 3, "--temperature", 0, "--quant", "none", "--split", "tensor"
OLD_WORKER = """
import swarm.wire.messages
swarm.wire.messages.VERSION = 0
from swarm_nodes.worker import main
main()
"""


class Home:
    """Hosts, and the workers on them."""

    def __init__(self, cleanup, folder, kernels):
        self._cleanup, self._kernels = cleanup, kernels
        self._network = cleanup.enter_context(network(folder))

    def host(self, *lans, key=None):
        """With a key, it is as if paired earlier."""
        host = self._network.host(*lans)
        (host.home / "cache").mkdir(parents=True)
        (host.home / "cache/kernels").symlink_to(self._kernels)
        if key:
            (host.home / "key").write_text(key)
            (host.home / "settings.json").write_text('{"format": 1, "paired": true, "threads": 1}')
        return host

    def start(self, program, *arguments, **options):
        return self._cleanup.enter_context(started(program, *arguments, **options))

    def worker(self, host, *arguments, program="swarm-worker", input=b""):
        process = self.start(program, *arguments, on=host, stdin=PIPE)
        process.stdin.write(input)
        process.stdin.close()
        process.greeting = process.stdout.readline().decode()
        assert "is listening" in process.greeting, process.stderr.read()
        return process


@pytest.fixture
def home(tmp_path, swarm_home):
    (kernels := swarm_home / "cache/kernels").mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        yield Home(cleanup, tmp_path, kernels)


def addresses(result):
    return [device["address"] for device in result["devices"]]


def doctor(host, *arguments):
    result = finished("swarm-root", "doctor", *arguments, on=host)
    assert result.returncode == ("problem" in result.stdout), result.stderr
    return result.stdout


def line_about(subject, text):
    (line,) = (line for line in text.splitlines() if subject in line)
    return line


def test_invite_join_and_an_answer_with_no_address_given(home, model):
    laptop, pi, nuc = home.host(), home.host(), home.host()
    line = root("invite", on=laptop).stdout
    program, command, key = line.split()
    first = home.worker(pi, command, key, "--name", "pi", "--threads", 1, program=program)
    home.worker(nuc, "join", "-", "--name", "nuc", "--threads", 1, "--host", nuc.address, input=line.encode())
    assert key not in " ".join(psutil.Process(first.pid).cmdline())
    assert [path.name for path in pi.home.rglob("*") if path.is_file() and key in path.read_text()] == ["key"]
    assert "0.0.0.0:7470" not in nuc.run("ss", "-Hlntu")

    result = root_json("run", model, *ASK, on=laptop)
    assert addresses(result)[1:] == [f"{nuc.address}:7470", f"{pi.address}:7470"]
    assert all(device["weight_bytes"] for device in result["devices"])

    first.terminate()
    first.wait()
    again = home.worker(pi)
    assert again.greeting.startswith("pi is listening on 0.0.0.0:7470 (threads: 1")
    from_nuc = root_json("run", model, *ASK, on=nuc)  # any device is a root, and uses its own daemon
    assert [device["name"] for device in from_nuc["devices"]] == ["nuc", "pi"]
    assert from_nuc["tokens"] == result["tokens"]
    assert addresses(root_json("run", model, *ASK, "--workers", "local", on=pi)) == ["127.0.0.1:7470"]

    assert finished("swarm-worker", "leave", on=pi).returncode == 0
    assert again.wait() == 0
    assert not {path.name for path in pi.home.iterdir()} & {"key", "settings.json", "cache"}


def test_no_packet_leaves_before_pairing(home, model):
    host, neighbour = home.host(), home.host(key=KEY)
    host.environment["SWARM_KEY"] = KEY
    assert "127.0.0.1:7470" in home.worker(host, "--threads", 1).greeting
    root("run", model, *ASK, on=host)
    assert "not paired" in doctor(host)
    assert host.packets_sent() == 0
    assert [line.split()[4] for line in host.run("ss", "-Hlntu").splitlines()] == ["127.0.0.1:7470"]
    assert "no other device answered" in doctor(neighbour)
    assert neighbour.packets_sent() > 0


def test_joining_another_swarm_keeps_the_old_key_and_a_slip_changes_nothing(home):
    host = home.host(key=KEY)
    for slip in ["abc"], [OTHER_KEY, "--threads", 0], [OTHER_KEY, "--memory", "lots"], [OTHER_KEY, "--host", "a..b"]:
        assert OTHER_KEY not in refusal("join", *slip, program="swarm-worker", on=host)
    assert "SWARM_KEY" in refusal("join", OTHER_KEY, program="swarm-worker", on=host, env={"SWARM_KEY": KEY})
    assert (host.home / "key").read_text() == KEY
    worker = home.worker(host, "join", OTHER_KEY, "--threads", 1)
    (kept,) = host.home.glob("key-*.old")
    assert kept.read_text().strip() == KEY and kept.stat().st_mode & 0o077 == 0
    assert str(kept).encode() in read_until(worker.stderr, b"Joined")


@pytest.mark.parametrize("fast", [0, 1])
def test_a_device_on_two_networks_is_one_and_is_reached_over_the_faster(home, model, fast):
    slow = 1 - fast
    laptop, both, wireless = home.host(0, 1, key=KEY), home.host(0, 1, key=KEY), home.host(slow, key=KEY)
    laptop.limit(slow, "20mbit")
    home.worker(both, "--name", "both")
    home.worker(wireless, "--name", "wireless")  # it is the one to dial `both`, and cannot by the root's route
    result = root_json("run", model, *ASK, on=laptop)
    assert addresses(result)[1:] == [f"{both.addresses[fast]}:7470", f"{wireless.address}:7470"]
    assert all(device["weight_bytes"] for device in result["devices"])


def test_clones_are_two_devices(home, model):
    laptop, original, clone = home.host(key=KEY), home.host(), home.host()
    home.worker(original, "join", KEY, "--threads", 1)
    root("run", model, *ASK, on=laptop)
    shutil.rmtree(clone.home)
    shutil.copytree(original.home, clone.home, symlinks=True)
    home.worker(clone)
    _, first, second = root_json("run", model, *ASK, on=laptop)["devices"]
    assert first["name"] == second["name"] and first["weight_bytes"] and second["weight_bytes"]
    assert [first["address"], second["address"]] == [f"{original.address}:7470", f"{clone.address}:7470"]


def test_missing_devices_are_left_out_and_the_doctor_names_each_cause(home, model):
    laptop, good, no_broadcast, no_udp, no_tcp, shut, old, stopped = (home.host(key=KEY) for _ in range(8))
    stranger = home.host(key=OTHER_KEY)
    for host in good, no_broadcast, no_udp, no_tcp, shut, stranger:
        home.worker(host, "--name", "pi")
    home.worker(old, "-c", OLD_WORKER, program=sys.executable)
    assert "is ready" in line_about(f"{no_broadcast.address}:", doctor(laptop))
    no_broadcast.drop("meta pkttype broadcast")
    no_udp.drop("udp dport 7470")
    no_tcp.drop("tcp dport 7470")
    shut.drop("th dport 7470")

    result = root("run", model, *ASK, "--json", on=laptop)
    assert addresses(json.loads(result.stdout))[1:] == [f"{good.address}:7470"]
    assert "Leaving out" in line_about(no_tcp.address, result.stderr)
    assert "another version" in line_about(old.address, result.stderr)

    causes = {
        good: "is ready",
        no_broadcast: "the broadcast is blocked",
        no_udp: "UDP port 7470 is blocked",
        no_tcp: "TCP port 7470 is blocked",
        shut: "TCP port 7470 and UDP port 7470 are blocked",
        old: "another version",
        stopped: "start swarm-worker",
        stranger: "another swarm key",
    }
    report = doctor(laptop, *(host.address for host in causes))
    for host, cause in causes.items():
        assert cause in line_about(f"{host.address}:", report)
    assert f"({no_broadcast.address}:7470) works, but is not found" in doctor(laptop)  # from having seen it before
    way_round = line_about(f"{no_broadcast.address}:", report).split()[-2:]
    assert addresses(root_json("run", model, *ASK, *way_round, on=laptop))[1] == f"{no_broadcast.address}:7470"


def test_the_doctor_sees_on_a_device_why_others_miss_it(home):
    pi = home.host(key=KEY)
    assert "no worker runs on this machine" in doctor(pi)
    home.worker(pi, "join", KEY, "--host", "127.0.0.1", "--threads", 1)
    report = doctor(pi)
    assert line_about("--host 127.0.0.1", report).startswith("problem") and "no worker runs" not in report


def test_a_busy_worker_is_left_out_and_not_disturbed(home, model):
    laptop, desktop, pi = (home.host(key=KEY) for _ in range(3))
    worker = home.worker(pi, "--name", "pi")
    first = home.start("swarm-root", "chat", model, *ASK[1:], "--workers", pi.address, on=desktop, stdin=PIPE)
    read_until(worker.stderr, b"Working for")
    assert line_about("pi (", doctor(laptop)).startswith("ok") and "is busy with" in doctor(laptop, pi.address)
    for command in ["nodes"], ["plan", model]:
        assert f"{pi.address}:7470" in addresses(root_json(*command, on=laptop))
    for host in laptop, pi:
        second = root("run", model, *ASK, "--json", on=host)
        assert len(json.loads(second.stdout)["devices"]) == 1 and "is busy with" in second.stderr
    answer, _ = first.communicate(b"Hi\n")
    assert first.returncode == 0 and answer.strip()


def test_a_device_that_is_switched_on_later_is_found_and_taken_in(home, model):
    laptop, pi = home.host(key=KEY), home.host(key=KEY)
    chat = home.start("swarm-root", "chat", model, *ASK[1:], on=laptop, stdin=PIPE)
    read_until(chat.stderr, b"vocabulary rows")
    home.worker(pi, "--name", "pi")
    read_until(chat.stderr, f"  pi ({pi.address}:7470".encode())
    answer, _ = chat.communicate(b"Hi\n")
    assert chat.returncode == 0 and answer.strip()
