"""What a running swarm says of itself."""

from dataclasses import dataclass
from typing import Literal

from swarm.plan.plan import Share

DeviceState = Literal["working", "left out", "joining", "lost", "paused", "busy", "other version"]
SwarmState = Literal["ready", "recovering", "failed", "closed"]


@dataclass(frozen=True)
class DeviceStatus:
    """Its figures are those of its last heartbeat, so at most half a second old."""

    name: str
    address: str
    state: DeviceState
    reason: str = ""  # why it is not working
    phase: str = ""  # idle, measuring, finishing, loading, compiling, connecting, computing or waiting
    share: Share | None = None
    weight_bytes: int = 0
    memory_bytes: int = 0
    computing_seconds: float = 0.0  # since the swarm started
    waiting_seconds: float = 0.0  # for other devices' partial sums
    round_trip_seconds: float = 0.0  # of a heartbeat


@dataclass(frozen=True)
class Status:
    state: SwarmState  # while it is recovering, requests wait; while it has failed, they are refused
    reason: str  # why it is not ready
    devices: tuple[DeviceStatus, ...]  # all that it knows of, in an order that lasts
    running_requests: int = 0
    queued_requests: int = 0
    prompt_tokens: int = 0  # computed since the swarm started, so without those found in the KV cache
    generated_tokens: int = 0
    recoveries: int = 0  # how often it has moved to another plan
