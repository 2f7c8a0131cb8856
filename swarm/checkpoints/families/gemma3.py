"""Gemma 3's language model: mostly windowed layers with a RoPE of their own, and norms on both sides of each block."""

from dataclasses import replace
from typing import Any

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model

_DEFAULTS = {  # the larger models' configs leave most of these out
    "vocab_size": 262208,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
}
_LAYERS_OF_27B = 62


def describe(config: Config) -> Model:
    config.allow_only("attn_logit_softcapping")
    config.allow_only("final_logit_softcapping")
    config.allow_only("use_bidirectional_attention", False)
    block = parts.feed_forward(
        config.with_values({"hidden_act": config.text("hidden_activation", "gelu_pytorch_tanh")})
    )

    def layer(layer_type: str) -> Layer:
        attention = parts.attention(config.with_values(rope_settings(config, layer_type)), layer_type, head_norms=True)
        attention = replace(attention, scale=config.number("query_pre_attn_scalar", 256) ** -0.5)
        return Layer(attention, block, parts.biases(config), result_norms=True)

    period = config.count("sliding_window_pattern", 6)
    types = parts.layer_types(config, lambda number: (number + 1) % period > 0)
    return parts.model(config, map(layer, types), embedding_scale=config.count("hidden_size") ** 0.5)


def rope_settings(config: Config, layer_type: str) -> dict[str, Any]:
    """In older configs, rope_theta and rope_scaling are those of the full layers."""
    own = config.section("rope_parameters").section(layer_type).values
    if layer_type == parts.FULL:
        older = {"rope_theta": config.get("rope_theta", 1e6), **config.section("rope_scaling").values}
    else:
        older = {"rope_theta": config.get("rope_local_base_freq", 1e4)}
    return {"rope_scaling": {**older, **own}}


def _implied(options: Config) -> dict[str, Any]:
    """GGUF does not store the queries' scale. It follows the head size, except in the largest model."""
    if options.count("block_count") == _LAYERS_OF_27B:
        return {"query_pre_attn_scalar": options.count("embedding_length") // options.count("attention.head_count")}
    return {"query_pre_attn_scalar": options.count("attention.key_length")}


GEMMA3 = Family(
    model_type="gemma3_text",
    architecture="Gemma3ForCausalLM",
    describe=describe,
    tensor_names={
        **LLAMA.tensor_names,
        "{}.attention_result_norm": "model.layers.{}.post_attention_layernorm.weight",
        "{}.feed_forward_norm": "model.layers.{}.pre_feedforward_layernorm.weight",
        "{}.feed_forward_result_norm": "model.layers.{}.post_feedforward_layernorm.weight",
    },
    gguf=Gguf(
        "gemma3",
        options={
            "rope.freq_base_swa": "rope_local_base_freq",
            "attention.sliding_window_pattern": "sliding_window_pattern",
        },
        implied=_implied,
    ),
    defaults=_DEFAULTS,
    gain_offset=1.0,
    ignored=("vision_tower.", "multi_modal_projector."),
)

GEMMA3_WITH_VISION = GEMMA3.with_towers("gemma3", "Gemma3ForConditionalGeneration")
