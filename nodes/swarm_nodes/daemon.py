"""A worker that serves one root after another, until it is told to stop."""

import errno
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from swarm.errors import InputError
from swarm.wire.address import Address
from swarm_nodes import terminal


def serve(address: Address, **settings: Any) -> None:
    """The keywords are the fields of `WorkerSettings`."""
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: os._exit(0))  # an ordinary exit would free weights that kernels are reading
    listener = _listen(address)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy is imported: a worker has no use for its threads

    from swarm.wire.key import load_key
    from swarm.worker.server import Worker
    from swarm.worker.settings import WorkerSettings

    worker, bound = Worker(WorkerSettings(**settings), load_key()), Address(*listener.getsockname()[:2])
    _log_to_standard_error()
    name, threads = worker.settings.name, worker.settings.threads
    terminal.write(f"{name} is listening on {bound} (threads: {threads}, instruction set: {worker.isa.name})\n")
    if bound.is_loopback:
        terminal.say(
            "Only this machine can reach it. To let others in, add --host with an address of this device "
            "(or 0.0.0.0), and set the same SWARM_KEY on every device."
        )
    serving = ThreadPoolExecutor(1).submit(worker.serve, listener)
    while not wait([serving], timeout=0.5).done:  # on Windows, Ctrl-C can't end an endless wait
        pass
    serving.result()


def _listen(address: Address) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"{address} is in use: stop what listens there, or choose another --port") from None
        cause = error.strerror
    except UnicodeError:
        cause = "not a host name"
    raise InputError(f"cannot listen on {address} ({cause}): give --host an address of this device, and check --port")


class _HarmlessFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return terminal.harmless(super().format(record))


def _log_to_standard_error() -> None:
    handler, log = logging.StreamHandler(), logging.getLogger("swarm")
    handler.setFormatter(_HarmlessFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
