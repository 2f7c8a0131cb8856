"""A model's calls of the caller's functions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object, as text


@dataclass(frozen=True)
class ToolCallDelta:
    """Part of a streamed call. A call's first part has its id and whole name, and ends the call before it."""

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""  # to append
