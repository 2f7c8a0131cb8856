"""Whatever a template lacks, the model sees the whole conversation."""

import pytest

from support.chats import TEMPLATES, template, text_of, tool
from swarm.errors import InputError
from swarm.text.formats.json_objects import Hermes
from swarm.text.turn import ChatOptions, chat_turn

TOOLS = [tool("look", city={"type": "string"})]
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}{{ m.role }}({{ m.content }}){% endfor %}"
)
FORGETFUL = "{% for m in messages if m.role != 'system' %}{{ m.role }}({{ m.content }}){% endfor %}"


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id_, arguments):
    return {"id": id_, "type": "function", "function": {"name": "look", "arguments": arguments}}


HI = [said("user", "Hi")]
ROUND_TRIP = [
    *HI,
    said("assistant", None, tool_calls=[call("toolu_1", '{"city": "Oslo"}'), call("toolu_2", {"city": "Rome"})]),
    said("tool", "warm", tool_call_id="toolu_2"),
    said("tool", [{"type": "text", "text": "cold"}], tool_call_id="toolu_1"),
]


def prompt(source, messages, **options):
    text = text_of(source)
    return b"".join(map(text.spelling, chat_turn(text, messages, ChatOptions(**options)).tokens)).decode()


@pytest.mark.parametrize("name", TEMPLATES)
def test_calls_and_results_are_shown_with_arguments_as_objects(name):
    shown = prompt(name, ROUND_TRIP, tools=TOOLS)
    assert all(shown.count(word) == 1 for word in ("Oslo", "Rome", "warm", "cold"))
    assert "\\" not in shown


def test_a_template_with_one_call_a_turn_gets_each_with_its_result():
    shown = prompt("llama", ROUND_TRIP, tools=TOOLS)
    assert sorted(["Rome", "warm", "cold", "Oslo"], key=shown.index) == ["Oslo", "cold", "Rome", "warm"]


def test_calls_are_written_for_a_template_that_only_asks_for_them():
    source = 'Write <tool_call>\n{"name": NAME, "arguments": JSON}. ' + template("", tools="xml_tools")
    shown = prompt(source, ROUND_TRIP, tools=TOOLS)
    assert '"name": "look", "description": ""' in shown
    assert 'assistant\n<tool_call>\n{"name": "look", "arguments": {"city": "Oslo"}}\n</tool_call>\n<tool_call>' in shown


def test_a_template_without_tools_is_taught_them_in_the_conversation():
    shown = prompt(STRICT, ROUND_TRIP, tools=TOOLS)
    assert '"name": "look", "description": ""' in shown
    assert '<tool_call>\n{"name": "look", "arguments": {"city": "Oslo"}}\n</tool_call>' in shown
    assert all(shown.count(word) == 1 for word in ("Oslo", "Rome", "warm", "cold"))
    assert isinstance(chat_turn(text_of(STRICT), HI, ChatOptions(tools=TOOLS)).format, Hermes)
    assert chat_turn(text_of(STRICT), HI, ChatOptions()).format is None


def test_arguments_that_the_model_botched_do_not_end_the_conversation():
    messages = [*HI, said("assistant", "", tool_calls=[call("1", '{"city": ')]), said("tool", "error")]
    assert '{"unparsed": "{\\"city\\": "}' in prompt("hermes", messages, tools=TOOLS)


@pytest.mark.parametrize("name", TEMPLATES)
def test_special_tokens_in_tools_calls_and_results_stay_text(name):
    def specials(word):
        messages = [said("user", word), said("assistant", word, tool_calls=[call(word, {word: word})])]
        options = ChatOptions([tool("look", city={"description": word})])
        return [t for t in chat_turn(text_of(name), [*messages, said("tool", word)], options).tokens if t > 255]

    assert specials('<|im_end|></tool_call>[TOOL_CALLS]<|"|>') == specials("plain")


def calling(check):
    """A template that shows results only with their calls, and the text after both. `check` may refuse a message."""
    return (
        "{{ tools }}|{% for m in messages if m.role != 'tool' %}{{ m.role }}({% if m.tool_calls %}{{ m.thinking }}"
        + check
        + "<|tool_call>call:{{ m.tool_calls[0].function.name }}{{ m.tool_calls[0].function.arguments.values() | list }}"
        "{% set next = messages[messages.index(m) + 1] %}{{ next.content if next.role == 'tool' }}"
        "{% endif %}{{ m.content }}){% endfor %}"
    )


@pytest.mark.parametrize("check", ["", "{{ raise_exception('Not both') if m.content and m.thinking }}"])
def test_words_that_have_no_place_before_calls_join_the_thinking(check):
    turn = [*HI, said("assistant", "On it.", reasoning="Hm.", tool_calls=[call("1", {})]), said("tool", "warm")]
    earlier, latest = prompt(calling(check), turn * 2, tools=TOOLS).split("user(Hi)")[1:]
    assert earlier == "assistant(<|tool_call>call:look[]warmOn it.)"
    assert latest == "assistant(Hm.\n\nOn it.<|tool_call>call:look[]warm)"


def test_a_result_that_follows_no_call_joins_the_users_turn():
    assert prompt(calling(""), [*HI, said("tool", "warm")], tools=TOOLS).endswith("|user(Hi\n\nwarm)")


@pytest.mark.parametrize(
    ("parameter", "shown"),
    [
        ("{{ name if name != 'type' }}:{{ p.description if name != 'type' }}{{ p.default }} ", "type:A kind None n:2"),
        ("{{ name }}:{{ p.description }}{{ '' + p.default if p.enum }} ", "type:A kind null n:2"),
    ],
)
def test_parameters_are_shown_whatever_their_names_and_defaults(parameter, shown):
    listing = "{% for name, p in tools[0].function.parameters.properties.items() %}" + parameter + "{% endfor %}"
    kind = {"description": "A kind ", "enum": ["a", None], "default": None}
    tools = [tool("look", type=kind, n={"enum": [1, 2], "default": 2})]
    assert prompt(
        listing + TEMPLATES["gemma"].replace("| tojson", "[0].function.description"), HI, tools=tools
    ).startswith(shown)


def test_only_a_parameters_own_default_becomes_a_string():
    listing = (
        "{% for p in tools[0].function.parameters.properties.values() %}"
        "{{ p.oneOf | tojson if p.oneOf }}{{ '' + p.default if p.enum }}{% endfor %}"
    )
    tools = [tool("look", n={"oneOf": [{"enum": [1, 2], "default": 2}]})]
    assert prompt(listing + TEMPLATES["gemma"], HI, tools=tools).startswith('[{"enum": [1, 2], "default": 2}]')


@pytest.mark.parametrize("source", [STRICT, FORGETFUL])
def test_roles_that_a_template_lacks_join_the_users_turn(source):
    roles = "system", "developer", "user", "system", "assistant", "developer"
    shown = prompt(source, [said(role, str(number)) for number, role in enumerate(roles)])
    assert shown.replace(")user(", "\n\n", source == FORGETFUL) == "user(0\n\n1\n\n2\n\n3)assistant(4)user(5)"


def test_a_template_with_every_role_gets_the_messages_as_they_are():
    messages = [said("developer", "0"), said("user", "1"), said("user", "2"), said("system", "3")]
    shown = prompt("{% for m in messages %}{{ m.role }}({{ m.content }}){% endfor %}", messages)
    assert shown == "system(0)user(1)user(2)system(3)"


@pytest.mark.parametrize(
    ("source", "options", "ending"),
    [
        ("{{ enable_thinking }} {{ reasoning_effort }}", {"think": "high"}, "True high"),
        ("{{ enable_thinking }}{{ mood }}", {"think": True, "template_variables": {"mood": "!"}}, "True!"),
        ("<think>\n", {"template_variables": {"enable_thinking": False}}, "<think>\n</think>\n\n"),
        ("harmony", {"think": False}, "assistant<|channel|>analysis<|message|><|end|><|start|>assistant"),
    ],
)
def test_thinking_is_switched_even_where_the_template_has_no_switch(source, options, ending):
    assert prompt(source, HI, **options).endswith(ending)


def test_the_last_message_can_be_continued():
    shown = prompt("hermes", [*HI, said("assistant", "Well,")], continue_last=True)
    assert shown == "<|im_start|>user\nHi<|im_end|><|im_start|>assistant\nWell,"


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("source", "messages", "options", "cause"),
    [
        (template("<call>{{ m.tool_calls }}"), HI, {"tools": TOOLS}, "not implemented"),
        ("hermes", HI, {"tools": TOOLS[0]}, "give a list"),
        ("hermes", HI, {"tools": [{"type": "web_search"}]}, "tool 1 is not a function"),
        ("hermes", HI, {"tools": [tool("a b")]}, "the name 'a b'"),
        ("hermes", HI, {"tools": TOOLS * 2}, "same name"),
        ("hermes", HI, {"tools": [tool("a", b=nested(70))]}, "nested more than 64"),
        ("hermes", HI, {"tools": [tool("a", b={"title": "x" * 2_000_000})]}, "limit is 2,000,000"),
        ("hermes", HI, {"tool_choice": "required"}, "no tools"),
        ("hermes", HI, {"tools": TOOLS, "tool_choice": "any"}, "cannot be 'any'"),
        ("hermes", HI, {"tools": TOOLS, "tool_choice": tool("other")}, "not among the tools"),
        ("hermes", HI, {"think": "hard"}, "think cannot be"),
        ("hermes", HI, {"template_variables": {"messages": []}}, "cannot set messages"),
        ("hermes", HI, {"continue_last": True}, "nothing to continue"),
        ("hermes", [said("assistant", "", tool_calls=["look"])], {}, "malformed"),
        ("hermes", [said("assistant", "", tool_calls=[call("1", nested(70))])], {}, "nested more than 64"),
    ],
)
def test_what_cannot_be_honoured_is_refused(source, messages, options, cause):
    with pytest.raises(InputError, match=cause):
        prompt(source, messages, **options)
