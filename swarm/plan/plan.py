"""The plan: tensor, pipeline and data parallelism as values of one type."""

from collections.abc import Iterator
from dataclasses import dataclass

from swarm_kernels.backend import Capacity


@dataclass(frozen=True)
class Device:
    name: str
    address: str
    machine: str  # devices on one machine share its memory
    threads: int
    free_bytes: int  # of the machine
    limit_bytes: int | None  # of this worker alone
    routes: tuple[str, ...] = ()  # if it was found on several networks: its address on each, fastest first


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


@dataclass(frozen=True)
class Stage:
    """Devices that compute the same layers together, in rank order."""

    shares: tuple[Share, ...]


@dataclass(frozen=True)
class Replica:
    """One whole copy of the model."""

    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class Plan:
    devices: tuple[Device, ...]  # all that were considered, used or not
    replicas: tuple[Replica, ...]
    capacity: Capacity

    @property
    def context(self) -> int:
        return self.capacity.context

    @property
    def shares(self) -> Iterator[Share]:
        return (share for replica in self.replicas for stage in replica.stages for share in stage.shares)
