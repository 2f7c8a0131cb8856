"""Any walk through a grammar's masks gives what `jsonschema` accepts, and what models really write is allowed."""

import json
import random
import re

import jsonschema
import numpy as np
import pytest

from support.chats import TEMPLATES, read, template, text_of, tool
from support.pieces import trained
from swarm.errors import InputError
from swarm.generation.guide import Guides
from swarm.text.reply import whole_calls
from swarm.text.turn import ChatOptions, Turn, chat_turn

HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 5},
        "Kind": {"enum": ["cat", "<think>"]},
        "a/b": {"type": "string", "pattern": "^[0-9]{3}$"},
        "note": {"type": "string"},
        "toys": {"type": "array", "items": {"type": "object", "properties": {"is": {"type": "string"}}}},
        "spots": {"type": "array", "items": {"$ref": "#/$defs/spot"}, "maxItems": 2},
    },
    "required": ["Kind", "spots"],
    "additionalProperties": False,
    "$defs": {"spot": {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 9}, {"$ref": "#/properties/Kind"}]}},
}
TOOLS = [{"type": "function", "function": {"name": "pet", "parameters": SCHEMA}}, tool("pets", on={"type": "boolean"})]
SCHEMAS = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
WRITTEN = {
    "hermes": '<think>\nHm.\n</think>\n\n<tool_call>\n{"name": "pets", "arguments": {"on": true}}\n</tool_call>',
    "qwen": "<tool_call>\n<function=pets>\n<parameter=on>\nTrue\n</parameter>\n</function>\n</tool_call>",
    "llama": '{"name": "pets", "parameters": {"on": true}}',
    "mistral-list": '[TOOL_CALLS][{"name": "pets", "arguments": {"on": true}}]',
    "mistral": '[TOOL_CALLS]pets[ARGS]{"on": true}',
    "granite": '<|tool_call|>[{"name": "pets", "arguments": {"on": true}}]',
    "gemma": "<|channel>thought\nHm.<channel|><|tool_call>call:pets{on:true}<tool_call|>",
    "harmony": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.pets "
    '<|constrain|>json<|message|>{"on":true}',
}


def start(turn, schema=None, vocabulary=300):
    return Guides(turn.text, vocabulary).start(turn.grammar(schema), turn.end_tokens)


def walk(turn, guide, seed):
    """Random allowed tokens. Free text is soon closed, by whichever marker fits."""
    draw, tokens, guide = random.Random(seed), [], guide.restarted()
    closers = [
        turn.text.encode_markup(each)
        for each in ("</think>", "</parameter>", '<|"|>', "<channel|>", "<|end|><|start|>assistant")
    ]
    while guide.allowed is not None:
        allowed = np.flatnonzero(np.unpackbits(guide.allowed, bitorder="little")).tolist()
        closer = draw.choice([*closers, turn.text.encode_markup('"')]) if len(allowed) > 150 else []
        for token in closer if closer and draw.random() < 0.5 and allows(guide, closer) else [draw.choice(allowed)]:
            guide.advance(token)
            tokens.append(token)
    assert not guide.failure
    return tokens


def allows(guide, tokens):
    guide = guide.fork()
    for token in tokens:
        if guide.allowed is None or not np.unpackbits(guide.allowed, bitorder="little")[token]:
            return False
        guide.advance(token)
    return True


def is_whole(turn, guide, written):
    guide, tokens = guide.fork(), turn.text.encode_markup(written)
    if not allows(guide, tokens):
        return False
    for token in tokens:
        guide.advance(token)
    return guide.allowed is None or allows(guide, [min(turn.end_tokens)])


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_required_call_fits_its_tools_schema(name, special):
    turn = chat_turn(text_of(name, special), HI, ChatOptions(TOOLS, "required"))
    guide, called = start(turn), set()
    for seed in range(8):
        deltas = read(turn, walk(turn, guide, seed))
        assert not "".join(delta.text for delta in deltas).strip()
        calls = whole_calls([part for delta in deltas for part in delta.tool_calls])
        assert calls
        for call in calls:
            jsonschema.validate(json.loads(call.arguments), SCHEMAS[call.name])
            called.add(call.name)
    assert called == SCHEMAS.keys()


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("name", TEMPLATES)
def test_each_choice_allows_what_it_should(name, special):
    lead = "<|channel|>final<|message|>" if name == "harmony" else ""
    answers = WRITTEN[name], re.sub("[tT]rue", "7", WRITTEN[name]), lead + "Hello", lead + "[7]"

    def verdicts(*options, schema=None):
        turn = chat_turn(text_of(name, special), HI, ChatOptions(*options))
        return [is_whole(turn, start(turn, schema), each) for each in answers[: 4 if schema else 3]]

    assert verdicts(TOOLS, TOOLS[1]) == [True, False, False]
    assert verdicts(TOOLS, TOOLS[0]) == [False, False, False]
    assert verdicts([tool("pets", strict=True, on={"type": "boolean"})]) == [True, False, True]
    assert verdicts(TOOLS, schema={"type": "array"}) == [True, True, False, True]


@pytest.mark.parametrize("special", [True, False])
def test_a_schema_holds_after_any_thinking(special):
    def verdicts(source, **options):
        turn = chat_turn(text_of(source, special), HI, ChatOptions(**options))
        answers = "{}", "<think>[</think>\n\n{}", "[</think>{}", "<think>{}", "<think></think>[]"
        return [is_whole(turn, start(turn, {"type": "object"}), each) for each in answers]

    assert verdicts("hermes") == [True, True, False, False, False]
    assert verdicts("hermes", think=False) == [True, False, False, False, False]
    assert verdicts(template("", "<think>\n"))[::2] == [False, True, False]


def test_a_schema_holds_with_each_kind_of_tokenizer(smollm2, tiny, saved):
    pieces = saved({"tokenizer.model": trained().serialized_model_proto()})
    for text, vocabulary in (smollm2, 49152), (tiny(), 1000), (pieces, 1000):
        turn = Turn(text, text.encode("Hi"))
        guide = start(turn, SCHEMA, vocabulary)
        for seed in range(3):
            answer = "".join(delta.text for delta in read(turn, walk(turn, guide, seed)))
            jsonschema.validate(json.loads(answer), SCHEMA)
        assert is_whole(turn, guide, '{"name": "é🦙", "Kind": "cat", "spots": [1, "cat"]}')


def test_a_long_chain_of_references_does_not_overflow_the_stack():
    chain = {f"{link:x}": {"$ref": f"#/$defs/{link + 1:x}"} for link in range(4000)} | {f"{4000:x}": {"const": 1}}
    turn = Turn(text_of("hermes"), [1])
    assert is_whole(turn, start(turn, {"$ref": "#/$defs/0", "$defs": chain}), "1")


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("object", "of type str"),
        ({"type": "array", "uniqueItems": True}, r'\(Unimplemented keys: \["uniqueItems"\]\)'),
        ({"not": {}, "x-guidance": {"lenient": True}}, "not"),
        ({"type": "string", "format": "colour"}, "format: colour"),
        ({"$ref": "other.json"}, "other.json"),
        ({"type": "string", "minLength": 2, "maxLength": 1}, "Unsatisfiable"),
        ({"const": float("nan")}, "not JSON"),
        ({"title": "x" * 128_000}, "limit is 128,000"),
        (json.loads('{"items":' * 64 + "{}" + "}" * 64), "nested more than 64"),
        ({"items": {"pattern": "a?" * 1001}}, "longer than 2,000"),
        ({"maxItems": 10_001}, "above 10,000"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused(schema, cause):
    with pytest.raises(InputError, match=cause):
        start(Turn(text_of("hermes"), [1]), schema)


@pytest.mark.parametrize("name", ["qwen", "gemma"])
def test_a_keyword_that_spans_parameters_is_refused_where_they_are_written_one_by_one(name):
    tools = [{"function": {"name": "f", "parameters": SCHEMA | {"minProperties": 3}}}]
    with pytest.raises(InputError, match="'minProperties' at the top"):
        start(chat_turn(text_of(name), HI, ChatOptions(tools, "required")))
