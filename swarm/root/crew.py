"""The workers that a root considers: started or dialled, and greeted."""

import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from dataclasses import replace

from swarm.errors import InputError
from swarm.launch.local import START_SECONDS, LocalWorker
from swarm.plan.plan import Device
from swarm.wire.address import Address
from swarm.wire.link import HANDSHAKE_SECONDS, Link
from swarm.wire.messages import Hello, Welcome
from swarm.wire.tls import Tls

_Call = Future[tuple[Link, Welcome]]


class Crew:
    """Calls all the workers at once. Nothing can cut a dial short, so each has a thread that no exit waits for."""

    def __init__(self, workers: Sequence[Address | LocalWorker], tls: Tls, cleanup: ExitStack) -> None:
        self._calls = [_Call() for _ in workers]
        for call, worker in zip(self._calls, workers, strict=True):
            cleanup.callback(call.add_done_callback, _close)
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
