"""A worker's options."""

import os
import re
import socket
from dataclasses import dataclass, field

from swarm.errors import InputError
from swarm_kernels.cpu.isa import Isa, available

MAX_THREADS = 1024


@dataclass(frozen=True)
class WorkerSettings:
    name: str = field(default_factory=socket.gethostname)
    threads: int | None = None  # None lets the worker pick
    memory_bytes: int | None = None
    device: str = "cpu"
    wanted: bool = True  # False for a card that is there by default, and so may be left out if it refuses

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|cuda:(0|[1-9][0-9]{0,2})", self.device):
            raise InputError(f"device cannot be {self.device!r}: give cpu, or a card's number as in cuda:0")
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
