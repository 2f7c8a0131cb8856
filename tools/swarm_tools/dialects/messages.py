"""Anthropic's /v1/messages."""

import re
from collections.abc import Iterator

from swarm import Answer
from swarm.text.cursor import parsed
from swarm_tools.dialects.blocks import Block, Blocks, refuse_state, text_part
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import EFFORTS, function, schema_of

# Claude Code starts its system text with this line. It changes, so nothing after it could ever be reused.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n?")
_FAILED = {"type": "text", "text": "The call failed:"}  # templates have no flag for that
_THINKING = {None: False, "disabled": False, "enabled": True, "adaptive": True, "between_tools": True}
_CHOICES = {None: None, "auto": "auto", "any": "required", "none": "none", "tool": None}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class Messages(Blocks):
    def read(self, body: Fields) -> None:
        refuse_state(body.part("thread"), "previous_message_id")
        self._functions: dict[str, Json] = {}
        for tool in body.parts("tools"):
            self._add_tool(tool)
        system = _system(body.blocks("system"))
        turns = [turn for message in body.parts("messages") for turn in self._turns(message)]
        self.prompts = [system + turns]
        output, choice = body.part("output_config"), body.part("tool_choice")
        thinking, effort = body.part("thinking"), output.choice("effort", EFFORTS)
        forced = function(choice.need("name", str)) if choice.raw("type") == "tool" else None
        self.options |= {
            "schema": schema_of(body.part("output_format") if "output_format" in body.given else output.part("format")),
            "tools": list(self._functions.values()) or None,
            "tool_choice": forced or choice.choice("type", _CHOICES),
            "parallel_tool_calls": False if choice.get("disable_parallel_tool_use", bool) else None,
            "think": thinking.choice("type", _THINKING) and (effort or True),
            "thinking_budget": thinking.get("budget_tokens", int),
            "template_variables": body.get("chat_template_kwargs", dict),
            "continue_last": True if turns and turns[-1]["role"] == "assistant" else None,
        }

    def _add_tool(self, tool: Fields) -> None:
        if (kind := tool.get("type", str)) not in (None, "custom"):
            self.skipped.append(f"the hosted tool {kind}")
            return
        name, details = tool.need("name", str), tool.pick("description", "strict")
        self._functions[name] = function(name, **details, parameters=tool.need("input_schema", dict))

    def _turns(self, message: Fields) -> Iterator[Json]:
        """Each result of a tool is a turn of its own, ahead of what the user says."""
        turn: Json = {"role": message.need("role", str), "content": []}
        for block in message.blocks("content"):
            match block.need("type", str):
                case "thinking":
                    turn["reasoning_content"] = turn.get("reasoning_content", "") + block.need("thinking", str)
                case "tool_use":
                    call = function(block.need("name", str), arguments=block.need("input", dict))
                    turn.setdefault("tool_calls", []).append({"id": block.need("id", str), **call})
                case "tool_result":
                    content = [_FAILED] if block.get("is_error", bool) else []
                    content += map(_result_part, block.blocks("content"))
                    yield {"role": "tool", "tool_call_id": block.need("tool_use_id", str), "content": content}
                case "tool_addition":
                    if (definition := block.part("tool").part("definition")).given:
                        self._add_tool(definition)
                case "tool_removal":
                    self._functions.pop(block.part("tool").need("name", str), None)
                case "redacted_thinking" | "server_tool_use" | "web_search_tool_result" as kind:
                    self.skipped.append(f"a block of type {kind}")
                case _:
                    turn["content"].append(text_part(block))
        if turn["content"] or "tool_calls" in turn:
            yield turn

    def whole(self, answer: Answer) -> Json:
        return self._message() | {"content": list(map(_content, self.blocks)), **_ending(answer), **_usage(answer)}

    def opening(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message()}

    def heartbeat(self) -> Iterator[Json]:
        """Anthropic's clients swallow a ping, and Claude Code gives up after ten minutes of nothing else."""
        yield {"type": "ping"}
        first = Block("reasoning" if self.options["think"] else "text", "")
        yield from self.add(Block(self.blocks[-1].kind, "") if self.blocks else first)

    def opened(self, index: int, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_start", "index": index, "content_block": _content(block)}

    def grown(self, index: int, addition: Block) -> Iterator[Json]:
        kind, key = _DELTAS[addition.kind]
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: addition.text}}

    def closed(self, index: int, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_stop", "index": index}

    def ended(self, answer: Answer) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": _ending(answer), **_usage(answer)}
        yield {"type": "message_stop"}

    def _message(self) -> Json:
        labels = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "model": self.model}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return labels | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


def _system(blocks: list[Fields]) -> list[Json]:
    text = "\n".join(filter(None, (_BILLING_LINE.sub("", text_part(block)["text"]) for block in blocks)))
    return [{"role": "system", "content": text}] if text else []


def _result_part(block: Fields) -> Json:
    if block.raw("type") == "tool_reference":  # what Claude Code's search for tools finds
        return {"type": "text", "text": f"The tool {block.need('tool_name', str)} is available."}
    return text_part(block, from_tool=True)


def _content(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    arguments = parsed(block.text)  # no object if it has just begun, was cut short or is broken
    call = {"type": "tool_use", "id": block.call_id, "name": block.name}
    return call | {"input": arguments if isinstance(arguments, dict) else {}}


def _ending(answer: Answer) -> Json:
    reason = "stop_sequence" if answer.stop_string else _STOP_REASONS[answer.finish_reason]
    return {"stop_reason": reason, "stop_sequence": answer.stop_string}


def _usage(answer: Answer) -> Json:
    """Here the input does not include what was cached."""
    usage = {
        "input_tokens": answer.prompt_tokens - answer.cached_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": len(answer.tokens),
    }
    return {"usage": usage}
