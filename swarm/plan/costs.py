"""The cost model: the time and memory of a layout. docs/planner.md gives the reasoning."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.survey import NEW_TOKENS, PROMPT_TOKENS, Survey
from swarm.plan.traffic import Group, Traffic
from swarm.plan.work import ATTENTION, CACHE, FEED_FORWARD, MACS, READS, SCRATCH, WEIGHTS, Floats, Work
from swarm.wire.routes import is_halved

PIPELINE_ROWS = 64  # of a step through several stages: few, so that a prompt keeps them all busy

_CLEAR_GAIN = 0.95  # of a job's time
_HALVING_BYTES = 10_000_000  # a second program and a thread, for the halves of a large step
_HIDDEN = 0.8  # of the time of sums that travel beside computing; TLS and TCP take the rest from the same cores
_HALVING_LOGITS = 2 / 3  # more: the second program's, and those of both together
_SAVED = 0.85  # of the quota that a device leaves unused while the lead attends; a period that ends takes the rest
_STRAGGLING = 0.05  # the slowest of a group is this much later than its mean, for each doubling of the group
_THROTTLED_PACE = 0.5  # of its decoding speed, if each all-reduce waits for it: messages use up its quota too


@dataclass(frozen=True)
class Part:
    """A stage, before it is cut into shares."""

    devices: Group
    layers: range
    weights: tuple[float, ...]  # shares are in proportion to these
    lead: int | None = None  # the rank that has all the heads, if they are not shared out
    cramped: bool = False  # it lacks the memory to halve its steps, so it takes short ones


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

    def beats(self, other: "Times", slack: float) -> bool:
        """Neither on prompts nor when decoding is it slower, and it gains more than a prediction may be off by."""
        slowest = max(self.prompt_seconds / other.prompt_seconds, self.token_seconds / other.token_seconds)
        return slowest <= 1 + slack and self.job_seconds / other.job_seconds <= _CLEAR_GAIN + slack


class Costs:
    def __init__(self, survey: Survey, work: Work) -> None:
        self.survey, self.work, self.traffic = survey, work, Traffic(survey, work)
        self.speeds, self.phases = cache(partial(crowded_speeds, survey)), cache(self._phases)
        self.lockstep_speeds = cache(self._lockstep_speeds)

    def memory_bytes(self, part: Part) -> Floats:
        amounts: Floats = self.phases(part).sum(axis=0)[:, [WEIGHTS, CACHE, SCRATCH]].sum(axis=1)
        if self.halves(part):
            amounts = amounts + _HALVING_BYTES + _HALVING_LOGITS * self.phases(part)[-1, :, SCRATCH]
        return amounts + self.overhead_bytes(part.devices)

    def halves(self, part: Part) -> bool:
        return len(part.layers) == len(self.work.model.layers) and is_halved(len(part.devices), self.rows((part,)))

    def overhead_bytes(self, group: Group) -> float:
        """The runtime, and the partial sums of a step: each device's, and the frames that carry them."""
        return RUNTIME_BYTES + (len(group) + 4) * self.work.capacity.rows * self.traffic.sum_bytes

    def device_seconds(self, part: Part, layout: Layout) -> tuple[Floats, Floats]:
        """(phases, devices) for a prompt's token, when all stages work at once, and for a decoded one."""
        everyone = tuple(device for each in layout for device in each.devices)
        first, phases = everyone.index(part.devices[0]), self.phases(part)
        macs_per_second = self.speeds(everyone)[first : first + len(part.devices), 1]
        if part.lead is None:
            return phases[..., MACS] / macs_per_second, phases[..., READS] / self.lockstep_speeds(part.devices)[:, 0]
        speeds = np.repeat([self.speeds(part.devices)], len(phases), axis=0)
        speeds[ATTENTION] = self.speeds((part.devices[part.lead],))  # the others rest meanwhile
        speeds[FEED_FORWARD] = self.block_speeds(part.devices, part.lead)
        return phases[..., MACS] / speeds[..., 1], phases[..., READS] / speeds[..., 0]

    def block_speeds(self, group: Group, lead: int) -> Floats:
        """On feed-forward blocks. A device under a quota saves it up while the lead attends, and so is quicker here."""
        speeds, duties = self.speeds(group), np.array([[self.survey.devices[each].duty] for each in group])
        duties[lead] = 1
        attending = _SAVED * self.work.attention / speeds[lead]
        blocks = (self.work.block - attending * speeds.sum(axis=0, where=duties < 1)) / speeds.sum(axis=0)
        quickened: Floats = speeds / np.maximum(duties, blocks / (blocks + attending))
        return quickened

    def times(self, layout: Layout) -> Times:
        """All stages take a step together, so each step of a prompt lasts as long as its slowest stage."""
        steps = math.ceil(PROMPT_TOKENS / self.rows(layout))
        rows, step_seconds, computing, network = PROMPT_TOKENS / steps, [], 0.0, 0.0
        for part in layout:
            prompt, token = self.device_seconds(part, layout)
            busy, waiting = self._decoding(part, token, last := part is layout[-1])
            step_seconds.append(self._prompt_step_seconds(part, rows * prompt, rows, last))
            computing, network = computing + busy, network + waiting
        beats = range(1, steps + len(layout))
        return Times(sum(max(step_seconds[max(0, beat - steps) : beat]) for beat in beats), computing, network)

    def rows(self, layout: Layout) -> int:
        return self.work.capacity.rows if len(layout) == 1 and not layout[0].cramped else PIPELINE_ROWS

    def _phases(self, part: Part) -> Floats:
        return self.work.phases(part.layers, part.weights, part.lead)

    def _prompt_step_seconds(self, part: Part, seconds: Floats, rows: float, last: bool) -> float:
        """In a large step, one half's sums travel while the other half is computed."""
        group, layers, traffic = part.devices, len(part.layers), self.traffic
        if not is_halved(len(group), rows):
            return _slowest(part, seconds) + traffic.step_seconds(group, layers, rows, last)
        sums = 2 * layers * traffic.all_reduce_seconds(group, rows / 2) * np.array([1, self.work.model.all_reduces - 1])
        hidden = np.minimum(sums, [seconds[each].max(axis=1).sum() for each in (ATTENTION, FEED_FORWARD)]).sum()
        network = traffic.step_seconds(group, 0, rows, last) + float(sums.sum() - _HIDDEN * hidden)
        return _slowest(part, seconds) + network

    def _decoding(self, part: Part, seconds: Floats, last: bool) -> tuple[float, float]:
        """A token's time in computing, and on the network. Messages to and from a lead travel while it computes."""
        group, layers, traffic = part.devices, len(part.layers), self.traffic
        if part.lead is None:
            return _slowest(part, seconds), traffic.step_seconds(group, layers, 1, last)
        blocks = seconds[FEED_FORWARD].sum(axis=0)
        errands = (blocks + layers * traffic.errand_seconds(group, part.lead)).max() - blocks.max()
        further = (self.work.model.all_reduces - 2) * layers * traffic.all_reduce_seconds(group, 1)
        return _slowest(part, seconds), traffic.step_seconds(group, 0, 1, last) + errands + further

    def _lockstep_speeds(self, group: Group) -> Floats:
        """For devices that share out the heads too."""
        slowed = [len(group) > 1 and self.survey.devices[each].duty < 1 for each in group]
        return self.speeds(group) * np.where(np.outer(slowed, (True, False)), _THROTTLED_PACE, 1)


def _slowest(part: Part, seconds: Floats) -> float:
    """Of (phases, devices). A lead sets the pace, so only the others can be late."""
    late = np.where(np.arange(len(part.devices)) == part.lead, 1, straggling(part.devices))
    return float((seconds * late).max(axis=1).sum())


def crowded_speeds(survey: Survey, devices: Group) -> Floats:
    """(devices, 2): bytes and multiplications a second. A machine's workers together get no more than it has."""
    speeds = np.array(
        [(survey.speeds[each].read_bytes_per_second, survey.speeds[each].macs_per_second) for each in devices]
    )
    machines = defaultdict[str, list[int]](list)
    for rank, device in enumerate(devices):
        machines[survey.devices[device].machine].append(rank)
    for machine, ranks in machines.items():
        if len(ranks) > 1 and (whole := survey.machines.get(machine)):
            limit = np.array([whole.read_bytes_per_second, whole.macs_per_second])
            speeds[ranks] *= np.minimum(1, limit / speeds[ranks].sum(axis=0))
    return speeds


def straggling(group: Sequence[int]) -> float:
    return 1 + _STRAGGLING * math.log2(len(group))
