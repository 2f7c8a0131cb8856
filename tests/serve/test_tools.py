"""Thinking and tool calls, there and back through each client."""

import json

import pytest

from serve.scripted import CONCLUSION, REMARK, THOUGHT
from serve.serving import HI, server

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather in a city now.", "parameters": CITY}
CITIES = [{"city": "Oslo"}, {"city": "Quito"}]


def chat(served, stream, **request):
    request = {"model": "reciter", "tools": [{"type": "function", "function": WEATHER}]} | request
    if not stream:
        return served.openai.chat.completions.create(**request)
    with served.openai.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
        return events.get_final_completion()


def response(served, stream, **request):
    tools = [{"type": "function", "strict": False, **WEATHER}, {"type": "web_search"}]
    request = {"model": "reciter", "tools": tools} | request
    if not stream:
        return served.openai.responses.create(**request)
    with served.openai.responses.stream(**request) as events:
        return events.get_final_response()


def message(served, stream, **request):
    tools = [{"name": "weather", "description": WEATHER["description"], "input_schema": CITY}]
    request = {"model": "reciter", "max_tokens": 999, "tools": tools} | request
    if not stream:
        return served.anthropic.messages.create(**request)
    with served.anthropic.messages.stream(**request) as events:
        return events.get_final_message()


@pytest.mark.parametrize("stream", [False, True])
def test_a_round_trip_is_one_conversation_in_all_three_apis(served, stream):
    (choice,) = chat(served, stream, messages=HI).choices
    said, calls = choice.message, choice.message.tool_calls
    assert (said.reasoning_content, said.content, choice.finish_reason) == (THOUGHT, REMARK, "tool_calls")
    assert [json.loads(call.function.arguments) for call in calls] == CITIES and calls[0].id != calls[1].id
    results = [{"role": "tool", "tool_call_id": call.id, "content": "-3"} for call in calls]
    by_chat = chat(served, stream, messages=[*HI, said, *results])

    thought, remark, *calls = output = response(served, stream, input="Hi").output
    assert (thought.content[0].text, remark.content[0].text) == (THOUGHT, REMARK)
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("weather", city) for city in CITIES]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "-3"} for call in calls]
    by_response = response(served, stream, input=[*HI, *output, *results])
    assert "hosted tool web_search" in served.log

    said = message(served, stream, messages=HI, thinking={"type": "adaptive"})
    thought, remark, *calls = said.content
    assert (thought.thinking, remark.text, said.stop_reason) == (THOUGHT, REMARK, "tool_use")
    assert [call.input for call in calls] == CITIES
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "-3"} for call in calls]
    history = [*HI, {"role": "assistant", "content": said.content}, {"role": "user", "content": results}]
    by_message = message(served, stream, messages=history, thinking={"type": "adaptive"})

    assert {by_chat.choices[0].message.content, by_response.output_text, by_message.content[0].text} == {CONCLUSION}
    read = by_message.usage.input_tokens + by_message.usage.cache_read_input_tokens
    assert by_chat.usage.prompt_tokens == read == by_response.usage.input_tokens


def test_each_api_switches_thinking_off_and_limits_the_calls(served):
    for switch in {"reasoning_effort": "none"}, {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}:
        said = chat(served, False, messages=HI, parallel_tool_calls=False, **switch).choices[0].message
        assert not hasattr(said, "reasoning_content") and len(said.tool_calls) == 1
    output = response(served, False, input="Hi", reasoning={"effort": "none"}, parallel_tool_calls=False).output
    assert [item.type for item in output] == ["message", "function_call"]
    content = message(served, False, messages=HI, tool_choice={"type": "auto", "disable_parallel_tool_use": True})
    assert [block.type for block in content.content] == ["text", "tool_use"]


def test_each_api_can_force_a_tool_that_the_model_would_not_call(served):
    shape = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"], "additionalProperties": False}
    clock, single = {"name": "clock", "parameters": shape}, {"parallel_tool_calls": False}
    forced = {"tools": [{"type": "function", "function": each} for each in (WEATHER, clock)], **single}
    choice = {"type": "function", "function": {"name": "clock"}}
    (call,) = chat(served, False, messages=HI, tool_choice=choice, **forced).choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("clock", {"a": 1})

    spaced = [{"type": "namespace", "name": "home", "description": "", "tools": [{"type": "function", **clock}]}]
    call = response(served, True, input="Hi", tools=spaced, tool_choice="required", **single).output[-1]
    assert (call.namespace, call.name) == ("home", "clock")

    choice = {"type": "tool", "name": "clock", "disable_parallel_tool_use": True}
    said = message(served, True, messages=HI, tools=[{"name": "clock", "input_schema": shape}], tool_choice=choice)
    assert said.content[-1].input == {"a": 1}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_smollm3_calls_a_tool_and_uses_its_result():
    with server("HuggingFaceTB/SmolLM3-3B", "--local", 1, "--context", 2048, ready=False) as served:
        greedy = {"temperature": 0, "max_tokens": 60, "reasoning_effort": "none"}
        messages = [{"role": "user", "content": "What is the weather in Oslo now?"}]
        said = chat(served, True, messages=messages, **greedy).choices[0].message
        (call,) = said.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 17, "sky": "foggy"}'}]
        (last,) = chat(served, False, messages=messages, **greedy).choices
        assert "17" in last.message.content and not last.message.tool_calls
