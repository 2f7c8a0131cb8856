"""What turns a layer of the tiny Llama into one of each family in `families.py`."""

import numpy as np


def matrix(random, *shape):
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
    return [matrix(random, *shape) for shape in shapes]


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
    return {f"{prefix}.{role}_proj.weight": matrix(random, *shape) for role, shape in shapes.items()}


def _gate_or_delta_net(layer, config, number, random):
    width, heads, size = config["hidden_size"], config["linear_num_value_heads"], config["linear_key_head_dim"]
    if config["layer_types"][number] == "full_attention":
        layer["self_attn.q_proj.weight"] = 2 * matrix(random, 2 * len(layer["self_attn.q_proj.weight"]), width)
        return
    for key in [key for key in layer if key.startswith("self_attn")]:
        del layer[key]
    mixed = (2 * config["linear_num_key_heads"] + heads) * size
    inputs = {"qkv": mixed, "z": heads * size, "a": heads, "b": heads}
    own = {f"in_proj_{role}.weight": matrix(random, rows, width) for role, rows in inputs.items()}
    own["conv1d.weight"] = matrix(random, mixed, 1, config["linear_conv_kernel_dim"])
    own["A_log"], own["dt_bias"] = random.uniform(-6, 1, heads), random.standard_normal(heads)  # long memories too
    own["norm.weight"], own["out_proj.weight"] = random.uniform(0.5, 1.5, size), matrix(random, width, heads * size)
    layer |= {f"linear_attn.{key}": weight for key, weight in own.items()}


def _experts_and_a_shared_one(layer, config, number, random):
    layer["mlp.gate.weight"], gates, ups, layer["mlp.experts.down_proj"] = _draw_experts(layer, config, random)
    layer["mlp.experts.gate_up_proj"] = np.hstack([gates, ups])
    layer |= _dense_block(random, "mlp.shared_expert", config["hidden_size"], config["shared_expert_intermediate_size"])
    layer["mlp.shared_expert_gate.weight"] = matrix(random, 1, config["hidden_size"])


def _gemma4(layer, config, number, random):
    """Layers that share keys and values still store the matrices for them, as in the published files."""
    width, full = config["hidden_size"], config["layer_types"][number] == "full_attention"
    size, alike = 64 if full else config["head_dim"], full and config.get("attention_k_eq_v")
    queries, keys = config["num_attention_heads"] * size, (1 if alike else config["num_key_value_heads"]) * size
    shapes = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    layer |= {f"self_attn.{role}_proj.weight": matrix(random, *shape) for role, shape in shapes.items()}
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
        layer["per_layer_input_gate.weight"] = matrix(random, own, width)
        layer["per_layer_projection.weight"] = matrix(random, width, own)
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


CHANGES = {  # from a Llama's layer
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
