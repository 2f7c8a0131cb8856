import struct

import gguf
import numpy as np
import pytest

import reference
from checkpoints.tiny_gguf import METADATA, TENSORS, WIDTH, stored_name, write_gguf
from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError
from swarm_kernels.formats import FILE_FORMATS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sha256-blob"  # no suffix, like Ollama's files


def patch(path, offset, replacement):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)


def frequencies(path):
    return open_checkpoint(path).model.layers[0].attention.rope.frequencies


@pytest.mark.parametrize("alignment", [None, 256])
@pytest.mark.parametrize("encoding", FILE_FORMATS)
def test_tensors_are_those_that_the_gguf_package_reads(path, encoding, alignment):
    checkpoint = open_checkpoint(write_gguf(path, encoding, alignment=alignment))
    expected = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name in TENSORS:
        ours, theirs = checkpoint.tensors[name], expected[stored_name(name)]
        assert (ours.encoding, ours.columns) == (theirs.tensor_type.name.lower(), theirs.shape[0])
        assert ours.data.tobytes() == theirs.data.tobytes()
        assert not ours.data.flags.writeable
    assert checkpoint.adjacent_rope_pairs


def test_the_model_follows_the_metadata(path):
    model = open_checkpoint(write_gguf(path)).model
    (layer,) = model.layers
    assert (model.width, model.vocabulary, model.max_context, layer.feed_forward.width) == (WIDTH, 4, 1024, 512)
    assert (layer.attention.heads, layer.attention.kv_heads, layer.attention.head_size) == (4, 2, 64)
    assert model.norm_epsilon == np.float32(1e-5)


def test_metadata_is_plain_values(path):
    metadata = open_checkpoint(write_gguf(path, metadata={"a.flag": True, "a.negative": -3})).text_source
    assert (metadata["general.architecture"], metadata["a.flag"], metadata["a.negative"]) == ("llama", True, -3)
    assert metadata["tokenizer.ggml.tokens"] == METADATA["tokenizer.ggml.tokens"]
    assert metadata["tokenizer.ggml.scores"].tolist() == METADATA["tokenizer.ggml.scores"]


@pytest.mark.parametrize("odd_share", [0, 0.01, 0.9])
def test_long_string_arrays_survive_text_that_looks_like_a_length(path, odd_share):
    odd = [b"", b"\0", b"a\0", b"a" + bytes(7) + b"\1", b"\1" + bytes(7) + b"a", b"\xe7\x8c", b"x" * 256, b"\1"]
    random = np.random.default_rng(0)
    texts = [
        b"".join(odd[i] for i in random.integers(len(odd), size=2)) if random.random() < odd_share else f"▁{n}".encode()
        for n in range(10_000)
    ]
    texts[5000] = b"y" * 70_000
    metadata = open_checkpoint(write_gguf(path, metadata={"texts": texts, "after": "end"})).text_source
    assert metadata["texts"] == [text.decode(errors="replace") for text in texts]
    assert metadata["after"] == "end"


def test_the_output_matrix_is_the_embedding_unless_stored(path, tmp_path):
    tied = open_checkpoint(write_gguf(path)).tensors
    assert tied["output"] is tied["embedding"]
    untied = open_checkpoint(write_gguf(tmp_path / "untied", extra_tensors={"output.weight": np.ones((4, WIDTH))}))
    assert np.all(untied.tensors["output"].data.view(np.float32) == 1)


def test_rope_divisors_give_transformers_llama3_frequencies(path):
    expected = reference.load("llama3-bf16-sharded").rope_frequencies
    divisors = 500000.0 ** -(np.arange(32) / 32) / expected
    write_gguf(path, metadata={"llama.rope.freq_base": 500000.0}, extra_tensors={"rope_freqs.weight": divisors})
    np.testing.assert_allclose(frequencies(path), expected, rtol=3e-7)


@pytest.mark.parametrize(
    ("metadata", "factor"),
    [
        ({"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 4.0}, 4),
        ({"llama.rope.scale_linear": 2.0}, 2),
        ({"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0}, 1),
        ({"llama.rope.scaling.factor": 0.0, "llama.attention.sliding_window": 0, "split.count": 0}, 1),
    ],
)
def test_linear_rope_scaling(path, metadata, factor):
    expected = 10000.0 ** -(np.arange(32) / 32) / factor
    np.testing.assert_allclose(frequencies(write_gguf(path, metadata=metadata)), expected, rtol=3e-7)


@pytest.mark.parametrize(
    "kind", [kind.name for kind in gguf.GGMLQuantizationType if kind.name.lower() not in FILE_FORMATS]
)
def test_other_types_are_refused_by_name(path, refusal, kind):
    name = stored_name("embedding").encode()
    type_offset = write_gguf(path).read_bytes().index(name) + len(name) + 4 + 2 * 8
    patch(path, type_offset, struct.pack("<I", gguf.GGMLQuantizationType[kind]))
    cause, fix = refusal(path).split("; ")
    assert f"'{kind}'" in cause
    assert "Q8_0" in fix


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"architecture": "bert", "encoding": "q4_k"}, "'bert'"),
        ({"metadata": {"general.type": "adapter"}}, "adapter"),
        ({"metadata": {"split.count": 3}}, "original names"),
        ({"metadata": {"llama.expert_count": 8, "llama.expert_used_count": 2}}, "ffn_gate_inp"),
        ({"metadata": {"llama.rope.scaling.type": "dynamic"}}, "dynamic"),
        ({"metadata": {"llama.logit_scale": 8.0}}, "logit_scale"),
        ({"metadata": {"llama.expert_gating_func": 2}}, "expert_gating_func"),
        ({"metadata": {"llama.rope.dimension_count": 32}}, "partial_rotary_factor"),
        ({"metadata": {"llama.attention.value_length": 32}}, "value_length"),
        ({"metadata": {"llama.attention.sliding_window": 64}}, "sliding_window"),
        ({"metadata": {"llama.attention.head_count": [4, 2]}}, "head_count"),
        ({"metadata": {"llama.block_count": 2}}, "blk.1.attn_norm.weight"),
        ({"metadata": {"llama.feed_forward_length": 256}}, "blk.0.ffn_gate.weight"),
        ({"extra_tensors": {"blk.0.attn_q.bias": np.ones(WIDTH)}}, "attn_q.bias"),
        ({"extra_tensors": {"rope_freqs.weight": np.ones(5)}}, "rope_freqs"),
        ({"extra_tensors": {"rope_freqs.weight": np.zeros(32)}}, "rope_freqs"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(path, refusal, arguments, named):
    assert named in refusal(write_gguf(path, **arguments))


def test_version_2_reads_like_version_3(path):
    expected = open_checkpoint(write_gguf(path)).model
    patch(path, 4, struct.pack("<I", 2))
    assert open_checkpoint(path).model == expected


@pytest.mark.parametrize(
    ("offset", "replacement", "cause"),
    [
        (0, b"GGML", "not a GGUF file"),
        (0, b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (4, struct.pack("<I", 1), "version 1"),
        (4, struct.pack(">I", 3), "little-endian"),
        (8, struct.pack("<Q", 2**60), "tensors"),
        (16, struct.pack("<Q", 2**60), "metadata keys"),
        (24, struct.pack("<Q", 2**64 - 1), "cut short"),
    ],
)
def test_a_bad_header_is_explained(path, refusal, offset, replacement, cause):
    patch(write_gguf(path), offset, replacement)
    assert cause in refusal(path)


def test_a_file_cut_anywhere_is_refused(path, tmp_path, refusal):
    content = write_gguf(path).read_bytes()
    for size in [*range(4, 1400, 7), len(content) - 1]:
        cut = tmp_path / str(size)
        cut.write_bytes(content[:size])
        assert "cut short" in refusal(cut)


@pytest.mark.filterwarnings("error")
def test_a_corrupted_header_opens_or_gets_one_line(path):
    metadata = {"llama.rope.freq_base": 1e4, "llama.rope.scaling.factor": 2.0, "llama.expert_count": 0}
    write_gguf(path, alignment=32, metadata=metadata, extra_tensors={"rope_freqs.weight": np.ones(32)})
    header = path.read_bytes()[: gguf.GGUFReader(path).data_offset]
    random = np.random.default_rng(0)
    messages = []
    for _ in range(2000):
        patch(path, 0, header)
        for offset in random.integers(len(header) - 8, size=random.integers(1, 3)):
            choices = [random.bytes(1), bytes([random.integers(13)]), random.bytes(8), b"\xff" * 8, bytes(4)]
            patch(path, offset, choices[random.integers(len(choices))])
        try:
            open_checkpoint(path)
        except ModelError as error:
            messages.append(str(error))
    assert len(messages) > 1000
    assert all(len(message.splitlines()) == 1 and len(message) < 600 for message in messages)
