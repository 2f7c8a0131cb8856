"""How many workers a Ray cluster gets, and how large. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from swarm.devices import CPU, parse_devices
from swarm.errors import InputError
from swarm.options import Options
from swarm.sizes import parse_size, show_size

MAX_WORKERS = 64

Resources = Mapping[str, float]  # in Ray's terms: CPU, GPU, and memory in bytes


@dataclass(frozen=True)
class Demand:
    count: int | None
    threads: int | None
    memory_bytes: int | None
    cpus: bool
    gpus: bool

    @classmethod
    def of(cls, options: Options, nodes: Sequence[Resources]) -> "Demand":
        """By default a cluster gives its GPUs, or its CPUs if it has none."""
        if options.device is None:
            gpus = any(node.get("GPU") for node in nodes)
            cpus = not gpus
        else:
            devices = parse_devices(options.device)
            cpus, gpus = CPU in devices, devices != [CPU]
        if options.ray_workers and cpus and gpus:
            raise InputError("equal workers are all of one kind: leave out --ray-workers, or give one --device")
        if options.ray_workers and options.ray_workers > MAX_WORKERS:
            raise InputError(f"ray_workers cannot be {options.ray_workers}: the limit is {MAX_WORKERS} workers")
        memory = None if options.memory is None else parse_size(options.memory)
        return cls(options.ray_workers, options.threads, memory, cpus, gpus)

    def bundles(self, nodes: Sequence[Resources]) -> list[Resources]:
        """One for each worker, and none if these nodes cannot meet the demand."""
        cards = [self._cards(node) for node in nodes]
        bundles: list[Resources] = [{"CPU": 1, "GPU": 1}] * sum(cards)
        if self.cpus:
            rest = [{**node, "CPU": node.get("CPU", 0) - taken} for node, taken in zip(nodes, cards, strict=True)]
            bundles += self._equal(rest, self.count) if self.count else self._one_a_node(rest)
        return bundles[: self.count or MAX_WORKERS] if len(bundles) >= (self.count or 1) else []

    def __str__(self) -> str:
        each = {"CPU": 1, "GPU": 1} if not self.cpus else self._bundle(self.threads or 1)
        return f"{f'{self.count} workers, each' if self.count and self.count > 1 else 'a worker'} with {show(each)}"

    def _cards(self, node: Resources) -> int:
        """A CPU drives each."""
        return int(min(node.get("GPU", 0), node.get("CPU", 0))) if self.gpus else 0

    def _one_a_node(self, nodes: Sequence[Resources]) -> list[Resources]:
        sized = ((self._bundle(self.threads or max(1, int(node["CPU"]))), node) for node in nodes)
        return sorted((bundle for bundle, node in sized if _copies(bundle, node)), key=lambda bundle: -bundle["CPU"])

    def _equal(self, nodes: Sequence[Resources], count: int) -> list[Resources]:
        """The largest of which so many fit."""
        most = int(max((node["CPU"] for node in nodes), default=0))
        for bundle in map(self._bundle, [self.threads] if self.threads else range(most, 0, -1)):
            if sum(_copies(bundle, node) for node in nodes) >= count:
                return [bundle] * count
        return []

    def _bundle(self, cpus: int) -> Resources:
        return {"CPU": int(cpus)} | ({"memory": self.memory_bytes} if self.memory_bytes else {})


def show(resources: Resources) -> str:
    counts = [
        f"{resources[kind]:g} {kind}{'s' * (resources[kind] != 1)}" for kind in ("CPU", "GPU") if kind in resources
    ]
    memory = [f"{show_size(int(resources['memory']))} of memory"] if "memory" in resources else []
    return ", ".join(counts + memory)


def _copies(bundle: Resources, node: Resources) -> int:
    return int(min(node.get(kind, 0) // amount for kind, amount in bundle.items()))
