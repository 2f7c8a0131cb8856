"""Sorts what a model writes into its thinking, its text and its tool calls, as the tokens arrive."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from swarm.text.cursor import Cursor, Reading, Sink
from swarm.text.specials import MARKS
from swarm.text.stream import Stops, TextStream
from swarm.text.tool_calls import ToolCall, ToolCallDelta
from swarm.text.tools import Tool


@dataclass
class Delta:
    reasoning: str = ""
    text: str = ""
    tool_calls: list[ToolCallDelta] = field(default_factory=list)


class Reply:
    """Runs `read`, which follows the cursor and tells this what it finds. The ids of calls follow from `salt`."""

    def __init__(
        self,
        stream: TextStream,
        cursor: Cursor,
        read: Callable[[Cursor, "Reply"], Reading[None]],
        stops: Stops,
        tools: Mapping[str, Tool],
        parallel: bool,
        salt: bytes,
    ) -> None:
        self._stream, self.stops, self.tools = stream, stops, tools
        self.thinking, self.reasoning_tokens, self.calls = False, 0, 0
        self._cursor, self._parallel, self._salt = cursor, parallel, salt
        self._thoughts, self._words = _Trimmed(start=True, end=True), _Trimmed(start=False, end=bool(tools))
        self._delta, self._has_arguments, self._had_its_call = Delta(), False, False
        self._reading = read(cursor, self)
        next(self._reading, None)

    @property
    def done(self) -> bool:
        """Nothing more is wanted of the model."""
        return self._had_its_call or self.stops.met is not None

    @property
    def is_settled(self) -> bool:
        """Neither inside a character nor, perhaps, inside a marker."""
        return not (self._stream.inside_character or self._cursor.unread)

    def push(self, token: int) -> None:
        was_thinking = self.thinking
        self._cursor.unread += self._stream.push(token)
        next(self._reading, None)
        self.reasoning_tokens += was_thinking or self.thinking

    def finish(self) -> None:
        """Gives up what was held back."""
        self._cursor.ended = True
        next(self._reading, None)
        if not self.calls:
            self._delta.text += self.stops.push(self._words.held)
        self._delta.text += self.stops.release()

    def take(self) -> Delta:
        """What has become final since the last time."""
        delta, self._delta = self._delta, Delta()
        return delta

    def think_until(self, *closers: str, into: Sink | None = None) -> Reading[str | None]:
        self.thinking = True
        self._words.trim_start()
        found = yield from self._cursor.until(*closers, into=into or self.think)
        self.thinking = False
        return found

    def think(self, text: str) -> None:
        if not self.done:
            self._delta.reasoning += self._thoughts.push(MARKS.sub("", text))

    def say(self, text: str) -> None:
        if not self.done:
            self._delta.text += self.stops.push(self._words.push(MARKS.sub("", text)))

    def open_call(self, name: str) -> None:
        if not self.done:
            id_ = "call_" + hashlib.blake2b(self._salt + b" %d" % self.calls, digest_size=12).hexdigest()
            self._delta.text += self.stops.release()
            self._delta.tool_calls.append(ToolCallDelta(self.calls, id_, name))
            self._words.trim_start()
            self.calls, self._has_arguments = self.calls + 1, False

    def add_arguments(self, text: str) -> None:
        if (text := MARKS.sub("", text)) and not self.done:
            deltas, self._has_arguments = self._delta.tool_calls, True
            last = deltas.pop() if deltas else ToolCallDelta(self.calls - 1)
            deltas.append(replace(last, arguments=last.arguments + text))

    def close_call(self) -> None:
        if not self._has_arguments:
            self.add_arguments("{}")
        self._had_its_call = not self._parallel


class _Trimmed:
    """Leaves white space off the start of a growing text, or holds it back at the end, or both."""

    def __init__(self, start: bool, end: bool) -> None:
        self._start, self._end, self._begun, self.held = start, end, False, ""

    def trim_start(self) -> None:
        self._start = True

    def push(self, text: str) -> str:
        text = self.held + text
        text = text.lstrip() if self._start and not self._begun else text
        shown = text.rstrip() if self._end else text
        self.held, self._begun = text[len(shown) :], self._begun or bool(shown)
        return shown


def whole_calls(deltas: Sequence[ToolCallDelta]) -> list[ToolCall]:
    arguments: dict[int, list[str]] = {}
    for delta in deltas:
        arguments.setdefault(delta.index, []).append(delta.arguments)
    return [ToolCall(each.id, each.name, "".join(arguments[each.index])) for each in deltas if each.id and each.name]
