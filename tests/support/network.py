"""Hosts in network namespaces, joined by bridges in a namespace of their own. Needs root, iproute2 and nftables."""

import itertools
import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE


def _run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=PIPE, text=True).stdout


class Namespace:
    def __init__(self, cleanup):
        self.namespace = f"swarm-{secrets.token_hex(4)}"
        self.prefix = ["ip", "netns", "exec", self.namespace]
        _run("ip", "netns", "add", self.namespace)
        cleanup.callback(_run, "ip", "netns", "delete", self.namespace)
        for name in "all", "default":  # or the kernel itself would send packets
            self.run("sh", "-c", f"f=/proc/sys/net/ipv6/conf/{name}/disable_ipv6; [ ! -e $f ] || echo 1 >$f")
        self.ip("link set lo up")

    def run(self, *command):
        return _run(*self.prefix, *command)

    def ip(self, words):
        return _run("ip", "-n", self.namespace, *words.split())


class Host(Namespace):
    """`addresses` and `interfaces` are by LAN number. Its programs get `environment`."""

    def __init__(self, cleanup, home):
        super().__init__(cleanup)
        self.home, self.addresses, self.interfaces = Path(home), {}, {}
        self.environment = {"SWARM_HOME": str(home)}

    @property
    def address(self):
        return next(iter(self.addresses.values()))

    def drop(self, match):
        """Incoming packets that this nftables expression matches."""
        self.run("nft", f"table ip test {{ chain in {{ type filter hook input priority 0; {match} drop; }}; }}")

    def limit(self, lan, rate):
        """Of what it sends there."""
        self.run(*f"tc qdisc replace dev {self.interfaces[lan]} root tbf rate {rate} burst 4kb latency 200ms".split())

    def packets_sent(self):
        links = json.loads(self.ip("-json -statistics link"))
        return sum(link["stats64"]["tx"]["packets"] for link in links if link["ifname"] != "lo")


class Network:
    """LAN number N is 10.77.N.0/24. No host has a route beyond its own LANs."""

    def __init__(self, cleanup, folder):
        self._cleanup, self._folder, self._numbers = cleanup, Path(folder), itertools.count(1)
        self._switch, self._lans = Namespace(cleanup), set()

    def host(self, *lans):
        number = next(self._numbers)
        host = Host(self._cleanup, self._folder / f"home-{number}")
        for lan in lans or (0,):
            if lan not in self._lans:
                self._lans.add(lan)
                self._switch.ip(f"link add lan{lan} up type bridge mcast_snooping 0")
            port, interface, address = f"port{number}-{lan}", f"eth{lan}", f"10.77.{lan}.{number}"
            self._switch.ip(f"link add {port} type veth peer name {interface} netns {host.namespace}")
            self._switch.ip(f"link set {port} master lan{lan} up")
            host.ip(f"address add {address}/24 dev {interface}")
            host.ip(f"link set {interface} up")
            host.addresses[lan], host.interfaces[lan] = address, interface
        return host


@contextmanager
def network(folder):
    with ExitStack() as cleanup:
        yield Network(cleanup, folder)
