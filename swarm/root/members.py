"""The three ways in which a root comes by a worker: it is named, discovered, or started."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from swarm.errors import WorkerError
from swarm.launch.started import START_SECONDS, Started
from swarm.root.discovery import Found
from swarm.root.standing import Standing
from swarm.root.status import DeviceState
from swarm.wire.address import Address
from swarm.wire.link import HANDSHAKE_SECONDS, Link, OtherVersionError
from swarm.wire.messages import VERSION, Hello, Welcome
from swarm.wire.tls import Tls

_KNOWN_DIAL_SECONDS = 3  # it has answered before, so a longer silence is a firewall's or a fault


class UnwillingError(WorkerError):
    """The worker is there, and cannot be used."""

    def __init__(self, state: DeviceState, text: str) -> None:
        super().__init__(text)
        self.state = state


def absence_for(error: BaseException) -> DeviceState:
    if isinstance(error, UnwillingError):
        return error.state
    return "other version" if isinstance(error, OtherVersionError) else "lost"


class Greeting(NamedTuple):
    link: Link
    welcome: Welcome


def greet(address: Address, tls: Tls, seconds: float, hello: Hello | None = None) -> Greeting:
    link = Link.dial(address, tls, seconds)
    try:
        link.send(hello or Hello(socket.gethostname()))
        welcome = link.receive(Welcome, max(seconds, HANDSHAKE_SECONDS))
    except Exception:
        link.close()
        raise
    link.name = f"worker {welcome.device.name} ({address})"
    return Greeting(link, replace(welcome, device=replace(welcome.device, address=str(address))))


class Member:
    """A worker at an address. It stays the same member when its process is started again."""

    def __init__(self, name: str, address: str, wanted: bool = True) -> None:
        self.name, self.address, self.standing = name, address, Standing()
        self.wanted = wanted  # the user asked for it, so it must answer the first call
        self.computing_seconds = self.waiting_seconds = 0.0
        self._dial_seconds = HANDSHAKE_SECONDS

    def call(self, tls: Tls, hello: Hello) -> Greeting:
        greeting = self._greet(tls, hello)
        device, self._dial_seconds = greeting.welcome.device, _KNOWN_DIAL_SECONDS
        self.name, self.address = device.name, device.address
        return greeting

    def release(self) -> None:
        """It has no part in the plan."""

    def _greet(self, tls: Tls, hello: Hello) -> Greeting:
        return greet(Address.parse(self.address), tls, self._dial_seconds, hello)


class Discovered(Member):
    def __init__(self, found: Found, wanted: bool = False) -> None:
        super().__init__(found.beacon.name, str(found.routes[0]), wanted)
        self.found = found

    def is_at(self, found: Found) -> bool:
        return self.found.beacon.process == found.beacon.process or not set(self.found.routes).isdisjoint(found.routes)

    def _greet(self, tls: Tls, hello: Hello) -> Greeting:
        routes = self.found.routes
        if self.found.beacon.protocol != VERSION:
            raise UnwillingError("other version", f"{routes[0]} {self.found.obstacle()}")
        for first in range(len(routes) - 1):
            with suppress(WorkerError):
                link, welcome = greet(routes[first], tls, _KNOWN_DIAL_SECONDS, hello)
                device = replace(welcome.device, routes=tuple(map(str, routes[first:])))
                return Greeting(link, replace(welcome, device=device))
        return greet(routes[-1], tls, _KNOWN_DIAL_SECONDS, hello)


class Launched(Member):
    """It runs only while it may have a part, and a call starts it again."""

    def __init__(self, name: str, start: Callable[[], Started], wanted: bool = True) -> None:
        super().__init__(name, "", wanted)
        self._start, self._lock, self._closed = start, threading.RLock(), False
        self._process: Started | None = start()
        self._answered: Started | None = None

    def release(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.close()

    def close(self) -> None:
        self._closed = True
        self.release()

    def _greet(self, tls: Tls, hello: Hello) -> Greeting:
        if self._process and self._process is self._answered:
            with suppress(WorkerError):
                return super()._greet(tls, hello)
            self.release()
        with self._lock:
            if self._closed:
                raise WorkerError(f"worker {self.name} is closed")
            process = self._process = self._process or self._start()
        try:
            greeting = greet(process.address(), tls, START_SECONDS, hello)
        except WorkerError:
            self.release()
            raise
        self._answered = process
        return greeting
