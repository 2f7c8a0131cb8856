"""A checkpoint made from a model's settings alone. It is good for planning, and its weights take no memory."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.folder import describe
from swarm.checkpoints.tensors import tensor_shapes
from swarm.errors import ModelError
from swarm.model.weights import model_matrices

# No file backs these claims, and planning takes time and memory in proportion to them.
_MAX_BLOCKS = 1 << 16  # experts or plain feed-forward blocks, in all layers together
_MAX_SIDE = 1 << 21
_MAX_WEIGHTS = 4 * 10**12


def outline(config: Config) -> Checkpoint:
    family, model = describe(config)
    stated = (each.get(key) for each in (config, family.settings(config)) for key in ("dtype", "torch_dtype"))
    single = next(filter(None, stated), None) == "float32"
    encoding, size = ("f32", 4) if single else ("bf16", 2)
    _limit(config, sum(layer.feed_forward.experts for layer in model.layers), _MAX_BLOCKS, "experts")
    shapes = tensor_shapes(model)
    _limit(config, max(map(max, shapes.values())), _MAX_SIDE, "rows or columns in a matrix")
    _limit(config, sum(map(math.prod, shapes.values())), _MAX_WEIGHTS, "weights")
    blanks = {
        (rows, columns): Tensor(encoding, columns, np.broadcast_to(np.uint8(0), (rows, columns * size)), "")
        for rows, columns in set(shapes.values())
    }
    tensors = {name: blanks[shape] for name, shape in shapes.items()}
    if config.section("quantization_config").get("quant_method") == "mxfp4":  # of the experts alone
        packed = {shape: replace(blank, encoding="mxfp4") for shape, blank in blanks.items()}
        tensors |= {name: packed[each.shape] for name, each in model_matrices(model).items() if each.experts}
    return Checkpoint(config.source, model, tensors, adjacent_rope_pairs=False, text_source=Path())


def _limit(config: Config, count: int, most: int, what: str) -> None:
    if count > most:
        raise ModelError(f"{config.source} claims {count:,} {what} and the limit is {most:,}; check its config.json")
