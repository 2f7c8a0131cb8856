"""Workers on the root's own machine."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

from swarm.errors import WorkerError
from swarm.wire.address import Address
from swarm.worker.settings import WorkerSettings


class LocalWorker:
    """Not multiprocessing, which would run an unguarded script again. Its own group spares it the terminal's Ctrl-C."""

    def __init__(self, settings: WorkerSettings, key: bytes) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "swarm.launch.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.pid = self._process.pid
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"key": key.hex(), "settings": asdict(settings)}).encode() + b"\n")

    def address(self) -> Address:
        assert self._process.stdout
        if not (port := self._process.stdout.readline()):
            raise WorkerError(f"a local worker exited with status {self._process.wait()}: reinstall swarm")
        return Address("127.0.0.1", int(port))

    def close(self) -> None:
        with self._process:
            self._process.kill()
