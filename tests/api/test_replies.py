"""Schemas, forced calls, log-probabilities and biases, through real workers."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import jsonschema
import numpy as np
import psutil
import pytest

from support.chats import TEMPLATES, tool
from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm import InputError, Swarm
from swarm.root.pipeline import Pipeline
from swarm.speculation.speculator import Speculator

HI = [{"role": "user", "content": "Hi"}]
TOOLS = [tool("paint", required=["colour"], colour={"enum": ["red", "blue"]}), tool("rest")]
ROW = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 6}}, "additionalProperties": False}
SCHEMA = {"type": "array", "items": ROW | {"required": ["name"]}, "minItems": 4, "maxItems": 5}
SAMPLINGS = [{"temperature": 0}, {"seed": 1, "top_k": 30}, {"temperature": 3, "seed": 2, "presence_penalty": 0.5}]


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    """Its prompts open the thinking, unless that is off."""
    folder = shutil.copytree(tiny, tmp_path_factory.mktemp("replies") / "model")
    thinks = "{% if enable_thinking %}<think>{% endif %}"
    (folder / "chat_template.jinja").write_text(TEMPLATES["hermes"] + thinks)
    return folder


@pytest.fixture(scope="module")
def llm(model):
    with Swarm(model, local=2, split="tensor", context=512, speculate="off") as llm:
        yield llm


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


def test_log_probabilities_are_those_of_the_whole_vocabulary(llm):
    prompt = np.random.RandomState(0).randint(128, size=300).tolist()
    bent = {"temperature": 3, "seed": 1, "repetition_penalty": 1.5, "logit_bias": {"97": 3}, "schema": SCHEMA}
    llm.generate(prompt, max_tokens=1)  # its pages are known, and must be computed all the same
    first, *_, last = pieces = list(llm.generate(prompt, stream=True, logprobs=5, prompt_logprobs=3, **bent))
    answer = last.answer
    assert first.prompt_logprobs == answer.prompt_logprobs
    assert [each for piece in pieces for each in piece.logprobs] == answer.logprobs
    assert b"".join(each.utf8 for each in answer.logprobs).decode() == answer.text
    opening, *told = answer.prompt_logprobs + answer.logprobs
    assert opening.logprob is None and [each.token for each in (opening, *told)] == prompt + answer.tokens
    for position, (each, row) in enumerate(zip(told, log_softmax(llm.logits(prompt + answer.tokens)), strict=False), 1):
        assert [other.token for other in each.top] == np.argsort(-row)[: 3 if position < 300 else 5].tolist()
        for one in each, *each.top:
            assert one.logprob == pytest.approx(row[one.token], abs=1e-5)


@pytest.mark.parametrize("length", [1, 512])
def test_a_prompt_can_be_scored_alone(llm, length):
    answer = llm.generate("x" * length, max_tokens=0, prompt_logprobs=0)
    assert (answer.text, answer.tokens, answer.finish_reason) == ("", [], "length")
    assert [(each.text, each.top) for each in answer.prompt_logprobs] == [("x", [])] * length


def test_a_prompt_can_be_cached_alone(llm):
    assert llm.generate("w" * 300, max_tokens=0).tokens == []
    assert llm.generate("w" * 300 + "?", max_tokens=1).cached_tokens >= 256


def test_a_bias_forces_or_forbids_a_token(llm):
    assert llm.generate("Hi", max_tokens=5, logit_bias={ord("z"): 100}).text == "zzzzz"
    usual = llm.generate("Hi", max_tokens=1, temperature=0).tokens[0]
    assert usual not in llm.generate("Hi", max_tokens=30, temperature=0, logit_bias={usual: -100}).tokens


def test_an_answer_tells_its_stop_string(llm):
    answer = llm.generate("Hi", stop=["a", "zz"], logit_bias={ord("z"): 100})
    assert (answer.text, answer.finish_reason, answer.stop_string) == ("", "stop", "zz")


def test_a_forced_call_is_streamed_and_goes_back_into_the_conversation(llm):
    options = {"tools": TOOLS, "tool_choice": TOOLS[0], "parallel_tool_calls": False, "think": False, "seed": 1}
    pieces = list(llm.chat(HI, stream=True, **options))
    answer, deltas = pieces[-1].answer, [delta for piece in pieces for delta in piece.tool_calls]
    (call,) = answer.tool_calls
    assert (answer.finish_reason, call.name, call.id) == ("tool_calls", "paint", deltas[0].id)
    assert json.loads("".join(delta.arguments for delta in deltas)) in ({"colour": "red"}, {"colour": "blue"})
    assert llm.chat(HI, **options).tool_calls == [call]
    messages = [*HI, answer.message, {"role": "tool", "tool_call_id": call.id, "content": "Done"}]
    count = llm.count_tokens(messages, tools=TOOLS)
    assert answer.prompt_tokens < count == llm.chat(messages, tools=TOOLS, max_tokens=1).prompt_tokens
    with pytest.raises(InputError, match="no option 'tool'"):
        llm.count_tokens(messages, tool=TOOLS)


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_drafts_companions_and_pre_emption_change_no_guided_answer(model, tmp_path, change_plans, monkeypatch, split):
    drafts, record = [], Speculator.record

    def recording(self, slots, seconds):
        drafts.append(sum(len(slot.draft) for slot in slots))
        record(self, slots, 1 + 0.01 * drafts[-1])  # so that what is drafted does not depend on this machine's load

    def ask(options):
        answer = llm.chat(HI, schema=SCHEMA, logprobs=2, prompt_logprobs=options.get("seed"), **options)
        jsonschema.validate(json.loads(answer.text), SCHEMA)
        assert bool(answer.reasoning) == options["think"] == (12 < answer.reasoning_tokens < 30)
        return answer.tokens, answer.logprobs, answer.prompt_logprobs

    monkeypatch.setattr(Speculator, "record", recording)
    questions = [each | {"think": think, "thinking_budget": 12} for each in SAMPLINGS for think in (True, False)]
    change_plans(pages=12, rows=24, output_rows=16)
    with Swarm(model, local=2, split=split, context=384, speculate="off") as llm:
        alone = list(map(ask, questions))
    draft = model if split == "tensor" else write_llama(tmp_path, seed=1, vocab_size=260)
    with Swarm(model, local=2, split=split, context=384, draft=draft) as llm, ThreadPoolExecutor(6) as users:
        assert list(users.map(ask, questions)) == alone
    assert any(drafts)


def test_a_lost_device_changes_no_guided_answer(model, trio, monkeypatch):
    options = {"schema": SCHEMA, "think": True, "thinking_budget": 12, "logprobs": 0, **SAMPLINGS[2]}
    advance = Pipeline.advance

    def killing(pipeline, slots):
        if any(len(slot.sequence.tokens) > expected.prompt_tokens + expected.reasoning_tokens + 9 for slot in slots):
            with suppress(psutil.NoSuchProcess):
                doomed.process.kill()
        return advance(pipeline, slots)

    with (
        daemon("doomed") as doomed,
        Swarm(model, workers=[trio[0], *addresses(doomed)], split="tensor", quant="none", context=512) as llm,
    ):
        expected = llm.chat(HI, **options)
        monkeypatch.setattr(Pipeline, "advance", killing)
        answer = llm.chat(HI, **options)
        assert len(llm.plan.devices) == 1
    jsonschema.validate(json.loads(answer.text), SCHEMA)
    assert (answer.reasoning, answer.text) == (expected.reasoning, expected.text)
    assert [each.token for each in answer.logprobs] == expected.tokens


def test_a_grammar_that_fails_midway_ends_only_its_own_request(llm):
    neighbour = llm.generate("Hi", stream=True, max_tokens=400, ignore_end=True)
    next(neighbour)
    with pytest.raises(InputError, match="too hard to follow"):
        llm.generate("Hi", schema={"type": "string", "pattern": "^" + "a?" * 999})
    assert len(list(neighbour)) == 399


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"logprobs": 21}, "from 0 to 20"),
        ({"prompt_logprobs": True}, "prompt_logprobs cannot be True"),
        ({"logit_bias": {272: 1}}, "run from 0 to 271"),
        ({"logit_bias": {"cat": 1}}, "cannot name 'cat'"),
        ({"logit_bias": {1: float("nan")}}, "from -100 to 100"),
        ({"thinking_budget": 0}, "thinking_budget"),
        ({"tools": TOOLS}, "no option 'tools'"),
    ],
)
def test_a_bad_option_is_refused(llm, options, cause):
    with pytest.raises(InputError, match=cause):
        llm.generate("Hi", **options)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_smollm3_thinks_calls_a_tool_and_follows_a_schema():
    def user(content):
        return [{"role": "user", "content": content}]

    with Swarm("HuggingFaceTB/SmolLM3-3B", local=1, context=1024) as llm:
        plain = llm.chat(user("What is 6 times 7? Be brief."), think=False, temperature=0, max_tokens=40)
        assert "42" in plain.text and not plain.reasoning

        schema = {"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]}
        messages = [{"role": "system", "content": "Answer in JSON."}, *user("What is the capital of France?")]
        thought = llm.chat(messages, think=True, thinking_budget=30, schema=schema, temperature=0, max_tokens=90)
        assert json.loads(thought.text)["capital"] == "Paris"
        assert thought.reasoning and "think>" not in thought.reasoning

        options = {"tools": [tool("get_weather", city={"type": "string"})], "think": False, "temperature": 0}
        asked = llm.chat(messages := user("What is the weather in Oslo?"), max_tokens=60, **options)
        (call,) = asked.tool_calls
        assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
        messages += [asked.message, {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 17}'}]
        told = llm.chat(messages, max_tokens=60, **options)
        assert "17" in told.text and told.finish_reason == "stop"
