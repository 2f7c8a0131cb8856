"""Matching the tensors in a checkpoint's files with those that its model needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.files import quoted
from swarm.errors import ModelError
from swarm.model.description import Layer, Model

_FIX = "make sure that the weights are complete and belong to this configuration"

Shape = tuple[int, int]


def match_tensors(
    source: str, model: Model, stored: Mapping[str, Tensor], names: Mapping[str, str], *, tied: bool
) -> dict[str, Tensor]:
    """Give `stored` our names. Each must be needed, and have the shape that `model` implies.

    A stored tensor that several of ours name holds them one below the other: query, key and value; gate and up; one
    expert after another. A bias is named like its matrix. When `tied`, either of the embedding and the output matrix
    stands in for the other if only one is stored.
    """
    ends = names["embedding"], names["output"]
    if tied and (present := [stored[name] for name in ends if name in stored]):
        stored = {**dict.fromkeys(ends, present[0]), **stored}

    parts: defaultdict[str, dict[str, Shape]] = defaultdict(dict)
    for pattern, numbers, shape in _needed(model):
        name = names[pattern.removesuffix("_bias")].format(*numbers)
        name = name.removesuffix("weight") + "bias" if pattern.endswith("_bias") else name
        if name not in stored:
            raise ModelError(f"{source} lacks the tensor {name}; {_FIX}")
        parts[name][pattern.format(*numbers)] = shape
    tensors = dict(each for name in parts for each in _split(source, name, stored[name], parts[name]))
    if unused := stored.keys() - parts.keys():
        raise ModelError(
            f"{source} has the tensor {quoted(min(unused))}, which is not supported in this architecture; "
            "use a model without it"
        )
    return tensors


def tensor_shapes(model: Model) -> dict[str, Shape]:
    return {pattern.format(*numbers): shape for pattern, numbers, shape in _needed(model)}


def _split(source: str, name: str, tensor: Tensor, parts: Mapping[str, Shape]) -> Iterator[tuple[str, Tensor]]:
    heights, widths = zip(*parts.values(), strict=True)
    if (tensor.rows, tensor.columns) != (shape := (sum(heights), widths[0])):
        raise ModelError(f"{source}: {name} has the shape {tensor.rows, tensor.columns}, not {shape}; {_FIX}")
    top = 0
    for ours, rows in zip(parts, heights, strict=True):
        part = replace(tensor, data=tensor.data[top : top + rows], identity=f"{tensor.identity}:{top}")
        yield ours, part if len(parts) > 1 else tensor
        top += rows


def _needed(model: Model) -> Iterator[tuple[str, tuple[int, ...], Shape]]:
    """Each tensor's name pattern, the numbers that fill it in, and its shape."""
    yield "embedding", (), (model.vocabulary, model.width)
    for number, layer in enumerate(model.layers):
        width, hidden = model.width, layer.feed_forward.width
        shapes, block = _shapes(width, layer), {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
        if not layer.feed_forward.routing:
            shapes |= block
        shapes |= {f"{name}_bias": (1, shapes[name][0]) for name in layer.biased}
        yield from (("{}." + name, (number,), shape) for name, shape in shapes.items())
        if routing := layer.feed_forward.routing:
            yield "{}.router", (number,), (routing.experts, width)
            for expert in range(routing.experts):
                yield from (("{}.{}." + name, (number, expert), shape) for name, shape in block.items())
    yield "output_norm", (), (1, model.width)
    yield "output", (), (model.vocabulary, model.width)


def _shapes(width: int, layer: Layer) -> dict[str, Shape]:
    """Of a layer's norms and attention matrices."""
    attention, size = layer.attention, layer.attention.head_size
    shapes = {
        "attention_norm": (1, width),
        "query": (attention.heads * size, width),
        "key": (attention.kv_heads * size, width),
        "value": (attention.kv_heads * size, width),
        "attention_output": (width, attention.heads * size),
        "feed_forward_norm": (1, width),
    }
    if attention.head_norms:
        shapes |= {"query_norm": (1, size), "key_norm": (1, size)}
    if layer.result_norms:
        shapes |= {"attention_result_norm": (1, width), "feed_forward_result_norm": (1, width)}
    return shapes
