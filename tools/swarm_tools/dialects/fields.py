"""Reads a JSON object from a client, checking each field's type and remembering which were never asked for."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from swarm import InputError

Value = TypeVar("Value")
_MOST_ITEMS = 20_000
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


class Fields:
    """A null counts as left out."""

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, Mapping):
            raise InputError(f"{path or 'the body'} is not a JSON object: give one")
        self.given = {name: each for name, each in value.items() if each is not None}
        self._unread, self._prefix = set(self.given), path and f"{path}."
        self._parts: list[Fields] = []

    def unread(self) -> Iterator[tuple[str, str]]:
        """The path and the name of each field that was never asked for, here or in a `part`."""
        yield from ((self._prefix + name, name) for name in self.given if name in self._unread)
        for part in self._parts:
            yield from part.unread()

    def raw(self, name: str) -> Any:
        self._unread.discard(name)
        value = self.given.get(name)
        return int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 12 as 12.0

    def get(self, name: str, kind: type[Value]) -> Value | None:
        return self.need(name, kind) if name in self.given else None

    def need(self, name: str, kind: type[Value]) -> Value:
        if type(value := self.raw(name)) is not kind:
            problem = "is missing" if value is None else "has the wrong type"
            raise InputError(f"{self._prefix}{name} {problem}: give {_KINDS[kind]}")
        return value

    def choice(self, name: str, meanings: Mapping[str | None, Value]) -> Value:
        if (value := self.get(name, str)) not in meanings:
            choices = ", ".join(filter(None, meanings))
            raise InputError(f"{self._prefix}{name} cannot be {value!r:.50}: choose from {choices}")
        return meanings[value]

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: self.raw(name) for name in names if name in self.given}

    def part(self, name: str) -> "Fields":
        """An object within, which is empty if it was left out."""
        self._parts.append(Fields(self.get(name, dict) or {}, self._prefix + name))
        return self._parts[-1]

    def parts(self, name: str) -> list["Fields"]:
        if len(items := self.get(name, list) or ()) > _MOST_ITEMS:
            raise InputError(f"{self._prefix}{name} has over {_MOST_ITEMS:,} items: send fewer")
        return [Fields(each, f"{self._prefix}{name}[{at}]") for at, each in enumerate(items)]

    def blocks(self, name: str) -> list["Fields"]:
        """Content: a list of typed parts, or a string that stands for one part of text."""
        text = self.raw(name)
        return [Fields({"type": "text", "text": text})] if isinstance(text, str) else self.parts(name)

    def unsupported(self, name: str) -> InputError:
        return InputError(f"{self._prefix}{name} cannot be {self.given[name]!r:.50} here: leave it out")
