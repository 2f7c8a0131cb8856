"""Qwen2 and Qwen2.5: biases on queries, keys and values, and optionally a window in the upper layers."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model


def layer_types(config: Config) -> list[str]:
    first = config.get("max_window_layers", 28)
    if type(first) is not int:
        raise config.invalid("max_window_layers", "a whole number")
    return parts.layer_types(config, (lambda number: number >= first) if config.get("use_sliding_window") else None)


def describe(config: Config) -> Model:
    block, biased = parts.feed_forward(config), ("query", "key", "value")
    return parts.model(config, [Layer(parts.attention(config, each), block, biased) for each in layer_types(config)])


QWEN2 = Family(
    model_type="qwen2",
    architecture="Qwen2ForCausalLM",
    describe=describe,
    tensor_names=LLAMA.tensor_names,
    gguf=Gguf("qwen2"),
    defaults={"num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096},
)
