"""The messages and tools of a request to /v1/messages, as the library's messages and functions."""

import re

from swarm_tools.dialects.blocks import text_part
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import EFFORTS, function

# Claude Code starts its system text with this line. It changes, so nothing after it could ever be reused.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n?")
_FAILED = {"type": "text", "text": "The call failed:"}  # templates have no flag for that


class Input:
    def __init__(self, body: Fields) -> None:
        self.messages = _system(body.blocks("system"))
        self.effort: bool | str | None = None  # as the latest message that gave one has it
        self.skipped: list[str] = []
        self._declared, self._withdrawn = dict[str, Json](), set[str]()
        for tool in body.parts("tools"):
            self._declare(tool)
        messages = body.parts("messages")
        last_of_user = max((at for at, each in enumerate(messages) if each.raw("role") == "user"), default=0)
        for at, message in enumerate(messages):
            self._add_message(message, cleared=at < last_of_user and message.raw("clear_at") == "next_user_message")
        self.functions = [each for name, each in self._declared.items() if name not in self._withdrawn]

    def _declare(self, tool: Fields) -> None:
        if (kind := tool.get("type", str)) not in (None, "custom"):
            self.skipped.append(f"the hosted tool {kind}")
            return
        name, details = tool.need("name", str), tool.pick("description", "strict")
        self._declared[name] = function(name, **details, parameters=tool.need("input_schema", dict))
        self._withdrawn.discard(name)

    def _add_message(self, message: Fields, cleared: bool) -> None:
        """Each result of a tool is a turn of its own, ahead of what the user says."""
        self.effort = message.part("output_config").choice("effort", EFFORTS) or self.effort
        turn: Json = {"role": message.need("role", str), "content": []}
        for block in message.blocks("content"):
            match block.need("type", str):
                case "thinking":
                    turn["reasoning_content"] = turn.get("reasoning_content", "") + block.need("thinking", str)
                case "tool_use":
                    call = function(block.need("name", str), arguments=block.need("input", dict))
                    turn.setdefault("tool_calls", []).append({"id": block.need("id", str), **call})
                case "tool_result":
                    self.messages.append(_result(block))
                case "tool_addition" | "tool_removal" as kind:
                    self._change_tool(block.part("tool"), withdraw=kind == "tool_removal")
                case kind if kind == "redacted_thinking" or kind.endswith(("_tool_use", "_tool_result")):
                    self.skipped.append(f"a block of type {kind}")
                case _:
                    turn["content"] += _text_parts(block)
        if (turn["content"] or "tool_calls" in turn) and not cleared:
            self.messages.append(turn)

    def _change_tool(self, tool: Fields, withdraw: bool) -> None:
        if (kind := tool.need("type", str)) == "tool_definition":
            self._declare(tool.part("definition"))
        elif kind == "tool_reference":
            (self._withdrawn.add if withdraw else self._withdrawn.discard)(tool.need("name", str))
        else:
            self.skipped.append(f"the hosted tool {kind}")


def _system(blocks: list[Fields]) -> list[Json]:
    text = "\n".join(filter(None, (_BILLING_LINE.sub("", text_part(block)["text"]) for block in blocks)))
    return [{"role": "system", "content": text}] if text else []


def _result(block: Fields) -> Json:
    content = [_FAILED] if block.get("is_error", bool) or block.raw("status") == "failed" else []
    content += (part for each in block.blocks("content") for part in _text_parts(each, from_tool=True))
    return {"role": "tool", "tool_call_id": block.need("tool_use_id", str), "content": content}


def _text_parts(block: Fields, from_tool: bool = False) -> list[Json]:
    match block.raw("type"):
        case "tool_reference":  # what Claude Code's search for tools finds
            texts = [f"The tool {block.need('tool_name', str)} is available."]
        case "document" if (source := block.part("source")).raw("type") == "text":
            texts = [block.get("title", str) or "", block.get("context", str) or "", source.need("data", str)]
        case "search_result":
            texts = [block.need("title", str), block.need("source", str)]
            texts += (each.need("text", str) for each in block.parts("content"))
        case _:
            return [text_part(block, from_tool=from_tool)]
    return [{"type": "text", "text": text} for text in texts]
