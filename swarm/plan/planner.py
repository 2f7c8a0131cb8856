"""Chooses the plan that finishes a 500-token prompt and 300 new tokens soonest."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from swarm.errors import InputError
from swarm.model.description import Model
from swarm.options import Split
from swarm.plan.costs import Costs, Layout, Part, Times
from swarm.plan.footprint import kv_bytes, weight_bytes
from swarm.plan.forecast import forecast
from swarm.plan.groupings import EVERY_SUBSET_DEVICES, Grouping, groupings
from swarm.plan.holdings import Formats
from swarm.plan.layouts import Layouts
from swarm.plan.memory import RUNTIME_BYTES, rooms
from swarm.plan.plan import Plan, Replica, Share
from swarm.plan.shares import tensor_stage, whole_share
from swarm.plan.survey import Survey
from swarm.plan.work import Work
from swarm.sizes import show_size
from swarm_kernels.backend import PAGE_TOKENS, Capacity, pages_for

STEP_ROWS, OUTPUT_ROWS = 256, 64
CONTEXTS = 8192, 4096, 2048, 1024, 512, 256  # by default, the first that fits
_MOST_SEQUENCES = 16  # of full length; a larger KV cache is of no use
_WORTH_MOVING = 0.9  # of the last layout's time; a smaller gain may be noise, and would move weights
_KEPT_SLACK = 0.03  # for the same reason, it may fall so far short of beating its best device
_SEARCH_EFFORT = 1500  # for a large swarm: the devices in all the groupings that are laid out


@dataclass(frozen=True)
class Goal:
    model: Model
    formats: Formats
    split: Split = "auto"
    context: int | None = None
    exact: bool = False
    throughput: bool = False  # steps will be full, as a prompt's are, so the time of one answer does not count

    def seconds(self, times: Times) -> float:
        return times.prompt_seconds if self.throughput else times.job_seconds

    @property
    def contexts(self) -> list[int]:
        if self.context and self.context > self.model.max_context:
            raise InputError(
                f"a context of {self.context} tokens is more than the model's {self.model.max_context}: ask for less"
            )
        usual = {min(context, self.model.max_context) for context in CONTEXTS}
        return [self.context] if self.context else sorted(usual, reverse=True)

    def capacity(self, context: int) -> Capacity:
        model = self.model
        return Capacity(STEP_ROWS, OUTPUT_ROWS, pages_for(context), context, self.exact, model.window, model.recurrent)


class Choice(NamedTuple):
    plan: Plan
    layout: Layout  # for the next plan to keep to


class NoRoomError(InputError):
    """Its message says by how much, and leaves the remedy to whoever knows the other quantizations."""


def make_plan(goal: Goal, survey: Survey, last: Layout = (), keep: bool = False) -> Choice:
    """The `last` layout stays while it fits and nothing is clearly better or, with `keep`, in any case."""
    devices, layers = survey.devices, len(goal.model.layers) - goal.model.last_stage_layers + 1
    if goal.split == "pipeline" and len(devices) > layers:
        raise InputError(f"{len(devices)} devices cannot each have some of {layers} layers: use fewer, or --split auto")
    for context in goal.contexts:
        if _needed_bytes(goal, context) > sum(max(0, each.memory_bytes - RUNTIME_BYTES) for each in devices):
            continue
        costs = Costs(survey, Work(goal.model, goal.formats, goal.capacity(context)))
        layouts = Layouts(costs)
        # What a layout's time is multiplied by, when they are compared.
        handicaps = dict.fromkeys(_candidates(goal.split, costs, layouts), 1.0)
        slack: dict[Layout, float] = {}
        if _follows(goal.split, last, len(devices)) and (kept := layouts.refit(last)):
            handicaps[kept], slack[kept] = (0.0, math.inf) if keep else (_WORTH_MOVING, _KEPT_SLACK)
        times = {layout: costs.times(layout) for layout in handicaps}
        if allowed := list(_worth_sharing(times, slack) if goal.split == "auto" and not goal.throughput else times):
            layout = min(allowed, key=lambda each: goal.seconds(times[each]) * handicaps[each])
            return Choice(_finish(goal, layout, costs, layouts), layout)
    raise NoRoomError(_shortfall(goal, survey))


def _candidates(split: Split, costs: Costs, layouts: Layouts) -> Iterator[Layout]:
    everyone = tuple(range(len(costs.survey.devices)))
    if split != "auto":
        yield from layouts.of(frozenset([everyone] if split == "tensor" else zip(everyone)))
        return
    able = [each for each in everyone if costs.survey.devices[each].memory_bytes > RUNTIME_BYTES]
    for device in able:
        yield from layouts.of(frozenset([(device,)]))
    tried: Sequence[Grouping] = groupings(costs, able)
    if len(able) > EVERY_SUBSET_DEVICES:
        tried = sorted(tried, key=layouts.rough_seconds)
    effort = 0
    for grouping in tried:
        led = layouts.led(*grouping) if len(grouping) == 1 else None
        for layout in filter(None, [*layouts.of(grouping), led]):
            yield layout
            effort += sum(4 + len(part.devices) for part in layout)
        if effort > _SEARCH_EFFORT and len(able) > EVERY_SUBSET_DEVICES:
            return


def _worth_sharing(times: Mapping[Layout, Times], slack: Mapping[Layout, float]) -> Iterator[Layout]:
    """Several devices must beat the best of them that can run the model alone."""
    members = {layout: [device for part in layout for device in part.devices] for layout in times}
    alone = {devices[0]: times[layout] for layout, devices in members.items() if len(devices) == 1}
    for layout, devices in members.items():
        best = min((alone[each] for each in devices if each in alone), key=lambda each: each.job_seconds, default=None)
        if len(devices) == 1 or not best or times[layout].beats(best, slack.get(layout, 0.0)):
            yield layout


def _follows(split: Split, layout: Layout, devices: int) -> bool:
    sizes = [len(part.devices) for part in layout]
    return bool(sizes) and {"auto": sizes, "tensor": [devices], "pipeline": [1] * devices}[split] == sizes


def _finish(goal: Goal, layout: Layout, costs: Costs, layouts: Layouts) -> Plan:
    """Cuts the shares, and lets the KV cache grow into the memory that they leave."""
    model, planned, room = goal.model, costs.work.capacity, layouts.room([part.devices for part in layout])
    stages = tuple(tensor_stage(model, part.layers, part.devices, part.weights, part.lead) for part in layout)
    pages = _MOST_SEQUENCES * pages_for(goal.context or model.max_context)

    def capacity(pages: int) -> Capacity:
        context = goal.context or min(model.max_context, pages * PAGE_TOKENS)
        return replace(planned, rows=costs.rows(layout), pages=pages, context=context)

    def most_pages(share: Share, spare_bytes: float) -> int:
        allowed = kv_bytes(model, share, planned) + spare_bytes
        if kv_bytes(model, share, capacity(pages)) <= allowed:
            return pages
        return bisect_right(range(pages), allowed, planned.pages, key=lambda n: kv_bytes(model, share, capacity(n))) - 1

    for part, stage in zip(layout, stages, strict=True):
        for share, has, takes in zip(stage.shares, room[part.devices], costs.memory_bytes(part), strict=True):
            pages = most_pages(share, has - takes)
    return Plan(costs.survey.devices, (Replica(stages),), capacity(pages), forecast(layout, costs, layouts))


def _needed_bytes(goal: Goal, context: int) -> int:
    share = whole_share(goal.model)
    return weight_bytes(goal.model, share, goal.formats) + kv_bytes(goal.model, share, goal.capacity(context))


def _shortfall(goal: Goal, survey: Survey) -> str:
    """The need is that of one device, with a step's buffers. Several take somewhat more."""
    devices, context, room = survey.devices, goal.contexts[-1], rooms(survey.devices)
    costs = Costs(survey, Work(goal.model, goal.formats, goal.capacity(context)))
    needed = costs.memory_bytes(Part((0,), range(len(goal.model.layers)), (1.0,)))[0] - RUNTIME_BYTES
    spare = sum(max(0, each - RUNTIME_BYTES) for each in room)
    smallest, device = min(zip(room, devices, strict=True), key=lambda each: each[0])
    if smallest <= RUNTIME_BYTES and (goal.split != "auto" or len(devices) == 1):
        return (
            f"{device.name} ({device.address}) has {show_size(smallest)} of memory, and a worker takes "
            f"{show_size(RUNTIME_BYTES)} before its share of {show_size(needed)}"
        )
    gap = f"{show_size(needed - spare)} too little" if needed > spare else "too little once it is cut into shares"
    return (
        f"the model needs {show_size(needed)} with a context of {context} tokens, and the devices have "
        f"{show_size(spare)} beside each worker's own {show_size(RUNTIME_BYTES)}, which is {gap}"
    )
