"""Servers on this machine, each held to a core."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from bench.lab import SWARM_WORKER, background, pinned


def wait_for(host: str, port: int) -> None:
    for _ in range(600):
        with suppress(OSError), socket.create_connection((host, port), 1):
            return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on {host}:{port}")


@contextmanager
def servers(command: Callable[[int], Sequence[object]], cores: Sequence[int]) -> Iterator[str]:
    """Runs `command(port)` once on each core, and yields the addresses."""
    with ExitStack() as running:
        ports = []
        for core in cores:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                ports.append(probe.getsockname()[1])
            running.enter_context(background(*pinned([core]), *command(ports[-1])))
            wait_for("127.0.0.1", ports[-1])
        yield ",".join(f"127.0.0.1:{port}" for port in ports)


def swarm_worker(port: int) -> Sequence[object]:
    return SWARM_WORKER, "--host", "127.0.0.1", "--port", port, "--threads", 1, "--name", port
