"""The parts that families are put together from, each read from the settings that transformers uses for it."""

from collections.abc import Callable, Iterable
from typing import Any

from swarm.checkpoints.config import MOST_LAYERS, Config
from swarm.checkpoints.files import quoted
from swarm.checkpoints.rope import read_rope
from swarm.model.description import Attention, FeedForward, Layer, Model
from swarm_kernels.backend import LARGEST_HEAD, MOST_EXPERTS, Routing

FULL, SLIDING = "full_attention", "sliding_attention"

_ACTIVATIONS = {"silu": "silu", "swish": "silu", "gelu_pytorch_tanh": "gelu", "gelu_new": "gelu"}


def model(config: Config, layers: Iterable[Layer], **options: Any) -> Model:
    config.allow_only("is_causal", True)
    width, vocabulary = config.count("hidden_size"), config.count("vocab_size")
    context, epsilon = config.count("max_position_embeddings"), config.number("rms_norm_eps", 1e-6)
    return Model(width, vocabulary, context, epsilon, tuple(layers), **options)


def layer_numbers(config: Config) -> range:
    return range(config.count("num_hidden_layers", limit=MOST_LAYERS))


def layer_types(config: Config, slides: Callable[[int], bool] | None = None) -> list[str]:
    """As listed or else, as in older configs, by the family's rule. Without a rule, no layer may slide."""
    windowed = [slides and config.get("sliding_window") and slides(number) for number in layer_numbers(config)]
    return listed_types(config, [SLIDING if each else FULL for each in windowed], (FULL, SLIDING if slides else FULL))


def listed_types(config: Config, by_rule: list[str], known: tuple[str, ...]) -> list[str]:
    types = config.get("layer_types", by_rule)
    if not isinstance(types, list) or len(types) != len(by_rule):
        raise config.invalid("layer_types", f"a list of {len(by_rule)}")
    for each in types:
        if each not in known:
            raise config.unsupported(f"{quoted(each)} among its layer_types")
    return types


def attention(config: Config, layer_type: str = FULL, *, head_norms: bool = False, partial: bool = False) -> Attention:
    """`partial` says that the family lets RoPE turn only part of a head."""
    heads = config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise config.invalid("num_key_value_heads", f"a divisor of the {heads} attention heads")
    size = config.count("head_dim", config.count("hidden_size") // heads, limit=LARGEST_HEAD)
    window = config.count("sliding_window") if layer_type == SLIDING else 0
    if window >= config.count("max_position_embeddings"):
        window = 0  # it never fills
    return Attention(heads, kv_heads, size, size**-0.5, read_rope(config, size, partial), window, head_norms)


def feed_forward(config: Config, width: str = "intermediate_size", routing: Routing | None = None) -> FeedForward:
    config.allow_only("hidden_act", *_ACTIVATIONS)
    return FeedForward(config.count(width), _ACTIVATIONS[config.text("hidden_act", "silu")], routing)


def routing(config: Config, normalized: bool = True) -> Routing:
    experts = config.count("num_local_experts", config.get("num_experts"), limit=MOST_EXPERTS)
    return Routing(experts, config.count("num_experts_per_tok", limit=experts), normalized)


def biases(config: Config, routing: Routing | None = None) -> tuple[str, ...]:
    if routing:
        config.allow_only("mlp_bias", False)
    of_attention = ("query", "key", "value", "attention_output") if config.get("attention_bias") else ()
    return of_attention + (("gate", "up", "down") if config.get("mlp_bias") else ())
