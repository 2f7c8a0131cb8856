import codecs
import json
import subprocess
import sys

import pytest

from support.chats import chat_tokens
from swarm.errors import InputError, ModelError


@pytest.mark.parametrize("name", ["smollm2", "metaspace", "prepend", "gemma"])
def test_texts_and_chats_get_the_ids_that_transformers_gives(name, recorded, saved, request):
    expected = recorded[name]
    text = saved(expected["files"]) if "files" in expected else request.getfixturevalue(name)
    assert [text.encode(prompt) for prompt in recorded["texts"]] == expected["ids"]
    assert [text.decode(ids) for ids in expected["ids"]] == expected["decoded"]
    assert [chat_tokens(text, chat) for chat in recorded["chats"]] == expected["chats"]
    prompt = text.dialect(for_tools=True).prompt(recorded["chats"][0], recorded["variables"])
    assert text.encode_markup(prompt) == expected["chat_with_variables"]


def test_never_truncates_or_pads(recorded, tiny):
    spec = recorded["metaspace"]["files"]["tokenizer.json"] | {
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 99}, "direction": "Left", "pad_id": 0, "pad_type_id": 0, "pad_token": "x"},
    }
    text = tiny({"tokenizer.json": spec})
    assert [text.encode(prompt) for prompt in recorded["texts"]] == recorded["metaspace"]["ids"]


def test_files_saved_with_a_bom_and_crlf_read_the_same(recorded, saved):
    files = {name: json.dumps(content, indent=1) for name, content in recorded["metaspace"]["files"].items()}
    files["chat_template.jinja"] = recorded["metaspace"]["files"]["tokenizer_config.json"]["chat_template"]
    text = saved({name: codecs.BOM_UTF8 + content.replace("\n", "\r\n").encode() for name, content in files.items()})
    assert [chat_tokens(text, chat) for chat in recorded["chats"]] == recorded["metaspace"]["chats"]


def test_tokens_that_only_the_settings_declare_are_added(tiny):
    next_id = tiny().encode("<|im_end|>")[-1] + 1
    text = tiny(added_tokens_decoder={str(next_id): {"content": "<tool>", "special": False}})
    assert text.encode("<tool>") == [1, next_id]
    assert text.decode([1, next_id]) == "<tool>"


def test_end_tokens_come_from_every_file(tiny):
    files = {"generation_config.json": {"eos_token_id": [0, 7]}, "config.json": {"eos_token_id": 8}}
    assert tiny(files, eos_token={"content": "</s>"}).end_tokens == {0, 2, 7, 8}
    assert tiny({"config.json": {"eos_token_id": None, "text_config": {"eos_token_id": 9}}}).end_tokens == {2, 9}


@pytest.mark.parametrize(
    ("generation", "defaults"),
    [
        (None, {}),
        ({"temperature": 0.6, "top_k": 20, "top_p": None, "max_length": 9}, {"temperature": 0.6, "top_k": 20}),
        ({"do_sample": False, "temperature": 0.6, "top_k": -1}, {"temperature": 0, "top_k": 0}),
    ],
)
def test_sampling_defaults_come_from_the_generation_config(tiny, generation, defaults):
    assert tiny({"generation_config.json": generation}).sampling_defaults == defaults


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"tokenizer.json": None}, "no tokenizer.json or tokenizer.model"),
        ({"tokenizer.json": b'{"version": "1.0", "mod'}, "tokenizer.json cannot be read"),
        ({"tokenizer.json": b"\xff\xfe"}, "tokenizer.json cannot be read"),
        ({"tokenizer.json": {}}, "tokenizer.json cannot be read"),
        ({"tokenizer.json": None, "tokenizer.model": b"version 1\n"}, "tokenizer.model cannot be read"),
        ({"tokenizer.json": None, "tokenizer.model": b""}, "tokenizer.model cannot be read"),
        ({"tokenizer_config.json": b""}, "tokenizer_config.json is damaged"),
        ({"generation_config.json": []}, "generation_config.json is damaged"),
        ({"tokenizer_config.json": {"chat_template": [{"name": "default"}]}}, "'template' is missing"),
    ],
)
def test_missing_and_broken_files_get_one_line(tiny, files, cause):
    with pytest.raises(ModelError, match=cause) as error:
        tiny(files)
    assert "\n" not in str(error.value)


def test_an_unknown_decoder_is_refused_by_name(recorded, tiny):
    spec = recorded["metaspace"]["files"]["tokenizer.json"] | {"decoder": {"type": "BPEDecoder", "suffix": "</w>"}}
    with pytest.raises(ModelError, match="BPEDecoder"):
        tiny({"tokenizer.json": spec})


@pytest.mark.parametrize(("prompt", "cause"), [("a\udc80", "U\\+DC80"), (b"a", "bytes"), (["a", "b"], "list")])
def test_a_prompt_must_be_text(tiny, prompt, cause):
    with pytest.raises(InputError, match=cause):
        tiny().encode(prompt)


def test_a_raw_prompt_imports_neither_jinja_nor_sentencepiece(smollm2_folder):
    script = (
        "import pathlib, sys; from swarm.text.load import load_text;"
        "load_text(pathlib.Path(sys.argv[1])).encode('Hi'); print({'jinja2', 'sentencepiece'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, smollm2_folder], text=True).strip() == "set()"
