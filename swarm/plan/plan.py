"""The plan: tensor, pipeline and data parallelism as values of one type."""

from collections.abc import Iterator
from dataclasses import dataclass

from swarm_kernels.backend import Capacity


@dataclass(frozen=True)
class Pool:
    """Memory that several workers may draw on: a machine's, or a cgroup's."""

    owner: str
    free_bytes: int


@dataclass(frozen=True)
class Device:
    name: str
    address: str
    machine: str  # devices on one machine share its cores and memory bandwidth
    threads: int
    pools: tuple[Pool, ...]
    limit_bytes: int | None = None  # of this worker alone
    held_bytes: int = 0  # what it has already taken from its pools, and so can count on
    free_disk_bytes: int = 0
    setup: str = ""  # changes with anything that its speed depends on
    busy: bool = False
    duty: float = 1.0  # the part of the time for which a quota lets its threads run
    kind: str = ""  # the same for devices that should be equally fast with as many threads
    routes: tuple[str, ...] = ()  # if it was found on several networks: its address on each, fastest first

    @property
    def memory_bytes(self) -> int:
        """What its process may grow to, if it is the only one in its pools."""
        free = min(pool.free_bytes for pool in self.pools) + self.held_bytes
        return min(free, self.limit_bytes or free)


@dataclass(frozen=True)
class LayerShare:
    heads: range  # query heads; the KV heads that they read come with them
    columns: range  # of the feed-forward block


@dataclass(frozen=True)
class Share:
    """What one device computes."""

    device: int  # an index into Plan.devices
    first_layer: int
    layers: tuple[LayerShare, ...]
    vocabulary: range  # empty before the last stage

    @property
    def layer_numbers(self) -> range:
        return range(self.first_layer, self.first_layer + len(self.layers))

    @property
    def has_heads(self) -> bool:
        return any(layer.heads for layer in self.layers)


@dataclass(frozen=True)
class Stage:
    """Devices that compute the same layers together, in rank order."""

    shares: tuple[Share, ...]


@dataclass(frozen=True)
class Replica:
    """One whole copy of the model."""

    stages: tuple[Stage, ...]
    tokens_per_second: float = 1.0  # with full steps, as predicted; replicas get requests in proportion


@dataclass(frozen=True)
class DeviceForecast:
    weight_bytes: int = 0
    memory_bytes: int = 0  # the whole process, with one sequence of the full context
    prefill_seconds: float = 0.0  # of computing, for each token
    decode_seconds: float = 0.0
    reason: str = ""  # why it is left out


@dataclass(frozen=True)
class Forecast:
    prefill_tokens_per_second: float
    decode_tokens_per_second: float
    devices: tuple[DeviceForecast, ...]  # in the order of Plan.devices


@dataclass(frozen=True)
class Plan:
    devices: tuple[Device, ...]  # all that were considered, used or not
    replicas: tuple[Replica, ...]
    capacity: Capacity
    forecast: Forecast | None = None  # if the devices were measured

    @property
    def context(self) -> int:
        return self.capacity.context

    @property
    def stages(self) -> Iterator[Stage]:
        return (stage for replica in self.replicas for stage in replica.stages)

    @property
    def shares(self) -> Iterator[Share]:
        return (share for stage in self.stages for share in stage.shares)
