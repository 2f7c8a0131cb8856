"""Turns tokens into text as they arrive, and finds where that text ends."""

import codecs
from collections.abc import Sequence

from swarm.errors import InputError
from swarm.text.specials import mark
from swarm.text.tokenizer import Tokenizer

MOST_STOPS, LONGEST_STOP = 256, 1000


class TextStream:
    """Never gives out part of a character, so an unfinished last one is dropped. A special token gives its mark."""

    def __init__(self, tokenizer: Tokenizer, prompt_tokens: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        ending = [tokenizer.token_bytes(token) for token in prompt_tokens[-3:]]
        self._utf8.decode(b"".join(ending))  # a prompt given as tokens may end inside a character
        # After text, a space is the model's own. At the start or after a special token it is the tokenizer's.
        self._drop_space = tokenizer.prefixes_space and not (ending and ending[-1])

    @property
    def inside_character(self) -> bool:
        return bool(self._utf8.getstate()[0])

    def push(self, token: int) -> str:
        if not (data := self._tokenizer.token_bytes(token)):
            return mark(token) if token in self._tokenizer.added else ""
        if self._drop_space:
            data, self._drop_space = data.removeprefix(b" "), False
        return self._utf8.decode(data)


class Stops:
    """Passes text on up to the first stop string, and holds back what may yet become one."""

    def __init__(self, stop: str | Sequence[str] | None) -> None:
        strings = [stop] if isinstance(stop, str) else () if stop is None else stop
        if not isinstance(strings, Sequence) or not all(isinstance(text, str) and text for text in strings):
            raise InputError(f"stop cannot be {stop!r:.100}: give a string or a list of strings, none of them empty")
        if len(strings) > MOST_STOPS or any(len(text) > LONGEST_STOP for text in strings):
            raise InputError(f"stop is too large: give at most {MOST_STOPS} strings of {LONGEST_STOP:,} characters")
        self.met: str | None = None
        self._strings, self._held = tuple(strings), ""

    def push(self, text: str) -> str:
        if self.met:
            return ""
        text = self._held + text
        end, self.met = first_marker(text, self._strings)
        self._held = "" if self.met else text[end:]
        return text[:end]

    def release(self) -> str:
        held, self._held = self._held, ""
        return held


def first_marker(text: str, markers: Sequence[str]) -> tuple[int, str | None]:
    """Where it starts, and which it is. Without one: where the longest ending that may become one starts.

    The marker that ends first wins, so the result is the same however tokens cut the text.
    """
    if met := [(start + len(marker), start, marker) for marker in markers if (start := text.find(marker)) >= 0]:
        return min(met)[1:]
    for start in range(max(0, len(text) - max(map(len, markers), default=0)), len(text)):
        if any(marker.startswith(text[start:]) for marker in markers):
            return start, None
    return len(text), None
