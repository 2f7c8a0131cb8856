"""Run a large language model across the unequal devices you already own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swarm.errors import BusyError, InputError, ModelError, SwarmError, WorkerError
from swarm.wire.ciphers import prefer_chacha20_without_aes

if TYPE_CHECKING:
    from swarm.api import Swarm
    from swarm.async_api import AsyncSwarm
    from swarm.generation.likelihood import Score
    from swarm.generation.requests import Answer, Piece
    from swarm.root.observer import Observer

__all__ = [
    "Answer",
    "AsyncSwarm",
    "BusyError",
    "InputError",
    "ModelError",
    "Observer",
    "Piece",
    "Score",
    "Swarm",
    "SwarmError",
    "WorkerError",
]

prefer_chacha20_without_aes()


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a worker loads none of the root's dependencies."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("swarm.async_api" if name == "AsyncSwarm" else "swarm.api"), name)
