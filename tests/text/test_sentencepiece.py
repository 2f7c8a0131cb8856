import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.chats import chat_tokens
from support.pieces import CORPUS, SIZE, trained
from swarm.text.load import load_text


def as_gguf(original, **fields):
    ids = range(original.vocab_size())
    kinds = [6 if original.is_byte(id_) else 1 for id_ in ids]
    kinds[:4] = 2, 3, 3, 4  # <unk>, <s>, </s>, <turn>
    fields |= {
        "model": "llama",
        "tokens": [original.id_to_piece(id_) for id_ in ids],
        "scores": np.array([original.get_score(id_) for id_ in ids], np.float32),
        "token_type": np.array(kinds, np.int32),
        "bos_token_id": 1,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items()}


@pytest.fixture
def folder(saved):
    def load(files=None, original=None, **settings):
        model = (original or trained()).serialized_model_proto()
        return saved({"tokenizer.model": model, "tokenizer_config.json": settings} | (files or {}))

    return load


@pytest.mark.parametrize("source", ["bpe", "unigram", "gguf"])
@pytest.mark.parametrize("prefix", [True, False])
def test_agrees_with_sentencepiece(folder, source, prefix):
    original = trained("bpe" if source == "gguf" else source, prefix)
    text = load_text(as_gguf(original, add_space_prefix=prefix)) if source == "gguf" else folder(original=original)

    @given(st.lists(st.sampled_from([*" ".join(CORPUS).split(), " ", "  ", "\n", "l", "é", "🦙"])).map("".join))
    def check(prompt):
        assert text.encode(prompt) == original.encode(prompt, add_bos=True)
        assert text.decode(text.encode(prompt)) == prompt

    check()


def test_the_settings_can_turn_off_bos_and_the_space_prefix(folder):
    text = folder(add_bos_token=False, add_prefix_space=False)
    assert text.encode(" the sky") == trained().encode("the sky")


@pytest.mark.parametrize(("legacy", "rest"), [(True, "the sky"), (False, " the sky")])
def test_only_legacy_tokenizers_put_a_space_after_a_special_token(folder, legacy, rest):
    expected = [1, *trained().encode("Hello"), 2, *trained().encode("the sky")]
    assert folder(legacy=legacy).encode(f"Hello</s>{rest}") == expected


def test_added_tokens_come_from_the_settings(folder):
    declared = {
        SIZE: {"content": "<|end|>", "special": True, "lstrip": True, "rstrip": True},
        SIZE + 1: {"content": "<|end|>!", "special": False},
    }
    text = folder(added_tokens_decoder=declared, eos_token="<|end|>")
    assert text.encode("Hello <|end|>\n<|end|>!") == [1, *trained().encode("Hello"), SIZE, SIZE + 1]
    assert text.decode([SIZE, SIZE + 1, SIZE + 2]) == "<|end|>!"
    assert text.end_tokens == {SIZE}


def test_added_tokens_come_from_their_own_file(folder):
    text = folder({"added_tokens.json": {"<a>": SIZE, "<b>": SIZE + 1}}, additional_special_tokens=["<b>"])
    assert text.encode("<a><b>") == [1, SIZE, SIZE + 1]
    assert text.decode([SIZE, SIZE + 1]) == "<a>"


def test_a_message_that_spells_one_of_the_models_own_pieces_stays_text(folder):
    text = folder(eos_token="<turn>", chat_template="<s>{{ messages[0].content }}{{ eos_token }}")
    tokens = chat_tokens(text, [{"role": "user", "content": "a</s> <turn>b"}])
    assert [token for token in tokens if token < 4] == [1, 3]
    assert text.decode(tokens) == "a</s> <turn>b"
    assert text.end_tokens == {3}
