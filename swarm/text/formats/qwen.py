"""The format of Qwen3-Coder and Qwen3.5. Strings have no quotes, so the tool's schema says what each value is.

<tool_call>
<function=name>
<parameter=key>
value
</parameter>
</function>
</tool_call>
"""

import re
from collections.abc import Mapping
from typing import Any

from swarm.text.cursor import Cursor, Reading, dumped, parsed
from swarm.text.formats.format import Marked, read_string
from swarm.text.formats.parameters import Parameter, parameters, type_of
from swarm.text.reply import Reply
from swarm.text.rules import Rules, either, literal
from swarm.text.specials import MARKS
from swarm.text.tools import NAME, Tool

_FUNCTION, _PARAMETER, _END = "<function=", "<parameter=", "</parameter>"
_VALUE_ENDS = "\n" + _END, _END
_ENDS_WITH_CALL = re.compile(r"</function>\s*(</tool_call>\s*)?\Z")
_FROM_PYTHON = {"True": "true", "False": "false", "None": "null"}  # as the templates print them


class Qwen(Marked):
    sign = r"<tool_call>\s*<function=probe>\s*<parameter="
    opener, between = "<tool_call>", "\n<tool_call>"
    head, tail = "\n<function=NAME>\n", "</function>\n</tool_call>"

    def openers(self, tools: Mapping[str, Tool]) -> list[str]:
        """These models sometimes leave the outer tag out, which would get around a grammar."""
        return [self.opener, _FUNCTION] if _is_lax(tools) else super().openers(tools)

    def read_thought(self, cursor: Cursor, reply: Reply, closer: str) -> Reading[None]:
        """They also call without closing their thought, so calls are held back: those that end it are the answer."""
        starts = [f"{self.opener}\n{_FUNCTION}"] if _is_lax(reply.tools) else []
        held: list[str] = []
        found = yield from reply.think_until(closer, *starts)
        while found in starts:
            held.append(cursor.marked(found))
            found = yield from reply.think_until(closer, *starts, into=held.append)
            if found == closer or _is_draft("".join(held), is_last=not found):
                reply.think("".join(held))
                held.clear()
        cursor.put_back("".join(held))

    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        while opener == _FUNCTION or (yield from cursor.skip(_FUNCTION)):
            name, opener = (yield from cursor.word(">", "\n"))[0].strip(), ""
            if not NAME.fullmatch(name) or cursor.is_spent:
                return
            reply.open_call(name)
            yield from _read_parameters(cursor, reply, reply.tools.get(name) or Tool(name, "", {}, False))
            reply.close_call()
        yield from cursor.skip("</tool_call>")

    def arguments(self, rules: Rules, tool: Tool) -> str:
        if (known := parameters(tool)) is None:
            return rf'({literal(_PARAMETER)} /[^<>\n]+/ ">\n" {rules.through(_END)} "\n")*'
        return " ".join(_parameter(rules, each) + ("" if each.required else "?") for each in known)


def _is_lax(tools: Mapping[str, Tool]) -> bool:
    return bool(tools) and not any(tool.enforced for tool in tools.values())


def _is_draft(calls: str, is_last: bool) -> bool:
    """They are unfinished, or words follow them. A value that quotes the start of a call is not finished yet."""
    in_value = calls.count(_PARAMETER) > calls.count(_END)
    return not (_ENDS_WITH_CALL.search(MARKS.sub("", calls)) or (in_value and not is_last))


def _parameter(rules: Rules, parameter: Parameter) -> str:
    if parameter.is_just("string"):
        value = rules.through(_END)
    elif words := _words(parameter):
        value = either(literal(f"{word}\n{_END}") for word in words)
    else:  # also a string with further demands, which only the grammar of JSON can check
        value = f"{parameter.json(rules)} {literal(_VALUE_ENDS[0])}"
    return "({} {} {})".format(literal(f"{_PARAMETER}{parameter.name}>\n"), value, literal("\n"))


def _words(parameter: Parameter) -> list[str]:
    """All that it can be, if that is a few bare words."""
    return ["true", "false", "True", "False"] if parameter.is_just("boolean") else parameter.choices


def _read_parameters(cursor: Cursor, reply: Reply, tool: Tool) -> Reading[None]:
    reply.add_arguments("{")
    separator = ""
    while (yield from cursor.skip(_PARAMETER)):
        key, _ = yield from cursor.word(">")
        reply.add_arguments(f"{separator}{dumped(key)}: ")
        separator = ", "
        yield from _read_value(cursor, reply, Parameter(tool, ("properties", key)))
        if cursor.is_spent:  # so that a value that was cut short doesn't pass for a whole one
            return
    yield from cursor.skip("</function>")
    reply.add_arguments("}")


def _read_value(cursor: Cursor, reply: Reply, parameter: Parameter) -> Reading[None]:
    if (yield from cursor.peek()) == "\n":
        yield from cursor.word("\n")
    is_enforced = parameter.tool.enforced and "properties" in parameter.tool.parameters
    if is_enforced and not (parameter.is_just("string") or _words(parameter)):
        yield from cursor.json(reply.add_arguments)
        yield from cursor.word(_END)
    elif (types := parameter.types) == {"string"}:
        yield from read_string(cursor, reply, *_VALUE_ENDS)
    else:
        text, _ = yield from cursor.word(*_VALUE_ENDS)
        reply.add_arguments(dumped(_typed(text, types)))


def _typed(text: str, types: set[str]) -> Any:
    value = parsed(_FROM_PYTHON.get(text.strip(), text))
    fits = type_of(value) in types or (type_of(value) == "integer" and "number" in types)
    return value if fits or "string" not in types else text
