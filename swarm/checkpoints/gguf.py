"""A model in a GGUF file. Its metadata is restated as a config, so that a family is described once for both formats."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.families import family_of_gguf
from swarm.checkpoints.files import damaged
from swarm.checkpoints.gguf_parts import read_parts, stored_tensors
from swarm.checkpoints.tensors import match_tensors
from swarm.model.description import Layer, Model, Rope

_TENSOR_NAMES = {
    "embedding": "token_embd.weight",
    "{}.attention_norm": "blk.{}.attn_norm.weight",
    "{}.query": "blk.{}.attn_q.weight",
    "{}.key": "blk.{}.attn_k.weight",
    "{}.value": "blk.{}.attn_v.weight",
    "{}.attention_output": "blk.{}.attn_output.weight",
    "{}.feed_forward_norm": "blk.{}.ffn_norm.weight",
    "{}.gate": "blk.{}.ffn_gate.weight",
    "{}.up": "blk.{}.ffn_up.weight",
    "{}.down": "blk.{}.ffn_down.weight",
    "output_norm": "output_norm.weight",
    "output": "output.weight",
}
_ROPE_DIVISORS = "rope_freqs.weight"  # how GGUF stores llama3 scaling

# Options that change the maths, each with the value that leaves it alone.
_NEUTRAL_OPTIONS = {
    "expert_count": 0,
    "attention.causal": True,
    "attention.clamp_kqv": 0,
    "attention.max_alibi_bias": 0,
    "attention.scale": 0,
    "rope.scaling.attn_factor": 1,
    "rope.scaling.alpha": 0,
    "attn_logit_softcapping": 0,
    "final_logit_softcapping": 0,
    "embedding_scale": 1,
    "residual_scale": 1,
    "logit_scale": 1,
}


def open_gguf(path: Path, name: str) -> Checkpoint:
    parts = read_parts(path)
    _, header = parts[0]
    metadata = Config(name, header.metadata)
    metadata.allow_only("general.type", "model")  # not an adapter or a vision projector
    family = family_of_gguf(metadata)

    prefix = f"{family.gguf_architecture}."
    options = Config(name, {k.removeprefix(prefix): v for k, v in header.metadata.items() if k.startswith(prefix)})
    stored = stored_tensors(parts)
    if _TENSOR_NAMES["embedding"] not in stored:
        raise damaged(path, f"it lacks the tensor {_TENSOR_NAMES['embedding']}")
    model = family.describe(_as_config(options, vocabulary=stored[_TENSOR_NAMES["embedding"]].rows))
    if divisors := stored.pop(_ROPE_DIVISORS, None):
        model = _divide_rope_frequencies(path, model, divisors)
    tensors = match_tensors(name, model, stored, _TENSOR_NAMES, tied=True)
    return Checkpoint(name, model, tensors, adjacent_rope_pairs=True, text_source=header.metadata)


def _as_config(options: Config, vocabulary: int) -> Config:
    width, heads = options.count("embedding_length"), options.count("attention.head_count")
    head_size = options.count("attention.key_length", width // heads)
    options.allow_only("attention.value_length", head_size)
    options.allow_only("rope.dimension_count", head_size)
    for key, neutral in _NEUTRAL_OPTIONS.items():
        options.allow_only(key, neutral)

    scaling = options.text("rope.scaling.type", "linear")
    values = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": options.count("feed_forward_length"),
        "num_hidden_layers": options.count("block_count"),
        "num_attention_heads": heads,
        "num_key_value_heads": options.count("attention.head_count_kv", heads),
        "head_dim": head_size,
        "max_position_embeddings": options.count("context_length"),
        "sliding_window": _nonzero(options, "attention.sliding_window"),
        "rms_norm_eps": options.number("attention.layer_norm_rms_epsilon"),
        "rope_parameters": {
            "rope_theta": options.number("rope.freq_base", 10000.0),
            "rope_type": "default" if scaling == "none" else scaling,
            "factor": _nonzero(options, "rope.scaling.factor") or _nonzero(options, "rope.scale_linear") or 1.0,
        },
    }
    return Config(options.source, values)


def _nonzero(options: Config, key: str) -> float | None:
    """GGUF writes 0 for a number that is not set."""
    value = options.get(key, 0)
    if not isinstance(value, int | float):
        raise options.invalid(key, "a number")
    return value or None


def _divide_rope_frequencies(path: Path, model: Model, tensor: Tensor) -> Model:
    pairs = model.layers[0].attention.head_size // 2
    if (tensor.encoding, tensor.rows, tensor.columns) != ("f32", 1, pairs):
        raise damaged(path, f"{_ROPE_DIVISORS} is not {pairs} numbers of the type F32")
    divisors = tensor.data[0].view(np.float32)
    if not np.all(divisors > 1e-6):
        raise damaged(path, f"{_ROPE_DIVISORS} is not positive")

    def divided(layer: Layer) -> Layer:
        frequencies = np.array(layer.attention.rope.frequencies, np.float32) / divisors
        return replace(layer, attention=replace(layer.attention, rope=Rope(tuple(frequencies.tolist()))))

    return replace(model, layers=tuple(map(divided, model.layers)))
