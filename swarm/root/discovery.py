"""Finds the workers that hold the swarm's key."""

import select
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from time import perf_counter

from swarm.wire.address import PORT, Address
from swarm.wire.beacon import PACKET_BYTES, Asker, Beacon
from swarm.wire.messages import VERSION
from swarm.wire.networks import broadcast_host, interfaces

SEARCH_SECONDS = 0.3  # Wi-Fi holds a broadcast back until sleeping devices next wake
_HERE_SECONDS = 0.05
_ROUNDS = 3  # of questions, since nothing repeats a lost broadcast
_VOLLEYS = 4  # for each address; the best counts, since a busy CPU spoils some
_VOLLEY_PACKETS, _VOLLEY_SECONDS = 64, 0.03  # 7 ms at 100 Mbit/s, and it fits in a socket's buffer


@dataclass(frozen=True)
class Found:
    beacon: Beacon
    routes: tuple[Address, ...]  # fastest first
    is_here: bool  # on the machine that asked

    def __str__(self) -> str:
        return f"{self.beacon.name} ({self.routes[0]})"

    def obstacle(self, *, busy_too: bool = False) -> str | None:
        """Why it cannot be used."""
        if (theirs := self.beacon.protocol) != VERSION:
            return f"runs another version (protocol {theirs}, and {VERSION} here): install the same swarm on both"
        if self.beacon.paused:
            return "is paused: run `swarm-worker resume` there"
        return f"is busy with {self.beacon.busy_with}" if self.beacon.busy_with and not busy_too else None


@dataclass(frozen=True)
class Search:
    found: tuple[Found, ...]
    refusals: Mapping[str, OSError]  # by the host that this machine could not send to


def search_networks(key: bytes, seconds: float = SEARCH_SECONDS) -> Search:
    return _search(key, [(str(each.ip), host) for each in interfaces() if (host := broadcast_host(each))], seconds)


def search_here(key: bytes) -> Found | None:
    """This machine's daemon, on whichever of its addresses that listens."""
    hosts = [str(each.ip) for each in sorted(interfaces(), key=lambda each: not each.is_loopback)]
    return next(iter(_search(key, [(host, host) for host in hosts], _HERE_SECONDS, one=True).found), None)


def search_host(key: bytes, host: str, seconds: float) -> Found | None:
    try:
        paths = [(_source_for(host), host)]
    except OSError:
        return None
    return next(iter(_search(key, paths, seconds, one=True).found), None)


class _Channel:
    """Questions from one of this machine's addresses to one host, which may be a broadcast address."""

    def __init__(self, key: bytes, source: str, host: str) -> None:
        self.host, self._socket = host, socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.fileno, self.close = self._socket.fileno, self._socket.close
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setblocking(False)
        self._socket.bind((source, 0))
        self.asker = Asker(key, Address(*self._socket.getsockname()))

    def send(self, packet: bytes) -> None:
        self._socket.sendto(packet, (self.host, PORT))

    def receive(self) -> tuple[Beacon, Address] | None:
        with suppress(OSError):  # Windows reports here that nothing listens
            packet, (host, _) = self._socket.recvfrom(PACKET_BYTES)
            if beacon := self.asker.read(packet):
                return beacon, Address(host, beacon.port)
        return None


def _answers(channels: Sequence[_Channel], seconds: float) -> Iterator[tuple[Beacon, Address]]:
    deadline = perf_counter() + seconds
    while channels and (left := deadline - perf_counter()) > 0:
        yield from filter(None, (channel.receive() for channel in select.select(channels, [], [], left)[0]))


def _search(key: bytes, paths: Sequence[tuple[str, str]], seconds: float, *, one: bool = False) -> Search:
    """`paths` pairs an address of this machine with a host to ask from it. With `one`, the first answer ends it."""
    beacons, routes, refusals = dict[int, Beacon](), defaultdict[int, set[Address]](set), dict[str, OSError]()
    with ExitStack() as cleanup:
        channels = []
        for source, host in paths:
            with suppress(OSError):  # the interface has just gone
                channels.append(cleanup.enter_context(closing(_Channel(key, source, host))))
        for _ in range(_ROUNDS):
            for channel in channels:
                try:
                    channel.send(channel.asker.question())
                except OSError as error:
                    refusals[channel.host] = error
            for beacon, address in _answers(channels, seconds / _ROUNDS):
                if one:
                    return Search((_found(key, beacon, {address}),), refusals)
                beacons[beacon.process] = beacon
                routes[beacon.process].add(address)
    with ThreadPoolExecutor(4) as timers:
        found = timers.map(lambda process: _found(key, beacons[process], routes[process]), beacons)
        return Search(tuple(sorted(found, key=lambda each: (each.beacon.name, each.routes))), refusals)


def _found(key: bytes, beacon: Beacon, addresses: set[Address]) -> Found:
    routes, own = sorted(addresses), {str(each.ip) for each in interfaces()}
    is_here = all(route.host in own for route in routes)
    if len(routes) > 1 and not is_here:
        routes.sort(key=lambda route: -max(_packets_per_second(key, route.host) for _ in range(_VOLLEYS)))
    return Found(beacon, tuple(routes), is_here)


def _packets_per_second(key: bytes, host: str) -> float:
    """Over a volley of large questions, which both latency and bandwidth slow down."""
    answered = 0
    with suppress(OSError), closing(_Channel(key, _source_for(host), host)) as channel:
        questions, started = [channel.asker.question(PACKET_BYTES) for _ in range(_VOLLEY_PACKETS)], perf_counter()
        with suppress(BlockingIOError):
            for question in questions:
                channel.send(question)
        for answered, _ in enumerate(_answers([channel], _VOLLEY_SECONDS), 1):
            if answered == _VOLLEY_PACKETS:
                return answered / (perf_counter() - started)
    return answered / max(_VOLLEY_SECONDS, perf_counter() - started) if answered else 0.0


def _source_for(host: str) -> str:
    """The address from which this machine would send there. Finding out sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.connect((host, PORT))
        return str(udp.getsockname()[0])
