"""What a model computes, as plain values. The forward pass, the plan and the workers all follow this."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    head_size: int
    scale: float  # multiplies query . key
    rope_frequencies: tuple[float, ...]  # radians per position, for each of the head_size / 2 rotated pairs

    @property
    def group(self) -> int:
        """How many query heads read one KV head."""
        return self.heads // self.kv_heads


@dataclass(frozen=True)
class FeedForward:
    """A SwiGLU block."""

    width: int


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward


@dataclass(frozen=True)
class Model:
    width: int
    vocabulary: int
    max_context: int
    norm_epsilon: float
    layers: tuple[Layer, ...]
