"""The functions that a caller offers to a model, given in OpenAI's shape."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from swarm.errors import InputError
from swarm.text.limits import LONGEST_TOOLS, check_json, check_schema

NAME = re.compile(r"[\w.:/-]{1,128}")
_EXAMPLE = '{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}'


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    enforced: bool  # a grammar holds its arguments to `parameters`

    @property
    def definition(self) -> dict[str, Any]:
        """For templates, some of which fail on a missing key."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @property
    def schema(self) -> dict[str, Any]:
        """What a grammar allows as its arguments."""
        return self.parameters if self.enforced else {"type": "object"}


@dataclass(frozen=True)
class Toolset:
    tools: dict[str, Tool]  # by name; the model is shown these
    forced: list[Tool]  # it must call among these, if there are any


def toolset(definitions: Any, choice: Any) -> Toolset:
    if not isinstance(definitions := definitions or [], list | tuple):
        raise InputError(f"tools is of type {type(definitions).__name__}: give a list such as [{_EXAMPLE}]")
    check_json(definitions, "the list of tools", LONGEST_TOOLS)
    functions = [_function(each, f"tool {number}") for number, each in enumerate(definitions, start=1)]
    names = [function["name"] for function in functions]
    if len(set(names)) < len(names):
        raise InputError("two tools have the same name: rename one")
    if choice == "none":
        return Toolset({}, [])
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        choice, names = _allowed(choice.get("allowed_tools"), names)
    shown, forced = set(names), dict.fromkeys(_forced(choice, names))
    tools = {each["name"]: _tool(each, each["name"] in forced) for each in functions if each["name"] in shown}
    return Toolset(tools, [tools[name] for name in forced])


def _function(definition: Any, what: str) -> Mapping[str, Any]:
    function = definition.get("function") if isinstance(definition, Mapping) else None
    if not isinstance(function, Mapping) or definition.get("type", "function") != "function":
        raise InputError(f"{what} is not a function: write it like {_EXAMPLE}")
    if not (isinstance(name := function.get("name"), str) and NAME.fullmatch(name)):
        raise InputError(f"{what} has the name {name!r:.150}: use 1 to 128 letters, digits and _.:/-")
    return function


def _allowed(given: Any, names: list[str]) -> tuple[Any, list[str]]:
    """The choice that holds among some of the tools, and their names."""
    if not (isinstance(given, Mapping) and isinstance(given.get("tools"), list | tuple)):
        raise InputError('allowed_tools is malformed: give it a "mode" and a list of "tools"')
    known = set(names)
    return given.get("mode"), [_chosen(each, known) for each in given["tools"]]


def _forced(choice: Any, names: list[str]) -> list[str]:
    if choice in (None, "auto"):
        return []
    if choice != "required" and not isinstance(choice, Mapping):
        raise InputError(f'tool_choice cannot be {choice!r:.100}: give "auto", "none", "required" or a function')
    if not names:
        raise InputError("tool_choice asks for a call, and there are no tools: give some")
    return names if choice == "required" else [_chosen(choice, names)]


def _chosen(choice: Any, names: Container[str]) -> str:
    if (name := _function(choice, "tool_choice")["name"]) not in names:
        raise InputError(f"tool_choice names {name!r}, which is not among the tools: add it")
    return str(name)


def _tool(function: Mapping[str, Any], forced: bool) -> Tool:
    name, description = function["name"], function.get("description") or ""
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    if not (isinstance(description, str) and isinstance(parameters, dict)):
        raise InputError(f"the tool {name} is malformed: give its description as text, and its parameters as a schema")
    if enforced := forced or bool(function.get("strict")):
        check_schema(parameters, f"the schema of the tool {name}")
        parameters = {"type": "object"} | parameters
        if parameters["type"] != "object":
            raise InputError(f'the parameters of the tool {name} are not an object: give them the type "object"')
    return Tool(name, description, parameters, enforced)
