"""A share's gains and biases, as float32 and in the order of the worker's rows."""

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.plan.plan import Share
from swarm.plan.units import row_places, units, vector_sizes

_HEAD_NORMS = "query_norm", "key_norm"

Vectors = dict[str, NDArray[np.float32]]


def arrange_vectors(checkpoint: Checkpoint, share: Share, stored: Vectors) -> Vectors:
    model, adjacent = checkpoint.model, checkpoint.adjacent_rope_pairs
    vectors = {name: np.zeros(size, np.float32) for name, size in vector_sizes(model, share).items()}
    for name, values in stored.items():
        if name.endswith("_norm"):
            layer, _, role = name.partition(".")
            pairs = len(model.layers[int(layer)].attention.rope.frequencies) if role in _HEAD_NORMS else 0
            vectors[name][row_places(len(values), pairs, adjacent)] = values + checkpoint.gain_offset
    for cut in (cut for unit in units(model, share) for cut in unit):
        # Where devices share a matrix's columns and sum their products, only the first adds the bias.
        if (name := f"{cut.tensor}_bias") in vectors and cut.columns.start == 0:
            vectors[name][cut.at_row + row_places(len(cut.rows), cut.turned_pairs, adjacent)] = stored[name][cut.rows]
    return vectors
