"""The workers that a root considers: started or dialled, and greeted."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, closing
from dataclasses import replace

from swarm.errors import InputError
from swarm.launch.local import START_SECONDS, LocalWorker
from swarm.options import Options
from swarm.plan.plan import Device
from swarm.wire.address import Address
from swarm.wire.key import load_key
from swarm.wire.link import HANDSHAKE_SECONDS, Link
from swarm.wire.messages import Hello, Welcome
from swarm.wire.tls import Tls
from swarm.worker.settings import chosen_isa

_Call = Future[tuple[Link, Welcome]]


class Crew:
    """Calls all the workers at once. Nothing can cut a dial short, so each has a thread that no exit waits for."""

    def __init__(
        self, options: Options, note: Callable[[str], None], cleanup: ExitStack, *, busy_too: bool = False
    ) -> None:
        """Starts this machine's workers. `busy_too` is for roots that only look, and load nothing."""
        chosen_isa()  # a bad SWARM_ISA is reported here, not by a worker as it dies
        self._key, self._note, self._cleanup, self._busy_too = load_key(), note, cleanup, busy_too
        self._workers = [
            member if isinstance(member, Address) else cleanup.enter_context(closing(LocalWorker(member, self._key)))
            for member in options.members()
        ]
        self._calls: list[_Call] = []

    def call(self) -> None:
        """Comes after any download, so that what the workers say of their memory is fresh."""
        tls = Tls(self._key)
        for worker in self._workers:
            self._calls.append(call := _Call())
            self._cleanup.callback(call.add_done_callback, _close)
            threading.Thread(target=_make_call, args=(call, worker, tls), daemon=True).start()

    def wait(self) -> tuple[list[Link], list[Device]]:
        """Raises as soon as any call fails."""
        for call in as_completed(self._calls):
            call.result()
        answers, devices = [call.result() for call in self._calls], dict[int, Device]()
        for _, welcome in answers:
            if (first := devices.setdefault(welcome.process, welcome.device)) is not welcome.device:
                raise InputError(f"{first.address} and {welcome.device.address} are the same worker: name it once")
        return [link for link, _ in answers], list(devices.values())


def _make_call(call: _Call, worker: Address | LocalWorker, tls: Tls) -> None:
    try:
        if isinstance(worker, Address):
            call.set_result(_greet(worker, tls, HANDSHAKE_SECONDS))
        else:
            call.set_result(_greet(worker.address(), tls, START_SECONDS))
    except Exception as error:
        call.set_exception(error)


def _greet(address: Address, tls: Tls, seconds: float) -> tuple[Link, Welcome]:
    link = Link.dial(address, tls, seconds)
    try:
        link.send(Hello(socket.gethostname()))
        welcome = link.receive(Welcome, seconds)
    except Exception:
        link.close()
        raise
    link.name = f"worker {welcome.device.name} ({address})"
    return link, replace(welcome, device=replace(welcome.device, address=str(address)))


def _close(call: _Call) -> None:
    if not call.exception():
        call.result()[0].close()
