"""Hosts in network namespaces on one switch, with slow links if asked. Needs root, iproute2 and, for delay, vde."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.lab import SWARM_WORKER, background, run
from bench.servers import wait_for
from swarm.wire.address import PORT


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @contextmanager
    def worker(
        self, *options: object, port: int = PORT, prefix: tuple[object, ...] = ()
    ) -> Iterator[subprocess.Popen[bytes]]:
        """`prefix` is a command that runs it, such as taskset. nsenter, unlike ip, leaves the cgroups in view."""
        enter = "nsenter", f"--net=/run/netns/{self.namespace}"
        with background(*prefix, *enter, SWARM_WORKER, "--host", self.address, "--port", port, *options) as process:
            wait_for(self.address, port)
            yield process


class Network(ExitStack):
    """This process is its first host."""

    def __enter__(self) -> "Network":
        self._name, self._hosts = f"swarm{os.getpid()}", 1
        self._subnet = f"198.18.{os.getpid() % 256}"  # reserved for benchmarks
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._namespace(self._name)
            no_filter = "sysctl", "--ignore", "net.bridge.bridge-nf-call-iptables=0"  # a real switch takes no CPU time
            run("ip", "netns", "exec", self._name, *no_filter)
            self._add_bridge("switch")
            run("ip", "link", "add", self._name, "type", "veth", "peer", "port1", "netns", self._name)
            self.callback(run, "ip", "link", "delete", self._name)  # at once, and not when the kernel gets to it
            self._plug("port1", "switch")
            run("ip", "address", "add", f"{self._subnet}.1/24", "dev", self._name)
            run("ip", "link", "set", self._name, "up")
            on_failure.pop_all()
        return self

    def host(self, mbit_per_second: int = 0, round_trip_ms: float = 0) -> Host:
        self._hosts += 1
        host, port = Host(f"{self._name}-{self._hosts}", f"{self._subnet}.{self._hosts}"), f"port{self._hosts}"
        self._namespace(host.namespace)
        run("ip", "-n", self._name, "link", "add", port, "type", "veth", "peer", "eth0", "netns", host.namespace)
        run("ip", "-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
        run("ip", "-n", host.namespace, "link", "set", "eth0", "up")
        self._plug(port, self._delay(round_trip_ms / 2) if round_trip_ms else "switch")
        if mbit_per_second:
            # A bucket that holds a whole partial sum would let it through at once, as no cable does.
            bucket = "rate", f"{mbit_per_second}mbit", "burst", 1600 if mbit_per_second <= 100 else "256kb"
            for namespace, link in (self._name, port), (host.namespace, "eth0"):
                run("tc", "-n", namespace, "qdisc", "add", "dev", link, "root", "tbf", *bucket, "latency", "50ms")
        return host

    def _delay(self, milliseconds: float) -> str:
        """A bridge that lies this far from the switch."""
        near, far, bridge = (f"{name}{self._hosts}" for name in ("near", "far", "bridge"))
        self._add_bridge(bridge)
        for tap, master in (near, "switch"), (far, bridge):
            run("ip", "-n", self._name, "tuntap", "add", tap, "mode", "tap")
            self._plug(tap, master)
        hub = Path(self.enter_context(tempfile.TemporaryDirectory())) / "hub"
        self._start("vde_switch", "--hub", "--tap", far, "--sock", hub)
        while not (hub / "ctl").exists():
            time.sleep(0.05)
        self._start("wirefilter", "-v", f"{hub}:tap://{near}", "-d", milliseconds)
        return bridge

    def _start(self, *command: object) -> None:
        """Both of vde's programs end when their input does."""
        words = list(map(str, ("ip", "netns", "exec", self._name, *command)))
        process = self.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))
        self.callback(process.kill)

    def _namespace(self, name: str) -> None:
        run("ip", "netns", "add", name)
        self.callback(run, "ip", "netns", "delete", name)

    def _add_bridge(self, name: str) -> None:
        run("ip", "-n", self._name, "link", "add", name, "up", "type", "bridge")

    def _plug(self, link: str, bridge: str) -> None:
        run("ip", "-n", self._name, "link", "set", link, "master", bridge, "up")
