"""The options of everything that takes a model."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal, get_args

from swarm import machine
from swarm.arguments import check_count
from swarm.devices import CPU, all_devices, parse_devices, worker_name
from swarm.errors import InputError
from swarm.sizes import parse_size
from swarm.wire.address import Address
from swarm.worker.settings import WorkerSettings

Quant = Literal["auto", "q4", "q8", "none"]
Split = Literal["auto", "tensor", "pipeline"]
Speculate = Literal["auto", "off"]
Replicas = int | Literal["auto"]
MAX_LOCAL_WORKERS = 64


@dataclass(frozen=True)
class Options:
    workers: str | Sequence[str] | None = None
    local: int | None = None
    threads: int | None = None
    memory: int | str | None = None
    device: str | Sequence[str] | None = None
    ray: str | None = None
    ray_workers: int | None = None
    split: Split = "auto"
    quant: Quant = "auto"
    lora: str | os.PathLike[str] | None = None
    context: int | None = None
    replicas: Replicas = 1
    speculate: Speculate = "auto"
    draft: str | os.PathLike[str] | None = None
    profile: bool = False

    def __post_init__(self) -> None:
        for name in "local", "ray_workers", "threads", "context":
            check_count(name, getattr(self, name))
        for name, choices in ("split", get_args(Split)), ("quant", get_args(Quant)), ("speculate", get_args(Speculate)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} cannot be {value!r}: choose from {', '.join(choices)}")
        if not isinstance(self.lora, str | os.PathLike | None):
            raise InputError(f"lora cannot be {self.lora!r}: give the folder of one adapter")
        if self.replicas != "auto":
            check_count("replicas", self.replicas or 0)
        if self.draft is not None and self.replicas not in (1, "auto"):
            raise InputError("a draft model serves one replica: leave out draft, or replicas")
        if self.draft is not None and self.speculate == "off":
            raise InputError("a draft model is of no use with speculate off: leave one of them out")
        listed = isinstance(self.workers, Sequence) and all(isinstance(name, str) for name in self.workers)
        if self.workers is not None and not listed:
            raise InputError(f"workers cannot be {self.workers!r}: give a list of strings such as HOST:PORT")
        if self.local and self.workers is not None:
            raise InputError("local and workers exclude each other: add `local` to the list of workers instead")
        if self.local and self.local > MAX_LOCAL_WORKERS:
            raise InputError(f"local cannot be {self.local}: the limit is {MAX_LOCAL_WORKERS} workers")
        if self.device is not None:
            parse_devices(self.device)
        if self.ray is not None and not (isinstance(self.ray, str) and self.ray):
            raise InputError(f"ray cannot be {self.ray!r}: give the HOST:PORT of the cluster's head, or auto")
        if self.ray and (self.local or self.workers is not None):
            raise InputError("ray excludes local and workers: choose the number of its workers with --ray-workers")
        if self.ray_workers and not self.ray:
            raise InputError("ray_workers needs a cluster: give ray too")

    @property
    def in_equal_shares(self) -> bool:
        """Workers that were counted out are all used, and get the same plan every time."""
        return bool(self.local or self.ray_workers)

    def members(self) -> list[Address | WorkerSettings]:
        """The workers to dial, and those to start."""
        given = ["local"] * (self.local or 1) if self.workers is None else self.workers
        names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]
        if not names:
            raise InputError("the list of workers is empty: name at least one, or leave the option out")
        here = iter(self._local_workers(names.count("local")))
        members = [next(here) if name == "local" else Address.parse(name) for name in names]
        return [*dict.fromkeys(members), *here]

    def _local_workers(self, count: int) -> list[WorkerSettings]:
        """A lone `local` is a worker for each of this machine's devices. Counted workers take the devices in turn."""
        named, is_counted = self.device is not None, bool(self.local) or count != 1
        devices = parse_devices(self.device) if self.device is not None else [CPU] if is_counted else all_devices()
        if named and is_counted and count < len(devices):
            remedy = "raise local" if self.local else "add `local` to the list of workers"
            raise InputError(f"there are more devices than workers on this machine: {remedy}")
        devices = list(islice(cycle(devices), count)) if is_counted else devices
        cpus, memory = devices.count(CPU), None if self.memory is None else parse_size(self.memory)
        threads = int(self.threads or max(1, machine.cores() // cpus)) if self.threads or cpus > 1 else None
        machines = [f"local-{n + 1}" if count > 1 else socket.gethostname() for n in range(len(devices))]
        return [
            WorkerSettings(worker_name(name, device), threads, memory, device, wanted=named or device == CPU)
            for name, device in zip(machines, devices, strict=True)
        ]
