"""Phi-3, Phi-3.5 and Phi-4: fused matrices, RoPE on part of each head, and LongRoPE."""

import re

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model

_ATTENTION, _FEED_FORWARD = ("{}.query", "{}.key", "{}.value"), ("{}.gate", "{}.up")


def describe(config: Config) -> Model:
    scaling = config.section("rope_scaling")
    if scaling.get("rope_type", scaling.get("type")) in ("su", "yarn"):  # LongRoPE's names in the first releases
        config = config.with_values({"rope_scaling": {**scaling.values, "rope_type": "longrope"}})
    attentions = (parts.attention(config, each, partial=True) for each in parts.layer_types(config, lambda _: True))
    return parts.model(config, [Layer(each, parts.feed_forward(config)) for each in attentions])


def _tokenizer(metadata: Config) -> dict[str, re.Pattern[str]]:
    """Phi-3's markers swallow the white space after them, which its chat template relies on."""
    is_phi3 = metadata.text("tokenizer.ggml.model", "") == "llama"
    return {"tokenizer.ggml.strip_after": re.compile(r"</s>|<\|(?!endoftext)")} if is_phi3 else {}


PHI3 = Family(
    model_type="phi3",
    architecture="Phi3ForCausalLM",
    describe=describe,
    tensor_names={
        **LLAMA.tensor_names,
        **dict.fromkeys(_ATTENTION, "model.layers.{}.self_attn.qkv_proj.weight"),
        **dict.fromkeys(_FEED_FORWARD, "model.layers.{}.mlp.gate_up_proj.weight"),
    },
    gguf=Gguf("phi3", tensor_names=dict.fromkeys(_FEED_FORWARD, "blk.{}.ffn_up.weight"), tokenizer=_tokenizer),
    defaults={"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5},
)
