"""swarm-worker with several devices. The first is its own, and each other gets a process that ends with it."""

import json
import socket
import subprocess
import sys
import threading
from dataclasses import asdict, replace

from swarm.devices import all_devices, parse_devices, worker_name
from swarm.launch.child import exit_when_input_closes
from swarm.stored import Stored
from swarm.wire.address import PORT
from swarm_nodes.program import execute, new_app


def share_out(stored: Stored) -> list[Stored]:
    """The settings of each device's worker. Their ports are consecutive."""
    devices = all_devices() if stored.device is None else parse_devices(stored.device)
    machine, port = stored.name or socket.gethostname(), PORT if stored.port is None else stored.port
    names = [stored.name] if stored.name and len(devices) == 1 else [worker_name(machine, each) for each in devices]
    return [
        replace(stored, device=device, name=name, port=port and port + index)
        for index, (device, name) in enumerate(zip(devices, names, strict=True))
    ]


def start(stored: Stored) -> subprocess.Popen[bytes]:
    """It runs for as long as the result is kept."""
    process = subprocess.Popen([sys.executable, "-Pm", "swarm_nodes.cards"], stdin=subprocess.PIPE, bufsize=0)
    assert process.stdin
    process.stdin.write(json.dumps(asdict(stored)).encode() + b"\n")
    return process


def _serve() -> None:
    from swarm_nodes.daemon import serve

    stored = Stored(**json.loads(sys.stdin.readline() or sys.exit()))
    threading.Thread(target=exit_when_input_closes, daemon=True).start()
    serve(stored)


if __name__ == "__main__":
    app = new_app()
    app.command()(_serve)
    execute(app)
