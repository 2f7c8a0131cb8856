"""How much memory each device of a plan can count on."""

from collections import defaultdict
from collections.abc import Sequence

from swarm.plan.plan import Device

RUNTIME_BYTES = 240_000_000  # a worker's interpreter and compiler


def rooms(devices: Sequence[Device]) -> list[float]:
    """A pool is divided equally among its workers, except that what one cannot use goes to the others."""
    room = [float(device.memory_bytes) for device in devices]
    members, free = defaultdict[str, list[int]](list), defaultdict[str, int](int)
    for index, device in enumerate(devices):
        for pool in device.pools:
            members[pool.owner].append(index)
            free[pool.owner] = max(free[pool.owner], pool.free_bytes)
    for owner in sorted((owner for owner in members if len(members[owner]) > 1), key=free.__getitem__):
        left = float(free[owner] + sum(devices[index].held_bytes for index in members[owner]))
        for served, index in enumerate(sorted(members[owner], key=room.__getitem__)):
            room[index] = min(room[index], left / (len(members[owner]) - served))
            left -= room[index]
    return room
