"""Units: the pieces that weights are cut into, pushed as and cached as. The model alone fixes their bounds.

The root and a worker both derive a share's units from here. A worker's matrix is its units end to end.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from swarm.model.description import Attention, Model
from swarm.plan.plan import LayerShare, Share
from swarm_kernels.backend import ALIGNMENT, MatrixShape
from swarm_kernels.formats import FORMATS

Formats = Mapping[str, str]  # the format that each matrix runs in


class Cut(NamedTuple):
    """Part of a tensor, and where its corner lies in the worker's matrix."""

    tensor: str
    rows: range
    columns: range
    at_row: int = 0
    at_column: int = 0
    rotated: bool = False  # the rows are a head that RoPE turns

    def shape(self, formats: Formats) -> tuple[int, int, int]:
        return FORMATS[formats[self.tensor]].shape(padded(len(self.rows)), padded(len(self.columns)))


Unit = tuple[Cut, ...]


def padded(size: int) -> int:
    return size + -size % ALIGNMENT


def unit_width(total: int) -> int:
    """Of a block of feed-forward columns or vocabulary rows: few enough to handle, and enough to share out evenly."""
    return 256 if total >= 8192 else 64


def kv_heads(attention: Attention, heads: range) -> range:
    return range(heads.start // attention.group, heads[-1] // attention.group + 1) if heads else range(0)


def units(model: Model, share: Share) -> Iterator[Unit]:
    for number, layer_share in zip(share.layer_numbers, share.layers, strict=True):
        yield from _layer_units(model, number, layer_share)
    for at, rows in _blocks(share.vocabulary, model.vocabulary):
        yield (Cut("output", rows, range(model.width), at_row=at),)


def unit_bytes(unit: Unit, formats: Formats) -> int:
    return sum(math.prod(cut.shape(formats)) for cut in unit)


def matrices(model: Model, share: Share, formats: Formats) -> dict[str, MatrixShape]:
    """In the order of their use. Those of which the device holds nothing are empty."""
    width, sizes = padded(model.width), dict[str, tuple[int, int]]()
    for number, mine in zip(share.layer_numbers, share.layers, strict=True):
        attention = model.layers[number].attention
        query, kv = (
            len(heads) * padded(attention.head_size) for heads in (mine.heads, kv_heads(attention, mine.heads))
        )
        columns = padded(len(mine.columns))
        sizes |= {
            f"{number}.query": (query, width),
            f"{number}.key": (kv, width),
            f"{number}.value": (kv, width),
            f"{number}.attention_output": (width, query),
            f"{number}.gate": (columns, width),
            f"{number}.up": (columns, width),
            f"{number}.down": (width, columns),
        }
    sizes["output"] = padded(len(share.vocabulary)), width
    return {name: MatrixShape(formats[name], *size) for name, size in sizes.items()}


def weight_bytes(model: Model, share: Share, formats: Formats) -> int:
    shapes = matrices(model, share, formats).values()
    return sum(math.prod(FORMATS[each.format].shape(each.rows, each.columns)) for each in shapes)


def _layer_units(model: Model, number: int, share: LayerShare) -> Iterator[Unit]:
    layer, width = model.layers[number], range(model.width)
    for at, head in _heads(share.heads, layer.attention.head_size):
        yield (
            Cut(f"{number}.query", head, width, at, rotated=True),
            Cut(f"{number}.attention_output", width, head, 0, at),
        )
    for at, head in _heads(kv_heads(layer.attention, share.heads), layer.attention.head_size):
        yield Cut(f"{number}.key", head, width, at, rotated=True), Cut(f"{number}.value", head, width, at)
    for at, block in _blocks(share.columns, layer.feed_forward.width):
        gate, up = (Cut(f"{number}.{name}", block, width, at) for name in ("gate", "up"))
        yield gate, up, Cut(f"{number}.down", width, block, 0, at)


def _heads(heads: range, size: int) -> Iterator[tuple[int, range]]:
    return ((index * padded(size), range(head * size, (head + 1) * size)) for index, head in enumerate(heads))


def _blocks(mine: range, total: int) -> Iterator[tuple[int, range]]:
    width = unit_width(total)
    return ((at, mine[at : at + width]) for at in range(0, len(mine), width))
