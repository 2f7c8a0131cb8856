"""A checkpoint made from a model's settings alone. It is good for planning, and its weights take no memory."""

from pathlib import Path

import numpy as np

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.folder import describe
from swarm.checkpoints.tensors import tensor_shapes


def outline(config: Config) -> Checkpoint:
    _, model = describe(config)
    single = config.get("dtype", config.get("torch_dtype")) == "float32"
    encoding, size = ("f32", 4) if single else ("bf16", 2)
    shapes = tensor_shapes(model)
    blanks = {
        (rows, columns): Tensor(encoding, columns, np.broadcast_to(np.uint8(0), (rows, columns * size)), "")
        for rows, columns in set(shapes.values())
    }
    tensors = {name: blanks[shape] for name, shape in shapes.items()}
    return Checkpoint(config.source, model, tensors, adjacent_rope_pairs=False, text_source=Path())
