"""Matching the tensors in a checkpoint's files with those that its model needs."""

from collections.abc import Iterator, Mapping

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.files import quoted
from swarm.errors import ModelError
from swarm.model.description import Model

_FIX = "make sure that the weights are complete and belong to this configuration"


def match_tensors(
    source: str, model: Model, stored: Mapping[str, Tensor], names: Mapping[str, str], *, tied: bool
) -> dict[str, Tensor]:
    """Give `stored` our names. Each must be needed, and have the shape that `model` implies.

    When `tied`, either of the embedding and the output matrix stands in for the other if only one is stored.
    """
    ends = names["embedding"], names["output"]
    if tied and (present := [stored[name] for name in ends if name in stored]):
        stored = {**dict.fromkeys(ends, present[0]), **stored}

    unused = dict(stored)
    tensors = {}
    for pattern, layer, shape in _needed(model):
        name = names[pattern].format(layer)
        tensor = unused.pop(name, None)
        if tensor is None:
            raise ModelError(f"{source} lacks the tensor {name}; {_FIX}")
        if (tensor.rows, tensor.columns) != shape:
            raise ModelError(f"{source}: {name} has the shape {tensor.rows, tensor.columns}, not {shape}; {_FIX}")
        tensors[pattern.format(layer)] = tensor
    if unused:
        raise ModelError(
            f"{source} has the tensor {quoted(min(unused))}, which is not supported in this architecture; "
            "use a model without it"
        )
    return tensors


def _needed(model: Model) -> Iterator[tuple[str, int | None, tuple[int, int]]]:
    """Each tensor's name pattern, layer and shape."""
    width = model.width
    yield "embedding", None, (model.vocabulary, width)
    for index, layer in enumerate(model.layers):
        queries = layer.attention.heads * layer.attention.head_size
        keys = layer.attention.kv_heads * layer.attention.head_size
        hidden = layer.feed_forward.width
        yield "{}.attention_norm", index, (1, width)
        yield "{}.query", index, (queries, width)
        yield "{}.key", index, (keys, width)
        yield "{}.value", index, (keys, width)
        yield "{}.attention_output", index, (width, queries)
        yield "{}.feed_forward_norm", index, (1, width)
        yield "{}.gate", index, (hidden, width)
        yield "{}.up", index, (hidden, width)
        yield "{}.down", index, (width, hidden)
    yield "output_norm", None, (1, width)
    yield "output", None, (model.vocabulary, width)
