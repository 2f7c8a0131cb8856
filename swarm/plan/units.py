"""Units: the pieces that weights are cut into, pushed as and cached as. The model alone fixes their bounds.

The root and a worker both derive a share's units from here. A worker's matrix is its units end to end. Its parts of a
layer's experts lie one below the other, so that the tensors N.0.gate, N.1.gate and so on make the matrix N.gate.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Attention, Layer, Model
from swarm.model.weights import CutBy, Matrix, Side, layer_matrices, layer_vectors, model_vectors, tensor_names
from swarm.plan.plan import LayerShare, Share
from swarm_kernels.backend import PAGE_TOKENS, Capacity, MatrixShape, padded, state_floats
from swarm_kernels.formats import FORMATS

Formats = Mapping[str, str]  # the format that each tensor runs in

_EXPERTS_A_UNIT = 8  # one alone would make a hundred thousand small units of a large model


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


class Holding(NamedTuple):
    """What a device has of one layer."""

    number: int
    layer: Layer
    share: LayerShare

    def part(self, cut_by: CutBy) -> range:
        """Its heads or columns. A shared expert's are cut in proportion to the other experts'."""
        heads, columns, block = self.share.heads, self.share.columns, self.layer.feed_forward
        if cut_by == "shared_columns" and block.shared:
            total, width = block.shared.width, unit_width(block.shared.width)
            first, end = (-(-total // width) * each // block.width * width for each in (columns.start, columns.stop))
            return range(total)[first:end]
        return {"": range(1), "heads": heads, "kv_heads": kv_heads(self.layer.attention, heads)}.get(cut_by, columns)

    def length(self, side: Side) -> int:
        """Of its pieces end to end, with their padding."""
        count = len(self.part(side.cut_by))
        return padded(count) if side.cut_by.endswith("columns") else count * padded(side.size)

    def pieces(self, side: Side) -> Iterator[tuple[int, range]]:
        """For each unit: where its piece lies on the device, and in the tensor."""
        part, size = self.part(side.cut_by), side.size
        if side.cut_by.endswith("columns"):
            return _blocks(part, size)
        places = map(self.layer.attention.stored_at, part) if side.cut_by == "heads" else part
        return ((index * padded(size), range(at * size, (at + 1) * size)) for index, at in enumerate(places))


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


def holdings(model: Model, share: Share) -> Iterator[Holding]:
    return (Holding(n, model.layers[n], mine) for n, mine in zip(share.layer_numbers, share.layers, strict=True))


def units(model: Model, share: Share) -> Iterator[Unit]:
    """A unit has the same head, or the same block of columns, of all the matrices that are cut by those."""
    for mine in holdings(model, share):
        alike = defaultdict[tuple[str, int], dict[str, Matrix]](dict)
        for role, matrix in layer_matrices(model, mine.layer).items():
            alike[matrix.rows.cut_by or matrix.columns.cut_by, matrix.experts][role] = matrix
        for (_, count), together in alike.items():
            names, experts = {role: tensor_names(mine.number, role, count) for role in together}, range(count or 1)
            for first in experts[::_EXPERTS_A_UNIT]:
                some = experts[first : first + _EXPERTS_A_UNIT]
                cuts = (_cuts(mine, names[role][at], together[role], at) for at in some for role in together)
                yield from zip(*cuts, strict=True)
    for at, rows in _blocks(share.vocabulary, model.vocabulary):
        yield (Cut("output", rows, range(model.width), at_row=at),)


def unit_bytes(unit: Unit, formats: Formats) -> int:
    return sum(math.prod(cut.shape(formats)) for cut in unit)


def matrices(model: Model, share: Share, formats: Formats) -> dict[str, MatrixShape]:
    """In the order of their use. Those of which the device holds nothing are empty."""
    shapes = {}
    for mine in holdings(model, share):
        for role, matrix in layer_matrices(model, mine.layer).items():
            rows, columns = mine.length(matrix.rows) * (matrix.experts or 1), mine.length(matrix.columns)
            (first,) = tensor_names(mine.number, role, min(matrix.experts, 1))
            shapes[f"{mine.number}.{role}"] = MatrixShape(formats[first], rows, columns)
    return shapes | {"output": MatrixShape(formats["output"], padded(len(share.vocabulary)), padded(model.width))}


def vector_sizes(model: Model, share: Share) -> dict[str, int]:
    """The gains, biases and filters that a share needs. They are small, and travel with the job."""
    sizes = {name: padded(vector.side.size) for name, vector in model_vectors(model).items()}
    for mine in holdings(model, share):
        for role, vector in layer_vectors(model, mine.layer).items():
            sizes[f"{mine.number}.{role}"] = (vector.experts or 1) * mine.length(vector.side) * (vector.taps or 1)
    return sizes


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


def _cuts(mine: Holding, tensor: str, matrix: Matrix, expert: int) -> Iterator[Cut]:
    top = expert * mine.length(matrix.rows)
    for at_row, rows in mine.pieces(matrix.rows):
        for at_column, columns in mine.pieces(matrix.columns):
            yield Cut(tensor, rows, columns, top + at_row, at_column, matrix.rows.turned_pairs)


def _blocks(mine: range, total: int) -> Iterator[tuple[int, range]]:
    width = unit_width(total)
    return ((at, mine[at : at + width]) for at in range(0, len(mine), width))
