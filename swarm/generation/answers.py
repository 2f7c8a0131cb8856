"""What callers get back: an answer, whole or in pieces."""

from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.text.tool_calls import ToolCall, ToolCallDelta

FinishReason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Logprob:
    """How likely the model found a token: before any penalty, bias, temperature or schema."""

    token: int
    utf8: bytes  # perhaps part of a character; of a special token, its spelling
    logprob: float | None  # in nats; None for the first token of a prompt
    top: list["Logprob"] = field(default_factory=list)  # the likeliest tokens in its place, best first

    @property
    def text(self) -> str:
        return self.utf8.decode(errors="replace")


@dataclass(frozen=True)
class Answer:
    text: str  # without the thinking and the tool calls
    tokens: list[int]  # all that were drawn, with the end token or those of the stop string
    finish_reason: FinishReason
    prompt_tokens: int
    prefill_seconds: float  # from the request to its first token
    decode_seconds: float  # from there to the last
    cached_tokens: int = 0  # of the prompt, which earlier requests had computed
    reasoning: str = ""
    reasoning_tokens: int = 0
    tool_calls: list[ToolCall] = field(default_factory=list)
    stop_string: str | None = None  # the one that ended it
    logprobs: list[Logprob] = field(default_factory=list)  # if asked for: one for each of `tokens`
    prompt_logprobs: list[Logprob] = field(default_factory=list)  # if asked for: one for each token of the prompt

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to the conversation."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in extras.items() if value}

    @property
    def prefill_tokens_per_second(self) -> float:
        return (self.prompt_tokens - self.cached_tokens) / self.prefill_seconds

    @property
    def decode_tokens_per_second(self) -> float:
        return (len(self.tokens) - 1) / self.decode_seconds if len(self.tokens) > 1 else 0.0


@dataclass(frozen=True)
class Piece:
    """What one token adds to a streamed answer. That is nothing while a character or a marker is undecided."""

    text: str
    token: int | None  # None in the only piece of an answer with `max_tokens=0`
    answer: Answer | None = None  # in the last piece
    reasoning: str = ""
    tool_calls: list[ToolCallDelta] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)  # if asked for: this token's
    prompt_logprobs: list[Logprob] = field(default_factory=list)  # if asked for, in the first piece
