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
class DeltaNet:
    """Heads that keep a memory of a fixed size, in place of a KV cache. Their KV heads make the queries and keys."""

    taps: int  # of the convolution over the latest positions
    strided: bool = False  # the tensors hold the first head of every group, then the second of every group, and so on


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    head_size: int
    scale: float  # multiplies query . key
    rope: Rope
    window: int = 0  # a token sees this many, itself included; 0 for all before it
    head_norms: bool = False  # each query and key is normalized before it turns
    value_norm: bool = False  # each value is normalized too, with no gain
    keys_as_values: bool = False  # before their norms, they are one and the same
    gated: bool = False  # the heads' results are multiplied by sigmoids, which a matrix of their own gives
    sinks: bool = False  # each head has a learned score that attends to nothing
    kv_layer: int | None = None  # an earlier layer, whose keys and values it reads in place of making any
    delta: DeltaNet | None = None  # if so, none of the options above apply

    @property
    def group(self) -> int:
        """How many query heads read one KV head."""
        return self.heads // self.kv_heads

    def stored_at(self, head: int) -> int:
        """Its place in the tensors. Shares count heads group by group."""
        return head % self.group * self.kv_heads + head // self.group if self.delta and self.delta.strided else head


@dataclass(frozen=True)
class SharedExpert:
    """A dense block that every row goes through, beside the experts that it chooses."""

    width: int
    own_norms: bool  # it, the experts and the router each have their own norms. If not, a sigmoid weighs its result


@dataclass(frozen=True)
class FeedForward:
    """down(activation(gate(x)) * up(x)). With `routing`, there is one of this width for each expert."""

    width: int
    activation: str = "silu"
    routing: Routing | None = None
    shared: SharedExpert | None = None
    expert_gains: bool = False  # each expert's weight is multiplied by a learned number

    @property
    def experts(self) -> int:
        return self.routing.experts if self.routing else 1


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward
    biased: tuple[str, ...] = ()  # the matrices that have a bias
    result_norms: bool = False  # each block's result is normalized too, before it is added
    scaled: bool = False  # at its end, the residual stream is multiplied by a learned number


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
    logit_cap: float = 0.0  # logits are squeezed below this by a tanh; 0 for none
    layer_embedding: int = 0  # the width of a further embedding that each layer has for a token, if any

    @property
    def window(self) -> int:
        """Of the layers that have one, who all have the same; 0 if none does."""
        return max(layer.attention.window for layer in self.layers)

    @property
    def recurrent(self) -> bool:
        return any(layer.attention.delta for layer in self.layers)

    @property
    def last_stage_layers(self) -> int:
        """The fewest that a pipeline's last stage can have, since layers that share keys and values stay together."""
        sources = (layer.attention.kv_layer for layer in self.layers if layer.attention.kv_layer is not None)
        return len(self.layers) - min(sources, default=len(self.layers) - 1)

    @property
    def all_reduces(self) -> float:
        """For a layer, on average."""
        apart = sum(bool((shared := layer.feed_forward.shared) and shared.own_norms) for layer in self.layers)
        return 2 + apart / len(self.layers)
