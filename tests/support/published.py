"""The sizes of some published models, as configs."""

_QWEN = {"vocab_size": 248320, "max_position_embeddings": 262144, "head_dim": 256, "linear_num_key_heads": 16}
_GEMMA = {"model_type": "gemma4_text", "sliding_window": 1024, "hidden_size_per_layer_input": 0}
_GPT_OSS = {"model_type": "gpt_oss", "vocab_size": 201088, "intermediate_size": 2880}
_GPT_OSS |= {"quantization_config": {"quant_method": "mxfp4"}}


def _sizes(layers, width, heads, kv_heads, **others):
    keys = "num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads"
    return dict(zip(keys, (layers, width, heads, kv_heads), strict=True)) | others


PUBLISHED = {
    "Qwen3.5-9B": _QWEN | _sizes(32, 4096, 16, 4, model_type="qwen3_5_text", intermediate_size=12288),
    "Qwen3.5-27B": _QWEN
    | _sizes(64, 5120, 24, 4, model_type="qwen3_5_text", intermediate_size=17408, linear_num_value_heads=48),
    "Qwen3.5-35B-A3B": _QWEN
    | _sizes(40, 2048, 16, 2, model_type="qwen3_5_moe_text", moe_intermediate_size=512)
    | {"num_experts": 256, "num_experts_per_tok": 8},
    "gemma-4-E2B": _GEMMA
    | _sizes(35, 1536, 8, 1, intermediate_size=6144, sliding_window=512, hidden_size_per_layer_input=256)
    | {"num_kv_shared_layers": 20, "use_double_wide_mlp": True}
    | {"layer_types": (["sliding_attention"] * 4 + ["full_attention"]) * 7},
    "gemma-4-26B-A4B": _GEMMA
    | _sizes(30, 2816, 16, 8, intermediate_size=2112, attention_k_eq_v=True, num_global_key_value_heads=2)
    | {"enable_moe_block": True, "num_experts": 128, "top_k_experts": 8, "moe_intermediate_size": 704},
    "gemma-4-31B": _GEMMA
    | _sizes(60, 5376, 32, 16, intermediate_size=21504, attention_k_eq_v=True, num_global_key_value_heads=4),
    "gpt-oss-20b": _GPT_OSS | _sizes(24, 2880, 64, 8, num_local_experts=32),
    "gpt-oss-120b": _GPT_OSS | _sizes(36, 2880, 64, 8, num_local_experts=128),
}
