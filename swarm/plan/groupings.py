"""The ways worth trying to choose devices and put them into stages."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from swarm.plan.costs import Costs
from swarm.plan.traffic import Group
from swarm.plan.work import MACS, READS

Grouping = frozenset[Group]

EVERY_SUBSET_DEVICES = 6  # up to this many, no choice of devices is passed over

_ISLAND_SECONDS = 1e-4, 4e-4, 1.2e-3, 5e-3  # for a row to cross: one machine, Ethernet, slow Ethernet, Wi-Fi
_GROUP_SIZES = 1, 4, 8, 16, 1024
_COUNTS = *range(1, 16), *range(16, 32, 2), *range(32, 1024, 4)


def groupings(costs: Costs, devices: Sequence[int]) -> list[Grouping]:
    """In an order that depends on nothing but the arguments."""
    round_trip, _, per_byte = costs.traffic.links
    distance = (round_trip / 2 + 2 * costs.work.model.width * per_byte).tolist()
    found: dict[Grouping, None] = {}
    if len(devices) <= EVERY_SUBSET_DEVICES:
        subsets = (subset for count in range(len(devices)) for subset in combinations(devices, count + 1))
        choices = [(subset, [len(subset)]) for subset in subsets]
    else:
        orders = _orders(costs, devices, distance)
        choices = [(order, [*(count for count in _COUNTS if count < len(order)), len(order)]) for order in orders]
    for order, counts in choices:
        for islands in _partitions(order, distance):
            for count in counts:
                chosen = set(order[:count])
                present = [[device for device in island if device in chosen] for island in islands]
                found |= dict.fromkeys(_cut_up(present, size) for size in _GROUP_SIZES)
    return list(found)


def _orders(costs: Costs, devices: Sequence[int], distance: list[list[float]]) -> Iterator[Group]:
    """The fastest first, or the roomiest: of all the devices, and of the strongest islands."""
    survey, layers = costs.survey, costs.work.layers
    seconds = [speed.job_seconds(layers[READS], layers[MACS]) for speed in survey.speeds]
    fastest = tuple(sorted(devices, key=seconds.__getitem__))
    pools: dict[Group, None] = {}
    for islands in _partitions(fastest, distance):
        pools |= dict.fromkeys(sorted(islands, key=lambda island: -sum(1 / seconds[each] for each in island))[:2])
    roomiest = (tuple(sorted(pool, key=lambda each: -survey.devices[each].memory_bytes)) for pool in pools)
    yield from dict.fromkeys([*pools, *roomiest])


def _partitions(order: Group, distance: list[list[float]]) -> list[tuple[Group, ...]]:
    """Into islands whose members are all close to each other, for each meaning of close."""
    found: dict[tuple[Group, ...], None] = {(order,): None}
    for limit in _ISLAND_SECONDS:
        islands: list[list[int]] = []
        for device in order:
            near = (island for island in islands if all(distance[device][other] <= limit for other in island))
            if (home := next(near, None)) is None:
                islands.append(home := [])
            home.append(device)
        found[tuple(map(tuple, islands))] = None
    return list(found)


def _cut_up(islands: list[list[int]], size: int) -> Grouping:
    """Each island into groups of about equal strength, with at most `size` members."""
    counts = [-(-len(island) // size) for island in islands]
    return frozenset(
        tuple(sorted(island[first::count]))
        for island, count in zip(islands, counts, strict=True)
        for first in range(count)
    )
