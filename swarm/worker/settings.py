"""A worker's options."""

import os
import socket
from dataclasses import dataclass, field

from swarm.devices import CPU, check_device
from swarm.errors import InputError
from swarm_kernels.cpu.isa import Isa, available

MAX_THREADS = 1024


@dataclass(frozen=True)
class WorkerSettings:
    name: str = field(default_factory=socket.gethostname)
    threads: int | None = None  # None lets the worker pick
    memory_bytes: int | None = None
    device: str = CPU
    wanted: bool = True  # False for a card that is there by default, and so may be left out if it refuses

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise InputError(f"threads cannot be {self.threads}: give a number from 1 to {MAX_THREADS}")
        if self.memory_bytes is not None and not 0 < self.memory_bytes < 1 << 63:
            raise InputError(f"memory cannot be {self.memory_bytes} bytes: give a size such as 2GiB")


def chosen_isa() -> Isa:
    """The best instruction set, unless SWARM_ISA names another."""
    choices = {each.name: each for each in available()}
    name = os.environ.get("SWARM_ISA", "").lower() or next(iter(choices))
    if name not in choices:
        raise InputError(f"SWARM_ISA cannot be {name!r} on this CPU: choose from {', '.join(choices)}")
    return choices[name]
