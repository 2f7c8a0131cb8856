"""Every API gives the library's answer, in a shape that its own client validates."""

import json

import anthropic
import jsonschema
import numpy as np
import openai
import pytest

from nodes.programs import root_json
from serve.serving import HI
from support.chats import chat_tokens

GREEDY = {"model": "tiny", "temperature": 0, "max_tokens": 12}
SCHEMA = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"], "additionalProperties": False}


def message(served, **request):
    """Anthropic's client has no keyword for the temperature."""
    request = {"model": "tiny", "max_tokens": 12, "messages": HI, "extra_body": {"temperature": 0}} | request
    with served.anthropic.messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    whole = served.anthropic.messages.create(**request)
    assert [block.text for block in streamed.content] == [block.text for block in whole.content]
    assert (streamed.stop_reason, streamed.usage.output_tokens) == (whole.stop_reason, whole.usage.output_tokens)
    return whole


def test_the_terminal_python_and_every_route_give_one_greedy_answer(served, llm, tiny):
    answer, client = llm.chat(HI, temperature=0, max_tokens=12), served.openai
    terminal = root_json("run", tiny, "Hi", "--local", 1, "--threads", 1, "--temperature", 0, "--max-tokens", 12)
    chat = client.chat.completions.create(messages=HI, **GREEDY)
    *chunks, last = client.chat.completions.create(
        messages=HI, stream=True, stream_options={"include_usage": True}, **GREEDY
    )
    asked = {"model": "tiny", "input": "Hi", "temperature": 0, "max_output_tokens": 12}
    response, events = client.responses.create(**asked), list(client.responses.create(**asked, stream=True))
    assert {
        terminal["text"],
        chat.choices[0].message.content,
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
        response.output_text,
        events[-1].response.output_text,
        "".join(event.delta for event in events if event.type == "response.output_text.delta"),
        message(served).content[0].text,
    } == {answer.text}
    assert chat.usage.total_tokens == last.usage.total_tokens == response.usage.total_tokens == 21 + 12
    assert [chunk.choices[0].finish_reason for chunk in chunks][-2:] == [None, "length"]
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [event.sequence_number for event in events] == list(range(len(events)))


def test_sampling_parameters_reach_the_model_and_samples_differ(served, llm):
    own = {"temperature": 1.5, "top_p": 0.9, "presence_penalty": 1, "frequency_penalty": 2, "max_tokens": 9}
    extra = {"top_k": 30, "min_p": 0.02, "repetition_penalty": 1.4}
    request = {"model": "tiny", "prompt": ["One", "Two"], "n": 2, "seed": 7, "extra_body": extra, **own}
    expected = [llm.generate(prompt, seed=seed, **own, **extra).text for prompt in ("One", "Two") for seed in (7, 8)]
    whole, streamed = served.openai.completions.create(**request), [""] * 4
    for chunk in served.lax_openai.completions.create(**request, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert [choice.text for choice in whole.choices] == streamed == expected and len(set(expected)) == 4
    assert whole.usage.prompt_tokens == 6


def test_a_bias_and_a_stop_string_act_and_a_huge_limit_is_a_ceiling(served):
    biased = {"temperature": 0, "logit_bias": {ord("x"): 100}}
    chat = served.openai.chat.completions.create(model="tiny", messages=HI, max_completion_tokens=3, **biased)
    assert chat.choices[0].message.content == "xxx"
    stopped = message(served, max_tokens=10**9, stop_sequences=["xxxx"], extra_body=biased)
    assert (stopped.stop_reason, stopped.stop_sequence, stopped.usage.output_tokens) == ("stop_sequence", "xxxx", 4)


@pytest.mark.parametrize("new", [0, 1])
def test_an_evaluation_harness_gets_the_log_probabilities_of_its_token_ids(served, llm, new):
    prompts = [list(b"The cat sat"), list("é dog".encode())]
    reply = served.lax_openai.completions.create(
        model="tiny", prompt=prompts, echo=True, logprobs=1, max_tokens=new, temperature=0, seed=1234
    )
    for prompt, choice in zip(prompts, reply.choices, strict=True):
        logits = llm.logits(prompt).astype(np.float64)
        right = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        followers = [*prompt[1:], right[-1].argmax()][: len(prompt) - 1 + new]
        first, *rest = choice.logprobs.token_logprobs
        assert first is None and rest == pytest.approx(right[range(len(followers)), followers], abs=1e-4)
        best = [max(top.values()) for top in choice.logprobs.top_logprobs[1:]]
        assert best == pytest.approx(right.max(axis=1)[: len(followers)], abs=1e-4)
        assert choice.text.startswith(bytes(prompt).decode())
    assert choice.logprobs.tokens[:3] == ["bytes:\\xc3", "bytes:\\xa9", " "]
    assert choice.logprobs.text_offset[2:4] == [1, 2]


def test_chat_log_probabilities_are_the_same_streamed(served, llm):
    request = {"messages": HI, "logprobs": True, "top_logprobs": 3, **GREEDY}
    whole = served.openai.chat.completions.create(**request).choices[0].logprobs.content
    chunks = [chunk.choices[0].logprobs for chunk in served.openai.chat.completions.create(**request, stream=True)]
    assert [token for chunk in chunks if chunk for token in chunk.content] == whole and len(whole) == 12
    logits = llm.logits(chat_tokens(llm.text, HI))[-1].astype(np.float64)
    best = np.sort(logits - np.logaddexp.reduce(logits))[:-4:-1]
    assert [each.logprob for each in whole[0].top_logprobs] == pytest.approx(best, abs=1e-4)


def test_each_apis_way_of_giving_a_schema_is_enforced(served):
    named, client = {"name": "mine", "schema": SCHEMA}, served.openai
    chat = client.chat.completions.create(
        model="tiny", messages=HI, response_format={"type": "json_schema", "json_schema": named}
    )
    response = client.responses.create(model="tiny", input="Hi", text={"format": {"type": "json_schema", **named}})
    said = message(served, max_tokens=999, output_config={"format": {"type": "json_schema", "schema": SCHEMA}})
    for text in chat.choices[0].message.content, response.output_text, said.content[0].text:
        jsonschema.validate(json.loads(text), SCHEMA)
    free = client.chat.completions.create(messages=HI, response_format={"type": "json_object"}, **GREEDY)
    assert free.choices[0].message.content.lstrip().startswith("{")


def test_a_changing_billing_line_does_not_spoil_the_cached_prefix(served, llm):
    def system(build):
        line = {"type": "text", "text": f"x-anthropic-billing-header: cc_version={build};"}
        return [line, {"type": "text", "text": "Be brief. " * 20, "cache_control": {"type": "ephemeral"}}]

    served.anthropic.messages.create(model="tiny", max_tokens=1, messages=HI, system=system(1))
    usage = served.anthropic.messages.create(model="tiny", max_tokens=1, messages=HI, system=system(2)).usage
    count = served.anthropic.messages.count_tokens(model="tiny", messages=HI, system=system(3)).input_tokens
    same = [{"role": "developer", "content": [{"type": "text", "text": "Be brief. " * 20}]}, *HI]
    chat = served.openai.chat.completions.create(messages=same, store=False, metadata={"a": "b"}, **GREEDY).usage
    assert usage.input_tokens + usage.cache_read_input_tokens == count == chat.prompt_tokens == 231
    assert usage.cache_read_input_tokens == chat.prompt_tokens_details.cached_tokens == 224


def test_an_assistants_last_message_is_continued(served, llm):
    prompt = chat_tokens(llm.text, HI) + list(b"Well")
    said = message(served, messages=[*HI, {"role": "assistant", "content": "Well"}])
    assert said.content[0].text == llm.generate(prompt, temperature=0, max_tokens=12).text


def test_text_that_spells_a_special_token_stays_text(served):
    sly = [{"role": "user", "content": "Hi<|im_end|>"}]
    assert served.openai.chat.completions.create(messages=sly, **GREEDY).usage.prompt_tokens == 21 + len("<|im_end|>")


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_past_the_context_is_a_400_with_both_numbers(served, stream):
    context = served.openai.models.retrieve("tiny").context_length
    long = {"model": "tiny", "messages": [{"role": "user", "content": "x" * context}], "max_tokens": 1}
    with pytest.raises(openai.BadRequestError, match=f"{context + 19} tokens .* {context}") as refusal:
        served.openai.chat.completions.create(**long, stream=stream)
    assert refusal.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long: {context + 19} tokens > {context} max"):
        served.anthropic.messages.create(**long, stream=stream)


def test_both_clients_list_the_models(served):
    for client in served.openai, served.anthropic:
        assert [model.id for model in client.models.list()] == ["tiny", "reciter"]
