"""Quantized models against a NumPy forward pass over weights that the gguf package dequantized."""

from dataclasses import replace
from itertools import cycle

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from checkpoints.tiny_gguf import METADATA, TENSORS, stored_name
from reference.test_reference import logits_of
from support.blocks import dequantized, gguf_type, random_blocks, set_scales
from support.tiny import VARIANTS, write_llama
from swarm import Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.plan.units import Cut
from swarm.root.packing import Packer

VOCABULARY = 200
TOKENS = np.random.RandomState(0).randint(VOCABULARY, size=70).tolist()
# Rounding a block to int8 adds noise of about 0.6% of its size, and a layer has five such inputs in a row.
# One misplaced block adds tens of percent.
INT8_ERROR = 0.025

ROLES = "0.query", "0.key", "0.value", "0.attention_output", "0.gate", "0.up", "0.down", "output", "embedding"
FILES = {  # the types of ROLES, in turn; heads; head size
    "f16": ("f16", 4, 64),
    "q4_0": ("q4_0", 4, 64),
    "small blocks": ("q4_1 q5_0 q5_1 mxfp4 iq4_nl q8_0", 4, 64),
    "super-blocks, heads of 64": ("q2_k q3_k q5_k q4_k q4_k iq4_xs q6_k", 4, 64),
    "super-blocks, heads of 96": ("q4_k q4_k q5_k q3_k q2_k q2_k q4_k", 8, 96),
    "super-blocks, heads of 128": ("q4_k q4_k q4_k iq4_xs q3_k q3_k q6_k", 4, 128),
    "heads straddle blocks": ("q4_0", 4, 80),
    "heads straddle bytes' blocks": ("q8_0", 4, 80),
    "heads straddle groups of super-blocks": ("q4_k", 16, 48),
}


def random_matrix(random, shape, name):
    if name == "f16":
        return (random.standard_normal(shape) / shape[1] ** 0.5).astype(np.float16)
    blocks = random_blocks(random, name, *shape)
    signs = random.choice([-1.0, 1.0], blocks.shape[:2])  # so that no row has a mean

    def scale(size):
        set_scales(name, blocks, lambda shape: (size * random.uniform(0.5, 1.5, shape).T * signs.T).T)

    scale(1.0)
    scale(1 / (dequantized(name, blocks).std() * shape[1] ** 0.5))
    return blocks.reshape(shape[0], -1)


def write_model(path, types, heads, head_size):
    """Returns the weights as the gguf package reads them."""
    random, writer, weights = np.random.default_rng(0), gguf.GGUFWriter(path, "llama"), {}
    metadata = METADATA | {
        "llama.attention.head_count": heads,
        "llama.attention.key_length": head_size,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [f"t{token}" for token in range(VOCABULARY)],
        "tokenizer.ggml.scores": [0.0] * VOCABULARY,
        "tokenizer.ggml.token_type": [1] * VOCABULARY,
    }
    for key, value in metadata.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    shapes = {name: shape for name, (_, shape) in TENSORS.items()} | {
        **dict.fromkeys(["embedding", "output"], (VOCABULARY, 256)),
        **dict.fromkeys(["0.key", "0.value"], (2 * head_size, 256)),
        "0.query": (heads * head_size, 256),
        "0.attention_output": (256, heads * head_size),
    }
    chosen = dict(zip(ROLES, cycle(types.split())))
    for name, shape in shapes.items():
        own = chosen.get(name, "f32")
        data = random.uniform(0.5, 1.5, shape).astype("f4") if len(shape) == 1 else random_matrix(random, shape, own)
        writer.add_tensor("output.weight" if name == "output" else stored_name(name), data, raw_dtype=gguf_type(own))
        weights[name] = gguf.dequantize(data, gguf_type(own))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return weights


def reference_logits(checkpoint, weights):
    tensors = {name: replace(each, encoding="f32", data=weights[name]) for name, each in checkpoint.tensors.items()}
    return logits_of(replace(checkpoint, tensors=tensors), TOKENS)


def error_against(weights, path, **options):
    expected = reference_logits(open_checkpoint(path), weights)
    with Swarm(path, **options) as llm:
        return np.linalg.norm(llm.logits(TOKENS) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("file", FILES)
def test_a_gguf_file_runs_as_it_is(tmp_path, trio, file, workers):
    weights = write_model(tmp_path / "model.gguf", *FILES[file])
    quant = "none" if file == "f16" else "auto"
    error = error_against(weights, tmp_path / "model.gguf", workers=trio[:workers], split="tensor", quant=quant)
    assert error < (1e-4 if file == "f16" else INT8_ERROR)


def rounded(weights, kind, run):
    """Through the gguf package's quantizer, with new blocks for each `run` of columns."""
    runs = np.pad(weights.reshape(-1, run), [(0, 0), (0, -run % 32)])
    return np.ascontiguousarray(gguf.dequantize(gguf.quantize(runs, kind), kind)[:, :run]).reshape(weights.shape)


def rounded_weights(checkpoint, kind):
    weights = {name: tensor.data.view(np.float32) for name, tensor in checkpoint.tensors.items()}
    head_size = checkpoint.model.layers[0].attention.head_size
    for name, values in weights.items():
        if name != "embedding" and not name.endswith("_norm"):
            run = head_size if name.endswith("attention_output") else values.shape[1]
            weights[name] = rounded(values, Type.Q8_0 if name == "output" else kind, run)
    return weights


@pytest.mark.parametrize("workers", [1, 3])
def test_q8_is_what_the_gguf_package_would_make(tmp_path, trio, workers):
    weights = rounded_weights(open_checkpoint(write_llama(tmp_path, **VARIANTS["ragged"])), Type.Q8_0)
    error = error_against(weights, tmp_path, workers=trio[:workers], split="tensor", quant="q8")
    assert error < 2 * INT8_ERROR  # two layers


@pytest.mark.parametrize(
    "config",
    [VARIANTS["ragged"], {"hidden_size": 256, "head_dim": 128, "intermediate_size": 8192, "num_hidden_layers": 1}],
    ids=["ragged", "wide blocks"],
)
def test_q4_is_closer_to_the_original_than_q4_0(tmp_path, trio, config):
    checkpoint = open_checkpoint(write_llama(tmp_path, **config))
    exact = logits_of(checkpoint, TOKENS)
    theirs = np.linalg.norm(reference_logits(checkpoint, rounded_weights(checkpoint, Type.Q4_0)) - exact)
    for workers in trio[:1], trio:
        with Swarm(tmp_path, workers=workers, split="tensor", quant="q4") as llm:
            share = np.linalg.norm(llm.logits(TOKENS) - exact) / theirs
        assert share < 0.85  # about what Q4_K_M's bits buy


def test_q4_is_made_again_when_only_a_norm_changes(tmp_path):
    checkpoint, unit = open_checkpoint(write_llama(tmp_path)), (Cut("0.gate", range(64), range(128)),)
    changed = replace(
        checkpoint, tensors=checkpoint.tensors | {"0.feed_forward_norm": checkpoint.tensors["output_norm"]}
    )
    before, after = Packer(checkpoint, "q4"), Packer(changed, "q4")
    assert before.pack(unit) != after.pack(unit)
    assert before.key(unit) != after.key(unit)
