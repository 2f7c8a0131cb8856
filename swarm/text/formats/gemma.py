"""Gemma 4's format, which is JSON with bare keys and a token for a quote:

<|tool_call>call:name{key:<|"|>value<|"|>,count:2}<tool_call|>
"""

from collections.abc import Mapping

from swarm.text.cursor import Cursor, Reading, dumped, parsed
from swarm.text.formats.format import Marked, read_string
from swarm.text.formats.parameters import Parameter, parameters
from swarm.text.reply import Reply
from swarm.text.rules import Rules, either, literal
from swarm.text.tools import NAME, Tool

_QUOTE, _CLOSER = '<|"|>', "<tool_call|>"
_THOUGHT, _THOUGHT_END = "<|channel>thought", "<channel|>"
_PUNCTUATION = {"{": "{", "}": "}", "[": "[", "]": "]", ",": ", ", ":": ": "}


class Gemma(Marked):
    sign = r"<\|tool_call>call:probe"
    opener = between = "<|tool_call>"
    head, tail, ends = "call:NAME", _CLOSER, ("<|tool_response>", "<turn|>")

    def openers(self, tools: Mapping[str, Tool]) -> list[str]:
        """It may think again anywhere in its answer."""
        return [*super().openers(tools), _THOUGHT]

    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        if opener == _THOUGHT:
            yield from reply.think_until(_THOUGHT_END)
            cursor.passed.clear()
            return
        if not (yield from cursor.skip("call:")):
            return
        name, brace = yield from cursor.word("{", "\n")
        if brace == "{" and NAME.fullmatch(name := name.strip()):
            reply.open_call(name)
            yield from _read_arguments(cursor, reply)
            reply.close_call()

    def arguments(self, rules: Rules, tool: Tool) -> str:
        if (known := parameters(tool)) is not None:
            return _object(rules, known)
        member = rules.named(rf"/\w+:/ {either([_string(rules), rules.json({})])}")
        return f'"{{" ({member} ("," {member})*)? "}}"'


def _value(rules: Rules, parameter: Parameter) -> str:
    """One with further demands is held to JSON itself, which the reader takes too."""
    if parameter.is_just("string"):
        return _string(rules)
    if parameter.choices:
        return f"{rules.markup(_QUOTE)} {either(map(literal, parameter.choices))} {rules.markup(_QUOTE)}"
    if parameter.is_just("array", "items") and parameter.inner("items").schema:
        item = rules.named(_value(rules, parameter.inner("items")))
        return f'"[" ({item} ("," {item})*)? "]"'
    return _object(rules, members) if (members := parameter.members) else parameter.json(rules)


def _object(rules: Rules, members: list[Parameter]) -> str:
    in_order = sorted(members, key=lambda each: each.name.lower())  # as the template shows them
    pairs = [(f"{_key(each.name)} {_value(rules, each)}", each.required) for each in in_order]
    return f'"{{" {rules.members(pairs, ",")} "}}"'


def _key(name: str) -> str:
    return literal(f"{name if name.isidentifier() else dumped(name)}:")


def _string(rules: Rules) -> str:
    return f"{rules.markup(_QUOTE)} {rules.through(_QUOTE)}"


def _read_arguments(cursor: Cursor, reply: Reply) -> Reading[None]:
    """After their opening brace, through the closer."""
    reply.add_arguments("{")
    while True:
        if (yield from cursor.sees('"')):
            yield from cursor.json(reply.add_arguments)
        word, marker = yield from cursor.word(_QUOTE, _CLOSER, *_PUNCTUATION)
        if word := word.strip():
            reply.add_arguments(dumped(word if marker == ":" else parsed("null" if word == "None" else word)))
        if marker == _QUOTE:
            yield from read_string(cursor, reply, _QUOTE)
        elif marker in _PUNCTUATION:
            reply.add_arguments(_PUNCTUATION[marker])
        else:
            return
