"""The workers that a root considers: started, named or discovered, and then greeted."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from swarm.errors import InputError, WorkerError
from swarm.launch.local import START_SECONDS, LocalWorker
from swarm.options import Options
from swarm.plan.plan import Device
from swarm.root.discovery import Found, search_here, search_networks
from swarm.root.sightings import note_sightings
from swarm.stored import load_stored
from swarm.wire.address import Address
from swarm.wire.key import load_key
from swarm.wire.link import HANDSHAKE_SECONDS, Link
from swarm.wire.messages import Hello, Welcome
from swarm.wire.tls import Tls
from swarm.worker.settings import chosen_isa

_FRESH_SECONDS = 5  # for so long, a search's findings are trusted
_FOUND_DIAL_SECONDS = 2  # it has just answered, so a longer silence is a firewall's

Greeting = tuple[Link, Welcome]
Value = TypeVar("Value")


class Crew:
    """A worker that was asked for must answer. One that was merely discovered is left out, with a note."""

    def __init__(
        self, options: Options, note: Callable[[str], None], cleanup: ExitStack, *, busy_too: bool = False
    ) -> None:
        """Starts this machine's workers, and the search. `busy_too` is for roots that only look, and load nothing."""
        chosen_isa()  # a bad SWARM_ISA is reported here, not by a worker as it dies
        self._key, self._note, self._cleanup, self._busy_too = load_key(), note, cleanup, busy_too
        paired, members = not options.local and load_stored().paired, options.members()
        self._started_at = monotonic()
        self._search = _background(lambda: search_networks(self._key)) if paired and options.workers is None else None
        one_here = sum(not isinstance(member, Address) for member in members) == 1
        self._daemon = self._find_daemon() if paired and one_here and not (options.threads or options.memory) else None
        self._workers = list[Address | LocalWorker]()
        for member in members:
            if isinstance(member, Address):
                self._workers.append(member)
            elif self._daemon:
                self._workers.append(self._daemon.routes[0])
            else:
                self._workers.append(cleanup.enter_context(closing(LocalWorker(member, self._key))))

    def call(self) -> None:
        """Calls them all at once. It comes after any download, so that what they say of their memory is fresh."""
        self._tls = Tls(self._key)
        self._calls = [self._call(worker) for worker in self._workers]
        self._discovered = _background(self._call_discovered)

    def release(self, device: int) -> None:
        """Ends its worker, if this root started it."""
        if device < len(self._workers) and isinstance(worker := self._workers[device], LocalWorker):
            worker.close()

    def wait(self) -> tuple[list[Link], list[Device]]:
        """Raises as soon as a worker that was asked for fails."""
        for call in as_completed(self._calls):
            call.result()
        greetings = dict[int, Greeting]()
        for link, welcome in (call.result() for call in self._calls):
            if (first := greetings.setdefault(welcome.process, (link, welcome))[1]) is not welcome:
                raise InputError(
                    f"{first.device.address} and {welcome.device.address} are the same worker: name it once"
                )
        for found, call in self._discovered.result():
            try:
                link, welcome = call.result()
                greetings.setdefault(welcome.process, (link, welcome))
            except WorkerError as error:
                self._note(f"Leaving out {found.beacon.name}: {error}")
        return [link for link, _ in greetings.values()], [welcome.device for _, welcome in greetings.values()]

    def _find_daemon(self) -> Found | None:
        daemon = search_here(self._key)
        if daemon and (obstacle := daemon.obstacle(busy_too=self._busy_too)):
            self._note(f"Starting another worker on this machine, since {daemon} {obstacle}")
            return None
        return daemon

    def _call_discovered(self) -> list[tuple[Found, Future[Greeting]]]:
        if not self._search:
            return []
        fresh = monotonic() - self._started_at < _FRESH_SECONDS
        search = self._search.result() if fresh else search_networks(self._key)
        note_sightings(search.found)
        if search.refusals:
            self._note(f"Cannot search {', '.join(search.refusals)} for workers: `swarm-root doctor` says why")
        return [(found, self._call(found)) for found in search.found if self._is_wanted(found)]

    def _is_wanted(self, found: Found) -> bool:
        """A worker that the root started already has this machine's cores."""
        return not found.is_here or bool(self._daemon and self._daemon.beacon.process != found.beacon.process)

    def _call(self, worker: Address | LocalWorker | Found) -> Future[Greeting]:
        call = _background(lambda: self._greet(worker))
        self._cleanup.callback(call.add_done_callback, _close)
        return call

    def _greet(self, worker: Address | LocalWorker | Found) -> Greeting:
        if isinstance(worker, Address):
            return greet(worker, self._tls, HANDSHAKE_SECONDS)
        if isinstance(worker, LocalWorker):
            return greet(worker.address(), self._tls, START_SECONDS)
        if obstacle := worker.obstacle(busy_too=self._busy_too):
            raise WorkerError(f"{worker.routes[0]} {obstacle}")
        for first in range(len(worker.routes) - 1):
            with suppress(WorkerError):
                link, welcome = greet(worker.routes[first], self._tls, _FOUND_DIAL_SECONDS)
                routes = tuple(map(str, worker.routes[first:]))
                return link, replace(welcome, device=replace(welcome.device, routes=routes))
        return greet(worker.routes[-1], self._tls, _FOUND_DIAL_SECONDS)


def greet(address: Address, tls: Tls, seconds: float) -> Greeting:
    link = Link.dial(address, tls, seconds)
    try:
        link.send(Hello(socket.gethostname()))
        welcome = link.receive(Welcome, max(seconds, HANDSHAKE_SECONDS))
    except Exception:
        link.close()
        raise
    link.name = f"worker {welcome.device.name} ({address})"
    return link, replace(welcome, device=replace(welcome.device, address=str(address)))


def _background(work: Callable[[], Value]) -> Future[Value]:
    """Nothing can cut a dial short, so it gets a thread that no exit waits for."""
    future = Future[Value]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _close(call: Future[Greeting]) -> None:
    if not call.exception():
        call.result()[0].close()
