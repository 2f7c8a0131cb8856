"""SmolLM3: Llama with no RoPE in some layers."""

from dataclasses import replace

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model, Rope


def describe(config: Config) -> Model:
    numbers, interval = parts.layer_numbers(config), config.count("no_rope_layer_interval", 4)
    turns = config.get("no_rope_layers", [(number + 1) % interval for number in numbers])  # 1 means that it has RoPE
    if not isinstance(turns, list) or len(turns) < len(numbers):
        raise config.invalid("no_rope_layers", f"a list of {len(numbers)}")

    def layer(number: int, layer_type: str) -> Layer:
        attention = parts.attention(config, layer_type)
        attention = attention if turns[number] else replace(attention, rope=Rope())
        return Layer(attention, parts.feed_forward(config), parts.biases(config))

    types = parts.layer_types(config, lambda number: bool(config.get("use_sliding_window")) and not turns[number])
    return parts.model(config, map(layer, numbers, types))


SMOLLM3 = Family(
    model_type="smollm3",
    architecture="SmolLM3ForCausalLM",
    describe=describe,
    tensor_names=LLAMA.tensor_names,
    gguf=Gguf("smollm3", adjacent_rope_pairs=True),
    defaults={
        "num_key_value_heads": 4,
        "max_position_embeddings": 32768,
        "rope_theta": 2e6,
        "tie_word_embeddings": True,
    },
)
