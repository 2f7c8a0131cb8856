"""Writes a tiny family as GGUF, and holds every tensor to what llama.cpp's converter was recorded to write."""

import json
import re
from collections import defaultdict

import gguf
import numpy as np

from reference import CONVERTED, fingerprint
from support.families import FAMILIES, family_weights

RECORDED = json.loads(CONVERTED.read_text())


def convert(path, name, kind=gguf.GGMLQuantizationType.F32, tokenizer=None):
    """`kind` is for the matrices whose rows are whole blocks, other than routers."""
    recorded, vocabulary = RECORDED[name], FAMILIES[name]["vocab_size"]
    tensors = _tensors(name, recorded["architecture"]) | {key: np.float32(v) for key, v in recorded["lists"].items()}
    assert {key: fingerprint(values) for key, values in tensors.items()} == recorded["tensors"]
    plain = {"model": "llama", "tokens": [f"t{token}" for token in range(vocabulary)]}
    plain |= {"scores": [0.0] * vocabulary, "token_type": [1] * vocabulary}
    tokenizer = tokenizer or {f"tokenizer.ggml.{key}": value for key, value in plain.items()}
    writer = gguf.GGUFWriter(path, recorded["architecture"])
    for key, value in (recorded["metadata"] | tokenizer).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for key, values in tensors.items():
        if values.ndim > 1 and values.shape[-1] % 32 == 0 and "gate_inp" not in key:
            writer.add_tensor(key, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(key, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tensors(name, architecture):
    config, tensors, experts = FAMILIES[name], {}, defaultdict(list)
    (known,) = (key for key, spelling in gguf.MODEL_ARCH_NAMES.items() if spelling == architecture)
    names = gguf.get_tensor_name_map(known, config["num_hidden_layers"])
    for key, values in family_weights(name).items():
        if architecture in ("llama", "smollm3", "granite", "granitemoe") and re.search("[qk]_proj", key):
            halves = values.reshape(
                -1, 2, config["hidden_size"] // config["num_attention_heads"] // 2, *values.shape[1:]
            )
            values = np.stack([halves[:, 0], halves[:, 1]], axis=2).reshape(values.shape)
        if architecture == "gemma3" and key.endswith("norm.weight"):
            values = values + 1
        if found := re.search(r"layers\.(\d+)\..*experts\.\d+\.(\w+?)(_proj)?\.weight", key):
            role = {"w1": "gate", "w3": "up", "w2": "down"}.get(found[2], found[2])
            experts[f"blk.{found[1]}.ffn_{role}_exps.weight"].append(values)
        elif found := re.search(r"layers\.(\d+)\..*input_linear", key):
            for role, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                experts[f"blk.{found[1]}.ffn_{role}_exps.weight"] = half
        else:
            tensors[names.get_name(key, try_suffixes=(".weight", ".bias"))] = values
    return tensors | {key: np.stack(stack) for key, stack in experts.items()}
