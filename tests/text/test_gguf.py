import json

import numpy as np
import pytest

from support.chats import chat_tokens
from support.converter import convert
from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError
from swarm.text.load import load_text

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4


def metadata(tokens, merges, kinds, **fields):
    token_type = np.array([kinds.get(token, NORMAL) for token in tokens], np.int32)
    fields = {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "merges": merges, "token_type": token_type} | fields
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items()}


def small(**fields):
    kinds = {"<s>": CONTROL, "<stop>": CONTROL, "<|eot_id|>": CONTROL, "<think>": USER_DEFINED, "<eot>": USER_DEFINED}
    return metadata([*kinds, "a", "b", "ab", "</s>"], ["a b"], kinds, bos_token_id=0, **fields)


def test_smollm2_gets_the_ids_of_its_original_tokenizer(smollm2_folder, recorded):
    spec = json.loads((smollm2_folder / "tokenizer.json").read_bytes())
    template = json.loads((smollm2_folder / "tokenizer_config.json").read_bytes())["chat_template"]
    vocabulary, kinds = spec["model"]["vocab"], {token["content"]: CONTROL for token in spec["added_tokens"]}
    stored = metadata(sorted(vocabulary, key=vocabulary.get), spec["model"]["merges"], kinds, pre="smollm")
    text, expected = load_text(stored | {"tokenizer.chat_template": template}), recorded["smollm2"]
    assert [text.encode(prompt) for prompt in recorded["texts"]] == expected["ids"]
    assert [text.decode(ids) for ids in expected["ids"]] == expected["decoded"]
    assert [chat_tokens(text, chat) for chat in recorded["chats"]] == expected["chats"]


@pytest.mark.parametrize("name", ["gpt-2", "smollm", "llama-bpe", "qwen2", "tekken", "gpt-4o"])
def test_each_pre_tokenizer_splits_as_its_original(recorded, name):
    expected = recorded["word_splits"]
    text = load_text(metadata(expected["tokens"], expected["merges"], {}, pre=name, add_bos_token=False))
    assert [text.encode(prompt) for prompt in recorded["texts"]] == expected["ids"][name]
    assert list(expected["ids"].values()).count(expected["ids"][name]) == 1  # the texts tell the splits apart


def text_of_file(path, family, stored):
    stored = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in stored.items()}
    return load_text(open_checkpoint(convert(path / "model.gguf", family, tokenizer=stored)).text_source)


def test_granite_splits_as_gpt_2_whatever_its_file_says(tmp_path, recorded):
    expected = recorded["word_splits"]
    text = text_of_file(tmp_path, "granite", metadata(expected["tokens"], expected["merges"], {}, pre="refact"))
    assert [text.encode(prompt) for prompt in recorded["texts"]] == expected["ids"]["gpt-2"]


@pytest.mark.parametrize(("family", "tokens"), [("phi3", [1, 4, 2, 3, 4]), ("mistral", [1, 3, 4, 2, 3, 4])])
def test_only_phi_3s_markers_swallow_the_line_break_after_them(tmp_path, family, tokens):
    pieces, kinds = ["<unk>", "<|user|>", "<|endoftext|>", "\n", "a"], {"<|user|>": CONTROL, "<|endoftext|>": CONTROL}
    stored = metadata(pieces, ["a a"], kinds, model="llama", scores=[0.0] * 5, add_space_prefix=False)
    assert text_of_file(tmp_path, family, stored).encode("<|user|>\na<|endoftext|>\na") == tokens


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [({}, [7]), ({"add_bos_token": True}, [0, 7]), ({"pre": "llama-bpe"}, [0, 7])],
)
def test_bos_follows_the_file_or_else_the_family(fields, tokens):
    assert load_text(small(**fields)).encode("ab") == tokens


def test_a_chat_has_one_bos_and_keeps_tokens_that_are_not_control_tokens():
    text = load_text(small(add_bos_token=True) | {"tokenizer.chat_template": "{{ bos_token + messages[0].content }}"})
    tokens = chat_tokens(text, [{"role": "user", "content": "<think>ab"}])
    assert tokens == [0, 3, 7]
    assert text.decode(tokens) == "<think>ab"


def test_end_tokens_are_those_named_and_the_well_known_control_tokens():
    assert load_text(small(eos_token_id=1, eot_token_id=4, eom_token_id=2**32 - 1)).end_tokens == {1, 2, 4}


def test_harmony_does_not_end_where_a_part_of_its_turn_does():
    pieces = ["<|end|>", "<|call|>", "<|return|>", "a", "aa"]
    stored = metadata(pieces, ["a a"], dict.fromkeys(pieces[:3], CONTROL), pre="gpt-4o", eos_token_id=2)
    assert load_text(stored).end_tokens == {1, 2}


def test_gemma_4_merges_pieces_and_keeps_its_markup_from_messages():
    markup = {"<bos>": CONTROL, "<|tool_response>": USER_DEFINED, '<|"|>': USER_DEFINED}
    pieces = [*markup, "▁", "a", "▁a", *(f"<0x{byte:02X}>" for byte in range(256))]
    stored = metadata(pieces, ["▁ a"], markup, model="gemma4", bos_token_id=0)
    text = load_text(stored | {"tokenizer.chat_template": "{{ messages[0].content }}"})
    assert text.encode('a aé<|"|>') == [0, 4, 5, 6 + 0xC3, 6 + 0xA9, 2]
    assert text.decode(chat_tokens(text, [{"role": "user", "content": ' a<|"|>'}])) == ' a<|"|>'
    assert text.end_tokens == {1}


def test_sampling_defaults_get_our_names():
    stored = {"temp": float(np.float32(0.6)), "top_k": 20, "penalty_repeat": 1.1, "mirostat": 0}
    text = load_text(small() | {f"general.sampling.{key}": value for key, value in stored.items()})
    assert text.sampling_defaults == {"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.1}


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (small(pre="viking"), "pre-tokenizer 'viking'"),
        (small(model="bert"), "tokenizer 'bert'"),
        ({}, "'tokens' is missing"),
        (metadata(["a"], ["a b"], {}), "tokenizer cannot be read"),
    ],
)
def test_unknown_and_broken_tokenizers_are_refused(stored, cause):
    with pytest.raises(ModelError, match=cause):
        load_text(stored)
