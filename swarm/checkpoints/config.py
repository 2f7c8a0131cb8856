"""Checked access to a model's settings, from config.json or GGUF metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarm.checkpoints.files import quoted
from swarm.errors import ModelError

MOST_LAYERS = 4096


@dataclass(frozen=True)
class Config:
    """A null counts as absent, and an absent value without a default is an error."""

    source: str  # what errors call the model
    values: Mapping[str, Any]

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def count(self, key: str, default: int | None = None, limit: int = 2**31) -> int:
        value = self.get(key, default)
        if type(value) is not int or not 1 <= value <= limit:
            raise self.invalid(key, f"a whole number from 1 to {limit:,}")
        return value

    def whole(self, key: str, limit: int = 2**31) -> int:
        """A count that may be 0, as it is by default."""
        return self.count(key, limit=limit) if self.nonzero(key) else 0

    def numbers(self, key: str, length: int | None = None) -> list[Any]:
        """A GGUF array. Given a `length`, one number may stand for that many."""
        value = self.get(key, None if length else np.empty(0))
        if length is not None and isinstance(value, int):
            return [value] * length
        if not isinstance(value, np.ndarray) or length not in (None, len(value)) or len(value) > MOST_LAYERS:
            raise self.invalid(key, "a number for each layer")
        return list(value.tolist())

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 1e-30 < value < 1e30:
            raise self.invalid(key, "a positive number")
        return float(value)

    def nonzero(self, key: str) -> float | None:
        """GGUF writes 0 for a number that is not set."""
        value = self.get(key, 0)
        if not isinstance(value, int | float):
            raise self.invalid(key, "a number")
        return value or None

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise self.invalid(key, "a string")
        return value

    def section(self, key: str) -> "Config":
        value = self.get(key, {})
        if not isinstance(value, dict):
            raise self.invalid(key, "an object")
        return Config(self.source, value)

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        return Config(self.source, {**defaults, **self.values})

    def with_values(self, values: Mapping[str, Any]) -> "Config":
        return Config(self.source, {**self.values, **values})

    def allow_only(self, key: str, *implemented: object) -> None:
        """Refuse an option that changes the maths, unless it is absent or has one of these values."""
        value = self.get(key)
        if value is not None and (isinstance(value, np.ndarray) or value not in implemented):
            raise self.unsupported(f"{key} = {quoted(value)}")

    def unsupported(self, what: str, fix: str = "use a model without it") -> ModelError:
        return ModelError(f"{self.source} uses {what}, which is not supported; {fix}")

    def invalid(self, key: str, expected: str) -> ModelError:
        found = quoted(self.values[key]) if key in self.values else "missing"
        return ModelError(f"{self.source}: {key} is {found} but must be {expected}; correct it or download it again")
