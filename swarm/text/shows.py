"""Finds out what a chat template can show, by trying it."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

from swarm.errors import SwarmError
from swarm.text.formats import FORMATS
from swarm.text.formats.format import Format
from swarm.text.messages import Message, checked, thought
from swarm.text.tools import Tool


class Shows:
    """Each question is put to the template once, when it first comes up."""

    def __init__(self, render: Callable[[list[Message], Mapping[str, Any]], str]) -> None:
        self._render = render

    @cached_property
    def format(self) -> Format | None:
        shown = self._shown(_round_trip(1), _tools()) or self._shown(_turns("user"), _tools())
        return next((each for each in FORMATS if re.search(each.sign, shown)), None)

    @cached_property
    def system(self) -> bool:
        return self._shows_all(_turns("system", "user"))

    @cached_property
    def system_with_results(self) -> bool:
        """Mistral's older templates put it into the last message, and only if that is the user's."""
        return "probe-system" in self._shown([{"role": "system", "content": "probe-system"}, *_round_trip(1)], _tools())

    @cached_property
    def later_system(self) -> bool:
        return self._shows_all(_turns("user", "system", "assistant", "user", "system"))

    @cached_property
    def repeats(self) -> bool:
        return self._shows_all(_turns("user", "user", "assistant", "assistant", "user"))

    @cached_property
    def tools(self) -> bool:
        return "probe-description" in self._shown(_turns("user"), _tools())

    @cached_property
    def calls(self) -> bool:
        return "argument-0" in self._shown(_round_trip(1), _tools())

    @cached_property
    def parallel_calls(self) -> bool:
        return "argument-1" in self._shown(_round_trip(2), _tools())

    @cached_property
    def results(self) -> bool:
        return "result-0" in self._shown(_round_trip(1), _tools())

    @cached_property
    def stray_results(self) -> bool:
        """Those that follow no call."""
        return self._shows_all(_turns("user", "tool"))

    @cached_property
    def only_thought_before_calls(self) -> bool:
        def before_result(words: str) -> str:
            asked, calling, result = _round_trip(1)
            calling |= {"content": words, **thought("probe-thought")}
            return self._shown([asked, calling, result], _tools()).partition("result-0")[0]

        return "probe-thought" in before_result("") and "probe-words" not in before_result("probe-words")

    @cached_property
    def keywords(self) -> bool:
        """Gemma 4's template skips parameters that are named like the keywords of a schema."""
        keyword, plain = (self._shown(_turns("user"), _tools(name)) for name in ("type", "key"))
        return "A key" in keyword or "A key" not in plain

    @cached_property
    def any_default(self) -> bool:
        """gpt-oss's template fails on a parameter that is a choice, unless its default is a string."""
        return bool(self._shown(_turns("user"), _tools(enum=["a"], default=None)))

    def _shows_all(self, messages: list[Message]) -> bool:
        shown = self._shown(messages)
        return all(a < b for a, b in pairwise([-1, *(shown.find(message["content"]) for message in messages)]))

    def _shown(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> str:
        try:
            return self._render(messages, {"tools": tools})
        except SwarmError:
            return ""


def _turns(*roles: str) -> list[Message]:
    return [{"role": role, "content": f"probe-{index}"} for index, role in enumerate(roles)]


def _round_trip(count: int) -> list[Message]:
    calls = [{"function": {"name": "probe", "arguments": {"key": f"argument-{index}"}}} for index in range(count)]
    results = [{"role": "tool", "content": f"result-{index}"} for index in range(count)]
    return checked([*_turns("user"), {"role": "assistant", "tool_calls": calls}, *results])


def _tools(name: str = "key", **schema: Any) -> list[dict[str, Any]]:
    parameter = {"type": "string", "description": "A key", **schema}
    parameters = {"type": "object", "properties": {name: parameter}, "required": [name]}
    return [Tool("probe", "probe-description", parameters, False).definition]
