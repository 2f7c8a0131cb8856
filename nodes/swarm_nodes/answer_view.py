"""Shows an answer as it arrives: the thinking on standard error, and the text on standard output."""

import sys
from collections.abc import Callable
from functools import partial

from rich.console import Console

from swarm_nodes import terminal
from swarm_nodes.markdown import MarkdownStream


class AnswerView:
    def __init__(self) -> None:
        self._text = MarkdownStream(Console()) if sys.stdout.isatty() else _Plain(terminal.write)
        self._thinking: MarkdownStream | _Plain | None = None
        self._begun = False

    def add(self, reasoning: str, text: str) -> None:
        self._begun = True
        if reasoning:
            self._thinking = self._thinking or _start_thinking()
            self._thinking.add(reasoning)
        if text:
            self._end_thinking()
            self._text.add(text)

    def close(self) -> None:
        self._end_thinking()
        if self._begun:
            self._text.close()

    def _end_thinking(self) -> None:
        if self._thinking:
            self._thinking.close()
            self._thinking = None
            terminal.say("")


class _Plain:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.add = write

    def close(self) -> None:
        self.add("\n")


def _start_thinking() -> MarkdownStream | _Plain:
    terminal.say("Thinking:")
    if sys.stderr.isatty():
        return MarkdownStream(Console(stderr=True), "dim italic")
    return _Plain(partial(terminal.say, end=""))
