"""Gives the groups of a grouping their layers, and their devices shares that fit."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from swarm.plan.costs import Costs, Layout, Part, straggling
from swarm.plan.groupings import Grouping
from swarm.plan.memory import rooms
from swarm.plan.survey import NEW_TOKENS, PROMPT_TOKENS
from swarm.plan.traffic import Group
from swarm.plan.work import CACHE, MACS, READS, SCRATCH, WEIGHTS, Floats

_FITTING_TRIES = 10


class Layouts:
    def __init__(self, costs: Costs) -> None:
        self._costs, work = costs, costs.work
        self._layer_count, self._tail = len(work.model.layers), work.model.last_stage_layers
        self._layer_bytes = (work.layers[WEIGHTS] + work.layers[CACHE]) / self._layer_count
        self._vocabulary_bytes = work.vocabulary[WEIGHTS] + work.vocabulary[SCRATCH]
        self._rooms, self._rates = cache(self._rooms_of), cache(self._jobs_per_second)
        self._fit, self._alone_seconds = cache(self._fit_part), cache(self._whole_model_seconds)

    def of(self, grouping: Grouping) -> Iterator[Layout]:
        """The last stage also holds the vocabulary, so it is the fastest group or the roomiest."""
        groups, room = self._in_order(grouping)
        if len(groups) - 1 + self._tail > self._layer_count:
            return
        for last in dict.fromkeys([groups[-1], max(reversed(groups), key=lambda group: sum(room[group]))]):
            for balanced in (True, False)[: len(groups)]:
                if layout := self._fill([*(group for group in groups if group != last), last], room, balanced):
                    yield layout

    def led(self, group: Group) -> Layout | None:
        """One stage whose quickest device has all the heads.

        Each other device gets the columns that it can finish before the lead does, both when decoding and on a prompt.
        """
        costs, lead = self._costs, int(self._rates(group).argmax())
        (reads, macs), errands = costs.block_speeds(group, lead).T, costs.traffic.errand_seconds(group, lead)
        block_bytes, _ = costs.work.block
        seconds = (block_bytes + reads @ errands) / reads.sum()
        if len(group) < 2 or seconds <= errands.max():
            return None
        decoding = reads * (seconds - errands)
        weights = np.minimum(decoding / decoding[lead], macs / macs[lead]) / straggling(group)
        weights[lead] = 1
        return self.refit((Part(group, range(self._layer_count), tuple(weights.tolist()), lead),))

    def refit(self, layout: Layout) -> Layout | None:
        """The same, with shares moved only as far as memory now demands."""
        room = self.room([part.devices for part in layout])
        parts = tuple(filter(None, (self._fit(part, room[part.devices]) for part in layout)))
        return parts if len(parts) == len(layout) else None

    def part(self, group: Group, layers: range) -> Part:
        return Part(group, layers, tuple(self._rates(group).tolist()))

    def room(self, groups: Sequence[Group]) -> dict[Group, tuple[float, ...]]:
        room = self._rooms(tuple(sorted(device for group in groups for device in group)))
        return {group: tuple(map(room.__getitem__, group)) for group in groups}

    def rough_seconds(self, grouping: Grouping) -> float:
        """A quick guess at the job's time, for choosing what to lay out. The fastest groups are filled first."""
        groups, room = self._in_order(grouping)
        whole = self._layer_count * self._layer_bytes + self._vocabulary_bytes
        left, seconds, least = 1.0, 0.0, 1 / self._layer_count
        for behind, group in reversed(list(enumerate(groups))):
            holds = (sum(room[group]) - len(group) * self._costs.overhead_bytes(group)) / whole
            if (fraction := min(left - behind * least, holds)) <= 0:
                return math.inf
            seconds += fraction * self._alone_seconds(group, room[group], math.ceil(8 * fraction / holds) / 8)
            seconds += NEW_TOKENS * self._costs.traffic.step_seconds(group, 0, 1, False)
            left -= fraction
        return seconds if left < 1e-9 else math.inf

    def _in_order(self, grouping: Grouping) -> tuple[list[Group], dict[Group, tuple[float, ...]]]:
        """The slowest first."""
        room = self.room(list(grouping))
        return sorted(grouping, key=lambda group: (-self._alone_seconds(group, room[group], 0), group)), room

    def _fill(self, groups: list[Group], room: dict[Group, tuple[float, ...]], balanced: bool) -> Layout | None:
        spare = [sum(room[group]) - len(group) * self._costs.overhead_bytes(group) for group in groups]
        spare[-1] -= self._vocabulary_bytes
        most = [int(each // self._layer_bytes) for each in spare]
        seconds = [self._alone_seconds(group, room[group], 0) for group in groups]
        for _ in range(_FITTING_TRIES):
            if min(most) < 1 or most[-1] < self._tail or sum(most) < self._layer_count:
                break
            counts = _deal(self._layer_count, seconds, most, balanced, self._tail)
            ends = pairwise(accumulate(counts, initial=0))
            parts = [self._fit(self.part(g, range(*end)), room[g]) for g, end in zip(groups, ends, strict=True)]
            if all(parts):
                return tuple(filter(None, parts))
            most = [limit if part else count - 1 for limit, part, count in zip(most, parts, counts, strict=True)]
        return None

    def _fit_part(self, part: Part, room: tuple[float, ...]) -> Part | None:
        if (fitted := self._squeeze(part, room)) or not self._costs.halves(part):
            return fitted
        return self._squeeze(replace(part, cramped=True), room)

    def _squeeze(self, part: Part, room: tuple[float, ...]) -> Part | None:
        """Shares are whole units, so a device that rounding has overfilled gets less, until none is."""
        overhead, wishes = self._costs.overhead_bytes(part.devices), np.array(part.weights)
        spare, caps = np.array(room) - overhead, np.full(len(room), np.inf)
        for _ in range(_FITTING_TRIES):
            used = self._costs.memory_bytes(part) - overhead
            if not (over := used > spare).any():
                return part
            if len(room) == 1 or spare.min() <= 0:
                break
            held = np.array(part.weights) / sum(part.weights)
            caps = np.minimum(caps, spare / used.sum())
            caps[over] = np.minimum(caps[over], held[over] * np.minimum(0.97, spare[over] / used[over]))
            part = replace(part, weights=tuple(_capped(wishes, caps).tolist()))
        return None

    def _rooms_of(self, devices: Group) -> dict[int, float]:
        return dict(zip(devices, rooms([self._costs.survey.devices[each] for each in devices]), strict=True))

    def _jobs_per_second(self, group: Group) -> Floats:
        """Of each device, if it computed every layer."""
        layers, speeds = self._costs.work.layers, self._costs.lockstep_speeds(group)
        seconds: Floats = (1 / speeds) @ (NEW_TOKENS * layers[READS], PROMPT_TOKENS * layers[MACS])
        return 1 / seconds

    def _whole_model_seconds(self, group: Group, room: tuple[float, ...], fullness: float) -> float:
        """The job's time at this group's pace. The fuller its memory, the less its shares can follow speed."""
        rates, spare = self._rates(group), np.maximum(1, np.array(room) - self._costs.overhead_bytes(group))
        fractions = _capped(rates, spare / spare.sum() / fullness) if fullness else rates / rates.sum()
        traffic = self._costs.traffic
        token, prompt = (traffic.step_seconds(group, self._layer_count, rows, True) for rows in (1, PROMPT_TOKENS))
        return float((fractions / rates).max()) * straggling(group) + NEW_TOKENS * token + prompt


def _capped(wishes: Floats, caps: Floats) -> Floats:
    """Fractions in proportion to the wishes, as far as the caps allow."""
    order = np.argsort(caps / wishes)
    taken, wanting = np.cumsum(caps[order]) - caps[order], np.cumsum(wishes[order][::-1])[::-1]
    fractions: Floats = np.minimum(caps, wishes * ((1 - taken) / wanting).max())
    return fractions


def _deal(layers: int, seconds: Sequence[float], most: Sequence[int], balanced: bool, tail: int) -> list[int]:
    """Equal times suit a prompt, which keeps all stages busy. Filling the fastest first suits decoding."""
    counts = [1] * (len(seconds) - 1) + [tail]
    queue = [(each * (counts[i] + 1 if balanced else 1), i) for i, each in enumerate(seconds) if most[i] > counts[i]]
    heapq.heapify(queue)
    for _ in range(layers - sum(counts)):
        _, index = heapq.heappop(queue)
        counts[index] += 1
        if counts[index] < most[index]:
            heapq.heappush(queue, (seconds[index] * (counts[index] + 1 if balanced else 1), index))
    return counts
