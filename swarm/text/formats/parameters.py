"""A tool's parameters one by one, for the formats that don't write them as one JSON object."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from swarm.errors import InputError
from swarm.text.rules import Rules
from swarm.text.tools import Tool

_NOTES = {"type", "title", "description", "default", "examples", "deprecated", "$comment", "$schema"}
_OF_OBJECTS = "properties", "required", "additionalProperties", "$defs", "definitions"
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True)
class Parameter:
    """A place in a tool's schema."""

    tool: Tool
    path: tuple[str, ...] = ()

    @property
    def schema(self) -> dict[str, Any]:
        return _object(self.tool.parameters, *self.path)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def required(self) -> bool:
        return self.name in _object(self.tool.parameters, *self.path[:-2]).get("required", ())

    def inner(self, *path: str) -> "Parameter":
        return Parameter(self.tool, (*self.path, *path))

    def is_just(self, kind: str, *keywords: str) -> bool:
        """Of that type, with no demands beyond these."""
        return self.schema.get("type") == kind and self.schema.keys() <= {*_NOTES, *keywords}

    @property
    def choices(self) -> list[str]:
        """Of one that is nothing but a choice of strings."""
        choices = self.schema.get("enum")
        simple = self.schema.keys() <= _NOTES | {"enum"} and self.schema.get("type", "string") == "string"
        return choices if simple and isinstance(choices, list) and all(isinstance(c, str) for c in choices) else []

    @property
    def members(self) -> list["Parameter"] | None:
        """Of an object that lists them, and makes no demand that spans them."""
        none: dict[str, Any] | None = {} if self.schema.get("additionalProperties") is False else None
        properties, required = self.schema.get("properties", none), self.schema.get("required", [])
        if not (self.is_just("object", *_OF_OBJECTS) and isinstance(properties, dict) and isinstance(required, list)):
            return None
        listed = all(isinstance(each, dict) for each in properties.values())
        known = all(str(name) in properties for name in required)
        return [self.inner("properties", name) for name in properties] if listed and known else None

    @property
    def types(self) -> set[str]:
        """Those that its schema names, also behind references and alternatives."""
        types, unread, followed = set[str](), [self.schema], set[str]()
        while unread:
            if not isinstance(schema := unread.pop(), dict):
                continue
            types.update(each for each in _listed(schema.get("type")) if isinstance(each, str))
            types.update(map(type_of, [schema["const"]] if "const" in schema else _listed(schema.get("enum", []))))
            unread += [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(schema.get(key))]
            if isinstance(target := schema.get("$ref"), str) and target not in followed:
                followed.add(target)
                unread.append(_object(self.tool.parameters, *target.split("/")[1:]))
        return types

    def json(self, rules: Rules) -> str:
        """The grammar of its value. References lead into the tool's whole schema, so that goes along."""
        if '"$ref"' not in json.dumps(self.schema):
            return rules.json(self.schema)
        path = "/".join(quote(key.replace("~", "~0").replace("/", "~1")) for key in self.path)
        whole = json.loads(json.dumps(self.tool.parameters).replace('"$ref": "#', '"$ref": "#/$defs/tool'))
        return rules.json({"$ref": f"#/$defs/tool/{path}", "$defs": {"tool": whole}})


def parameters(tool: Tool) -> list[Parameter] | None:
    """Those that a grammar allows, or None for any."""
    whole = Parameter(tool)
    if not tool.enforced or (whole.is_just("object", "additionalProperties") and _is_open(tool.parameters)):
        return None
    if others := tool.parameters.keys() - {*_NOTES, *_OF_OBJECTS}:
        raise InputError(
            f"{min(others)!r} at the top of the schema of the tool {tool.name} cannot be enforced in this model's "
            "format: move it into a parameter, or leave it out"
        )
    if (members := whole.members) is None:
        raise InputError(f"the schema of the tool {tool.name} is incomplete: give each parameter one in its properties")
    return members


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def _is_open(schema: dict[str, Any]) -> bool:
    return schema.get("additionalProperties", True) is True


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _object(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
