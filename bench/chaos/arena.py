"""A root and three workers, each on a host of its own."""

import json
import os
import random
import select
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.lab import SWARM_WORKER
from swarm.home import cache_folder
from tests.support.network import Host, network

WORKERS = 3
_HANG_SECONDS = 180


class Node:
    """A host and its one program."""

    def __init__(self, host: Host, cleanup: ExitStack, *command: object) -> None:
        self.host, self._cleanup, self._command = host, cleanup, [*host.prefix, *map(str, command)]
        (host.home / "cache").mkdir(parents=True)
        (host.home / "cache/kernels").symlink_to(cache_folder("kernels").resolve())
        self.start()

    def start(self) -> None:
        log = self._cleanup.enter_context((self.host.home / "log").open("a"))
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "bufsize": 0}
        environment = os.environ | self.host.environment | {"SWARM_KEY": "c4" * 32}
        # Linux shares the CPU out by session, and each of these stands for a machine.
        self.process = subprocess.Popen(self._command, env=environment, start_new_session=True, **pipes)
        self._cleanup.enter_context(self.process)
        self._cleanup.callback(self.process.kill)

    def read_line(self) -> bytes:
        if not select.select([self.process.stdout], [], [], _HANG_SECONDS)[0]:
            raise TimeoutError(f"{self._command} hangs")
        if not (line := self.process.stdout.readline()):
            raise RuntimeError((self.host.home / "log").read_text()[-2000:])
        return bytes(line)

    def units(self) -> list[Path]:
        return sorted(self.host.home.glob("cache/units/" + "?" * 32))


class Arena:
    def __init__(self, cleanup: ExitStack, folder: Path, model: Path, seed: str) -> None:
        lan, self.random = cleanup.enter_context(network(folder)), random.Random(seed)
        self.workers = [
            Node(host, cleanup, SWARM_WORKER, "--host", host.address, "--name", f"w{number}", "--threads", 1)
            for number, host in enumerate([lan.host() for _ in range(WORKERS)])
        ]
        addresses = [worker.host.address for worker in self.workers]
        self.root = Node(lan.host(), cleanup, sys.executable, "-m", "bench.chaos.root", model, seed, *addresses)
        for worker in self.workers:
            worker.read_line()

    def call(self, method: str) -> Any:
        self.root.process.stdin.write(f"{method}\n".encode())
        return json.loads(self.root.read_line())

    def wait_for(self, condition: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        deadline = time.monotonic() + _HANG_SECONDS
        while not condition(status := self.call("status")):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the swarm hangs: {status}")
            time.sleep(0.1)
        return dict(status)

    def wait_for_tokens(self) -> None:
        before = self.wait_for(lambda status: status["state"] == "ready")["generated_tokens"]
        self.wait_for(lambda status: status["generated_tokens"] >= before + 8)

    def wait_for_recovery(self) -> None:
        self.wait_for(lambda status: status["faults"])
        self.wait_for_tokens()

    def others(self, worker: Node) -> list[Node]:
        return [each for each in self.workers if each is not worker]
