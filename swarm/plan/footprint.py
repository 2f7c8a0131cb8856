"""The bytes that a share takes up, and those that a token reads."""

import math

from swarm.model.description import Model
from swarm.plan.holdings import Formats, Holding, holdings, matrices
from swarm.plan.plan import Share
from swarm_kernels.backend import PAGE_TOKENS, Capacity, MatrixShape, padded, state_floats
from swarm_kernels.formats import FORMATS


def weight_bytes(model: Model, share: Share, formats: Formats) -> int:
    return sum(map(_bytes, matrices(model, share, formats).values()))


def read_bytes(model: Model, share: Share, formats: Formats, position: int = 0, exact: bool = False) -> int:
    """What a token reads: the weights, less the experts that it does not choose, and what it sees of earlier ones."""
    shapes = matrices(model, share, formats)
    total = sum(map(_bytes, shapes.values()))
    for mine in holdings(model, share):
        attention, routing = mine.layer.attention, mine.layer.feed_forward.routing
        if not attention.delta:
            total += min(position, attention.window or position) * _position_bytes(mine, exact)
        elif position:
            total += 2 * 4 * len(mine.share.heads) * padded(attention.head_size) ** 2  # its memory, read and written
        if routing:
            held = sum(_bytes(shapes[f"{mine.number}.{role}"]) for role in ("gate", "up", "down"))
            total -= held // routing.experts * (routing.experts - routing.chosen)
    return total


def kv_bytes(model: Model, share: Share, capacity: Capacity) -> int:
    """Of the KV cache and the recurrent states, with every page and slot in use."""
    total = 0
    for mine in holdings(model, share):
        attention = mine.layer.attention
        if attention.delta:
            floats = state_floats(padded(attention.head_size), attention.delta.taps)
            total += capacity.slots * len(mine.share.heads) * 4 * floats
        elif attention.kv_layer is None:
            pages = capacity.window_pages if attention.window else capacity.pages
            total += pages * PAGE_TOKENS * _position_bytes(mine, capacity.exact)
    return total


def _bytes(shape: MatrixShape) -> int:
    return math.prod(FORMATS[shape.format].shape(shape.rows, shape.columns))


def _position_bytes(mine: Holding, exact: bool) -> int:
    return 2 * len(mine.part("kv_heads")) * padded(mine.layer.attention.head_size) * (4 if exact else 2)
