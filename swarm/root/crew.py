"""The workers that a root considers: started or dialled, and greeted."""

import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from swarm.launch.local import START_SECONDS, LocalWorker
from swarm.plan.plan import Device
from swarm.wire.address import Address
from swarm.wire.link import HANDSHAKE_SECONDS, Link
from swarm.wire.messages import Hello, Welcome
from swarm.wire.tls import Tls


def greet(workers: Sequence[Address | LocalWorker], tls: Tls, cleanup: ExitStack) -> tuple[list[Link], list[Device]]:
    def call(worker: Address | LocalWorker) -> tuple[Link, Device]:
        address, seconds = (
            (worker, HANDSHAKE_SECONDS) if isinstance(worker, Address) else (worker.address(), START_SECONDS)
        )
        link = Link.dial(address, tls, seconds)
        cleanup.callback(link.close)
        link.send(Hello(socket.gethostname()))
        device = replace(link.receive(Welcome, seconds).device, address=str(address))
        link.name = f"worker {device.name} ({address})"
        return link, device

    callers = ThreadPoolExecutor(len(workers))
    try:
        answers = list(callers.map(call, workers))
    finally:
        callers.shutdown(wait=False)
    return [link for link, _ in answers], [device for _, device in answers]
