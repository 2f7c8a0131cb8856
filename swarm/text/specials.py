"""Keeps a tokenizer's special tokens apart from text that only spells them, on the way in and on the way out."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from swarm.text.tokenizer import ESCAPE, Tokenizer

# In a model's output a special token stands as a mark: its id in two surrogates, which no decoded text can hold.
MARKS = re.compile("[\ud800-\udfff]+")


def mark(token: int) -> str:
    return chr(0xD800 + (token >> 10)) + chr(0xDC00 + (token & 1023))


class Specials:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.ids = {token.content: id_ for id_, token in tokenizer.added.items() if token.special and token.content}
        endings = defaultdict[str, list[str]](list)  # by first character, or a search would try each at every place
        for spelling in sorted(self.ids, key=len, reverse=True):
            endings[re.escape(spelling[0])].append(re.escape(spelling[1:]))
        groups = [(first, "|".join(rest)) for first, rest in endings.items()] or [("(?!)", "")]
        self._firsts = re.compile("|".join(f"{first}(?={rest})" for first, rest in groups))
        self._whole = re.compile("({})".format("|".join(f"{first}(?:{rest})" for first, rest in groups)))

    def escaped(self, value: Any) -> Any:
        """A copy of `value` in which no string, at any depth, spells a special token."""
        if isinstance(value, str):
            return self._firsts.sub(rf"\g<0>{ESCAPE}", value)
        if isinstance(value, Mapping):
            return {self.escaped(key): self.escaped(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escaped(item) for item in value]
        return value

    def after_deleting(self, before: str, after: str) -> str:
        """`after`, escaped if the deletion that made it has joined the two halves of a spelling."""
        return self.escaped(after) if len(self._whole.findall(after)) > len(self._whole.findall(before)) else after

    def split(self, markup: str) -> list[str | int]:
        """Into runs of text, and the ids of the special tokens that it spells."""
        return [self.ids.get(part, part) for part in self._whole.split(markup) if part]

    def marked(self, markup: str) -> str:
        """As it looks in a model's output."""
        return "".join(part if isinstance(part, str) else mark(part) for part in self.split(markup))
