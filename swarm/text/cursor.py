"""Reads text that is still arriving. A reader is a generator, which yields whenever it needs more."""

import json
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from swarm.text.specials import MARKS, Specials
from swarm.text.stream import first_marker

Found = TypeVar("Found")
Reading = Generator[None, None, Found]
Sink = Callable[[str], None]


class Cursor:
    """A marker that spells a special token matches only that token. Once the text has ended, nothing waits."""

    def __init__(self, specials: Specials) -> None:
        self.unread, self.ended = "", False
        self.passed: list[str] = []  # for a reader that may have to give back what it read
        self.marked = specials.marked

    @property
    def is_spent(self) -> bool:
        return self.ended and not self.unread

    def until(self, *markers: str, into: Sink) -> Reading[str | None]:
        """Reads through the first of the markers and returns it, or to the end. What comes before it goes `into`."""
        marks = {self.marked(marker): marker for marker in markers}
        while True:
            end, found = first_marker(self.unread, list(marks))
            into(self._take(len(self.unread) if self.ended and not found else end))
            if found:
                self._take(len(found))
                return marks[found]
            if self.ended:
                return None
            yield

    def word(self, *markers: str) -> Reading[tuple[str, str | None]]:
        """What comes before the first of the markers, and that marker."""
        parts: list[str] = []
        found = yield from self.until(*markers, into=parts.append)
        return MARKS.sub("", "".join(parts)), found

    def sees(self, *markers: str) -> Reading[str | None]:
        """The marker that comes next after any white space, if one does. It reads nothing."""
        marks = {self.marked(marker): marker for marker in markers}
        while True:
            rest = self.unread.lstrip()
            if found := next(filter(rest.startswith, marks), None):
                return marks[found]
            if self.ended or (rest and not any(each.startswith(rest) for each in marks)):
                return None
            yield

    def skip(self, *markers: str) -> Reading[str | None]:
        """Reads the marker that it `sees`."""
        if found := (yield from self.sees(*markers)):
            self._take(self.unread.index(marked := self.marked(found)) + len(marked))
        return found

    def put_back(self, text: str) -> None:
        """What was read, with its marks, is read again."""
        self.unread = text + self.unread

    def peek(self) -> Reading[str]:
        """The very next character, or nothing at the end."""
        while not (self.unread or self.ended):
            yield
        return self.unread[:1]

    def json(self, into: Sink) -> Reading[None]:
        """Reads one JSON value by its brackets and quotes. Markup outside its strings ends a broken one.

        Models put bare line breaks and tabs in strings when they write code. Those are given their escapes.
        """
        while (yield from self.peek()).isspace():
            self._take(1)
        depth, quoted, escaped = 0, False, False
        while (yield from self.peek()):
            for index, character in enumerate(self.unread):
                if quoted and character < " " and not escaped:
                    into(self._take(index) + dumped(self._take(1))[1:-1])
                    break
                if quoted:
                    quoted, escaped = escaped or character != '"', character == "\\" and not escaped
                elif character == "<" or MARKS.match(character) or (not depth and character in ",]}\n"):
                    return into(self._take(index))
                else:
                    quoted, depth = character == '"', depth + (character in "[{") - (character in "]}")
                if character in '"]}' and not (quoted or depth):
                    return into(self._take(index + 1))
            else:
                into(self._take(len(self.unread)))
        return None

    def value(self) -> Reading[Any]:
        """One JSON value, parsed. A broken one gives its text."""
        parts: list[str] = []
        yield from self.json(parts.append)
        return parsed(MARKS.sub("", "".join(parts)))

    def _take(self, count: int) -> str:
        taken, self.unread = self.unread[:count], self.unread[count:]
        self.passed.append(taken)
        return taken


def parsed(text: str) -> Any:
    """The value that `text` is in JSON, or else the text."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value


def dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
