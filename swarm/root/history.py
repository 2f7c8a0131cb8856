"""The layout that each model ran in last, so that the next plan can keep to it."""

from collections import Counter
from collections.abc import Sequence

from swarm.notes import Notes
from swarm.plan.costs import Layout, Part
from swarm.plan.plan import Device
from swarm.plan.planner import Goal


class History:
    def __init__(self, goal: Goal, devices: Sequence[Device]) -> None:
        self._notes, self._key = Notes("plans", version=1, lifetime_seconds=90 * 24 * 3600), goal
        # An address may change from day to day, so it only tells apart devices of one name.
        counts = Counter(device.name for device in devices)
        self._names = [each.name if counts[each.name] == 1 else f"{each.name} {each.address}" for each in devices]

    def recall(self) -> Layout:
        """Empty if there is none, or if one of its devices is gone."""
        parts, index = self._notes.read(self._key) or [], {name: each for each, name in enumerate(self._names)}
        if not all(weights.keys() <= index.keys() for weights, _ in parts):
            return ()
        ranked = ((sorted((index[name], weight) for name, weight in weights.items()), ends) for weights, ends in parts)
        return tuple(Part(tuple(dict(pairs)), range(*ends), tuple(dict(pairs).values())) for pairs, ends in ranked)

    def remember(self, layout: Layout) -> None:
        def plain(part: Part) -> object:
            names = (self._names[device] for device in part.devices)
            return dict(zip(names, part.weights, strict=True)), (part.layers.start, part.layers.stop)

        self._notes.write(list(map(plain, layout)), self._key)
