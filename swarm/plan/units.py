"""Units: the pieces that weights are cut into, pushed as and cached as. The model alone fixes their bounds.

The root and a worker both derive a share's units from here. A worker's matrix is its units end to end. Its parts of a
layer's experts lie one below the other, so that the tensors N.0.gate, N.1.gate and so on make the matrix N.gate.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Attention, Layer, Model
from swarm.plan.plan import LayerShare, Share
from swarm_kernels.backend import PAGE_TOKENS, Capacity, MatrixShape, padded
from swarm_kernels.formats import FORMATS

Formats = Mapping[str, str]  # the format that each tensor runs in

_EXPERTS_A_UNIT = 8  # one alone would make a hundred thousand small units of a large model
FEED_FORWARD = "gate", "up", "down"


class Cut(NamedTuple):
    """Part of a tensor, and where its corner lies in the worker's matrix."""

    tensor: str
    rows: range
    columns: range
    at_row: int = 0
    at_column: int = 0
    turned_pairs: int = 0  # if the rows are a head that RoPE turns

    @property
    def matrix(self) -> str:
        return re.sub(r"\.\d+\.", ".", self.tensor)

    def shape(self, formats: Formats) -> tuple[int, int, int]:
        return FORMATS[formats[self.tensor]].shape(padded(len(self.rows)), padded(len(self.columns)))


Unit = tuple[Cut, ...]


def row_places(rows: int, turned_pairs: int, adjacent_pairs: bool) -> NDArray[np.int64]:
    """Where stored rows go among the padded ones. The two of a turned pair lead the first half and the second."""
    first = np.arange(turned_pairs)
    turned = np.stack([first, first + padded(rows) // 2], axis=int(adjacent_pairs)).ravel()
    return np.concatenate([turned, np.delete(np.arange(padded(rows)), turned)])[:rows]


def unit_width(total: int) -> int:
    """Of a block of feed-forward columns or vocabulary rows: few enough to handle, and enough to share out evenly."""
    return 256 if total >= 8192 else 64


def kv_heads(attention: Attention, heads: range) -> range:
    return range(heads.start // attention.group, heads[-1] // attention.group + 1) if heads else range(0)


def units(model: Model, share: Share) -> Iterator[Unit]:
    for number, layer, mine in _layers(model, share):
        yield from _attention_units(model, number, layer.attention, mine.heads)
        yield from _feed_forward_units(model, number, layer, mine.columns)
    for at, rows in _blocks(share.vocabulary, model.vocabulary):
        yield (Cut("output", rows, range(model.width), at_row=at),)


def unit_bytes(unit: Unit, formats: Formats) -> int:
    return sum(math.prod(cut.shape(formats)) for cut in unit)


def matrices(model: Model, share: Share, formats: Formats) -> dict[str, MatrixShape]:
    """In the order of their use. Those of which the device holds nothing are empty."""
    shapes = {}
    for number, layer, mine in _layers(model, share):
        for name, (rows, columns) in _sizes(model, layer, mine).items():
            stacked = layer.feed_forward.routing and name in FEED_FORWARD
            format = formats[f"{number}.0.{name}" if stacked else f"{number}.{name}"]
            shapes[f"{number}.{name}"] = MatrixShape(format, rows, columns)
    return shapes | {"output": MatrixShape(formats["output"], padded(len(share.vocabulary)), padded(model.width))}


def vector_sizes(model: Model, share: Share) -> dict[str, int]:
    """The gains and biases that a share needs. They are small, and travel with the job."""
    sizes = {"output_norm": model.width}
    for number, layer, mine in _layers(model, share):
        for block in "attention", "feed_forward":
            sizes[f"{number}.{block}_norm"] = model.width
            if layer.result_norms:
                sizes[f"{number}.{block}_result_norm"] = model.width
        if layer.attention.head_norms:
            sizes[f"{number}.query_norm"] = sizes[f"{number}.key_norm"] = padded(layer.attention.head_size)
        for name in layer.biased:
            sizes[f"{number}.{name}_bias"] = _sizes(model, layer, mine)[name][0]
    return sizes


def weight_bytes(model: Model, share: Share, formats: Formats) -> int:
    return sum(map(_bytes, matrices(model, share, formats).values()))


def read_bytes(model: Model, share: Share, formats: Formats, position: int = 0, exact: bool = False) -> int:
    """What one token reads: the weights, less the experts that it does not choose, and the keys and values it sees."""
    shapes = matrices(model, share, formats)
    total = sum(map(_bytes, shapes.values()))
    for number, layer, mine in _layers(model, share):
        total += min(position, layer.attention.window or position) * _position_bytes(layer, mine, exact)
        if routing := layer.feed_forward.routing:
            held = sum(_bytes(shapes[f"{number}.{name}"]) for name in FEED_FORWARD)
            total -= held // routing.experts * (routing.experts - routing.chosen)
    return total


def kv_bytes(model: Model, share: Share, capacity: Capacity) -> int:
    """Of the KV cache, with every page in use."""
    return PAGE_TOKENS * sum(
        (capacity.window_pages if layer.attention.window else capacity.pages)
        * _position_bytes(layer, mine, capacity.exact)
        for _, layer, mine in _layers(model, share)
    )


def _layers(model: Model, share: Share) -> Iterator[tuple[int, Layer, LayerShare]]:
    return ((n, model.layers[n], mine) for n, mine in zip(share.layer_numbers, share.layers, strict=True))


def _bytes(shape: MatrixShape) -> int:
    return math.prod(FORMATS[shape.format].shape(shape.rows, shape.columns))


def _position_bytes(layer: Layer, mine: LayerShare, exact: bool) -> int:
    return 2 * len(kv_heads(layer.attention, mine.heads)) * padded(layer.attention.head_size) * (4 if exact else 2)


def _sizes(model: Model, layer: Layer, mine: LayerShare) -> dict[str, tuple[int, int]]:
    attention, experts = layer.attention, layer.feed_forward.experts
    width, columns = padded(model.width), padded(len(mine.columns))
    query, kv = (len(heads) * padded(attention.head_size) for heads in (mine.heads, kv_heads(attention, mine.heads)))
    return {
        "query": (query, width),
        "key": (kv, width),
        "value": (kv, width),
        "attention_output": (width, query),
        **({"router": (padded(experts), width)} if layer.feed_forward.routing else {}),
        "gate": (experts * columns, width),
        "up": (experts * columns, width),
        "down": (experts * width, columns),
    }


def _attention_units(model: Model, number: int, attention: Attention, heads: range) -> Iterator[Unit]:
    width, pairs = range(model.width), len(attention.rope.frequencies)
    for at, head in _heads(heads, attention.head_size):
        yield (
            Cut(f"{number}.query", head, width, at, turned_pairs=pairs),
            Cut(f"{number}.attention_output", width, head, 0, at),
        )
    for at, head in _heads(kv_heads(attention, heads), attention.head_size):
        yield Cut(f"{number}.key", head, width, at, turned_pairs=pairs), Cut(f"{number}.value", head, width, at)


def _feed_forward_units(model: Model, number: int, layer: Layer, columns: range) -> Iterator[Unit]:
    width, experts, routed = range(model.width), range(layer.feed_forward.experts), layer.feed_forward.routing

    def cuts(expert: int, at: int, block: range) -> Iterator[Cut]:
        owner = f"{number}.{expert}" if routed else number
        for name in "gate", "up":
            yield Cut(f"{owner}.{name}", block, width, expert * padded(len(columns)) + at)
        yield Cut(f"{owner}.down", width, block, expert * padded(model.width), at)

    if routed:  # every device routes for itself
        yield (Cut(f"{number}.router", experts, width),)
    for first in experts[::_EXPERTS_A_UNIT]:
        for at, block in _blocks(columns, layer.feed_forward.width):
            yield tuple(cut for expert in experts[first : first + _EXPERTS_A_UNIT] for cut in cuts(expert, at, block))


def _heads(heads: range, size: int) -> Iterator[tuple[int, range]]:
    return ((index * padded(size), range(head * size, (head + 1) * size)) for index, head in enumerate(heads))


def _blocks(mine: range, total: int) -> Iterator[tuple[int, range]]:
    width = unit_width(total)
    return ((at, mine[at : at + width]) for at in range(0, len(mine), width))
