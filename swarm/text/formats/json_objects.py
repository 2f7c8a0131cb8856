"""The formats in which a call is one JSON object, with its name and its arguments."""

from collections.abc import Container

from swarm.text.cursor import Cursor, Reading, dumped, parsed
from swarm.text.formats.format import Format, Marked
from swarm.text.reply import Reply
from swarm.text.rules import Rules, either
from swarm.text.tools import NAME

_KEYS = "name", "arguments", "parameters", "type", "id"


class Hermes(Marked):
    sign = r'<tool_call>\s*\{"name": ?[^\n]*"arguments"'
    opener, between = "<tool_call>", "\n<tool_call>"
    head, tail = '\n{"name": "NAME", "arguments": ', "}\n</tool_call>"

    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        yield from _read_objects(cursor, reply)
        yield from cursor.skip("</tool_call>")


class MistralList(Marked):
    sign = r'\[TOOL_CALLS\] ?\[\{"name"'
    opener, before, between, after = "[TOOL_CALLS]", "[", ", ", "]"
    head, tail = '{"name": "NAME", "arguments": ', "}"

    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        yield from _read_objects(cursor, reply)


class Granite(MistralList):
    sign = r"<\|tool_call\|>"
    opener = "<|tool_call|>"


class Llama(Format):
    """Nothing marks a call, so it is one only if it begins the answer and names one of the tools."""

    sign = r'\{"name": "probe", "parameters"'
    head, tail, ends = '{"name": "NAME", "parameters": ', "}", ("<|eom_id|>",)

    def read(self, cursor: Cursor, reply: Reply) -> Reading[None]:
        if reply.tools:
            yield from cursor.skip("<|python_tag|>")
            cursor.passed = []
            yield from _read_objects(cursor, reply, reply.tools)
            if not reply.calls:
                reply.say("".join(cursor.passed))
        yield from cursor.until(into=reply.say)

    def text_or(self, rules: Rules, calls: str) -> str:
        return either([r"/[^{\[\s](?s:.*)/", calls])


def _read_objects(cursor: Cursor, reply: Reply, names: Container[str] | None = None) -> Reading[None]:
    """One call or several, in a list or not."""
    listed = yield from cursor.skip("[")
    while (yield from cursor.skip("{")) and (yield from _read_object(cursor, reply, names)):
        yield from cursor.skip(",", ";")
    if listed:
        yield from cursor.skip("]")


def _read_object(cursor: Cursor, reply: Reply, names: Container[str] | None) -> Reading[bool]:
    """After its opening brace. Arguments are streamed if the name came first."""
    named, arguments = False, None
    while (yield from cursor.sees('"')):
        key = yield from cursor.value()
        if not (yield from cursor.skip(":")) or not (named or key in _KEYS):
            break
        if key in ("arguments", "parameters") and arguments is None:
            if named and (yield from cursor.sees("{")):
                arguments = ""
                yield from cursor.json(reply.add_arguments)
            else:
                value = yield from cursor.value()
                value = parsed(value) if isinstance(value, str) else value  # some models quote the object
                arguments = value if isinstance(value, str) else dumped(value or {})
        elif (value := (yield from cursor.value())) and key == "name" and not named:
            if not (isinstance(value, str) and NAME.fullmatch(value) and (names is None or value in names)):
                break
            reply.open_call(value)
            named = True
        yield from cursor.skip(",")
    if named:
        reply.add_arguments(arguments or "")
        yield from cursor.skip("}")
        reply.close_call()
    return named
