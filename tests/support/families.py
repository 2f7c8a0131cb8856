"""A seeded random checkpoint for each family, with the tensors named and fused as its publisher stores them.

Heads are mostly narrower than their padding, windows end inside a page, and every original context is short of the
300 recorded tokens. `tests/reference` was recorded from these: record it again after changing a value or a draw.
"""

import numpy as np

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
}
# GGUF can't say which layers are dense, nor hold Gemma's own pattern and query scale.
CONVERTIBLE = [name for name in FAMILIES if name not in ("qwen3-moe-partly-dense", "gemma3-vision")]


def write_family(folder, name):
    return write_checkpoint(folder, FAMILIES[name], family_weights(name))


def family_weights(name):
    config, seed = FAMILIES[name].get("text_config", FAMILIES[name]), sum(name.encode())
    weights, random = random_weights({"tie_word_embeddings": True} | config, seed), np.random.RandomState(seed + 1)
    for number in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{number}."
        layer = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}
        for change in _CHANGES.get(config["model_type"], ()):
            change(layer, config, number, random)
        weights |= {prefix + key: weight for key, weight in layer.items()}
    if config["model_type"] == "gemma3_text":
        weights = {key: weight - 1 if key.endswith("norm.weight") else weight for key, weight in weights.items()}
    if "vision_config" in FAMILIES[name]:
        weights = {f"language_model.{key}": weight for key, weight in weights.items()}
        weights["vision_tower.vision_model.post_layernorm.weight"] = np.ones(12)
        weights["multi_modal_projector.mm_soft_emb_norm.weight"] = np.ones(12)
    return {key: np.ascontiguousarray(weight, np.float32) for key, weight in weights.items()}


def _biases(*endings):
    def add(layer, config, number, random):
        for key in [key for key in layer if key.removesuffix(".weight").endswith(endings)]:
            layer[key.replace("weight", "bias")] = random.standard_normal(len(layer[key])) * 0.3

    return add


def _head_norms(layer, config, number, random):
    size = len(layer["self_attn.q_proj.weight"]) // config["num_attention_heads"]
    layer["self_attn.q_norm.weight"], layer["self_attn.k_norm.weight"] = random.uniform(0.5, 2, (2, size))


def _more_norms(layer, config, number, random):
    for side in "pre", "post":
        layer[f"{side}_feedforward_layernorm.weight"] = random.uniform(0.5, 1.5, config["hidden_size"])


def _fuse(layer, config, number, random):
    layer["self_attn.qkv_proj.weight"] = np.vstack([layer.pop(f"self_attn.{each}_proj.weight") for each in "qkv"])
    layer["mlp.gate_up_proj.weight"] = np.vstack([layer.pop(f"mlp.{each}_proj.weight") for each in ("gate", "up")])


def _draw_experts(layer, config, random):
    """Takes the dense block out of the layer. Returns a router, and the experts' gates, ups and downs."""
    for each in "gate", "up", "down":
        del layer[f"mlp.{each}_proj.weight"]
    count, width = config.get("num_local_experts") or config["num_experts"], config["hidden_size"]
    hidden = config.get("moe_intermediate_size", config["intermediate_size"])
    shapes = (count, width), (count, hidden, width), (count, hidden, width), (count, width, hidden)
    return [random.standard_normal(shape) / np.sqrt(shape[-1]) for shape in shapes]


def _separate_experts(block, *names):
    def add(layer, config, number, random):
        if number not in config.get("mlp_only_layers", ()):
            layer[f"{block}.gate.weight"], *stacks = _draw_experts(layer, config, random)
            for name, stack in zip(names, stacks, strict=True):
                layer |= {f"{block}.experts.{expert}.{name}.weight": each for expert, each in enumerate(stack)}

    return add


def _stacked_experts(layer, config, number, random):
    router, gates, ups, downs = _draw_experts(layer, config, random)
    stored = {"router.layer": router, "input_linear": np.hstack([gates, ups]), "output_linear": downs}
    layer |= {f"block_sparse_moe.{name}.weight": each for name, each in stored.items()}


_CHANGES = {  # from a Llama's layer
    "llama": [_biases("_proj")],
    "mixtral": [_separate_experts("block_sparse_moe", "w1", "w3", "w2")],
    "qwen2": [_biases("q_proj", "k_proj", "v_proj")],
    "qwen3": [_head_norms],
    "qwen3_moe": [_head_norms, _separate_experts("mlp", "gate_proj", "up_proj", "down_proj")],
    "phi3": [_fuse],
    "gemma3_text": [_head_norms, _more_norms],
    "granitemoe": [_stacked_experts],
}
