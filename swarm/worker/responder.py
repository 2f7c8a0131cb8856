"""Answers the roots that are looking for workers. It never speaks first."""

import secrets
import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from swarm.wire.address import PORT, Address
from swarm.wire.beacon import PACKET_BYTES, Answerer, Beacon
from swarm.wire.messages import VERSION
from swarm.wire.networks import broadcast_host, interfaces


class Responder:
    def __init__(self, key: bytes, listening: Address, name: str) -> None:
        self._answerer, self._identity = Answerer(key), (secrets.randbits(63), VERSION, listening.port, name)
        hosts = [listening.host]
        if sys.platform != "win32":  # elsewhere, a socket on one address hears no broadcast
            hosts += filter(None, (broadcast_host(each) for each in interfaces() if str(each.ip) == listening.host))
        self._sockets = [_bind(host) for host in hosts]

    def serve(self, busy_with: Callable[[], str], paused: Callable[[], bool]) -> NoReturn:
        while True:
            for each in select.select(self._sockets, [], [])[0]:
                with suppress(OSError):  # a network that went away, or Windows reporting an earlier packet's fate
                    packet, asker = each.recvfrom(PACKET_BYTES)
                    beacon = Beacon(*self._identity, sys.platform, busy_with(), paused())
                    if answer := self._answerer.answer(packet, Address(*asker), beacon):
                        self._sockets[0].sendto(answer, asker)


def _bind(host: str) -> socket.socket:
    """Several workers on one machine share the port, and each hears every broadcast."""
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    if sys.platform == "darwin":
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    else:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    udp.setblocking(False)
    udp.bind((host, PORT))
    return udp
