"""A tool's parameters one by one, for the formats that don't write them as one JSON object."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from swarm.errors import InputError
from swarm.text.rules import Rules
from swarm.text.tools import Tool

_NOTES = {"type", "title", "description", "default", "examples", "deprecated", "$comment", "$schema"}
_SPLITTABLE = _NOTES | {"properties", "required", "additionalProperties", "$defs", "definitions"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True)
class Parameter:
    tool: Tool
    name: str

    @property
    def schema(self) -> dict[str, Any]:
        schema = _object(self.tool.parameters, "properties").get(self.name)
        return schema if isinstance(schema, dict) else {}

    @property
    def required(self) -> bool:
        return self.name in self.tool.parameters.get("required", ())

    @property
    def is_enforced(self) -> bool:
        return self.name in _object(self.tool.schema, "properties")

    @property
    def is_free_text(self) -> bool:
        return self.schema.get("type") == "string" and self.schema.keys() <= _NOTES

    @property
    def choices(self) -> list[str]:
        """Of one that is nothing but a choice of strings."""
        choices = self.schema.get("enum")
        simple = self.schema.keys() <= _NOTES | {"enum"} and self.schema.get("type", "string") == "string"
        return choices if simple and isinstance(choices, list) and all(isinstance(c, str) for c in choices) else []

    @property
    def types(self) -> set[str]:
        """Those that its schema names, also behind references and alternatives."""
        types, unread, followed = set[str](), [self.schema], set[str]()
        while unread:
            if not isinstance(schema := unread.pop(), dict):
                continue
            types.update(each for each in _listed(schema.get("type")) if isinstance(each, str))
            types.update(
                map(type_of, _listed(schema.get("enum", [])) + ([schema["const"]] if "const" in schema else []))
            )
            unread += [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(schema.get(key))]
            if isinstance(target := schema.get("$ref"), str) and target not in followed:
                followed.add(target)
                unread.append(_object(self.tool.parameters, *target.split("/")[1:]))
        return types

    def json(self, rules: Rules) -> str:
        """The grammar of its value. References lead into the tool's whole schema, so that goes along."""
        schema = _object(self.tool.parameters, "properties").get(self.name, {})
        if '"$ref"' not in json.dumps(schema):
            return rules.json({"allOf": [schema]})
        path = quote(self.name.replace("~", "~0").replace("/", "~1"))
        whole = json.loads(json.dumps(self.tool.parameters).replace('"$ref": "#', '"$ref": "#/$defs/tool'))
        return rules.json({"$ref": f"#/$defs/tool/properties/{path}", "$defs": {"tool": whole}})


def parameters(tool: Tool) -> list[Parameter] | None:
    """Those that a grammar allows, or None for any."""
    schema = tool.schema
    if others := schema.keys() - _SPLITTABLE:
        raise InputError(
            f"{min(others)!r} at the top of the schema of the tool {tool.name} cannot be enforced in this model's "
            "format: move it into a parameter, or leave it out"
        )
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if not (
        isinstance(properties, dict) and isinstance(required, list) and all(str(n) in properties for n in required)
    ):
        raise InputError(f"the schema of the tool {tool.name} is malformed: list each required name in its properties")
    if "properties" not in schema and schema.get("additionalProperties", True) is True:
        return None
    return [Parameter(tool, name) for name, each in properties.items() if each is not False]


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _object(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
