"""A worker that serves one root after another, until it is told to stop."""

import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swarm.home import settings_folder
from swarm.pairing import key_was_changed
from swarm.sizes import parse_size
from swarm.stored import Stored, settings_file
from swarm.wire.address import PORT, Address
from swarm.wire.key import load_key
from swarm_nodes import cards, terminal
from swarm_nodes.listener import listen
from swarm_nodes.log import log_to_standard_error

if TYPE_CHECKING:
    from swarm.worker.server import Worker
    from swarm.worker.settings import WorkerSettings


def pause_file() -> Path:
    """While it exists, roots do without this device."""
    return settings_folder() / "paused"


def check(stored: Stored, *, port_too: bool = True) -> None:
    """Raises what starting with these settings would."""
    for each in cards.share_out(stored):
        _listen(each if port_too else replace(each, port=0)).close()
        _settings(each)


def serve(stored: Stored) -> None:
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: os._exit(0))  # an ordinary exit would free weights that kernels are reading
    stored, *others = cards.share_out(stored)
    listener, settings, key = _listen(stored), _settings(stored), load_key()
    _other_workers = list(map(cards.start, others))

    from swarm.worker.server import Worker

    worker, bound = Worker(settings, key, pause_file().exists), Address(*listener.getsockname()[:2])
    log_to_standard_error()
    name, threads, hardware = settings.name, worker.profile.threads, worker.profile.hardware.description
    if listener.family == socket.AF_INET and (stored.paired or not bound.is_loopback):
        _answer_searches(worker, key, bound)
    terminal.write(f"{name} is listening on {bound} (threads: {threads}, {hardware})\n")
    if worker.paused():
        terminal.say("It is paused, until `swarm-worker resume`.")
    if bound.is_loopback and not stored.paired:
        terminal.say(
            "Only this machine can reach it. To let others in, run the line that `swarm-root invite` prints; "
            "or add --host with an address of this device, and set the same SWARM_KEY on every device."
        )
    serving = ThreadPoolExecutor(1).submit(worker.serve, listener)
    while not wait([serving], timeout=0.5).done:  # on Windows, Ctrl-C can't end an endless wait
        if stored.paired and not settings_file().exists():
            terminal.say("Stopping, since this device has left the swarm.")
            os._exit(0)
        if stored.paired and key_was_changed(key):
            terminal.say("Restarting, since this device has a new key.")
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    serving.result()


def _settings(stored: Stored) -> "WorkerSettings":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy is imported: a worker has no use for its threads

    from swarm.worker.settings import WorkerSettings

    memory = None if stored.memory is None else parse_size(stored.memory)
    given: dict[str, Any] = {
        "name": stored.name,
        "threads": stored.threads,
        "memory_bytes": memory,
        "device": stored.device,
    }
    return WorkerSettings(**{name: value for name, value in given.items() if value is not None})


def _answer_searches(worker: "Worker", key: bytes, bound: Address) -> None:
    from swarm.worker.responder import Responder
    from swarm_tools.causes import WSL_NAT
    from swarm_tools.wsl import behind_wsl_nat

    if behind_wsl_nat():
        terminal.say(f"Warning: {WSL_NAT}")
    try:
        responder = Responder(key, bound, worker.settings.name)
    except OSError as error:
        terminal.say(f"Cannot use UDP port {PORT} ({error.strerror}), so roots must name this worker with --workers.")
    else:
        threading.Thread(target=responder.serve, args=[worker.busy_with, worker.paused], daemon=True).start()


def _listen(stored: Stored) -> socket.socket:
    host = stored.host or ("0.0.0.0" if stored.paired else "127.0.0.1")
    return listen(host, PORT if stored.port is None else stored.port)
