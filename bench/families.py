"""Qwen3.5, Gemma 4 and gpt-oss with random weights: some layers of the real size, and the whole models."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bench.lab import Lab, Row
from bench.llama import Work
from bench.random_files import VOCABULARY, Random, Tensors, attention, block, matrices, ones, write_random
from bench.speed import beside_the_limit, compare
from swarm.home import cache_folder


class Size(NamedTuple):
    depth: int
    vocabulary: int = VOCABULARY


class File(NamedTuple):
    architecture: str
    options: dict[str, Any]
    tensors: Tensors


def _experts(width: int, hidden: int, count: int, kind: str = "Q4_0") -> Tensors:
    return block(width, hidden, "_exps", (count,), kind) | matrices("F32", ffn_gate_inp=(count, width))


def _ends(size: Size, width: int, kind: str = "Q4_0") -> Tensors:
    """The embedding is large, or all tokens would soon look alike and choose the same experts."""
    shape = size.vocabulary, width
    return {"token_embd.weight": Random(kind, shape, 8), **matrices(kind, output=shape), **ones(width, "output_norm")}


def _file(architecture: str, ends: Tensors, options: Mapping[str, Any], layers: list[Tensors]) -> File:
    width, tensors = ends["output_norm.weight"].shape[0], dict(ends)
    for number, layer in enumerate(layers):
        whole = layer | ones(width, "attn_norm", "post_attention_norm")
        tensors |= {f"blk.{number}.{name}": tensor for name, tensor in whole.items()}
    return File(architecture, {"block_count": len(layers), "embedding_length": width, **options}, tensors)


def _qwen3_5(
    size: Size, width: int, heads: int, kv_heads: int, value_heads: int, hidden: int, experts: int = 0
) -> File:
    values, mixed = 128 * value_heads, 128 * (32 + value_heads)
    delta = matrices(attn_qkv=(mixed, width), attn_gate=(values, width), ssm_out=(width, values))
    delta |= matrices(ssm_alpha=(value_heads, width), ssm_beta=(value_heads, width))
    delta |= matrices("F32", ssm_conv1d=(mixed, 4)) | ones(128, "ssm_norm") | ones(value_heads, "ssm_dt.bias")
    delta["ssm_a"] = np.full(value_heads, -0.1)
    full = attention(width, 256 * heads, 256 * kv_heads) | matrices(attn_q=(512 * heads, width))
    full |= ones(256, "attn_q_norm", "attn_k_norm")
    options: dict[str, Any] = {"attention.head_count": heads, "attention.head_count_kv": kv_heads}
    options["feed_forward_length"] = hidden
    options |= {"attention.key_length": 256, "attention.value_length": 256, "rope.dimension_count": 64}
    options |= {"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16}
    options |= {"ssm.time_step_rank": value_heads, "ssm.inner_size": values}
    feed_forward = block(width, hidden, "_shexp" if experts else "")
    if experts:
        feed_forward |= _experts(width, hidden, experts) | matrices("F32", ffn_gate_inp_shexp=(width,))
        options |= {"expert_count": experts, "expert_used_count": 8}
        options |= {"expert_feed_forward_length": hidden, "expert_shared_feed_forward_length": hidden}
    options["rope.dimension_sections"] = [11, 11, 10, 0]
    layers = [each | feed_forward for each in (delta, delta, delta, full) * (size.depth // 4)]
    return _file("qwen35moe" if experts else "qwen35", _ends(size, width), options, layers)


def _gemma4(
    size: Size, width: int, heads: int, layers: list[tuple[bool, int, int]], options: dict[str, int], own: Tensors
) -> File:
    """A layer is whether it slides, its KV heads and its feed-forward width. `own` is what all have besides."""

    def layer(slides: bool, kv_heads: int, hidden: int) -> Tensors:
        head = 256 if slides else 512
        tensors = attention(width, heads * head, kv_heads * head) | ones(head, "attn_q_norm", "attn_k_norm")
        if "expert_count" in options and not slides:
            del tensors["attn_v.weight"]
        norms = ones(width, "ffn_norm", "post_ffw_norm") | ones(1, "layer_output_scale")
        return tensors | block(width, hidden) | norms | own

    keys = "attention.sliding_window_pattern", "attention.head_count_kv", "feed_forward_length"
    common: dict[str, Any] = dict(zip(keys, map(list, zip(*layers, strict=True)), strict=True))
    for key in "attention.key_length", "attention.value_length", "rope.dimension_count":
        common |= {key: 512, f"{key}_swa": 256}
    ends = _ends(size, width) | {"rope_freqs.weight": np.repeat([1, 1e30], [64, 192])}
    if side := options["embedding_length_per_layer_input"]:
        ends |= matrices(per_layer_token_embd=(size.vocabulary, size.depth * side)) | ones(side, "per_layer_proj_norm")
        ends |= matrices("BF16", per_layer_model_proj=(size.depth * side, width))
    common |= {"attention.head_count": heads, "final_logit_softcapping": 30.0}
    return _file("gemma4", ends, common | options, [layer(*each) for each in layers])


def _gemma4_e2b(size: Size) -> File:
    storing = size.depth // 10 * 5  # the layers that have keys and values of their own
    layers = [(number % 5 < 4, 1, 6144 if number < storing else 12288) for number in range(size.depth)]
    options = {
        "attention.sliding_window": 512,
        "attention.shared_kv_layers": size.depth - storing,
        "embedding_length_per_layer_input": 256,
    }
    own = matrices(inp_gate=(256, 1536), proj=(1536, 256)) | ones(1536, "post_norm")
    return _gemma4(size, 1536, 8, layers, options, own)


def _gemma4_26b(size: Size) -> File:
    options = {"attention.sliding_window": 1024, "embedding_length_per_layer_input": 0}
    options |= {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 704}
    own = _experts(2816, 704, 128) | ones(128, "ffn_down_exps.scale")
    own |= ones(2816, "ffn_gate_inp.scale", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
    return _gemma4(size, 2816, 16, ([(True, 8, 2112)] * 5 + [(False, 2, 2112)]) * (size.depth // 6), options, own)


def _gpt_oss(size: Size) -> File:
    weights = attention(2880, 4096, 512, "Q8_0") | _experts(2880, 2880, 32, "MXFP4")
    biases = {name.replace("weight", "bias"): np.zeros(each.shape[:-1]) for name, each in weights.items()}
    options = {"attention.head_count": 64, "attention.head_count_kv": 8, "attention.sliding_window": 128}
    options |= {"attention.key_length": 64, "attention.value_length": 64, "expert_count": 32, "expert_used_count": 4}
    options |= {"feed_forward_length": 2880, "expert_feed_forward_length": 2880}
    return _file(
        "gpt-oss", _ends(size, 2880, "Q8_0"), options, [weights | biases | ones(64, "attn_sinks")] * size.depth
    )


class Family(NamedTuple):
    file: Callable[[Size], File]
    some: Size  # enough for a token to read about half a gigabyte or more, since it also has a fixed cost
    whole: Size


FAMILIES = {
    "Qwen3.5-27B": Family(lambda size: _qwen3_5(size, 5120, 24, 4, 48, 17408), Size(4), Size(64, 248_320)),
    "Qwen3.5-35B-A3B": Family(lambda size: _qwen3_5(size, 2048, 16, 2, 32, 512, 256), Size(12), Size(40, 248_320)),
    "Gemma 4 E2B": Family(_gemma4_e2b, Size(20), Size(35, 262_144)),
    "Gemma 4 26B-A4B": Family(_gemma4_26b, Size(12), Size(30, 262_144)),
    "gpt-oss-20b": Family(_gpt_oss, Size(8), Size(24, 201_088)),
}


def families(lab: Lab) -> Iterator[Row]:
    for name, (file, size, _) in FAMILIES.items():
        title = f"{size.depth} layers of {name}"
        works = {f"{title}, prompt of 256": Work(256), f"{title}, decoding": Work(0, 32)}
        yield from compare(lab, write_random(lab.scratch / "random.gguf", *file(size)), works)
        shutil.rmtree(cache_folder("units"))


def whole_families(lab: Lab) -> Iterator[Row]:
    """Without llama.cpp, whose copy would have to be in memory too. Needs 23 GB of memory, and 45 GB of disk."""
    for name, (file, _, size) in FAMILIES.items():
        yield beside_the_limit(lab, f"{name}, decoding", write_random(lab.scratch / "random.gguf", *file(size)))
        shutil.rmtree(cache_folder("units"))
