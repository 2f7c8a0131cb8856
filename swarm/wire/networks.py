"""The IPv4 networks that this machine is on."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Interface

import psutil

from swarm.wire.address import Address


def interfaces() -> list[IPv4Interface]:
    """Those that are up, loopback included. Read afresh, since cables and Wi-Fi come and go."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    return [
        IPv4Interface(f"{each.address}/{each.netmask or 32}")
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in up and each.family == socket.AF_INET
    ]


def broadcast_host(interface: IPv4Interface) -> str | None:
    """Loopback and point-to-point links have none."""
    network = interface.network
    return None if network.is_loopback or network.prefixlen > 30 else str(network.broadcast_address)


def nearest(routes: Iterable[Address]) -> Address | None:
    """The first of another device's addresses that lies on one of this machine's networks."""
    networks = [each.network for each in interfaces() if not each.is_loopback]
    return next((route for route in routes if any(IPv4Interface(route.host).ip in each for each in networks)), None)
