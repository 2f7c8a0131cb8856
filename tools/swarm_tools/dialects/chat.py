"""OpenAI's /v1/chat/completions. Its messages and tools are the library's own."""

from collections.abc import Iterator, Sequence

from swarm import Answer, InputError, Piece
from swarm.generation.answers import Logprob
from swarm.text.tool_calls import ToolCallDelta
from swarm_tools.dialects.choices import Choices
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import EFFORTS, function


class Chat(Choices):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def read(self, body: Fields) -> None:
        super().read(body)
        if not (messages := body.parts("messages")):
            raise InputError('messages is missing or empty: give a list such as [{"role": "user", "content": "Hi"}]')
        self.prompts = [[message.given for message in messages]]
        tools, top = body.parts("tools"), body.get("top_logprobs", int)
        if not (scored := body.get("logprobs", bool)) and top:
            raise InputError("top_logprobs needs logprobs: set that to true")
        if any(tool.raw("type") == "custom" for tool in tools):
            raise InputError("a custom tool needs /v1/responses: use that, or describe the tool as a function")
        self.skipped += [f"the hosted tool {kind}" for tool in tools if (kind := tool.need("type", str)) != "function"]
        self.skipped += [f"the field {name}" for name in body.pick("web_search_options", "verbosity")]
        self.options |= {
            "logprobs": (top or 0) if scored else None,
            "tools": [tool.given for tool in tools if tool.raw("type") == "function"] or None,
            "tool_choice": body.raw("tool_choice"),
            "parallel_tool_calls": body.get("parallel_tool_calls", bool),
            "think": body.choice("reasoning_effort", EFFORTS),
            "template_variables": body.get("chat_template_kwargs", dict),
        }

    def whole(self, index: int, answer: Answer) -> Json:
        message = answer.message | ({"content": None} if answer.tool_calls and not answer.text else {})
        return {"message": message, **self._logprobs(answer.logprobs)}

    def opening(self) -> Iterator[Json]:
        return (self.chunk(index, {"delta": {"role": "assistant", "content": ""}}) for index in range(self.samples))

    def heartbeat(self) -> Iterator[Json]:
        yield self.chunk(0, {"delta": {}})

    def addition(self, index: int, piece: Piece) -> Json | None:
        calls = list(map(_call, piece.tool_calls))
        parts = {"reasoning_content": piece.reasoning, "content": piece.text, "tool_calls": calls}
        delta = {name: part for name, part in parts.items() if part}
        return {"delta": delta, **self._logprobs(piece.logprobs)} if delta or piece.logprobs or piece.answer else None

    def _logprobs(self, tokens: Sequence[Logprob]) -> Json:
        return {"logprobs": {"content": scored_tokens(tokens)}} if "logprobs" in self.options else {}


def scored_tokens(tokens: Sequence[Logprob]) -> list[Json]:
    def scored(token: Logprob) -> Json:
        return {"token": token.text, "logprob": token.logprob, "bytes": list(token.utf8)}

    return [scored(token) | {"top_logprobs": list(map(scored, token.top))} for token in tokens]


def _call(delta: ToolCallDelta) -> Json:
    if delta.name is None:
        return {"index": delta.index, "function": {"arguments": delta.arguments}}
    return {"index": delta.index, "id": delta.id, **function(delta.name, arguments=delta.arguments)}
