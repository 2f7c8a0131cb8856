"""What is known of each way to write tool calls: how to recognise it, read it, and hold a model to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from swarm.text.cursor import Cursor, Reading, dumped
from swarm.text.reply import Reply
from swarm.text.rules import TEXT, Rules, either
from swarm.text.tools import Tool


class Format(ABC):
    """Calls are written: opener, `before`, a call, any number of (`between`, a call), `after`.

    A call is: `head` with its name for NAME, its arguments, `tail`.
    """

    sign: str  # a regex, to find in what a template makes of a call to `probe`
    opener = before = after = head = tail = ""
    between: str | None = None  # None where a turn has one call
    ends: tuple[str, ...] = ()  # tokens that end the model's turn, though its configuration may not list them
    lead = ""  # what comes before the text of an answer

    @abstractmethod
    def read(self, cursor: Cursor, reply: Reply) -> Reading[None]:
        """An answer, after its thinking."""

    def read_thought(self, cursor: Cursor, reply: Reply, closer: str) -> Reading[None]:
        yield from reply.think_until(closer)

    def calls(self, rules: Rules, tools: Iterable[Tool], parallel: bool) -> str:
        """The grammar of what follows the opener."""
        call = rules.named(either(self.call(rules, tool) for tool in tools))
        more = f"({rules.markup(self.between)} {call})*" if parallel and self.between else ""
        return f"{rules.markup(self.before)} {call} {more} {rules.markup(self.after)}"

    def call(self, rules: Rules, tool: Tool) -> str:
        head = rules.markup(self.head.replace("NAME", tool.name))
        return f"{head} {self.arguments(rules, tool)} {rules.markup(self.tail)}"

    def arguments(self, rules: Rules, tool: Tool) -> str:
        return rules.json(tool.schema)

    @abstractmethod
    def text_or(self, rules: Rules, calls: str) -> str:
        """The grammar of an answer that is free until it opens a call."""

    def write(self, functions: Sequence[Mapping[str, Any]]) -> str:
        """Earlier calls, for a template that leaves them out. All such templates ask for JSON."""
        calls = [self.head.replace("NAME", each["name"]) + dumped(each["arguments"]) + self.tail for each in functions]
        return self.opener + self.before + (self.between or "\n").join(calls) + self.after


class Marked(Format):
    """Its opener may come anywhere in a text."""

    def read(self, cursor: Cursor, reply: Reply) -> Reading[None]:
        """What begins like a call and never names a function is text."""
        while opener := (yield from cursor.until(*self.openers(reply.tools), into=reply.say)):
            cursor.passed, calls = [opener], reply.calls
            yield from self.read_calls(cursor, reply, opener)
            if reply.calls == calls:
                reply.say("".join(cursor.passed))

    def openers(self, tools: Mapping[str, Tool]) -> list[str]:
        return [self.opener] if tools else []

    @abstractmethod
    def read_calls(self, cursor: Cursor, reply: Reply, opener: str) -> Reading[None]:
        """What follows an opener."""

    def text_or(self, rules: Rules, calls: str) -> str:
        return either([TEXT, f"{rules.through(self.opener)} {calls}"])


def read_string(cursor: Cursor, reply: Reply, *closers: str) -> Reading[None]:
    """Streams bare text into a call's arguments, as a JSON string."""
    reply.add_arguments('"')
    if (yield from cursor.until(*closers, into=lambda text: reply.add_arguments(dumped(text)[1:-1]))):
        reply.add_arguments('"')
