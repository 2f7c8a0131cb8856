"""Adapters against checkpoints into which NumPy merged them."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from api.test_quantized import INT8_ERROR, TOKENS, error_against, write_model
from reference.test_reference import logits_of
from support.adapters import write_adapter
from support.families import FAMILIES, family_weights, write_family
from support.tiny import VARIANTS, write_checkpoint, write_llama
from swarm import Swarm
from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.checkpoint import decode_rows
from swarm.checkpoints.open import open_checkpoint

RAGGED = VARIANTS["ragged"] | {"tie_word_embeddings": False}
CASES = {  # the adapter's options, and each module's rank and scale
    "alpha over rank": ({}, lambda module: (4, 6 / 4)),
    "rslora in bfloat16": ({"use_rslora": True, "dtype": ml_dtypes.bfloat16}, lambda module: (4, 6 / 2)),
    "patterns": (
        {"rank_pattern": {"v_proj": 2, "proj": 9}, "alpha_pattern": {r"1\.mlp\..*": 1}},
        lambda module: (2, 6 / 2) if "v_proj" in module else (4, 1 / 4) if ".1.mlp." in module else (4, 6 / 4),
    ),
}


def write_case(folder, case):
    """A base, an adapter on all of its matrices, and the two merged."""
    options, settings = CASES[case]
    weights = load_file(write_llama(folder / "base", **RAGGED) / "model.safetensors")
    matrices = {
        name.removesuffix(".weight"): each for name, each in weights.items() if "proj" in name or "head" in name
    }
    modules = {name: (len(each), settings(name)[0], each.shape[1]) for name, each in matrices.items()}
    for module, product in write_adapter(folder / "adapter", modules, **options).items():
        matrices[module] += settings(module)[1] * product
    save_file(weights, write_llama(folder / "merged", **RAGGED) / "model.safetensors")


def logits(model, **options):
    with Swarm(model, split="tensor", **options) as llm:
        return llm.logits(TOKENS)


@pytest.mark.parametrize("case", CASES)
def test_an_adapter_gives_the_merged_models_logits(tmp_path, trio, case):
    write_case(tmp_path, case)
    expected = logits_of(open_checkpoint(tmp_path / "merged"), TOKENS)
    base = logits(tmp_path / "base", workers=trio, quant="none")  # which leaves its units in the workers' caches
    assert np.abs(base - expected).max() > 0.1 * np.abs(expected).max()
    adapted = logits(tmp_path / "base", workers=trio, quant="none", lora=tmp_path / "adapter")
    np.testing.assert_allclose(adapted, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_an_adapter_is_merged_before_quantizing(tmp_path, trio):
    write_case(tmp_path, "alpha over rank")
    expected = logits(tmp_path / "merged", workers=trio, quant="q4")
    adapted = logits(tmp_path / "base", workers=trio, quant="q4", lora=str(tmp_path / "adapter"))
    assert np.linalg.norm(adapted - expected) < INT8_ERROR * np.linalg.norm(expected)


def test_an_adapter_with_fused_modules_goes_onto_a_quantized_gguf_file(tmp_path, trio):
    weights = write_model(tmp_path / "model.gguf", "q4_k", 4, 64)
    modules = {"model.layers.0.self_attn.qkv_proj": (512, 4, 256), "model.layers.0.mlp.down_proj": (256, 4, 512)}
    fused, down = write_adapter(tmp_path / "adapter", modules, lora_alpha=4).values()
    query, key, value = np.split(fused, [256, 384])
    for name, product in ("0.query", query), ("0.key", key):  # GGUF has row i of a head at 2i, and i + 32 at 2i + 1
        for row, values in enumerate(product):
            weights[name][row // 64 * 64 + row % 32 * 2 + row % 64 // 32] += values
    weights["0.value"] += value
    weights["0.down"] += down
    options = {"workers": trio, "split": "tensor", "lora": tmp_path / "adapter"}
    assert error_against(weights, tmp_path / "model.gguf", **options) < INT8_ERROR


def test_an_adapter_on_gated_queries_changes_the_gates_too(tmp_path):
    name, weights = "model.layers.3.self_attn.q_proj", family_weights("qwen3.5-moe")
    write_family(tmp_path / "base", "qwen3.5-moe")
    weights[f"{name}.weight"] += 6 / 4 * write_adapter(tmp_path / "adapter", {name: (384, 4, 96)})[name]
    merged = open_checkpoint(write_checkpoint(tmp_path / "merged", FAMILIES["qwen3.5-moe"], weights))
    adapted = with_adapter(open_checkpoint(tmp_path / "base"), tmp_path / "adapter")
    for tensor in "3.query", "3.attention_gate":
        ours, theirs = (decode_rows(each.tensors[tensor], slice(None)) for each in (adapted, merged))
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
