"""A model's next turn: the prompt, what the model may write after it, and how that is read."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.errors import InputError
from swarm.text.cursor import Cursor, Reading
from swarm.text.formats.format import Format
from swarm.text.limits import check_nesting, check_schema
from swarm.text.messages import checked
from swarm.text.reply import Reply
from swarm.text.rules import SPACE, Rules, either
from swarm.text.stream import Stops, TextStream
from swarm.text.text import Text
from swarm.text.thinking import USUAL, Thinking
from swarm.text.tools import Toolset, toolset

_EFFORTS = "low", "medium", "high"


@dataclass(frozen=True)
class ChatOptions:
    """The keywords that `chat` has beyond `generate`'s."""

    tools: Sequence[Mapping[str, Any]] | None = None
    tool_choice: str | Mapping[str, Any] | None = None
    parallel_tool_calls: bool = True
    think: bool | str | None = None
    template_variables: Mapping[str, Any] = field(default_factory=dict)
    continue_last: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.think, bool | None) or self.think in _EFFORTS):
            raise InputError(f"think cannot be {self.think!r:.100}: give True, False, or one of {', '.join(_EFFORTS)}")
        for name in "parallel_tool_calls", "continue_last":
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} cannot be {getattr(self, name)!r:.100}: give True or False")
        given = self.template_variables
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise InputError("template_variables is not a dict of names: give one such as {'enable_thinking': False}")
        if taken := given.keys() & {"messages", "tools"}:
            raise InputError(f"template_variables cannot set {min(taken)}: pass them as such")
        check_nesting(given, "template_variables")

    @property
    def variables(self) -> dict[str, Any]:
        """Templates have several names for the switch of thinking."""
        switches: dict[str, Any] = dict.fromkeys(["enable_thinking", "thinking"], bool(self.think))
        if self.think in _EFFORTS:
            switches["reasoning_effort"] = self.think
        return ({} if self.think is None else switches) | dict(self.template_variables)


@dataclass(frozen=True)
class Turn:
    """With only its first two fields, it continues plain text."""

    text: Text
    tokens: list[int]
    continues: Literal["text", "message"] | None = "text"
    format: Format | None = None
    toolset: Toolset = field(default_factory=lambda: Toolset({}, []))
    parallel: bool = True
    thinking: Thinking | None = None  # what is read as thinking
    may_think: bool = False  # whether a grammar leaves room for it
    begun: str = ""  # markup of the turn that the prompt already holds

    @property
    def end_tokens(self) -> frozenset[int]:
        ends = self.format.ends if self.format else ()
        return self.text.end_tokens | {self.text.added_ids[end] for end in ends if end in self.text.added_ids}

    @property
    def thinking_closer(self) -> list[int]:
        return self.text.encode_markup(self.thinking.closing) if self.thinking else []

    def reply(self, stop: str | Sequence[str] | None, seed: int) -> Reply:
        stream = TextStream(self.text.tokenizer, self.tokens if self.continues else [])
        cursor = Cursor(self.text.specials)
        cursor.unread = self.text.specials.marked(self.begun)
        salt = b"%x " % seed + array("i", self.tokens).tobytes() if self.toolset.tools else b""
        return Reply(stream, cursor, self._read, Stops(stop), self.toolset.tools, self.parallel, salt)

    def grammar(self, schema: Any) -> str | None:
        """Of the whole turn, if anything in it is enforced."""
        if schema is not None:
            check_schema(schema, "the schema")
        elif not any(tool.enforced for tool in self.toolset.tools.values()):
            return None
        if self.continues == "message":
            raise InputError("a message that is continued cannot be held to a schema: leave one of the two out")
        rules = Rules(self.text.specials)
        answer = self._answer(rules, schema)
        if not (self.thinking and self.may_think):
            return rules.grammar(f"{SPACE} {answer}")
        thought = f"{rules.through(self.thinking.closer)} {SPACE}"
        opener = rules.opening(self.thinking.opener)
        return rules.grammar(f"{thought} {answer}" if self.begun else f"{SPACE} ({opener} {thought})? {answer}")

    def _answer(self, rules: Rules, schema: dict[str, Any] | None) -> str:
        format, forced = self.format, self.toolset.forced
        value = "" if schema is None else f"{rules.markup(format.lead if format else '')} {rules.json(schema)}"
        if not (format and self.toolset.tools):
            return value
        calls = format.calls(rules, forced or self.toolset.tools.values(), self.parallel)
        opened = f"{rules.markup(format.opener)} {calls}"
        return opened if forced else either([value, opened]) if value else format.text_or(rules, calls)

    def _read(self, cursor: Cursor, reply: Reply) -> Reading[None]:
        if self.thinking and (yield from cursor.skip(self.thinking.opener)):
            closer = self.thinking.closer
            yield from self.format.read_thought(cursor, reply, closer) if self.format else reply.think_until(closer)
            tags = () if self.toolset.tools else self.thinking.answer_tags  # Granite asks for tools or tags, never both
            if tags and (yield from cursor.skip(tags[0])):
                yield from cursor.until(tags[1], into=reply.say)
        yield from self.format.read(cursor, reply) if self.format else cursor.until(into=reply.say)


def chat_turn(text: Text, given: Sequence[Mapping[str, Any]], options: ChatOptions) -> Turn:
    messages, tools = checked(given), toolset(options.tools, options.tool_choice)
    dialect, variables = text.dialect(bool(tools.tools)), options.variables
    format = dialect.format_for_tools() if tools.tools else dialect.format
    if tools.tools:
        variables["tools"] = [tool.definition for tool in tools.tools.values()]
    start = _continued(messages) if options.continue_last else None
    lesson = dialect.lesson(variables.get("tools", []))
    prompt, thinking = dialect.prompt(lesson + messages, variables), dialect.thinking or USUAL

    if is_off := variables.get("enable_thinking") is False or start is not None:
        prompt = thinking.turned_off(prompt)
    begun = thinking.opener if prompt.rstrip().endswith(thinking.opener) else ""
    can_think = bool(dialect.thinking or begun) or thinking.opener in text.added_ids
    may_think = can_think and not (is_off or prompt.rstrip().endswith(thinking.closer))
    if start is not None:
        begun = format.lead if format else ""
        prompt += begun + text.specials.escaped(start)
    return Turn(
        text,
        text.encode_markup(prompt),
        continues=None if start is None else "message",
        format=format,
        toolset=tools,
        parallel=options.parallel_tool_calls,
        thinking=thinking if start is None else None,
        may_think=may_think,
        begun=begun,
    )


def _continued(messages: list[dict[str, Any]]) -> str:
    """Takes the last message off, and returns its text."""
    if len(messages) < 2 or messages[-1]["role"] != "assistant" or "tool_calls" in messages[-1]:
        raise InputError("there is nothing to continue: end the conversation with text from the assistant")
    return str(messages.pop()["content"])
