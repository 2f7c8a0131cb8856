"""gpt-oss's format: a turn is several messages, and the header of each names its channel and any function.

<|channel|>analysis<|message|>thinking<|end|><|start|>assistant<|channel|>final<|message|>text<|return|>
<|channel|>commentary to=functions.name <|constrain|>json<|message|>{"key": "value"}<|call|>
"""

import re

from swarm.text.cursor import Cursor, Reading
from swarm.text.formats.format import Format
from swarm.text.reply import Reply
from swarm.text.rules import TEXT, Rules, either
from swarm.text.tools import NAME, Tool

_RECIPIENT = re.compile(rf"\bto=(?:functions\.)?({NAME.pattern})")
_TO_ITSELF = re.compile(r"\bto=assistant(?![\w.:/-])")  # the header of a tool's result, which it may imitate


class Harmony(Format):
    sign = r"to=functions\.probe"
    ends, lead = ("<|call|>", "<|return|>"), "<|channel|>final<|message|>"

    def read(self, cursor: Cursor, reply: Reply) -> Reading[None]:
        while (yield from cursor.sees("<|start|>", "<|channel|>", "to=")):
            parts: list[str] = []
            if not (yield from cursor.until("<|message|>", into=parts.append)):
                return
            header = _TO_ITSELF.sub("", "".join(parts))  # with its marks, which end a name
            if reply.tools and (recipient := _RECIPIENT.search(header)):
                reply.open_call(recipient[1])
                yield from cursor.until("<|end|>", "<|call|>", into=reply.add_arguments)
                reply.close_call()
            elif "analysis" in header or "to=" in header:
                yield from reply.think_until("<|end|>")
            else:
                yield from cursor.until("<|end|>", into=reply.say)
        yield from cursor.until(into=reply.say)

    def call(self, rules: Rules, tool: Tool) -> str:
        recipient, channel = f" to=functions.{tool.name}", "<|channel|>commentary"
        header = either(map(rules.markup, [channel + recipient, recipient + channel]))
        kind = either(map(rules.markup, [" json", " <|constrain|>json"]))
        return f"{header} {kind}? {rules.markup('<|message|>')} {self.arguments(rules, tool)}"

    def text_or(self, rules: Rules, calls: str) -> str:
        return either([f"{rules.markup(self.lead)} {TEXT}", calls])
