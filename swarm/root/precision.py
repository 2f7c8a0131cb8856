"""Which format each matrix runs in."""

import math

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.model.weights import Side, model_matrices
from swarm.options import Quant
from swarm.plan.holdings import unit_width
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS
from swarm_kernels.formats.searched import SEARCHED_COLUMNS

_SMALL_MODEL_PARAMETERS = 1e9  # below this, four bits do real damage
_Q4_BITS = {
    **dict.fromkeys(["attention_output", "attention_gate", "delta_gate", "gate", "up"], 4),
    **dict.fromkeys(["query", "key", "delta_query", "delta_key", "delta_value", "delta_output", "down"], 5),
    **dict.fromkeys(["shared_gate", "shared_up", "shared_down"], 5),
    **dict.fromkeys(["value", "embedding_projection", "embedding_gate", "embedding_down", "output"], 6),
}  # The others stay as stored. They are small, and steer: a near tie in a router changes the experts.


def choose_formats(checkpoint: Checkpoint, quant: Quant) -> dict[str, str]:
    tensors, matrices = checkpoint.tensors, model_matrices(checkpoint.model)
    quantized = {name for name in matrices if not isinstance(FORMATS[tensors[name].encoding], Floating)}
    if any(not matrices[name].experts for name in quantized):
        quant = "none"  # a quantized file runs as it is
    elif quant == "auto":
        parameters = sum(math.prod(each.shape) for each in matrices.values())
        quant = "q8" if quantized or parameters < _SMALL_MODEL_PARAMETERS else "q4"

    def choose(name: str, run: int) -> str:
        bits = _Q4_BITS.get(name.rpartition(".")[2])
        if quant == "none" or name in quantized or not bits:
            return _as_stored(tensors[name], run)
        if quant == "q8":
            return "q8_0"
        return f"s{bits}/{next((each for each in SEARCHED_COLUMNS if run % each == 0), BLOCK_COLUMNS)}"

    return {name: choose(name, _uncut_columns(matrix.columns)) for name, matrix in matrices.items()}


def _uncut_columns(columns: Side) -> int:
    """Every unit has a multiple of this many."""
    return columns.size if columns.cut_by in ("", "heads") else math.gcd(columns.size, unit_width(columns.size))


def _as_stored(tensor: Tensor, run: int) -> str:
    stored = FORMATS[tensor.encoding]
    if isinstance(stored, Floating):
        return "f32" if tensor.update else stored.name
    columns = math.gcd(run, stored.block_columns)
    if tensor.update or columns < BLOCK_COLUMNS:
        return "q8_0"  # it has changed, or its groups straddle heads: they are made again, with next to no loss
    return stored.name if columns == stored.block_columns else f"{stored.name}/{columns}"
