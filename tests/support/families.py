"""A seeded random checkpoint for each family, with the tensors named and fused as its publisher stores them.

Heads are mostly narrower than their padding, windows end inside a page, and every original context is short of the
300 recorded tokens. `tests/reference` was recorded from these: record it again after changing a value or a draw.
"""

import numpy as np

from support.family_layers import CHANGES, matrix
from support.tiny import CONFIG, random_weights, write_checkpoint

_SIZES = {"hidden_size": 96, "intermediate_size": 200, "num_attention_heads": 4, "num_key_value_heads": 2}
_EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2}
_YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
_GRANITE = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 4.0,
}
_GEMMA = {
    "vocab_size": 259,  # llama.cpp's converter drops the rows beyond the tokenizer's
    "head_dim": 48,
    "num_hidden_layers": 6,
    "sliding_window": 50,
    "hidden_act": None,
    "rope_theta": None,
    "tie_word_embeddings": None,
}

_QWEN3_5 = {
    "head_dim": 48,
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 40,
    "linear_value_head_dim": 40,
    "linear_conv_kernel_dim": 4,
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "rope_theta": None,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e5, "partial_rotary_factor": 0.25}
    | {"mrope_section": [2, 2, 2], "mrope_interleaved": True},
}
_QWEN3_5_EXPERTS = {"num_experts": 9, "num_experts_per_tok": 3, "moe_intermediate_size": 136}
_GEMMA4 = _GEMMA | {
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"] * 2,
    "global_head_dim": 64,
    "final_logit_softcapping": 5.0,
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "rope_parameters": {
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
    },
}
_GPT_OSS = {
    "intermediate_size": 160,
    "head_dim": 48,
    "num_hidden_layers": 3,
    "sliding_window": 45,
    "tie_word_embeddings": False,
    "rope_scaling": _YARN | {"truncate": False},
    **_EXPERTS,
}


def _with_towers(model_type, architecture, text_config):
    outer = {"model_type": model_type, "architectures": [architecture], "eos_token_id": CONFIG["eos_token_id"]}
    return outer | {"text_config": text_config}


def _config(model_type, architecture, **changes):
    config = CONFIG | _SIZES | {"model_type": model_type, "architectures": [architecture]} | changes
    return {key: value for key, value in config.items() if value is not None}


FAMILIES = {
    "llama-biases": _config(
        "llama",
        "LlamaForCausalLM",
        attention_bias=True,
        mlp_bias=True,
        rope_scaling={"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        | {"original_max_position_embeddings": 128},
    ),
    "mistral": _config("mistral", "MistralForCausalLM", sliding_window=45, tie_word_embeddings=False),
    "mixtral": _config("mixtral", "MixtralForCausalLM", **_EXPERTS, tie_word_embeddings=False),
    "qwen2": _config("qwen2", "Qwen2ForCausalLM", rope_scaling=_YARN, sliding_window=64, use_sliding_window=False),
    "qwen3": _config(
        "qwen3", "Qwen3ForCausalLM", head_dim=40, use_sliding_window=True, sliding_window=270, max_window_layers=1
    ),
    "qwen3-moe": _config(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        head_dim=32,
        num_experts=35,
        num_experts_per_tok=4,
        moe_intermediate_size=136,
        norm_topk_prob=True,
        rope_theta=None,
        rope_parameters=_YARN | {"rope_theta": 5e4, "beta_fast": 16.0, "beta_slow": 2.0, "attention_factor": 1.3},
    ),
    "qwen3-moe-partly-dense": _config(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        **_EXPERTS,
        moe_intermediate_size=64,
        mlp_only_layers=[0],
        rope_scaling=_YARN | {"mscale": 1.0, "mscale_all_dim": 0.5, "truncate": False},
    ),
    "smollm3": _config("smollm3", "SmolLM3ForCausalLM", num_hidden_layers=4, pad_token_id=256),
    "phi3": _config(
        "phi3", "Phi3ForCausalLM", sliding_window=47, original_max_position_embeddings=1024, pad_token_id=256
    ),
    "phi4-longrope": _config(
        "phi3",
        "Phi3ForCausalLM",
        pad_token_id=256,
        partial_rotary_factor=0.75,
        original_max_position_embeddings=128,
        rope_scaling={
            "type": "longrope",
            "short_factor": [1 + pair / 8 for pair in range(9)],
            "long_factor": [1.0 + pair for pair in range(9)],
        },
    ),
    "gemma3": _config(
        "gemma3_text",
        "Gemma3ForCausalLM",
        **_GEMMA,
        query_pre_attn_scalar=48,
        layer_types=["sliding_attention"] * 5 + ["full_attention"],
        rope_parameters={
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e5},
            "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
        },
    ),
    "gemma3-vision": {
        "model_type": "gemma3",
        "architectures": ["Gemma3ForConditionalGeneration"],
        "eos_token_id": CONFIG["eos_token_id"],
        "text_config": _config(
            "gemma3_text",
            "Gemma3ForCausalLM",
            **_GEMMA | {"num_hidden_layers": 3},
            query_pre_attn_scalar=30,
            sliding_window_pattern=2,
            rope_local_base_freq=300.0,
            rope_scaling={"rope_type": "linear", "factor": 4.0},
        ),
        "vision_config": {"model_type": "siglip_vision_model", "hidden_size": 12, "intermediate_size": 8}
        | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 2},
    },
    "granite": _config("granite", "GraniteForCausalLM", **_GRANITE),
    "granite-moe": _config("granitemoe", "GraniteMoeForCausalLM", **_GRANITE, **_EXPERTS),
    "qwen3.5": _with_towers(
        "qwen3_5",
        "Qwen3_5ForConditionalGeneration",
        _config("qwen3_5_text", "Qwen3_5ForCausalLM", **_QWEN3_5, architectures=None, mtp_num_hidden_layers=1),
    ),
    "qwen3.5-moe": _config(
        "qwen3_5_moe_text",
        "Qwen3_5MoeForCausalLM",
        **_QWEN3_5 | _QWEN3_5_EXPERTS,
        shared_expert_intermediate_size=200,
        intermediate_size=None,
        tie_word_embeddings=False,
    ),
    "gemma4-small": _with_towers(
        "gemma4",
        "Gemma4ForConditionalGeneration",
        _config(
            "gemma4_text",
            "Gemma4ForCausalLM",
            **_GEMMA4 | {"num_kv_shared_layers": 3, "hidden_size_per_layer_input": 24},
            vocab_size_per_layer_input=259,
            use_double_wide_mlp=True,
            architectures=None,
        ),
    ),
    "gemma4-moe": _config(
        "gemma4_text",
        "Gemma4ForCausalLM",
        **_GEMMA4,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=5,
        top_k_experts=2,
        moe_intermediate_size=136,
    ),
    "gemma4-unified": _config(
        "gemma4_unified_text",
        "Gemma4UnifiedForCausalLM",
        **_GEMMA4 | {"global_head_dim": None, "hidden_size_per_layer_input": None},
        attention_k_eq_v=True,
        per_layer_config={number: {"head_dim": 64, "num_key_value_heads": 1} for number in "25"},
    ),
    "gpt-oss-mxfp4": _config("gpt_oss", "GptOssForCausalLM", **_GPT_OSS, quantization_config={"quant_method": "mxfp4"}),
    "gpt-oss": _config("gpt_oss", "GptOssForCausalLM", **_GPT_OSS),
}
# GGUF can't say which layers are dense, nor hold Gemma's own pattern and query scale. In it, Gemma 4 is all one.
CONVERTIBLE = [name for name in FAMILIES if name not in ("qwen3-moe-partly-dense", "gemma3-vision", "gemma4-unified")]


def write_family(folder, name):
    return write_checkpoint(folder, FAMILIES[name], family_weights(name))


def text_config(name):
    return FAMILIES[name].get("text_config", FAMILIES[name])


def family_weights(name):
    config, seed = text_config(name), sum(name.removesuffix("-mxfp4").encode())
    weights = random_weights({"tie_word_embeddings": True, "intermediate_size": 1} | config, seed)
    random = np.random.RandomState(seed + 1)
    for number in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{number}."
        layer = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}
        for change in CHANGES.get(config["model_type"], ()):
            change(layer, config, number, random)
        weights |= {prefix + key: weight for key, weight in layer.items()}
    if size := config.get("hidden_size_per_layer_input"):
        rows = config["num_hidden_layers"] * size
        weights["model.embed_tokens_per_layer.weight"] = matrix(random, config["vocab_size"], rows)
        weights["model.per_layer_model_projection.weight"] = matrix(random, rows, config["hidden_size"])
        weights["model.per_layer_projection_norm.weight"] = random.uniform(0.5, 1.5, size)
    if config["model_type"].startswith(("gemma3", "qwen3_5")):
        weights = {key: weight - has_offset(key) for key, weight in weights.items()}
    if config.get("mtp_num_hidden_layers"):
        weights["mtp.layers.0.input_layernorm.weight"] = np.ones(config["hidden_size"])
    if "vision_config" in FAMILIES[name]:
        weights = {f"language_model.{key}": weight for key, weight in weights.items()}
        weights["vision_tower.vision_model.post_layernorm.weight"] = np.ones(12)
        weights["multi_modal_projector.mm_soft_emb_norm.weight"] = np.ones(12)
    elif "text_config" in FAMILIES[name]:
        weights = {key.replace("model.", "model.language_model.", 1): weight for key, weight in weights.items()}
        weights["model.visual.norm.weight" if "qwen" in name else "model.audio_tower.norm.weight"] = np.ones(12)
    return {key: np.ascontiguousarray(each, "u1" if each.dtype == "u1" else "f4") for key, each in weights.items()}


def has_offset(key):
    return key.endswith("norm.weight") and "linear_attn" not in key
