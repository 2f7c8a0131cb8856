"""What each API's requests mean to the library, with no model."""

import json

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter

from swarm import Answer, InputError, Piece
from swarm.text.messages import checked
from swarm.text.tool_calls import ToolCall, ToolCallDelta
from swarm.text.tools import toolset
from swarm_tools.dialects.chat import Chat
from swarm_tools.dialects.completions import Completions
from swarm_tools.dialects.messages import Messages
from swarm_tools.dialects.parameters import IGNORED, PARAMETERS, lookalike
from swarm_tools.dialects.responses import Responses

HI = [{"role": "user", "content": "Hi"}]
LEAST = {Chat: {"messages": HI}, Completions: {"prompt": "Hi"}, Responses: {"input": "Hi"}, Messages: {"messages": HI}}
SHAPE = {"type": "object"}


def text(words):
    return [{"type": "text", "text": words}]


@pytest.mark.parametrize("dialect", LEAST)
@pytest.mark.parametrize(
    "extra",
    [
        *({"temprature": 0}, {"mirostat": 2}, {"grammar": "root"}, {"best_of": 2}, {"max_tokens": 1, "n_predict": 2}),
        *({"top_n_sigma": 1}, {"repeat_last_n": 64}, {"samplers": ["top_k"]}, {"enable_thinking": False}),
    ],
    ids=str,
)
def test_a_parameter_that_is_not_honoured_is_refused(dialect, extra):
    with pytest.raises(InputError, match=next(iter(extra))):
        dialect(LEAST[dialect] | extra)


@pytest.mark.parametrize(
    ("dialect", "extra", "cause"),
    [
        (Chat, {"novelty": 1}, "novelty"),
        (Chat, {"top_logprobs": 2}, "needs logprobs"),
        (Chat, {"response_format": {"type": "json_schema"}}, "schema is missing"),
        (Chat, {"response_format": {"type": "xml"}}, "choose from"),
        (Chat, {"n": 0}, "1 to 128"),
        (Chat, {"stream": "yes"}, "true or false"),
        (Completions, {"suffix": "end"}, "suffix"),
        (Completions, {"prompt": [[]]}, "not text"),
        (Responses, {"previous_response_id": "resp_1"}, "stores nothing"),
        (Chat, {"response_format": {"type": "json_object", "json_schema": {"schema": SHAPE}}}, "format.json_schema"),
        (Responses, {"reasoning": {"max_tokens": 9}}, "'reasoning.max_tokens'"),
        (Responses, {"reasoning": {"efort": "low"}}, "'reasoning.efort'"),
        (Responses, {"text": {"format": {"type": "text", "schema": SHAPE}}}, "'text.format.schema'"),
        (Responses, {"text": {str(number): 1 for number in range(101)}}, "over 100 unknown fields"),
        (Responses, {"moderation": {"model": "m"}}, "'moderation'"),
        (Messages, {"output_config": {"temperature": 0}}, "'output_config.temperature'"),
        (Messages, {"thinking": {"type": "enabled", "budget_token": 9}}, "'thinking.budget_token'"),
        (Responses, {"n": 2}, "'n'"),
        (Responses, {"thinking": {"type": "disabled"}}, "'thinking'"),
        (Messages, {"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "stores nothing"),
        (Responses, {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        (Messages, {"response_format": {"type": "json_object"}}, "response_format"),
        (Messages, {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, r"content\[0\].*image"),
    ],
)
def test_what_an_api_cannot_do_is_refused(dialect, extra, cause):
    with pytest.raises(InputError, match=cause):
        dialect(LEAST[dialect] | extra)


def test_values_that_ask_for_nothing_pass():
    neutral = {"n": 1, "best_of": 1, "mirostat": 0, "stop": None, "tools": [], "logprobs": False, "max_tokens": -1}
    neutral |= {"mirostat_tau": 5.0, "seed": -1}
    assert Chat(LEAST[Chat] | neutral | {"response_format": {"type": "text"}, "user": "me"}).options == {}


@pytest.mark.parametrize(
    ("dialect", "fields"), [(Responses, ResponseCreateParamsBase), (Messages, MessageCreateParamsBase)]
)
def test_no_field_of_the_clients_is_taken_for_a_slip(dialect, fields):
    for name in fields.__annotations__.keys() - IGNORED:
        assert lookalike(name, PARAMETERS) in (None, name), name
    assert dialect(LEAST[dialect] | {"speed": "fast", "top_k": -1}).options["top_k"] == 0


def test_the_clients_own_nested_fields_are_read_ignored_or_logged():
    format = {"type": "json_schema", "name": "a", "description": "b", "strict": True, "schema": SHAPE}
    reasoning = {"context": "all_turns", "experimental": {}, "generate_summary": "auto", "mode": "pro"}
    exchange = Responses(LEAST[Responses] | {"reasoning": reasoning, "text": {"format": format, "verbosity": "low"}})
    logged = "text.verbosity", "reasoning.context", "reasoning.experimental", "reasoning.mode"
    assert exchange.skipped == [f"the field {path}" for path in logged] and exchange.options == {"schema": SHAPE}

    thinking = {"type": "adaptive", "display": "omitted", "block_binding": {}}
    exchange = Messages(LEAST[Messages] | {"thinking": thinking, "output_config": {"task_budget": {"total": 9}}})
    assert exchange.skipped == ["the field output_config.task_budget", "the field thinking.block_binding"]

    nested = {"response_format": {"type": format.pop("type"), "json_schema": format}}
    assert not Chat(LEAST[Chat] | nested | {"stream_options": {"include_obfuscation": False}}).skipped


def test_only_allowed_tools_are_offered():
    tools = [{"type": "function", "name": name} for name in ("read", "write")]
    again = {"type": "additional_tools", "tools": tools}
    choice = {"type": "allowed_tools", "mode": "required", "tools": [tools[1], {"type": "web_search"}]}
    options = Responses({"input": [again, *HI], "tools": tools, "tool_choice": choice}).options
    offered = toolset(options["tools"], options["tool_choice"])
    assert list(offered.tools) == [tool.name for tool in offered.forced] == ["write"]


def test_a_token_that_ends_a_call_and_begins_a_text_makes_no_second_call():
    exchange = Messages(LEAST[Messages])
    opening, ending = ToolCallDelta(0, "c", "read", '{"line": 1'), ToolCallDelta(0, arguments="}")
    for piece in Piece("", 1, tool_calls=[opening]), Piece(".", 2, tool_calls=[ending]):
        list(exchange.events(0, piece))
    call, said = exchange.whole(Answer("", [1, 2], "tool_calls", 1, 1, 1))["content"]
    assert (call["input"], said["text"]) == ({"line": 1}, ".")


@pytest.mark.parametrize("arguments", ["[1]", '{"a": NaN}', '{"a": '])
def test_a_tool_use_has_an_object_whatever_the_model_wrote(arguments):
    answer = Answer("", [1], "tool_calls", 1, 1, 1, tool_calls=[ToolCall("c", "read", arguments)])
    assert Messages(LEAST[Messages]).reply([answer])["content"][0]["input"] == {}


def test_a_call_that_is_cut_short_is_an_incomplete_item():
    answer = Answer("On it.", [1, 2], "length", 1, 1, 1, tool_calls=[ToolCall("c", "read", '{"a": ')])
    whole = Response.model_validate(Responses(LEAST[Responses]).reply([answer]))
    assert [item.status for item in whole.output] == ["completed", "incomplete"]
    exchange, piece = Responses(LEAST[Responses]), Piece("On it.", 1, tool_calls=[ToolCallDelta(0, "c", "read", "{")])
    events = *exchange.events(0, piece), *exchange.closing([answer])
    statuses = [event["item"]["status"] for event in events if event["type"] == "response.output_item.done"]
    assert statuses == ["completed", "incomplete"]


def test_the_output_of_a_call_needs_no_id():
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    *_, result = checked(Responses({"input": [call, {"type": "function_call_output", "output": "7"}]}).prompts[0])
    assert (result["name"], result["content"]) == ("read", "7")


@pytest.mark.parametrize(("most", "reason"), [(2, "max_tokens"), (3, "model_context_window_exceeded")])
def test_a_message_says_which_limit_it_met_and_how_much_it_thought(most, reason):
    answer = Answer("", [1, 2], "length", 1, 1, 1, reasoning_tokens=2)
    said = Message.model_validate(Messages(LEAST[Messages] | {"max_tokens": most}).reply([answer]))
    assert (said.stop_reason, said.usage.output_tokens_details.thinking_tokens) == (reason, 2)


def test_waiting_leaves_no_empty_text_for_the_client_to_parse():
    format, tools = {"type": "json_schema", "schema": SHAPE}, [{"name": "read", "input_schema": SHAPE}]
    exchange = Messages(LEAST[Messages] | {"output_config": {"format": format}, "tools": tools})
    events = *exchange.heartbeat(), *exchange.events(0, Piece("", 1, tool_calls=[ToolCallDelta(0, "c", "read", "{}")]))
    assert [each["content_block"]["type"] for each in events if "content_block" in each] == ["thinking", "tool_use"]


def test_system_messages_steer_the_turns_after_them():
    def system(*content, **fields):
        return {"role": "system", "content": list(content), **fields}

    def change(kind, name):
        return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}

    once = {"clear_at": "next_user_message"}
    messages = [
        system(*text("Old"), change("removal", "read"), change("removal", "write"), **once),
        system(change("addition", "read"), output_config={"effort": "low"}),
        *HI,
        system(*text("New"), **once),
    ]
    tools = [{"name": name, "input_schema": SHAPE} for name in ("read", "write")]
    thinking = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    exchange = Messages({"messages": messages, "tools": tools, **thinking})
    assert [each["content"] for each in checked(exchange.prompts[0])] == ["Hi", "New"]
    assert [tool["function"]["name"] for tool in exchange.options["tools"]] == ["read"]
    assert exchange.options["think"] == "low"


def test_blocks_that_hold_text_are_read_and_those_of_hosted_tools_skipped():
    page = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "a"}}
    found = {"type": "search_result", "title": "Wiki", "source": "wiki/b", "content": text("b")}
    hosted = {"type": "mcp_tool_use", "id": "m", "name": "find", "server_name": "s", "input": {}}
    messages = [
        {"role": "assistant", "content": [hosted]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [found]}, page]},
    ]
    exchange = Messages({"messages": messages})
    assert [each["content"] for each in checked(exchange.prompts[0])] == ["Wiki\nwiki/b\nb", "Notes\na"]
    assert exchange.skipped == ["a block of type mcp_tool_use"]


@pytest.mark.parametrize("flag", [{"is_error": True}, {"status": "failed"}])
def test_system_blocks_stay_apart_and_a_failed_call_says_so(flag):
    failed = {"type": "tool_result", "tool_use_id": "c", "content": "404", **flag}
    body = {"system": text("Be brief") + text("Use French"), "messages": [{"role": "user", "content": [failed]}]}
    assert [each["content"] for each in checked(Messages(body).prompts[0])] == [
        "Be brief\nUse French",
        "The call failed:\n404",
    ]


def test_what_codex_sends():
    patch = {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: /.+/"}}
    exchange = Responses(
        {
            "instructions": "Code.",
            "input": [
                {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Rules"}]},
                {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm"}]},
                {"type": "custom_tool_call", "call_id": "c", "name": "patch", "namespace": "files", "input": "+a"},
                {"type": "custom_tool_call_output", "call_id": "c", "output": [{"type": "input_image"}]},
            ],
            "tools": [{"type": "namespace", "name": "files", "tools": [patch]}, {"type": "web_search"}],
            "reasoning": {"summary": "auto", "effort": "xhigh"},
            "include": ["reasoning.encrypted_content"],
            "store": False,
            "prompt_cache_key": "k",
            "client_metadata": {},
            "added_next_year": 1,
        }
    )
    call = {"id": "c", "type": "function", "function": {"name": "files__patch", "arguments": '{"input": "+a"}'}}
    assert exchange.prompts[0] == [
        {"role": "system", "content": "Code."},
        {"role": "developer", "content": text("Rules")},
        {"role": "assistant", "content": [], "reasoning_content": "Hm", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": text("[input_image left out: this model reads only text]")},
    ]
    assert exchange.skipped == ["the hosted tool web_search", "the field added_next_year"]
    assert exchange.options["think"] == "high" and "start: /.+/" in str(exchange.options["tools"])

    made = ToolCall("d", "files__patch", '{"input": "-b"}')
    answer = Answer("", [1], "tool_calls", 1, 1, 1, tool_calls=[made])
    piece = Piece("", 1, answer, tool_calls=[ToolCallDelta(0, made.id, made.name, made.arguments)])
    *_, done, _ = *exchange.events(0, piece), *exchange.closing([answer])
    item = done["item"]
    assert [item[key] for key in ("type", "namespace", "name", "input")] == ["custom_tool_call", "files", "patch", "-b"]


def test_what_claude_code_sends():
    found = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "tool_reference", "tool_name": "Fetch"}]}
    added = {"type": "tool_definition", "definition": {"name": "Fetch", "input_schema": SHAPE}}
    exchange = Messages(
        {
            "system": "x-anthropic-billing-header: cch=1f;\nCode.",
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "Find", "input": {}}]},
                {"role": "user", "content": [*text("Go on"), found]},
                {"role": "system", "content": [*text("Linux"), {"type": "tool_addition", "tool": added}]},
            ],
            "tools": [{"name": "Find", "input_schema": SHAPE}, {"type": "web_search_20250305", "name": "web_search"}],
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "medium"},
            "max_tokens": 128_000,
            "context_management": {"edits": []},
            "metadata": {"user_id": "u"},
        }
    )
    system, _, result, user, reminder = exchange.prompts[0]
    assert (system["content"], user["content"], reminder["content"]) == ("Code.", text("Go on"), text("Linux"))
    assert (result["role"], result["content"]) == ("tool", text("The tool Fetch is available."))
    assert [tool["function"]["name"] for tool in exchange.options["tools"]] == ["Find", "Fetch"]
    assert (exchange.options["think"], exchange.skipped) == ("medium", ["the hosted tool web_search_20250305"])


@pytest.mark.parametrize(
    ("dialect", "event"),
    [(Chat, ChatCompletionChunk), (Responses, ResponseStreamEvent), (Messages, RawMessageStreamEvent)],
)
def test_heartbeats_are_events_that_the_clients_pass_on(dialect, event):
    exchange = dialect(LEAST[dialect])
    for _ in "before the first token", "after it":
        TypeAdapter(event).validate_python(list(exchange.heartbeat())[-1])
        assert json.dumps(list(exchange.events(0, Piece("word", 1)))).count("word") == 1


NAMES = [*sorted(PARAMETERS), "messages", "input", "prompt", "system", "thinking", "reasoning", "text", "output_config"]
WORDS = ["type", "role", "content", "name", "text", "user", "function", "custom", "tool_result", "format", "tools"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.just(0.5) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.tuples(st.sampled_from(NAMES), VALUES), min_size=10, max_size=10))
def test_any_value_in_any_field_is_read_or_refused(changes):
    for dialect, least in LEAST.items():
        for name, value in changes:
            try:
                assert dialect(least | {name: value}).prompts
            except InputError as error:
                assert ": " in str(error)
