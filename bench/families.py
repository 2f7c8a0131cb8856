"""Layers of Qwen3.5, Gemma 4 and gpt-oss at their real sizes, with random weights.

There are enough for a token to read about half a gigabyte or more, since it also has a fixed cost.
"""

import shutil
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bench.lab import Lab, Row
from bench.llama import Work
from bench.random_files import VOCABULARY, Tensors, attention, block, matrices, ones, write_random
from bench.speed import compare
from swarm.home import cache_folder


class File(NamedTuple):
    architecture: str
    options: dict[str, Any]
    tensors: Tensors


def _experts(width: int, hidden: int, count: int, kind: str = "Q4_0") -> Tensors:
    return block(width, hidden, "_exps", (count,), kind) | matrices("F32", ffn_gate_inp=(count, width))


def _file(architecture: str, width: int, options: Mapping[str, Any], layers: list[Tensors], more: Tensors) -> File:
    """The embedding is large, or all tokens would soon look alike and choose the same experts."""
    embedding = np.random.default_rng(0).normal(0, 8, (VOCABULARY, width))
    tensors = {"token_embd.weight": embedding, **matrices(output=(VOCABULARY, width)), **ones(width, "output_norm")}
    for number, layer in enumerate(layers):
        whole = layer | ones(width, "attn_norm", "post_attention_norm")
        tensors |= {f"blk.{number}.{name}": tensor for name, tensor in whole.items()}
    return File(architecture, {"block_count": len(layers), "embedding_length": width, **options}, tensors | more)


def _qwen3_5(
    depth: int, width: int, heads: int, kv_heads: int, value_heads: int, hidden: int, experts: int = 0
) -> File:
    values, mixed = 128 * value_heads, 128 * (32 + value_heads)
    delta = matrices(attn_qkv=(mixed, width), attn_gate=(values, width), ssm_out=(width, values))
    delta |= matrices(ssm_alpha=(value_heads, width), ssm_beta=(value_heads, width))
    delta |= matrices("F32", ssm_conv1d=(mixed, 4)) | ones(128, "ssm_norm") | ones(value_heads, "ssm_dt.bias")
    delta["ssm_a"] = np.full(value_heads, -0.1)
    full = attention(width, 256 * heads, 256 * kv_heads) | matrices(attn_q=(512 * heads, width))
    full |= ones(256, "attn_q_norm", "attn_k_norm")
    options = {"attention.head_count": heads, "attention.head_count_kv": kv_heads, "feed_forward_length": hidden}
    options |= {"attention.key_length": 256, "attention.value_length": 256, "rope.dimension_count": 64}
    options |= {"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16}
    options |= {"ssm.time_step_rank": value_heads, "ssm.inner_size": values}
    feed_forward = block(width, hidden, "_shexp" if experts else "")
    if experts:
        feed_forward |= _experts(width, hidden, experts) | matrices("F32", ffn_gate_inp_shexp=(width,))
        options |= {"expert_count": experts, "expert_used_count": 8}
        options |= {"expert_feed_forward_length": hidden, "expert_shared_feed_forward_length": hidden}
    layers, sections = [each | feed_forward for each in (delta, delta, delta, full) * (depth // 4)], [11, 11, 10, 0]
    return _file(
        "qwen35moe" if experts else "qwen35", width, {**options, "rope.dimension_sections": sections}, layers, {}
    )


def _gemma4(width: int, heads: int, layers: list[tuple[bool, int, int]], options: dict[str, int], own: Tensors) -> File:
    """A layer is whether it slides, its KV heads and its feed-forward width. `own` is what all have besides."""

    def layer(slides: bool, kv_heads: int, hidden: int) -> Tensors:
        size = 256 if slides else 512
        tensors = attention(width, heads * size, kv_heads * size) | ones(size, "attn_q_norm", "attn_k_norm")
        if "expert_count" in options and not slides:
            del tensors["attn_v.weight"]
        norms = ones(width, "ffn_norm", "post_ffw_norm") | ones(1, "layer_output_scale")
        return tensors | block(width, hidden) | norms | own

    keys = "attention.sliding_window_pattern", "attention.head_count_kv", "feed_forward_length"
    common: dict[str, Any] = dict(zip(keys, map(list, zip(*layers, strict=True)), strict=True))
    for key in "attention.key_length", "attention.value_length", "rope.dimension_count":
        common |= {key: 512, f"{key}_swa": 256}
    more: Tensors = {"rope_freqs.weight": np.repeat([1, 1e30], [64, 192])}
    if size := options["embedding_length_per_layer_input"]:
        more |= matrices(per_layer_token_embd=(VOCABULARY, len(layers) * size)) | ones(size, "per_layer_proj_norm")
        more |= matrices("BF16", per_layer_model_proj=(len(layers) * size, width))
    common |= {"attention.head_count": heads, "final_logit_softcapping": 30.0}
    return _file("gemma4", width, common | options, [layer(*each) for each in layers], more)


def _gemma4_e2b() -> File:
    layers = [(number % 5 < 4, 1, 6144 if number < 10 else 12288) for number in range(20)]
    options = {
        "attention.sliding_window": 512,
        "attention.shared_kv_layers": 10,
        "embedding_length_per_layer_input": 256,
    }
    return _gemma4(1536, 8, layers, options, matrices(inp_gate=(256, 1536), proj=(1536, 256)) | ones(1536, "post_norm"))


def _gemma4_26b() -> File:
    options = {"attention.sliding_window": 1024, "embedding_length_per_layer_input": 0}
    options |= {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 704}
    own = _experts(2816, 704, 128) | ones(128, "ffn_down_exps.scale")
    own |= ones(2816, "ffn_gate_inp.scale", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
    return _gemma4(2816, 16, ([(True, 8, 2112)] * 5 + [(False, 2, 2112)]) * 2, options, own)


def _gpt_oss() -> File:
    weights = attention(2880, 4096, 512, "Q8_0") | _experts(2880, 2880, 32, "MXFP4")
    biases = {name.replace("weight", "bias"): np.zeros(shape[:-1]) for name, (_, shape) in weights.items()}
    options = {"attention.head_count": 64, "attention.head_count_kv": 8, "attention.sliding_window": 128}
    options |= {"attention.key_length": 64, "attention.value_length": 64, "expert_count": 32, "expert_used_count": 4}
    options |= {"feed_forward_length": 2880, "expert_feed_forward_length": 2880}
    return _file("gpt-oss", 2880, options, [weights | biases | ones(64, "attn_sinks")] * 8, {})


FILES = {
    "4 layers of Qwen3.5-27B": lambda: _qwen3_5(4, 5120, 24, 4, 48, 17408),
    "12 layers of Qwen3.5-35B-A3B": lambda: _qwen3_5(12, 2048, 16, 2, 32, 512, experts=256),
    "20 layers of Gemma 4 E2B": _gemma4_e2b,
    "12 layers of Gemma 4 26B-A4B": _gemma4_26b,
    "8 layers of gpt-oss-20b": _gpt_oss,
}


def families(lab: Lab) -> Iterator[Row]:
    for name, file in FILES.items():
        works = {f"{name}, prompt of 256": Work(256), f"{name}, decoding": Work(0, 32)}
        yield from compare(lab, write_random(lab.scratch / "random.gguf", *file()), works)
        shutil.rmtree(cache_folder("units"))
