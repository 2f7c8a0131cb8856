"""Gemma 4's language model. Unlike Gemma 3's, its full layers have larger heads than its windowed ones.

The small models share keys and values between layers, and give each layer an embedding. One model has experts.
"""

from dataclasses import replace
from typing import Any

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf, Names
from swarm.checkpoints.families.gemma3 import GEMMA3, rope_settings
from swarm.model.description import Attention, FeedForward, Layer, Model, SharedExpert
from swarm_kernels.backend import ALIGNMENT

_ROPES = {parts.FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25}}


def describe(config: Config) -> Model:
    config.allow_only("use_bidirectional_attention", "vision")
    types = [*parts.layer_types(config, lambda number: (number + 1) % 6 > 0)[:-1], parts.FULL]
    unshared = types[: len(types) - config.whole("num_kv_shared_layers", limit=len(types))]
    latest = {layer_type: number for number, layer_type in enumerate(unshared)}
    if set(types) - latest.keys():
        raise config.invalid("num_kv_shared_layers", "few enough to leave a layer of each type its own keys")

    def layer(number: int, layer_type: str) -> Layer:
        shares = number >= len(unshared)
        source = latest[layer_type] if shares else number
        attention = _attention(_of_layer(config, source, layer_type), layer_type)
        block = _feed_forward(_of_layer(config, number, layer_type), shares and config.get("use_double_wide_mlp"))
        attention = replace(attention, kv_layer=source if shares else None)
        return Layer(attention, block, parts.biases(config), result_norms=True, scaled=True)

    return parts.model(
        config,
        map(layer, range(len(types)), types),
        embedding_scale=config.count("hidden_size") ** 0.5,
        logit_cap=config.number("final_logit_softcapping") if config.nonzero("final_logit_softcapping") else 0.0,
        layer_embedding=config.whole("hidden_size_per_layer_input"),
    )


def _of_layer(config: Config, number: int, layer_type: str) -> Config:
    """Newer configs list what differs for each layer. Older ones say what does for all full layers."""
    if config.get("per_layer_config") is not None:
        listed = config.section("per_layer_config")
        key = next((key for key in listed.values if key.lstrip("0") == str(number).lstrip("0")), "")
        return config.with_values(listed.section(key).values)
    if layer_type != parts.FULL:
        return config
    kv_heads = config.get("attention_k_eq_v") and config.get("num_global_key_value_heads")
    kv_heads = kv_heads or config.get("num_key_value_heads")
    return config.with_values({"head_dim": config.get("global_head_dim", 512), "num_key_value_heads": kv_heads})


def _attention(config: Config, layer_type: str) -> Attention:
    rope = rope_settings(config, layer_type)
    partial = rope["rope_scaling"].get("rope_type") == "proportional"
    attention = parts.attention(config.with_values(rope), layer_type, head_norms=True, partial=partial)
    keys_as_values = layer_type == parts.FULL and bool(config.get("attention_k_eq_v"))
    if keys_as_values and attention.head_size % ALIGNMENT:  # keys would be padded in the middle, values at the end
        raise config.unsupported(f"attention_k_eq_v with a head size that is no multiple of {ALIGNMENT}")
    return replace(attention, scale=1.0, value_norm=True, keys_as_values=keys_as_values)


def _feed_forward(config: Config, doubled: bool) -> FeedForward:
    activation = config.text("hidden_activation", "gelu_pytorch_tanh")
    config = config.with_values({"hidden_act": activation, "num_experts_per_tok": config.get("top_k_experts")})
    width = config.count("intermediate_size") * (2 if doubled else 1)
    if not config.get("enable_moe_block"):
        return replace(parts.feed_forward(config), width=width)
    block = parts.feed_forward(config, "moe_intermediate_size", parts.routing(config))
    return replace(block, shared=SharedExpert(width, own_norms=True), expert_gains=True)


def _drop_unused(stored: dict[str, Tensor], model: Model, names: Names) -> None:
    """Layers that read another's keys and values may still come with the means to make their own."""
    for number, layer in enumerate(model.layers):
        for role in ("key", "value", "key_norm") if layer.attention.kv_layer is not None else ():
            stored.pop(names[f"{{}}.{role}"].format(number), None)


def _implied(options: Config) -> dict[str, Any]:
    slides = options.numbers("attention.sliding_window_pattern")
    sizes = [options.count("attention.key_length_swa" if each else "attention.key_length") for each in slides]
    options.allow_only("rope.dimension_count_swa", options.count("attention.key_length_swa"))
    kv_heads, widths = (options.numbers(key, len(slides)) for key in ("attention.head_count_kv", "feed_forward_length"))
    own = zip(sizes, kv_heads, widths, strict=True)
    keys = "head_dim", "num_key_value_heads", "intermediate_size"
    return {
        "layer_types": [parts.SLIDING if each else parts.FULL for each in slides],
        "per_layer_config": {str(number): dict(zip(keys, each, strict=True)) for number, each in enumerate(own)},
        "enable_moe_block": bool(options.nonzero("expert_count")),
        "rope_parameters": {},  # the file's factors stop the pairs that don't turn
    }


def _shared(names: Names) -> dict[str, str]:
    """Beside experts, the dense block keeps its names."""
    roles = {"gate": "gate", "up": "up", "down": "down", "norm": "feed_forward_norm"}
    return {f"{{}}.shared_{role}": names[f"{{}}.{dense}"] for role, dense in roles.items()}


GEMMA4 = Family(
    model_type="gemma4_text",
    architecture="Gemma4ForCausalLM",
    describe=describe,
    tensor_names={
        **GEMMA3.tensor_names,
        **_shared(GEMMA3.tensor_names),
        "layer_embedding": "model.embed_tokens_per_layer.weight",
        "layer_embedding_norm": "model.per_layer_projection_norm.weight",
        "{}.embedding_projection": "model.per_layer_model_projection.weight",
        "{}.embedding_gate": "model.layers.{}.per_layer_input_gate.weight",
        "{}.embedding_down": "model.layers.{}.per_layer_projection.weight",
        "{}.embedding_result_norm": "model.layers.{}.post_per_layer_input_norm.weight",
        "{}.scale": "model.layers.{}.layer_scalar",
        "{}.router": "model.layers.{}.router.proj.weight",
        "{}.router_norm": "model.layers.{}.router.scale",
        "{}.expert_gains": "model.layers.{}.router.per_expert_scale",
        **dict.fromkeys(["{}.{}.gate", "{}.{}.up"], "model.layers.{}.experts.gate_up_proj"),
        "{}.{}.down": "model.layers.{}.experts.down_proj",
        "{}.shared_result_norm": "model.layers.{}.post_feedforward_layernorm_1.weight",
        "{}.experts_result_norm": "model.layers.{}.post_feedforward_layernorm_2.weight",
    },
    other_names={"{}.feed_forward_norm": "model.layers.{}.pre_feedforward_layernorm_2.weight"},
    gguf=Gguf(
        "gemma4",
        options={
            "rope.freq_base_swa": "rope_local_base_freq",
            "attention.shared_kv_layers": "num_kv_shared_layers",
            "embedding_length_per_layer_input": "hidden_size_per_layer_input",
            "final_logit_softcapping": "final_logit_softcapping",
            "expert_feed_forward_length": "moe_intermediate_size",
            "expert_used_count": "top_k_experts",
            **dict.fromkeys(["attention.sliding_window_pattern", "attention.head_count_kv", "feed_forward_length"], ""),
        },
        implied=_implied,
        tensor_names={
            **{f"{{}}.shared_{role}": f"blk.{{}}.ffn_{role}.weight" for role in ("gate", "up", "down", "norm")},
            "layer_embedding": "per_layer_token_embd.weight",
            "layer_embedding_norm": "per_layer_proj_norm.weight",
            "{}.embedding_projection": "per_layer_model_proj.weight",
            "{}.embedding_gate": "blk.{}.inp_gate.weight",
            "{}.embedding_down": "blk.{}.proj.weight",
            "{}.embedding_result_norm": "blk.{}.post_norm.weight",
            "{}.scale": "blk.{}.layer_output_scale.weight",
            "{}.router_norm": "blk.{}.ffn_gate_inp.scale",
            "{}.expert_gains": "blk.{}.ffn_down_exps.scale",
            "{}.shared_result_norm": "blk.{}.post_ffw_norm_1.weight",
            "{}.experts_result_norm": "blk.{}.post_ffw_norm_2.weight",
        },
        other_names={"{}.feed_forward_norm": "blk.{}.pre_ffw_norm_2.weight"},
    ),
    defaults={
        **GEMMA3.defaults,
        "vocab_size": 262144,
        "num_hidden_layers": 30,
        "sliding_window": 512,
        "hidden_size_per_layer_input": 256,
        "rope_parameters": _ROPES,
    },
    rearrange=_drop_unused,
    ignored=("vision_tower.", "audio_tower.", "embed_vision.", "embed_audio.", "vision_embedder."),
)

GEMMA4_UNIFIED = replace(
    GEMMA4,
    model_type="gemma4_unified_text",
    architecture="Gemma4UnifiedForCausalLM",
    gguf=None,
    defaults={
        **GEMMA4.defaults,
        "max_position_embeddings": 262144,
        "sliding_window": 1024,
        "hidden_size_per_layer_input": 0,
    },
)

GEMMA4_WITH_TOWERS = GEMMA4.with_towers("gemma4", "Gemma4ForConditionalGeneration")
GEMMA4_UNIFIED_WITH_TOWERS = GEMMA4_UNIFIED.with_towers("gemma4_unified", "Gemma4UnifiedForConditionalGeneration")
