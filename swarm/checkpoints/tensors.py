"""Matching the tensors in a checkpoint's files with those that its model needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.encodings import RAW, SUPPORTED_TYPES
from swarm.checkpoints.families.family import Names
from swarm.checkpoints.files import quoted
from swarm.errors import ModelError
from swarm.model.description import Model
from swarm.model.weights import layer_matrices, layer_vectors, model_vectors

_FIX = "make sure that the weights are complete and belong to this configuration"

Shape = tuple[int, int]


def match_tensors(
    source: str, model: Model, stored: Mapping[str, Tensor], names: Names, other_names: Names, *, tied: bool
) -> dict[str, Tensor]:
    """Give `stored` our names. Each must be needed, and have the shape that `model` implies.

    A stored tensor that several of ours name holds them one below the other: query, key and value; gate and up; one
    expert after another. A bias is named like its matrix, by default. When `tied`, either of the embedding and the
    output matrix stands in for the other if only one is stored.
    """
    ends = names["embedding"], names["output"]
    if tied and (present := [stored[name] for name in ends if name in stored]):
        stored = {**dict.fromkeys(ends, present[0]), **stored}

    parts: defaultdict[str, dict[str, Shape]] = defaultdict(dict)
    for pattern, numbers, shape in _needed(model):
        usual = names.get(pattern) or names[pattern.removesuffix("_bias")].removesuffix("weight") + "bias"
        name = (
            other if (other := other_names.get(pattern, usual).format(*numbers)) in stored else usual.format(*numbers)
        )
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
    if tensor.encoding == RAW:
        raise ModelError(f"{source} stores {name} as U8, which is not supported; use one of {SUPPORTED_TYPES}")
    heights, widths = zip(*parts.values(), strict=True)
    if (tensor.rows, tensor.columns) != (shape := (sum(heights), widths[0])):
        raise ModelError(f"{source}: {name} has the shape {tensor.rows, tensor.columns}, not {shape}; {_FIX}")
    top = 0
    for ours, rows in zip(parts, heights, strict=True):
        yield ours, tensor.part(slice(top, top + rows)) if len(parts) > 1 else tensor
        top += rows


def _needed(model: Model) -> Iterator[tuple[str, tuple[int, ...], Shape]]:
    """Each tensor's name pattern, the numbers that fill it in, and its shape."""
    yield "embedding", (), (model.vocabulary, model.width)
    if model.layer_embedding:
        yield "layer_embedding", (), (model.vocabulary, len(model.layers) * model.layer_embedding)
    for number, layer in enumerate(model.layers):
        own = layer_vectors(model, layer) | layer_matrices(model, layer)
        yield from (("{}." + role, (number,), each.shape) for role, each in own.items() if not each.experts)
        of_experts = {"{}.{}." + role: each.shape for role, each in own.items() if each.experts}
        for expert in range(layer.feed_forward.experts):
            yield from ((pattern, (number, expert), shape) for pattern, shape in of_experts.items())
    yield from ((name, (), vector.shape) for name, vector in model_vectors(model).items())
    yield "output", (), (model.vocabulary, model.width)
