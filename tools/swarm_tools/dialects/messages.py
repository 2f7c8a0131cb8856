"""Anthropic's /v1/messages."""

from collections.abc import Iterator

from swarm import Answer
from swarm.text.cursor import parsed
from swarm_tools.dialects.blocks import Block, Blocks, refuse_state
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.messages_input import Input
from swarm_tools.dialects.parameters import EFFORTS, function, schema_of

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
        given = Input(body)
        self.prompts = [given.messages]
        self.skipped += given.skipped
        output, choice = body.part("output_config"), body.part("tool_choice")
        thinking, effort = body.part("thinking"), output.choice("effort", EFFORTS)
        forced = function(choice.need("name", str)) if choice.raw("type") == "tool" else None
        self.options |= {
            "schema": schema_of(body.part("output_format") if "output_format" in body.given else output.part("format")),
            "tools": given.functions or None,
            "tool_choice": forced or choice.choice("type", _CHOICES),
            "parallel_tool_calls": False if choice.get("disable_parallel_tool_use", bool) else None,
            "think": thinking.choice("type", _THINKING) and (given.effort or effort or True),
            "thinking_budget": thinking.get("budget_tokens", int),
            "template_variables": body.get("chat_template_kwargs", dict),
            "continue_last": True if given.messages and given.messages[-1]["role"] == "assistant" else None,
        }

    def whole(self, answer: Answer) -> Json:
        return self._message() | {"content": list(map(_content, self.blocks)), **self._ending(answer), **_usage(answer)}

    def opening(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message()}

    def heartbeat(self) -> Iterator[Json]:
        """Anthropic's clients swallow a ping, and Claude Code gives up after ten minutes of nothing else."""
        yield {"type": "ping"}
        # With a schema they parse every text block, and an empty one would stay empty if the model made a call.
        as_thought = self.options["think"] or {"schema", "tools"} <= self.options.keys()
        first = Block("reasoning" if as_thought else "text", "")
        yield from self.add(Block(self.blocks[-1].kind, "") if self.blocks else first)

    def opened(self, index: int, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_start", "index": index, "content_block": _content(block)}

    def grown(self, index: int, addition: Block) -> Iterator[Json]:
        kind, key = _DELTAS[addition.kind]
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: addition.text}}

    def closed(self, index: int, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_stop", "index": index}

    def ended(self, answer: Answer) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": self._ending(answer), **_usage(answer)}
        yield {"type": "message_stop"}

    def _ending(self, answer: Answer) -> Json:
        reason = "stop_sequence" if answer.stop_string else _STOP_REASONS[answer.finish_reason]
        if reason == "max_tokens" and len(answer.tokens) != self.options.get("max_tokens"):
            reason = "model_context_window_exceeded"
        return {"stop_reason": reason, "stop_sequence": answer.stop_string}

    def _message(self) -> Json:
        labels = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "model": self.model}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return labels | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


def _content(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    arguments = parsed(block.text)  # no object if it has just begun, was cut short or is broken
    call = {"type": "tool_use", "id": block.call_id, "name": block.name}
    return call | {"input": arguments if isinstance(arguments, dict) else {}}


def _usage(answer: Answer) -> Json:
    """Here the input does not include what was cached."""
    usage = {
        "input_tokens": answer.prompt_tokens - answer.cached_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": len(answer.tokens),
        "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens},
    }
    return {"usage": usage}
