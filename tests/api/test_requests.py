"""What a caller may pass, and what comes back."""

import json

import numpy as np
import pytest

from support.tiny import write_llama
from swarm import InputError, Swarm


@pytest.fixture(scope="module")
def llm(tiny, trio):
    with Swarm(tiny, workers=trio, split="tensor", context=np.int64(100), profile=1) as llm:
        yield llm


def test_a_stream_adds_up_to_the_answer(llm):
    options = {"seed": 3, "max_tokens": 30, "ignore_end": True}
    answer, pieces = llm.generate("Hello", **options), list(llm.generate("Hello", stream=True, **options))
    assert "".join(piece.text for piece in pieces) == answer.text == pieces[-1].answer.text
    assert [piece.token for piece in pieces] == answer.tokens
    assert (len(answer.tokens), answer.finish_reason, answer.prompt_tokens) == (30, "length", 5)


def test_a_stop_string_ends_the_answer_before_it(llm):
    options = {"seed": 3, "temperature": 5, "ignore_end": True}
    text = llm.generate("Hello", **options).text
    stop = next(each for each in text[5:] if each.isascii())
    answer = llm.generate("Hello", stop=stop, **options)
    assert (answer.text, answer.finish_reason) == (text.partition(stop)[0], "stop")


def test_the_models_suppressed_tokens_are_drawn_only_if_a_bias_names_them(tmp_path):
    (write_llama(tmp_path) / "generation_config.json").write_text(json.dumps({"suppress_tokens": [*range(5, 300)]}))
    with Swarm(tmp_path, local=1) as llm:
        assert max(llm.generate("Hello", max_tokens=20, seed=1).tokens) < 5
        assert llm.generate("Hello", max_tokens=1, logit_bias={9: 100}).tokens == [9]


def test_an_answer_ends_with_the_context(llm):
    answer = llm.generate("x" * 90, max_tokens=1000, ignore_end=True)
    assert (len(answer.tokens), answer.finish_reason) == (10, "length")


@pytest.mark.parametrize("length", [100, 101, 5000])
def test_a_prompt_that_leaves_no_room_is_refused_with_both_numbers(llm, length):
    with pytest.raises(InputError, match=f"{length} tokens.* 100 "):
        llm.generate("x" * length)


def test_usage_lists_every_device_with_its_profile(llm):
    llm.generate("Hello", max_tokens=3, ignore_end=True)
    usage = llm.usage()
    assert [each.name for each in usage] == ["ant", "bee", "cat"]
    assert all(0 < each.weight_bytes < each.memory_bytes and each.decode_seconds["matmul"] for each in usage)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda llm: llm.generate(""), "empty"),
        (lambda llm: llm.generate([272]), "272 is not a token id"),
        (lambda llm: llm.generate([1, -1]), "-1 is not a token id"),
        (lambda llm: llm.generate(["fine", None]), "NoneType"),
        (lambda llm: llm.generate(b"bytes"), "bytes"),
        (lambda llm: llm.generate(["a", "b"], stream=True), "cannot be streamed"),
        (lambda llm: llm.generate("a", max_tokens=-1), "max_tokens"),
        (lambda llm: llm.generate("a", temprature=1), "no option 'temprature'"),
        (lambda llm: llm.generate("a", max_new_tokens=1), "choose from max_tokens, stop"),
        (lambda llm: llm.generate(["a", "b", []]), "^prompt 3: the prompt is empty"),
        (lambda llm: llm.chat([[{"role": "user", "content": "a"}], []]), "^conversation 2: "),
        (lambda llm: llm.generate(bytearray(b"a")), "type bytearray"),
        (lambda llm: llm.generate([True]), "True is not a token id"),
        (lambda llm: llm.time_steps(0, 1.5, 1), "a fraction"),
        (lambda llm: llm.logits([1, 2], start=2), "start"),
        (lambda llm: llm.logits([1, 2], start=0.5), "start"),
    ],
)
def test_a_bad_request_is_refused_and_the_next_is_served(llm, call, cause):
    with pytest.raises(InputError, match=cause):
        call(llm)
    assert len(llm.generate("a", max_tokens=1).tokens) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"local": 0}, "local cannot be 0"),
        ({"local": 65}, "limit is 64"),
        ({"threads": 1.5}, "threads"),
        ({"quant": "q3"}, "choose from auto, q4"),
        ({"memory": "plenty"}, "not a size"),
        ({"memory": 0}, "memory cannot be 0"),
        ({"workers": []}, "empty"),
        ({"workers": 2}, "workers cannot be 2"),
        ({"workers": "127.0.0.1:0"}, "not a worker's address"),
        ({"workers": "me@127.0.0.1"}, "not a worker's address"),
        ({"workers": "local", "local": 2}, "exclude each other"),
        ({"thread": 2}, "no option 'thread'"),
    ],
)
def test_a_bad_option_is_refused(tiny, options, cause):
    with pytest.raises(InputError, match=cause):
        Swarm(tiny, **options)
