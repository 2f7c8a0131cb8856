"""GGUF metadata restated as a config.json, so that a family is described once for both formats."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.families.family import Gguf

ROPE_TENSORS = {  # lists that a config would hold
    "rope_freqs.weight": "rope_freqs",  # how llama3 scaling is stored
    "rope_factors_short.weight": "short_factor",
    "rope_factors_long.weight": "long_factor",
}

# Options that change the maths, each with the values that leave it alone. A family may read some instead.
_NEUTRAL_OPTIONS = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.scale": (0,),
    "attention.sliding_window_pattern": (),
    "rope.dimension_sections": (),
    "rope.scaling.alpha": (0,),
    "rope.scaling.yarn_ext_factor": (-1, 1),
    "rope.scaling.yarn_log_multiplier": (0,),
    "expert_gating_func": (1,),  # softmax
    "expert_group_count": (0, 1),
    "expert_weights_scale": (0, 1),
    "attn_logit_softcapping": (0,),
    "final_logit_softcapping": (0,),
    "embedding_scale": (1,),
    "residual_scale": (1,),
    "logit_scale": (1,),
}


def as_config(options: Config, family: Gguf, stored: Mapping[str, Tensor], vocabulary: int) -> Config:
    """`options` are the metadata under the architecture's name."""
    width, heads = options.count("embedding_length"), options.count("attention.head_count")
    head_size = options.count("attention.key_length", width // heads)
    options.allow_only("attention.value_length", head_size)
    for key, neutral in _NEUTRAL_OPTIONS.items():
        if key not in family.options:
            options.allow_only(key, *neutral)
    turned = options.count("rope.dimension_count", head_size, limit=head_size)
    values = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "num_hidden_layers": options.count("block_count"),
        "num_attention_heads": heads,
        "head_dim": head_size,
        "max_position_embeddings": options.count("context_length"),
        "sliding_window": options.nonzero("attention.sliding_window"),
        "rms_norm_eps": options.number("attention.layer_norm_rms_epsilon"),
        "attention_bias": "blk.0.attn_output.bias" in stored,
        "attention_k_eq_v": any(".attn_k." in key and key.replace("_k.", "_v.") not in stored for key in stored),
        "mlp_bias": "blk.0.ffn_down.bias" in stored,
        "num_experts": options.nonzero("expert_count"),
        "num_experts_per_tok": options.nonzero("expert_used_count"),
        "rope_theta": options.number("rope.freq_base", 10000.0),
        "rope_scaling": _rope_scaling(options, stored),
        "original_max_position_embeddings": options.nonzero("rope.scaling.original_context_length"),
        "partial_rotary_factor": min(1, turned / head_size + 1e-9),  # its product with the size is rounded down
    }
    if "feed_forward_length" not in family.options:
        values["intermediate_size"] = options.count("feed_forward_length")
    if "attention.head_count_kv" not in family.options:
        values["num_key_value_heads"] = options.count("attention.head_count_kv", heads)
    own = {name: options.get(key) for key, name in family.options.items() if name}
    return Config(options.source, {**values, **own, **family.implied(options)})


def _rope_scaling(options: Config, stored: Mapping[str, Tensor]) -> dict[str, Any]:
    lists = {key: _numbers(stored[name]) for name, key in ROPE_TENSORS.items() if name in stored}
    if "long_factor" in lists:
        return {"rope_type": "longrope", "attention_factor": options.number("rope.scaling.attn_factor", 1.0), **lists}
    options.allow_only("rope.scaling.attn_factor", 1)
    kind = options.text("rope.scaling.type", "linear")
    return {
        "rope_type": "default" if kind == "none" else kind,
        "factor": options.nonzero("rope.scaling.factor") or options.nonzero("rope.scale_linear") or 1.0,
        "attention_factor": options.nonzero("rope.scaling.yarn_attn_factor"),
        "beta_fast": options.nonzero("rope.scaling.yarn_beta_fast"),
        "beta_slow": options.nonzero("rope.scaling.yarn_beta_slow"),
        **lists,
    }


def _numbers(tensor: Tensor) -> object:
    """Anything but one row of float32 gives its type instead, and is refused as such."""
    return tensor.data[0].view(np.float32).tolist() if (tensor.encoding, tensor.rows) == ("f32", 1) else tensor.encoding
