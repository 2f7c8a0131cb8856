"""A share's gains, biases and filters, as float32 and in the order of the worker's rows."""

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.checkpoint import Checkpoint, decode_rows
from swarm.model.weights import Vector, layer_vectors, model_vectors, tensor_names
from swarm.plan.holdings import Holding, holdings
from swarm.plan.plan import Share
from swarm.plan.units import row_places


def share_vectors(checkpoint: Checkpoint, share: Share) -> dict[str, NDArray[np.float32]]:
    def arranged(names: list[str], vector: Vector, mine: Holding) -> NDArray[np.float32]:
        stored = np.stack([decode_rows(checkpoint.tensors[name], slice(None)) for name in names])
        stored = stored.reshape(len(names), vector.side.total, -1)  # (experts, places, taps)
        stored += checkpoint.gain_offset if names[0].endswith("_norm") else 0
        out = np.zeros((len(names), mine.length(vector.side), stored.shape[2]), np.float32)
        if any(piece.start == 0 for _, piece in mine.pieces(vector.summed_over)):
            for at, piece in mine.pieces(vector.side):
                places = row_places(len(piece), vector.side.turned_pairs, checkpoint.adjacent_rope_pairs)
                out[:, at + places] = stored[:, piece.start : piece.stop]
        return out.ravel()

    model, layers = checkpoint.model, list(holdings(checkpoint.model, share))
    vectors = {name: arranged([name], vector, layers[0]) for name, vector in model_vectors(model).items()}
    for mine in layers:
        for role, vector in layer_vectors(model, mine.layer).items():
            vectors[f"{mine.number}.{role}"] = arranged(tensor_names(mine.number, role, vector.experts), vector, mine)
    return vectors
