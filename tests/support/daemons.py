"""Real worker processes for tests to dial."""

import os
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from unittest.mock import patch

import psutil

from swarm.launch.local import LocalWorker
from swarm.wire.address import Address
from swarm.wire.key import load_key
from swarm.worker.settings import WorkerSettings


@dataclass(frozen=True)
class Daemon:
    name: str
    address: Address
    process: psutil.Process


@contextmanager
def daemon(name="daemon", *, threads=1, memory=None, home=None, key=None):
    """A worker on loopback that outlives its roots. By default it shares the test run's home and key."""
    key = key or load_key()
    with patch.dict(os.environ, {"SWARM_HOME": str(home)} if home else {}):
        worker = LocalWorker(WorkerSettings(name, threads, memory), key)
    with closing(worker):
        yield Daemon(name, worker.address(), psutil.Process(worker.pid))


def addresses(*daemons):
    return [str(each.address) for each in daemons]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE  # an orphan, in a container where nothing reaps them
    return True


def wait_until(condition):
    """For what another process does in its own time. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
