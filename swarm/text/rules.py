"""Writes a grammar in llguidance's dialect of Lark. Each method returns an expression, to put in others."""

import json
from collections.abc import Iterable
from typing import Any

from swarm.errors import InputError
from swarm.text.cursor import dumped
from swarm.text.limits import LONGEST_GRAMMAR
from swarm.text.specials import Specials

TEXT = "/(?s:.+)/?"  # any, without special tokens
SPACE = r"/[ \n]{1,4}/?"
# No other white space inside JSON: a model that is made to write it can go on with blanks for ever.
_JSON_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(choices)})"


def literal(text: str) -> str:
    return dumped(text) if text else ""


class Rules:
    def __init__(self, specials: Specials) -> None:
        self._specials, self._length = specials, 0
        self._names: dict[tuple[str, str], str] = {}

    def grammar(self, start: str) -> str:
        """Without forcing, any token that fits is allowed, so the mask doesn't depend on how a text would be cut."""
        rules = [f"{name}{options}: {body}" for (body, options), name in self._names.items()]
        return "\n".join(['%llguidance {"no_forcing": true}', f"start: {start}", *rules])

    def named(self, body: str, options: str = "") -> str:
        self._length += len(body)
        if self._length > LONGEST_GRAMMAR:
            raise InputError(f"the schemas make a grammar of over {LONGEST_GRAMMAR:,} characters: enforce fewer tools")
        return self._names.setdefault((body, options), f"rule{len(self._names)}")

    def markup(self, markup: str) -> str:
        """Exactly this, with the special tokens that it spells."""
        return _sequence(self._specials.split(markup))

    def opening(self, markup: str) -> str:
        """The same, where any text might stand in its place."""
        head, *rest = self._specials.split(markup)
        return _sequence([head, *rest]) if isinstance(head, int) else self._shortest(literal(head), rest)

    def through(self, markup: str) -> str:
        """Any text up to where the markup first appears, and the markup."""
        head, *rest = self._specials.split(markup)
        if isinstance(head, int):
            return f"{TEXT} {_sequence([head, *rest])}"
        return self._shortest(f"/(?s:.*)/ {literal(head)}", rest)

    def json(self, schema: dict[str, Any]) -> str:
        return self.named("%json " + json.dumps(schema | {"x-guidance": _JSON_OPTIONS}))

    def members(self, members: Iterable[tuple[str, bool]], separator: str) -> str:
        """Each (expression, whether it is required) at most once and in order, with the separator between them."""
        some, later = "", ""  # the members from here on: as the first to be written, and after another
        for member, required in reversed(list(members)):
            member = self.named(member)
            some = self.named(f"{member} {later}" + ("" if required else f" | {some}"))
            later = self.named(f"({literal(separator)} {member}){'' if required else '?'} {later}")
        return some

    def _shortest(self, terminal: str, rest: Iterable[str | int]) -> str:
        return f"{self.named(terminal, '[lazy]')} {_sequence(rest)}"


def _sequence(parts: Iterable[str | int]) -> str:
    return " ".join(literal(part) if isinstance(part, str) else f"<[{part}]>" for part in parts)
