"""What a model computes, as plain values. The forward pass, the plan and the workers all follow this."""

from dataclasses import dataclass

from swarm_kernels.backend import Routing


@dataclass(frozen=True)
class Rope:
    """A head's first 2 * len(frequencies) elements turn, in pairs. A layer without RoPE has no frequencies."""

    frequencies: tuple[float, ...] = ()  # radians per position
    gain: float = 1.0  # multiplies what turns
    long_frequencies: tuple[float, ...] = ()  # LongRoPE's, for a context of more than `original_context` tokens
    original_context: int = 0

    def frequencies_for(self, context: int) -> tuple[float, ...]:
        return self.long_frequencies if self.long_frequencies and context > self.original_context else self.frequencies


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    head_size: int
    scale: float  # multiplies query . key
    rope: Rope
    window: int = 0  # a token sees this many, itself included; 0 for all before it
    head_norms: bool = False  # each query and key is normalized before it turns

    @property
    def group(self) -> int:
        """How many query heads read one KV head."""
        return self.heads // self.kv_heads


@dataclass(frozen=True)
class FeedForward:
    """down(activation(gate(x)) * up(x)). With `routing`, there is one of this width for each expert."""

    width: int
    activation: str = "silu"
    routing: Routing | None = None

    @property
    def experts(self) -> int:
        return self.routing.experts if self.routing else 1


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward
    biased: tuple[str, ...] = ()  # the matrices that have a bias
    result_norms: bool = False  # each block's result is normalized too, before it is added


@dataclass(frozen=True)
class Model:
    width: int
    vocabulary: int
    max_context: int
    norm_epsilon: float
    layers: tuple[Layer, ...]
    embedding_scale: float = 1.0
    residual_scale: float = 1.0  # multiplies each block's result
    logit_scale: float = 1.0

    @property
    def window(self) -> int:
        """Of the layers that have one, who all have the same; 0 if none does."""
        return max(layer.attention.window for layer in self.layers)
