"""Finds out what a chat template can show, by trying it, and fits conversations to that so that nothing is lost."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

from swarm.errors import InputError, SwarmError
from swarm.text.formats import FORMATS
from swarm.text.formats.format import Format
from swarm.text.formats.json_objects import Hermes
from swarm.text.messages import Message, checked, thought
from swarm.text.specials import Specials
from swarm.text.template import render
from swarm.text.thinking import STYLES
from swarm.text.tokenizer import ESCAPE
from swarm.text.tools import Tool


def _tools(name: str, **schema: Any) -> list[dict[str, Any]]:
    parameters = {"type": "object", "properties": {name: {"type": "string", **schema}}, "required": [name]}
    return [Tool("probe", "probe-description", parameters, False).definition]


_TOOLS = _tools("key", description="A key")
_KEYWORDS = "description", "type", "properties", "required", "nullable"
_LESSON = """You can call these tools, which are listed one to a line:
{tools}

To call one, write this, and then wait for its result:
<tool_call>
{{"name": "the tool's name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>"""


class Dialect:
    def __init__(self, template: str, named_tokens: Mapping[str, str], specials: Specials) -> None:
        self._template, self._specials = template, specials
        self._defaults = {"add_generation_prompt": True, "tools": None, "documents": None, **named_tokens}
        self.thinking = next((style for style in STYLES if style.is_in(template)), None)

    def prompt(self, messages: list[Message], variables: Mapping[str, Any]) -> str:
        """Of `checked` messages. Only the template and the format of calls spell special tokens in it."""
        messages = self._with_words_fitted(self._with_roles_fitted(messages))
        if tools := variables.get("tools"):
            variables = {**variables, "tools": self._with_schemas_fitted(tools)}
        messages = self._with_calls_fitted(self._specials.escaped(messages))  # after joining, which could spell one
        return self._render(messages, self._specials.escaped(variables))

    @cached_property
    def format(self) -> Format | None:
        shown = self._shown(_round_trip(1), _TOOLS) or self._shown(_turns("user"), _TOOLS)
        return next((each for each in FORMATS if re.search(each.sign, shown)), None)

    def lesson(self, tools: list[dict[str, Any]]) -> list[Message]:
        """What goes before the conversation, if the template knows no tools."""
        listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools if self._needs_lesson)
        return [{"role": "system", "content": _LESSON.format(tools=listed)}] if listed else []

    def format_for_tools(self) -> Format:
        if format := Hermes() if self._needs_lesson else self._shows_tools and self.format:
            return format
        raise InputError("this model's format of tool calls is not implemented: leave tools out, or use another")

    def _with_roles_fitted(self, messages: list[Message]) -> list[Message]:
        """System messages at the start become one. Any message that the template would lose joins a user's turn."""
        leading = next((index for index, each in enumerate(messages) if each["role"] != "system"), len(messages))
        groups = [messages[:leading]] if leading else []
        has_results = any(each["role"] == "tool" for each in messages)
        if leading and not (self._shows_system and (not has_results or self._shows_system_with_results)):
            groups = [[_joined(messages[:leading]) | {"role": "user"}]]
        for message in messages[leading:]:
            role, previous = message["role"], groups[-1][0]["role"] if groups else None
            lost = role == "system" and not self._shows_later_system
            if role == "tool":
                follows_call = previous == "tool" or any("tool_calls" in each for last in groups[-1:] for each in last)
                lost = not (self._shows_results and (follows_call or self._shows_stray_results))
            if lost:
                role, message = "user", {"role": "user", "content": message["content"]}
            repeats = (previous, role) in (("user", "user"), ("tool", "user"), ("assistant", "assistant"))
            if repeats and (lost or not self._shows_repeats):
                groups[-1].append(message)
            else:
                groups.append([message])
        return [_joined(group) for group in groups]

    def _with_words_fitted(self, messages: list[Message]) -> list[Message]:
        """What is said along with calls joins the thinking, if only that has a place before them.

        Earlier turns show no thinking, so they keep their words instead.
        """
        asked = max((index for index, each in enumerate(messages) if each["role"] == "user"), default=0)
        fitted = []
        for index, message in enumerate(messages):
            if "tool_calls" in message and message["content"] and self._shows_only_thought_before_calls:
                both = "\n\n".join(filter(None, [str(message.get("reasoning", "")), message["content"]]))
                message = message | (thought(both) | {"content": ""} if index > asked else thought(""))
            fitted.append(message)
        return fitted

    def _with_schemas_fitted(self, value: Any) -> Any:
        """Gemma 4's template skips parameters named like keywords. gpt-oss's takes a choice's default for text."""
        if isinstance(value, list | tuple):
            return list(map(self._with_schemas_fitted, value))
        if not isinstance(value, Mapping):
            return value
        fitted = {key: self._with_schemas_fitted(item) for key, item in value.items() if key != "properties"}
        if isinstance(members := value.get("properties"), Mapping):
            escape = "" if self._shows_keywords or members.keys().isdisjoint(_KEYWORDS) else ESCAPE
            fitted["properties"] = {
                f"{name}{escape * (name in _KEYWORDS)}": self._with_schemas_fitted(each)
                for name, each in members.items()
            }
        is_choice = value.get("enum") or value.get("oneOf")
        if is_choice and not isinstance(value.get("default", ""), str) and not self._shows_any_default:
            fitted["default"] = json.dumps(value["default"], ensure_ascii=False)
        return {**value, **fitted}

    def _with_calls_fitted(self, messages: list[Message]) -> list[Message]:
        most = max(len(message.get("tool_calls", ())) for message in messages)
        if most and not self._shows_calls:
            return [_with_calls_written(message, self.format_for_tools()) for message in messages]
        return list(_one_call_at_a_time(messages)) if most > 1 and not self._shows_parallel_calls else messages

    @property
    def _needs_lesson(self) -> bool:
        return not (self._shows_tools or self._shows_calls)

    @cached_property
    def _shows_system(self) -> bool:
        return self._shows_all(_turns("system", "user"))

    @cached_property
    def _shows_system_with_results(self) -> bool:
        """Mistral's older templates put it into the last message, and only if that is the user's."""
        return "probe-system" in self._shown([{"role": "system", "content": "probe-system"}, *_round_trip(1)], _TOOLS)

    @cached_property
    def _shows_later_system(self) -> bool:
        return self._shows_all(_turns("user", "system", "assistant", "user", "system"))

    @cached_property
    def _shows_repeats(self) -> bool:
        return self._shows_all(_turns("user", "user", "assistant", "assistant", "user"))

    @cached_property
    def _shows_tools(self) -> bool:
        return "probe-description" in self._shown(_turns("user"), _TOOLS)

    @cached_property
    def _shows_calls(self) -> bool:
        return "argument-0" in self._shown(_round_trip(1), _TOOLS)

    @cached_property
    def _shows_parallel_calls(self) -> bool:
        return "argument-1" in self._shown(_round_trip(2), _TOOLS)

    @cached_property
    def _shows_results(self) -> bool:
        return "result-0" in self._shown(_round_trip(1), _TOOLS)

    @cached_property
    def _shows_stray_results(self) -> bool:
        return self._shows_all(_turns("user", "tool"))

    @cached_property
    def _shows_only_thought_before_calls(self) -> bool:
        def before_result(words: str) -> str:
            asked, calling, result = _round_trip(1)
            calling |= {"content": words, **thought("probe-thought")}
            return self._shown([asked, calling, result], _TOOLS).partition("result-0")[0]

        return "probe-thought" in before_result("") and "probe-words" not in before_result("probe-words")

    @cached_property
    def _shows_keywords(self) -> bool:
        keyword, plain = (self._shown(_turns("user"), _tools(name, description="A key")) for name in ("type", "key"))
        return "A key" in keyword or "A key" not in plain

    @cached_property
    def _shows_any_default(self) -> bool:
        return bool(self._shown(_turns("user"), _tools("key", description="A key", enum=["a"], default=None)))

    def _shows_all(self, messages: list[Message]) -> bool:
        shown = self._shown(messages)
        return all(a < b for a, b in pairwise([-1, *(shown.find(message["content"]) for message in messages)]))

    def _shown(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> str:
        try:
            return self._render(messages, {"tools": tools})
        except SwarmError:
            return ""

    def _render(self, messages: list[Message], variables: Mapping[str, Any]) -> str:
        aliases = {"xml_tools": variables["tools"]} if variables.get("tools") else {}  # for SmolLM3
        return render(self._template, {**self._defaults, **aliases, **variables, "messages": messages}, self._specials)


def _turns(*roles: str) -> list[Message]:
    return [{"role": role, "content": f"probe-{index}"} for index, role in enumerate(roles)]


def _round_trip(count: int) -> list[Message]:
    calls = [{"function": {"name": "probe", "arguments": {"key": f"argument-{index}"}}} for index in range(count)]
    results = [{"role": "tool", "content": f"result-{index}"} for index in range(count)]
    return checked([*_turns("user"), {"role": "assistant", "tool_calls": calls}, *results])


def _joined(messages: list[Message]) -> Message:
    joined = {key: value for message in reversed(messages) for key, value in message.items()}
    joined["content"] = "\n\n".join(message["content"] for message in messages if message["content"])
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    return joined | {"tool_calls": calls} if calls else joined


def _with_calls_written(message: Message, format: Format) -> Message:
    if not (calls := message.pop("tool_calls", None)):
        return message
    written = format.write([call["function"] for call in calls])
    return message | {"content": "\n".join(filter(None, [message["content"], written]))}


def _one_call_at_a_time(messages: list[Message]) -> Iterator[Message]:
    """Each call in a turn of its own, followed by its result."""
    results = {str(each.get("tool_call_id")): each for each in messages if each["role"] == "tool"}
    moved = set[int]()
    for message in messages:
        if "tool_calls" not in message and id(message) not in moved:
            yield message
        for index, call in enumerate(message.get("tool_calls", ())):
            yield ({"role": "assistant", "content": ""} if index else message) | {"tool_calls": [call]}
            if result := results.get(call["id"]):
                moved.add(id(result))
                yield result
