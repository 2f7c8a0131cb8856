"""Mistral's format since Small 3.2: [TOOL_CALLS]name[ARGS]{"key": "value"}"""

from swarm.text.cursor import Cursor, Reading
from swarm.text.formats.format import Marked
from swarm.text.reply import Reply
from swarm.text.rules import Rules, literal
from swarm.text.tools import NAME, Tool


class Mistral(Marked):
    sign = r"\[TOOL_CALLS\]probe"
    opener = between = "[TOOL_CALLS]"

    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        name, marker = yield from cursor.word("[ARGS]", "[CALL_ID]", "\n")
        if marker == "[CALL_ID]":
            _, marker = yield from cursor.word("[ARGS]", "\n")
        if marker == "[ARGS]" and NAME.fullmatch(name := name.strip()):
            reply.open_call(name)
            yield from cursor.json(reply.add_arguments)
            reply.close_call()

    def call(self, rules: Rules, tool: Tool) -> str:
        call_id = f"({rules.markup('[CALL_ID]')} /[a-zA-Z0-9]{{9}}/)?"
        return f"{literal(tool.name)} {call_id} {rules.markup('[ARGS]')} {self.arguments(rules, tool)}"
