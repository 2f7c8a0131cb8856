"""The options of everything that takes a model."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from swarm.errors import InputError
from swarm.sizes import parse_size
from swarm.wire.address import Address
from swarm.worker import machine
from swarm.worker.settings import WorkerSettings

Quant = Literal["auto", "q4", "q8", "none"]
Split = Literal["auto", "tensor", "pipeline"]
Speculate = Literal["auto", "off"]
Replicas = int | Literal["auto"]
MAX_LOCAL_WORKERS = 64


def check_count(name: str, value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1):
        raise InputError(f"{name} cannot be {value!r}: give a whole number from 1 up")


@dataclass(frozen=True)
class Options:
    workers: str | Sequence[str] | None = None
    local: int | None = None
    threads: int | None = None
    memory: int | str | None = None
    ray: str | None = None
    split: Split = "auto"
    quant: Quant = "auto"
    lora: str | os.PathLike[str] | None = None
    context: int | None = None
    replicas: Replicas = 1
    speculate: Speculate = "auto"
    draft: str | os.PathLike[str] | None = None
    profile: bool = False

    def __post_init__(self) -> None:
        for name in "local", "threads", "context":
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

    def members(self) -> list[Address | WorkerSettings]:
        """The workers to dial, and those to start."""
        given = ["local"] * (self.local or 1) if self.workers is None else self.workers
        names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]
        if not names:
            raise InputError("the list of workers is empty: name at least one, or leave the option out")
        local = names.count("local")
        threads = int(self.threads or max(1, machine.cores() // local)) if self.threads or local > 1 else None
        memory = None if self.memory is None else parse_size(self.memory)
        titles = (f"local-{number + 1}" if local > 1 else socket.gethostname() for number in range(local))
        members = [WorkerSettings(next(titles), threads, memory) if n == "local" else Address.parse(n) for n in names]
        return list(dict.fromkeys(members))
