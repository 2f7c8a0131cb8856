"""What a worker computes on: its machine's CPU, or one graphics card."""

from typing import Any, Protocol

from swarm import machine
from swarm.devices import CPU
from swarm.home import cache_folder
from swarm.plan.plan import Pool
from swarm.worker.timing import Trial
from swarm_kernels.backend import Backend
from swarm_kernels.cpu.backend import CpuBackend
from swarm_kernels.cpu.isa import Isa


class Hardware(Protocol):
    """Memory means that which holds the weights."""

    @property
    def description(self) -> str: ...

    @property
    def trial(self) -> Trial: ...

    def backend(self, threads: int) -> Backend[Any, Any]: ...

    def pools(self) -> tuple[Pool, ...]: ...

    def used_bytes(self) -> int: ...

    def held_bytes(self) -> int: ...


class Cpu:
    trial = Trial(width=2048, prompt_rows=128, weight_bytes=256 << 20)
    pools = staticmethod(machine.pools)
    used_bytes, held_bytes = staticmethod(machine.used_bytes), staticmethod(machine.held_bytes)

    def __init__(self, isa: Isa) -> None:
        self._isa, self.description = isa, f"instruction set: {isa.name}"

    def backend(self, threads: int) -> CpuBackend:
        return CpuBackend(threads, self._isa, cache_folder("kernels"))


def open_hardware(device: str, isa: Isa) -> Hardware:
    if device == CPU:
        return Cpu(isa)
    from swarm.worker.gpu import Gpu

    return Gpu(device, Cpu(isa))
