"""Run a large language model across the unequal devices you already own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarm.errors import BusyError, InputError, ModelError, SwarmError, WorkerError
from swarm.wire.ciphers import prefer_chacha20_without_aes

if TYPE_CHECKING:
    from swarm.api import Swarm
    from swarm.async_api import AsyncSwarm
    from swarm.generation.answers import Answer, Logprob, Piece
    from swarm.generation.likelihood import Score
    from swarm.root.observer import Observer
    from swarm.root.status import DeviceStatus, Status
    from swarm.text.tool_calls import ToolCall, ToolCallDelta

__all__ = [
    "Answer",
    "AsyncSwarm",
    "BusyError",
    "DeviceStatus",
    "InputError",
    "Logprob",
    "ModelError",
    "Observer",
    "Piece",
    "Score",
    "Status",
    "Swarm",
    "SwarmError",
    "ToolCall",
    "ToolCallDelta",
    "WorkerError",
]
_HOMES = {
    "api": ["Swarm"],
    "async_api": ["AsyncSwarm"],
    "generation.answers": ["Answer", "Logprob", "Piece"],
    "generation.likelihood": ["Score"],
    "root.observer": ["Observer"],
    "root.status": ["DeviceStatus", "Status"],
    "text.tool_calls": ["ToolCall", "ToolCallDelta"],
}

prefer_chacha20_without_aes()


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a worker loads none of the root's dependencies."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"swarm.{module}"), name)
    raise AttributeError(name)
