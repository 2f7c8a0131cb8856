"""The layout that each model ran in last, so that the next plan can keep to it."""

from collections import Counter
from collections.abc import Sequence
from itertools import starmap

from swarm.notes import Notes
from swarm.plan.costs import Layout, Part
from swarm.plan.plan import Device
from swarm.plan.planner import Goal


class History:
    def __init__(self, goal: Goal, devices: Sequence[Device]) -> None:
        self._notes, self._key = Notes("plans", version=2, lifetime_seconds=90 * 24 * 3600), goal
        # An address may change from day to day, so it only tells apart devices of one name.
        counts = Counter(device.name for device in devices)
        self._names = [each.name if counts[each.name] == 1 else f"{each.name} {each.address}" for each in devices]

    def recall(self) -> Layout:
        """Empty if there is none, or if one of its devices is gone."""
        parts, index = self._notes.read(self._key) or [], {name: each for each, name in enumerate(self._names)}
        if not all(weights.keys() <= index.keys() for weights, *_ in parts):
            return ()

        def part(weights: dict[str, float], ends: list[int], lead: str | None) -> Part:
            names = sorted(weights, key=index.__getitem__)
            rank = None if lead is None else names.index(lead)
            return Part(
                tuple(index[each] for each in names), range(*ends), tuple(weights[each] for each in names), rank
            )

        return tuple(starmap(part, parts))

    def remember(self, layout: Layout) -> None:
        def plain(part: Part) -> object:
            names = [self._names[device] for device in part.devices]
            lead = None if part.lead is None else names[part.lead]
            return dict(zip(names, part.weights, strict=True)), (part.layers.start, part.layers.stop), lead

        self._notes.write(list(map(plain, layout)), self._key)
