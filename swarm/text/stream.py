"""Turns tokens into text as they arrive."""

import codecs
from collections.abc import Sequence

from swarm.errors import InputError
from swarm.text.tokenizer import Tokenizer


class TextStream:
    """Gives out only what is final: never part of a character, nor text that may yet become a stop string."""

    def __init__(self, tokenizer: Tokenizer, prompt_tokens: Sequence[int], stop: Sequence[str] = ()) -> None:
        stop = [stop] if isinstance(stop, str) else stop
        if not isinstance(stop, Sequence) or not all(isinstance(text, str) and text for text in stop):
            raise InputError(f"stop cannot be {stop!r}: give a string or a list of strings, none of them empty")
        self.stopped = False
        self._tokenizer = tokenizer
        self._stop = tuple(stop)
        self._held = ""
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        ending = [tokenizer.token_bytes(token) for token in prompt_tokens[-3:]]
        self._utf8.decode(b"".join(ending))  # a prompt given as tokens may end inside a character
        # After text, a space is the model's own. At the start or after a special token it is the tokenizer's.
        self._drop_space = tokenizer.prefixes_space and not (ending and ending[-1])

    def push(self, token: int) -> str:
        """The text that this token makes safe to show."""
        if self.stopped:
            return ""
        data = self._tokenizer.token_bytes(token)
        if data and self._drop_space:
            data, self._drop_space = data.removeprefix(b" "), False
        text = self._held + self._utf8.decode(data)
        # The stop string that ends first wins, so the result is the same however tokens cut the text.
        if met := [(start + len(stop), start) for stop in self._stop if (start := text.find(stop)) >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(met)[1]]
        safe = self._undecided_from(text)
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """The text that was held back. An unfinished last character is dropped."""
        held, self._held = self._held, ""
        return held

    def _undecided_from(self, text: str) -> int:
        """Where the longest ending of `text` that begins a stop string starts."""
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stop):
                return start
        return len(text)
