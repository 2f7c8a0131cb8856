"""Writes a tiny family as GGUF, and holds every tensor to what llama.cpp's converter was recorded to write."""

import json
import re
from collections import defaultdict

import gguf
import numpy as np

from reference import CONVERTED, fingerprint
from support.families import family_weights, has_offset, text_config

RECORDED = json.loads(CONVERTED.read_text())


def convert(path, name, kind=gguf.GGMLQuantizationType.F32, tokenizer=None, fuse_qkv=False):
    """`kind` is for the matrices whose rows are whole blocks, other than routers."""
    recorded, vocabulary = RECORDED[name], text_config(name)["vocab_size"]
    tensors = _tensors(name, recorded["architecture"]) | {key: np.float32(v) for key, v in recorded["lists"].items()}
    assert {key: fingerprint(values) for key, values in tensors.items()} == recorded["tensors"]
    for key in [key for key in tensors if fuse_qkv and ".attn_v." in key]:
        parts = [tensors.pop(key.replace("_v.", f"_{role}.")) for role in "qkv"]
        tensors[key.replace("_v.", "_qkv.")] = np.concatenate(parts)
    plain = {"model": "llama", "tokens": [f"t{token}" for token in range(vocabulary)]}
    plain |= {"scores": [0.0] * vocabulary, "token_type": [1] * vocabulary}
    tokenizer = tokenizer or {f"tokenizer.ggml.{key}": value for key, value in plain.items()}
    writer = gguf.GGUFWriter(path, recorded["architecture"])
    for key, value in (recorded["metadata"] | tokenizer).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for key, values in tensors.items():
        if values.dtype == np.uint8:
            writer.add_tensor(key, values, raw_dtype=gguf.GGMLQuantizationType.MXFP4)
        elif values.ndim > 1 and values.shape[-1] % 32 == 0 and "gate_inp" not in key:
            writer.add_tensor(key, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(key, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tensors(name, architecture):
    config, tensors, experts = text_config(name), {}, defaultdict(list)
    (known,) = (key for key, spelling in gguf.MODEL_ARCH_NAMES.items() if spelling == architecture)
    names = gguf.get_tensor_name_map(known, config["num_hidden_layers"] + 1)
    weights = {key.replace("language_model.", ""): values for key, values in family_weights(name).items()}
    for key, values in _REWRITES.get(architecture, _unchanged)(weights, config):
        if architecture in ("llama", "smollm3", "granite", "granitemoe") and re.search("[qk]_proj", key):
            halves = values.reshape(
                -1, 2, config["hidden_size"] // config["num_attention_heads"] // 2, *values.shape[1:]
            )
            values = np.stack([halves[:, 0], halves[:, 1]], axis=2).reshape(values.shape)
        if architecture in ("gemma3", "qwen35", "qwen35moe") and has_offset(key):
            values = values + 1
        if found := re.search(r"layers\.(\d+)\..*experts\.\d+\.(\w+?)(_proj)?\.weight", key):
            role = {"w1": "gate", "w3": "up", "w2": "down"}.get(found[2], found[2])
            experts[f"blk.{found[1]}.ffn_{role}_exps.weight"].append(values)
        elif found := re.search(r"layers\.(\d+)\..*(input_linear|mlp.experts.gate_up)", key):
            for role, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                experts[f"blk.{found[1]}.ffn_{role}_exps.weight"] = half
        else:
            tensors[key if key.startswith("blk.") else names.get_name(key, try_suffixes=(".weight", ".bias"))] = values
    return tensors | {key: np.stack(stack) for key, stack in experts.items()}


def _unchanged(weights, config):
    return weights.items()


def _qwen3_5(weights, config):
    """Value heads are dealt out over the key heads in turn. The decay rates are among the recorded lists."""
    key_heads, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    size, order = config["linear_key_head_dim"], np.arange(heads).reshape(key_heads, -1).T.ravel()
    values_order = (order[:, None] * size + np.arange(size)).ravel()
    mixed = np.concatenate([np.arange(2 * key_heads * size), 2 * key_heads * size + values_order])
    rows = {"in_proj_qkv": mixed, "conv1d": mixed, "in_proj_z": values_order}
    rows |= dict.fromkeys(["in_proj_a", "in_proj_b", "dt_bias"], order)
    for key, values in weights.items():
        part = key.removesuffix(".weight").rpartition(".")[2]
        values = (
            values[rows[part]].squeeze() if part in rows else values[:, values_order] if part == "out_proj" else values
        )
        key = key.replace("mtp.layers.0", f"model.layers.{config['num_hidden_layers']}")
        if part != "A_log" and "visual" not in key:
            yield re.sub("_proj$", "_proj.weight", key).replace("dt_bias", "dt_proj.bias"), np.ascontiguousarray(values)


def _gemma4(weights, config):
    scales = {"router.scale": "ffn_gate_inp.scale", "router.per_expert_scale": "ffn_down_exps.scale"}
    for key, values in weights.items():
        if found := re.search(r"(\d+)\.(router.*scale)", key):
            yield f"blk.{found[1]}.{scales[found[2]]}", values
        elif "tower" not in key:
            yield key.removesuffix(".weight") + ".weight", values


def _gpt_oss(weights, config):
    for key, values in weights.items():
        if not (found := re.search(r"(\d+)\.mlp\.experts\.(\w+)_proj_?(\w*)", key)):
            yield key.replace("sinks", "sinks.weight"), values
        elif found[3] != "scales":
            if found[3] == "blocks":
                codes = np.stack([values & 15, values >> 4], axis=-1).reshape(*values.shape[:3], 32)
                blocks = weights[key.replace("blocks", "scales")][..., None], codes[..., :16] | codes[..., 16:] << 4
                values = np.concatenate(blocks, axis=-1).reshape(*values.shape[:2], -1)
            values = values if found[3] else values.swapaxes(1, 2)
            roles, kind = found[2].split("_"), "bias" if found[3] == "bias" else "weight"
            for first, role in enumerate(roles):
                yield f"blk.{found[1]}.ffn_{role}_exps.{kind}", np.ascontiguousarray(values[:, first :: len(roles)])


_REWRITES = {"qwen35": _qwen3_5, "qwen35moe": _qwen3_5, "gemma4": _gemma4, "gpt-oss": _gpt_oss}
