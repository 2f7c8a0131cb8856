"""Plans with several copies of the model, which serve different requests."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from swarm.errors import InputError
from swarm.options import Replicas
from swarm.plan.costs import crowded_speeds
from swarm.plan.memory import rooms
from swarm.plan.plan import DeviceForecast, Forecast, Plan, Replica, Stage
from swarm.plan.planner import Goal, NoRoomError, make_plan
from swarm.plan.survey import ROOT, LinkSpeed, Speed, Survey


def replicate(goal: Goal, survey: Survey, count: Replicas) -> Plan:
    """With "auto", as many as give the most tokens a second without shortening the context."""
    goal, devices = replace(goal, throughput=True), len(survey.devices)
    if count != "auto":
        if count > devices:
            raise InputError(f"{count} replicas need a device each, and there are {devices}: ask for fewer")
        return _plan(goal, survey, count)
    plans = [_plan(goal, survey, 1)]
    for each in sorted({devices // size for size in range(1, devices)} - {1}):  # one for each size of group
        with suppress(NoRoomError):
            plans.append(_plan(goal, survey, each))
    usable = (plan for plan in plans if plan.context >= min(plans[0].context, goal.contexts[0]))
    return max(usable, key=lambda plan: sum(replica.tokens_per_second for replica in plan.replicas))


def _plan(goal: Goal, survey: Survey, count: int) -> Plan:
    speeds = [Speed(*each) for each in crowded_speeds(survey, tuple(range(len(survey.devices)))).tolist()]
    room = rooms(survey.devices)
    apart = replace(  # each device with its own part of what it shares, so that the groups can be planned one by one
        survey,
        devices=tuple(replace(each, limit_bytes=int(size)) for each, size in zip(survey.devices, room, strict=True)),
        speeds=tuple(speeds),
        machines={},
    )
    groups = _deal(room, count)
    return _join(survey, groups, [make_plan(goal, _part(apart, group)).plan for group in groups])


def _deal(room: Sequence[float], count: int) -> list[list[int]]:
    """Evens out memory, since every group must hold the model. Requests then go to each by its speed."""
    groups: list[list[int]] = [[] for _ in range(count)]
    for device in sorted(range(len(room)), key=lambda each: -room[each]):
        min(groups, key=lambda group: sum(room[each] for each in group)).append(device)
    return sorted(map(sorted, groups))


def _part(survey: Survey, group: list[int]) -> Survey:
    table, ends = survey.link_table(), {**dict(enumerate(group)), ROOT: ROOT}
    figures = {(a, b): table[:, ends[a], ends[b]].tolist() for a in ends for b in ends if a < b}
    links = {pair: LinkSpeed(trip, message, 1 / per_byte) for pair, (trip, message, per_byte) in figures.items()}
    return Survey(tuple(survey.devices[each] for each in group), tuple(survey.speeds[each] for each in group), links)


def _join(survey: Survey, groups: list[list[int]], plans: list[Plan]) -> Plan:
    replicas, devices, decoding = [], dict[int, DeviceForecast](), 0.0
    for group, plan in zip(groups, plans, strict=True):
        assert plan.forecast
        stages = (
            Stage(tuple(replace(s, device=group[s.device]) for s in stage.shares)) for stage in plan.replicas[0].stages
        )
        replicas.append(Replica(tuple(stages), plan.forecast.prefill_tokens_per_second))
        devices |= zip(group, plan.forecast.devices, strict=True)
        decoding += plan.forecast.decode_tokens_per_second
    least = {name: min(getattr(plan.capacity, name) for plan in plans) for name in ("rows", "pages", "context")}
    prefill = sum(replica.tokens_per_second for replica in replicas)
    forecast = Forecast(prefill, decoding, tuple(devices[each] for each in sorted(devices)))
    return Plan(survey.devices, tuple(replicas), replace(plans[0].capacity, **least), forecast)
