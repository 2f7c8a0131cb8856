"""Qwen3.5 and 3.6: three layers of gated delta net to one of gated attention, dense or with experts."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from swarm.checkpoints.checkpoint import Tensor, decode_rows
from swarm.checkpoints.config import Config
from swarm.checkpoints.encodings import RAW
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf, Names
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.families.qwen3_moe import QWEN3_MOE
from swarm.checkpoints.views import Reordered
from swarm.model.description import Attention, DeltaNet, FeedForward, Layer, Model, Rope, SharedExpert
from swarm_kernels.backend import LARGEST_HEAD, MOST_TAPS

_LINEAR = "linear_attention"
_MIXED = "{}.delta_query", "{}.delta_key", "{}.delta_value"
_FILTERS = [f"{name}_filter" for name in _MIXED]


def describe(config: Config, block: FeedForward) -> Model:
    config.allow_only("attention_bias", False)
    config.allow_only("hidden_act", "silu", "swish")
    attention = replace(parts.attention(config, head_norms=True, partial=True), gated=True)
    layers = {parts.FULL: Layer(attention, block), _LINEAR: Layer(_delta_net(config), block, ("delta_decay",))}
    period = config.count("full_attention_interval", 4)
    by_rule = [_LINEAR if (number + 1) % period else parts.FULL for number in parts.layer_numbers(config)]
    return parts.model(config, [layers[each] for each in parts.listed_types(config, by_rule, tuple(layers))])


def _delta_net(config: Config) -> Attention:
    heads, key_heads = config.count("linear_num_value_heads", 32), config.count("linear_num_key_heads", 16)
    if heads % key_heads:
        raise config.invalid("linear_num_key_heads", f"a divisor of the {heads} value heads")
    size = config.count("linear_key_head_dim", 128, limit=LARGEST_HEAD)
    if config.count("linear_value_head_dim", 128) != size:
        raise config.unsupported("a linear_value_head_dim other than its linear_key_head_dim")
    delta = DeltaNet(config.count("linear_conv_kernel_dim", 4, limit=MOST_TAPS), bool(config.get("strided_heads")))
    return Attention(heads, key_heads, size, size**-0.5, Rope(), delta=delta)


def _experts(config: Config) -> FeedForward:
    shared = SharedExpert(config.count("shared_expert_intermediate_size", 512), own_norms=False)
    return replace(parts.feed_forward(config, "moe_intermediate_size", parts.routing(config)), shared=shared)


def _rearrange(stored: dict[str, Tensor], model: Model, names: Names) -> None:
    for name in list(stored):  # GGUF files end with the layers that guess further tokens
        if (found := re.match(r"blk\.(\d{1,4})\.", name)) and int(found[1]) >= len(model.layers):
            del stored[name]
    for number, layer in enumerate(model.layers):
        heads, size = layer.attention.heads, layer.attention.head_size
        name = names["{}.query"].format(number)
        if name in stored and stored[name].rows == 2 * heads * size:  # each head's query, then its gate
            order = np.arange(2 * heads * size).reshape(heads, 2, size).swapaxes(0, 1).ravel()
            stored[name] = Reordered(**vars(stored[name]), order=order)
        name = names["{}.delta_rates"].format(number)
        if name in stored and name.endswith("A_log") and stored[name].rows == 1 and stored[name].encoding != RAW:
            rates = -np.exp(decode_rows(stored[name], slice(1)))
            stored[name] = replace(stored[name], encoding="f32", data=rates.view(np.uint8))


def _implied(options: Config) -> dict[str, Any]:
    layers = options.count("block_count") - options.whole("nextn_predict_layers")
    recurrent, heads = options.numbers("attention.recurrent_layers"), options.count("ssm.time_step_rank")
    return {
        "num_hidden_layers": layers,
        "layer_types": [_LINEAR if each else parts.FULL for each in recurrent[:layers]] or None,
        "linear_value_head_dim": options.count("ssm.inner_size") // heads,
        "strided_heads": True,
    }


_GGUF = Gguf(
    "qwen35",
    options={
        "ssm.conv_kernel": "linear_conv_kernel_dim",
        "ssm.state_size": "linear_key_head_dim",
        "ssm.group_count": "linear_num_key_heads",
        "ssm.time_step_rank": "linear_num_value_heads",
        "full_attention_interval": "full_attention_interval",
        "rope.dimension_sections": "mrope_section",  # for text, all sections have the same position
        "feed_forward_length": "intermediate_size",
        "expert_feed_forward_length": "moe_intermediate_size",
        "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    },
    implied=_implied,
    tensor_names={
        "{}.attention_gate": "blk.{}.attn_q.weight",
        "{}.feed_forward_norm": "blk.{}.post_attention_norm.weight",
        **dict.fromkeys(_MIXED, "blk.{}.attn_qkv.weight"),
        **dict.fromkeys(_FILTERS, "blk.{}.ssm_conv1d.weight"),
        "{}.delta_gate": "blk.{}.attn_gate.weight",
        "{}.delta_decay": "blk.{}.ssm_alpha.weight",
        "{}.delta_decay_bias": "blk.{}.ssm_dt.bias",
        "{}.delta_write": "blk.{}.ssm_beta.weight",
        "{}.delta_rates": "blk.{}.ssm_a",
        "{}.delta_gain": "blk.{}.ssm_norm.weight",
        "{}.delta_output": "blk.{}.ssm_out.weight",
        **{f"{{}}.shared_{role}": f"blk.{{}}.ffn_{role}_shexp.weight" for role in ("gate", "up", "down")},
        "{}.shared_score": "blk.{}.ffn_gate_inp_shexp.weight",
    },
)

QWEN3_5 = Family(
    model_type="qwen3_5_text",
    architecture="Qwen3_5ForCausalLM",
    describe=lambda config: describe(config, parts.feed_forward(config)),
    tensor_names={
        **LLAMA.tensor_names,
        "{}.attention_gate": LLAMA.tensor_names["{}.query"],
        **dict.fromkeys(_MIXED, "model.layers.{}.linear_attn.in_proj_qkv.weight"),
        **dict.fromkeys(_FILTERS, "model.layers.{}.linear_attn.conv1d.weight"),
        "{}.delta_gate": "model.layers.{}.linear_attn.in_proj_z.weight",
        "{}.delta_decay": "model.layers.{}.linear_attn.in_proj_a.weight",
        "{}.delta_decay_bias": "model.layers.{}.linear_attn.dt_bias",
        "{}.delta_write": "model.layers.{}.linear_attn.in_proj_b.weight",
        "{}.delta_rates": "model.layers.{}.linear_attn.A_log",
        "{}.delta_gain": "model.layers.{}.linear_attn.norm.weight",
        "{}.delta_output": "model.layers.{}.linear_attn.out_proj.weight",
    },
    gguf=_GGUF,
    defaults={"max_position_embeddings": 32768, "head_dim": 256, "partial_rotary_factor": 0.25},
    gain_offset=1.0,
    rearrange=_rearrange,
    ignored=("visual.", "mtp."),
)

QWEN3_5_MOE = replace(
    QWEN3_5,
    model_type="qwen3_5_moe_text",
    architecture="Qwen3_5MoeForCausalLM",
    describe=lambda config: describe(config, _experts(config)),
    tensor_names={
        **QWEN3_MOE.tensor_names,
        **QWEN3_5.tensor_names,
        **{
            f"{{}}.shared_{role}": f"model.layers.{{}}.mlp.shared_expert.{role}_proj.weight"
            for role in ("gate", "up", "down")
        },
        "{}.shared_score": "model.layers.{}.mlp.shared_expert_gate.weight",
    },
    other_names={
        **dict.fromkeys(["{}.{}.gate", "{}.{}.up"], "model.layers.{}.mlp.experts.gate_up_proj"),
        "{}.{}.down": "model.layers.{}.mlp.experts.down_proj",
    },
    gguf=replace(_GGUF, architecture="qwen35moe"),
)

QWEN3_5_WITH_VISION = QWEN3_5.with_towers("qwen3_5", "Qwen3_5ForConditionalGeneration")
QWEN3_5_MOE_WITH_VISION = QWEN3_5_MOE.with_towers("qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration")
