import numpy as np
import pytest

import reference
from support.converter import convert
from support.families import CONVERTIBLE, FAMILIES, family_weights, write_family
from support.tiny import CONFIG, VARIANTS, write_checkpoint
from swarm.checkpoints.checkpoint import decode_rows
from swarm.checkpoints.config import Config
from swarm.checkpoints.folder import describe
from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError
from swarm.root.precision import choose_formats

MISTRAL = {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "max_position_embeddings": 32768}
LLAMA3_SCALING = VARIANTS["llama3-bf16-sharded"]["rope_scaling"]


def model_of(changes, without=()):
    values = {key: value for key, value in (CONFIG | changes).items() if key not in without}
    return describe(Config("tiny", values))[1]


@pytest.mark.parametrize("variant", VARIANTS)
def test_rope_frequencies_are_transformers_to_the_bit(variant):
    frequencies = model_of(VARIANTS[variant]).layers[0].attention.rope.frequencies
    assert list(frequencies) == reference.load(variant).rope_frequencies.tolist()


def test_the_description_follows_the_config():
    model = model_of(VARIANTS["ragged"])
    attention = model.layers[1].attention
    assert (model.width, model.vocabulary, model.max_context, model.norm_epsilon) == (72, 301, 1024, 1e-5)
    assert (attention.heads, attention.kv_heads, attention.head_size, attention.scale) == (6, 2, 12, 12**-0.5)
    assert [layer.feed_forward.width for layer in model.layers] == [100, 100]


def test_old_and_new_rope_settings_agree():
    old = model_of({"rope_theta": 5e5, "rope_scaling": LLAMA3_SCALING})
    assert model_of({"rope_parameters": LLAMA3_SCALING | {"rope_theta": 5e5}}, without=["rope_theta"]) == old
    assert model_of({"rope_parameters": {"rope_type": "default", "rope_theta": 10000}}) == model_of({})
    assert model_of({"rope_scaling": None, "head_dim": None}, without=["rope_theta"]) == model_of({})


def test_a_config_from_before_grouped_queries_has_a_kv_head_for_each_head():
    assert model_of({}, without=["num_key_value_heads"]).layers[0].attention.kv_heads == 8


@pytest.mark.parametrize("family", ["qwen2", "qwen3-moe", "qwen3-moe-partly-dense", "phi4-longrope"])
def test_yarn_and_longrope_frequencies_are_transformers(family):
    frequencies = model_of(FAMILIES[family]).layers[0].attention.rope.frequencies_for(300)
    np.testing.assert_allclose(frequencies, reference.load(family).rope_frequencies, rtol=2e-7)


@pytest.mark.parametrize("name", ["su", "yarn"])
def test_phi3_may_call_longrope_by_an_older_name(name):
    config = FAMILIES["phi4-longrope"]
    assert model_of(config | {"rope_scaling": config["rope_scaling"] | {"type": name}}) == model_of(config)


def test_old_and_new_gemma_settings_agree():
    old = {"rope_theta": 1e5, "rope_local_base_freq": 500, "rope_scaling": {"rope_type": "linear", "factor": 8}}
    assert model_of(FAMILIES["gemma3"] | old, ["layer_types", "rope_parameters"]) == model_of(FAMILIES["gemma3"])


def test_packed_experts_run_as_stored_with_exactly_the_values_that_transformers_unpacks(tmp_path):
    np.testing.assert_array_equal(*(reference.load(name).logits for name in ("gpt-oss", "gpt-oss-mxfp4")))
    unpacked = open_checkpoint(write_family(tmp_path / "unpacked", "gpt-oss")).tensors
    for path in write_family(tmp_path / "packed", "gpt-oss-mxfp4"), convert(tmp_path / "model.gguf", "gpt-oss-mxfp4"):
        packed = open_checkpoint(path)
        for name, tensor in unpacked.items():
            np.testing.assert_array_equal(*(decode_rows(each, slice(None)) for each in (packed.tensors[name], tensor)))
        formats = choose_formats(packed, "auto")
        assert [formats[name] for name in ("0.4.down", "0.query", "0.router")] == ["mxfp4", "q8_0", "f32"]


@pytest.mark.parametrize("tensor", ["gate_up_proj_blocks", "down_proj_scales", "down_proj_bias"])
def test_packed_experts_of_the_wrong_shape_are_refused(tmp_path, tensor):
    weights, name = family_weights("gpt-oss-mxfp4"), f"model.layers.1.mlp.experts.{tensor}"
    with pytest.raises(ModelError, match=r"layers\.1\.mlp\.experts"):
        open_checkpoint(write_checkpoint(tmp_path, FAMILIES["gpt-oss-mxfp4"], weights | {name: weights[name][1:]}))


@pytest.mark.parametrize("family", CONVERTIBLE)
def test_fused_queries_keys_and_values_are_read_as_separate_ones(tmp_path, family):
    apart, fused = (open_checkpoint(convert(tmp_path / str(fuse), family, fuse_qkv=fuse)) for fuse in (False, True))
    assert fused.model == apart.model
    for name, tensor in apart.tensors.items():
        np.testing.assert_array_equal(*(decode_rows(each, slice(None)) for each in (fused.tensors[name], tensor)))


def test_a_tower_may_hold_tensors_of_any_type_and_shape(tmp_path):
    odd = {"vision_tower.position_ids": np.arange(4), "vision_tower.nothing": np.ones((0, 4), np.float32)}
    folder = write_checkpoint(tmp_path / "odd", FAMILIES["gemma3-vision"], family_weights("gemma3-vision") | odd)
    expected = open_checkpoint(write_family(tmp_path / "plain", "gemma3-vision"))
    assert open_checkpoint(folder).tensors.keys() == expected.tensors.keys()


def test_raw_bytes_are_no_weights(tmp_path):
    weights = family_weights("qwen2") | {"model.norm.weight": np.ones(96, np.uint8)}
    with pytest.raises(ModelError, match="U8"):
        open_checkpoint(write_checkpoint(tmp_path, FAMILIES["qwen2"], weights))


def test_mistral_has_a_window_unless_told_otherwise():
    assert model_of(MISTRAL).window == 4096


@pytest.mark.parametrize("window", [None, 32768])
def test_mistral_without_a_window_is_llama(window):
    assert model_of(MISTRAL | {"sliding_window": window}) == model_of({"max_position_embeddings": 32768})


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, "BertModel"),
        ({"model_type": "gpt2", "architectures": None}, "gpt2"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
        ({"quantization": {"bits": 4}}, "quantized"),
        (FAMILIES["granite-moe"] | {"mlp_bias": True}, "mlp_bias"),
        (FAMILIES["mixtral"] | {"num_experts_per_tok": 6}, "num_experts_per_tok"),
        (FAMILIES["mixtral"] | {"num_local_experts": 10**6}, "num_local_experts"),
        (FAMILIES["gemma3"] | {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        (FAMILIES["gemma3"] | {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        (FAMILIES["gemma3"] | {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        (FAMILIES["gemma3"] | {"hidden_activation": "relu"}, "relu"),
        (FAMILIES["qwen3"] | {"layer_types": ["linear_attention", "full_attention"]}, "linear_attention"),
        (FAMILIES["qwen3"] | {"layer_types": ["full_attention"]}, "layer_types"),
        (FAMILIES["smollm3"] | {"no_rope_layers": [1]}, "no_rope_layers"),
        (FAMILIES["phi4-longrope"] | {"partial_rotary_factor": 0.5}, "short_factor"),
        (FAMILIES["phi3"] | {"partial_rotary_factor": 2}, "RoPE on 48"),
        (FAMILIES["qwen3.5-moe"] | {"linear_value_head_dim": 64}, "linear_value_head_dim"),
        (FAMILIES["qwen3.5-moe"] | {"linear_num_key_heads": 4}, "linear_num_key_heads"),
        (FAMILIES["qwen3.5-moe"] | {"linear_conv_kernel_dim": 99}, "linear_conv_kernel_dim"),
        (FAMILIES["qwen3.5-moe"] | {"quantization_config": {"quant_method": "mxfp4"}}, "mxfp4"),
        (FAMILIES["gemma4-moe"] | {"num_kv_shared_layers": 4}, "num_kv_shared_layers"),
        (FAMILIES["gemma4-moe"] | {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        (FAMILIES["gemma4-moe"] | {"global_head_dim": 48}, "attention_k_eq_v"),
        (FAMILIES["gpt-oss"] | {"swiglu_limit": 5.0}, "swiglu_limit"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"sliding_window": 512}, "sliding_window = 512"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 1e6}}}, "differ between layers"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic"),
        ({"rope_parameters": {"rope_type": "axial"}}, "axial"),
        ({"rope_scaling": {"type": "linear"}}, "factor is missing"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"head_dim": 15}, "head size 15"),
        ({"head_dim": 2**30}, "head_dim"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"hidden_size": "128"}, "hidden_size"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps"),
    ],
)
def test_what_is_not_implemented_or_makes_no_sense_is_refused_by_name(changes, named):
    with pytest.raises(ModelError, match=named):
        model_of(changes)
