"""Cuts the layers of a stage among its devices."""

import heapq
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

from swarm.model.description import Layer, Model
from swarm.plan.holdings import unit_width
from swarm.plan.plan import LayerShare, Share, Stage


def apportion(count: int, speeds: Sequence[float]) -> list[int]:
    """Deals out whole items so that the last device to finish does so as early as possible."""
    total = sum(speeds)
    counts = [int(count * speed / total) for speed in speeds]
    queue = [((held + 1) / speed, index) for index, (held, speed) in enumerate(zip(counts, speeds, strict=True))]
    heapq.heapify(queue)
    for _ in range(count - sum(counts)):
        index = queue[0][1]
        counts[index] += 1
        heapq.heapreplace(queue, ((counts[index] + 1) / speeds[index], index))
    return counts


def cut(total: int, width: int, speeds: Sequence[float]) -> list[range]:
    """Consecutive runs of whole units of this width. The last unit may be narrower."""
    ends = accumulate(apportion(-(-total // width), speeds), initial=0)
    return [range(total)[first * width : end * width] for first, end in pairwise(ends)]


def cut_heads(heads: int, speeds: Sequence[float], lead: int | None) -> list[range]:
    """The rank `lead` gets them all, if there is one."""
    return cut(heads, 1, speeds) if lead is None else [range(heads * (rank == lead)) for rank in range(len(speeds))]


def tensor_stage(
    model: Model, layers: range, devices: Sequence[int], speeds: Sequence[float], lead: int | None = None
) -> Stage:
    """Attention, feed-forward and vocabulary each end in a wait for all, so each is balanced on its own."""

    @cache
    def split(layer: Layer) -> list[LayerShare]:
        heads, width = cut_heads(layer.attention.heads, speeds, lead), layer.feed_forward.width
        return list(map(LayerShare, heads, cut(width, unit_width(width), speeds)))

    by_device = zip(*(split(model.layers[number]) for number in layers), strict=True)
    vocabulary = cut(model.vocabulary if layers.stop == len(model.layers) else 0, unit_width(model.vocabulary), speeds)
    return Stage(tuple(map(Share, devices, [layers.start] * len(devices), by_device, vocabulary)))


def whole_share(model: Model) -> Share:
    """Of a device that runs the model alone."""
    return tensor_stage(model, range(len(model.layers)), [0], [1]).shares[0]
