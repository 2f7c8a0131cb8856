"""Fits conversations to what a chat template can show, so that nothing is lost."""

import json
from collections.abc import Iterator, Mapping
from itertools import starmap
from typing import Any

from swarm.errors import InputError
from swarm.text.formats.format import Format
from swarm.text.formats.json_objects import Hermes
from swarm.text.messages import Message, thought
from swarm.text.shows import Shows
from swarm.text.specials import Specials
from swarm.text.template import render
from swarm.text.thinking import STYLES
from swarm.text.tokenizer import ESCAPE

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
        self._shows = Shows(self._render)
        self.thinking = next((style for style in STYLES if style.is_in(template)), None)

    def prompt(self, messages: list[Message], variables: Mapping[str, Any]) -> str:
        """Of `checked` messages. Only the template and the format of calls spell special tokens in it."""
        messages = self._with_words_fitted(self._with_roles_fitted(messages))
        if tools := variables.get("tools"):
            variables = {**variables, "tools": self._with_parameters_fitted(tools)}
        messages = self._with_calls_fitted(self._specials.escaped(messages))  # after joining, which could spell one
        return self._render(messages, self._specials.escaped(variables))

    @property
    def format(self) -> Format | None:
        return self._shows.format

    def lesson(self, tools: list[dict[str, Any]]) -> list[Message]:
        """What goes before the conversation, if the template knows no tools."""
        listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools if self._needs_lesson)
        return [{"role": "system", "content": _LESSON.format(tools=listed)}] if listed else []

    def format_for_tools(self) -> Format:
        if format := Hermes() if self._needs_lesson else self._shows.tools and self.format:
            return format
        raise InputError("this model's format of tool calls is not implemented: leave tools out, or use another")

    def _with_roles_fitted(self, messages: list[Message]) -> list[Message]:
        """System messages at the start become one. Any message that the template would lose joins a user's turn."""
        leading = next((index for index, each in enumerate(messages) if each["role"] != "system"), len(messages))
        groups = [messages[:leading]] if leading else []
        has_results = any(each["role"] == "tool" for each in messages)
        if leading and not (self._shows.system and (not has_results or self._shows.system_with_results)):
            groups = [[_joined(messages[:leading]) | {"role": "user"}]]
        for message in messages[leading:]:
            role, previous = message["role"], groups[-1][0]["role"] if groups else None
            lost = role == "system" and not self._shows.later_system
            if role == "tool":
                follows_call = previous == "tool" or any("tool_calls" in each for last in groups[-1:] for each in last)
                lost = not (self._shows.results and (follows_call or self._shows.stray_results))
            if lost:
                role, message = "user", {"role": "user", "content": message["content"]}
            repeats = (previous, role) in (("user", "user"), ("tool", "user"), ("assistant", "assistant"))
            if repeats and (lost or not self._shows.repeats):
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
            if "tool_calls" in message and message["content"] and self._shows.only_thought_before_calls:
                both = "\n\n".join(filter(None, [str(message.get("reasoning") or ""), message["content"]]))
                message = message | (thought(both) | {"content": ""} if index > asked else thought(""))
            fitted.append(message)
        return fitted

    def _with_parameters_fitted(self, value: Any) -> Any:
        """A copy of tools, or of any part of them, with each of the `properties` in it fitted."""
        if isinstance(value, list | tuple):
            return list(map(self._with_parameters_fitted, value))
        if not isinstance(value, Mapping):
            return value
        return {
            key: dict(starmap(self._parameter, item.items()))
            if key == "properties" and isinstance(item, Mapping)
            else self._with_parameters_fitted(item)
            for key, item in value.items()
        }

    def _parameter(self, name: str, schema: Any) -> tuple[str, Any]:
        if name in _KEYWORDS and not self._shows.keywords:
            name += ESCAPE  # the template sees another name, and the model this one
        schema = self._with_parameters_fitted(schema)
        is_choice = isinstance(schema, dict) and (schema.get("enum") or schema.get("oneOf"))
        if is_choice and not isinstance(schema.get("default", ""), str) and not self._shows.any_default:
            schema["default"] = json.dumps(schema["default"], ensure_ascii=False)
        return name, schema

    def _with_calls_fitted(self, messages: list[Message]) -> list[Message]:
        most = max(len(message.get("tool_calls", ())) for message in messages)
        if most and not self._shows.calls:
            return [_with_calls_written(message, self.format_for_tools()) for message in messages]
        return list(_one_call_at_a_time(messages)) if most > 1 and not self._shows.parallel_calls else messages

    @property
    def _needs_lesson(self) -> bool:
        return not (self._shows.tools or self._shows.calls)

    def _render(self, messages: list[Message], variables: Mapping[str, Any]) -> str:
        aliases = {"xml_tools": variables["tools"]} if variables.get("tools") else {}  # for SmolLM3
        return render(self._template, {**self._defaults, **aliases, **variables, "messages": messages}, self._specials)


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
