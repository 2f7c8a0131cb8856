"""The cost model: the time and memory of a layout. docs/planner.md gives the reasoning."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.survey import NEW_TOKENS, PROMPT_TOKENS, ROOT, Survey
from swarm.plan.work import CACHE, MACS, READS, SCRATCH, WEIGHTS, Floats, Work
from swarm.wire.mesh import ONE_HOP_BYTES

PIPELINE_ROWS = 64  # of a step through several stages: few, so that a prompt keeps them all busy

_STRAGGLING = 0.05  # the slowest of a group is this much later than its mean, for each doubling of the group
_THROTTLED_PACE = 0.5  # of its decoding speed, in a group: messages use up its quota too, and a wait saves none up
_SLEEPING_MESSAGES = 2  # a device under a quota sleeps at each all-reduce, and waking costs as much as a message
_STEP_MESSAGES = 3  # the Python in a worker's step and in the root's handling of it, counted in small messages

Group = tuple[int, ...]  # the devices of a stage


@dataclass(frozen=True)
class Part:
    """A stage, before it is cut into shares."""

    devices: Group
    layers: range
    weights: tuple[float, ...]  # shares are in proportion to these


Layout = tuple[Part, ...]


@dataclass(frozen=True)
class Times:
    prompt_seconds: float  # for the job's whole prompt
    computing_seconds: float  # for a decoded token
    network_seconds: float

    @property
    def token_seconds(self) -> float:
        return self.computing_seconds + self.network_seconds

    @property
    def job_seconds(self) -> float:
        return self.prompt_seconds + NEW_TOKENS * self.token_seconds


class Costs:
    def __init__(self, survey: Survey, work: Work) -> None:
        self.survey, self.work, self.links = survey, work, survey.link_table()
        self._sum_bytes = work.model.width * (4 if work.capacity.exact else 2)  # of one row's partial sums
        self.speeds, self.phases = cache(partial(crowded_speeds, survey)), cache(self._phases)
        self.network_seconds = cache(self._network_seconds)

    def memory_bytes(self, part: Part) -> Floats:
        amounts: Floats = self.phases(part).sum(axis=0)[:, [WEIGHTS, CACHE, SCRATCH]].sum(axis=1)
        return amounts + self.overhead_bytes(part.devices)

    def overhead_bytes(self, group: Group) -> float:
        """The runtime, and the partial sums of a step: each device's, and the frames that carry them."""
        return RUNTIME_BYTES + (len(group) + 4) * self.work.capacity.rows * self._sum_bytes

    def device_seconds(self, part: Part, layout: Layout) -> tuple[Floats, Floats]:
        """(phases, devices) for a prompt's token, when all stages work at once, and for a decoded one."""
        everyone = tuple(device for each in layout for device in each.devices)
        first, phases = everyone.index(part.devices[0]), self.phases(part)
        macs_per_second = self.speeds(everyone)[first : first + len(part.devices), 1]
        return phases[..., MACS] / macs_per_second, phases[..., READS] / self.speeds(part.devices)[:, 0]

    def times(self, layout: Layout) -> Times:
        """All stages take a step together, so each step of a prompt lasts as long as its slowest stage."""
        steps = math.ceil(PROMPT_TOKENS / self.rows(layout))
        rows, step_seconds, computing, network = PROMPT_TOKENS / steps, [], 0.0, 0.0
        for part in layout:
            group, count = part.devices, len(part.layers)
            prompt, token = (each.max(axis=1).sum() * straggling(group) for each in self.device_seconds(part, layout))
            step_seconds.append(rows * prompt + self.network_seconds(group, count, rows, part is layout[-1]))
            computing += token
            network += self.network_seconds(group, count, 1, part is layout[-1])
        beats = range(1, steps + len(layout))
        return Times(sum(max(step_seconds[max(0, beat - steps) : beat]) for beat in beats), computing, network)

    def rows(self, layout: Layout) -> int:
        return self.work.capacity.rows if len(layout) == 1 else PIPELINE_ROWS

    def _phases(self, part: Part) -> Floats:
        return self.work.phases(part.layers, part.weights)

    def _network_seconds(self, group: Group, layers: int, rows: float, last: bool) -> float:
        """Of one step: from the root, the all-reduces of each layer, and back."""
        round_trip, message, per_byte = self.links[:, ROOT, group]
        row_bytes = 4 * self.work.model.width
        carrying = rows * row_bytes * (per_byte.sum() + (0 if last else per_byte[0]))
        through_root = round_trip.max() + _STEP_MESSAGES * (message.max() + message.sum()) + carrying
        all_reduces = self.work.model.all_reduces * layers
        return float(through_root + all_reduces * self._all_reduce_seconds(group, rows * self._sum_bytes))

    def _all_reduce_seconds(self, group: Group, size_bytes: float) -> float:
        round_trip, message, per_byte = self.links[:, group][:, :, group]
        if any(self.survey.devices[each].throttled for each in group):
            message = message * _SLEEPING_MESSAGES
        one_hop = len(group) < 3 or size_bytes <= ONE_HOP_BYTES
        hops, size_bytes = (1, size_bytes) if one_hop else (2, size_bytes / len(group))
        return hops * float(round_trip.max() / 2 + (message + size_bytes * per_byte).sum(axis=1).max())


def crowded_speeds(survey: Survey, devices: Group) -> Floats:
    """(devices, 2): bytes and multiplications a second. A machine's workers together get no more than it has."""
    speeds = np.array(
        [(survey.speeds[each].read_bytes_per_second, survey.speeds[each].macs_per_second) for each in devices]
    )
    machines = defaultdict[str, list[int]](list)
    for rank, device in enumerate(devices):
        machines[survey.devices[device].machine].append(rank)
        if survey.devices[device].throttled and len(devices) > 1:
            speeds[rank, 0] *= _THROTTLED_PACE
    for machine, ranks in machines.items():
        if len(ranks) > 1 and (whole := survey.machines.get(machine)):
            limit = np.array([whole.read_bytes_per_second, whole.macs_per_second])
            speeds[ranks] *= np.minimum(1, limit / speeds[ranks].sum(axis=0))
    return speeds


def straggling(group: Sequence[int]) -> float:
    return 1 + _STRAGGLING * math.log2(len(group))
