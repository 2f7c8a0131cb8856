"""Thinking and tool calls are read alike however tokens cut them, and whether or not their markers are special."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.chats import MARKERS, TEMPLATES, read, template, text_of, tool
from swarm.text.cursor import parsed
from swarm.text.reply import whole_calls
from swarm.text.turn import ChatOptions, chat_turn

HI = [{"role": "user", "content": "Hi"}]
TOOLS = [
    tool("write", text={"type": "string"}, lines={"type": "array"}, force={"type": "boolean"}, code={"type": "string"}),
    tool("now"),
]
ARGUMENTS = {"text": 'a "🦙"\n\\ <b>}', "lines": [1, {"x": None}], "force": True, "code": "007"}
JSON = json.dumps(ARGUMENTS, ensure_ascii=False)
CALLS = [("write", ARGUMENTS), ("now", {})]
WRITTEN = {
    "hermes": f'<think>\nHm.\n</think>\n\nOn it.\n<tool_call>\n{{"name": "write", "arguments": {JSON}}}\n</tool_call>\n'
    '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>',
    "qwen": "<think>Hm.</think>On it.\n\n<tool_call>\n<function=write>\n"
    f'<parameter=text>\n{ARGUMENTS["text"]}\n</parameter>\n<parameter=lines>\n[1, {{"x": null}}]\n</parameter>\n'
    "<parameter=force>\nTrue\n</parameter>\n<parameter=code>\n007\n</parameter>\n</function>\n</tool_call>\n"
    "<function=now>\n</function>\n</tool_call>",
    "llama": f'<think>Hm.</think><|python_tag|>{{"name": "write", "parameters": {JSON}}}; '
    '{"type": "function", "name": "now", "parameters": {}}\nOn it.',
    "mistral-list": f'<think>Hm.</think>On it.[TOOL_CALLS] [{{"name": "write", "arguments": {JSON}, "id": "a"}}, '
    '{"arguments": "{}", "name": "now"}]',
    "mistral": f"<think>Hm.</think>On it.[TOOL_CALLS]write[CALL_ID]a1b2c3d4e[ARGS]{JSON}[TOOL_CALLS]now[ARGS]{{}}",
    "granite": f'<think>Hm.</think>On it.<|tool_call|>[{{"name": "write", "arguments": {JSON}}}, {{"name": "now"}}]',
    "gemma": f'<|channel>thought\nHm.\n<channel|>On it.<|tool_call>call:write{{text:<|"|>{ARGUMENTS["text"]}<|"|>,'
    'lines:[1,{x:null}],force:true,code:<|"|>007<|"|>}<tool_call|><|tool_call>call:now{}<tool_call|>',
    "harmony": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>On it.<|end|>"
    f"<|start|>assistant<|channel|>commentary to=functions.write <|constrain|>json<|message|>{JSON}<|call|>"
    "<|start|>assistant to=functions.now<|channel|>commentary json<|message|>{}",
}


def reading(source, written, special=True, size=lambda: 1, stop=None, messages=HI, **options):
    text = text_of(source, special)
    deltas = read(chat_turn(text, messages, ChatOptions(**options)), text.tokenizer.cut(written, size), stop)
    calls = whole_calls([part for delta in deltas for part in delta.tool_calls])
    assert len({call.id for call in calls}) == len(calls)
    said = ("".join(getattr(delta, kind) for delta in deltas) for kind in ("reasoning", "text"))
    return *said, [(call.name, parsed(call.arguments)) for call in calls]


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("name", TEMPLATES)
def test_each_format_is_read_however_it_is_cut(name, special):
    draw = random.Random(0)
    for size in [lambda: 1, lambda: 10_000, *[lambda: draw.randint(1, 12)] * 10]:
        assert reading(name, WRITTEN[name], special, size, tools=TOOLS) == ("Hm.", "On it.", CALLS)


@pytest.mark.parametrize("name", ["hermes", "llama", "mistral-list", "mistral", "granite"])
def test_a_bare_line_break_in_a_string_is_escaped(name):
    written = WRITTEN[name].replace("\\n", "\n")
    for size in lambda: 1, lambda: 10_000:
        assert reading(name, written, size=size, tools=TOOLS)[2] == CALLS


@pytest.mark.parametrize("name", TEMPLATES)
def test_arguments_are_streamed_after_the_name(name):
    text = text_of(name)
    deltas = read(chat_turn(text, HI, ChatOptions(TOOLS)), text.tokenizer.encode(WRITTEN[name]))
    first, *rest = [part for delta in deltas for part in delta.tool_calls if part.index == 0]
    assert (first.name, {part.name for part in rest}) == ("write", {None})
    assert "🦙" in [part.arguments for part in rest]


@pytest.mark.parametrize("name", TEMPLATES)
def test_without_parallel_calls_the_first_ends_the_answer(name):
    assert reading(name, WRITTEN[name], tools=TOOLS, parallel_tool_calls=False)[2] == CALLS[:1]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_call_that_is_cut_short_is_not_valid_json(name):
    ((_, arguments),) = reading(name, WRITTEN[name].partition("🦙")[0], tools=TOOLS)[2]
    assert arguments == '{"text": "a \\"'


@given(
    st.sampled_from(sorted(TEMPLATES)),
    st.lists(st.sampled_from([*MARKERS, *'{}[],:"\\\n ', '"name"', '"now"', "call:now{", "<function=now>", "to=now"])),
    st.booleans(),
)
def test_any_output_is_read_the_same_whole_or_by_the_byte(name, parts, special):
    bytewise, whole = (reading(name, "".join(parts), special, lambda n=n: n, tools=TOOLS) for n in (1, 10_000))
    assert bytewise == whole


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("hermes", "  Write <tool_call> tags, and <think> ones. \n"),
        ("hermes", '<tool_call>{"name": "two words"}'),
        ("qwen", "Use <function=a b\nc>"),
        ("llama", '{"name": "Bob", "parameters": {}}'),
        ("llama", ' [{"age": 3}]'),
        ("mistral", "[TOOL_CALLS] is\na marker"),
    ],
)
def test_what_is_no_call_stays_text(name, written):
    assert reading(name, written, special=False, tools=TOOLS) == ("", written, [])


@pytest.mark.parametrize("options", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_without_tools_nothing_is_a_call(options):
    written = '<tool_call>{"name": "now"}</tool_call>'
    assert reading("hermes", written, special=False, **options) == ("", written, [])


def test_a_marker_that_is_a_special_token_is_text_when_spelled_out():
    text, written = text_of("hermes"), '<think>a</think><tool_call>{"name": "now"}'
    deltas = read(chat_turn(text, HI, ChatOptions(TOOLS)), written.encode())
    assert "".join(delta.text for delta in deltas) == written


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "number"}, "12", 12),
        ({"type": "integer"}, "twelve", "twelve"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": ["string", "null"]}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "12", "12"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/properties/other"}, "true", "true"),
        ({"$ref": "#/properties/key"}, "true", True),
        ({"type": "string"}, "\n  two\nlines\n", "\n  two\nlines\n"),
    ],
)
def test_qwens_values_get_the_type_of_their_parameter(schema, written, value):
    call = f"<tool_call>\n<function=f>\n<parameter=key>\n{written}\n</parameter>\n</function>\n</tool_call>"
    assert reading("qwen", call, tools=[tool("f", key=schema, other={"type": "string"})])[2] == [("f", {"key": value})]


@pytest.mark.parametrize("special", [True, False])
def test_thinking_may_be_opened_by_the_prompt(special):
    source = template("", "<|im_start|>assistant\n<think>\n")
    assert reading(source, "Hm.\n</think>\n\nYes.", special) == ("Hm.", "Yes.", [])
    assert reading(source, "Hm, and </thi", special) == ("Hm, and </thi", "", [])
    assert reading(source, "Yes.", special, think=False) == ("", "Yes.", [])


@pytest.mark.parametrize("size", [1, 10_000])
def test_tags_that_the_template_asks_for_around_the_answer_are_taken_off(size):
    source, tagged = "Use <think></think> and <response></response>. " + template(""), "<response>\nYes.</response>"
    assert reading(source, f"<think>Hm.</think>\n{tagged}", False, lambda: size) == ("Hm.", "Yes.", [])
    assert reading(source, "<think>Hm.</think>Yes.", False, lambda: size) == ("Hm.", "Yes.", [])
    assert reading(source, tagged, False, lambda: size) == ("", tagged, [])
    assert reading("hermes", f"<think>Hm.</think>{tagged}", False, lambda: size) == ("Hm.", tagged, [])


def test_thinking_is_not_cut_short_inside_a_character_or_a_marker():
    text = text_of("harmony")
    reply = chat_turn(text, HI, ChatOptions()).reply(None, seed=0)
    settled = []
    for token in text.encode_markup("<|channel|>analysis<|message|>aé<|end|>"):
        reply.push(token)
        settled.append(reply.is_settled)
    assert settled[-4:] == [True, False, True, False]


def test_stop_strings_apply_to_the_text_alone():
    assert reading("hermes", "<think>a. b</think>c. d", stop=".") == ("a. b", "c", [])
    assert reading("hermes", WRITTEN["hermes"], stop="007", tools=TOOLS)[2] == CALLS


def test_harmonys_final_channel_is_the_text():
    written = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes."
    assert reading("harmony", written) == ("Hm.", "Yes.", [])
    continued = [*HI, {"role": "assistant", "content": "Oh,"}]
    assert reading("harmony", " yes.", messages=continued, continue_last=True) == ("", " yes.", [])


NOW = "<tool_call>\n<function=now>\n</function>\n</tool_call>"


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("qwen", f"<think>Hm.\n{NOW}\n{NOW}", ("Hm.", "", [("now", {})] * 2)),
        ("gemma", "Yes.<|channel>thought\n<channel|>", ("", "Yes.", [])),
        (
            "gemma",
            "Yes.<|channel>thought\nHm.<channel|><|tool_call>call:now{}<tool_call|>",
            ("Hm.", "Yes.", [("now", {})]),
        ),
        ("harmony", "<|channel|>commentary to=assistant<|channel|>final<|message|>Yes.", ("", "Yes.", [])),
    ],
)
def test_markup_that_models_are_known_to_misplace_is_understood(name, written, expected, special):
    for size in lambda: 1, lambda: 10_000:
        assert reading(name, written, special, size, tools=TOOLS) == expected


@pytest.mark.parametrize(("ending", "text"), [("</think>No.", "No."), (" or not", "")])
def test_a_call_that_is_only_drafted_stays_thinking(ending, text):
    thought = f"Hm.{NOW}{'' if text else ending}"
    assert reading("qwen", f"<think>Hm.{NOW}{ending}", special=False, tools=TOOLS) == (thought, text, [])


@pytest.mark.parametrize("draft", [NOW.replace("now", "write"), "<tool_call>\n<function=write>"])
def test_only_the_calls_that_end_an_unclosed_thought_count(draft):
    thought = f"Hm.{draft} is wrong."
    for size in lambda: 1, lambda: 10_000:
        assert reading("qwen", f"<think>{thought}\n{NOW}", False, size, tools=TOOLS) == (thought, "", [("now", {})])


def test_a_call_in_an_unclosed_thought_may_quote_another():
    call = f"<tool_call>\n<function=write>\n<parameter=text>\n{NOW}.\n{NOW}\n</parameter>\n</function>"
    assert reading("qwen", f"<think>{call}", False, tools=TOOLS) == ("", "", [("write", {"text": f"{NOW}.\n{NOW}"})])
