import json
import os
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.tiny import VARIANTS, write_llama
from swarm.checkpoints.open import open_checkpoint

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
STORED_NAMES = {
    "embedding": "model.embed_tokens",
    "0.attention_norm": "model.layers.0.input_layernorm",
    "0.query": "model.layers.0.self_attn.q_proj",
    "1.key": "model.layers.1.self_attn.k_proj",
    "1.value": "model.layers.1.self_attn.v_proj",
    "0.attention_output": "model.layers.0.self_attn.o_proj",
    "1.feed_forward_norm": "model.layers.1.post_attention_layernorm",
    "0.gate": "model.layers.0.mlp.gate_proj",
    "0.up": "model.layers.0.mlp.up_proj",
    "1.down": "model.layers.1.mlp.down_proj",
    "output_norm": "model.norm",
}


def edit_weights(folder, changes):
    """A value of None removes the tensor."""
    weights = load_file(folder / WEIGHTS) | changes
    save_file({name: weight for name, weight in weights.items() if weight is not None}, folder / WEIGHTS)
    return folder


@pytest.mark.parametrize("variant", VARIANTS)
def test_tensors_are_those_that_the_safetensors_package_reads(tmp_path, variant):
    checkpoint = open_checkpoint(write_llama(tmp_path, **VARIANTS[variant]))
    stored = {name: weight for path in tmp_path.glob("*.safetensors") for name, weight in load_file(path).items()}
    output = "lm_head" if "lm_head.weight" in stored else "model.embed_tokens"
    for name, stored_name in (STORED_NAMES | {"output": output}).items():
        ours, theirs = checkpoint.tensors[name], np.atleast_2d(stored[f"{stored_name}.weight"])
        assert ours.encoding == theirs.dtype.name.replace("loat", "")
        assert (ours.rows, ours.columns) == theirs.shape
        assert ours.data.tobytes() == theirs.tobytes()
    assert len(checkpoint.tensors) == 3 + 9 * len(checkpoint.model.layers)
    assert (checkpoint.text_source, checkpoint.adjacent_rope_pairs) == (tmp_path, False)


def test_tensors_are_plain_read_only_views(tmp_path):
    for tensor in open_checkpoint(write_llama(tmp_path)).tensors.values():
        assert type(tensor.data) is np.ndarray
        assert not tensor.data.flags.writeable and not tensor.data.flags.owndata


def test_identity_follows_the_file_and_not_how_it_is_named(tmp_path, monkeypatch):
    def identities(model):
        return {tensor.identity for tensor in open_checkpoint(model).tensors.values()}

    folder = write_llama(tmp_path / "model", tie_word_embeddings=False)
    before = identities(folder)
    assert len(before) == 21
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert identities("~/model") == identities("model") == before
    os.utime(folder / WEIGHTS, (1, 1))
    assert identities(folder).isdisjoint(before)


def test_tied_weights_may_be_stored_under_either_name(tmp_path):
    embedding = load_file(write_llama(tmp_path) / WEIGHTS)["model.embed_tokens.weight"]
    edit_weights(tmp_path, {"model.embed_tokens.weight": None, "lm_head.weight": embedding})
    tensors = open_checkpoint(tmp_path).tensors
    assert tensors["embedding"].data.tobytes() == tensors["output"].data.tobytes() == embedding.tobytes()


def test_a_stored_output_matrix_wins_over_tying(tmp_path):
    edit_weights(write_llama(tmp_path), {"lm_head.weight": np.ones((272, 128), np.float32)})
    assert np.all(open_checkpoint(tmp_path).tensors["output"].data.view(np.float32) == 1)


def test_stored_rope_frequencies_are_not_weights(tmp_path):
    edit_weights(write_llama(tmp_path), {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32)})
    assert len(open_checkpoint(tmp_path).tensors) == 21


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lm_head.weight": None}, "lacks the tensor lm_head.weight"),
        ({"model.norm.weight": np.ones(127, np.float32)}, "model.norm.weight has the shape (1, 127), not (1, 128)"),
        ({"model.norm.weight": np.ones(128, np.int8)}, "'I8'"),
        ({"model.layers.0.self_attn.q_proj.bias": np.ones(128, np.float32)}, "q_proj.bias"),
    ],
)
def test_tensors_that_do_not_fit_the_model_are_refused(tmp_path, refusal, changes, cause):
    assert cause in refusal(edit_weights(write_llama(tmp_path, tie_word_embeddings=False), changes))


def test_json_with_a_bom_and_crlf_reads_the_same(tmp_path):
    expected = open_checkpoint(write_llama(tmp_path, shards=2)).model
    for path in tmp_path.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert open_checkpoint(tmp_path).model == expected


def header(entry):
    text = json.dumps({"x": entry}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(64)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", b'{"model_type": ', "JSON is broken"),
        ("config.json", b"[" * 100_000, "JSON is broken"),
        ("config.json", b"[]", "not an object"),
        (WEIGHTS, b"", "empty"),
        (WEIGHTS, b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (WEIGHTS, b"<html>Not found</html>", "safetensors header"),
        (WEIGHTS, struct.pack("<Q", 1000) + b"{", "cut short"),
        (WEIGHTS, header({"dtype": "F32", "shape": [2**40, 2**40], "data_offsets": [0, 4]}), "calls for"),
        (WEIGHTS, header({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}), "makes no sense"),
        (WEIGHTS, header({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}), "makes no sense"),
        (WEIGHTS, header({"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}), "impossible shape"),
        (WEIGHTS, header(None), "makes no sense"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(tmp_path, refusal, file, content, cause):
    (write_llama(tmp_path) / file).write_bytes(content)
    message = refusal(tmp_path)
    assert file in message and cause in message


def test_weights_cut_short(tmp_path, refusal):
    path = write_llama(tmp_path) / WEIGHTS
    os.truncate(path, path.stat().st_size - 1)
    assert "cut short" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("file", "cause"),
    [("model-00002-of-00002.safetensors", "lacks the shard"), (INDEX, "neither"), ("config.json", "has no")],
)
def test_a_missing_file_is_named(tmp_path, refusal, file, cause):
    (write_llama(tmp_path, shards=2) / file).unlink()
    message = refusal(tmp_path)
    assert file in message and cause in message


@pytest.mark.parametrize("shard", ["../other/model.safetensors", "..\\model.safetensors", "C:model.safetensors", 7])
def test_shards_stay_in_their_folder(tmp_path, refusal, shard):
    write_llama(tmp_path / "other")
    folder = write_llama(tmp_path / "model", shards=2)
    (folder / INDEX).write_text(json.dumps({"weight_map": {"model.norm.weight": shard}}))
    assert "not a file in its folder" in refusal(folder)


def test_pickle_weights_are_refused(tmp_path, refusal):
    (write_llama(tmp_path) / WEIGHTS).rename(tmp_path / "pytorch_model.bin")
    assert "only pickle weights (pytorch_model.bin)" in refusal(tmp_path)


def test_a_folder_of_gguf_files_points_to_one(tmp_path, refusal):
    (tmp_path / "model.gguf").touch()
    assert refusal(tmp_path).endswith(str(tmp_path / "model.gguf"))


@pytest.mark.parametrize("model", ["llama", "./models/llama", "models/llama.gguf", "~nobody-here/llama", "a/b/c"])
def test_a_path_that_does_not_exist_is_not_taken_for_a_hub_id(refusal, model):
    assert "There is no file or folder" in refusal(model)
