"""What the planner knows of the devices and the links between them."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from swarm.plan.plan import Device

ROOT = -1  # stands for the root where a device's index would
PROMPT_TOKENS, NEW_TOKENS = 500, 300  # the job whose time a plan minimises


@dataclass(frozen=True)
class Speed:
    read_bytes_per_second: float  # of weights, when decoding
    macs_per_second: float  # on a prompt

    def job_seconds(self, read_bytes: float, macs: float) -> float:
        """Given what one token takes."""
        return NEW_TOKENS * read_bytes / self.read_bytes_per_second + PROMPT_TOKENS * macs / self.macs_per_second


@dataclass(frozen=True)
class LinkSpeed:
    round_trip_seconds: float
    message_seconds: float  # of a core, to send one small message and receive one during a step
    bytes_per_second: float


ASSUMED_SPEED = Speed(5e9, 30e9)  # of a device that was not timed
ASSUMED_LINK = LinkSpeed(50e-6, 15e-6, 1e9)
UNREACHABLE = LinkSpeed(3600.0, 1.0, 1.0)


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...]
    speeds: tuple[Speed, ...]  # of each device, working alone
    links: Mapping[tuple[int, int], LinkSpeed]  # enough pairs to connect all, the root too
    machines: Mapping[str, Speed] = field(default_factory=dict)  # of those with several devices, all working at once

    @classmethod
    def of_equals(cls, devices: Sequence[Device]) -> Self:
        """In place of measuring."""
        links = {(ROOT, index): ASSUMED_LINK for index in range(len(devices))}
        return cls(tuple(devices), (ASSUMED_SPEED,) * len(devices), links)

    def link_table(self) -> NDArray[np.float64]:
        """(round trip, message, seconds a byte) by two ends, of which the root is the last.

        A pair that was not measured is taken to be as good as the worst link on the best path between the two.
        """
        ends = len(self.devices) + 1
        known = np.full((3, ends, ends), np.inf)
        known[:, range(ends), range(ends)] = 0
        for (one, other), link in self.links.items():
            round_trip, message, rate = astuple(link)
            known[:, one, other] = known[:, other, one] = round_trip, message, 1 / rate
        best = known
        for via in range(ends):
            best = np.minimum(best, np.maximum(best[:, :, via, None], best[:, None, via]))
        return np.where(np.isfinite(known), known, best)
