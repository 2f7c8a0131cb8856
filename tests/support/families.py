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
        for change in _CHANGES.get(config["model_type"], ()):
            change(layer, config, number, random)
        weights |= {prefix + key: weight for key, weight in layer.items()}
    if size := config.get("hidden_size_per_layer_input"):
        rows = config["num_hidden_layers"] * size
        weights["model.embed_tokens_per_layer.weight"] = _matrix(random, config["vocab_size"], rows)
        weights["model.per_layer_model_projection.weight"] = _matrix(random, rows, config["hidden_size"])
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


def _matrix(random, *shape):
    return random.standard_normal(shape) / np.sqrt(shape[-1])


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
    hidden = config.get("moe_intermediate_size") or config["intermediate_size"]
    shapes = (count, width), (count, hidden, width), (count, hidden, width), (count, width, hidden)
    return [_matrix(random, *shape) for shape in shapes]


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


def _dense_block(random, prefix, width, hidden):
    shapes = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return {f"{prefix}.{role}_proj.weight": _matrix(random, *shape) for role, shape in shapes.items()}


def _gate_or_delta_net(layer, config, number, random):
    width, heads, size = config["hidden_size"], config["linear_num_value_heads"], config["linear_key_head_dim"]
    if config["layer_types"][number] == "full_attention":
        layer["self_attn.q_proj.weight"] = 2 * _matrix(random, 2 * len(layer["self_attn.q_proj.weight"]), width)
        return
    for key in [key for key in layer if key.startswith("self_attn")]:
        del layer[key]
    mixed = (2 * config["linear_num_key_heads"] + heads) * size
    inputs = {"qkv": mixed, "z": heads * size, "a": heads, "b": heads}
    own = {f"in_proj_{role}.weight": _matrix(random, rows, width) for role, rows in inputs.items()}
    own["conv1d.weight"] = _matrix(random, mixed, 1, config["linear_conv_kernel_dim"])
    own["A_log"], own["dt_bias"] = random.uniform(-6, 1, heads), random.standard_normal(heads)  # long memories too
    own["norm.weight"], own["out_proj.weight"] = random.uniform(0.5, 1.5, size), _matrix(random, width, heads * size)
    layer |= {f"linear_attn.{key}": weight for key, weight in own.items()}


def _experts_and_a_shared_one(layer, config, number, random):
    layer["mlp.gate.weight"], gates, ups, layer["mlp.experts.down_proj"] = _draw_experts(layer, config, random)
    layer["mlp.experts.gate_up_proj"] = np.hstack([gates, ups])
    layer |= _dense_block(random, "mlp.shared_expert", config["hidden_size"], config["shared_expert_intermediate_size"])
    layer["mlp.shared_expert_gate.weight"] = _matrix(random, 1, config["hidden_size"])


def _gemma4(layer, config, number, random):
    """Layers that share keys and values still store the matrices for them, as in the published files."""
    width, full = config["hidden_size"], config["layer_types"][number] == "full_attention"
    size, alike = 64 if full else config["head_dim"], full and config.get("attention_k_eq_v")
    queries, keys = config["num_attention_heads"] * size, (1 if alike else config["num_key_value_heads"]) * size
    shapes = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    layer |= {f"self_attn.{role}_proj.weight": _matrix(random, *shape) for role, shape in shapes.items()}
    layer["self_attn.q_norm.weight"], layer["self_attn.k_norm.weight"] = random.uniform(0.3, 0.7, (2, size))
    layer["layer_scalar"], norms = random.uniform(0.6, 1.2, 1), []
    if alike:
        del layer["self_attn.v_proj.weight"]
    if config.get("enable_moe_block"):
        router, gates, ups, layer["experts.down_proj"] = _draw_experts(dict(layer), config, random)
        layer |= {"router.proj.weight": router * width**0.5, "experts.gate_up_proj": np.hstack([gates, ups])}
        layer["router.scale"], layer["router.per_expert_scale"] = (
            random.uniform(0.5, 1.5, n) for n in (width, len(ups))
        )
        norms += "post_feedforward_layernorm_1", "post_feedforward_layernorm_2", "pre_feedforward_layernorm_2"
    if config.get("use_double_wide_mlp") and number >= config["num_hidden_layers"] - config["num_kv_shared_layers"]:
        layer |= _dense_block(random, "mlp", width, 2 * config["intermediate_size"])
    if own := config.get("hidden_size_per_layer_input"):
        layer["per_layer_input_gate.weight"] = _matrix(random, own, width)
        layer["per_layer_projection.weight"] = _matrix(random, width, own)
        norms.append("post_per_layer_input_norm")
    layer |= {f"{norm}.weight": random.uniform(0.5, 1.5, width) for norm in norms}


def _sinks_and_packed_experts(layer, config, number, random):
    """Unpacked, the experts have the same values. They are large enough for the activation to clamp some."""
    width, hidden, count = config["hidden_size"], config["intermediate_size"], config["num_local_experts"]
    layer["mlp.router.weight"], *_ = _draw_experts(layer, config, random)
    layer["mlp.router.bias"] = random.standard_normal(count)
    layer["self_attn.sinks"] = 3 * random.standard_normal(config["num_attention_heads"])
    levels = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    for name, rows, columns, largest in ("gate_up", 2 * hidden, width, 125), ("down", width, hidden, 118):
        key, shape = f"mlp.experts.{name}_proj", (count, rows, columns // 32)
        codes, scales = random.randint(16, size=(*shape, 32)), largest - random.randint(3, size=shape)
        layer[f"{key}_bias"] = 0.3 * random.standard_normal((count, rows))
        if "quantization_config" in config:
            layer[f"{key}_blocks"] = np.uint8(codes[..., ::2] | codes[..., 1::2] << 4)
            layer[f"{key}_scales"] = np.uint8(scales)
        else:
            layer[key] = (levels[codes] * 2.0 ** (scales[..., None] - 127)).reshape(count, rows, columns).swapaxes(1, 2)


_CHANGES = {  # from a Llama's layer
    "llama": [_biases("_proj")],
    "mixtral": [_separate_experts("block_sparse_moe", "w1", "w3", "w2")],
    "qwen2": [_biases("q_proj", "k_proj", "v_proj")],
    "qwen3": [_head_norms],
    "qwen3_moe": [_head_norms, _separate_experts("mlp", "gate_proj", "up_proj", "down_proj")],
    "phi3": [_fuse],
    "gemma3_text": [_head_norms, _more_norms],
    "granitemoe": [_stacked_experts],
    "qwen3_5_text": [_head_norms, _gate_or_delta_net],
    "qwen3_5_moe_text": [_head_norms, _gate_or_delta_net, _experts_and_a_shared_one],
    **dict.fromkeys(["gemma4_text", "gemma4_unified_text"], (_more_norms, _gemma4)),
    "gpt_oss": [_biases("q_proj", "k_proj", "v_proj", "o_proj"), _sinks_and_packed_experts],
}
