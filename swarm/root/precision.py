"""Which format each matrix runs in."""

import math

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.options import Quant
from swarm.plan.units import unit_width
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS
from swarm_kernels.formats.searched import SEARCHED_COLUMNS

_SMALL_MODEL_PARAMETERS = 1e9  # below this, four bits do real damage
_Q4_BITS = {"query": 5, "key": 5, "value": 6, "attention_output": 4, "gate": 4, "up": 4, "down": 5, "output": 6}
_INPUT_NORMS = {
    **dict.fromkeys(["query", "key", "value"], "attention_norm"),
    **dict.fromkeys(["gate", "up"], "feed_forward_norm"),
}


def choose_formats(checkpoint: Checkpoint, quant: Quant) -> dict[str, str]:
    tensors = checkpoint.tensors
    matrices = {n: tensors[n] for n in tensors if n != "embedding" and not n.endswith(("_norm", "_bias"))}
    if any(not isinstance(FORMATS[each.encoding], Floating) for each in matrices.values()):
        quant = "none"  # a quantized file runs as it is
    elif quant == "auto":
        parameters = sum(each.rows * each.columns for each in matrices.values())
        quant = "q8" if parameters < _SMALL_MODEL_PARAMETERS else "q4"

    def choose(name: str, tensor: Tensor) -> str:
        role, run = name.rpartition(".")[2], _uncut_columns(checkpoint, name)
        if quant == "none" or role == "router":  # a router is small, and a near tie changes the experts
            return _as_stored(tensor, run)
        if quant == "q8":
            return "q8_0"
        return f"s{_Q4_BITS[role]}/{next((each for each in SEARCHED_COLUMNS if run % each == 0), BLOCK_COLUMNS)}"

    return {name: choose(name, tensor) for name, tensor in matrices.items()}


def input_norm(name: str) -> str | None:
    """The norm that scales a matrix's inputs. Its gains are the only hint of their sizes that needs no calibration."""
    role = _INPUT_NORMS.get(name.rpartition(".")[2])
    return "output_norm" if name == "output" else role and f"{name.partition('.')[0]}.{role}"


def _uncut_columns(checkpoint: Checkpoint, name: str) -> int:
    """Every unit has a multiple of this many of the matrix's columns."""
    columns = checkpoint.tensors[name].columns
    if name.endswith(".attention_output"):
        return checkpoint.model.layers[int(name.partition(".")[0])].attention.head_size
    return math.gcd(columns, unit_width(columns)) if name.endswith(".down") else columns


def _as_stored(tensor: Tensor, run: int) -> str:
    stored = FORMATS[tensor.encoding]
    if isinstance(stored, Floating):
        return "f32" if tensor.update else stored.name
    columns = math.gcd(run, stored.block_columns)
    if tensor.update or columns < BLOCK_COLUMNS:
        return "q8_0"  # it has changed, or its groups straddle heads: they are made again, with next to no loss
    return stored.name if columns == stored.block_columns else f"{stored.name}/{columns}"
