"""What a share gives a device of each layer, and the shapes of the matrices and vectors that it then holds."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from swarm.model.description import Attention, Layer, Model
from swarm.model.weights import CutBy, Side, layer_matrices, layer_vectors, model_vectors, tensor_names
from swarm.plan.plan import LayerShare, Share
from swarm_kernels.backend import MatrixShape, padded

Formats = Mapping[str, str]  # the format that each tensor runs in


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
            return blocks(part, size)
        places = map(self.layer.attention.stored_at, part) if side.cut_by == "heads" else part
        return ((index * padded(size), range(at * size, (at + 1) * size)) for index, at in enumerate(places))


def unit_width(total: int) -> int:
    """Of a block of feed-forward columns or vocabulary rows: few enough to handle, and enough to share out evenly."""
    return 256 if total >= 8192 else 64


def kv_heads(attention: Attention, heads: range) -> range:
    return range(heads.start // attention.group, heads[-1] // attention.group + 1) if heads else range(0)


def holdings(model: Model, share: Share) -> Iterator[Holding]:
    return (Holding(n, model.layers[n], mine) for n, mine in zip(share.layer_numbers, share.layers, strict=True))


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


def blocks(mine: range, total: int) -> Iterator[tuple[int, range]]:
    width = unit_width(total)
    return ((at, mine[at : at + width]) for at in range(0, len(mine), width))
