"""The items and tools of a request to /v1/responses, as the library's messages and functions."""

import json
from typing import Any, NamedTuple

from swarm_tools.dialects.blocks import text_part
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import function

_ONE_STRING = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class Tool(NamedTuple):
    """The model knows each tool as a function with one flat name."""

    name: str
    namespace: str | None = None
    custom: bool = False  # it takes free text


class Input:
    def __init__(self, body: Fields) -> None:
        self.tools, self.functions = dict[str, Tool](), dict[str, Json]()  # by their flat names
        self.skipped: list[str] = []
        instructions = body.get("instructions", str)
        self.messages: list[Json] = [{"role": "system", "content": instructions}] if instructions else []
        self._add_tools(body)
        given = body.raw("input")
        for item in [Fields({"role": "user", "content": given})] if isinstance(given, str) else body.parts("input"):
            self._add_item(item)

    def _add_tools(self, holder: Fields, namespace: str | None = None) -> None:
        for tool in holder.parts("tools"):
            if (kind := tool.need("type", str)) == "namespace":
                self._add_tools(tool, tool.need("name", str))
            elif kind in ("function", "custom"):
                details, name = tool.pick("description", "parameters", "strict"), _flat_name(tool, namespace)
                if kind == "custom":
                    details["parameters"] = _ONE_STRING
                if grammar := tool.part("format").get("definition", str):
                    details["description"] = f"{details.get('description', '')}\nThe input's grammar:\n{grammar}"
                self.tools[name] = Tool(tool.need("name", str), namespace, kind == "custom")
                self.functions[name] = function(name, **details)
            else:
                self.skipped.append(f"the hosted tool {kind}")

    def _add_item(self, item: Fields) -> None:
        match item.get("type", str) or "message":
            case "message":
                role, content = item.need("role", str), list(map(text_part, item.blocks("content")))
                if role == "assistant":
                    self._assistant()["content"] += content
                else:
                    self.messages.append({"role": role, "content": content})
            case "reasoning":
                thoughts = item.parts("content") or item.parts("summary")
                self._assistant()["reasoning_content"] = "".join(text_part(each)["text"] for each in thoughts)
            case "function_call":
                self._add_call(item, item.need("arguments", str))
            case "custom_tool_call":
                self._add_call(item, json.dumps({"input": item.need("input", str)}, ensure_ascii=False))
            case "function_call_output" | "custom_tool_call_output":
                content = [text_part(each, from_tool=True) for each in item.blocks("output")]
                self.messages.append({"role": "tool", "tool_call_id": item.get("call_id", str), "content": content})
            case "additional_tools":
                self._add_tools(item)
            case "web_search_call" | "tool_search_call" | "tool_search_output" as kind:
                self.skipped.append(f"an item of type {kind}")
            case _:
                raise item.unsupported("type")

    def _add_call(self, item: Fields, arguments: str) -> None:
        call = {"id": item.need("call_id", str), **function(_flat_name(item), arguments=arguments)}
        self._assistant().setdefault("tool_calls", []).append(call)

    def _assistant(self) -> Json:
        """The assistant's items in a row make one turn."""
        if not self.messages or self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "content": []})
        return self.messages[-1]


def tool_choice(body: Fields) -> Any:
    if not isinstance(choice := body.raw("tool_choice"), dict):
        return choice
    if (given := body.part("tool_choice")).raw("type") != "allowed_tools":
        return function(_flat_name(given))
    tools = [function(_flat_name(tool)) for tool in given.parts("tools") if "name" in tool.given]
    return {"type": "allowed_tools", "allowed_tools": {"mode": given.need("mode", str), "tools": tools}}


def _flat_name(tool: Fields, namespace: str | None = None) -> str:
    return "__".join(filter(None, [namespace or tool.get("namespace", str), tool.need("name", str)]))
