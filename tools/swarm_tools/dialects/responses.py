"""OpenAI's /v1/responses, without stored state: each request brings its whole conversation."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from swarm import Answer
from swarm_tools.dialects.blocks import Block, Blocks, refuse_state
from swarm_tools.dialects.chat import scored_tokens
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import EFFORTS, schema_of, without_nulls
from swarm_tools.dialects.responses_input import Input, Tool, tool_choice

_ECHOED = "instructions", "metadata", "temperature", "top_p", "max_output_tokens"
_TEXT_EVENTS = {"reasoning": "reasoning_text", "text": "output_text"}


class Responses(Blocks):
    def read(self, body: Fields) -> None:
        refuse_state(body, "previous_response_id", "conversation", "prompt", "background")
        if body.get("truncation", str) == "auto":
            raise body.unsupported("truncation")
        self._numbers, self._input = count(), Input(body)
        self.prompts = [self._input.messages]
        self.skipped += self._input.skipped
        top = body.get("top_logprobs", int)
        scored = top or "message.output_text.logprobs" in (body.get("include", list) or ())
        self.options |= {
            "logprobs": (top or 0) if scored else None,
            "schema": schema_of(body.part("text").part("format")),
            "tools": list(self._input.functions.values()) or None,
            "tool_choice": tool_choice(body),
            "parallel_tool_calls": body.get("parallel_tool_calls", bool),
            "think": body.part("reasoning").choice("effort", EFFORTS),
            "template_variables": body.get("chat_template_kwargs", dict),
        }
        self._echo = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        self._echo |= body.pick(*self._echo, *_ECHOED)

    def whole(self, answer: Answer) -> Json:
        cut = answer.finish_reason == "length"
        return self._response("incomplete" if cut else "completed") | {
            "output": [self._item(index, block, done=True) for index, block in enumerate(self.blocks)],
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "usage": {
                "input_tokens": answer.prompt_tokens,
                "input_tokens_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": len(answer.tokens),
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": answer.prompt_tokens + len(answer.tokens),
            },
        }

    def opening(self) -> Iterator[Json]:
        yield self._event("created", response=self._response("in_progress"))
        yield from self.heartbeat()

    def heartbeat(self) -> Iterator[Json]:
        yield self._event("in_progress", response=self._response("in_progress"))

    def opened(self, index: int, block: Block) -> Iterator[Json]:
        yield self._event("output_item.added", output_index=index, item=self._item(index, block, done=False))
        if block.kind != "call":
            yield self._item_event("content_part.added", index, content_index=0, part=_part(block))

    def grown(self, index: int, addition: Block) -> Iterator[Json]:
        yield from self._text_event(index, "delta", addition, "delta", "delta")

    def closed(self, index: int, block: Block) -> Iterator[Json]:
        yield from self._text_event(index, "done", block, "text", "arguments")
        if block.kind != "call":
            yield self._item_event("content_part.done", index, content_index=0, part=_part(block))
        yield self._event("output_item.done", output_index=index, item=self._item(index, block, done=True))

    def ended(self, answer: Answer) -> Iterator[Json]:
        response = self.whole(answer)
        yield self._event(response["status"], response=response)

    def failure(self, error: Json) -> Iterator[Json]:
        details = error["error"]
        code = details["code"] or ("invalid_prompt" if details["type"] == "invalid_request_error" else "server_error")
        failed = self._response("failed") | {"error": {"code": code, "message": details["message"]}}
        yield self._event("failed", response=failed)

    def _text_event(self, index: int, stage: str, block: Block, text_key: str, call_key: str) -> Iterator[Json]:
        """A custom tool's input has none: it can be unwrapped only once the call is whole."""
        if block.kind != "call":
            own = {text_key: block.text, "content_index": 0, "logprobs": scored_tokens(block.logprobs)}
            yield self._item_event(f"{_TEXT_EVENTS[block.kind]}.{stage}", index, **own)
        elif not self._tool(self.blocks[index]).custom:
            yield self._item_event(f"function_call_arguments.{stage}", index, **{call_key: block.text})

    def _response(self, status: str) -> Json:
        labels = {"id": f"resp_{self.id}", "object": "response", "created_at": self.created, "model": self.model}
        return labels | self._echo | {"status": status, "store": False, "error": None, "output": []}

    def _item(self, index: int, block: Block, done: bool) -> Json:
        status = "incomplete" if block.cut_short else "completed" if done else "in_progress"
        item: Json = {"id": self._item_id(index), "status": status}
        if block.kind == "call":
            tool = self._tool(block)
            item |= without_nulls({"call_id": block.call_id, "name": tool.name, "namespace": tool.namespace})
            if tool.custom:
                return item | {"type": "custom_tool_call", "input": _unwrapped(block.text)}
            return item | {"type": "function_call", "arguments": block.text}
        own = {"type": "message", "role": "assistant"} if block.kind == "text" else {"type": "reasoning", "summary": []}
        return item | own | {"content": [_part(block)] if done else []}

    def _tool(self, call: Block) -> Tool:
        return self._input.tools.get(call.name, Tool(call.name))

    def _item_id(self, index: int) -> str:
        return f"item_{self.id}_{index}"

    def _item_event(self, kind: str, index: int, **values: Any) -> Json:
        return self._event(kind, item_id=self._item_id(index), output_index=index, **values)

    def _event(self, kind: str, **values: Any) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **values}


def _part(block: Block) -> Json:
    part = {"type": _TEXT_EVENTS[block.kind], "text": block.text}
    return part | {"annotations": [], "logprobs": scored_tokens(block.logprobs)} if block.kind == "text" else part


def _unwrapped(arguments: str) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(arguments)["input"])
    return arguments
