"""The matrices and vectors that a layer has, by their roles, and what devices share each of them out by.

Reading checkpoints, cutting units and choosing formats all follow these tables.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from swarm.model.description import Layer, Model

CutBy = Literal["", "heads", "kv_heads", "columns", "shared_columns"]


class Side(NamedTuple):
    """The rows or the columns of a tensor. One that is cut by nothing is whole on every device."""

    size: int  # of one head, if it has heads
    cut_by: CutBy = ""
    heads: int = 1
    turned_pairs: int = 0  # of a head that RoPE turns

    @property
    def total(self) -> int:
        return self.heads * self.size


class Matrix(NamedTuple):
    rows: Side
    columns: Side
    input_norm: str = ""  # the role of the norm that its inputs have just left
    experts: int = 0  # if each has one

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.total, self.columns.total


class Vector(NamedTuple):
    """A role that ends in _norm is a norm's gain, and one that ends in _bias belongs to the matrix of that name."""

    side: Side
    taps: int = 0  # if it has a filter for each place, and not a number
    experts: int = 0
    summed_over: Side = Side(1)  # where devices add up their products, only the one with the first piece has the bias

    @property
    def shape(self) -> tuple[int, int]:
        return (self.side.total, self.taps) if self.taps else (1, self.side.total)


def tensor_names(number: int, role: str, experts: int) -> list[str]:
    return [f"{number}.{expert}.{role}" for expert in range(experts)] or [f"{number}.{role}"]


def model_matrices(model: Model) -> dict[str, Matrix]:
    """By the names of their tensors, as their input norms then are."""
    matrices: dict[str, Matrix] = {}
    for number, layer in enumerate(model.layers):
        for role, matrix in layer_matrices(model, layer).items():
            named = matrix._replace(input_norm=matrix.input_norm and f"{number}.{matrix.input_norm}")
            matrices |= dict.fromkeys(tensor_names(number, role, matrix.experts), named)
    return matrices | {"output": Matrix(Side(model.vocabulary), Side(model.width), "output_norm")}


def model_vectors(model: Model) -> dict[str, Vector]:
    sizes = {"output_norm": model.width, "layer_embedding_norm": model.layer_embedding}
    return {name: Vector(Side(size)) for name, size in sizes.items() if size}


def layer_matrices(model: Model, layer: Layer) -> dict[str, Matrix]:
    """In the order of their use."""
    width, own = Side(model.width), Side(model.layer_embedding)
    matrices = dict((_delta_net if layer.attention.delta else _attention)(width, layer))
    matrices.update(_feed_forward(width, layer))
    if model.layer_embedding:
        matrices |= dict.fromkeys(["embedding_projection", "embedding_gate"], Matrix(own, width))
        matrices["embedding_down"] = Matrix(width, own)
    return matrices


def layer_vectors(model: Model, layer: Layer) -> dict[str, Vector]:
    attention, block, matrices = layer.attention, layer.feed_forward, layer_matrices(model, layer)
    width, head = Side(model.width), Side(attention.head_size, turned_pairs=len(attention.rope.frequencies))
    apart = block.shared and block.shared.own_norms
    sides = {
        "attention_norm": width,
        "query_norm": attention.head_norms and head,
        "key_norm": attention.head_norms and "key" in matrices and head,
        "sinks": attention.sinks and Side(attention.heads),
        "delta_rates": attention.delta and Side(attention.heads),
        "delta_gain": attention.delta and head,
        "feed_forward_norm": width,
        **dict.fromkeys(["router_norm", "experts_result_norm", "shared_norm", "shared_result_norm"], apart and width),
        "expert_gains": block.expert_gains and Side(block.experts),
        **dict.fromkeys(["attention_result_norm", "feed_forward_result_norm"], layer.result_norms and width),
        "embedding_result_norm": layer.result_norms and model.layer_embedding and width,
        "scale": layer.scaled and Side(1),
    }
    vectors = {role: Vector(side) for role, side in sides.items() if isinstance(side, Side)}
    for role, matrix in matrices.items():
        if role in layer.biased:
            vectors[f"{role}_bias"] = Vector(matrix.rows, experts=matrix.experts, summed_over=matrix.columns)
        if attention.delta and role in ("delta_query", "delta_key", "delta_value"):
            vectors[f"{role}_filter"] = Vector(matrix.rows, attention.delta.taps)
    return vectors


def _attention(width: Side, layer: Layer) -> Iterator[tuple[str, Matrix]]:
    attention, pairs = layer.attention, len(layer.attention.rope.frequencies)
    heads, kv_heads = _head_sides(layer)
    yield "query", Matrix(heads._replace(turned_pairs=pairs), width, "attention_norm")
    if attention.gated:
        yield "attention_gate", Matrix(heads, width, "attention_norm")
    if attention.kv_layer is None:
        yield "key", Matrix(kv_heads._replace(turned_pairs=pairs), width, "attention_norm")
        if not attention.keys_as_values:
            yield "value", Matrix(kv_heads, width, "attention_norm")
    yield "attention_output", Matrix(width, heads)


def _delta_net(width: Side, layer: Layer) -> Iterator[tuple[str, Matrix]]:
    (heads, kv_heads), all_heads = _head_sides(layer), Side(layer.attention.heads)  # a row each is too little to cut
    inputs = {"query": kv_heads, "key": kv_heads, "value": heads, "gate": heads, "decay": all_heads, "write": all_heads}
    yield from ((f"delta_{role}", Matrix(rows, width, "attention_norm")) for role, rows in inputs.items())
    yield "delta_output", Matrix(width, heads)


def _head_sides(layer: Layer) -> tuple[Side, Side]:
    attention, size = layer.attention, layer.attention.head_size
    return Side(size, "heads", attention.heads), Side(size, "kv_heads", attention.kv_heads)


def _feed_forward(width: Side, layer: Layer) -> Iterator[tuple[str, Matrix]]:
    def gated(prefix: str, columns: Side, norm: str, experts: int = 0) -> Iterator[tuple[str, Matrix]]:
        yield from ((prefix + role, Matrix(columns, width, norm, experts)) for role in ("gate", "up"))
        yield f"{prefix}down", Matrix(width, columns, "", experts)

    block, norm = layer.feed_forward, "feed_forward_norm"
    if block.routing:  # every device routes for itself
        yield "router", Matrix(Side(block.experts), width)
    yield from gated("", Side(block.width, "columns"), norm, block.experts if block.routing else 0)
    if shared := block.shared:
        yield from gated("shared_", Side(shared.width, "shared_columns"), "shared_norm" if shared.own_norms else norm)
        if not shared.own_norms:
            yield "shared_score", Matrix(Side(1), width)
