"""A model in a GGUF file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.families import family_of_gguf
from swarm.checkpoints.files import damaged
from swarm.checkpoints.gguf_config import ROPE_TENSORS, as_config
from swarm.checkpoints.gguf_header import Header
from swarm.checkpoints.gguf_parts import read_parts, stored_tensors
from swarm.checkpoints.mapped import MappedFile
from swarm.checkpoints.tensors import match_tensors
from swarm.model.description import Model

_TENSOR_NAMES = {
    "embedding": "token_embd.weight",
    "{}.attention_norm": "blk.{}.attn_norm.weight",
    "{}.query": "blk.{}.attn_q.weight",
    "{}.key": "blk.{}.attn_k.weight",
    "{}.value": "blk.{}.attn_v.weight",
    "{}.query_norm": "blk.{}.attn_q_norm.weight",
    "{}.key_norm": "blk.{}.attn_k_norm.weight",
    "{}.attention_output": "blk.{}.attn_output.weight",
    "{}.attention_result_norm": "blk.{}.post_attention_norm.weight",
    "{}.feed_forward_norm": "blk.{}.ffn_norm.weight",
    "{}.gate": "blk.{}.ffn_gate.weight",
    "{}.up": "blk.{}.ffn_up.weight",
    "{}.down": "blk.{}.ffn_down.weight",
    "{}.router": "blk.{}.ffn_gate_inp.weight",
    "{}.{}.gate": "blk.{}.ffn_gate_exps.weight",
    "{}.{}.up": "blk.{}.ffn_up_exps.weight",
    "{}.{}.down": "blk.{}.ffn_down_exps.weight",
    "{}.feed_forward_result_norm": "blk.{}.post_ffw_norm.weight",
    "output_norm": "output_norm.weight",
    "output": "output.weight",
}
_FUSED_EXPERTS = dict.fromkeys(["{}.{}.gate", "{}.{}.up"], "blk.{}.ffn_gate_up_exps.weight")


def open_gguf(path: Path, name: str) -> Checkpoint:
    return gguf_checkpoint(read_parts(path), name)


def gguf_checkpoint(parts: Sequence[tuple[MappedFile, Header]], name: str) -> Checkpoint:
    file, header = parts[0]
    metadata = Config(name, header.metadata)
    metadata.allow_only("general.type", "model")  # not an adapter or a vision projector
    family = family_of_gguf(metadata)

    assert family.gguf
    prefix = f"{family.gguf.architecture}."
    options = Config(name, {k.removeprefix(prefix): v for k, v in header.metadata.items() if k.startswith(prefix)})
    stored = stored_tensors(parts)
    if _TENSOR_NAMES["embedding"] not in stored:
        raise damaged(file.path, f"it lacks the tensor {_TENSOR_NAMES['embedding']}")
    config = as_config(options, family.gguf, stored, vocabulary=stored[_TENSOR_NAMES["embedding"]].rows)
    model = family.describe(family.settings(config))
    weights = {key: tensor for key, tensor in stored.items() if key not in ROPE_TENSORS}
    names = {**_TENSOR_NAMES, **family.gguf.tensor_names}
    _separate_attention(weights, model)
    family.rearrange(weights, model, names)
    tensors = match_tensors(name, model, weights, names, {**_FUSED_EXPERTS, **family.gguf.other_names}, tied=True)
    text_source = {**header.metadata, **family.gguf.tokenizer(metadata)}
    return Checkpoint(name, model, tensors, family.gguf.adjacent_rope_pairs, text_source)


def _separate_attention(stored: dict[str, Tensor], model: Model) -> None:
    """Any layer may have its queries, keys and values in one matrix, and their biases in one vector."""
    for number, layer in enumerate(model.layers):
        name, size = f"blk.{number}.attn_", layer.attention.kv_heads * layer.attention.head_size
        parts = {"q": slice(0, -2 * size), "k": slice(-2 * size, -size), "v": slice(-size, None)}
        if not layer.attention.delta and (matrix := stored.pop(f"{name}qkv.weight", None)):
            stored |= {f"{name}{role}.weight": matrix.part(rows) for role, rows in parts.items()}
        if (bias := stored.get(f"{name}qkv.bias")) and (bias.encoding, bias.rows) == ("f32", 1):
            numbers = stored.pop(f"{name}qkv.bias").data.reshape(-1, 4)
            for role, columns in parts.items():
                own = numbers[columns]
                stored[f"{name}{role}.bias"] = replace(bias, columns=len(own), data=own.reshape(1, -1))
