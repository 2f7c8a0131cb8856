"""Seeded random Llama checkpoints, small enough to write in every test.

The logits in `tests/reference` were recorded from these weights: record them again after changing a value or a draw.
"""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

SPECIAL_TOKENS = {"<|endoftext|>": 256, "<|im_start|>": 257, "<|im_end|>": 258}  # ids 0 to 255 are the bytes
EOS_TOKEN = "<|im_end|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 272,  # padded beyond the tokenizer's ids, as many real models are
    "hidden_size": 128,
    "intermediate_size": 320,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "hidden_act": "silu",
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": True,
    "bos_token_id": SPECIAL_TOKENS["<|endoftext|>"],
    "eos_token_id": SPECIAL_TOKENS[EOS_TOKEN],
}

VARIANTS = {
    "gqa": {"num_hidden_layers": 3},
    "one-kv-head": {"seed": 1, "num_attention_heads": 4, "num_key_value_heads": 1},
    "ragged": {
        "seed": 2,
        "hidden_size": 72,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "intermediate_size": 100,
        "vocab_size": 301,
    },
    "head-80": {"seed": 3, "hidden_size": 96, "num_attention_heads": 3, "num_key_value_heads": 3, "head_dim": 80},
    "head-128-untied-f16": {
        "seed": 4,
        "dtype": "float16",
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 128,
        "tie_word_embeddings": False,
    },
    "llama3-bf16-sharded": {
        "seed": 5,
        "dtype": "bfloat16",
        "shards": 3,
        "head_dim": 64,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "rope_theta": 500000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 128,
        },
    },
    "linear-rope": {"seed": 6, "rope_scaling": {"type": "linear", "factor": 3.0}},
}

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def write_llama(folder, *, seed=0, dtype="float32", shards=1, **config_overrides) -> Path:
    """Write a checkpoint with its tokenizer into `folder`, as transformers would save it."""
    config = CONFIG | {"torch_dtype": dtype} | config_overrides
    weights = {name: weight.astype(DTYPES[dtype]) for name, weight in random_weights(config, seed).items()}
    return write_checkpoint(folder, config, weights, shards)


def write_checkpoint(folder, config, weights, shards=1) -> Path:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    _write_weights(folder, weights, shards)
    _write_json(folder / "config.json", config)
    _write_json(folder / "generation_config.json", {"eos_token_id": config["eos_token_id"]})
    _write_json(folder / "tokenizer.json", _byte_tokenizer())
    _write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": EOS_TOKEN, "chat_template": CHAT_TEMPLATE},
    )
    return folder


def random_weights(config, seed):
    random = np.random.RandomState(seed)  # unlike Generator's, its stream is the same in every NumPy release
    width, hidden = config["hidden_size"], config["intermediate_size"]
    head_size = config.get("head_dim") or width // config["num_attention_heads"]
    queries, keys = config["num_attention_heads"] * head_size, config["num_key_value_heads"] * head_size

    def matrix(outputs, inputs, gain=1.0):
        return random.standard_normal((outputs, inputs)) * gain / np.sqrt(inputs)

    def norm():
        return random.uniform(0.5, 1.5, width)

    weights = {"model.embed_tokens.weight": matrix(config["vocab_size"], width, gain=2.0)}
    for index in range(config["num_hidden_layers"]):
        layer = {
            "input_layernorm": norm(),
            "self_attn.q_proj": matrix(queries, width, gain=2.0),  # scores spread enough to single out a few keys
            "self_attn.k_proj": matrix(keys, width),
            "self_attn.v_proj": matrix(keys, width),
            "self_attn.o_proj": matrix(width, queries),
            "post_attention_layernorm": norm(),
            "mlp.gate_proj": matrix(hidden, width),
            "mlp.up_proj": matrix(hidden, width),
            "mlp.down_proj": matrix(width, hidden),
        }
        weights |= {f"model.layers.{index}.{name}.weight": weight for name, weight in layer.items()}
    weights["model.norm.weight"] = norm()
    if not config["tie_word_embeddings"]:
        weights["lm_head.weight"] = matrix(config["vocab_size"], width, gain=2.0)
    return weights


def _write_weights(folder, weights, shards):
    files = ["model.safetensors"]
    if shards > 1:
        files = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    homes = {name: files[index * shards // len(weights)] for index, name in enumerate(weights)}
    for file in files:
        save_file({name: weights[name] for name in weights if homes[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        total_size = sum(weight.nbytes for weight in weights.values())
        index = {"metadata": {"total_size": total_size}, "weight_map": homes}
        _write_json(folder / "model.safetensors.index.json", index)


def _byte_tokenizer():
    """A BPE without merges: each byte is its own id."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    symbols = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": token, "content": text, **flags} for text, token in SPECIAL_TOKENS.items()],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {symbol: byte for byte, symbol in enumerate(symbols)}, "merges": []},
    }


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")
